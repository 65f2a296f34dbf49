"""Sums of model calls: how many, their tokens and their cost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Kind, Span, Usage

#: The values of `hermes.cost.status` that come with a cost.
PRICED = ("estimated", "billed", "lower_bound", "upper_bound")


class Spend(NamedTuple):
    """Sums in which the unknown counts as nothing. Show them through the properties, which tell the two apart."""

    calls: int = 0
    failed_calls: int = 0
    priced_calls: int = 0
    included_calls: int = 0
    unpriced_calls: int = 0
    calls_without_usage: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    known_cost: float = 0.0
    known_savings: float = 0.0
    lower_bound_calls: int = 0  # of the priced ones: the provider may have charged more
    listed_calls: int = 0  # of the included ones: their list price is known
    known_list_cost: float = 0.0
    upper_bound_calls: int = 0  # of the priced ones: the provider may have charged less

    @property
    def tokens(self) -> int | None:
        return self.prompt_tokens + self.output_tokens or (None if self.calls else 0)

    @property
    def tokens_mark(self) -> str:
        """What follows a count of tokens: "+" if a call gave none."""
        return "+" * bool(self.tokens and self.calls_without_usage)

    @property
    def cache_hits(self) -> float | None:
        """The share of prompt tokens that were read from the cache."""
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else None

    @property
    def cache_hits_mark(self) -> str:
        """What follows that share: "±" if a call gave no tokens, "+" if one did not say how many were cached."""
        if not self.prompt_tokens:
            return ""
        return "±" if self.calls_without_usage else "+" * bool(self.upper_bound_calls)

    @property
    def cost_usd(self) -> float | None:
        """Of the calls that have a price."""
        return round(self.known_cost, 9) if self.priced_calls or not self.calls else None

    @property
    def cost(self) -> Amount:
        """What the calls cost. One that a subscription covered, or that failed before it was served, cost nothing."""
        if self.unpriced_calls and not self.priced_calls:
            return Amount(None)
        return Amount(round(self.known_cost, 9), self.is_lower_bound, bool(self.upper_bound_calls))

    @property
    def is_lower_bound(self) -> bool:
        """Whether the bill may be higher than `cost_usd`."""
        return bool(self.unpriced_calls or self.lower_bound_calls)

    @property
    def list_cost_usd(self) -> float | None:
        """What the calls under a subscription would have cost at list price. It is no part of `cost_usd`."""
        return round(self.known_list_cost, 9) if self.listed_calls else None

    @property
    def cache_savings_usd(self) -> float | None:
        """Net of the premium for writing to the cache, so it can be negative."""
        known = round(self.known_savings, 9) or (self.cost_usd is not None and not self.cache_read_tokens)
        return round(self.known_savings, 9) if known else None

    @property
    def cache_savings(self) -> Amount:
        """A call that is not fully known may have saved more, or lost by writing to the cache."""
        cached = self.cache_read_tokens or self.cache_write_tokens
        unsure = bool(self.calls_without_usage or self.upper_bound_calls or (cached and self.is_lower_bound))
        may_lose = bool(self.cache_write_tokens) or self.known_savings < 0
        return Amount(self.cache_savings_usd, unsure, unsure and may_lose)

    def figures(self) -> dict[str, int | float | None]:
        """For JSON and CSV."""
        known = self.tokens is not None
        return {
            "tokens": self.tokens,
            "cost_usd": self.cost_usd,
            "cache_savings_usd": self.cache_savings_usd,
            "calls": self.calls,
            "failed_calls": self.failed_calls,
            "unpriced_calls": self.unpriced_calls,
            "included_calls": self.included_calls,
            "calls_without_usage": self.calls_without_usage,
            "prompt_tokens": self.prompt_tokens if known else None,
            "output_tokens": self.output_tokens if known else None,
            "cache_read_tokens": self.cache_read_tokens if known else None,
            "cache_write_tokens": self.cache_write_tokens if known else None,
            "reasoning_tokens": self.reasoning_tokens if known else None,
            "lower_bound_calls": self.lower_bound_calls,
            "list_cost_usd": self.list_cost_usd,
            "upper_bound_calls": self.upper_bound_calls,
        }


def spend_of(spans: Iterable[Span]) -> Spend:
    """The sums of the finished model calls among these spans, by the same rules as the table `spend`."""
    return added(_of_call(span) for span in spans if span.kind is Kind.MODEL and span.outcome)


def _of_call(call: Span) -> Spend:
    calls, failed = call.count(attr.CALL_COUNT) or 1, int(bool(call.outcome and call.outcome.failed))
    status, usage = call.text(attr.COST_STATUS), call.usage or Usage()
    return Spend(
        calls=calls,
        failed_calls=failed,
        priced_calls=calls * (status in PRICED),
        included_calls=calls * (status == "included"),
        unpriced_calls=calls if status == "unknown" else 0 if status else calls - failed,
        calls_without_usage=0 if usage.prompt else calls - failed,
        prompt_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        reasoning_tokens=usage.reasoning,
        known_cost=call.cost_usd or 0.0,
        known_savings=call.number(attr.CACHE_SAVINGS) or 0.0,
        lower_bound_calls=calls * (status == "lower_bound"),
        listed_calls=calls * (attr.LIST_COST in call.attributes),
        known_list_cost=call.number(attr.LIST_COST) or 0.0,
        upper_bound_calls=calls * (status == "upper_bound"),
    )


def added(spends: Iterable[Spend]) -> Spend:
    return Spend(*map(sum, zip(*spends, strict=True)))
