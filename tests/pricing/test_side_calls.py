"""Side calls whose cached tokens Hermes may have dropped."""

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import STANDARD, Billing, Rates, cost_attributes
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Usage
from hermes_observability.model.spend import spend_of
from hermes_observability.pricing.side_calls import side_billing
from hermes_observability.reports.cost_text import price
from support.spans import model_span

LONG, RATES = Usage(5000, 200), Rates(1, 5, 0.1)
CLAUDE, GPT = Route("claude-haiku-4-5", "anthropic"), Route("gpt-5", "auto", "https://api.openai.com/v1")
PROXY = Route("a-model", "custom", "https://proxy.example/v1/")
ENTRY = {"base_url": "https://proxy.example/v1", "api_mode": "codex_responses"}


@pytest.mark.parametrize(
    ("config", "task", "route", "usage", "status"),
    [
        ({}, "compression", CLAUDE, LONG, "estimated"),
        ({}, "moa_reference", CLAUDE, LONG, "lower_bound"),
        ({}, "compression", Route("a-model", "deepseek", "https://api.deepseek.com/anthropic"), LONG, "lower_bound"),
        ({}, "compression", GPT, LONG, "upper_bound"),
        ({}, "compression", GPT, Usage(5000, 200, 1024), "estimated"),
        ({}, "title_generation", GPT, Usage(300, 10), "estimated"),
        ({}, "compression", PROXY, LONG, "estimated"),
        ({"model": ENTRY}, "compression", PROXY, LONG, "upper_bound"),
        ({"model": ENTRY, "auxiliary": {"vision": {"provider": "gemini"}}}, "vision", PROXY, LONG, "estimated"),
        ({"custom_providers": [ENTRY]}, "compression", PROXY, LONG, "upper_bound"),
    ],
)
def test_which_are_bounds(config, task, route, usage, status):
    billing = side_billing(config, task, route, usage, STANDARD)
    assert cost_attributes(usage, RATES, billing=billing)[attr.COST_STATUS] == status


def test_a_bound_stays_one_when_repriced_and_in_sums():
    def call(billing):
        return model_span("a", LONG, attributes=billing.attributes() | cost_attributes(LONG, RATES, billing=billing))

    upper, lower = call(Billing(cache_unknown=True)), call(Billing(incomplete=True))
    both = call(Billing(incomplete=True, cache_unknown=True))
    assert Billing.of(upper).cache_unknown
    sums = [upper, call(STANDARD)], [upper, lower], [both]
    assert [price(spend_of(calls)) for calls in sums] == ["≤$0.0120", "$0.0120±", "$0.0015+"]
