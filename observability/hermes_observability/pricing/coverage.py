"""Measures how many of the models in Hermes's catalogue get their published price.

The published price is what the genai-prices library itself works out for the provider and model, or failing that what
Hermes's table has. So this tests our matching of names and addresses and our arithmetic, and not those two sources.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from hermes_observability._util.install import install_command
from hermes_observability.config.profile import Profile
from hermes_observability.hermes.price_lists import offered_routes
from hermes_observability.hermes.prices import table_rates
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Route
from hermes_observability.model.pricing import estimate
from hermes_observability.model.spans import Usage
from hermes_observability.pricing import names
from hermes_observability.pricing.catalogue import package_stamp
from hermes_observability.pricing.pricer import Pricer

#: A first call, a usual one, and one past every long-context tier.
_CALLS = Usage(10_000, 500), Usage(4_000, 800, cache_read=30_000), Usage(60_000, 900, cache_read=240_000)
_TOLERANCE = 0.01


class CannotMeasure(Exception):
    """A measurement that cannot be made. Its text says what is missing."""


@dataclass(frozen=True, slots=True)
class ModelResult:
    """How our price for one model compares with the published one."""

    provider: str
    model: str
    priced: bool  # we give it a cost, or under a subscription a list price
    published: bool
    within_1_percent: bool


@dataclass(frozen=True, slots=True)
class Coverage:
    """What `hermes trace costs --coverage` shows."""

    models: Sequence[ModelResult]

    @property
    def published(self) -> list[ModelResult]:
        return [each for each in self.models if each.published]

    @property
    def share(self) -> float:
        return sum(each.within_1_percent for each in self.published) / max(len(self.published), 1)

    def json(self) -> dict[str, object]:
        return {"share": self.share, "published": len(self.published), "models": list(map(asdict, self.models))}

    def lines(self) -> Iterator[str]:
        priced, misses = sum(each.priced for each in self.models), [m for m in self.published if not m.within_1_percent]
        yield f"Hermes offers {len(self.models)} models, counting each once for each provider. {priced} get a price."
        right = len(self.published) - len(misses)
        yield f"{len(self.published)} have a published price, and {right} ({self.share:.1%}) come within 1% of it."
        yield from (f"  {m.provider} {m.model}: {'differs' if m.priced else 'no price'}" for m in misses)
        yield "This leaves out your own prices, stated charges and endpoints' lists, which price more."


def measure_coverage(profile: Profile) -> Coverage:
    """It imports Hermes and genai-prices, so it is for a command's process."""
    if not package_stamp():
        raise CannotMeasure(f"genai-prices is not installed. Run: {install_command()}")
    if not (routes := offered_routes()):
        raise CannotMeasure("Hermes's catalogue of models was not found. Run this as `hermes trace costs --coverage`.")
    pricer = Pricer(replace(profile, settings=profile.settings.model_copy(update={"prices": {}})))
    return Coverage([_measure(pricer, route) for route in routes])


def _measure(pricer: Pricer, route: Route) -> ModelResult:
    costs = [pricer.cost(route, usage) for usage in _CALLS]
    ours = [cost.get(attr.COST, cost.get(attr.LIST_COST)) for cost in costs]
    pairs = [
        (usd, right) for usd, usage in zip(ours, _CALLS, strict=True) if (right := _published(route, usage)) is not None
    ]
    close = all(isinstance(usd, int | float) and abs(usd - right) <= right * _TOLERANCE for usd, right in pairs)
    return ModelResult(route.provider, route.model, ours[0] is not None, bool(pairs), bool(pairs) and close)


def _published(route: Route, usage: Usage) -> float | None:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt, cache_read_tokens=usage.cache_read, output_tokens=usage.output
    )
    with suppress(LookupError):
        return float(genai_prices.calc_price(tokens, route.model, provider_api_url=route.base_url).total_price)
    with suppress(LookupError):
        provider = names.PROVIDER_IDS.get(route.provider, route.provider)
        return float(genai_prices.calc_price(tokens, route.model, provider_id=provider).total_price)
    found = (rates := table_rates(route)) and estimate(usage, rates)
    return found.usd if found and not found.lower_bound else None  # the table lacks most long-context prices
