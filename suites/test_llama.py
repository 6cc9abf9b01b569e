"""A thread against a real llama.cpp server, in both wire formats.

The model is too small to use tools. This shows that the server takes our requests, tools and
all, and that we read its streams and its counts.
"""

import subprocess
import time
import urllib.request
from http.client import HTTPException

import pytest
from small_model import convert

from bench.harness import MODELS, TARGET, Server, World, free_port

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
DIRECTIVE = """<directive><metadata><description>Name a capital</description><limits turns="3" spend="0.01"/></metadata>
<step name="country" type="command">echo France</step>
<step name="ask">What is the capital of {step:country}? Answer in one word.</step>
<step name="shout" type="command">printf %s {step:ask} | tr a-z A-Z</step></directive>"""


@pytest.fixture(scope="module")
def address():
    model = MODELS / "smollm2-135m.gguf"
    if not model.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        convert(model.with_suffix(".part"))
        model.with_suffix(".part").rename(model)
    program = TARGET / "ci" / "llama" / "bin" / "llama-server"
    options = ["--model", model, "--ctx-size", "4096", "--temp", "0", "--jinja", "--chat-template", TEMPLATE]
    port = free_port()
    with subprocess.Popen([program, "--port", str(port), *options]) as server:
        try:
            while not is_up(port):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def is_up(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
    except (OSError, HTTPException):
        return False
    return True


@pytest.mark.parametrize("provider", ["llm/openai", "llm/anthropic"])
def test_a_thread_completes(address, provider, tmp_path):
    world = World(tmp_path)
    world.env |= {"OPENAI_BASE_URL": f"{address}/v1", "ANTHROPIC_BASE_URL": address}
    world.write("directives/capital.md", DIRECTIVE)
    (world.home / ".ai").mkdir()
    (world.home / ".ai/config.yaml").write_text("threads: {models: {small: {input: 1, output: 2, max_output: 300}}}")
    world.command("call", "sign", '{"item_id": "capital"}')
    world.command("approve", provider, "--yes")
    with Server(world) as server:
        thread = server.execute("threads/create", {"directive": "capital", "provider": provider, "model": "small"})
    assert thread["state"] == "completed", thread
    assert any(letter.isupper() for letter in thread["result"]["shout"]["stdout"])
    assert 0 < thread["usage"]["tokens"] <= thread["usage"]["spend"] * 1e6
