"""Checks JSON against the types of a provider's own SDK. Unlike those, it refuses a field that they do not name."""

import collections.abc
import functools
import types
import typing

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict


@functools.cache
def fields(kind):
    """Each field's type, and whether it is required."""
    if not is_typeddict(kind):
        return {
            field.alias or name: (field.annotation, field.is_required()) for name, field in kind.model_fields.items()
        }
    marks, said = get_type_hints(kind, include_extras=True), {typing.Required: True, typing.NotRequired: False}
    return {
        name: (hint, said.get(typing.get_origin(marks[name]), name in kind.__required_keys__))
        for name, hint in get_type_hints(kind).items()
    }


def fault(value, kind, at="body"):
    """What is wrong with `value`, or None."""
    # OpenRouter's two aliases with a parameter both mean "this or null".
    if typing.get_args(kind) and hasattr(kind, "__value__"):
        kind = typing.get_args(kind)[0] | None
    kind = getattr(kind, "__value__", kind)
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind in (object, typing.Any):
        return None
    if origin is typing.Annotated:
        return fault(value, parts[0], at)
    if origin in (typing.Union, types.UnionType):
        found = [fault(value, part, at) for part in parts]
        return max(found, key=lambda text: text.count("/")) if all(found) else None
    if isinstance(value, dict) and (is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, BaseModel))):
        known = fields(kind)
        found = [
            fault(inner, known[name][0], f"{at}/{name}") if name in known else f"{at}/{name} is unknown"
            for name, inner in value.items()
        ]
        found += [
            f"{at}/{name} is missing" for name, (_, is_required) in known.items() if is_required and name not in value
        ]
    elif origin in (dict, collections.abc.Mapping):
        found = (
            [fault(inner, parts[1], f"{at}/{name}") for name, inner in value.items()]
            if isinstance(value, dict)
            else [f"{at} is no object"]
        )
    elif origin and origin is not typing.Literal:
        found = (
            [fault(inner, parts[0], f"{at}/{index}") for index, inner in enumerate(value)]
            if isinstance(value, list)
            else [f"{at} is no list"]
        )
    else:
        fits = value in parts if origin else type(value) is kind or (kind is float and type(value) is int)
        found = [None if fits else f"{at} is not {kind}"]
    return next(filter(None, found), None)
