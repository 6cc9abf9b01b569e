"""From calls of argparse to the schema and the arguments of each command."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from signatures import MISSING, PLAIN, Definitions, choices

Json = dict[str, Any]


@dataclass
class Parser:
    """One parser, or one of its subcommands."""

    name: str = ""
    description: str = ""
    options: list[ast.Call] = field(default_factory=list)
    children: list[Parser] = field(default_factory=list)


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    """A call's keyword arguments."""
    return {keyword.arg: keyword.value for keyword in call.keywords}


def text(call: ast.Call, known: Definitions, *names: str) -> str:
    """The first of these keyword arguments that is text."""
    values = (known.value(keywords(call).get(name)) for name in names)
    return next((value.strip() for value in values if isinstance(value, str)), "")


def parsers(module: ast.Module, known: Definitions) -> list[Parser]:
    """Follow each parser through the names that it is given, in the order of the file."""
    roots: list[Parser] = []
    named: dict[str, Parser] = {}
    made: dict[ast.expr, Parser] = {}
    targets = {node.value: ast.unparse(node.targets[0]) for node in ast.walk(module) if isinstance(node, ast.Assign)}
    for function in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
        given = {f"{argument.arg}.add_" for argument in function.args.args}
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            if ast.unparse(call.func).removesuffix("argument").removesuffix("parser") in given:
                raise ValueError(f"line {call.lineno} adds to a parser that its function is given")
    calls = [node for node in ast.walk(module) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset)):
        method = call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
        if method in ("ArgumentParser", "add_parser"):
            parser = Parser(description=text(call, known, "description", "help"))
            for parent in getattr(keywords(call).get("parents"), "elts", []):
                shared = named.get(ast.unparse(parent), Parser())
                parser.options += shared.options
                roots = [root for root in roots if root is not shared]
        receiver = getattr(call.func, "value", call.func)
        owner = made.get(receiver) or named.get(ast.unparse(receiver)) if method.startswith("add_") else None
        if method == "ArgumentParser":
            roots.append(parser)
        elif method == "add_parser" and owner and call.args and isinstance(name := known.value(call.args[0]), str):
            parser.name = name
            owner.children.append(parser)
        elif method in ("add_subparsers", "add_argument_group", "add_mutually_exclusive_group") and owner:
            parser = owner
        elif method == "add_argument" and owner:
            owner.options.append(call)
            continue
        elif method in ("add_argument", "add_parser") and roots:
            raise ValueError(f"line {call.lineno} builds its command line in a way that only running it would show")
        else:
            continue
        made[call] = named[targets.get(call, "")] = parser
    return roots


def option(call: ast.Call, known: Definitions) -> tuple[str, Json, Json, bool] | None:
    """A parameter's name, its schema, its entry in `args`, and whether it is required."""
    flags = [known.value(argument) for argument in call.args]
    given = keywords(call)
    if not flags or not all(isinstance(flag, str) for flag in flags) or None in given:
        raise ValueError(f"line {call.lineno} names an option in a way that only running it would show")
    action = text(call, known, "action") or (ast.unparse(given["action"]) if "action" in given else "")
    if action in ("help", "version"):
        return None
    flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
    is_positional = not flag.startswith("-")
    name = flag.lstrip("-").replace("-", "_")
    if len(name) == 1 and not action.startswith("store_"):
        name = text(call, known, "dest") or name
    spelled: Json = {"parameter": name} if is_positional else {"parameter": name, "flag": flag}
    kind = ast.unparse(given["type"]) if "type" in given else "str"
    schema = dict(PLAIN[kind if kind in ("int", "float") else "str"])
    if isinstance(allowed := known.value(given.get("choices")), list):
        schema |= choices(allowed)
    count = known.value(given.get("nargs"))
    is_list = action in ("append", "extend") or ("nargs" in given and count != "?")
    if action in ("store_true", "store_false", "store_const", "append_const") or "BooleanOptional" in action:
        schema = {"type": "boolean"}
        spelled |= {"off": f"--no-{flag[2:]}"} if "BooleanOptional" in action else {}
    elif action == "count":
        schema, spelled = {"type": "integer", "minimum": 0}, spelled | {"count": True}
    elif is_list:
        schema = {"type": "array", "items": schema} | ({"minItems": 1} if count == "+" else {})
        spelled |= {"repeat": True} if action == "append" and "nargs" not in given else {}
    about, default = text(call, known, "help"), known.value(given.get("default"))
    if default not in (MISSING, None, False) and "%(default)" not in about:
        about = f"{about} (default: %(default)s)".strip()
    if about:
        schema["description"] = about.replace("%(default)s", "" if default is MISSING else str(default))
    is_required = known.value(given.get("required")) is True or (
        is_positional and (not is_list or count not in ("*", MISSING)) and count != "?"
    )
    return name, schema, spelled, is_required


def entries(path: list[Parser], known: Definitions) -> list[Json]:
    """A tool for each command that has none below it."""
    if path[-1].children:
        return [entry for child in path[-1].children for entry in entries([*path, child], known)]
    properties: Json = {}
    required: list[str] = []
    call: list[Json | str] = []
    for parser in path:
        options = [found for found in (option(own, known) for own in parser.options) if found]
        properties |= {name: schema for name, schema, _, _ in options}
        required += [name for name, _, _, is_required in options if is_required]
        flags = [spelled for _, _, spelled, _ in options if "flag" in spelled]
        positional = [spelled for _, _, spelled, _ in options if "flag" not in spelled]
        # After `--` a value is never taken for an option.
        call += (
            [parser.name] * bool(parser.name) + flags + ["--"] * (parser is path[-1] and bool(positional)) + positional
        )
    schema = {"properties": properties, "required": sorted(set(required)), "additionalProperties": False}
    name = "_".join(parser.name for parser in path[1:])
    description = next((parser.description for parser in reversed(path) if parser.description), "")
    return [{"name": name, "description": description, "schema": schema, "call": call}]


def commands(module: ast.Module, known: Definitions) -> tuple[list[Json], str]:
    """The script's commands. If it has some that cannot be read, none, and the reason."""
    try:
        roots = parsers(module, known)
        found = entries(roots[-1:], known) if roots else []
    except ValueError as reason:
        return [], str(reason)
    if any(isinstance(node, ast.Attribute) and node.attr == "stdin" for node in ast.walk(module)):
        for entry in found:
            entry["schema"]["properties"].setdefault("stdin", {"type": "string", "description": "Its standard input"})
    return found, ""
