"""A turn with its spans."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import tzinfo
from functools import cached_property

from hermes_observability._util.times import times_json
from hermes_observability.journal.database import Journal
from hermes_observability.journal.fields import outline
from hermes_observability.journal.queries import NoSuchTurn, find_turn, trace_links
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.flags import Flag, flags_in
from hermes_observability.model.measurements import PHASES
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Attributes, Kind, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.costs import Spend
from hermes_observability.reports.turns import Turn, read_turns


@dataclass(frozen=True)
class Trace:
    """A turn and its spans, open ones too, in the order of their start."""

    turn: Turn
    spans: Sequence[Span]
    links: Mapping[str, str]  # the turn's address in each destination that has pages
    abandoned: bool  # the process that had its open spans is dead
    now_ns: int  # how long open spans have lasted
    unreadable: int = 0  # rows of the journal that are left out of `spans`

    @property
    def time(self) -> dict[str, float]:
        """The turn's seconds by phase: model, tools, retry_wait, approval and other."""
        return self.phases()

    @property
    def flags(self) -> list[Flag]:
        """The turn's flags, each with its reason and the ids of its steps."""
        return flags_in(self.spans)

    def phases(self) -> dict[str, float]:
        root = next((span for span in self.spans if span.kind is Kind.TURN), None)
        totals = self.totals(root) if root else {}
        return {name: value for name, key in PHASES.items() if isinstance(value := totals.get(key), float)}

    def so_far(self, span: Span) -> Span:
        """The span, ending now if it is still open."""
        return span if span.end_ns is not None else replace(span, end_ns=max(self.now_ns, span.start_ns))

    def totals(self, agent: Span) -> Attributes:
        """The `hermes.total` and `hermes.time` attributes. Those stored on the span miss steps that ended later."""
        return summarise(self.so_far(agent), map(self.so_far, self._subtree(agent)))

    def spend(self, span: Span) -> Spend:
        """The tokens and cost of the finished model calls at or below a span, however late they ended."""
        return spend_of(self.spans if span.kind is Kind.TURN else self._subtree(span))

    def json(self) -> dict[str, object]:
        """As `hermes trace show --json` prints it."""
        zone = self.turn.start.tzinfo
        return {
            "turn": self.turn.json(),
            "time": self.time,
            "flags": [asdict(flag) for flag in self.flags],
            "links": dict(self.links),
            "abandoned": self.abandoned,
            "unreadable_spans": self.unreadable,
            "spans": [span_json(span, zone) for span in self.spans],
        }

    @cached_property
    def _children(self) -> Mapping[str | None, list[Span]]:
        children = defaultdict(list)
        for span in self.spans:
            children[span.parent_id].append(span)
        return children

    def _subtree(self, top: Span) -> Iterator[Span]:
        yield top
        for child in self._children.get(top.span_id, ()):
            yield from self._subtree(child)


def read_trace(journal: Journal, typed: str, *, content: bool = False) -> Trace:
    """`typed` is `last` or the start of an id. Without `content`, spans hold only what `outline` gives them."""
    with journal.read():
        row = find_turn(journal, typed)
        (turn,) = read_turns(journal, [row])
        reader = SpanReader(journal)
        spans = reader.of_turn(turn.id, content=True) if content else outline(journal, row, reader)
        links = trace_links(journal, row)
    if not spans:
        raise NoSuchTurn(f"No span of the turn {turn.id} can be read.")
    last_ns = max(span.end_ns or span.start_ns for span in spans)
    now_ns = last_ns if turn.abandoned else time.time_ns()
    return Trace(turn, spans, links, turn.abandoned, now_ns, len(reader.unreadable))


def span_json(span: Span, zone: tzinfo | None = None) -> dict[str, object]:
    return {
        "id": span.id,
        "parent_id": span.parent_id,
        "kind": span.kind,
        "name": span.name,
        **times_json(span.start_ns, span.end_ns, span.seconds, zone),
        "outcome": span.outcome or "running",
        "error": span.error,
        "attributes": dict(span.attributes),
    }
