"""Threads against a strict mock of each provider."""

import json
import re
import time
from datetime import UTC, datetime

import pytest
import yaml
from genai_prices import Usage, calc_price

from bench.harness import REPOSITORY, Server
from suites.providers import (
    KEY,
    Anthropic,
    Azure,
    Chat,
    DeepSeek,
    Gemini,
    Ollama,
    OpenRouter,
    Refuse,
    Responses,
    Say,
    Vllm,
)

DIRECTIVE = """<directive><metadata><description>Look things up</description>{limits}
<permissions><search>*</search><execute resource="tool" id="core/save"/></permissions></metadata></directive>"""
SEARCH = ("search", '{"query": "spaces"}')
# A provider, the service behind it, and the start of its variables' names.
OWN = [
    ("openai", Chat, "OPENAI"),
    ("openai_responses", Responses, "OPENAI"),
    ("anthropic", Anthropic, "ANTHROPIC"),
    ("azure", Azure, "AZURE_OPENAI"),
    ("gemini", Gemini, "GEMINI"),
    ("deepseek", DeepSeek, "DEEPSEEK"),
    ("openrouter", OpenRouter, "OPENROUTER"),
    ("vllm", Vllm, "VLLM"),
    ("ollama", Ollama, "OLLAMA"),
]
WIRES = [OWN[0], OWN[1], OWN[2], OWN[-1]]
THROUGH_OPENAI = [("openai", service, "OPENAI") for service in (Gemini, DeepSeek, OpenRouter, Vllm)]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[f"{name}-{service.__name__}" for name, service, _ in rows])


def prepare(world, row, service, limits="", settings=None):
    provider, _, prefix = row
    base = service.url + ("" if provider == "anthropic" else "/v1")
    world.env |= {
        "azure": {"AZURE_OPENAI_ENDPOINT": service.url + "/", "AZURE_OPENAI_API_KEY": KEY},
        "ollama": {"OLLAMA_HOST": service.url.removeprefix("http://")},
    }.get(provider, {f"{prefix}_BASE_URL": base, f"{prefix}_API_KEY": KEY})
    (world.home / ".ai").mkdir(exist_ok=True)
    (world.home / ".ai/config.yaml").write_text(json.dumps({"threads": settings or {}}))
    world.write("directives/job.md", DIRECTIVE.format(limits=limits))
    world.command("call", "sign", '{"item_id": "job"}')
    world.command("approve", f"llm/{provider}", "--yes")


def create(world, **parameters):
    with Server(world) as server:
        return server.execute("threads/create", {"directive": "job", **parameters})


def run(world, row, *script, model=None, limits="", settings=None):
    """The thread, and the requests that the service took. It may have refused none."""
    model = model or ("gpt-5.4" if row[1] in (Chat, Responses) else "other")
    with row[1](*script) as service:
        prepare(world, row, service, limits, settings)
        # The variables alone choose the provider.
        thread = create(world, model=model, **({"provider": row[0]} if row[1] is Responses else {}))
    assert service.refused == []
    assert thread["provider"] == f"llm/{row[0]}"
    return thread, service.seen


@each(OWN + THROUGH_OPENAI)
def test_a_thread_of_several_turns_is_taken_and_its_reasoning_goes_back(world, row):
    script = Say("Looking.", [SEARCH, ("help", "{}")]), Say(calls=[SEARCH]), Say(), Say(calls=[SEARCH]), Say("Found.")
    thread, _ = run(world, row, *script)
    assert (thread["result"], thread["usage"]["tokens"]) == ("Found.", 5 * 909), thread


@each([OWN[1], OWN[2], OWN[4]])
def test_reasoning_still_goes_back_after_a_restart(world, row):
    with row[1](Say(calls=[SEARCH]), Refuse({}, 401), Say("Found.")) as service:
        prepare(world, row, service)
        thread = create(world, provider=row[0])
        with Server(world) as server:
            assert server.execute("threads/resume", {"thread_id": thread["thread_id"]})["result"] == "Found."


def test_a_gateway_that_refuses_max_tokens_is_asked_so_once(world):
    with Chat(Say(calls=[SEARCH]), Say("Found.")) as service:
        prepare(world, OWN[0], service)
        assert create(world, model="my-deployment")["result"] == "Found."
    assert len(service.refused) == 1


def test_extra_fields_are_sent_but_none_that_the_budget_depends_on(world):
    models = {"gpt-5.4": {"extra_body": {"reasoning_effort": "low", "metadata": {"note": '${HOME} {request} "'}}}}
    _, (body,) = run(world, OWN[0], Say("Done."), settings={"models": models})
    assert (body["reasoning_effort"], body["metadata"]["note"]) == ("low", '${HOME} {request} "')
    (world.home / ".ai/config.yaml").write_text("threads: {models: {m: {extra_body: {n: 8}}}}")
    with pytest.raises(RuntimeError, match="take `n` out"):
        create(world, model="m")


def test_anthropics_token_is_sent_in_place_of_the_key_and_an_address_alone_chooses_nothing(world):
    with Anthropic(Say("From Claude.")) as anthropic, Chat(Say("From GPT.")) as openai:
        prepare(world, OWN[0], openai)
        world.env["ANTHROPIC_BASE_URL"] = anthropic.url
        assert create(world)["result"] == "From GPT."
        world.env["ANTHROPIC_AUTH_TOKEN"], anthropic.key_header = KEY, Chat.key_header
        world.command("approve", "llm/anthropic", "--yes")
        assert create(world)["result"] == "From Claude."


def test_a_file_that_builds_on_a_provider_keeps_its_own_address_and_key(world):
    with Anthropic(Say("Mine.")) as service:
        auth = {"type": "api_key", "header": "x-api-key", "key": "${MY_KEY}"}
        config = {"url": f"{service.url}/v1/messages", "auth": auth, "key_variable": "MY_KEY"}
        world.write(
            "tools/llm/mine.yaml", json.dumps({"description": "Mine", "executor_id": "llm/anthropic", "config": config})
        )
        world.env |= {"MY_KEY": KEY, "ANTHROPIC_AUTH_TOKEN": "another-token-0123456789"}
        world.command("call", "sign", '{"item_id": "llm/mine"}')
        prepare(world, ("mine", Anthropic, "UNUSED"), service)
        assert create(world, provider="mine")["result"] == "Mine."


def test_anthropic_is_asked_to_cache_up_to_the_last_request_and_this_one(world):
    _, bodies = run(world, OWN[2], Say(calls=[SEARCH] * 12), Say(calls=[SEARCH] * 12), Say("Done."))
    for body in bodies:
        marked = [at for at, message in enumerate(body["messages"]) if "cache_control" in message["content"][-1]]
        assert marked == list(range(0, len(body["messages"]), 2))[-2:]
        assert "cache_control" in body["system"][0]


@each(WIRES)
def test_a_call_that_is_cut_off_is_never_made_and_does_not_loop(world, row):
    save = ("execute", '{"item_id": "core/save", "parameters": {"item_id": "half", "content": "a')
    thread, bodies = run(world, row, Say(calls=[SEARCH, save], is_cut=True))
    assert (thread["state"], len(bodies)) == ("failed", 3), thread
    assert "cut off" in thread["error"]
    assert not re.search("tool_call_id|tool_result|function_call_output", json.dumps(bodies))


@each(WIRES[:3])
def test_a_reply_that_ran_out_of_room_gets_more(world, row):
    thread, bodies = run(
        world,
        row,
        Say(is_cut=True),
        Say(calls=[SEARCH]),
        Say("Done."),
        model="claude-haiku-4-5" if row[1] is Anthropic else "gpt-5.4",
    )
    lengths = [value for body in bodies for name, value in body.items() if name.startswith("max_")]
    assert (thread["result"], lengths) == ("Done.", [8192, 32768, 32768])


@pytest.mark.parametrize(
    ("refusal", "wait"),
    [
        (Refuse({}, 429, {"retry-after-ms": "1500", "retry-after": "61"}), 1.5),
        (Refuse({}, 529, {"retry-after": "1.5"}), 1.5),
        (
            Refuse(
                [{"error": {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"}]}}],
                429,
            ),
            1.5,
        ),
        (Refuse({}, 400, {"x-should-retry": "true"}), 0),
        (Refuse({}, 500, {"x-should-retry": "false"}), None),
        (Refuse({"error": {"code": "insufficient_quota"}}, 429), None),
        (Refuse({"error": {"message": "Insufficient Balance"}}, 402), None),
    ],
    ids=["milliseconds", "fraction", "in-the-body", "told-to", "told-not-to", "no-quota", "no-credit"],
)
def test_a_refusal_is_tried_again_as_the_provider_asks_and_costs_nothing(world, refusal, wait):
    times = []

    class Timed(DeepSeek):
        def check(self, *_):
            times.append(time.monotonic())

    thread, bodies = run(world, ("openai", Timed, "OPENAI"), refusal, Say("Done."))
    assert (thread["state"], len(bodies), thread["usage"]["tokens"]) == (
        ("failed", 1, 0) if wait is None else ("completed", 2, 909)
    )
    assert times[-1] - times[0] >= (wait or 0)


@pytest.mark.parametrize(
    ("row", "breaks"),
    [
        *((row, how) for row in WIRES for how in ("end", "socket")),
        (OWN[2], {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        (OWN[1], {"type": "response.failed", "response": {"error": {"code": "server_error", "message": ""}}}),
        (
            OWN[6],
            {
                "error": {"code": 502, "message": "Provider disconnected"},
                "choices": [{"delta": {}, "finish_reason": "error"}],
            },
        ),
        (THROUGH_OPENAI[1], {"choices": [{"delta": {}, "finish_reason": "insufficient_system_resource"}]}),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else value if isinstance(value, str) else "event",
)
def test_a_stream_that_breaks_is_asked_for_again_and_both_are_counted(world, row, breaks):
    thread, bodies = run(world, row, Say("Half of a long answer", breaks=breaks), Say("Whole."))
    assert (thread["result"], bodies[0]) == ("Whole.", bodies[1]), thread
    assert thread["usage"]["tokens"] > 2 * 900


def test_a_context_that_the_server_names_is_kept_to(world):
    message = (
        "'max_tokens' is too large: 8192. This model's maximum context length is 4096 tokens and your request has 900"
    )
    thread, bodies = run(world, THROUGH_OPENAI[3], Refuse({"error": {"message": message}}), Say("Done."), model="mine")
    assert (thread["result"], [body["max_tokens"] for body in bodies]) == ("Done.", [8192, 1024])


OPENAIS = {
    "prompt_tokens": 100_000,
    "completion_tokens": 6000,
    "total_tokens": 106_000,
    "completion_tokens_details": {"reasoning_tokens": 5000},
}
ANTHROPICS = {
    "input_tokens": 10_000,
    "cache_read_input_tokens": 60_000,
    "cache_creation_input_tokens": 30_000,
    "output_tokens": 6000,
}


@pytest.mark.parametrize(
    ("row", "model", "usage", "dollars"),
    [
        # 20,000 at $2.50, 80,000 at $0.25 and 6,000 at $15.
        (OWN[0], "gpt-5.4-2026-03-05", OPENAIS | {"prompt_tokens_details": {"cached_tokens": 80_000}}, 0.16),
        # Past 272,000 tokens, all 300,000 are at $5 and the 6,000 at $22.50.
        (OWN[0], "gpt-5.4", OPENAIS | {"prompt_tokens": 300_000, "total_tokens": 306_000}, 1.635),
        # 10,000 at $2, 60,000 at $0.20, 30,000 at $2.50 and 6,000 at $10.
        (
            OWN[1],
            "gpt-6-sol",
            {
                "input_tokens": 100_000,
                "input_tokens_details": {"cached_tokens": 60_000, "cache_write_tokens": 30_000},
                "output_tokens": 6000,
                "output_tokens_details": {"reasoning_tokens": 5000},
            },
            0.167,
        ),
        # 10,000 at $3, 60,000 at $0.30, 30,000 at $3.75 and 6,000 at $15.
        (OWN[2], "claude-sonnet-4-6", ANTHROPICS, 0.2505),
        # The same, but 20,000 of the writes are at $6.
        (
            OWN[2],
            "claude-sonnet-4-6",
            ANTHROPICS | {"cache_creation": {"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 20_000}},
            0.2955,
        ),
        # 100,000 at $1.50, and at $9 the 1,000 that were said with the 5,000 that were thought.
        (
            OWN[4],
            "gemini-3.5-flash",
            {"prompt_tokens": 100_000, "completion_tokens": 1000, "total_tokens": 106_000},
            0.204,
        ),
        # 20,000 at $1.32, 80,000 at $0.044 and 6,000 at $3.96.
        (
            OWN[5],
            "deepseek-v4-pro",
            OPENAIS | {"prompt_cache_hit_tokens": 80_000, "prompt_cache_miss_tokens": 20_000},
            0.05368,
        ),
        (OWN[6], "someone/unlisted", OPENAIS | {"cost": 0.4321}, 0.4321),
        (
            OWN[6],
            "someone/unlisted",
            OPENAIS | {"cost": 0.02, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}},
            0.42,
        ),
        (OWN[7], "mine", OPENAIS, 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_spending_matches_the_prices(world, row, model, usage, dollars):
    thread, _ = run(world, row, Say("Done.", usage=usage), model=model, limits='<limits spend="3"/>')
    assert (thread["state"], thread["usage"]["spend"]) == ("completed", dollars), thread


def test_the_table_agrees_with_another_list_of_prices():
    # A Monday in DeepSeek's peak hours, after Gemini's first prices have ended.
    moment = datetime(2027, 1, 4, 2, tzinfo=UTC)
    makers = yaml.safe_load((REPOSITORY / "crates/rye/data/models.yaml").read_text())["makers"]
    for maker, name, row in ((maker, *model) for maker, models in makers.items() for model in models.items()):
        for prices in (row, *([row["long"]] if "long" in row else [])):
            fresh = prices.get("above", 0) + 1000
            counts = {"input": fresh, "output": 700, "cached_input": 500, "cache_write": 300}
            counts = {kind: count * (kind in prices) for kind, count in counts.items()}
            usage = Usage(
                input_tokens=fresh + counts["cached_input"] + counts["cache_write"],
                output_tokens=700,
                cache_read_tokens=counts["cached_input"],
                cache_write_tokens=counts["cache_write"],
            )
            theirs = calc_price(usage, name, provider_id=maker, genai_request_timestamp=moment).total_price
            assert sum(count * prices.get(kind, 0) for kind, count in counts.items()) / 1e6 == pytest.approx(
                float(theirs)
            ), name


@each([OWN[0], OWN[2]])
def test_a_limit_on_spend_stops_a_thread_with_no_price_set(world, row):
    usage = {
        "prompt_tokens": 9000,
        "completion_tokens": 100,
        "total_tokens": 9100,
        "input_tokens": 9000,
        "output_tokens": 100,
    }
    with row[1](Say(calls=[SEARCH], usage=usage)) as service:
        prepare(world, row, service, '<limits spend="0.10"/>')
        thread = create(world)
    assert (thread["limit"], service.refused) == ("spend", []), thread
    assert 0.07 < thread["usage"]["spend"] <= 0.10


def test_a_model_of_unknown_price_counts_towards_the_ceiling(world):
    thread, bodies = run(
        world, THROUGH_OPENAI[1], Say(calls=[SEARCH]), model="mine", settings={"ceiling": {"spend": 0.03}}
    )
    assert (thread["state"], thread["usage"]["spend"]) == ("limit", len(bodies) * 4725 / 1e6), thread
    assert "ceiling" in thread["error"]
    assert "$5 in and $25 out" in thread["warning"]


def test_requests_wait_for_what_others_have_set_aside_of_the_ceiling(world):
    class Slow(Anthropic):
        def check(self, *_):
            time.sleep(0.3)

    with Slow(Say("Done.")) as service:
        # Each request sets $0.13 aside, and uses a fortieth of that.
        prepare(world, OWN[2], service, settings={"ceiling": {"spend": 0.2}})
        with Server(world) as server:
            started = [server.execute("threads/create", {"directive": "job", "wait": False}) for _ in range(3)]
            ended = [server.execute("threads/get", {"thread_id": one["thread_id"], "wait": 60}) for one in started]
    assert [thread["state"] for thread in ended] == ["completed"] * 3
