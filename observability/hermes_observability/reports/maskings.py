"""The secrets that were masked. The journal has only their kind and place."""

from __future__ import annotations

from dataclasses import dataclass

from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader
from hermes_observability.model import attributes as attr


@dataclass(frozen=True, slots=True)
class Masking:
    time_ns: int
    kind: str
    place: str
    step: str
    span_id: str
    turn: str
    session: str


def maskings(journal: Journal, since_ns: int = 0, until_ns: int = 2**63 - 1, limit: int = -1) -> list[Masking]:
    """The newest first."""
    found = [
        Masking(span.end_ns or 0, kind, place, span.name, span.span_id, span.root_id, span.session_id)
        for span in SpanReader(journal).masked(since_ns, until_ns, limit)
        for kind, _, place in (note.partition("@") for note in span.texts(attr.MASKED))
    ]
    return found if limit < 0 else found[:limit]
