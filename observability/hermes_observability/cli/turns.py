"""A turn as `list`, `show` and `demo` read it, and as their JSON gives it."""

from __future__ import annotations

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hermes_observability.cli.screen import iso_time
from hermes_observability.host.state import first_session
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outline import outline
from hermes_observability.journal.queries import Turn, TurnFilter, find_turn, list_turns, trace_links
from hermes_observability.journal.recovery import abandoned_turns
from hermes_observability.model import attributes as attr
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Attributes, Kind, Span

PHASES = {
    "model": attr.TIME_MODEL,
    "tools": attr.TIME_TOOLS,
    "retry_wait": attr.TIME_RETRY_WAIT,
    "approval": attr.TIME_APPROVAL,
    "other": attr.TIME_OTHER,
}


def typed_text(typed: str) -> str:
    """For an option that goes into a query."""
    if not typed.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return typed.strip().encode(errors="replace").decode()


def recorded_session(journal: Journal, home: Path, typed: str | None) -> str | None:
    """Hermes shows a compressed session under its new id, but its turns are kept under the first."""
    if typed is None or list_turns(journal, TurnFilter(session=typed), limit=1):
        return typed
    return first_session(home, typed)


@dataclass(frozen=True)
class Trace:
    turn: Turn
    spans: Sequence[Span]
    links: Mapping[str, str]
    abandoned: bool  # the process that had its open spans is dead
    now_ns: int  # how far open spans are drawn

    def so_far(self, span: Span) -> Span:
        return span if span.end_ns is not None else replace(span, end_ns=max(self.now_ns, span.start_ns))

    def totals(self, agent: Span) -> Attributes:
        """Unlike those stored on the span, these cover steps that ended after it, or have not yet."""
        return summarise(self.so_far(agent), map(self.so_far, self.spans))

    def phases(self) -> dict[str, float]:
        root = next((span for span in self.spans if span.kind is Kind.TURN), None)
        totals = self.totals(root) if root else {}
        return {name: value for name, key in PHASES.items() if isinstance(value := totals.get(key), float)}


def read_trace(journal: Journal, typed: str) -> Trace:
    with journal.read():
        turn = find_turn(journal, typed)
        spans, links = outline(journal, turn), trace_links(journal, turn)
        is_open = any(span.end_ns is None for span in spans)
        abandoned = is_open and any(root_id == turn.root_id for root_id, _ in abandoned_turns(journal))
    last_ns = max(span.end_ns or span.start_ns for span in spans)
    return Trace(turn, spans, links, abandoned, last_ns if abandoned else time.time_ns())


def turn_json(turn: Turn) -> dict[str, object]:
    rest = {name: value for name, value in asdict(turn).items() if name not in ("id", "root_id", "start_ns", "end_ns")}
    return {"id": turn.root_id, **_times(turn.start_ns, turn.end_ns), **rest, "outcome": turn.outcome or "running"}


def span_json(span: Span) -> dict[str, object]:
    return {
        "id": span.span_id,
        "parent_id": span.parent_id,
        "kind": span.kind,
        "name": span.name,
        **_times(span.start_ns, span.end_ns),
        "outcome": span.outcome or "running",
        "error": span.content.get("error"),
        "attributes": dict(span.attributes),
    }


def trace_json(trace: Trace) -> dict[str, object]:
    return {
        "turn": turn_json(trace.turn),
        "time": trace.phases(),
        "links": dict(trace.links),
        "abandoned": trace.abandoned,
        "spans": [span_json(span) for span in trace.spans],
    }


def _times(start_ns: int, end_ns: int | None) -> dict[str, object]:
    seconds = None if end_ns is None else round((end_ns - start_ns) / 1e9, 6)
    return {"start": iso_time(start_ns), "end": iso_time(end_ns), "seconds": seconds}
