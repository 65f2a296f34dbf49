"""Spans with only a part of their content. Requests and results can run to megabytes."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import TurnRow
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.spans import Json, Span

_REFERENCES = """SELECT json_group_object(span_id, json(content)) FROM spans JOIN turns ON turns.id = turn
  WHERE root_id = ? AND json_valid(content)"""
_BRIEF = """SELECT spans.id, json_remove(content, '$.messages', '$.tools', '$.parameters', '$.reply',
  CASE WHEN spans.outcome = 'ok' AND spans.kind != 'turn' THEN '$.output' ELSE '$.reply' END)
  FROM spans WHERE {} AND json_valid(content)"""


class FieldReader:
    """A reader of single fields of spans' content, within one snapshot."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._reader = connection, ContentReader()
        self._turns: dict[str, dict[str, dict[str, Json]]] = {}

    def field(self, span: Span, name: str) -> Json:
        """None where there is none, or it is damaged."""
        if span.root_id not in self._turns:
            self._turns[span.root_id] = json.loads(self._connection.execute(_REFERENCES, (span.root_id,)).fetchone()[0])
        reference = self._turns[span.root_id].get(span.span_id, {}).get(name, [None])
        if isinstance(reference, list):  # short values are stored in place
            return reference[0]
        try:
            return self._reader.read(self._connection, span.session_id, json.dumps({name: reference})).get(name)
        except DAMAGED:
            return None


def outline(journal: Journal, turn: TurnRow, reader: SpanReader | None = None) -> list[Span]:
    """In order of their start, with `input` and `error`; `output` only on the turn and on what is not ok."""
    return [span for _, span in _outlined(journal, reader or SpanReader(journal), "spans.turn = ?", turn.id)]


def outline_rows(journal: Journal, rows: Collection[int]) -> dict[int, Span]:
    """As `outline`, by the ids of their rows."""
    condition = "spans.id IN (SELECT value FROM json_each(?))"
    return dict(_outlined(journal, SpanReader(journal), condition, dumps(list(rows))))


def _outlined(journal: Journal, reader: SpanReader, condition: str, parameter: object) -> Iterator[tuple[int, Span]]:
    content, clause = ContentReader(), f"WHERE {condition} ORDER BY spans.start_ns, spans.kind != 'turn', spans.id"
    with journal.read() as connection:
        references = dict(connection.execute(_BRIEF.format(condition), (parameter,)))
        for row, span in reader.select(connection, clause, (parameter,), content=False):
            with suppress(*DAMAGED):  # it has no content, or reading it in full says that it is unreadable
                span = replace(span, content=content.read(connection, span.session_id, references[row]))
            yield row, span
