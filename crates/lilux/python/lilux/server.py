"""Start `rye-lilux` where that is installed, and the kernel alone otherwise."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path


def program() -> Path:
    """Find the program by its wheel's record, since a client's PATH may lack this environment."""
    for name in ("rye-lilux", "lilux"):
        try:
            files = metadata.files(name) or []
        except metadata.PackageNotFoundError:
            continue
        for file in files:
            if file.name in (name, f"{name}.exe"):
                return Path(file.locate()).resolve()
    sys.exit("The program `lilux` is missing from this environment. Install the package again.")


def main() -> None:
    """Become the server."""
    command = [str(program()), *sys.argv[1:]]
    if os.name == "nt":
        # There, `execv` ends this process, which the client would take for the server's end.
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
