"""Follows journals, and gives each step as it happens."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hermes_observability.journal.changes import SpanCursor, SpanRow, turns_among
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.fields import outline_rows
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.costs import Spend
from hermes_observability.reports.filters import resolve
from hermes_observability.reports.traces import span_json
from hermes_observability.reports.turns import Turn, read_turns

_POLL_SECONDS = 0.2
_QUICK_NS = 400_000_000  # a step that ends within this is given once, at its end
_TURNS_HELD = 2000  # that do not pass the filters, and still may


@dataclass(frozen=True, slots=True)
class Step:
    """A span that has just ended, or that is taking a while, with its turn as it stands."""

    turn: Turn
    span: Span  # with its input and its error, but no request, reply or result

    @property
    def event(self) -> str:
        """Either "start" or "end"."""
        return "start" if self.span.end_ns is None else "end"

    @property
    def at_ns(self) -> int:
        return self.span.end_ns or self.span.start_ns

    @property
    def spend(self) -> Spend:
        """Of a model call that has ended, or of the whole turn at its end."""
        return self.turn.spend if self.span.kind is Kind.TURN and self.span.end_ns else spend_of([self.span])

    def json(self) -> dict[str, object]:
        """As `hermes trace tail --json` prints it."""
        spend = self.spend
        return {
            "event": self.event,
            "turn": self.turn.id,
            "profile": self.turn.profile,
            "session_id": self.turn.session_id,
            **span_json(self.span, self.turn.start.tzinfo),
            "input": self.span.content.get("input"),
            "tokens": spend.tokens if spend.calls else None,
            "cost_usd": spend.cost_usd if spend.calls else None,
        }


class Tail:
    """The steps of one journal from now on, or with the filter `since` from then on.

    A turn may pass the filters only late, as when it fails. Its earlier steps are then given too.
    """

    def __init__(self, journal: Journal, where: TurnFilter) -> None:
        self._journal, self._where = journal, where
        self._announced: set[int] = set()  # open rows
        self._held: dict[int, set[int]] = {}  # rows by turn, the turn that was quiet longest first
        self._changes, self._opening = SpanCursor(), 0
        try:
            self._opening = journal.opening()
            self._changes = SpanCursor.starting(journal, where.since_ns)
        except JournalError as error:
            if error.reason != "missing":
                raise

    @property
    def behind(self) -> bool:
        return self._changes.behind

    def poll(self) -> list[Step]:
        try:
            if (opening := self._journal.opening()) != self._opening:
                self._opening, self._changes, self._announced, self._held = opening, SpanCursor(), set(), {}
            with self._journal.read():
                return self._steps(self._due(self._changes.read(self._journal)))
        except JournalError as error:
            if error.reason not in ("missing", "locked"):
                raise
        return []

    def _due(self, rows: list[SpanRow]) -> list[SpanRow]:
        earlier, began_by = self._announced, time.time_ns() - _QUICK_NS
        self._announced = {row.id for row in rows if row.is_open and (row.id in earlier or row.start_ns <= began_by)}
        return [row for row in rows if not row.is_open or (row.id in self._announced and row.id not in earlier)]

    def _steps(self, due: list[SpanRow]) -> list[Step]:
        if not due:
            return []
        journal = self._journal
        for row in due:
            self._held[row.turn] = self._held.pop(row.turn, set())
            self._held[row.turn].add(row.id)
        passing = turns_among(journal, {row.turn for row in due}, resolve(journal, self._where))
        spans = outline_rows(journal, [row for turn in passing for row in self._held.pop(turn.id)])
        for turn in list(self._held)[:-_TURNS_HELD]:
            del self._held[turn]
        turns = {turn.id: turn for turn in read_turns(journal, passing)}
        return sorted(filter(self._is_news, (Step(turns[span.root_id], span) for span in spans.values())), key=_order)

    def _is_news(self, step: Step) -> bool:
        """What a dead process left open is not running, and history that is being imported is not happening."""
        if step.event == "start":
            return not step.turn.abandoned
        return self._where.since_ns is not None or not step.span.attributes.get(attr.IMPORTED)


def follow(tails: Iterable[Tail]) -> Iterator[Step]:
    """It never ends, and sleeps while nothing happens."""
    tails = list(tails)
    while True:
        yield from sorted((step for tail in tails for step in tail.poll()), key=_order)
        if not any(tail.behind for tail in tails):
            time.sleep(_POLL_SECONDS)


def _order(step: Step) -> tuple[int, int]:
    """At one instant, a turn starts before its steps and ends after them."""
    return step.at_ns, (step.span.kind is Kind.TURN) * (-1 if step.event == "start" else 1)
