"""The turns that are running now, and whether they loop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_observability.journal.database import Journal
from hermes_observability.journal.fields import FieldReader
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.flags import Flag
from hermes_observability.model.spans import Kind
from hermes_observability.reports.filters import resolve
from hermes_observability.reports.flags.rules import loop_flag, steps_of, stored_actions
from hermes_observability.reports.turns import Turn, read_turns

_RECENT_CALLS = 100


@dataclass(frozen=True, slots=True)
class RunningTurn:
    """A turn that has not ended, in a process that is alive."""

    turn: Turn
    loop: Flag | None  # while one of its agents keeps repeating a call


def running_turns(journal: Journal) -> Iterator[RunningTurn]:
    with journal.read() as connection:
        for turn in read_turns(journal, list_turns(journal, resolve(journal, TurnFilter(outcome="running")))):
            spans = SpanReader(journal).of_turn(turn.id)
            running = {span.id for span in spans if span.end_ns is None}
            recent = [span for span in spans if span.kind is Kind.TOOL and span.parent_id in running][-_RECENT_CALLS:]
            steps = steps_of(recent, stored_actions(recent, FieldReader(connection).field))
            yield RunningTurn(turn, loop_flag(steps, current=True))
