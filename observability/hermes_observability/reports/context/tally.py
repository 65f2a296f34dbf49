"""Adds up the pieces of one scope's requests."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from hermes_observability.journal.queries import TurnRow
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Rates
from hermes_observability.model.spans import Json, Span, Usage
from hermes_observability.model.tokens import apportion
from hermes_observability.reports.cache import (
    MissCause,
    lost_tokens,
    miss_cause,
    reusable_tokens,
    seconds_between,
    spoils_cache,
)
from hermes_observability.reports.context.calibration import Calibrator
from hermes_observability.reports.context.pieces import FIXED_NOT_CAPTURED, NOT_CAPTURED, NOT_IN_HISTORY, Piece
from hermes_observability.reports.context.prompt_changes import PromptChange, prompt_change
from hermes_observability.reports.context.report import CallParts
from hermes_observability.reports.context.request import Amounts, prices_of, split
from hermes_observability.reports.findings import model_name

HOUR_CACHE_SECONDS = 3600
_HOUR_CACHE_EXTRA = 2 / 1.25 - 1  # Anthropic's price of a write for an hour, over that for five minutes


def _amounts() -> defaultdict[Piece, float]:
    return defaultdict(float)


@dataclass
class Misses:
    """The cache misses that had one cause."""

    example: str  # the newest turn with one
    count: float = 0
    tokens: float = 0
    usd: float = 0  # paid for them above the price of reading the cache
    turns: set[str] = field(default_factory=set)
    changes: list[PromptChange] = field(default_factory=list)  # one for each that was read, if a change was the cause


@dataclass(frozen=True)
class Offer:
    """What a scope's newest request held, in tokens of each piece."""

    turn: TurnRow
    job_id: str | None
    definitions: Sequence[Json]
    tokens: Amounts
    model: str
    provider: str
    recorded: bool  # if not, it was rebuilt for an imported turn


@dataclass
class TokenTally:
    """Each turn counts by its weight: the number of turns like it that it stands for."""

    turns: int = 0  # that were read
    prompt_tokens: float = 0
    cost_usd: float = 0  # with the replies
    tokens: defaultdict[Piece, float] = field(default_factory=_amounts)
    usd: defaultdict[Piece, float] = field(default_factory=_amounts)
    offer: Offer | None = None
    #: The turn in which each piece was largest, and its tokens there.
    largest: dict[Piece, tuple[float, str]] = field(default_factory=dict)
    turns_with: Counter[Piece] = field(default_factory=Counter)
    misses: dict[MissCause, Misses] = field(default_factory=dict)
    #: Of Claude's cache: the expiries that an hour would have prevented, and what the other writes would cost more.
    soon_expired: Misses | None = None
    hour_cache_extra_usd: float = 0
    #: Calls that began like the one a moment before, and of which no cache served or took in anything.
    uncached: Misses | None = None
    imported_turns: int = 0

    def scale(self, factor: float, usd_factor: float) -> None:
        """Bring an estimate from a sample into line with the scope's known totals."""
        for piece in self.tokens:
            self.tokens[piece] *= factor
            self.usd[piece] *= usd_factor
        self.hour_cache_extra_usd *= usd_factor
        for misses in filter(None, [*self.misses.values(), self.soon_expired, self.uncached]):
            misses.count, misses.tokens = misses.count * factor, misses.tokens * factor
            misses.usd *= usd_factor


class TurnCounter:
    """A counter of one turn into a tally. Recorded turns must come oldest first, and imported ones after them."""

    def __init__(
        self,
        tally: TokenTally,
        turn: TurnRow,
        weight: float,
        calibrator: Calibrator,
        rates: Callable[[Span], Rates],
        by_call: list[CallParts] | None = None,
    ) -> None:
        """`by_call`, if given, gets an item for each call."""
        self._rates, self._by_call = rates, by_call
        self._tally, self._turn, self._weight, self._calibrator = tally, turn, weight, calibrator
        self._tokens, self._usd = _amounts(), _amounts()

    def add(self, calls: Iterable[Span], previous: Callable[[Span], Span | None], *, imported: bool) -> None:
        """`previous` gives the call before the turn's first, which it is given."""
        tally, last = self._tally, dict[str | None, Span]()
        for call in calls:
            usage = call.usage or Usage()
            tokens = self._add_call(call, usage, imported=imported)
            for piece, count in tokens.items():
                self._tokens[piece] += count
            if self._by_call is not None:
                self._by_call.append(CallParts(call.span_id, usage.prompt, apportion(usage.prompt, _by_kind(tokens))))
            may_have_missed = not imported and usage.cache_read < usage.prompt / 2
            if may_have_missed and (before := last.get(call.parent_id) or (self._is_main(call) and previous(call))):
                self._add_miss(before, call, usage)
            if _has_short_cache(call):
                tally.hour_cache_extra_usd += usage.cache_write * self._hour_extra(call)
            last[call.parent_id] = call
        tally.turns, tally.imported_turns = tally.turns + 1, tally.imported_turns + imported
        tally.turns_with.update(self._tokens.keys())
        for piece, count in self._tokens.items():
            tally.tokens[piece] += count * self._weight
            tally.usd[piece] += self._usd[piece] * self._weight
            tally.largest[piece] = max(tally.largest.get(piece, (0, "")), (count, self._turn.root_id))

    def _add_call(self, call: Span, usage: Usage, *, imported: bool) -> Amounts:
        """Counts the call's cost, and gives its tokens."""
        tally, prices, calls = self._tally, prices_of(call), call.count(attr.CALL_COUNT) or 1
        tally.prompt_tokens += usage.prompt * self._weight
        tally.cost_usd += (call.cost_usd or 0) * self._weight
        if not call.content.get("messages"):
            fixed = min(call.count(attr.FIXED_TOKENS), usage.prompt)
            rest_piece, fixed_usd = NOT_IN_HISTORY if imported else NOT_CAPTURED, prices.of_first(fixed, usage)
            self._usd[FIXED_NOT_CAPTURED] += fixed_usd
            self._usd[rest_piece] += prices.of(usage) - fixed_usd
            return {FIXED_NOT_CAPTURED: fixed, rest_piece: usage.prompt - fixed}
        history, definitions = self._calibrator.history(call, exact=not imported), call.content.get("tools", ())
        tools = self._calibrator.measurer.tools(definitions)
        size = sum(tools.values())
        # A rebuilt request may lack something. That gets a piece of its own, with the tools at the start.
        rest = max(0.0, usage.prompt / calls - size - history.tokens) if imported else 0.0
        parts = split(usage, prices, size + rest, history, usage.prompt / (size + rest + history.tokens))
        tokens = dict(parts.tokens)
        for piece, estimate in [*tools.items(), *([(NOT_IN_HISTORY, rest)] if rest else [])]:
            tokens[piece] = estimate * parts.scale
            self._usd[piece] += parts.tools_usd * estimate / (size + rest or 1)
        for piece, usd in parts.usd.items():
            self._usd[piece] += usd
        is_newest = tally.offer is None or tally.offer.turn.start_ns < self._turn.start_ns
        if is_newest and self._is_main(call) and self._turn.kind != "background_review":
            each = {piece: count / calls for piece, count in tokens.items()}
            route = call.text(attr.REQUEST_MODEL) or "", call.text(attr.PROVIDER) or ""
            tally.offer = Offer(self._turn, call.text(attr.CRON_JOB_ID), definitions, each, *route, not imported)
        return tokens

    def _add_miss(self, before: Span, call: Span, usage: Usage) -> None:
        compressed = 0 < call.count(attr.MESSAGE_COUNT) < before.count(attr.MESSAGE_COUNT)
        lost, reusable = lost_tokens(before.usage or Usage(), usage), reusable_tokens(before, call)
        if compressed or not (lost or reusable):
            return
        tally, prices = self._tally, prices_of(call)
        cause = miss_cause(before, call, lambda span, name: span.content.get(name))
        paid = prices.cache_write if usage.cache_write else prices.uncached
        read = (prices_of(before) if model_name(before) == model_name(call) else prices).cache_read
        if not lost and not usage.cache_read and (rates := self._rates(call)).input:
            # No cached token was paid for, so only the price list tells whether one costs less.
            if rates.cache_read is None or rates.cache_read >= rates.input:
                return
            read = prices.uncached * rates.cache_read / rates.input
            if cause is MissCause.PROVIDER:
                tally.uncached = self._count(tally.uncached, reusable, paid - read)
        if spoils_cache(cause, call):
            lost = max(lost, reusable)
        if not lost:
            return
        tally.misses[cause] = self._count(tally.misses.get(cause), lost, paid - read)
        tally.misses[cause].changes += filter(None, [prompt_change(cause, before, call)])
        if cause is MissCause.EXPIRY and _has_short_cache(call) and seconds_between(before, call) < HOUR_CACHE_SECONDS:
            tally.soon_expired = self._count(tally.soon_expired, lost, paid - read)
            tally.hour_cache_extra_usd -= lost * self._hour_extra(call)

    def _count(self, misses: Misses | None, tokens: int, usd_a_token: float) -> Misses:
        misses = misses or Misses(self._turn.root_id)
        misses.count += self._weight
        misses.tokens += tokens * self._weight
        misses.usd += tokens * max(0.0, usd_a_token) * self._weight
        misses.turns.add(self._turn.root_id)
        misses.example = self._turn.root_id
        return misses

    def _hour_extra(self, call: Span) -> float:
        return prices_of(call).cache_write * _HOUR_CACHE_EXTRA * self._weight

    def _is_main(self, call: Span) -> bool:
        return call.parent_id == call.root_id


def _by_kind(tokens: Amounts) -> dict[str, float]:
    kinds = defaultdict[str, float](float)
    for piece, count in tokens.items():
        kinds[piece.kind] += count
    return kinds


def _has_short_cache(call: Span) -> bool:
    """Hermes's `prompt_caching.cache_ttl` acts on Claude models alone."""
    return "claude" in model_name(call).lower() and attr.CACHE_WRITE_TOKENS in call.attributes
