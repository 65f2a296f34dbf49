"""The secrets that were masked. The journal has only their kind and place."""

from __future__ import annotations

from dataclasses import dataclass

from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr


@dataclass(frozen=True, slots=True)
class Masking:
    """One secret that was masked: its kind, and where it stood."""

    time_ns: int
    kind: str
    place: str
    step: str
    span_id: str
    turn: str
    session: str


def maskings(journal: Journal, where: TurnFilter, limit: int = -1) -> list[Masking]:
    """Within the filter's times, the newest first. A limit of -1 gives all."""
    found = [
        Masking(span.end_ns or 0, kind, place, span.name, span.span_id, span.root_id, span.session_id)
        for span in SpanReader(journal).masked(*where.period, limit)
        for kind, _, place in (note.partition("@") for note in span.texts(attr.MASKED))
    ]
    return found if limit < 0 else found[:limit]
