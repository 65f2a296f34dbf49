"""Finds a model of the same provider that would do some calls for much less."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hermes_observability.hermes.home import dig
from hermes_observability.journal.prompt_use import ScopeSpend, models_used
from hermes_observability.model.events import Route
from hermes_observability.model.pricing import estimate
from hermes_observability.reports.context.survey import Survey

_MOST_COST = 0.5  # of what the calls cost now
_SMALL_MODELS = {
    "anthropic": "claude-haiku-4-5",
    "openai": "gpt-5-mini",
    "openai-api": "gpt-5-mini",
    "gemini": "gemini-2.5-flash",
    "openrouter": "google/gemini-2.5-flash",
}


class Cheaper(NamedTuple):
    """A model, and what the same tokens would have cost on it."""

    usd: float
    model: str


def cheaper_model(found: Survey, provider: str, spends: Sequence[ScopeSpend]) -> Cheaper | None:
    """The cheapest of the provider's small model, and of its models that the user has used or priced."""
    cost = sum(spend.cost_usd for spend in spends)
    if not cost or any(spend.unpriced_calls for spend in spends):
        return None
    best = min(_alternatives(found, provider, spends), default=None)
    return best if best and best.usd <= cost * _MOST_COST else None


def _alternatives(found: Survey, provider: str, spends: Sequence[ScopeSpend]) -> Iterator[Cheaper]:
    url = ""
    if provider in ("", "auto"):  # a side task that follows the main model names none
        provider, url = (str(dig(found.profile.config, "model", key) or "") for key in ("provider", "base_url"))
    own = found.profile.settings.prices if provider.startswith("custom") else {}
    for model in {*models_used(found.journal, provider), *own, *filter(None, [_SMALL_MODELS.get(provider)])}:
        rates = found.pricer.rates(Route(model, provider, url))
        costs = [estimate(spend.usage, rates, spend.calls) for spend in spends]
        if all(costs) and not rates.included:
            yield Cheaper(sum(cost.usd for cost in costs if cost), model)
