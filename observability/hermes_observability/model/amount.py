"""Dollars that may be unknown, or known only as a bound, and that stay so through every sum."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from hermes_observability._util.units import money


@dataclass(frozen=True, slots=True)
class Amount:
    """Dollars, with what is not known about them. `str` gives "$1.20", "$1.20+", "≤$1.20", "$1.20±" or "unknown".

    `Amount(None)` is unknown, and a sum that has an unknown part is a lower bound. It is no number on purpose: it has
    no order, and `usd` may be None, so a report cannot take the unknown for zero without saying so.
    """

    usd: float | None
    may_be_more: bool = False
    may_be_less: bool = False

    @classmethod
    def sum(cls, amounts: Iterable[Amount]) -> Amount:
        """Zero if there are none, and unknown if all are."""
        parts = list(amounts)
        known = [part.usd for part in parts if part.usd is not None]
        if parts and not known:
            return cls(None)
        more = len(known) < len(parts) or any(part.may_be_more for part in parts)
        return cls(round(sum(known, 0.0), 9), more, any(part.may_be_less for part in parts))

    def __add__(self, other: Amount) -> Amount:
        return Amount.sum((self, other))

    def __sub__(self, other: Amount) -> Amount:
        """Unknown if either is. Taking away a lower bound leaves an upper bound."""
        if self.usd is None or other.usd is None:
            return Amount(None)
        more, less = self.may_be_more or other.may_be_less, self.may_be_less or other.may_be_more
        return Amount(round(self.usd - other.usd, 9), more, less)

    def __mul__(self, factor: float) -> Amount:
        """A share or a multiple. The factor is not negative."""
        return self if self.usd is None else replace(self, usd=self.usd * factor)

    def __str__(self) -> str:
        if self.usd is None:
            return "unknown"
        if self.may_be_less:
            return f"{money(self.usd)}±" if self.may_be_more else f"≤{money(self.usd)}"
        return money(self.usd) + "+" * self.may_be_more

    @property
    def exact(self) -> bool:
        return self.usd is not None and not (self.may_be_more or self.may_be_less)

    @property
    def known_usd(self) -> float:
        """The part that is known, to sort by and to draw. Never print it."""
        return self.usd or 0.0

    def json(self, name: str) -> dict[str, float | str | None]:
        """`NAME_usd`, which is null if unknown, and `NAME_bound`: null, "at_least", "at_most" or "approximate"."""
        bound = {(True, False): "at_least", (False, True): "at_most", (True, True): "approximate"}
        return {f"{name}_usd": self.usd, f"{name}_bound": bound.get((self.may_be_more, self.may_be_less))}
