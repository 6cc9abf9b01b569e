"""Reconstruction of a real server, runes before Podman and systemd, and the Archons."""

import codecs
import json
import re
import shutil
import subprocess

import pytest

from bench.harness import TARGET, Server, free_port
from suites.loopback import listening, recorder

QUADLET = TARGET / "ci" / "podman" / "libexec" / "podman" / "quadlet"

CLOCK = """
from datetime import datetime
from zoneinfo import ZoneInfo

def facts(moment, zone):
    return {"timezone": zone, "datetime": moment.isoformat(timespec="seconds"),
            "day_of_week": f"{moment:%A}", "is_dst": bool(moment.dst())}
"""
REWRITES = {
    "get_current_time": """
def execute(params):
    return facts(datetime.now(ZoneInfo(params["timezone"])), params["timezone"])
""",
    "convert_time": """
def execute(params):
    here, there, clock = params["source_timezone"], params["target_timezone"], params["time"]
    given = datetime.strptime(clock, "%H:%M")
    start = datetime.now(ZoneInfo(here)).replace(hour=given.hour, minute=given.minute, second=0, microsecond=0)
    end = start.astimezone(ZoneInfo(there))
    hours = (end.utcoffset() - start.utcoffset()).total_seconds() / 3600
    return {"source": facts(start, here), "target": facts(end, there), "time_difference": f"{hours:+}h"}
""",
}


def smith(server, tool, extension, **parameters):
    key = "name" if tool == "scaffold_extension" else "extension"
    return server.call("execute", {"item_id": f"smith/{tool}", "parameters": {key: extension, **parameters}})


def approved(world, server, tool, extension):
    """Call again for as long as a person is asked. Return the data, and what the person read."""
    prompts = ""
    for _ in range(4):
        if (result := smith(server, tool, extension)).get("code") != "needs_approval":
            break
        prompts += world.command("approve", "--yes")
    assert result["status"] == "success", json.dumps(result)
    return result["data"], prompts


def test_the_time_server_is_reconstructed_and_answers_once_it_is_gone(world):
    world.add("--name", "time", "--", "uvx", "mcp-server-time@2026.10.19")
    conversions = [
        {"source_timezone": "UTC", "time": time, "target_timezone": zone}
        for time, zone in [("12:00", "Asia/Tokyo"), ("23:30", "Asia/Kathmandu"), ("25:00", "UTC")]
    ]
    calls = [{"tool": "convert_time", "parameters": given} for given in conversions]
    calls += [{"tool": "get_current_time", "parameters": {"timezone": zone}} for zone in ["UTC", "No/Where"]]
    with Server(world) as server:
        original = server.execute("time/convert_time", conversions[1])
        smith(server, "scaffold_extension", "time")
        assert smith(server, "read_source", "time", query="def convert_time")["data"]["matches"]
        assert smith(server, "record", "time", calls=calls)["data"]["tools_with_no_successful_call"] == []
        for name, body in REWRITES.items():
            facts = server.call("load", {"item_id": f"time/{name}"})["metadata"]
            head = f'"""{facts["description"]}"""\n__effects__ = "read"\nCONFIG_SCHEMA = {facts["input_schema"]!r}'
            smith(server, "edit", "time", path=f"tools/{name}.yaml", action="delete")
            smith(server, "edit", "time", path=f"tools/{name}.py", content=head + CLOCK + body.replace("3600", "3000"))
        smith(server, "forge_registration", "time")
        assert "time_difference" in smith(server, "verify", "time")["error"]
        assert smith(server, "promote", "time")["code"] == "denied"

        smith(server, "edit", "time", path="tools/convert_time.py", old="3000", new="3600")
        assert approved(world, server, "verify", "time")[0]["replayed"] == len(calls)
        assert re.search("Compared by shape only: .*datetime", approved(world, server, "promote", "time")[1])

    shutil.rmtree(world.cache / "packages-v1")
    with Server(world) as server:
        assert server.execute("time/convert_time", conversions[1]) == original
        assert server.execute("time/get_current_time", {"timezone": "UTC"})["timezone"] == "UTC"
        assert not (world.cache / "packages-v1").exists()
        approved(world, server, "rollback", "time")
        assert "primitives/mcp" in server.call("load", {"item_id": "time/convert_time"})["content"]


def arguments(line):
    """Split a command line as systemd does, and fail on anything that it would expand."""
    words = []
    for quoted, bare in re.findall(r'"((?:[^"\\]|\\.)*)"|(\S+)', line):
        word = codecs.decode((quoted or bare).encode("latin-1", "backslashreplace"), "unicode_escape")
        assert word != ";"
        words.append(re.sub(r"%%|\$\$|\$\{RYE_NOTHING\}|[%$]", lambda found: PLAIN.get(found[0], "<EXPANDED>"), word))
    return words


PLAIN = {"%%": "%", "$$": "$", "${RYE_NOTHING}": ""}
ODD = ["a\nExecStartPre=/bin/false", 'say "hi"', "it's", "%h %%", "$HOME ${HOME}", "", ";", "ends with \\", "é #x"]


def test_podman_and_systemd_accept_runes_and_covens_and_values_stay_text(world, tmp_path):
    eye = {
        "capabilities": ["vision.ocr"],
        "description": "".join(ODD),
        "command": ODD,
        "env": {f"V{at}": text for at, text in enumerate(ODD)},
        "health": ["check", *ODD],
        "ports": ["8600:80"],
        "volumes": ["models:/models", "/srv/100% of $it:/data"],
        "secrets": ["KEY"],
        "memory_mb": 64,
    }
    with Server(world) as server:
        for name, rune in {"eye": eye, "ear": {"coven": "audio"}}.items():
            smith(server, "scaffold_extension", name, template="secure_connectivity" if name == "ear" else "python")
            made = smith(server, "generate_rune", name, image="registry.example.com/a:1", devices=["gpu"], **rune)
            assert f"rye-{name}.main.container" in made["data"]["files"]
            approved(world, server, "verify", name)
            approved(world, server, "promote", name)

    units = tmp_path / "units"
    env = {"HOME": str(world.home), "XDG_RUNTIME_DIR": str(tmp_path), "PODMAN": "/bin/true", "PATH": "/usr/bin"}
    done = subprocess.run([QUADLET, "-user", "-no-kmsg-log", units], env=env, capture_output=True, check=True)
    assert done.stderr == b""
    assert len(list(units.glob("*.service"))) == 3
    service = (units / "rye-eye.main.service").read_text()
    words = arguments(re.search("^ExecStart=(.*)", service, re.MULTILINE)[1])
    assert words[-len(ODD) :] == ODD
    assert {f"V{at}={text}" for at, text in enumerate(ODD)} | {"/srv/100% of $it:/data:ro"} <= set(words)
    assert json.loads(words[words.index("--health-cmd") + 1]) == ["check", *ODD]
    assert {"127.0.0.1:8600:80", "--read-only", "--security-opt=no-new-privileges"} <= set(words)
    assert not re.search("^ExecStartPre", service, re.MULTILINE)

    covens = sorted((world.home / ".config/systemd/user").glob("*.target"))
    assert len(covens) == 3
    (units / "podman-user-wait-network-online.service").write_text("[Service]\nExecStart=/bin/true\n")
    env["SYSTEMD_UNIT_PATH"] = f"{units}:"
    command = ["systemd-analyze", "--user", "verify", *covens, *units.glob("rye-*.service")]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "rye-" not in done.stdout + done.stderr


@pytest.mark.parametrize("archon", ["identity", "vision", "audio", "secure_connectivity"])
def test_each_archon_passes_verify_and_is_promoted(world, archon):
    with Server(world) as server:
        smith(server, "scaffold_extension", "mine", template=archon)
        assert approved(world, server, "verify", "mine")[0]["tests"] >= 1
        assert approved(world, server, "promote", "mine")[0]["items"]


def test_the_tls_archons_command_is_a_working_proxy(world):
    pem, port = world.project / "tls.pem", free_port()
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], capture_output=True, check=True)
    subprocess.run(["openssl", "x509", "-in", pem, "-out", world.project / "ca.crt"], check=True)
    with Server(world) as server, recorder() as (address, _):
        smith(server, "scaffold_extension", "tls", template="secure_connectivity")
        rune = smith(server, "edit", "tls", path="runes/proxy.yaml")["data"]["content"]
        rune = rune.replace("/run/secrets/TLS_PEM", str(pem)).replace("8443", f"{port},bind=127.0.0.1")
        rune = rune.replace("host.containers.internal:8080", address.removeprefix("http://"))
        check = smith(server, "edit", "tls", path="tools/check.py")["data"]["content"].replace("8443", str(port))
        smith(server, "edit", "tls", path="tools/check.py", content=check)
        smith(server, "forge_registration", "tls")
        approved(world, server, "verify", "tls")
        approved(world, server, "promote", "tls")
        assert server.execute("tls/check", {})["up"] is False
        with listening(["socat", *re.findall("^  - (.*)", rune, re.MULTILINE)], port):
            assert server.execute("tls/check", {})["trusted"] is False
            assert server.execute("tls/check", {"authority": "ca.crt"})["trusted"] is True
            fetch = ["curl", "-sS", "--noproxy", "*", "--cacert", pem, f"https://localhost:{port}"]
            assert json.loads(subprocess.check_output(fetch)) == {"ok": True}
