"""What a model call cost, and how well that is known."""

from dataclasses import dataclass

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import AttributeValue, Usage


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars for a million tokens. None where there is no price."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    per_request: float = 0.0  # dollars
    included: bool = False  # in a subscription


def cost_attributes(
    usage: Usage | None, rates: Rates, billed_usd: float | None = None, calls: int = 1
) -> dict[str, AttributeValue]:
    """The provider's own figure wins. A call that is only partly priced has no cost at all."""
    savings: dict[str, AttributeValue] = {}
    if usage and usage.cache_read and rates.input is not None and rates.cache_read is not None:
        savings[attr.CACHE_SAVINGS] = _dollars(usage.cache_read, max(0.0, rates.input - rates.cache_read))
    if billed_usd is not None:
        return {attr.COST_STATUS: "billed", attr.COST: billed_usd, **savings}
    if rates.included:
        return {attr.COST_STATUS: "included"}
    if usage is None or rates == Rates():
        return {attr.COST_STATUS: "unknown"}
    buckets = {
        attr.COST_INPUT: (usage.input, rates.input),
        attr.COST_OUTPUT: (usage.output, rates.output),
        attr.COST_CACHE_READ: (usage.cache_read, rates.cache_read),
        attr.COST_CACHE_WRITE: (usage.cache_write, rates.cache_write),
    }
    if any(tokens and rate is None for tokens, rate in buckets.values()):
        return {attr.COST_STATUS: "unknown"}
    parts = {name: _dollars(tokens, rate or 0) for name, (tokens, rate) in buckets.items() if tokens}
    total = round(sum(parts.values()) + calls * rates.per_request, 12)
    return {attr.COST_STATUS: "estimated", attr.COST: total, **parts, **savings}


def _dollars(tokens: int, rate: float) -> float:
    return round(tokens * rate / 1e6, 12)
