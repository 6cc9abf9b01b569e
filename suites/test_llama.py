"""`run` against a real llama.cpp server and a real Ollama, in each wire format.

The model is too small to use tools. This shows that the servers take our requests, tools and
all, and that we read their streams and their counts.
"""

import json
import subprocess
import time
import urllib.request
from http.client import HTTPException

import pytest
from small_model import convert

from bench.harness import MODELS, TARGET, Server, free_port
from suites.loopback import listening

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
OLLAMAS_TEMPLATE = (
    "{{ if .Tools }}{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)
DIRECTIVE = """<directive><metadata><description>Name a capital</description><limits turns="3" spend="0.01"/></metadata>
<step name="country" type="command">echo France</step>
<step name="ask">What is the capital of {step:country}? Answer in one word.</step>
<step name="shout" type="command">printf %s {step:ask} | tr a-z A-Z</step></directive>"""


@pytest.fixture(scope="module")
def model():
    file = MODELS / "smollm2-135m.gguf"
    if not file.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        convert(file.with_suffix(".part"))
        file.with_suffix(".part").rename(file)
    return file


@pytest.fixture(scope="module")
def ollama(model, tmp_path_factory):
    home, port, program = tmp_path_factory.mktemp("ollama"), free_port(), TARGET / "ci" / "ollama" / "bin" / "ollama"
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    (home / "Modelfile").write_text(f'FROM {model}\nTEMPLATE """{OLLAMAS_TEMPLATE}"""\nPARAMETER temperature 0')
    with listening([program, "serve"], port, env=env) as server:
        subprocess.run([program, "create", "small", "-f", home / "Modelfile"], env=env, check=True)
        yield env["OLLAMA_HOST"]
        # Only so does it end the process that holds the model.
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def address(model):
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


def prepare(world, provider, directive, **model):
    world.write("directives/capital.md", directive)
    (world.home / ".ai").mkdir()
    small = {"input": 1, "output": 2, "max_output": 300, **model}
    (world.home / ".ai/config.yaml").write_text(json.dumps({"threads": {"models": {"small": small}}}))
    world.command("call", "sign", '{"item_id": "capital"}')
    world.command("approve", provider, "--yes")


def complete(world, provider):
    prepare(world, provider, DIRECTIVE)
    ran = json.loads(world.command("run", "capital", "--provider", provider, "--model", "small", "--json"))
    assert any(letter.isupper() for letter in ran["result"]["stdout"]), ran
    assert 0 < ran["usage"]["tokens"] <= ran["usage"]["spend"] * 1e6


@pytest.mark.parametrize("provider", ["llm/openai", "llm/openai_responses", "llm/anthropic"])
def test_typed_and_model_steps_run_with_llama_cpp(address, provider, world):
    world.env |= {"OPENAI_BASE_URL": f"{address}/v1", "ANTHROPIC_BASE_URL": address}
    complete(world, provider)


def test_they_run_with_ollama(ollama, world):
    world.env["OLLAMA_HOST"] = ollama
    complete(world, "llm/ollama")


@pytest.mark.parametrize(
    ("provider", "words", "stated"), [("llm/ollama", 900, {"context": 512}), ("llm/openai", 4500, {})]
)
def test_ollama_cuts_no_prompt_in_silence(ollama, provider, words, stated, world):
    world.env |= {"OLLAMA_HOST": ollama, "OPENAI_BASE_URL": f"http://{ollama}/v1"}
    prepare(
        world,
        provider,
        f"# Long\n<directive><step name='read'>{'word ' * words} Say yes.</step></directive>",
        **stated | {"max_output": 4},
    )
    with Server(world) as server:
        thread = server.execute("threads/create", {"directive": "capital", "provider": provider, "model": "small"})
    assert thread["state"] == "failed", thread
    assert "`context`" in thread["hint"]
