"""The turns that are running now, and whether they loop."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hermes_observability.journal.database import Journal
from hermes_observability.journal.fields import Recorded
from hermes_observability.journal.queries import SpanReader, TurnFilter, list_turns
from hermes_observability.model.error_kinds import fold
from hermes_observability.model.spans import Kind, Span
from hermes_observability.reports.filters import resolve
from hermes_observability.reports.findings import Field, grouped, tool_name
from hermes_observability.reports.turns import Turn, read_turns

LOOP_CALLS = 5
_RECENT_CALLS = 20
_COMPARED_CHARS = 2000
_POLLING_TOOLS = ("process",)  # asking again is what it is for


@dataclass(frozen=True, slots=True)
class RunningTurn:
    """A turn that has not ended, in a process that is alive."""

    turn: Turn
    #: The calls of a tool that one of its agents keeps repeating; none if it does not loop.
    loop: Sequence[Span]


def running_turns(journal: Journal) -> Iterator[RunningTurn]:
    with journal.read() as connection:
        for turn in read_turns(journal, list_turns(journal, resolve(journal, TurnFilter(outcome="running")))):
            yield RunningTurn(turn, _loop(SpanReader(journal).of_turn(turn.id), Recorded(connection).field))


def _loop(spans: Sequence[Span], field: Field) -> Sequence[Span]:
    """Among a running agent's latest tool calls, those with equal arguments and, but for numbers, equal results."""

    def likeness(call: Span) -> tuple[str, str, str]:
        result = fold(str(field(call, "output"))[:_COMPARED_CHARS])
        return tool_name(call), json.dumps(field(call, "input"), sort_keys=True), result

    running = {span.id for span in spans if span.end_ns is None}
    ended = (span for span in spans if span.kind is Kind.TOOL and span.outcome and span.parent_id in running)
    alike: list[Span] = []
    for calls in grouped(ended, lambda call: call.parent_id).values():
        known = (call for call in calls[-_RECENT_CALLS:] if field(call, "input") is not None)
        groups = grouped((call for call in known if tool_name(call) not in _POLLING_TOOLS), likeness)
        alike = max([alike, *groups.values()], key=len)
    return alike if len(alike) >= LOOP_CALLS else ()
