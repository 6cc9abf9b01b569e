"""From a function's annotations and docstring to a JSON Schema."""

from __future__ import annotations

import ast
import json
import re
from typing import Any, Union

Json = dict[str, Any]
Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]  # noqa: UP007 - Python 3.9 evaluates this line

PLAIN: dict[str, Json] = {
    "str": {"type": "string"},
    "bytes": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "Decimal": {"type": "number"},
    "bool": {"type": "boolean"},
    "None": {"type": "null"},
    "Path": {"type": "string"},
    "UUID": {"type": "string"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
}
LISTS = {"list", "set", "frozenset", "tuple", "sequence", "iterable", "collection"}
MAPPINGS = {"dict", "mapping"}
MAX_DEPTH = 5
SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises|Yields):?$|:(?:param|return|raises))", re.MULTILINE
)
MISSING = object()


class Definitions:
    """The file's top-level constants and classes."""

    def __init__(self, module: ast.Module) -> None:
        self.classes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
        self.constants = {
            ast.unparse(node.targets[0]): node.value for node in module.body if isinstance(node, ast.Assign)
        }
        self.constants["__doc__"] = ast.Constant(ast.get_docstring(module))

    def value(self, node: ast.expr | None) -> Any:
        """A literal, or a name for one, as JSON. Else `MISSING`."""
        if node is None:
            return MISSING
        try:
            literal = ast.literal_eval(self.constants.get(ast.unparse(node), node))
            return json.loads(json.dumps(literal, allow_nan=False))
        except (ValueError, TypeError, AttributeError, SyntaxError):
            return MISSING

    def schema(self, node: ast.expr | None, depth: int = 0) -> Json:
        """The schema of an annotation. What is not understood allows anything."""
        if node is None or depth > MAX_DEPTH:
            return {}
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                return self.schema(ast.parse(node.value, mode="eval").body, depth + 1)
            except SyntaxError:
                return {}
        if isinstance(node, ast.BinOp):
            return either([self.schema(node.left, depth), self.schema(node.right, depth)])
        inner: list[ast.expr] = []
        if isinstance(node, ast.Subscript):
            inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            node = node.value
        name = ast.unparse(node).rpartition(".")[2]
        parts = [self.schema(part, depth + 1) for part in inner if name != "Literal"]
        if name == "Literal":
            return choices([self.value(part) for part in inner])
        if name == "Annotated" and parts:
            notes = [text for text in map(self.value, inner[1:]) if isinstance(text, str)]
            return parts[0] | ({"description": notes[0]} if notes else {})
        if name in ("Optional", "Union") and parts:
            return either(parts + [PLAIN["None"]] * (name == "Optional"))
        if name.lower() in LISTS:
            is_uniform = len(parts) == 1 or (len(parts) == 2 and ast.unparse(inner[1]) == "...")
            return {"type": "array"} | ({"items": parts[0]} if is_uniform and parts[0] else {})
        if name.lower() in MAPPINGS:
            return {"type": "object"} | ({"additionalProperties": parts[-1]} if parts and parts[-1] else {})
        if name in self.classes:
            return self.of_class(self.classes[name], depth)
        if name in self.constants:
            return self.schema(self.constants[name], depth + 1)
        return dict(PLAIN.get(name, {}))

    def of_class(self, node: ast.ClassDef, depth: int) -> Json:
        """An enumeration's values, or the fields of a data class and its like."""
        if any("Enum" in ast.unparse(base) for base in node.bases):
            return choices([self.value(member.value) for member in node.body if isinstance(member, ast.Assign)])
        fields = [member for member in node.body if isinstance(member, ast.AnnAssign)]
        properties = {ast.unparse(field.target): self.schema(field.annotation, depth + 1) for field in fields}
        required = [ast.unparse(field.target) for field in fields if field.value is None and not node.keywords]
        return {"type": "object", "properties": properties, "required": required}


def choices(values: list[Any]) -> Json:
    """A schema for one of these values."""
    if not values or MISSING in values:
        return {}
    return ({"type": "string"} if all(isinstance(value, str) for value in values) else {}) | {"enum": values}


def either(schemas: list[Json]) -> Json:
    """A schema for any of these."""
    if not all(schemas):
        return {}
    first, rest = schemas[0], schemas[1:]
    if rest == [PLAIN["None"]] and isinstance(first.get("type"), str):
        return first | {"type": [first["type"], "null"]} | ({"enum": [*first["enum"], None]} if "enum" in first else {})
    return {"anyOf": schemas}


def arguments(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each named parameter, with its default."""
    own = function.args
    positional = own.posonlyargs + own.args
    defaults = [None] * (len(positional) - len(own.defaults)) + own.defaults + own.kw_defaults
    return [(argument, defaults[at]) for at, argument in enumerate(positional + own.kwonlyargs)]


def is_typed(function: Function) -> bool:
    """Whether something says what each parameter is."""
    return all(argument.annotation or default for argument, default in arguments(function))


def described(name: str, docstring: str) -> str:
    """A parameter's description, in the Google, Sphinx or NumPy manner."""
    word = re.escape(name)
    patterns = (
        rf"^( +){word}(?: \([^)]*\))?:[ \t]*(.*(?:\n\1 +.*)*)",
        rf"^():param (?:\S+ )?{word}: *(.*(?:\n +.*)*)",
        rf"^(){word} :.*\n((?: +.*\n?)+)",
    )
    found = (re.search(pattern, docstring, re.MULTILINE) for pattern in patterns)
    return next((" ".join(match[2].split()) for match in found if match), "")


def entry(function: Function, known: Definitions) -> Json:
    """A function as a tool."""
    docstring = ast.get_docstring(function) or ""
    properties, required = {}, []
    for argument, default in arguments(function):
        value = known.value(default)
        schema = known.schema(argument.annotation) if argument.annotation else dict(PLAIN.get(type(value).__name__, {}))
        if about := described(argument.arg, docstring):
            schema["description"] = about
        if default is None:
            required.append(argument.arg)
        elif value is not MISSING and value is not None:
            schema["default"] = value
        properties[argument.arg] = schema
    if function.args.vararg:
        properties[function.args.vararg.arg] = {"type": "array", "items": known.schema(function.args.vararg.annotation)}
    schema = {"properties": properties, "required": required, "additionalProperties": bool(function.args.kwarg)}
    return {"name": function.name, "description": SECTION.split(docstring)[0].strip(), "schema": schema}
