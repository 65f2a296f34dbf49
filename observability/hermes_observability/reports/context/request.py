"""Splits one model call's prompt tokens and their cost among the pieces of its request."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from hermes_observability._util.prefix import common_prefix
from hermes_observability.hermes.toolsets import Toolsets
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Message, Span, Usage
from hermes_observability.reports.context import pieces
from hermes_observability.reports.context.pieces import Piece, Sized

#: Against the price of an uncached prompt token. They stand in where a call has a cost but not its parts.
_USUAL_RATIOS = {attr.COST_INPUT: 1.0, attr.COST_CACHE_READ: 0.1, attr.COST_CACHE_WRITE: 1.25, attr.COST_OUTPUT: 5.0}

# Beyond this factor either way, a count is not that of the new messages: something else changed too.
_LEAST_FACTOR = 0.35

Amounts = dict[Piece, float]


class TokenPrices(NamedTuple):
    """What one prompt token of a call cost, in dollars."""

    cache_read: float = 0.0
    cache_write: float = 0.0
    uncached: float = 0.0

    def of(self, usage: Usage) -> float:
        return usage.cache_read * self.cache_read + usage.cache_write * self.cache_write + usage.input * self.uncached

    def of_first(self, tokens: float, usage: Usage) -> float:
        """The cost of the start of a prompt. A cache serves the start, and takes in what follows."""
        read, cached = min(tokens, usage.cache_read), min(tokens, usage.cache_read + usage.cache_write)
        return read * self.cache_read + (cached - read) * self.cache_write + (tokens - cached) * self.uncached


def token_prices(usage: Usage, cost_usd: float | None, parts: Mapping[str, object]) -> TokenPrices:
    """From a call's cost and its `hermes.cost.*` parts. A kind of token that it did not use gets the usual ratio."""
    counts = dict(zip(_USUAL_RATIOS, (usage.input, usage.cache_read, usage.cache_write, usage.output), strict=True))
    paid = {name: usd / count for name, count in counts.items() if count and isinstance(usd := parts.get(name), float)}
    weighted = sum(counts[name] * ratio for name, ratio in _USUAL_RATIOS.items())
    base = next((rate / _USUAL_RATIOS[name] for name, rate in paid.items()), (cost_usd or 0) / (weighted or 1))
    uncached, read, write, _ = (paid.get(name, base * ratio) for name, ratio in _USUAL_RATIOS.items())
    return TokenPrices(read, write, uncached) if cost_usd else TokenPrices()


def prices_of(call: Span) -> TokenPrices:
    return token_prices(call.usage or Usage(), call.cost_usd, call.attributes)


class Measured(Message):
    """One message that stands for many, whose pieces are known already."""

    pieces: list[Sized]


class Measurer:
    """An estimator of the pieces of requests. It remembers those that many requests repeat."""

    def __init__(self, toolsets: Toolsets) -> None:
        self._toolsets = toolsets
        self._tools: dict[int, tuple[Sequence[Json], Amounts]] = {}
        self._system_pieces = lru_cache(maxsize=50)(pieces.system_pieces)

    def tools(self, definitions: Sequence[Json]) -> Amounts:
        if id(definitions) not in self._tools:  # the list is kept too, so that its id is not used again
            self._tools[id(definitions)] = definitions, pieces.tool_pieces(definitions, self._toolsets)
        return self._tools[id(definitions)][1]

    def message(self, message: Message, asked: Mapping[str, str]) -> list[Sized]:
        if "pieces" in message:
            return cast(Measured, message)["pieces"]
        text = message["content"] or ""
        if message["role"] != "system":
            return pieces.message_pieces(message, pieces.measure(text), asked)
        return self._system_pieces(text)


class AgentHistory:
    """One agent's latest messages with running totals, so that a call costs only what is new in it."""

    def __init__(self, measurer: Measurer) -> None:
        self._measurer = measurer
        self._messages: Sequence[Message] = ()
        self._asked: dict[str, str] = {}
        self._counts = [0]  # of pieces, up to each message
        # Before the first piece, and at the end of each: the position, and the tokens of each kind of piece so far.
        self._ends = [0.0]
        self._totals: list[Amounts] = [{}]
        self._pieces: list[Piece] = []

    @property
    def tokens(self) -> float:
        return self._ends[-1]

    def update(self, messages: Sequence[Message], total: float | None = None, reasoning: float = 0) -> None:
        """If the `total` is known, the new messages are given the tokens that the others leave of it.

        Up to `reasoning` tokens more than they seem to have are the last reply's reasoning, which is often hidden.
        """
        same = common_prefix(self._messages, messages)
        kept = self._counts[same]
        del self._counts[same + 1 :], self._ends[kept + 1 :], self._totals[kept + 1 :], self._pieces[kept:]
        new = []
        for message in messages[same:]:
            self._asked |= pieces.tools_asked(message)
            new.append(self._measurer.message(message, self._asked))
        said = sum(tokens for sized in new for piece, tokens in sized if piece.kind != "system")
        factor = 1.0
        if total is not None and said:
            left = (
                total - self.tokens - sum(tokens for sized in new for piece, tokens in sized if piece.kind == "system")
            )
            hidden = max(0.0, min(reasoning, left - said))
            if _LEAST_FACTOR <= (left - hidden) / said <= 1 / _LEAST_FACTOR:
                factor = (left - hidden) / said
                new[0] = [*new[0], (pieces.REASONING, hidden / factor)] if hidden else new[0]
        for sized in new:
            for piece, tokens in sized:
                self._append(piece, tokens if piece.kind == "system" else tokens * factor)
            self._counts.append(len(self._pieces))
        self._messages = messages

    def continues(self, messages: Sequence[Message]) -> bool:
        """Whether these begin with the same system prompt."""
        return bool(self._messages) and self._messages[0] == messages[0]

    def _append(self, piece: Piece, tokens: float) -> None:
        self._pieces.append(piece)
        self._ends.append(self._ends[-1] + tokens)
        self._totals.append({**self._totals[-1], piece: self._totals[-1].get(piece, 0) + tokens})

    def up_to(self, position: float) -> Amounts:
        """The tokens of each piece among the first `position` tokens."""
        whole = bisect_right(self._ends, max(position, 0)) - 1
        if whole == len(self._pieces):
            return self._totals[-1]
        totals, piece = self._totals[whole], self._pieces[whole]
        return {**totals, piece: totals.get(piece, 0) + max(position, 0) - self._ends[whole]}


class Split(NamedTuple):
    """One call's prompt. The tools' definitions are one block, which all requests with those tools share."""

    scale: float  # reported tokens for each estimated one
    tools_usd: float
    tokens: Amounts  # of the messages
    usd: Amounts


def split(usage: Usage, prices: TokenPrices, tools: float, history: AgentHistory, scale: float) -> Split:
    """The tools come first in a prompt, and so in its cache, then the messages."""
    whole = history.up_to(history.tokens)
    usd = {piece: tokens * scale * prices.uncached for piece, tokens in whole.items()}
    cached = (
        (usage.cache_read + usage.cache_write, prices.cache_write - prices.uncached),
        (usage.cache_read, prices.cache_read - prices.cache_write),
    )
    for end, difference in cached:
        if end and difference:
            for piece, tokens in history.up_to(end / scale - tools).items():
                usd[piece] += tokens * scale * difference
    tools_usd = prices.of_first(tools * scale, usage)
    return Split(scale, tools_usd, {piece: tokens * scale for piece, tokens in whole.items()}, usd)
