"""Installs from the wheels and from git, each in an empty home. `.ci/packages` builds them and runs this."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

PACKAGES = Path(os.environ["PACKAGES"])
WHEELS = ["--no-index", "--find-links", PACKAGES / "wheels"]


def run(world, *command):
    return subprocess.check_output(command, cwd=world.project, env=world.env, text=True)


def bundled_hits(world, program, *arguments):
    async def search():
        server = StdioServerParameters(command=str(program), args=list(arguments), env=world.env, cwd=world.project)
        async with Client(server) as client:
            assert len((await client.list_tools()).tools) == 5
            return json.loads((await client.call_tool("search", {"query": "*"})).content[0].text)["total"]

    return asyncio.run(search())


def test_the_kernels_wheel_has_no_content_and_the_other_adds_it(world):
    programs = world.home / "venv" / "bin"
    run(world, sys.executable, "-m", "venv", programs.parent)
    run(world, programs / "pip", "install", *WHEELS, "lilux")
    assert bundled_hits(world, programs / "python", "-m", "lilux.server") == 0
    assert b"core/create_tool" not in (programs / "lilux").read_bytes()

    run(world, programs / "pip", "install", *WHEELS, "rye-lilux")
    assert bundled_hits(world, programs / "python", "-m", "lilux.server") > 50
    assert "modified" in run(world, programs / "rye-lilux", "tour")


def test_uvx_runs_the_wheel(world):
    assert "modified" in run(world, "uvx", *WHEELS, "rye-lilux", "tour")


def test_an_install_from_git_runs_and_serves(world):
    program = PACKAGES / "git" / "bin" / "rye-lilux"
    assert "modified" in run(world, program, "tour")
    assert bundled_hits(world, program) > 50
