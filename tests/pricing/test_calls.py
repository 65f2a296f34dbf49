"""Providers' replies, in their own shapes, through the recorder to a span's cost."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from agent import model_metadata

from hermes_observability.hermes import hooks
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from hermes_observability.pricing.pricer import route_of

ANTHROPIC = {"provider": "anthropic", "base_url": "https://api.anthropic.com", "api_mode": "anthropic_messages"}
BEDROCK = ANTHROPIC | {"provider": "bedrock", "base_url": "https://bedrock-runtime.eu-west-1.amazonaws.com"}
OPENAI = {"provider": "openai-api", "base_url": "https://api.openai.com/v1", "api_mode": "codex_responses"}
GEMINI = {"provider": "gemini", "base_url": "https://generativelanguage.googleapis.com/v1beta/openai"}
OPENROUTER = {"provider": "openrouter", "base_url": "https://openrouter.ai/api/v1"}
CODEX = OPENAI | {"provider": "openai-codex", "base_url": "https://chatgpt.com/backend-api/codex"}
LOCAL = {"provider": "custom", "base_url": "http://127.0.0.1:11434/v1"}


def messages(fresh, output, read=0, write=0, **more):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {"input_tokens": fresh, "output_tokens": output, **cache, **more}


def responses(prompt, output, read=0, write=0, **more):
    details = {"cached_tokens": read, "cache_write_tokens": write}
    return {"input_tokens": prompt, "output_tokens": output, "input_tokens_details": details, **more}


def chat(prompt, output, **more):
    return {"prompt_tokens": prompt, "completion_tokens": output, **more}


def call(bench, route, model, usage, *, request=None, day="2026-12-01", **reply):
    bench.now = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) * 10**9
    raw = json.loads(json.dumps({"usage": usage, **reply}), object_hook=lambda fields: SimpleNamespace(**fields))
    turn = bench.turn(model=model, **route).start().request(**request or {})
    turn.reply("Done", usage=None, raw=raw, response_model=reply.get("answered")).end()
    return next(span for span in bench.spans(Kind.MODEL) if span.root_id == root_of(bench, turn))


def root_of(bench, turn):
    return next(span.root_id for span in bench.spans(Kind.TURN) if span.text(attr.TURN_ID) == turn.id)


def cost(span):
    return span.text(attr.COST_STATUS), span.text(attr.COST_SOURCE), span.cost_usd


def listed(micro_usd):
    return "estimated", "genai-prices", pytest.approx(micro_usd / 1e6)


UNKNOWN = "unknown", None, None
HOUR = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 9000}
PUBLISHED = {
    "dated id": (ANTHROPIC, "claude-opus-4-5-20251101", messages(100, 10, 3000, 200), 500 + 250 + 1500 + 1250),
    "dotted alias": (ANTHROPIC, "anthropic/claude-haiku-4.5", messages(100, 10), 100 + 50),
    "at the tier": (ANTHROPIC, "claude-sonnet-4-5", messages(200_000, 100), 600_000 + 1500),
    "past the tier": (ANTHROPIC, "claude-sonnet-4-5", messages(1, 100, 200_000), 6 + 2250 + 120_000),
    "two lifetimes": (ANTHROPIC, "claude-haiku-4-5", messages(0, 10, 0, 10_000, cache_creation=HOUR), 19_300),
    "US only": (ANTHROPIC, "claude-opus-4-6", messages(1000, 100, inference_geo="us"), 7500 * 1.1),
    "US only, past the tier": (
        *(ANTHROPIC, "claude-sonnet-4-5", messages(300_000, 100, inference_geo="us")),
        (1_800_000 + 2250) * 1.1,
    ),
    "web search": (ANTHROPIC, "claude-haiku-4-5", messages(10, 0, server_tool_use={"web_search_requests": 2}), 20_010),
    "regional profile": (BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", messages(1000, 100), 3300 + 1650),
    "global profile": (BEDROCK, "global.anthropic.claude-sonnet-4-5-20250929-v1:0", messages(1000, 100), 3000 + 1500),
    "cache reads": (OPENAI, "gpt-5", responses(2000, 100, 1600), 500 + 200 + 1000),
    "as custom": (OPENAI | {"provider": "custom"}, "gpt-5", responses(1000, 100), 1250 + 1000),
    "hidden thinking": (GEMINI, "gemini-3-flash-preview", chat(1000, 20, total_tokens=1320), 500 + 960),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_price(bench, name):
    *given, micro_usd = PUBLISHED[name]
    assert cost(call(bench, *given)) == listed(micro_usd)


def test_the_price_is_that_of_the_day_of_the_call(bench):
    assert cost(call(bench, OPENAI, "o3", responses(1000, 0), day="2025-06-01")) == listed(10_000)
    assert cost(call(bench, OPENAI, "o3", responses(1000, 0), day="2025-07-01")) == listed(2000)


def test_the_model_that_answered_is_billed(bench):
    span = call(bench, OPENAI, "gpt-4.1", responses(1000, 100), answered="gpt-4.1-mini-2025-04-14")
    assert cost(span) == listed(400 + 160)


def test_a_service_tier_is_never_priced_as_the_standard_one(bench):
    usage, priority = responses(1000, 100), {"service_tier": "priority"}
    assert cost(call(bench, OPENAI, "gpt-4.1", usage, **priority)) == listed(3500 + 1400)
    assert cost(call(bench, OPENAI, "gpt-4.1", usage, request=priority)) == listed(3500 + 1400)
    assert cost(call(bench, OPENAI, "gpt-4.1", usage, request=priority, service_tier="default")) == listed(2800)
    assert cost(call(bench, OPENAI, "gpt-4.1", usage, service_tier="unheard-of")) == UNKNOWN


@pytest.mark.parametrize("url", ["http://127.0.0.1:11434/v1", "https://api.openai.com.example.org/v1"])
def test_another_server_with_a_famous_model_name_has_no_price(bench, url):
    assert cost(call(bench, LOCAL | {"base_url": url}, "gpt-4.1", chat(1000, 100))) == UNKNOWN


def test_a_stated_charge_wins_and_its_parts_add_up_to_it(bench):
    span = call(bench, OPENROUTER, "anthropic/claude-sonnet-4.5", chat(1000, 100, cost=0.009))
    assert cost(span) == ("billed", "provider", 0.009)
    assert span.number(attr.COST_INPUT) + span.number(attr.COST_OUTPUT) == pytest.approx(0.009)
    xai = OPENAI | {"provider": "xai", "base_url": "https://api.x.ai/v1"}
    assert cost(call(bench, xai, "grok-4", responses(9, 3, cost_in_usd_ticks=10**8))) == ("billed", "provider", 0.01)


@pytest.mark.parametrize(
    ("pricing", "expected"),
    [
        ({"prompt": "0.000003", "completion": "0.000015"}, ("estimated", "endpoint", 0.0045)),
        ({"prompt": 3, "completion": 15}, ("estimated", "endpoint", 0.0045)),
        ({"prompt": 0.003, "completion": 0.015}, UNKNOWN),  # by the thousand, or a very cheap model by the million
        ({"prompt": 3e-6, "completion": 15e-6, "request": "0.01"}, ("estimated", "endpoint", 0.0145)),
    ],
)
def test_an_endpoints_list_in_any_unit_and_its_fee_for_each_request(bench, monkeypatch, pricing, expected):
    lists = {LOCAL["base_url"]: {"house": {"pricing": pricing}}}
    monkeypatch.setattr(model_metadata, "_endpoint_model_metadata_cache", lists)
    assert cost(call(bench, LOCAL, "house", chat(1000, 100))) == expected


def test_a_subscription_has_a_list_price_apart_from_spend(bench):
    span = call(bench, CODEX, "gpt-5", responses(1000, 100))
    assert (cost(span), span.number(attr.LIST_COST)) == (("included", "genai-prices", None), 0.00225)


def test_the_users_price_wins_over_a_subscription_and_has_tiers_and_a_fee(bench_with):
    tier = {"above": 1000, "input": 2, "output": 20}
    bench = bench_with(prices={"gpt-5": {"input": 1, "output": 10, "per_request": 0.5, "tiers": [tier]}})
    assert cost(call(bench, CODEX, "gpt-5", responses(1000, 100))) == ("estimated", "user", 0.502)
    assert cost(call(bench, CODEX, "gpt-5", responses(2000, 100))) == ("estimated", "user", 0.506)


def test_cache_writes_have_their_own_price_and_savings_are_net_of_it(bench_with):
    bench = bench_with(prices={"m": {"input": 4, "output": 0, "cache_read": 1, "cache_write": 5}})
    span = call(bench, ANTHROPIC, "m", messages(0, 0, 1000, 10_000))
    assert (span.usage, span.cost_usd) == (Usage(0, 0, 1000, 10_000), 0.051)
    assert (span.number(attr.COST_CACHE_WRITE), span.number(attr.CACHE_SAVINGS)) == (0.05, -0.007)


def test_a_stream_that_broke_is_a_lower_bound_or_unknown(bench):
    span = call(bench, OPENAI, "gpt-5", responses(1000, 0), id="partial-stream-stub")
    assert cost(span) == ("lower_bound", "genai-prices", 0.00125)
    turn = bench.turn(model="gpt-5", **OPENAI).start()
    for error in "RemoteProtocolError", "APIConnectionError":
        turn.request().fire(hooks.RAISED, {**turn.api, "error": {"type": error, "message": ""}})
    bench.exit()
    broke, refused = bench.spans(Kind.MODEL)[-2:]
    assert (broke.text(attr.COST_STATUS), refused.text(attr.COST_STATUS)) == ("unknown", None)


@pytest.mark.parametrize(
    ("origin", "port"), [("https://api.openai.com", 443), ("http://llm.lan", 80), ("http://[::1]:8000", 8000)]
)
def test_a_call_has_its_servers_port_even_where_the_address_leaves_it_out(bench, origin, port):
    span = call(bench, LOCAL | {"base_url": f"{origin}/v1"}, "any", chat(10, 1))
    assert (span.count(attr.SERVER_PORT), route_of(span).base_url) == (port, origin)
