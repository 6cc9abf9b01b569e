"""Code Mode: the bytes that it saves and how soon a runaway script ends."""

import json
import threading
from collections.abc import Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.harness import Json, Server, World
from bench.sources import size
from bench.speed import PYTHON, Row, seconds

RECORDS = 200
RISK = '''def risk(balance: float, days_late: int) -> float:
    """Score how likely a customer is not to pay."""
    return round(balance * days_late / 1000, 2)
'''
ACCOUNT = {"operationId": "get_account", "parameters": [{"name": "id", "in": "path", "schema": {"type": "string"}}]}
JOIN = """const { entities } = memory.read_graph();
const accounts = callAll(entities.map(({ name }) => ["billing/get_account", { id: name }]));
const scores = callAll(accounts.map(({ balance, days_late }) => ["scoring/risk", { balance, days_late }]));
const rows = entities.map(({ name, observations }, at) => ({ name, note: observations[0], risk: scores[at] }));
return rows.sort((a, b) => b.risk - a.risk).slice(0, 5);"""
RUNAWAYS = {
    "An endless loop": "for (;;);",
    "An endless loop over a built-in": "const a = Array(2e6).fill('x'); for (;;) JSON.stringify(a)",
    "Runaway memory": "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length, new Uint8Array(1e6))",
    "Endless recursion": "const f = () => f() + 1; f()",
    "A promise that never settles": "await new Promise(() => {})",
}


class Billing(BaseHTTPRequestHandler):
    """An API with an account for each customer."""

    def do_GET(self) -> None:
        """Answer with the account that the path names."""
        number = int(self.path.rpartition("-")[2])
        body = json.dumps({"id": number, "balance": number * 37 % 1000, "days_late": number % 31}).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet."""


def join(world: World) -> tuple[int, int]:
    """Find the five riskiest of 200 customers both ways. Returns the bytes of results without and with a script."""
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Billing) as api, Server(world) as server:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        servers = [{"url": f"http://127.0.0.1:{api.server_port}"}]
        description = {"openapi": "3.1.0", "servers": servers, "paths": {"/accounts/{id}": {"get": ACCOUNT}}}
        (world.project / "billing.json").write_text(json.dumps(description))
        (world.project / "scoring.py").write_text(RISK)
        for source in (["billing.json"], ["scoring.py"], ["--", "npx", "-y", "@modelcontextprotocol/server-memory"]):
            world.add(*source)
        people = [
            {"name": f"customer-{n}", "entityType": "customer", "observations": [f"Since {n}"]} for n in range(RECORDS)
        ]
        server.execute("memory/create_entities", {"entities": people})

        results: list[Json] = []

        def execute(item_id: str, parameters: Json) -> Json:
            results.append(server.call("execute", {"item_id": item_id, "parameters": parameters}))
            return results[-1]

        rows = []
        for entity in execute("memory/read_graph", {})["data"]["entities"]:
            account = execute("billing/get_account", {"id": entity["name"]})["data"]
            risk = execute("scoring/risk", {key: account[key] for key in ("balance", "days_late")})["data"]
            rows.append({"name": entity["name"], "note": entity["observations"][0], "risk": risk})
        if execute("core/code", {"code": JOIN})["data"]["result"] != sorted(rows, key=lambda row: -row["risk"])[:5]:
            raise RuntimeError(results[-1])
        api.shutdown()
    return sum(map(size, results[:-1])), size(results[-1])


def code(folder: Path) -> Iterator[Row]:
    """The join, and the runaways."""
    world = World(folder)
    world.env["RYE_PYTHON"] = PYTHON
    without, with_script = join(world)
    yield f"Results of a join over {RECORDS} records, call by call", f"{without:,} bytes", ""
    yield "The same as one script", f"{with_script:,} bytes", f"{100 - 100 * with_script / without:.1f}% fewer"

    with Server(world) as server:
        for name, script in RUNAWAYS.items():
            arguments = {"item_id": "core/code", "parameters": {"code": script, "timeout": 1}}
            yield (
                f"{name}, with a limit of 1 s",
                f"ends in {seconds(partial(server.call, 'execute', arguments)):.2f} s",
                "",
            )
