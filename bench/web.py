"""Many HTTP clients at once."""

import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bench.harness import PROGRAM, Json, World, memory, trend
from bench.speed import Row

TOKEN = "a-token-for-tests"
CLIENTS, ROUNDS, CALLS = 64, 5, 20_000
ECHO = '# Echo a mark back\necho "\\"$RYE_PARAM_mark\\""\n'
HEADERS = {
    "Authorization": f"Bearer {TOKEN}",
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
}


@contextmanager
def serving(world: World) -> Iterator[tuple[str, int]]:
    """Yield the address and the process id of a server on a free port."""
    command, env = [str(PROGRAM), "serve", "--http", "0"], world.env | {"RYE_HTTP_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=world.project, env=env, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            yield process.stderr.readline().split("/")[2], process.pid
        finally:
            process.terminate()


def post(connection: HTTPConnection, path: str, body: Json) -> Any:
    """Send JSON, and read the answer, which must be a success."""
    connection.request("POST", path, json.dumps(body), HEADERS)
    response = connection.getresponse()
    answer = json.loads(response.read())
    if response.status != 200:
        raise RuntimeError(answer)
    return answer


def client(address: str, number: int, count: int) -> int:
    """Make calls of each kind in turn, each with its own mark. Every client uses the same request ids."""
    connection, wrong = HTTPConnection(address), 0

    def mcp(tool: str, arguments: Json) -> Json:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        result: Json = json.loads(post(connection, "/mcp", message)["result"]["content"][0]["text"])
        return result

    for turn in range(count):
        mark, kind, own = f"{number}-{turn}-{time.monotonic_ns()}", (number + turn) % 6, f"note{number}"
        if kind == 0:
            is_right = mcp("search", {"query": own})["results"][0]["id"] == own
        elif kind == 1:
            is_right = post(connection, "/utcp/call/load", {"item_id": own})["id"] == own
        elif kind == 2:
            is_right = mcp("execute", {"item_id": "echo", "parameters": {"mark": mark}}).get("data") == mark
        elif kind == 3:
            is_right = post(connection, "/utcp/tools/everything/echo", {"message": mark}) == f"Echo: {mark}"
        elif kind == 4:
            script = {"item_id": "core/code", "parameters": {"code": f"return everything.echo({{message: '{mark}'}})"}}
            is_right = mcp("execute", script).get("data", {}).get("result") == f"Echo: {mark}"
        else:
            is_right = mcp("execute", {"item_id": own}).get("title") == own
        wrong += not is_right
    connection.close()
    return wrong


def load(folder: Path) -> Iterator[Row]:
    """Searches, loads, shell tools, a wrapped server, scripts and knowledge, over MCP and UTCP."""
    world = World(folder)
    world.write("tools/echo.sh", ECHO)
    for number in range(CLIENTS):
        world.write(f"knowledge/note{number}.md", f"# note{number}\n")
    world.command("call", "sign", '{"item_id": "*"}')
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31")
    each, wrong, samples = -(-CALLS // CLIENTS // ROUNDS), 0, []
    with serving(world) as (address, pid), ThreadPoolExecutor(CLIENTS) as pool:
        started = time.perf_counter()
        for _ in range(ROUNDS):
            wrong += sum(pool.map(client, [address] * CLIENTS, range(CLIENTS), [each] * CLIENTS))
            samples.append(memory(pid))
        took, made = time.perf_counter() - started, each * CLIENTS * ROUNDS
    yield (
        f"{made:,} mixed calls from {CLIENTS} clients",
        f"{wrong} failed or crossed",
        f"{made / took:,.0f} calls a second",
    )
    yield "Memory after each fifth of them", *trend(samples)
