"""Writes a home, a project and a registry's database with a released program, for the tests of upgrades.

    BUILD_PROFILE=/folder/of/its/programs python -m bench.fixture crates/rye-lilux/tests/fixtures/v1.tar.gz

Approvals name a project's path and a server's port, so both are fixed. The keys and tokens in it protect nothing.
"""

import json
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.harness import PROGRAM, Json, Server, World

ROOT = Path("/tmp/rye-fixture")
WEB_PORT, REGISTRY_PORT = 27401, 27402
WEB = f"http://127.0.0.1:{WEB_PORT}"
VARIABLES = {
    "OPENAI_BASE_URL": f"{WEB}/v1",
    "OPENAI_API_KEY": "key-of-the-test",
    "RYE_REGISTRY_URL": f"http://127.0.0.1:{REGISTRY_PORT}",
}

MCP_SERVER = r"""while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},
      "serverInfo":{"name":"clock","version":"1"}}' ;;
    *tools/list*) body='"result":{"tools":[{"name":"now","description":"The time","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) body='"result":{"content":[{"type":"text","text":"noon"}]}' ;;
    *) body='"error":{"code":-32601,"message":"No such method"}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id",$body'}'
done"""
OPERATION = {"operationId": "stock", "summary": "Count the stock", "responses": {"200": {"description": "A count"}}}
OPENAPI = {
    "openapi": "3.0.3",
    "info": {"title": "Shop"},
    "servers": [{"url": WEB}],
    "paths": {"/n": {"get": OPERATION}},
}
TEMPLATE = {"call_template_type": "http", "http_method": "GET", "url": f"{WEB}/n"}
UTCP = {"utcp_version": "1.0.1", "tools": [{"name": "rain", "description": "Rain", "tool_call_template": TEMPLATE}]}
SOURCES = {
    "kit.py": 'def version() -> int:\n    "Say the version"\n    return 1\n',
    "clock.sh": MCP_SERVER,
    "shop.json": json.dumps(OPENAPI),
    "weather.json": json.dumps(UTCP),
    "skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Fill in forms\n---\nFill them.\n",
}
WRITES = '<permissions><write path="out"/></permissions>'
STEPS = """<step name="first" type="command">echo first >> out/log</step><step name="word"><action>Say</action></step>
<step name="last" type="command">echo {step:word} >> out/log</step>"""
ITEMS = {
    "tools/note.sh": "# ---\n# description: Note\n# permissions: {write: [out], secrets: [SHOP_TOKEN]}\n# ---\n"
    'echo "$SHOP_TOKEN" > out/note',
    "tools/pending.sh": "# ---\n# description: Pending\n# permissions: {network: true}\n# ---\necho 1",
    "knowledge/retry.md": "# Retry policy\nThree times.",
    "directives/job.md": f"<directive><metadata><description>Job</description>{WRITES}</metadata>{STEPS}</directive>",
    "directives/think.md": "<directive><metadata><description>Think</description></metadata>Think.</directive>",
}


class Silent(BaseHTTPRequestHandler):
    """A model that never answers, so that its thread is under way when the server is killed."""

    asked = threading.Event()

    def do_POST(self) -> None:
        self.asked.set()
        time.sleep(60)


def add_extensions(world: World) -> None:
    sources = ROOT / "sources"
    for name, text in SOURCES.items():
        (sources / name).parent.mkdir(parents=True, exist_ok=True)
        (sources / name).write_text(text)
    for name, source in ("kit", "kit.py"), ("shop", "shop.json"), ("weather", "weather.json"), ("forms", "skills"):
        world.add("--name", name, sources / source)
    world.add("--name", "clock", "--to", "project", "--", "/bin/sh", sources / "clock.sh")
    (sources / "kit.py").write_text(SOURCES["kit.py"].replace("1", "2"))
    world.command("update", "kit", "--yes")


def share(world: World) -> None:
    registry, database = PROGRAM.with_name("rye-registry"), ["--database", str(ROOT / "registry.db")]
    token = subprocess.check_output([registry, "token", "team", *database], text=True).strip()
    world.env["RYE_REGISTRY_TOKEN"] = VARIABLES["RYE_REGISTRY_TOKEN"] = token
    with subprocess.Popen([registry, "serve", "--addr", f"127.0.0.1:{REGISTRY_PORT}", *database]) as server:
        try:
            time.sleep(2)
            publish = {"item_id": "core/registry", "parameters": {"action": "publish", "item_id": "retry"}}
            world.command("call", "--yes", "execute", json.dumps(publish))
            pull = {"item_id": "team/retry", "source": "registry", "destination": "user"}
            world.command("call", "--yes", "load", json.dumps(pull))
        finally:
            server.terminate()


def work(world: World) -> Json:
    """Leaves things half done, and returns what a test needs to go on with them."""
    with Server(world) as server:
        server.call("search", {"query": "note zeppelin"})
        server.execute("note", {})
        server.call("execute", {"item_id": "pending"})
        server.execute("smith/scaffold_extension", {"name": "draft"})
        server.execute("smith/verify", {"extension": "draft"})
        resume = server.call("execute", {"item_id": "job"})["resume"]
        thread = server.execute("threads/create", {"directive": "think", "model": "m", "wait": False})["thread_id"]
        Silent.asked.wait(30)
        server.process.kill()
    lines = (world.home / ".local/state/rye/audit.jsonl").read_text().splitlines()
    return {"variables": VARIABLES, "resume": resume, "thread_id": thread, "audit": list(map(json.loads, lines))}


def main(archive: Path) -> None:
    ROOT.mkdir()
    try:
        world = World(ROOT)
        world.env |= VARIABLES
        threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", WEB_PORT), Silent).serve_forever, daemon=True).start()
        (world.project / "out").mkdir()
        for path, text in ITEMS.items():
            world.write(path, text + "\n")
        world.command("call", "sign", '{"item_id": "*"}')
        secret = [str(PROGRAM), "secret", "set", "SHOP_TOKEN"]
        subprocess.run(secret, input=b"token-of-the-shop", env=world.env, cwd=world.project, check=True)
        add_extensions(world)
        with (world.home / ".ai/config.yaml").open("a") as settings:
            settings.write("threads: {models: {m: {input: 10, output: 10}}}\n")
        for item_id in "note", "job", "llm/openai":
            world.command("approve", item_id, "--yes")
        share(world)
        (ROOT / "written.json").write_text(json.dumps(work(world)))
        # Neither a cache nor git's sample files are anything that a user stored.
        for folder in ".cache", ".local/state/rye/lab/hooks", ".local/state/rye/lab/info":
            shutil.rmtree(world.home / folder)
        subprocess.run(["tar", "-czf", archive, "--numeric-owner", "-C", ROOT, "."], check=True)
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
