"""Call one function, with JSON values turned into what its annotations ask for."""

from __future__ import annotations

import contextlib
import enum
import importlib.util
import inspect
import os
import sys
import typing
from typing import Any

FROM_TEXT = ("Path", "PurePath", "UUID", "Decimal")


def convert(value: Any, kind: Any) -> Any:
    """`value` as an instance of `kind`, where JSON cannot say that by itself."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    name = getattr(origin, "__name__", str(origin))
    if "Union" in name or name == "Annotated":
        kinds = [own for own in inner if own is not type(None)] if "Union" in name else inner[:1]
        return convert(value, kinds[0]) if value is not None and len(kinds) == 1 else value
    if not isinstance(origin, type):
        return value
    if isinstance(value, list):
        members = [convert(member, inner[0]) if len(set(inner) - {...}) == 1 else member for member in value]
        return origin(members) if origin in (tuple, set, frozenset) else members
    if hasattr(origin, "model_validate"):
        return origin.model_validate(value)
    if isinstance(value, dict):
        if hasattr(origin, "__dataclass_fields__"):
            hints = typing.get_type_hints(origin)
            return origin(**{key: convert(field, hints.get(key)) for key, field in value.items()})
        return {key: convert(field, inner[1]) for key, field in value.items()} if len(inner) == 2 else value
    if issubclass(origin, enum.Enum):
        return origin(value)
    if value is not None and name in FROM_TEXT:
        make: Any = origin
        return make(str(value))
    if isinstance(value, str) and hasattr(origin, "fromisoformat"):
        return origin.fromisoformat(value.replace("Z", "+00:00"))
    return value.encode() if origin is bytes and isinstance(value, str) else value


def execute(params: dict[str, Any]) -> object:
    """Import the module as its own folder would, and make the call."""
    path = os.environ["RYE_MODULE"]
    sys.path.append(os.path.dirname(path))
    sys.argv = [path]
    spec = importlib.util.spec_from_file_location("rye_module", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function = getattr(module, os.environ["RYE_FUNCTION"])
    hints: dict[str, Any] = {}
    with contextlib.suppress(Exception):
        hints = typing.get_type_hints(function)
    named = {key: convert(value, hints.get(key)) for key, value in params.items()}
    positional = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += named.pop(parameter.name, [])
        elif parameter.kind < parameter.VAR_POSITIONAL:
            positional.append(named.pop(parameter.name, parameter.default))
    return function(*positional, **named)
