"""The price of a model call, from the first source that has one.

The order: the user's `prices` setting, the charge that the provider states, the endpoint's own list, genai-prices,
and Hermes's table.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from hermes_observability._util.address import address
from hermes_observability.config.settings import Configured, Price, PriceTier
from hermes_observability.hermes.home import dig
from hermes_observability.hermes.prices import listed_rates, table_rates
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import STANDARD, Billing, Rates, cost_attributes, estimate
from hermes_observability.model.route import Route
from hermes_observability.model.spans import AttributeValue, Span, Usage
from hermes_observability.pricing import names
from hermes_observability.pricing.catalogue import Catalogue, NotReady, catalogue
from hermes_observability.pricing.side_calls import side_billing

_USUAL_PORTS = {"http": 80, "https": 443}
_STANDARD_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand")
_HIGHEST_RATE = 2000  # dollars for a million tokens, well above any published price
_US_ONLY_FACTOR = 1.1  # Anthropic's, on every kind of token, for `inference_geo: us`


class Pricer:
    """The source of prices for one Hermes home, in the agent's process or any other. It never uses the network.

    The first use with a public provider may wait about a second for the copy of genai-prices. Endpoints' lists are
    known only inside a process where Hermes has fetched them.
    """

    def __init__(self, profile: Configured, prices: Catalogue | None = None) -> None:
        self._profile, self._catalogue = profile, prices or catalogue(profile.directory)
        self._catalogue.reread()

    def prepare(self) -> None:
        """Get ready to price the configured model's calls, without waiting."""
        if uses_public_provider(self._profile):
            self._catalogue.refresh()

    def rates(
        self,
        route: Route,
        *,
        at_ns: int | None = None,
        answered: str = "",
        usage: Usage | None = None,
        billing: Billing = STANDARD,
        included: bool = False,
    ) -> Rates:
        """The rates at that time, or now. `answered` is the model that the reply names.

        With `usage`, a source that lacks a rate for one of its kinds of token is passed over. `Rates()` is unknown.
        """
        if own := own_rates(self._profile, answered, route.model):
            return own
        included = included or names.is_subscription(route)
        try:
            published = self._published(route, answered, time.time_ns() if at_ns is None else at_ns, billing, included)
            found = next((rates for rates in published if usage is None or estimate(usage, rates)), Rates())
        except NotReady:  # better unknown now and right later, than Hermes's rougher figure for good
            found = Rates()
        return replace(found, included=True) if included else found

    def cost(
        self,
        route: Route,
        usage: Usage | None,
        *,
        at_ns: int | None = None,
        answered: str = "",
        calls: int = 1,
        billed_usd: float | None = None,
        billing: Billing = STANDARD,
        hermes_usd: float | None = None,
        included: bool = False,
        task: str = "",
    ) -> dict[str, AttributeValue]:
        """The cost attributes of a model span. `usage` may be the sum of several `calls`: see `estimate`.

        `hermes_usd` is the estimate in Hermes's ledger, which is the last resort. `task` names a side task.
        """
        if task and usage:
            billing = side_billing(self._profile.config, task, route, usage, billing)
        if usage and usage.cache_write and billing.cache_write_1h is None and self._caches_for_an_hour(route):
            billing = replace(billing, cache_write_1h=usage.cache_write)
        rates = self.rates(route, at_ns=at_ns, answered=answered, usage=usage, billing=billing, included=included)
        if billed_usd is not None and rates.included:
            stated: dict[str, AttributeValue] = {attr.COST_SOURCE: "provider", attr.LIST_COST: billed_usd}
            at_list = billing.attributes() | cost_attributes(usage, rates, None, calls, billing)
            return at_list | stated if billed_usd else at_list
        if billed_usd is not None and usage and rates.source == "user":
            own = cost_attributes(usage, rates, None, calls, billing)
            return billing.attributes() | own | {attr.STATED_COST: billed_usd}
        found = cost_attributes(usage, rates, billed_usd, calls, billing)
        if found[attr.COST_STATUS] == "unknown" and hermes_usd and is_plausible(hermes_usd, usage):
            status = "lower_bound" if billing.incomplete else "upper_bound" if billing.cache_unknown else "estimated"
            found = {attr.COST_STATUS: status, attr.COST_SOURCE: "hermes", attr.COST: round(hermes_usd, 12)}
        return billing.attributes() | found

    def rates_of(self, span: Span) -> Rates:
        """The rates of a recorded model call, at the tier that its prompt reached."""
        usage, answered = span.usage, span.text(attr.RESPONSE_MODEL) or ""
        rates = self.rates(
            route_of(span), at_ns=span.start_ns, answered=answered, usage=usage, billing=Billing.of(span)
        )
        summed = span.count(attr.CALL_COUNT) > 1 or attr.IMPORTED in span.attributes
        return rates.for_prompt(usage.prompt if usage and not summed else 0)

    def cost_of(self, span: Span) -> dict[str, AttributeValue]:
        """The cost attributes that a recorded model call would get now."""
        route = route_of(span)
        # Some subscriptions are told by a path, which the span does not keep.
        covered = span.text(attr.COST_STATUS) == "included"
        return self.cost(
            route,
            span.usage,
            at_ns=span.start_ns,
            answered=span.text(attr.RESPONSE_MODEL) or "",
            calls=span.count(attr.CALL_COUNT) or 1,
            billed_usd=span.number(attr.STATED_COST),
            billing=Billing.of(span),
            included=covered,
        )

    def _published(self, route: Route, answered: str, at_ns: int, billing: Billing, included: bool) -> Iterator[Rates]:
        """What each source after the user and the provider says, the best first."""
        models = names.billed_names(route.model, answered)
        tier = "" if billing.service_tier in _STANDARD_TIERS else billing.service_tier
        if not tier and not included:
            # An endpoint may list a model under the name that was asked for alone.
            for model in dict.fromkeys((*models, route.model)):
                if listed := listed_rates(replace(route, model=model)):
                    yield listed
        if names.is_own_server(route):
            return
        provider = self._provider(route)
        for model in models:
            seller = provider or (self._catalogue.maker_of(model.rpartition("/")[2]) if included else None)
            schedules = (self._catalogue.schedule(seller, name) for name in names.spellings(model) if seller)
            if (schedule := next(filter(None, schedules), None)) and (rates := schedule.rates(at_ns, tier)):
                yield _in_region(rates, route, billing)
        for model in () if tier else models:
            seller = "openai" if route.provider == "openai-codex" else route.provider
            if tabled := table_rates(replace(route, model=model, provider=seller)):
                yield _in_region(replace(tabled, lower_bound=names.is_regional_profile(model)), route, billing)

    def _provider(self, route: Route) -> str | None:
        """Its id in genai-prices. The address wins. At an unknown one, a named provider is behind a proxy."""
        named = names.PROVIDER_IDS.get(name := route.provider.removesuffix("-oauth"), name)
        host, _, path = address(route.base_url)
        return self._catalogue.provider_at(host, path) or (named if self._catalogue.has(named) else None)

    def _caches_for_an_hour(self, route: Route) -> bool:
        return "claude" in route.model.lower() and dig(self._profile.config, "prompt_caching", "cache_ttl") == "1h"


def uses_public_provider(profile: Configured) -> bool:
    """Whether genai-prices may know the model in config.yaml."""
    provider, url = (str(dig(profile.config, "model", key) or "") for key in ("provider", "base_url"))
    return not names.is_own_server(Route("", provider, url))


def own_rates(profile: Configured, *models: str) -> Rates | None:
    """From the `prices` setting, for the first of the models that it names, with or without a vendor or a date."""
    if not profile.settings.prices:
        return None
    table = {name.lower(): price for name, price in profile.settings.prices.items()}
    found = (table.get(name.lower()) for model in models if model for name in names.spellings(model))
    if (price := next(filter(None, found), None)) is None:
        return None
    tiers = tuple((tier.above, _own(tier, price)) for tier in sorted(price.tiers, key=lambda tier: tier.above))
    return replace(_own(price, price), tiers=tiers)


def is_plausible(usd: float, usage: Usage | None) -> bool:
    """False for a cost from a list by the million tokens that was read as one by the token, as Hermes does."""
    return usage is None or usd * 1e6 <= usage.total * _HIGHEST_RATE


def route_attributes(route: Route, label: Callable[[str], str]) -> dict[str, AttributeValue]:
    """What a span keeps of the address that its call went to. `route_of` reads it back."""
    host, port, _ = address(route.base_url)
    port = port or _USUAL_PORTS.get(route.base_url.partition(":")[0].strip().lower())
    return ({attr.SERVER_ADDRESS: label(host)} if host else {}) | ({attr.SERVER_PORT: port} if host and port else {})


def route_of(span: Span) -> Route:
    """Where a recorded model call went, as far as its span says."""
    host, port = span.text(attr.SERVER_ADDRESS) or "", span.count(attr.SERVER_PORT)
    host = f"[{host}]" if ":" in host else host
    usual = {number: f"{scheme}://{host}" for scheme, number in _USUAL_PORTS.items()}
    url = usual.get(port or _USUAL_PORTS["https"], f"http://{host}:{port}") if host else ""
    return Route(span.text(attr.REQUEST_MODEL) or "", span.text(attr.PROVIDER) or "", url)


def _own(price: Price | PriceTier, base: Price) -> Rates:
    """Cached tokens without a price cost what other prompt tokens do. In a tier, they keep the base's proportion."""
    scale = price.input / base.input if base.input else 1

    def rate(given: float | None, in_base: float | None, otherwise: float) -> float:
        return given if given is not None else otherwise if in_base is None else in_base * scale

    read = rate(price.cache_read, base.cache_read, price.input)
    write = rate(price.cache_write, base.cache_write, price.input)
    hour = rate(price.cache_write_1h, base.cache_write_1h, write)
    return Rates(price.input, price.output, read, write, base.per_request, False, hour, 0.0, source="user")


def _in_region(rates: Rates, route: Route, billing: Billing) -> Rates:
    if billing.region == "us":
        return _scaled(rates, _US_ONLY_FACTOR)
    elsewhere = billing.region not in ("", "global") or names.has_regional_premium(route)
    return replace(rates, lower_bound=True) if elsewhere else rates


def _scaled(rates: Rates, factor: float) -> Rates:
    def times(rate: float | None) -> float | None:
        return rate and rate * factor

    return replace(
        rates,
        input=times(rates.input),
        output=times(rates.output),
        cache_read=times(rates.cache_read),
        cache_write=times(rates.cache_write),
        cache_write_1h=times(rates.cache_write_1h),
        tiers=tuple((above, _scaled(tier, factor)) for above, tier in rates.tiers),
    )
