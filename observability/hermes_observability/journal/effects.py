"""Which tool calls changed something."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Attributes, Content, Outcome

_LIST = "(SELECT value FROM json_each(?))"
_CALLS = """SELECT spans.id, turn, span_id, session_id, spans.start_ns, spans.outcome, attributes, content
  FROM spans CROSS JOIN turns ON turns.id = turn WHERE spans.kind = 'tool' AND spans.end_ns IS NOT NULL"""
_UNAPPROVED = f"SELECT turn, parent_id FROM spans WHERE turn IN {_LIST} AND kind = 'approval' AND outcome IS NOT 'ok'"


class ChangeCount(NamedTuple):
    """How many changes of one kind a call made. `turn` and `span` are rows."""

    turn: int
    span: int
    kind: str
    changes: int


class StoredCall(NamedTuple):
    """A tool call that has ended. `row` and `turn` are rows."""

    row: int
    turn: int
    span_id: str
    start_ns: int
    outcome: Outcome
    attributes: Attributes  # without those of its turn
    content: Content
    unapproved: bool  # it asked for an approval and got none


def counted_changes(journal: Journal, where: TurnFilter) -> list[ChangeCount]:
    """Those of the newest turn first."""
    condition, parameters = where.sql()
    query = f"""SELECT turn, span, changes.kind, count FROM turns CROSS JOIN changes ON turn = turns.id
      WHERE {condition} ORDER BY turns.start_ns DESC, span DESC"""
    with journal.read() as connection:
        return list(map(ChangeCount._make, connection.execute(query, parameters)))


def turns_with_unknown_changes(journal: Journal, where: TurnFilter, limit: int = -1) -> list[int]:
    """Their rows, the newest first."""
    condition, parameters = where.sql()
    row = "+id" if where.since_ns else "id"  # with the `+`, SQLite walks the period and not all the unknown turns
    query = f"""SELECT id FROM turns WHERE {row} IN (SELECT turn FROM unknown_changes) AND {condition}
      ORDER BY {row} DESC LIMIT :limit"""
    with journal.read() as connection:
        return [turn for (turn,) in connection.execute(query, parameters | {"limit": limit})]


def unjudged_calls(journal: Journal, turns: Collection[int]) -> Iterator[StoredCall]:
    """The calls of these turns that do not say what they changed."""
    return _calls(journal, f"""turn IN {_LIST} AND NOT instr(attributes, '"{attr.CHANGE_KINDS}":')""", turns)


def stored_calls(journal: Journal, rows: Collection[int]) -> Iterator[StoredCall]:
    return _calls(journal, f"spans.id IN {_LIST}", rows)


def store_changes(journal: Journal, turns: Collection[int], found: Iterable[ChangeCount]) -> None:
    """Keep what was found in the `unjudged_calls` of these turns."""
    query = "INSERT OR IGNORE INTO changes SELECT id, ?2, ?3, ?4 FROM turns WHERE id = ?1"
    with journal.write() as connection:
        connection.executemany(query, found)
        connection.execute(f"DELETE FROM unknown_changes WHERE turn IN {_LIST}", (dumps(list(turns)),))


def _calls(journal: Journal, condition: str, rows: Collection[int]) -> Iterator[StoredCall]:
    reader = ContentReader()
    with journal.read() as connection:
        found = connection.execute(f"{_CALLS} AND {condition}", (dumps(list(rows)),)).fetchall()
        troubled = {turn for _, turn, _, _, _, outcome, _, _ in found if outcome != "ok"}
        waited = set(connection.execute(_UNAPPROVED, (dumps(list(troubled)),)))
        for row, turn, span_id, session, start_ns, outcome, own, references in found:
            content, unapproved = Content(), outcome != "ok" and (turn, span_id) in waited
            with suppress(*DAMAGED):
                content = reader.read(connection, session, references or "{}")
            with suppress(ValueError, TypeError):  # `show` reports a row that cannot be read
                yield StoredCall(row, turn, span_id, start_ns, Outcome(outcome), json.loads(own), content, unapproved)
