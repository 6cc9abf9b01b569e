"""A throwaway home and project, and a bare MCP client over stdio."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

REPOSITORY = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
PROGRAM = TARGET / os.environ.get("BUILD_PROFILE", "dist") / "rye-lilux"
# One download serves every run.
MODELS = TARGET / "models"
# Where `.ci/run` installs outside programs.
NODE_MODULES = TARGET / "ci" / "node" / "node_modules"
# What needs a newer Node.
PEERS = TARGET / "ci" / "peers"
NODE_22 = TARGET / "ci" / "node22" / "bin" / "node"
PASSED_ON = ("PATH", "PYENV_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "HF_ENDPOINT", "HTTPS_PROXY")


class World:
    """A project and a home folder, cut off from the real ones. Search is by keyword unless `hybrid`."""

    def __init__(self, root: Path, *, hybrid: bool = False) -> None:
        self.project = root / "project"
        self.home = root / "home"
        self.cache = self.home / ".cache" / "lilux"
        for folder in (self.project, self.cache, MODELS):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self.cache / "models").exists():
            (self.cache / "models").symlink_to(MODELS)
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(self.home), "DBUS_SESSION_BUS_ADDRESS": f"unix:path={root}/no-bus"}
        if not hybrid:
            self.env["EMBEDDING_MODEL"] = "none"

    def write(self, path: str, text: str) -> Path:
        """Write a file of the project's library."""
        file = self.project / ".ai" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def add(self, *arguments: str | Path) -> str:
        """Take a source in, as an unattended script would."""
        return self.command("add", "--yes", *map(str, arguments))

    def command(self, *arguments: str) -> str:
        """Run one of the program's commands, which must succeed."""
        env = self.env | {"RYE_UNATTENDED": "1"}
        done = subprocess.run(
            [PROGRAM, *arguments], cwd=self.project, env=env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(done.stderr + done.stdout)
        return done.stdout


class Server:
    """A running server: ours, unless `command` names another. `first_reply` is in seconds from its start."""

    def __init__(self, world: World, command: Sequence[str | Path] = (PROGRAM,)) -> None:
        started = time.perf_counter()
        self.process = subprocess.Popen(
            command, cwd=world.project, env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        client = {"name": "bench", "version": "0"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.first_reply = time.perf_counter() - started
        self._send({"method": "notifications/initialized"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def _send(self, message: Json) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method: str, params: Json) -> Json:
        """Send a request and wait for its result."""
        assert self.process.stdout
        self._send({"id": 1, "method": method, "params": params})
        while "id" not in (message := json.loads(self.process.stdout.readline())):
            pass
        result: Json = message["result"]
        return result

    def call(self, tool: str, arguments: Mapping[str, object]) -> Json:
        """Call one of the five tools."""
        reply = self.request("tools/call", {"name": tool, "arguments": arguments})
        result: Json = json.loads(reply["content"][0]["text"])
        return result

    def execute(self, item_id: str, parameters: Mapping[str, object]) -> Any:
        """Run a library tool, which must succeed, and return its data."""
        result = self.call("execute", {"item_id": item_id, "parameters": parameters})
        if result["status"] != "success":
            raise RuntimeError(result)
        return result["data"]

    def megabytes(self, field: str = "VmRSS") -> float:
        """Resident memory now, or its peak with `VmHWM`."""
        return megabytes(self.process.pid, field)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """A process's resident memory now, or its peak with `VmHWM`."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def memory(pid: int) -> tuple[float, float]:
    """Resident memory, and the part of it that is the process's own data and not a mapped file."""
    return megabytes(pid), megabytes(pid, "RssAnon")


def trend(samples: Sequence[tuple[float, float]]) -> tuple[str, str]:
    """Samples of `memory`, as the two cells of a row."""
    whole, own = (", ".join(f"{value:.1f}" for value in column) for column in zip(*samples, strict=True))
    return f"{whole} MB", f"own data: {own} MB"


def free_port() -> int:
    """A port that the system gives nobody else for a minute, since a closed connection lingers on it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def read_lines(path: Path) -> list[Json]:
    """Read a file of JSON lines."""
    return [json.loads(line) for line in path.read_text().splitlines()]
