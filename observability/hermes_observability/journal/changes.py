"""Finds the spans that began or ended since the last look, in whichever process."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import SELECT_TURNS, TurnFilter, TurnRow

_ROWS_AT_ONCE = 2000
_CHANGED = """SELECT id, turn, end_ns IS NULL, start_ns FROM spans WHERE id IN (SELECT value FROM json_each(:open))
  UNION ALL
  SELECT * FROM (SELECT id, turn, end_ns IS NULL, start_ns FROM spans WHERE id > :after ORDER BY id LIMIT :n)"""


class SpanRow(NamedTuple):
    """Where a span is stored, and whether it is still open."""

    id: int
    turn: int
    is_open: bool
    start_ns: int


class SpanCursor:
    """A position in the table `spans`. A row's id is never used again, and an open span keeps its row when it ends."""

    def __init__(self, after: int = 0, open_rows: Collection[int] = ()) -> None:
        self._after, self._open = after, list(open_rows)
        #: Whether the last `read` left rows for the next.
        self.behind = False

    @classmethod
    def starting(cls, journal: Journal, since_ns: int | None) -> SpanCursor:
        """From now on, or from the first turn that began at or after that time."""
        first = "SELECT min(spans.id) - 1 FROM turns CROSS JOIN spans ON turn = turns.id WHERE turns.start_ns >= :since"
        position = f"SELECT coalesce(({first}), (SELECT max(id) FROM spans), 0)"
        with journal.read() as connection:
            (after,) = connection.execute(position, {"since": since_ns}).fetchone()
            still_open = connection.execute("SELECT id FROM spans WHERE owner IS NOT NULL AND +id <= ?", (after,))
            return cls(after, [row for (row,) in still_open])

    def read(self, journal: Journal) -> list[SpanRow]:
        """The new rows, and those that were open at the last look, whether or not they still are."""
        parameters = {"open": dumps(self._open), "after": self._after, "n": _ROWS_AT_ONCE}
        with journal.read() as connection:
            rows = [SpanRow(*row) for row in connection.execute(_CHANGED, parameters)]
        new = [row.id for row in rows if row.id > self._after]
        self._after, self._open = max(new, default=self._after), [row.id for row in rows if row.is_open]
        self.behind = len(new) == _ROWS_AT_ONCE
        return rows


def turns_among(journal: Journal, rows: Collection[int], where: TurnFilter) -> list[TurnRow]:
    """Those of these turns that pass the filter."""
    condition, parameters = where.sql()
    query = f"{SELECT_TURNS} WHERE turns.id IN (SELECT value FROM json_each(:rows)) AND {condition}"
    with journal.read() as connection:
        return [TurnRow(*row) for row in connection.execute(query, parameters | {"rows": dumps(list(rows))})]
