"""What hiding secret files costs a confined call in a large project."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.harness import Server, World
from bench.speed import PYTHON, SCRIPT, Row, against, seconds

FILES, BESIDE, SECRETS, ROUNDS = 100_000, 10_000, 50, 300
TOOLS = {
    "tools/script.py": SCRIPT,
    "tools/shell.sh": "# Echo JSON\ncat\n",
    "tools/look.sh": "# Look\ncat src/0/0/*.env\n",
}


def fill(project: Path) -> None:
    """A repository with a tenth of its files beside one `.env`, and the other secret files three folders down."""
    folders = [project / "src" / str(number // 40) / str(number % 40) for number in range(2000)]
    for folder in folders:
        folder.mkdir(parents=True)
    for number in range(FILES):
        folder = project / "data" if number < BESIDE else folders[number % len(folders)]
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").touch()
    for folder in [project / "data", *folders[40::40]][:SECRETS]:
        (folder / ".env").write_text("TOKEN=canary\n")
    (project / ".gitignore").write_text(".env\n")
    for command in (["git", "init", "-q"], ["git", "add", "-A"]):
        subprocess.run(command, cwd=project, check=True)


def call(server: Server, tool: str) -> None:
    """Run a tool that must echo its parameters."""
    result = server.call("execute", {"item_id": tool, "parameters": {"n": 1}})
    if result.get("data") != {"n": 1}:
        raise RuntimeError(result)


def secret_files(folder: Path) -> Iterator[Row]:
    """Calls alternate between an empty project and a large one, each with its own server."""
    empty, large = World(folder / "empty"), World(folder / "large")
    fill(large.project)
    for world in (empty, large):
        world.env["RYE_PYTHON"] = PYTHON
        for path, text in TOOLS.items():
            world.write(path, text)
        world.command("call", "sign", '{"item_id": "*"}')
    for namespaces, how in (("1", ""), ("0", ", without namespaces")):
        empty.env["LILUX_NAMESPACES"] = large.env["LILUX_NAMESPACES"] = namespaces
        with Server(empty) as small, Server(large) as big:
            first = [seconds(partial(call, server, "script")) for server in (big, small)]
            yield against(f"A server's first call{how}", first[0], first[1], "in an empty project")
            for name, tool, pause in (("Python script", "script", 0), ("Shell script", "shell", 0.02)):
                ours: list[float] = []
                theirs: list[float] = []
                for _ in range(ROUNDS):
                    for times, server in ((ours, big), (theirs, small)):
                        time.sleep(pause)
                        times.append(seconds(partial(call, server, tool)))
                yield against(f"{name}{how}", median(ours), median(theirs), "in an empty project")
            shown = 0
            for number in range(100):
                secret = large.project / "src/0/0" / f"{number}.env"
                secret.write_text("TOKEN=canary\n")
                shown += "canary" in str(big.call("execute", {"item_id": "look"}))
                secret.unlink()
            yield f"A secret file made just before the call{how}", f"read in {shown} of 100 calls", ""
