"""Call a tool's `execute`. Every import here is paid for on each call."""

import json
import os
import sys

HAS_VARARGS = 4
SPELLINGS: "dict[str, str]" = {}


def load(path: str) -> object:
    """Run the file as a module, with its folder on the import path."""
    folder, name = os.path.split(path)
    # A lone `csv.py` must not hide the library's `csv` from itself.
    sys.path[:] = [folder, *sys.path[1:]] if name.lower() == "tool.py" else [*sys.path[1:], folder]
    tool = sys.modules["rye_tool"] = type(sys)("rye_tool")
    tool.__file__, tool.__path__, tool.__package__ = path, [folder], "rye_tool"
    with open(path) as source:
        exec(compile(source.read(), path, "exec"), vars(tool))
    return tool


def plain(value: object) -> object:
    """What JSON can hold of a value that it does not know."""
    if isinstance(value, (bytes, bytearray)):
        return value.decode()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    for method in ("model_dump", "tolist", "to_dict", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "items"):
        return dict(value.items())
    return list(value) if hasattr(value, "__iter__") else str(value)


def exact(text: str) -> float:
    """The number as a float, unless that would round it."""
    value, digits = float(text), text.lower().split("e")[0].replace(".", "").strip("-0")
    spellings = (repr(value), f"{value:.{min(len(digits), 17)}g}")
    shortest, longer = (other.split("e")[0].replace(".", "").strip("-0") == digits for other in spellings)
    if not shortest and not longer:
        sys.exit(f"A float would round the number {text}. Give it with fewer digits, or as text.")
    if not shortest:
        SPELLINGS[repr(value)] = text
    return value


def respell(text: str) -> str:
    """Give each float that came with more digits than it needs, such as 0.10000000000000001, those digits again."""
    if not SPELLINGS:
        return text
    import re

    return re.sub(r'"(?:\\.|[^"\\])*"|[-+.e\d]+', lambda token: SPELLINGS.get(token[0], token[0]), text)


def main(path: str, project_path: str) -> None:
    """Keep standard output for the result. What the tool prints goes to standard error."""
    with os.fdopen(os.dup(1), "w") as result_file:
        os.dup2(2, 1)
        arguments = [json.load(sys.stdin, parse_float=exact), project_path]
        execute = vars(load(path))["execute"]
        code = getattr(execute, "__code__", None)
        if code and not code.co_flags & HAS_VARARGS:
            del arguments[code.co_argcount :]
        result = execute(*arguments)
        if hasattr(result, "__await__"):
            import asyncio

            result = asyncio.run(result)
        result_file.write(respell(json.dumps(result, default=plain, ensure_ascii=False, allow_nan=False)))


if __name__ == "__main__":
    main(*sys.argv[1:3])
else:
    # A worker that `multiprocessing` started afresh needs the tool's functions too.
    load(sys.argv[1])
