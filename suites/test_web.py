"""The official UTCP and MCP clients, and the conformance suite, against `serve --http`. And one real join."""

import asyncio
import json
import re
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from utcp.utcp_client import UtcpClient

from bench.code import join
from bench.harness import NODE_22, PEERS, REPOSITORY, World
from bench.web import TOKEN, serving

MANUAL = (REPOSITORY / "crates/rye/library/knowledge/concepts/http.md").read_text()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("web"))
    world.add("--", "uvx", "mcp-server-time")
    world.add("--", "npx", "-y", "@modelcontextprotocol/server-memory")
    with serving(world) as (address, _):
        yield address


def test_the_manuals_utcp_example_calls_a_wrapped_mcp_tool(address):
    example = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1].replace("\n", "\n    ")
    scope = {"UtcpClient": UtcpClient, "url": f"http://{address}", "token": TOKEN}
    exec(f"async def run():\n    {example}return answer", scope)
    assert asyncio.run(scope["run"]())["timezone"] == "UTC"


def test_the_utcp_client_discovers_and_calls_the_five_tools_and_chosen_ones(address):
    async def run():
        auth = {"auth_type": "api_key", "api_key": f"Bearer {TOKEN}", "var_name": "Authorization"}
        paths = {"five": "/utcp", "own": "/utcp?tools=memory/*"}
        manuals = [
            {"name": n, "call_template_type": "http", "url": f"http://{address}{p}", "auth": auth}
            for n, p in paths.items()
        ]
        variables = {f"{name}_RYE_HTTP_TOKEN": TOKEN for name in paths}
        client = await UtcpClient.create(config={"manual_call_templates": manuals, "variables": variables})
        assert "own.memory.create_entities" in [tool.name for tool in await client.search_tools("create entities")]
        await client.call_tool("own.memory.create_entities", {"entities": [entity]})
        found = await client.call_tool("five.search", {"query": "search for nodes", "limit": 1})
        call = {"item_id": found["results"][0]["id"], "parameters": {"query": "é"}}
        assert (await client.call_tool("five.execute", call | {"dry_run": True}))["status"] == "validation_passed"
        return await client.call_tool("five.execute", call)

    entity = {"name": "é & b", "entityType": "t", "observations": []}
    assert asyncio.run(run())["data"]["entities"] == [entity]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_mcp_client_of_each_era(address, mode):
    async def run():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"})
        async with http, Client(streamable_http_client(f"http://{address}/mcp", http_client=http), mode=mode) as client:
            assert len((await client.list_tools()).tools) == 5
            slow = {"code": "await new Promise((done) => setTimeout(done, 1200)); return 7"}
            return await client.call_tool(
                "execute", {"item_id": "core/code", "parameters": slow}, progress_callback=note
            )

    async def note(*report):
        reports.append(report)

    reports = []
    assert json.loads(asyncio.run(run()).content[0].text)["data"]["result"] == 7
    assert reports


def test_the_conformance_scenarios_that_apply_pass(address, tmp_path):
    class AddsToken(BaseHTTPRequestHandler):
        def relay(self):
            body, upstream = self.rfile.read(int(self.headers.get("content-length", 0))), HTTPConnection(address)
            upstream.request(self.command, self.path, body, {**self.headers, "Authorization": f"Bearer {TOKEN}"})
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), AddsToken) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        suite = [NODE_22, PEERS / "node_modules/.bin/conformance", "server", "--suite", "all"]
        printed = subprocess.run(
            [*suite, "--url", f"http://localhost:{proxy.server_port}/mcp"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        proxy.shutdown()
    failures = {
        name: int(count)
        for name, count in re.findall(r"([\w-]+): \d+ passed, (\d+) failed", printed)
        if name != "Total"
    }
    passing, excused = (
        re.findall(r"`([\w*-]+)`", part) for part in MANUAL.split("Those that apply pass:")[1].split("\n\n")[:2]
    )
    assert len(failures) == 32, printed
    assert {name: failures[name] for name in passing} == dict.fromkeys(passing, 0), printed
    assert all(
        name in passing or any(re.fullmatch(own.replace("*", ".*"), name) for own in excused) for name in failures
    )


def test_one_script_joins_a_server_an_api_and_a_python_tool_in_a_twentieth_of_the_bytes(world):
    world.env["RYE_PYTHON"] = "/usr/bin/python3"
    without, with_script = join(world)
    assert with_script <= without / 20
