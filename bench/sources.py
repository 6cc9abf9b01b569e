"""Real sources taken in by the Smith: the time that takes, the cost of a call, and the context saved."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.harness import NODE_MODULES, PROGRAM, Json, Server, World
from bench.speed import PYTHON, Row, against, seconds

GITHUB = NODE_MODULES / "@octokit/openapi/generated/api.github.com.json"
CALLS: dict[str, tuple[str, Json]] = {
    "everything": ("echo", {"message": "hello"}),
    "filesystem": ("list_allowed_directories", {}),
    "memory": ("read_graph", {}),
    "time": ("get_current_time", {"timezone": "UTC"}),
    "git": ("git_status", {"repo_path": "{files}"}),
}


def add_reference_servers(world: World) -> Path:
    """Add the five as a user would. Returns the git repository that two of them are given."""
    files = world.project.parent / "files"
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "init", "-q", files], check=True)
    subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", "Start"], cwd=files, check=True)
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31")
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", files)
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-memory")
    world.add("--", "uvx", "mcp-server-time")
    world.add("--", "uvx", "mcp-server-git@2026.10.19", "--repository", files)
    return files


def direct_command(world: World, name: str) -> list[Path]:
    """The very package that was installed, to be run with no sandbox."""
    places = (f"packages-v1/*/{folder}/mcp-server-{name}" for folder in ("node_modules/.bin", "bin"))
    program = next(path for place in places for path in world.cache.glob(place))
    return [program, world.project.parent / "files"] if name == "filesystem" else [program]


def add_github(world: World) -> Iterator[Row]:
    """Against Python's time to parse the file."""
    timer = (
        "import json, sys, time; t = time.perf_counter(); json.load(open(sys.argv[1])); print(time.perf_counter() - t)"
    )
    parse = median(float(subprocess.check_output([PYTHON, "-c", timer, GITHUB])) for _ in range(3))
    command, started = [str(PROGRAM), "add", "--yes", "--name", "github", str(GITHUB)], time.perf_counter()
    env = world.env | {"RYE_UNATTENDED": "1"}
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=world.project, env=env, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise RuntimeError("GitHub's description could not be added")
    compared = f"10 × `json.load` ({parse:.2f} s) + 5 s is {10 * parse + 5:.1f} s"
    yield "Adding GitHub's API, 1,234 operations", f"{time.perf_counter() - started:.1f} s", compared
    yield "Peak memory while adding it", f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB", ""


def wrapped(folder: Path) -> Iterator[Row]:
    """Warm calls, alternating with direct calls to another copy of the same server."""
    world = World(folder)
    files = add_reference_servers(world)
    yield from add_github(world)
    listed = 0
    with Server(world) as server:
        for name, (tool, template) in CALLS.items():
            arguments = json.loads(json.dumps(template).replace("{files}", str(files)))
            with Server(world, direct_command(world, name)) as direct:
                listed += size(direct.request("tools/list", {}))
                ours = partial(server.execute, f"{name}/{tool}", arguments)
                theirs = partial(direct.request, "tools/call", {"name": tool, "arguments": arguments})
                times = [(seconds(ours), seconds(theirs)) for _ in range(1100)][100:]
                wrapped_time, direct_time = (median(own) for own in zip(*times, strict=True))
                yield against(f"Wrapped `{name}/{tool}`", wrapped_time, direct_time, "a direct call")
        # No definition may come back in part.
        (world.home / ".ai" / "config.yaml").write_text("limits: {result_characters: 10000000}")
        own = size(server.request("tools/list", {}))
        loaded = (
            server.call("load", {"item_id": f"github/{file.stem}"})
            for file in (world.home / ".ai/tools/github").iterdir()
        )
        fields = ("name", "description", "input_schema")
        github = sum(size({key: item["metadata"][key] for key in fields}) for item in loaded)
    yield "Tool lists of the five servers", f"{listed:,} bytes", ""
    yield "GitHub's operations as a tool list", f"{github:,} bytes", ""
    yield "Tool list with all of them added", f"{own:,} bytes", f"{100 - 100 * own / (listed + github):.2f}% less"


def size(value: object) -> int:
    """As compact JSON."""
    return len(json.dumps(value, separators=(",", ":")))
