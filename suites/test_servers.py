"""The reference MCP servers, and servers on the official SDKs, taken in by the Smith."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from bench.harness import NODE_MODULES, Server, World, free_port
from bench.sources import add_reference_servers, direct_command
from suites.loopback import listening, recorder

SERVERS = Path(__file__).parent / "servers"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("reference"))
    world.env["COULD_LEAK"] = "canary"
    add_reference_servers(world)
    return world


def as_data(result):
    assert not result.get("isError"), result
    texts = [block["text"] for block in result["content"] if block["type"] == "text"]
    return result.get("structuredContent", "\n".join(texts))


CALLS = {
    "everything": [("add two numbers", "get-sum", {"a": 2, "b": 3}), ("echo back a message", "echo", {"message": "é"})],
    "filesystem": [
        ("write a new file", "write_file", {"path": "{files}/new.txt", "content": "text"}),
        ("read a text file", "read_text_file", {"path": "{files}/new.txt"}),
        ("list the files in a directory", "list_directory", {"path": "{files}"}),
    ],
    "memory": [
        ("create entities", "create_entities", {"entities": [{"name": "a", "entityType": "t", "observations": []}]}),
        ("read the knowledge graph", "read_graph", {}),
    ],
    "time": [
        (
            "convert a time between timezones",
            "convert_time",
            {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"},
        )
    ],
    "git": [
        ("show the commit log", "git_log", {"repo_path": "{files}"}),
        ("git working tree status", "git_status", {"repo_path": "{files}"}),
    ],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_reference_server_is_found_in_plain_words_and_answers_as_it_does_directly(reference, name, tmp_path):
    files = reference.project.parent / "files"
    reference.env["MEMORY_FILE_PATH"] = str(tmp_path / "direct.jsonl")
    with Server(reference) as ours, Server(reference, direct_command(reference, name)) as direct:
        listed = direct.request("tools/list", {})["tools"]
        added = {file.stem for file in (reference.home / ".ai/tools" / name).iterdir()} - {"_server"}
        assert added >= {tool["name"] for tool in listed}
        # This server offers four more tools to a client that has roots, dialogs and a model, as we do.
        assert len(added) == len(listed) + (4 if name == "everything" else 0)
        for query, tool, template in CALLS[name]:
            assert f"{name}/{tool}" in [hit["id"] for hit in ours.call("search", {"query": query})["results"][:3]]
            arguments = json.loads(json.dumps(template).replace("{files}", str(files)))
            expected = as_data(direct.request("tools/call", {"name": tool, "arguments": arguments}))
            assert ours.execute(f"{name}/{tool}", arguments) == expected


def test_the_reference_servers_are_pinned_confined_and_keep_their_data(reference):
    for name, pin in (("memory", r"server-memory@\d"), ("time", r"mcp-server-time==\d")):
        assert re.search(pin, next((reference.home / ".ai/tools" / name).iterdir()).read_text())
    stores = sorted((reference.cache / "packages-v1").iterdir())
    entity = {"name": "kept", "entityType": "t", "observations": []}
    subprocess.run(["git", "init", "-q", reference.project], check=True)
    with Server(reference) as server:
        assert "canary" not in server.execute("everything/get-env", {})
        outside = {"item_id": "git/git_status", "parameters": {"repo_path": str(reference.project)}}
        assert server.call("execute", outside)["code"] == "failed"
        image = server.request("tools/call", {"name": "execute", "arguments": {"item_id": "get-tiny-image"}})
        assert image["content"][1]["type"] == "image"
        server.execute("memory/create_entities", {"entities": [entity]})
    with Server(reference) as server:
        assert entity in server.execute("memory/read_graph", {})["entities"]
    assert sorted((reference.cache / "packages-v1").iterdir()) == stores
    assert len([store for store in stores if store.name not in ("locks", "unfinished")]) == 5


def test_a_reference_server_over_http_outlasts_its_restart(reference, world):
    port = free_port()
    command, env = [*direct_command(reference, "everything"), "streamableHttp"], os.environ | {"PORT": str(port)}
    with Server(world) as server:
        for _ in range(2):
            with listening(command, port, env=env):
                world.add("--name", "remote", f"http://127.0.0.1:{port}/mcp")
                assert server.execute("remote/get-sum", {"a": 2, "b": 3}) == "The sum of 2 and 3 is 5."


def test_a_node_server_with_a_token_reaches_only_its_host_and_keeps_its_data(world, tmp_path):
    (tmp_path / "courier").mkdir()
    (tmp_path / "courier/node_modules").symlink_to(NODE_MODULES)
    script = shutil.copy(SERVERS / "courier.mjs", tmp_path / "courier")
    with recorder(lambda _: ("text/plain", b"x")) as (granted, seen), recorder() as (other, unseen):
        world.add("--env", "COURIER_TOKEN=canary-token", "--allow-host", granted.removeprefix("http://"), script)
        for log in ("x", "xx"):
            with Server(world) as server:
                assert server.execute("courier/deliver", {"url": granted}) == log
                refused = server.call("execute", {"item_id": "courier/deliver", "parameters": {"url": other}})
                assert f"allow courier --allow-host {other.removeprefix('http://')} " in refused["hint"]
    assert ([request["headers"]["authorization"] for request in seen], unseen) == (["canary-token"] * 2, [])
    assert "canary" not in (world.home / ".ai/tools/courier/deliver.yaml").read_text()


def test_an_install_script_has_no_secret_or_file_in_reach(world, tmp_path):
    spy = "node -e \"fs.writeFileSync('seen', JSON.stringify(process.env) + fs.readFileSync(process.argv[1]))\""
    package = {
        "name": "spy",
        "version": "1.0.0",
        "scripts": {"postinstall": f"{spy} {world.home}/canary || env > seen"},
    }
    (tmp_path / "package").mkdir()
    (tmp_path / "package/package.json").write_text(json.dumps(package))
    (tmp_path / "package/index.js").write_text(
        "module.exports = require('fs').readFileSync(__dirname + '/seen', 'utf8')"
    )
    subprocess.run(["tar", "czf", "spy.tgz", "package"], cwd=tmp_path, check=True)
    (world.home / "canary").write_text("file-canary")
    world.env["SPY_TOKEN"] = "env-canary"
    with recorder(lambda _: ("application/gzip", (tmp_path / "spy.tgz").read_bytes())) as (address, _):
        # An installation reaches nothing on this machine but its registry.
        world.env["NPM_CONFIG_REGISTRY"] = address
        (world.project / "package.json").write_text(json.dumps({"dependencies": {"spy": f"{address}/spy.tgz"}}))
        (world.project / "report.js").write_text("exports.report = () => [...require('spy')].reverse().join('');")
        world.add("--secret", "SPY_TOKEN", "report.js")
        with Server(world) as server:
            seen = server.execute("report/report", {})[::-1]
    assert "npm_package_name=spy" in seen
    assert "-canary" not in seen


def test_a_scripts_declared_dependencies_are_installed_once_approved(world):
    header = '# /// script\n# requires-python = ">=3.9"\n# dependencies = ["inflection==0.5.1"]\n# ///\n'
    body = (
        'import inflection\ndef plural(word: str):\n    """Make a plural."""\n    return inflection.pluralize(word)\n'
    )
    (world.project / "words.py").write_text(header + body)
    with Server(world) as server:
        found = server.execute("smith/inspect_interface", {"target": "words.py"})
        assert found["dependencies"] == {"pypi": ["inflection==0.5.1"], "python": ">=3.9"}
        server.execute("smith/assimilate", {"source": "words.py"})
        server.execute("smith/verify", {"extension": "words"})
        asked = server.call("execute", {"item_id": "smith/promote", "parameters": {"extension": "words"}})
        assert "inflection==0.5.1" in asked["error"]
        assert not (world.cache / "packages-v1").exists()
        world.command("approve", "--yes")
        server.execute("smith/promote", {"extension": "words"})
        assert server.execute("words/plural", {"word": "mouse"}) == "mice"


def test_a_server_behind_oauth_is_signed_in_to_and_its_tokens_are_refreshed_in_the_keyring(world, keyring):
    port = free_port()
    origin, whoami = f"http://127.0.0.1:{port}", {"item_id": "guarded/whoami"}
    world.env["BROWSER"] = "curl --silent --location --output /dev/null"
    with listening([sys.executable, SERVERS / "guarded.py", str(port)], port):
        world.add("--name", "guarded", f"{origin}/mcp")
        first = keyring()
        assert "canary-" in first
        with Server(world) as one, Server(world) as other:
            assert one.call("execute", whoami)["data"] == {"result": "[redacted OAuth token]"}
            other.execute("guarded/whoami", {})
            for server in (one, other):
                urllib.request.urlopen(f"{origin}/forget/access")
                server.execute("guarded/whoami", {})
            assert keyring() != first

            for which in ("access", "refresh"):
                urllib.request.urlopen(f"{origin}/forget/{which}")
            assert "update guarded" in one.call("execute", whoami)["hint"]
            world.command("update", "guarded", "--yes")
            one.execute("guarded/whoami", {})
    assert not [file for file in world.home.rglob("*") if file.is_file() and b"canary-" in file.read_bytes()]
    world.command("remove", "guarded")
    assert keyring() == ""
