"""Speed and memory. Each figure is set against a baseline taken in the same run."""

import json
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.harness import Json, Server, World, read_lines
from bench.quality import search, wait_until_hybrid, write_tools

PYTHON = "/usr/bin/python3"
SCRIPT = '"""Echo JSON."""\nimport json, sys\nprint(json.dumps(json.load(sys.stdin)))\n'
FUNCTION = '"""Echo JSON."""\ndef execute(params, project_path):\n    return params\n'

# Seconds in which a server finishes what it does after its start.
SETTLING = 0.3

Row = tuple[str, str, str]


def seconds(work: Callable[[], object]) -> float:
    """Time one call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def against(name: str, ours: float, baseline: float, baseline_name: str) -> Row:
    """A row that gives a time as a multiple of another."""
    ratio = f"{ours / baseline:.2f} ×" if ours > baseline / 4 else f"{baseline / ours:.1f} × faster than"
    return name, f"{ours * 1000:.2f} ms", f"{ratio} {baseline_name} ({baseline * 1000:.2f} ms)"


def start(folder: Path) -> Iterator[Row]:
    """The first reply and idle memory, with an empty library and a large one."""
    world = World(folder, hybrid=True)
    for count in (0, 10_000):
        for n in range(count):
            world.write(f"tools/t{n}.sh", f"# Tool {n}\n")
        replies, bare = [], []
        for _ in range(40):
            bare.append(seconds(lambda: subprocess.run([PYTHON, "-c", "pass"], env=world.env, check=True)))
            with Server(world) as server:
                replies.append(server.first_reply)
        with Server(world) as server:
            tools = server.request("tools/list", {})
            time.sleep(SETTLING)
            memory = server.megabytes()
        yield against(f"First reply, {count:,} items", median(replies), median(bare), "`python3 -c pass`")
        yield f"Memory before the first search, {count:,} items", f"{memory:.1f} MB", ""
    yield "Tool list", f"{len(json.dumps(tools, separators=(',', ':'))):,} bytes", ""


def execute(folder: Path) -> Iterator[Row]:
    """A verified, confined, recorded call, alternating with a direct run of the same script."""
    world = World(folder)
    world.env["RYE_PYTHON"] = PYTHON
    script = world.write("tools/script.py", SCRIPT)
    world.write("tools/function.py", FUNCTION)
    direct = partial(subprocess.run, [PYTHON, script], input=b'{"n": 1}', capture_output=True, env=world.env)
    with Server(world) as server:
        server.call("sign", {"item_id": "*"})

        def call(tool: str) -> None:
            result = server.call("execute", {"item_id": tool, "parameters": {"n": 1}})
            if result.get("data") != {"n": 1}:
                raise RuntimeError(result)

        for name, tool, pause, rounds in (
            ("Python script, calls in a row", "script", 0, 300),
            ("Python `execute` function, calls in a row", "function", 0, 300),
            ("Python script, after a pause", "script", 2.1, 15),
        ):
            ours, theirs = [], []
            for _ in range(rounds):
                time.sleep(pause)
                ours.append(seconds(partial(call, tool)))
                time.sleep(pause)
                theirs.append(seconds(direct))
            yield against(name, median(ours), median(theirs), "a direct run")
    ours, theirs = [], []
    for _ in range(15):
        with Server(world) as server:
            time.sleep(SETTLING)
            ours.append(seconds(partial(call, "script")))
            time.sleep(SETTLING)
            theirs.append(seconds(direct))
    yield against("Python script, a server's first call", median(ours), median(theirs), "a direct run")


def distinct_tools(tools: list[Json], count: int) -> Iterator[Json]:
    """The real tools, then seeded blends of them, each with a name and a description of its own."""
    chance = random.Random(1)
    seen: set[str] = set()
    words = sorted({word.lower() for tool in tools for word in tool["description"].split() if word.isalpha()})
    yield from tools
    while len(seen) < count - len(tools):
        first, second = chance.sample(tools, 2)
        extra = chance.sample(words, 2)
        name = f"{first['id']}_{'_'.join(extra)}"
        head, tail = first["description"].split(), second["description"].split()
        description = " ".join([*head[: len(head) // 2], *extra, *tail[len(tail) // 2 :]])
        if name not in seen:
            seen.add(name)
            group = f"group{len(seen) // 500}"
            yield {"id": f"{group}/{name}", "name": name, "description": description, "parameters": first["parameters"]}


def query_times(server: Server, queries: list[str], search_type: str) -> float:
    """The median over queries that are each asked once."""
    return median(seconds(partial(search, server, query, search_type)) for query in queries)


def first_search(world: World, query: str) -> float:
    """From the request to the answer, in a new server."""
    with Server(world) as server:
        return seconds(partial(server.call, "search", {"query": query}))


def scale(data: Path, folder: Path) -> Iterator[Row]:
    """Search at 10,000 and 100,000 signed items, against `grep -rl` over the same files."""
    tools = read_lines(data / "tools.jsonl")
    queries = [line["query"] for line in read_lines(data / "dev.jsonl")]
    smaller: list[float] = []
    for count in (10_000, 100_000):
        world = World(folder / str(count))
        write_tools(world, distinct_tools(tools, count))
        world.command("call", "sign", '{"item_id": "*"}')
        command = ["grep", "-rl", "weather", str(world.project / ".ai" / "tools")]
        grep = median(seconds(partial(subprocess.run, command, capture_output=True)) for _ in range(9))
        colds = []
        for _ in range(3):
            shutil.rmtree(world.cache / "index", ignore_errors=True)
            with Server(world) as server:
                colds.append(seconds(partial(server.call, "search", {"query": queries[0]})))
                keyword, memory = query_times(server, queries, "keyword"), server.megabytes("VmHWM")
        cold, warm = median(colds), median(first_search(world, queries[0]) for _ in range(5))
        if smaller:
            yield against("Keyword query, 100,000 items", keyword, smaller[0], "that at 10,000")
            yield against("First search with no index, 100,000 items", cold, smaller[1], "that at 10,000")
            yield (
                "Peak memory, keywords, 100,000 items",
                f"{memory:.0f} MB",
                f"{memory / smaller[2]:.1f} × that at 10,000",
            )
            return
        smaller = [keyword, cold, memory]
        yield against("Keyword query, 10,000 items", keyword, grep, "`grep -rl`")
        yield against("First search with no index, 10,000 items", cold, grep, "`grep -rl`")
        yield against("First search after a restart, 10,000 items", warm, grep, "`grep -rl`")
        yield "Peak memory, keywords, 10,000 items", f"{memory:.0f} MB", ""

        world = World(folder / str(count), hybrid=True)
        yield "Embedding 10,000 items, once", f"{seconds(partial(world.command, 'index')):.0f} s", ""
        warm = median(first_search(world, queries[0]) for _ in range(5))
        yield against("First search after a restart, while the model loads", warm, grep, "`grep -rl`")
        with Server(world) as server:
            wait_until_hybrid(server)
            yield against("Hybrid query, 10,000 items", query_times(server, queries, "hybrid"), grep, "`grep -rl`")
            yield "Peak memory with both models, 10,000 items", f"{server.megabytes('VmHWM'):.0f} MB", ""
