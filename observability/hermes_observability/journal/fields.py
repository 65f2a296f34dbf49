"""The content of a turn's spans, a field at a time. Unpacking every request would take seconds in a long turn."""

from __future__ import annotations

import json
import sqlite3

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.model.spans import Json, Span

_REFERENCES = """SELECT json_group_object(span_id, json(content)) FROM spans JOIN turns ON turns.id = turn
  WHERE root_id = ? AND json_valid(content)"""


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
