"""This server beside its peers, each installed from its package, on the rows that both can run."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.harness import NODE_22, PEERS, REPOSITORY, TARGET, Json, Server, World
from bench.sources import direct_command, size
from bench.speed import SETTLING, Row, seconds

RYEOS, FASTMCP = TARGET / "ci" / "ryeos" / "bin", TARGET / "ci" / "fastmcp" / "bin"
# In the form that ryeos asks for, which this server reads too.
TOOL = '''"""Echo JSON, number {n}."""
__version__ = "1.0.0"
__tool_type__ = "python"
{executor}__category__ = "demo"
__tool_description__ = "Echo JSON, number {n}"
CONFIG_SCHEMA = {{"type": "object", "properties": {{}}}}
def execute(params, project_path):
    return params
'''
# With one lasting session, which is the proxy at its fastest.
PROXY = """import asyncio, sys
from fastmcp import Client
from fastmcp.server import create_proxy
async def main():
    async with Client({"mcpServers": {"one": {"command": sys.argv[1]}}}) as client:
        await create_proxy(client).run_async(show_banner=False, log_level="ERROR")
asyncio.run(main())"""
CODE_MODE = """import { CodeModeUtcpClient } from "@utcp/code-mode";
import { createInterface } from "node:readline";
const client = await CodeModeUtcpClient.create();
console.log("ready");
for await (const code of createInterface({ input: process.stdin })) {
  const started = performance.now();
  const { result } = await client.callToolChain(code);
  console.log(JSON.stringify([result, (performance.now() - started) / 1000]));
}"""


class Match(NamedTuple):
    """One row. Less is better."""

    measure: str
    peer: str
    ours: float
    theirs: float
    unit: str = "ms"


def race(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[float, float]:
    """Take turns, after one round that warms up. Returns the medians in ms."""
    times = [(seconds(ours), seconds(theirs)) for _ in range(rounds + 1)][1:]
    return median(own for own, _ in times) * 1000, median(own for _, own in times) * 1000


def expect(text: str, result: Json) -> None:
    """A failure must not pass for speed."""
    if text not in json.dumps(result) or result.get("isError") or result.get("status") == "error":
        raise RuntimeError(result)


def starting(peer: str, ours: Callable[[], Server], theirs: Callable[[], Server]) -> Iterator[Match]:
    """The first reply, and memory once the tools are listed."""
    figures = []
    for start in (ours, theirs):
        runs = []
        for _ in range(5):
            with start() as server:
                server.request("tools/list", {})
                time.sleep(SETTLING)
                runs.append((server.first_reply * 1000, server.megabytes()))
        figures.append([median(own) for own in zip(*runs, strict=True)])
    yield Match("First reply", peer, figures[0][0], figures[1][0])
    yield Match("Idle memory", peer, figures[0][1], figures[1][1], "MB")


def ryeos(folder: Path) -> Iterator[Match]:
    """Both run the tool with the same Python. Only ours confines it."""
    worlds = World(folder / "ours"), World(folder / "theirs")
    for world, executor in zip(worlds, ("", '__executor_id__ = "rye/core/runtimes/python/function"\n'), strict=True):
        world.env["PATH"] = f"{RYEOS}:{world.env['PATH']}"
        for n in range(100):
            world.write(f"tools/demo/t{n}.py", TOOL.format(n=n, executor=executor))
    start_ours, start_theirs = partial(Server, worlds[0]), partial(Server, worlds[1], [RYEOS / "ryeos-mcp"])
    yield from starting("ryeos-mcp", start_ours, start_theirs)
    with start_ours() as ours, start_theirs() as theirs:

        def peer(tool: str, **arguments: object) -> Json:
            return theirs.call(tool, arguments | {"project_path": str(worlds[1].project)})

        for action in ("generate", "trust"):
            peer("execute", item_id="tool:rye/core/keys/keys", parameters={"action": action})
        lists = (size(own.request("tools/list", {})) / 1000 for own in (ours, theirs))
        yield Match("Tool list", "ryeos-mcp", next(lists), next(lists), "KB")
        signing = (
            seconds(lambda: expect("demo/t99", ours.call("sign", {"item_id": "demo/*"}))),
            seconds(lambda: expect("demo/t99", peer("sign", item_id="tool:demo/*"))),
        )
        yield Match("Signing 100 tools", "ryeos-mcp", signing[0] * 1000, signing[1] * 1000)
        rows: list[tuple[str, str, Json, str, Json, int]] = [
            ("A Python tool", "execute", {"item_id": "demo/t1", "parameters": {"n": "number 1"}}, "execute", {}, 30),
            ("Loading a tool", "load", {"item_id": "demo/t1"}, "fetch", {}, 30),
            (
                "Searching 100 tools",
                "search",
                {"query": "echo number 1", "source": "project"},
                "fetch",
                {"scope": "tool"},
                3,
            ),
        ]
        for measure, tool, given, their_tool, more, rounds in rows:
            # Without a source, the peer's `fetch` also asks a remote registry.
            source = {"source": "project"} if their_tool == "fetch" else {}
            theirs_given = given | more | source | ({"item_id": "tool:demo/t1"} if "item_id" in given else {})
            calls = partial(ours.call, tool, given), partial(peer, their_tool, **theirs_given)
            for call in calls:
                expect("number 1", call())
            yield Match(measure, "ryeos-mcp", *race(*calls, rounds))


def fastmcp(folder: Path) -> Iterator[Match]:
    """Both stand in front of the same package, the reference server `everything`."""
    world, hello = World(folder), {"message": "hello"}
    world.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31")
    start_theirs = partial(Server, world, [FASTMCP / "python", "-c", PROXY, *direct_command(world, "everything")])
    yield from starting("fastmcp proxy", partial(Server, world), start_theirs)
    with Server(world) as ours, start_theirs() as theirs:
        call = partial(theirs.request, "tools/call", {"name": "echo", "arguments": hello})
        expect("hello", call())
        yield Match(
            "A wrapped call", "fastmcp proxy", *race(partial(ours.execute, "everything/echo", hello), call, 500)
        )
        yield Match("Memory after those calls", "fastmcp proxy", ours.megabytes(), theirs.megabytes(), "MB")


def code_mode(folder: Path) -> Iterator[Match]:
    """A script of the peer's is timed inside its own process. We are timed from outside, with the protocol."""
    command = [str(NODE_22), "--no-node-snapshot", "--input-type=module", "--eval", CODE_MODE]
    world, script, pipe = World(folder), "return 1 + 1", subprocess.PIPE
    times: dict[str, list[tuple[float, float]]] = {}
    for _ in range(7):
        started = time.perf_counter()
        with Server(world) as ours:
            ours.execute("core/code", {"code": script})
            taken = time.perf_counter() - started
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=PEERS, stdin=pipe, stdout=pipe, bufsize=0) as peer:
            assert peer.stdin
            assert peer.stdout
            peer.stdin.write(f"{script}\n".encode())
            expect("[2,", {"lines": [peer.stdout.readline().decode() for _ in range(2)]})
            both = taken * 1000, (time.perf_counter() - started) * 1000
            times.setdefault("From the start to a script's result", []).append(both)
        with Server(world) as ours, subprocess.Popen(command, cwd=PEERS, stdin=pipe, stdout=pipe, bufsize=0) as peer:
            assert peer.stdin
            assert peer.stdout
            peer.stdout.readline()
            plan = [("A process's first script", 0)] + [("A script", 0)] * 40 + [("A script after a pause of 3 s", 3)]
            for measure, pause in plan:
                time.sleep(pause)
                taken = seconds(partial(ours.execute, "core/code", {"code": script}))
                peer.stdin.write(f"{script}\n".encode())
                result, theirs = json.loads(peer.stdout.readline())
                expect("2", {"result": result})
                times.setdefault(measure, []).append((taken * 1000, theirs * 1000))
    for measure, pairs in times.items():
        yield Match(measure, "@utcp/code-mode", median(own for own, _ in pairs), median(own for _, own in pairs))


def chart(matches: list[Match]) -> str:
    """Each row's two bars, scaled to the longer."""
    parts = []
    for at, match in enumerate(matches):
        top = 14 + at * 40
        parts.append(f'<text x="200" y="{top + 18}" text-anchor="end">{escape(match.measure)}</text>')
        for y, value, colour, name in (
            (top, match.ours, "#b5651d", "rye-lilux"),
            (top + 15, match.theirs, "#aaa", match.peer),
        ):
            width = max(1, round(330 * value / max(match.ours, match.theirs)))
            parts.append(f'<rect x="210" y="{y}" width="{width}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{216 + width}" y="{y + 11}">{value:,.1f} {match.unit}, {name}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{len(matches) * 40 + 20}" font-size="12"'
    return "\n".join(
        [f'{head} font-family="sans-serif">', '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"]
    )


def peers(folder: Path) -> Iterator[Row]:
    """Also draws docs/peers.svg."""
    matches = [own for part in (ryeos, fastmcp, code_mode) for own in part(folder / part.__name__)]
    (REPOSITORY / "docs" / "peers.svg").write_text(chart(matches))
    for measure, peer, ours, theirs, unit in matches:
        yield measure, f"{ours:,.2f} {unit}", f"`{peer}`: {theirs:,.2f} {unit}, {theirs / ours:.1f} × ours"
