"""Eight servers share one home and project while files change and servers are killed. The faults need root."""

import contextlib
import os
import random
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import threads
from bench.harness import REPOSITORY, Json, Server, World, memory, trend
from bench.speed import PYTHON, Row

SERVERS, SPARED, TURNS = 8, 2, 3
FAULTS = ("no fault", "a full disk", "a read-only home")
WRITER = "# ---\n# description: Write\n# permissions: {write: [out]}\n# ---\ntouch out/x && echo '[1]'\n"
MIX = {
    "search": 30, "load": 14, "knowledge": 10, "shell": 8, "approved": 4, "wrapped": 16,
    "save": 6, "churn": 5, "sign": 2, "code": 4, "thread": 1,
}  # fmt: skip
# What an item that is being edited or deleted may come to.
CHURN = {"unsigned", "modified", "not_found"}
NAMES_THE_CAUSE = re.compile("No space left|disk is full|Read-only file system")


class Soak:
    """What was acknowledged, and what went wrong."""

    def __init__(self, world: World, calls: int, servers: int = SERVERS) -> None:
        self.world, self.calls = world, calls
        self.done = self.kills = 0
        self.servers = [Server(world) for _ in range(servers)]
        self.saved: dict[str, int] = {}
        self.approved = ["writer/0"]
        self.threads: list[str] = []
        self.explained = 0
        self.wrong: Counter[str] = Counter()
        self.memory: list[tuple[float, float]] = []
        self.stop = threading.Event()

    def one(self, server: Server, kind: str, at: int, n: int) -> Json:
        """Make one call, and check that the answer is its own."""

        def execute(item_id: str, /, **parameters: object) -> Json:
            return server.call("execute", {"item_id": item_id, "parameters": parameters})

        mark, slot = f"mark-{at}-{n}", f"saved/s{at}-{n % 40}"
        calls = {
            "search": lambda: server.call("search", {"query": f"note number {n % 97}"}),
            "load": lambda: server.call("load", {"item_id": "echo"}),
            "knowledge": lambda: execute("note"),
            "shell": lambda: execute("echo", mark=mark),
            "approved": lambda: execute(self.approved[n % len(self.approved)]),
            "wrapped": lambda: execute("s/search", q=mark),
            "save": lambda: execute("core/save", item_type="knowledge", item_id=slot, content=f"# {n}", overwrite=True),
            "churn": lambda: execute(f"churn/c{n % 10}"),
            "sign": lambda: server.call("sign", {"item_id": f"churn/c{n % 10}"}),
            "code": lambda: execute("core/code", code=f"return call('s/search', {{q: '{mark}'}})"),
            "thread": lambda: execute("threads/create", directive="job", provider="openai", model="m"),
        }
        result = calls[kind]()
        if result.get("status") == "error":
            return result
        if kind in ("shell", "wrapped", "code") and f"'{mark}'" not in str(result["data"]):
            return {"error": "another call's answer"}
        if kind == "save":
            self.saved[slot] = n
        if kind == "thread" and result["data"]["state"] != "completed":
            return {"error": str(result["data"]), "hint": result["data"].get("hint")}
        if kind == "thread":
            self.threads.append(result["data"]["thread_id"])
        return {}

    def work(self, at: int) -> None:
        """Call one server, and start it again whenever it has been killed."""
        chance, n = random.Random(at), 0
        while self.done < self.calls:
            kind, n = chance.choices(list(MIX), list(MIX.values()))[0], n + 1
            try:
                failure = self.one(self.servers[at], kind, at, n)
            except (OSError, ValueError):
                if self.servers[at].process.wait() != -9:
                    self.wrong["a server died by itself"] += 1
                self.servers[at] = Server(self.world)
                continue
            self.done += 1
            if failure and NAMES_THE_CAUSE.search(failure["error"]) and failure["hint"]:
                self.explained += 1
            elif failure and not (kind in ("churn", "sign") and failure["code"] in CHURN):
                self.wrong[f"{kind}: {re.sub('[0-9a-f]{6,}|[0-9]+', '#', failure['error'])[:400]}"] += 1

    def disturb(self) -> None:
        """Edit and delete files, approve tools, and kill servers."""
        chance = random.Random(SERVERS)
        while not self.stop.wait(0.05):
            with contextlib.suppress(OSError, RuntimeError):
                file = self.world.write(f"tools/churn/.c{chance.randrange(10)}.sh", f"# Churn {self.done}\necho\n")
                file = file.replace(file.with_name(file.name[1:]))
                if chance.random() < 0.2:
                    file.unlink()
                if chance.random() < 0.01:
                    item_id = f"writer/{self.done}"
                    self.world.write(f"tools/{item_id}.sh", WRITER)
                    self.world.command("call", "sign", f'{{"item_id": "{item_id}"}}')
                    self.world.command("approve", item_id, "--yes")
                    self.approved.append(item_id)
            if chance.random() < 0.04:
                self.servers[chance.randrange(SPARED, SERVERS)].process.kill()
                self.kills += 1

    def lost(self) -> int:
        """Count what was acknowledged, and is not there for a new server."""
        with Server(self.world) as server:
            notes = ((server.call("execute", {"item_id": slot}), n) for slot, n in self.saved.items())
            lost = sum(int(note.get("title", -1)) < n for note, n in notes)
            lost += sum(server.call("execute", {"item_id": own})["status"] != "success" for own in self.approved)
            found = [server.execute("threads/get", {"thread_id": own}) for own in self.threads]
            lost += sum((own["state"], own["usage"]["turns"]) != ("completed", TURNS) for own in found)
            for cut in server.execute("threads/list", {"state": "interrupted"})["threads"]:
                lost += server.execute("threads/resume", {"thread_id": cut["thread_id"]})["state"] != "completed"
        return lost


def processes_below(root: Path) -> int:
    """Count those that work in the folder."""
    found = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += (process / "cwd").readlink().is_relative_to(root)
    return found


@contextlib.contextmanager
def mounted(folder: Path, *options: str | Path) -> Iterator[None]:
    """Mount something on one of our own folders."""
    subprocess.run(["mount", *options, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def suffering(fault: str, world: World) -> Iterator[None]:
    """For as long as the block lasts."""
    ballast = world.home.parent / "ballast"
    with contextlib.ExitStack() as undo:
        if fault == "a full disk":
            undo.callback(ballast.unlink)
            with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
                while file.write(bytes(4096)):
                    pass
        elif fault == "a read-only home":
            undo.enter_context(mounted(world.home, "--bind", "-o", "ro", world.home))
        yield


def prepare(folder: Path, provider: threads.Provider) -> World:
    """A library with one of everything."""
    world = threads.prepare(folder, provider)
    world.env["RYE_PYTHON"] = PYTHON
    (world.project / "out").mkdir()
    for path, text in {
        "tools/echo.sh": "# Echo\ncat\n",
        "tools/writer/0.sh": WRITER,
        "knowledge/note.md": "# Note",
    }.items():
        world.write(path, text)
    world.command("call", "sign", '{"item_id": "*"}')
    world.command("approve", "writer/0", "--yes")
    world.add("--name", "s", "--", PYTHON, REPOSITORY / "crates/rye-lilux/tests/it/support/scripted.py")
    return world


def run(folder: Path, fault: str, calls: int) -> tuple[Soak, int, int]:
    """The fault holds from the second to the fourth tenth. Also returns what was lost, and the processes left."""
    with contextlib.ExitStack() as stack:
        if fault == "a full disk":
            stack.enter_context(mounted(folder, "-t", "tmpfs", "-o", "size=96m", "tmpfs"))
        provider = stack.enter_context(threads.Provider(TURNS, 1))
        soak = Soak(prepare(folder, provider), calls)
        with ThreadPoolExecutor(SERVERS + 1) as pool, contextlib.ExitStack() as trouble:
            jobs = [pool.submit(soak.work, at) for at in range(SERVERS)] + [pool.submit(soak.disturb)]
            for tenth in range(1, 11):
                while soak.done < calls * tenth / 10 and not any(job.done() for job in jobs):
                    time.sleep(0.02)
                soak.memory.append(max(memory(server.process.pid) for server in soak.servers[:SPARED]))
                if tenth == 2:
                    trouble.enter_context(suffering(fault, soak.world))
                elif tenth == 4:
                    trouble.close()
            soak.stop.set()
            soak.calls = 0
        for job in jobs:
            job.result()
        for server in soak.servers:
            server.process.kill()
            server.process.wait()
        lost = soak.lost()
        for _ in range(200):
            if not (left := processes_below(folder)):
                break
            time.sleep(0.05)
        return soak, lost, left


def lasting(folder: Path) -> Iterator[Row]:
    """One server's own memory over 300,000 of the same calls, while files change. It is never given a pause."""
    with threads.Provider(TURNS, 1) as provider:
        found, chance = Soak(prepare(folder, provider), 0, servers=1), random.Random(0)
        with found.servers[0] as server:
            for n in range(1, 300_001):
                kind = chance.choices(list(MIX), list(MIX.values()))[0]
                if n % 30 == 1:
                    found.world.write(f"tools/churn/c{chance.randrange(10)}.sh", f"# Churn {n}\necho\n")
                failure = found.one(server, kind, 0, n)
                if failure and not (kind in ("churn", "sign") and failure["code"] in CHURN):
                    raise RuntimeError(failure)
                if n % 10_000 == 0:
                    found.memory.append(memory(server.process.pid))
    first, most, last = found.memory[0][1], max(own for _, own in found.memory), found.memory[-1][1]
    compared = f"{last / first:.2f} × that after 10,000 ({first:.1f} MB); at most {most:.1f} MB"
    yield "Own data after 300,000 calls", f"{last:.1f} MB", compared
    yield "Memory after each fifth", *trend(found.memory[5::6])


def soak(folder: Path) -> Iterator[Row]:
    """50,000 calls under each fault."""
    for at, fault in enumerate(FAULTS if os.geteuid() == 0 else FAULTS[:1]):
        (folder / str(at)).mkdir()
        found, lost, left = run(folder / str(at), fault, 50_000)
        kept = f"{len(found.saved)} items, {len(found.approved)} approvals and {len(found.threads)} threads"
        errors = f"{found.explained:,} calls failed naming the fault, and {found.wrong.total()} otherwise"
        yield f"With {fault}, and {found.kills} kills", f"{lost} lost of {kept}; {left} processes left", errors
        yield "Memory after each fifth", *trend(found.memory[1::2])
        for message, count in found.wrong.items():
            yield "Failed otherwise", f"{count} ×", message
