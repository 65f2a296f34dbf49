from types import SimpleNamespace

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Rates, cost_attributes
from hermes_observability.model.spans import Kind, Usage

USAGE = {"input_tokens": 1000, "cache_read_tokens": 2000, "output_tokens": 500, "reasoning_tokens": 300}


def priced(bench, reply=None, **route):
    bench.turn(**route).start().answer(usage=USAGE, **reply or {})
    call = bench.spans(Kind.MODEL)[-1]
    return call.text(attr.COST_STATUS), call.cost_usd


def test_hermess_own_table_gives_the_estimate_that_hermes_does(bench):
    from agent.usage_pricing import CanonicalUsage, estimate_usage_cost

    theirs = estimate_usage_cost("claude-sonnet-4-5", CanonicalUsage(1000, 500, 2000), provider="anthropic")
    assert theirs.amount_usd > 0
    route = {"model": "claude-sonnet-4-5", "provider": "anthropic", "base_url": "http://127.0.0.1:9"}
    assert priced(bench, **route) == ("estimated", pytest.approx(float(theirs.amount_usd)))


def test_the_users_price_wins_and_reasoning_is_not_added_again(bench_with):
    bench = bench_with(prices={"Claude-Sonnet-4-5": {"input": 1, "output": 10, "cache_read": 0.25}})
    assert priced(bench, model="anthropic/claude-sonnet-4-5", provider="anthropic") == ("estimated", 0.0065)
    (call,) = bench.spans(Kind.MODEL)
    assert (call.usage.total, call.number(attr.CACHE_SAVINGS)) == (3500, 0.0015)


def test_without_a_cache_price_of_the_users_cached_tokens_cost_what_others_do(bench_with):
    assert priced(bench_with(prices={"a-model": {"input": 1, "output": 10}})) == ("estimated", 0.008)


def test_a_subscription_and_an_unknown_model_are_not_free(bench):
    assert priced(bench, provider="openai-codex") == ("included", None)
    assert priced(bench) == ("unknown", None)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"cost": 0.5}, ("billed", 0.5)),
        ({"cost": 0}, ("billed", 0)),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, ("billed", 2.1)),
        ({"cost": float("nan")}, ("unknown", None)),
        ({"cost": "much"}, ("unknown", None)),
    ],
)
def test_the_providers_own_figure(bench, usage, expected):
    assert priced(bench, {"raw": SimpleNamespace(usage=SimpleNamespace(**usage))}) == expected


def test_a_partly_priced_call_has_no_cost():
    assert cost_attributes(Usage(1, 1, cache_write=1), Rates(1, 1)) == {attr.COST_STATUS: "unknown"}
