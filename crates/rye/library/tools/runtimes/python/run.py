"""Call a tool's `execute`. Every import here is paid for on each call."""

import json
import os
import sys

HAS_VARARGS = 4


def load(path: str) -> object:
    """Run the file as a module, with its folder on the import path."""
    sys.path[0] = os.path.dirname(path)
    tool = sys.modules["rye_tool"] = type(sys)("rye_tool")
    tool.__file__ = path
    with open(path) as source:
        exec(compile(source.read(), path, "exec"), vars(tool))
    return tool


def main(path: str, project_path: str) -> None:
    """Keep standard output for the result. What the tool prints goes to standard error."""
    with os.fdopen(os.dup(1), "w") as result_file:
        os.dup2(2, 1)
        arguments = [json.load(sys.stdin), project_path]
        execute = vars(load(path))["execute"]
        code = getattr(execute, "__code__", None)
        if code and not code.co_flags & HAS_VARARGS:
            del arguments[code.co_argcount :]
        result = execute(*arguments)
        if hasattr(result, "__await__"):
            import asyncio

            result = asyncio.run(result)
        result_file.write(json.dumps(result, default=str, ensure_ascii=False, allow_nan=False))


if __name__ == "__main__":
    main(*sys.argv[1:3])
else:
    # A worker that `multiprocessing` started afresh needs the tool's functions too.
    load(sys.argv[1])
