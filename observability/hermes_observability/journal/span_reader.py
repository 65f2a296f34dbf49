"""Reading spans back."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.kinds import read_kind
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Attributes, Content, Origin, Outcome, Span

_SPANS = """SELECT spans.id, trace_id, span_id, parent_id, root_id, spans.kind, name, spans.start_ns, spans.end_ns,
  spans.outcome, attributes, shared, directory, resource, turns.process, session_id, content
  FROM spans JOIN turns ON turns.id = spans.turn LEFT JOIN processes ON processes.id = turns.process"""
_MASKED = "WHERE spans.id IN maskings AND spans.end_ns >= ? AND spans.end_ns < ? ORDER BY spans.end_ns DESC LIMIT ?"


class SpanReader:
    """A reader of spans. Keep one for many: it unpacks a history once, however many requests repeat it.

    A row that cannot be read, such as one of a kind that this version does not know, is left out.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._content = ContentReader()
        #: The ids of the rows that were left out.
        self.unreadable: set[int] = set()

    def of_turn(self, root_id: str, *, content: bool = False) -> list[Span]:
        """Open spans too, in order of their start."""
        clause = "WHERE root_id = ? ORDER BY spans.start_ns, spans.kind != 'turn', spans.id"
        with self._journal.read() as connection:
            return [span for _, span in self.select(connection, clause, (root_id,), content=content)]

    def one(self, root_id: str, span_id: str) -> Span | None:
        """With its content."""
        with self._journal.read() as connection:
            found = list(self.select(connection, "WHERE root_id = ? AND span_id = ?", (root_id, span_id), content=True))
        return found[0][1] if found else None

    def any_of_turn(self, root_id: str) -> Span | None:
        """Without content: the turn's own span, or else another, which has the attributes that they share."""
        clause = "WHERE root_id = ? ORDER BY span_id != root_id LIMIT 2"
        with self._journal.read() as connection:
            return next((span for _, span in self.select(connection, clause, (root_id,), content=False)), None)

    def masked(self, since_ns: int, until_ns: int, limit: int) -> list[Span]:
        """Without content: the spans in which a secret was masked, the newest first. A limit of -1 gives all."""
        with self._journal.read() as connection:
            return [span for _, span in self.select(connection, _MASKED, (since_ns, until_ns, limit), content=False)]

    def select(
        self, connection: sqlite3.Connection, clause: str, parameters: Sequence[object], *, content: bool
    ) -> Iterator[tuple[int, Span]]:
        """The row id and the span, for a clause over `spans` and `turns`. Content is unpacked as you go."""
        return ((row, span) for row, span in self.rows(connection, clause, parameters, content=content) if span)

    def rows(
        self, connection: sqlite3.Connection, clause: str, parameters: Sequence[object], *, content: bool
    ) -> Iterator[tuple[int, Span | None]]:
        """As `select`, with None for each row that cannot be read."""
        for row in connection.execute(f"{_SPANS} {clause}", parameters).fetchall():
            try:
                span = self._span(connection, row, content)
            except (ValueError, TypeError):
                span = None
                self.unreadable.add(row[0])
            yield row[0], span

    def let_go(self) -> None:
        self._content.clear()

    def _span(self, connection: sqlite3.Connection, row: tuple[Any, ...], with_content: bool) -> Span:
        _, trace, span, parent, root, kind, name, start, end, outcome, own, shared, *process, session, refs = row
        if not (isinstance(start, int) and isinstance(end, int | None) and isinstance(name, str)):
            raise TypeError("A column holds a value of the wrong type.")
        attributes, content = {**_shared(shared), **json.loads(own)}, Content()
        if refs and with_content:
            try:
                content = self._content.read(connection, session, refs)
            except DAMAGED:
                attributes[attr.DROPPED] = "unreadable"
        origin, ending = _origin(*process), outcome and Outcome(outcome)
        kind = read_kind(kind, attributes)
        return Span(trace, span, parent, root, kind, name, start, end, ending, attributes, content, origin)


@lru_cache(maxsize=64)
def _shared(text: str) -> Attributes:
    attributes: Attributes = json.loads(text)
    return attributes


@lru_cache(maxsize=64)
def _origin(directory: str | None, resource: str | None, process: str | None) -> Origin:
    return Origin(json.loads(directory) if directory else "", json.loads(resource or "{}"), process or "")
