"""The official Python client and Inspector drive the built server."""

import asyncio
import json
import re
import subprocess
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from bench.harness import NODE_22, PEERS, PROGRAM

TOOL = '"""Double a number."""\n\n\ndef execute(params, project_path):\n    return {"twice": params["n"] * 2}\n'
RUN = {"item_id": "math/double", "parameters": {"n": 21}}
ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


def drive(world, mode, calls, cwd=None, **options):
    async def session():
        server = StdioServerParameters(command=str(PROGRAM), cwd=cwd or world.project, env=world.env)
        async with Client(server, mode=mode, **options) as client:
            assert client.protocol_version == ERAS[mode]
            assert [t.name for t in (await client.list_tools()).tools] == ["search", "load", "execute", "sign", "help"]
            results = [await client.call_tool(tool, arguments) for tool, arguments in calls]
        unpacked = [json.loads(result.content[0].text) for result in results]
        assert [bool(result.is_error) for result in results] == ["code" in result for result in unpacked]
        return unpacked

    return asyncio.run(session())


CYCLE = [
    ("search", {"query": "doubling numbers"}),
    ("load", {"item_id": "double"}),
    ("execute", RUN),
    ("sign", {"item_id": "math/double"}),
    ("execute", RUN),
]


def check_cycle(results):
    found, loaded, refused, signed, ran = results
    assert found["results"][0]["id"] == "math/double"
    assert loaded["content"] == TOOL
    assert (refused["code"], signed["signed"], ran["data"]) == ("unsigned", ["math/double"], {"twice": 42})


@pytest.mark.parametrize("mode", ERAS)
def test_python_client_searches_loads_signs_and_executes(world, mode):
    world.write("tools/math/double.py", TOOL)
    check_cycle(drive(world, mode, CYCLE))


@pytest.mark.parametrize("mode", ERAS)
def test_started_in_the_root_folder_a_tool_takes_two_calls(world, mode):
    save = {"item_type": "tool", "item_id": "math/double", "content": TOOL, "file_type": "py"}
    saved, ran = drive(world, mode, [("execute", {"item_id": "core/save", "parameters": save}), ("execute", RUN)], "/")
    assert (saved["data"]["source"], ran["data"]) == ("user", {"twice": 42})


@pytest.mark.parametrize("mode", ERAS)
def test_a_person_approves_in_the_clients_dialog(world, mode):
    world.write("tools/math/double.py", TOOL + 'PERMISSIONS = {"write": ["out"]}\n')
    assert drive(world, mode, CYCLE[3:])[1]["code"] == "needs_approval"
    prompts = []

    async def person(_, form):
        prompts.append(form.message)
        if len(prompts) == 1:
            return ElicitResult(action="decline")
        return ElicitResult(
            action="accept", content={"answer": form.requested_schema["properties"]["answer"]["default"]}
        )

    declined, ran, again = drive(world, mode, [("execute", RUN)] * 3, elicitation_callback=person)
    assert (declined["code"], ran["data"], again["data"]) == ("denied", {"twice": 42}, {"twice": 42})
    assert len(prompts) == 2
    assert f'delete files at "{world.project}/out"' in prompts[1]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_inspector_in_strict_mode(world, era):
    def inspect(*arguments):
        variables = [part for pair in world.env.items() for part in ("-e", "=".join(pair))]
        command = ["mcp-inspector", "--cli", PROGRAM, *variables, "--protocol-era", era, *arguments]
        return subprocess.run(command, cwd=world.project, env=world.env, capture_output=True, text=True, check=False)

    listed = inspect("--strict", "--method", "tools/list")
    assert (listed.returncode, listed.stderr, len(json.loads(listed.stdout)["tools"])) == (0, "", 5)

    def call(tool, arguments):
        pairs = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in arguments.items()]
        output = inspect("--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs).stdout
        return json.loads(json.loads(output)["content"][0]["text"])

    world.write("tools/math/double.py", TOOL)
    check_cycle([call(tool, arguments) for tool, arguments in CYCLE])


STEPS = """<directive><metadata><description>Every kind of step</description></metadata>
<inputs><input name="text"/></inputs>
<step name="echo" type="command">printf '[%s]' {input:text}</step>
<step name="twice" type="tool" tool="math/double"><param name="n">{input:text}</param></step>
<step name="think">Say something about {step:echo}.</step>
<step name="tell" type="http" url="URL/{step:think}.txt"/></directive>"""


@pytest.mark.parametrize("mode", ERAS)
def test_typed_steps_run_across_a_restart(world, mode, tmp_path):
    (tmp_path / "c d; $(y).txt").write_text("served")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        Thread(target=web.serve_forever, daemon=True).start()
        world.write("tools/math/double.py", TOOL)
        world.write("directives/job.md", STEPS.replace("URL", f"http://127.0.0.1:{web.server_port}"))
        drive(world, mode, [("sign", {"item_id": "*"})])
        world.command("approve", "job", "--yes")
        [paused] = drive(world, mode, [("execute", {"item_id": "job", "parameters": {"text": "a b; $(x)"}})])
        assert paused["process"] == [{"name": "think", "action": "Say something about [a b; $(x)]."}]
        assert paused["steps"]["twice"] == {"twice": "a b; $(x)" * 2}
        answer = {"item_id": "job", "resume": paused["resume"], "parameters": {"answer": "c d; $(y)"}}
        [done] = drive(world, mode, [("execute", answer)])
        assert (done["status"], done["data"]) == ("success", "served")
        web.shutdown()


def test_claude_code_connects_after_setup(world):
    # The client starts servers only in a folder that its user has said they trust.
    settings = {"projects": {str(world.project): {"hasTrustDialogAccepted": True}}}
    (world.home / ".claude.json").write_text(json.dumps(settings))
    world.command("setup", "claude-code")
    path = f"{NODE_22.parent}:{world.env['PATH']}"
    env = world.env | {"PATH": path, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = [PEERS / "node_modules" / ".bin" / "claude", "mcp", "list"]
    listed = subprocess.check_output(command, cwd=world.project, env=env, stdin=subprocess.DEVNULL, text=True)
    assert re.search("^rye: .* Connected$", listed, re.MULTILINE), listed
