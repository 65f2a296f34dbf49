"""Which name, route and source a price is looked up under, and what a sum of calls may assume."""

import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Billing, Rates, estimate
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Usage
from hermes_observability.pricing import names
from hermes_observability.pricing.pricer import Pricer
from support.replay import configure
from support.spans import model_span

TIERED = {"input": 2, "output": 0, "cache_read": 0.5, "tiers": [{"above": 1000, "input": 8, "output": 0}]}
MAIN = Route("gpt-5", "openai-api", "https://api.openai.com/v1")


@pytest.fixture
def pricer(home):
    configure(home, {"prices": {"mine": TIERED}})
    return Pricer(load_profile(home))


@pytest.mark.parametrize(
    ("asked", "answered", "first"),
    [
        ("gpt-4.1", "gpt-4.1-2025-04-14", "gpt-4.1-2025-04-14"),
        ("qwen/qwen3:free", "qwen/qwen3", "qwen/qwen3:free"),
        ("us.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-6"),
    ],
)
def test_the_name_that_was_asked_for_comes_first_only_where_it_says_more(asked, answered, first):
    assert names.billed_names(asked, answered)[0] == first


def test_only_a_bedrock_id_with_a_region_is_a_regional_profile():
    models = "eu.anthropic.claude-sonnet-4-6", "global.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6"
    assert [names.is_regional_profile(model) for model in models] == [True, False, False]


def test_a_subscription_is_known_by_its_provider_or_by_its_address():
    routes = Route("m", "qwen-oauth"), Route("m", "custom", "https://api.kimi.com/coding/v1"), MAIN
    assert [names.is_subscription(route) for route in routes] == [True, True, False]


@pytest.mark.parametrize(
    ("side", "provider"),
    [
        (Route("openai/gpt-5", "auto"), "openai-api"),
        (Route("gpt-5-mini", "auto"), "auto"),
        (Route("gpt-5", "", "https://proxy.example/v1"), ""),
        (Route("gpt-5", "openrouter"), "openrouter"),
    ],
)
def test_a_side_call_without_a_provider_went_where_its_sessions_model_did(side, provider):
    assert names.side_route(side, [MAIN]).provider == provider


def test_in_the_users_tier_cached_tokens_keep_their_proportion_and_searches_are_free(pricer):
    cost = pricer.cost(Route("mine", "custom"), Usage(0, 0, cache_read=10**6), billing=Billing(searches=3))
    assert (cost[attr.COST_STATUS], cost[attr.COST]) == ("estimated", 2)


@pytest.mark.parametrize(
    ("model", "hermes_usd", "expected"),
    [("other", 0.5, ("hermes", 0.5)), ("other", 500.0, (None, None)), ("mine", 0.5, ("user", 0.002))],
)
def test_hermess_estimate_is_the_last_resort_and_only_if_it_is_plausible(pricer, model, hermes_usd, expected):
    cost = pricer.cost(Route(model, "custom"), Usage(1000), hermes_usd=hermes_usd)
    assert (cost.get(attr.COST_SOURCE), cost.get(attr.COST)) == expected


@pytest.mark.parametrize(("more", "rate"), [({}, 8), ({attr.CALL_COUNT: 2}, 2), ({attr.IMPORTED: True}, 2)])
def test_only_one_recorded_call_can_be_known_to_have_reached_a_tier(pricer, more, rate):
    call = model_span(usage=Usage(1500), attributes={attr.REQUEST_MODEL: "mine", **more})
    assert pricer.rates_of(call).input == rate


def test_the_sum_of_two_calls_is_not_one_long_call():
    found = estimate(Usage(10**6), Rates(2, 0, tiers=((1000, Rates(8, 0)),)), calls=2)
    assert (found.usd, found.lower_bound) == (2, True)


def test_writing_to_the_cache_costs_a_premium_and_reading_saves():
    rates = Rates(2, 0, 1, 3)
    assert estimate(Usage(0, 0, 0, 10**6), rates).savings == {attr.CACHE_SAVINGS: -1, attr.CACHE_PREMIUM: 1}
    assert estimate(Usage(0, 0, 1000, 0), rates).savings == {attr.CACHE_SAVINGS: 0.001}
