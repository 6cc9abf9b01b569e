"""Threads against a provider that answers at once."""

import json
import statistics
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.harness import Json, Server, World
from bench.speed import Row

THREADS, THREAD_TURNS, LONG_TURNS, WINDOW = 100, 10, 200, 20
DIRECTIVE = """<directive><metadata><description>Ask for help until told to stop</description>
<limits turns="300" tokens="100000000"/></metadata></directive>"""
SETTINGS = "threads: {ceiling: {tokens: 1000000000}, models: {m: {input: 0, output: 0, context: 10000000}}}"


class Provider(ThreadingHTTPServer):
    """Has each thread make a call in each of its turns. No first request is answered before `together` have come."""

    request_queue_size = 2 * THREADS

    def __init__(self, turns: int, together: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.turns = turns
        self.barrier = threading.Barrier(together, timeout=60)
        # For each request: its size, and the seconds from the last answer to its first byte.
        self.requests: list[tuple[int, float]] = []
        self.answered = time.perf_counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """A server that is killed hangs up."""

    def server_close(self) -> None:
        """Stop serving first, or the loop would spin on a closed socket."""
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    """Chat Completions, as far as a thread needs it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Provider

    def do_POST(self) -> None:
        """Answer with a call, or with text in the last turn."""
        gap = time.perf_counter() - self.server.answered
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((len(body), gap))
        turn = body.count(b'"role":"assistant"') + 1
        if turn == 1:
            self.server.barrier.wait()
        call = {"index": 0, "id": f"c{turn}", "function": {"name": "load", "arguments": '{"item_id": "job"}'}}
        delta = {"tool_calls": [call]} if turn < self.server.turns else {"content": "done"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 10}
        stream = f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': 'stop'}], 'usage': usage})}\n\n"
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(stream)}\r\n\r\n"
        self.server.answered = time.perf_counter()
        self.wfile.write((head + stream).encode())


def prepare(folder: Path, provider: Provider) -> World:
    """A library with the directive `job`, and an approved provider."""
    world = World(folder)
    world.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{provider.server_port}"
    world.write(
        "directives/job.md", DIRECTIVE.replace("</metadata>", "<permissions><load>*</load></permissions></metadata>")
    )
    (world.home / ".ai").mkdir()
    (world.home / ".ai" / "config.yaml").write_text(SETTINGS)
    world.command("call", "sign", '{"item_id": "job"}')
    world.command("approve", "llm/openai", "--yes")
    return world


def finish(server: Server, count: int) -> None:
    """Start so many threads in the background, and wait until each has completed."""
    wanted: Json = {"directive": "job", "provider": "llm/openai", "model": "m", "wait": False}
    for thread in [server.execute("threads/create", wanted) for _ in range(count)]:
        ended = server.execute("threads/get", {"thread_id": thread["thread_id"], "wait": 120})
        if ended["state"] != "completed":
            raise RuntimeError(ended)


def threads(folder: Path) -> Iterator[Row]:
    """Memory for many threads, and time for each turn of a long one."""
    with Provider(THREAD_TURNS, THREADS) as provider, Server(prepare(folder / "many", provider)) as server:
        started = time.perf_counter()
        finish(server, THREADS)
        took = f"{time.perf_counter() - started:.1f} s in all"
        yield (
            f"Peak memory, {THREADS} threads at once, {THREAD_TURNS} turns each",
            f"{server.megabytes('VmHWM'):.0f} MB",
            took,
        )
    with Provider(LONG_TURNS, 1) as provider, Server(prepare(folder / "long", provider)) as server:
        finish(server, 1)
        for first in (1, (LONG_TURNS - WINDOW) // 2, LONG_TURNS - WINDOW):
            sizes, gaps = zip(*provider.requests[first : first + WINDOW], strict=True)
            size = f"a request of {statistics.median(sizes) / 1e3:.0f} KB"
            yield f"Time for a turn, {first + 1} to {first + WINDOW}", f"{statistics.median(gaps) * 1e3:.1f} ms", size
