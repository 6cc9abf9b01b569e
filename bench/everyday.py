"""Real projects, and what their everyday programs cost in the sandbox."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.harness import REPOSITORY, Server, World
from bench.speed import Row, against, seconds

PYTEST = "pytest -q tests/test_json_matcher.py tests/test_headers.py tests/test_querystring.py tests/test_oneshot.py"
CARGO_TEST = "cargo test --offline"
PROJECT_PROGRAMS = 'PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH"'


def bare(world: World, command: str) -> str:
    """Run a line of shell in the project, with no sandbox. It must succeed."""
    line = ["bash", "-c", f"{PROJECT_PROGRAMS}; {command}"]
    return subprocess.run(line, cwd=world.project, env=world.env, capture_output=True, text=True, check=True).stdout


def commit(world: World, ignored: str) -> World:
    """Make the project a repository, with the person's name in their home."""
    (world.home / ".gitconfig").write_text("[user]\nname = Test Person\nemail = person@example.test\n")
    with (world.project / ".gitignore").open("a") as patterns:
        patterns.write(f"\n.ai\n{ignored}\n")
    bare(world, "git init -q && git add -A && git commit -qm First")
    return world


def unpack(world: World, download: list[str]) -> None:
    """Make the project the archive that a command downloads."""
    folder = world.project.parent / "download"
    folder.mkdir()
    subprocess.run(download, cwd=folder, check=True, capture_output=True)
    with tarfile.open(next(folder.iterdir())) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    shutil.copytree(next((folder / "unpacked").iterdir()), world.project, dirs_exist_ok=True)


def python_project(root: Path) -> World:
    """pytest-httpserver, each of whose tests starts a local server."""
    world, name = World(root), "pytest-httpserver"
    unpack(world, [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, f"{name}==1.2.1"])
    install = f"uv venv -q --python {sys.executable} .venv && uv pip install -q -e . pytest requests ruff"
    subprocess.run(install, shell=True, cwd=world.project, check=True, env=os.environ | {"VIRTUAL_ENV": ".venv"})
    return commit(world, ".venv\n__pycache__")


def node_project(root: Path) -> World:
    """Zod's source and tests. Its package lacks the repository's settings, so those are written here."""
    world = World(root)
    unpack(world, ["npm", "pack", "zod@3.25.76"])
    options = {"strict": True, "module": "nodenext", "target": "es2022", "skipLibCheck": True}
    files = {
        "package.json": json.dumps({"name": "zod", "type": "module"}),
        "tsconfig.json": json.dumps({"compilerOptions": options, "files": ["src/v3/index.ts"]}),
        "vitest.config.ts": "export default {resolve: {alias: {'zod/v3': `${process.cwd()}/src/v3/index.ts`}}}",
    }
    for name, text in files.items():
        (world.project / name).write_text(text)
    subprocess.run(["npm", "install", "--silent", "vitest@3.2", "typescript@5"], cwd=world.project, check=True)
    return commit(world, "node_modules")


def crate(name: str) -> Path:
    """The source of one of this workspace's own dependencies."""
    listing = subprocess.check_output(["cargo", "metadata", "--locked", "--format-version", "1"], cwd=REPOSITORY)
    return next(
        Path(found["manifest_path"]).parent for found in json.loads(listing)["packages"] if found["name"] == name
    )


def rust_project(root: Path) -> World:
    """strsim, with no lockfile yet."""
    world = World(root)
    shutil.copytree(crate("strsim"), world.project, dirs_exist_ok=True)
    (world.project / "Cargo.lock").unlink(missing_ok=True)
    for variable, usual in (("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")):
        world.env[variable] = os.environ.get(variable, str(Path.home() / usual))
    return commit(world, "target")


def c_project(root: Path) -> World:
    """zlib's source, with a Makefile for a part of it."""
    world = World(root)
    shutil.copytree(crate("libz-sys") / "src/zlib", world.project, dirs_exist_ok=True)
    (world.project / "Makefile").write_text("libz.a: adler32.o crc32.o inflate.o\n\tar rcs $@ $^\n")
    return commit(world, "*.o")


def write_tool(world: World, name: str, command: str) -> None:
    """Write and sign a tool that declares nothing."""
    world.write(
        f"tools/{name}.sh",
        f"# ---\n# description: Run {name}\n# config: {{timeout: 120}}\n# ---\n{PROJECT_PROGRAMS}\n{command}\n",
    )
    world.command("call", "sign", json.dumps({"item_id": name}))


def everyday(folder: Path) -> Iterator[Row]:
    """Later runs of a tool, alternating with bare runs in a copy of the project, each with its own caches."""
    for name, make, command in (("`pytest`", python_project, PYTEST), ("`cargo test`", rust_project, CARGO_TEST)):
        world, copy = (make(folder / make.__name__ / side) for side in ("confined", "bare"))
        write_tool(world, "run", command)
        if make is rust_project:
            bare(world, "cargo generate-lockfile --offline")
        with Server(world) as server:
            ours, theirs = partial(server.execute, "run", {}), partial(bare, copy, command)
            times = [(seconds(ours), seconds(theirs)) for _ in range(21)][1:]
        confined, direct = (median(column) for column in zip(*times, strict=True))
        yield against(f"{name}, after its first run", confined, direct, "a bare run")
