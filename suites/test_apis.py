"""GitHub's API description, and a manual that the official UTCP client calls too."""

import asyncio
import json
import random
import re
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
from utcp.utcp_client import UtcpClient

from bench.harness import Server, World
from bench.sources import GITHUB
from suites.loopback import recorder

SAMPLES = {"string": "a/b c", "integer": 7, "number": 1.5, "boolean": True, "array": [], "object": {}}


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("github"))
    world.env["GITHUB_TOKEN"] = "token-1234"
    with recorder() as (address, seen):
        printed = world.add("--name", "github", "--base-url", address, "--secret", "GITHUB_TOKEN", GITHUB)
        assert "1234 item(s)" in printed
        assert "Skipped" not in printed
        with Server(world) as server:
            yield server, seen


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("create an issue", "issues_create"),
        ("merge a pull request", "pulls_merge"),
        ("star a repository", "activity_star-repo-for-authenticated-user"),
        ("delete a release", "repos_delete-release"),
    ],
)
def test_githubs_tools_are_found_in_plain_words(github, query, tool):
    assert f"github/{tool}" in [hit["id"] for hit in github[0].call("search", {"query": query})["results"][:5]]


def test_githubs_calls_are_right_on_the_wire(github):
    """The expected request is worked out from the description, not from the tool files."""
    (server, seen), spec = github, json.loads(GITHUB.read_text())

    def follow(node):
        while "$ref" in node:
            node = spec["components"][node["$ref"].split("/")[2]][node["$ref"].split("/")[3]]
        return node

    def sample(schema):
        schema = follow((follow(schema).get("oneOf") or [schema])[0])
        is_plain = not {"pattern", "minLength", "minimum", "maximum", "minItems", "required", "anyOf"} & set(schema)
        return schema["enum"][0] if "enum" in schema else SAMPLES.get(schema.get("type")) if is_plain else None

    def text(value):
        return value if isinstance(value, str) else json.dumps(value)

    operations = [(path, method, own) for path, item in spec["paths"].items() for method, own in item.items()]
    checked = 0
    for path, method, operation in random.Random(1).sample(operations, 400):
        parameters = [follow(own) for own in operation.get("parameters", [])]
        values = {own["name"]: sample(own["schema"]) for own in parameters}
        content = follow(operation.get("requestBody", {})).get("content", {"application/json": {"schema": {}}})
        schema = follow(content.get("application/json", {"schema": {"oneOf": []}})["schema"])
        body = {name: sample(own) for name, own in schema.get("properties", {}).items()}
        needed = [values[own["name"]] for own in parameters if own.get("required")]
        needed += [body.get(name) for name in schema.get("required", [])]
        if None in needed or {"oneOf", "anyOf", "items", "maxProperties"} & set(schema) or (schema and not body):
            continue
        values, body = (
            {k: v for k, v in own.items() if v not in (None, [], {}) or v in needed} for own in (values, body)
        )
        clashes = set(schema.get("properties", {})) & {own["name"] for own in parameters}
        server.execute(
            "github/" + operation["operationId"].replace("/", "_"), values | ({"body": body} if clashes else body)
        )

        request, target = seen[-1], urlsplit(seen[-1]["target"])
        route = re.sub(r"\{(.+?)\}", lambda found, values=values: quote(text(values[found[1]]), safe=""), path)
        query = [
            (own["name"], text(values[own["name"]]))
            for own in parameters
            if own["in"] == "query" and values.get(own["name"]) not in (None, [])
        ]
        assert (request["method"], target.path, parse_qsl(target.query)) == (method.upper(), route, query)
        assert (json.loads(request["body"] or "{}"), request["headers"]["authorization"]) == (body, "Bearer token-1234")
        checked += 1
    assert checked > 300


def manual(address):
    def key(location, name):
        return {"auth_type": "api_key", "api_key": "${KEY}", "var_name": name, "location": location}

    oauth = {
        "auth_type": "oauth2",
        "token_url": f"{address}/token",
        "client_id": "id",
        "client_secret": "$KEY",
        "scope": "a b",
    }
    form = "application/x-www-form-urlencoded"
    calls = {
        "get": (
            {"url": "/users/{id}/posts", "auth": key("query", "key")},
            {"id": "a/b c?é", "tag": ["x y", "&"], "n": 2},
        ),
        "post": (
            {"url": "/users?fixed=1", "http_method": "POST", "header_fields": ["X-Id"], "auth": key("header", "X-Key")},
            {"body": {"name": "é", "n": [1, None]}, "X-Id": 7, "dry": "yes"},
        ),
        "word": (
            {"url": "/word", "http_method": "PUT", "body_field": "text", "auth": key("cookie", "sid")},
            {"text": "a"},
        ),
        "form": ({"url": "/form", "http_method": "PATCH", "content_type": form}, {"body": {"a": "b c", "d": 1}}),
        "text": ({"url": "/text", "http_method": "POST", "content_type": "text/plain"}, {"body": "plain"}),
        "none": (
            {"url": "/none", "http_method": "POST", "headers": {"X-Fixed": "1"}, "header_fields": ["X-Fixed"]},
            {"q": "a"},
        ),
        "basic": (
            {"url": "/b", "http_method": "DELETE", "auth": {"auth_type": "basic", "username": "u", "password": "$KEY"}},
            {},
        ),
        "oauth": ({"url": "/private", "auth": oauth}, {}),
        "events": (
            {"call_template_type": "sse", "url": "/events/{topic}", "event_type": "tick"},
            {"topic": "t", "n": 1},
        ),
        "push": ({"call_template_type": "sse", "url": "/events", "body_field": "body"}, {"body": {"a": "b"}}),
        "lines": (
            {
                "call_template_type": "streamable_http",
                "url": "/lines",
                "http_method": "POST",
                "body_field": "job",
                "content_type": "application/json",
            },
            {"job": {"a": 1}},
        ),
    }
    tools = [
        {
            "name": name,
            "description": name,
            "inputs": {"type": "object", "properties": {field: {} for field in arguments}},
            "tool_call_template": {"call_template_type": "http", **template, "url": address + template["url"]},
        }
        for name, (template, arguments) in calls.items()
    ]
    return {"utcp_version": "1.0.1", "manual_version": "1.0.0", "tools": tools}, {
        name: own[1] for name, own in calls.items()
    }


def meaning(request):
    """All of a request but the client's name for itself, and its way of spelling a space."""
    target, kind = urlsplit(request["target"]), request["headers"].get("content-type", "")
    ignored = ["user-agent", "accept-encoding", "content-length"] + ["content-type"] * (not request["body"])
    headers = {name: value for name, value in request["headers"].items() if name not in ignored}
    body = (
        json.loads(request["body"])
        if "json" in kind
        else parse_qsl(request["body"])
        if "form" in kind
        else request["body"]
    )
    return request["method"], target.path, parse_qsl(target.query), headers, body


def test_a_manual_sends_the_same_requests_as_from_the_official_client(world):
    def answer(request):
        if request["target"] == "/utcp":
            return "application/json", json.dumps(document).encode()
        if request["target"].startswith("/events"):
            return "text/event-stream", b'event: tick\ndata: {"n": 1}\n\ndata: "other"\n\n'
        if request["target"] == "/lines":
            return "application/x-ndjson", b'{"a": 1}\n{"a": 2}\n'
        return "application/json", b'{"access_token": "issued"}' if request["target"] == "/token" else b'{"ok": 1}'

    async def official():
        source = {"name": "web_api", "call_template_type": "http", "url": f"{address}/utcp"}
        source["allowed_communication_protocols"] = ["http", "sse", "streamable_http"]
        client = await UtcpClient.create(config={"manual_call_templates": [source], "variables": variables})
        seen.clear()
        return [await client.call_tool(f"web_api.{name}", arguments) for name, arguments in calls.items()]

    variables = {"web__api_KEY": "k-1234"}
    world.env |= variables
    with recorder(answer) as (address, seen):
        document, calls = manual(address)
        expected, requests = asyncio.run(official()), [meaning(request) for request in seen]
        world.add("--name", "web_api", f"{address}/utcp")
        seen.clear()
        with Server(world) as server:
            assert [server.execute(f"web_api/{name}", arguments) for name, arguments in calls.items()] == expected
        assert [meaning(request) for request in seen] == requests
    assert len(requests) == len(calls) + 1
