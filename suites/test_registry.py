"""The registry's server, on SQLite and on PostgreSQL."""

import json
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlencode

from bench.harness import REPOSITORY, Server
from bench.registry import Author, Registry

GRANT = "urn:ietf:params:oauth:grant-type:device_code"


def found(registry, query, token=""):
    return registry.api("GET", f"search?{query}", token)[1]


def test_a_private_item_changes_no_answer_to_another_account(registry):
    owner, other = Author(registry, "team"), Author(registry, "other")
    owner.publish(registry, "ops/open", "# Rotate the logs\n")
    routes = [
        f"search?{query}"
        for query in ("q=rotate+logs", "q=hidden", "q=hid", "q=hiden", "q=team", "q=", "owner=team", "q=logs&type=tool")
    ]
    routes += [f"items/team/tool/ops:hidden{end}" for end in ("", "/1.0.0", "/latest")] + ["accounts/team/keys"]

    def answers(token):
        pages = [registry.send("GET", path, None, {}) for path in ("/", "/?q=logs", "/items/team/tool/ops:hidden")]
        change = registry.api("PATCH", "items/team/tool/ops:hidden", token, {"visibility": "public"})
        return [registry.api("GET", route, token) for route in routes], pages, change

    before = [answers(""), answers(other.token)]
    assert owner.publish(registry, "ops/hidden", "# Rotate the hidden logs\n", visibility="private") == 201
    assert [answers(""), answers(other.token)] == before
    assert found(registry, "q=hidden", owner.token)["total"] == 1
    for visibility, totals in [("internal", [0, 1]), ("public", [1, 1]), ("private", [0, 0])]:
        registry.api("PATCH", "items/team/tool/ops:hidden", owner.token, {"visibility": visibility})
        assert [found(registry, "q=hidden", token)["total"] for token in ("", other.token)] == totals


def test_search_is_ranked_and_paged_and_finds_a_pair_of_common_words(registry):
    author = Author(registry, "team")
    for n in range(120):
        author.publish(registry, f"a{n}", "# Convert\n")
        author.publish(registry, f"b{n}", "# Images\n")
    author.publish(registry, "both", "# A tool of many words that is converting an image among other things\n")
    assert found(registry, "q=convert+images")["results"][0]["id"] == "both"
    assert found(registry, "q=convert&type=knowledge")["total"] == 0
    for query, count in [("q=convert", 121), ("q=", 241)]:
        ids, page = [], {"next_offset": 0}
        while "next_offset" in page:
            page = found(registry, f"{query}&limit=50&offset={page['next_offset']}")
            ids += [hit["id"] for hit in page["results"]]
        assert len(ids) == len(set(ids)) == count == page["total"]


def test_a_publish_needs_the_scope_the_namespace_an_active_key_and_a_valid_item(registry):
    author, other = Author(registry, "team"), Author(registry, "other")
    release, route = author.release("t", "# Fine\n"), author.route("t")
    reader = registry.api("POST", "tokens", author.token, {"scopes": ["read", "account"]})[1]
    assert registry.api("POST", "tokens", reader["token"], {"scopes": ["publish"]})[0] == 403
    assert [registry.api("PUT", route, token, release)[0] for token in ("", reader["token"], other.token)] == [
        401,
        403,
        403,
    ]
    registry.api("DELETE", f"tokens/{reader['id']}", author.token)
    assert registry.api("GET", "me", reader["token"])[0] == 401
    assert registry.api("PUT", author.route("t", "2.0.0"), author.token, release)[0] == 422
    assert [author.publish(registry, *own) for own in [("t", "echo\n"), ("core/save", "# Mine\n")]] == [422, 422]
    assert [author.publish(registry, "t", "# Fine\n", own) for own in ("1", "1.0.0", "1.0.0")] == [400, 201, 409]
    assert (
        registry.send(
            "PUT", f"/api/v1/{route}", None, {"Authorization": f"Bearer {author.token}", "Content-Length": "0"}
        )[0]
        == 400
    )

    key = registry.api("GET", "accounts/team/keys", other.token)[1]["keys"][0]["id"]
    for state, total in [("retired", 1), ("revoked", 0), ("retired", 0)]:
        registry.api("PATCH", f"keys/{key}", author.token, {"state": state})
        registry.api("POST", "keys", author.token, {"key": author.key})
        assert (author.publish(registry, "t", "# Fine\n", "1.1.0"), found(registry, "q=fine")["total"]) == (403, total)
    assert author.token not in registry.sql("SELECT * FROM rye_tokens") + Path(registry.log.name).read_text()


def test_the_device_flow_keeps_to_the_rfc_and_guesses_are_limited(registry):
    def post(path, **fields):
        return registry.send("POST", path, urlencode(fields), {})

    started = json.loads(post("/api/v1/oauth/device_authorization", client_id="test")[1])
    codes = [started["device_code"], started["device_code"], "guess"]
    errors = [json.loads(post("/api/v1/oauth/token", grant_type=GRANT, device_code=code)[1])["error"] for code in codes]
    assert errors[::2] == ["authorization_pending", "invalid_grant"]
    assert errors[1] in ("slow_down", "authorization_pending")
    registry.sql("UPDATE rye_devices SET expires = 0")
    assert "expired_token" in post("/api/v1/oauth/token", grant_type=GRANT, device_code=codes[0])[1]

    registry.command("account", "Team", given="the right one\r\n")
    assert registry.sql("SELECT password FROM rye_accounts").startswith("$argon2id$")
    assert post("/login", name="TEAM", password="the right one")[0] == 303
    assert registry.send("POST", "/login", "name=team", {"Origin": "https://elsewhere.example"})[0] == 403
    assert [post("/login", name="team", password="wrong")[0] for _ in range(11)] == [401] * 10 + [429]
    assert post("/login", name="team", password="the right one")[0] == 429


def test_size_and_rate_are_limited_and_a_stop_is_logged(tmp_path):
    with Registry(str(tmp_path / "r.db"), "--rate=5") as registry:
        assert [registry.send("GET", "/health", None, {})[0] for _ in range(4)] == [200] * 4
        with ThreadPoolExecutor(1) as pool:
            assert (
                pool.submit(registry.send, "POST", "/api/v1/keys", None, {"Content-Length": "99999999"}).result()[0]
                == 413
            )
        assert registry.send("GET", "/health", None, {})[0] == 429
        registry.process.terminate()
        assert registry.process.wait() == 0
        log = [json.loads(line) for line in Path(registry.log.name).read_text().splitlines()]
        assert (log[2]["path"], log[-1]["message"]) == ("/health", "stopped")


def test_a_client_that_is_still_sending_gets_its_refusal_and_can_go_on(tmp_path):
    with Registry(str(tmp_path / "r.db")) as registry:
        author = Author(registry, "team")
        for token, size, status in [("", 1, 401), ("revoked", 20 << 20, 401), (author.token, 40 << 20, 413)]:
            assert registry.api("PUT", author.route("t"), token, {"archive": "A" * size})[0] == status
            assert registry.api("GET", "me", author.token)[0] == 200


def test_two_copies_have_one_winner_and_a_kill_loses_no_acknowledged_publish(database):
    with ThreadPoolExecutor(8) as pool:
        first, second = pool.map(Registry, [database.url] * 2)
        with first, second:
            author, copies = Author(first, "team"), [first, second]
            for n in range(20):
                racers = [pool.submit(author.publish, copies[at % 2], f"r{n}", f"# By {at}\n") for at in range(8)]
                statuses = [racer.result() for racer in racers]
                assert sorted(statuses) == [201] + [409] * 7
                winner = author.release(f"r{n}", f"# By {statuses.index(201)}\n")
                assert second.api("GET", author.route(f"r{n}"))[1]["digest"] == winner["digest"]

            acknowledged, stop = [], threading.Event()

            def load(at):
                for n in range(100_000):
                    try:
                        assert author.publish(copies[at % 2], f"l{at}/{n}", "# Under load\n") == 201
                    except (OSError, HTTPException):
                        return "cut off"
                    acknowledged.append(f"l{at}/{n}")
                    if stop.is_set():
                        break
                return "served"

            loads = [pool.submit(load, at) for at in range(8)]
            while len(acknowledged) < 300 and not any(own.done() for own in loads):
                time.sleep(0.01)
            first.process.kill()
            ends = [own.result() for own in loads[::2]]
            stop.set()
            assert ends + [own.result() for own in loads[1::2]] == ["cut off"] * 4 + ["served"] * 4
            assert {second.api("GET", author.route(own, "latest"))[0] for own in acknowledged} == {200}

            database.control("restart")
            assert [second.send("GET", "/health", None, {})[0] for _ in range(10)][-1] == 200


def test_the_smith_takes_in_the_registrys_own_api(registry, world):
    author = Author(registry, "team")
    author.publish(registry, "text/count", "# Count words\n", visibility="private")
    world.env["REG_TOKEN"] = author.token
    assert "kipped" not in world.add("--name", "reg", f"{registry.url}/openapi.json")
    with Server(world) as server:
        assert server.execute("reg/whoami", {})["account"] == "team"
        assert server.execute("reg/search", {"q": "words"})["results"][0]["id"] == "text/count"
        assert (
            server.execute("reg/get_item", {"owner": "team", "type": "tool", "id": "text/count"})["latest"] == "1.0.0"
        )


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_description(registry, tmp_path):
    author = Author(registry, "team")
    author.publish(registry, "text/count", "# Count words\n")
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [
        "schemathesis",
        "run",
        f"{registry.url}/openapi.json",
        "--checks",
        checks,
        "--seed=1",
        "--max-examples=25",
    ]
    command += ["--header", f"Authorization: Bearer {author.token}", "--phases=examples,coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-5000:]
    assert Path(registry.log.name).read_text().count("\n") > 400


def test_a_database_of_the_first_release_opens_whole(tmp_path):
    with tarfile.open(REPOSITORY / "crates/rye-lilux/tests/fixtures/v1.tar.gz") as stored:
        stored.extract("./registry.db", tmp_path, filter="data")
    with Registry(str(tmp_path / "registry.db")) as registry:
        token = registry.command("token", "team")
        assert [found(registry, f"q={words}", token)["results"][0]["id"] for words in ("retries", "polcy", "team")] == [
            "retry"
        ] * 3
        assert registry.api("GET", "items/team/knowledge/retry/latest", token)[1]["version"] == "1.0.0"
        assert [listed["expires"] for listed in registry.api("GET", "tokens", token)[1]["tokens"]] == [None, None]
