"""The arithmetic of a model call's cost, and how well that cost is known. `pricing/` finds the rates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import AttributeValue, Span, Usage

#: Every attribute that `cost_attributes` can give. Repricing replaces them together.
COST_ATTRIBUTES = (
    *(attr.COST_STATUS, attr.COST_SOURCE, attr.COST, attr.LIST_COST, attr.STATED_COST),
    *(attr.COST_INPUT, attr.COST_OUTPUT, attr.COST_CACHE_READ, attr.COST_CACHE_WRITE),
    *(attr.CACHE_SAVINGS, attr.CACHE_PREMIUM),
)


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars for a million tokens. None where there is no price."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    per_request: float = 0.0  # dollars
    included: bool = False  # in a subscription; any rates are then the list price
    cache_write_1h: float | None = None
    per_search: float | None = None  # dollars for a web search that the provider runs
    #: In rising order: the rates of a whole call whose prompt has more tokens than that.
    tiers: tuple[tuple[int, Rates], ...] = ()
    lower_bound: bool = False  # the provider may charge more
    source: str = field(default="", compare=False)  # a value of `hermes.cost.source`

    def for_prompt(self, tokens: int) -> Rates:
        """The rates of one call with a prompt of that size."""
        tier = next((rates for above, rates in reversed(self.tiers) if tokens > above), self)
        bound = self.lower_bound or tier.lower_bound
        return replace(tier, tiers=(), included=self.included, lower_bound=bound, source=self.source)


@dataclass(frozen=True, slots=True)
class Billing:
    """What decides a call's cost, beside its model and its `Usage`."""

    service_tier: str = ""  # such as `priority`, `flex` or `fast`
    region: str = ""  # where the provider says that it ran the model
    cache_write_1h: int | None = None  # of the tokens written, those kept for an hour; None if the reply does not say
    searches: int = 0
    incomplete: bool = False  # the provider produced more than the usage counts
    apportioned: bool = False  # the usage is a share of a sum, and not what this call had
    cache_unknown: bool = False  # the usage gives cached tokens as uncached ones

    def attributes(self) -> dict[str, AttributeValue]:
        known: dict[str, AttributeValue | None] = {
            attr.SERVICE_TIER: self.service_tier,
            attr.REGION: self.region,
            attr.CACHE_WRITE_1H_TOKENS: self.cache_write_1h,
            attr.WEB_SEARCHES: self.searches,
            attr.USAGE_INCOMPLETE: self.incomplete,
            attr.CACHE_UNKNOWN: self.cache_unknown,
        }
        return {name: value for name, value in known.items() if value}

    @classmethod
    def of(cls, span: Span) -> Billing:
        return cls(
            span.text(attr.SERVICE_TIER) or "",
            span.text(attr.REGION) or "",
            span.count(attr.CACHE_WRITE_1H_TOKENS),
            span.count(attr.WEB_SEARCHES),
            attr.USAGE_INCOMPLETE in span.attributes,
            attr.IMPORTED in span.attributes,
            attr.CACHE_UNKNOWN in span.attributes,
        )


STANDARD = Billing()


@dataclass(frozen=True, slots=True)
class Estimate:
    """Tokens times rates."""

    usd: float
    parts: dict[str, float]  # by attribute; fees for requests and searches are in `usd` alone
    savings: dict[str, float]  # by attribute
    lower_bound: bool
    upper_bound: bool = False


def estimate(usage: Usage, rates: Rates, calls: int = 1, billing: Billing = STANDARD) -> Estimate | None:
    """None unless each kind of token used has a rate. `usage` may be the sum of several `calls`.

    A sum does not tell how long each prompt was, so it gets no long-context tier, and is a lower bound if one call
    could have reached a tier.
    """
    summed = calls > 1 or billing.apportioned
    maybe_long = summed and any(usage.prompt > above for above, _ in rates.tiers)
    rates = rates.for_prompt(0 if summed else usage.prompt)
    hour = min(billing.cache_write_1h or 0, usage.cache_write)
    unpriced_extra = (hour and rates.cache_write_1h is None) or (billing.searches and rates.per_search is None)
    lower_bound = bool(rates.lower_bound or maybe_long or unpriced_extra or billing.incomplete)
    maybe_cheaper = billing.cache_unknown and rates.cache_read is not None and rates.cache_read < (rates.input or 0)
    if lower_bound and maybe_cheaper:  # only with all of the prompt cached is it a bound
        rates = replace(rates, input=rates.cache_read)
    buckets = (
        (attr.COST_INPUT, usage.input, rates.input),
        (attr.COST_OUTPUT, usage.output, rates.output),
        (attr.COST_CACHE_READ, usage.cache_read, rates.cache_read),
        (attr.COST_CACHE_WRITE, usage.cache_write - hour, rates.cache_write),
        (attr.COST_CACHE_WRITE, hour, rates.cache_write if rates.cache_write_1h is None else rates.cache_write_1h),
    )
    if all(rate is None for _, _, rate in buckets) and not rates.per_request:
        return None
    parts: dict[str, float] = {}
    for name, tokens, rate in buckets:
        if tokens:
            if rate is None:
                return None
            parts[name] = round(parts.get(name, 0) + tokens * rate / 1e6, 12)
    fees = calls * rates.per_request + billing.searches * (rates.per_search or 0)
    usd = round(sum(parts.values()) + fees, 12)
    return Estimate(usd, parts, _savings(usage, rates, parts), lower_bound, maybe_cheaper and not lower_bound)


def cost_attributes(
    usage: Usage | None, rates: Rates, billed_usd: float | None = None, calls: int = 1, billing: Billing = STANDARD
) -> dict[str, AttributeValue]:
    """A span's cost. A charge that the provider states wins over `rates`, which then only split it into parts."""
    found = usage and estimate(usage, rates, calls, billing)
    if billed_usd is not None:
        status = "lower_bound" if billing.incomplete else "billed"
        stated: dict[str, AttributeValue] = {attr.COST_STATUS: status, attr.COST_SOURCE: "provider"}
        if found and found.usd:
            stated |= {name: round(usd * billed_usd / found.usd, 12) for name, usd in found.parts.items()}
            stated |= found.savings
        return stated | {attr.COST: billed_usd}
    source = {attr.COST_SOURCE: rates.source} if found and rates.source else {}
    if rates.included:
        return {attr.COST_STATUS: "included", **source, **({attr.LIST_COST: found.usd} if found else {})}
    if not found:
        return {attr.COST_STATUS: "unknown"}
    status = "lower_bound" if found.lower_bound else "upper_bound" if found.upper_bound else "estimated"
    return {attr.COST_STATUS: status, **source, attr.COST: found.usd, **found.parts, **found.savings}


def _savings(usage: Usage, rates: Rates, parts: dict[str, float]) -> dict[str, float]:
    """Against the same call without a cache: what reading saved, less what writing cost extra."""
    if rates.input is None:
        return {}
    saved = max(0.0, usage.cache_read * rates.input / 1e6 - parts.get(attr.COST_CACHE_READ, 0))
    premium = round(max(0.0, parts.get(attr.COST_CACHE_WRITE, 0) - usage.cache_write * rates.input / 1e6), 12)
    net = {attr.CACHE_SAVINGS: round(saved - premium, 12)} if usage.cache_read or premium else {}
    return net | ({attr.CACHE_PREMIUM: premium} if premium else {})
