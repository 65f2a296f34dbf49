"""Spans that a backend has accepted but not yet listed. Change them only while holding the outbox's lock."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.losses import count_loss
from hermes_observability.journal.outboxes import PULLED
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span

_THESE = "outbox = :outbox AND span IN (SELECT value FROM json_each(:rows))"
_ACCEPTED = "outbox = :outbox AND accepted_ns IS NOT NULL"
_ROUTE = """json_extract(routes, '$."' || :outbox || '"')"""
_NAME = f"""json_extract({{}}.attributes, '$."{attr.SCORE_NAME}"')"""
# A backend keeps one score of each name for a turn, so an earlier one will never be listed.
_FORGET_REPLACED = f"""DELETE FROM unverified WHERE outbox = :outbox AND EXISTS (
  SELECT 1 FROM spans AS earlier CROSS JOIN spans ON spans.turn = earlier.turn AND spans.kind = 'score'
  WHERE earlier.id = unverified.span AND earlier.kind = 'score' AND spans.id > earlier.id AND NOT {PULLED}
  AND json_valid(spans.attributes) AND json_valid(earlier.attributes)
  AND {_NAME.format("spans")} = {_NAME.format("earlier")})"""


@dataclass(frozen=True, slots=True)
class Accepted:
    """A span that the backend has yet to list."""

    row: int
    span: Span  # without content
    accepted_ns: int
    resends: int


class ReadBackSchedule(NamedTuple):
    """When an outbox's spans are next read back: a row of the table `read_backs`."""

    next_ns: int = 0
    listed_ns: int = 0


class Remaining(NamedTuple):
    """The spans that are still to be found."""

    spans: int
    unasked: int
    newest_ns: int  # when the last of them was accepted


class Unverified:
    """The unverified spans of one outbox."""

    def __init__(self, journal: Journal, outbox: int) -> None:
        self._journal, self._names = journal, {"outbox": outbox}

    def add(self, rows: Sequence[int]) -> None:
        """Call it when the backend has accepted these spans."""
        query = """INSERT INTO unverified (span, outbox, accepted_ns)
          SELECT id, :outbox, :now FROM spans WHERE id IN (SELECT value FROM json_each(:rows))
          ON CONFLICT (span, outbox) DO UPDATE SET accepted_ns = :now, asked_ns = 0, overdue = 0"""
        with self._journal.write() as connection:
            connection.execute(query, self._with(rows))

    def add_period(self, since_ns: int, until_ns: int) -> tuple[int, int]:
        """Look for all that was sent of these turns. Gives the number of spans, and the row of the last.

        Where it is no longer known when a span was accepted, its end stands in.
        """
        sent = f"""FROM turns CROSS JOIN spans ON turn = turns.id
          WHERE turns.start_ns >= :since AND turns.start_ns < :until AND {_ROUTE} > 0
          AND spans.end_ns IS NOT NULL AND NOT {PULLED}
          AND NOT EXISTS (SELECT 1 FROM waiting WHERE outbox = :outbox AND span = spans.id)
          AND NOT EXISTS (SELECT 1 FROM inherited WHERE outbox = :outbox AND span = spans.id)"""
        query = f"""INSERT INTO unverified (span, outbox, accepted_ns) SELECT spans.id, :outbox, spans.end_ns {sent}
          ON CONFLICT (span, outbox)
          DO UPDATE SET accepted_ns = ifnull(accepted_ns, excluded.accepted_ns), asked_ns = 0"""
        names = self._names | {"since": since_ns, "until": until_ns}
        with self._journal.write() as connection:
            count = connection.execute(query, names).rowcount
            return count, connection.execute("SELECT ifnull(max(id), 0) FROM spans").fetchone()[0]

    def schedule(self) -> ReadBackSchedule:
        query = "SELECT next_ns, listed_ns FROM read_backs WHERE outbox = :outbox"
        with self._journal.read() as connection:
            return ReadBackSchedule(*connection.execute(query, self._names).fetchone() or ())

    def remaining(self, last_row: int = 2**63 - 1) -> Remaining:
        query = f"""SELECT count(*), ifnull(sum(asked_ns = 0), 0), ifnull(max(accepted_ns), 0) FROM unverified
          WHERE span <= :last AND {_ACCEPTED}"""
        with self._journal.read() as connection:
            return Remaining(*connection.execute(query, self._names | {"last": last_row}).fetchone())

    def forget_replaced_scores(self) -> None:
        with self._journal.write() as connection:
            connection.execute(_FORGET_REPLACED, self._names)

    def due(self, age_ns: int, limit: int) -> list[Accepted]:
        """Of those that were accepted that long ago, the least recently looked for."""
        condition = "abs(:now - accepted_ns) >= :age ORDER BY asked_ns, accepted_ns, span LIMIT :limit"
        return self._select(condition, {"now": time.time_ns(), "age": age_ns, "limit": limit})

    def cheapest_overdue(self) -> Accepted | None:
        """The one that would do the least harm twice: no model call if possible, and the same as last time.

        A score comes last, since it goes through another queue.
        """
        rank = "(SELECT CASE kind WHEN 'score' THEN 2 ELSE kind = 'model' END FROM spans WHERE id = span)"
        found = self._select(f"overdue ORDER BY {rank}, resends DESC, accepted_ns DESC, span DESC LIMIT 1", {})
        return found[0] if found else None

    def note_question(self, next_ns: int, listed_ns: int, cause: str | None = None) -> None:
        query = "UPDATE read_backs SET next_ns = :next, listed_ns = :listed, cause = :cause WHERE outbox = :outbox"
        with self._write() as connection:
            connection.execute(query, self._names | {"next": next_ns, "listed": listed_ns, "cause": cause})

    def note_absent(self, rows: Sequence[int], *, overdue: bool) -> None:
        query = f"UPDATE unverified SET asked_ns = :now, overdue = max(overdue, :overdue) WHERE {_THESE}"
        with self._journal.write() as connection:
            connection.execute(query, self._with(rows) | {"overdue": overdue})

    def forget(self, rows: Sequence[int] | None = None) -> None:
        """These spans, or all."""
        chosen = "outbox = :outbox" if rows is None else _THESE
        with self._journal.write() as connection:
            connection.execute(f"DELETE FROM unverified WHERE {chosen}", self._with(rows or ()))

    def send_again(self, rows: Sequence[int]) -> None:
        queue = f"""INSERT OR IGNORE INTO waiting (outbox, span, with_content)
          SELECT :outbox, spans.id, {_ROUTE} IS 2 FROM spans CROSS JOIN turns ON turns.id = turn
          WHERE spans.id IN (SELECT value FROM json_each(:rows))"""
        update = f"UPDATE unverified SET accepted_ns = NULL, overdue = 0, resends = resends + 1 WHERE {_THESE}"
        names = self._with(rows)
        with self._write() as connection:
            connection.execute(update, names)
            self._take_back(connection, connection.execute(queue, names).rowcount)

    def give_up(self, rows: Sequence[int]) -> None:
        with self._write() as connection:
            self.forget(rows)
            self._take_back(connection, len(rows))
            count_loss(connection, self._names["outbox"], "vanished", len(rows))

    def _take_back(self, connection: sqlite3.Connection, count: int) -> None:
        """They no longer count as delivered. Those sent with earlier keys never did here."""
        if count:
            names = self._names | {"n": count, "now": time.time_ns()}
            counts = "delivered = max(0, delivered - :n), recorded = recorded + max(0, :n - delivered)"
            connection.execute(f"UPDATE outboxes SET {counts} WHERE id = :outbox", names)
            query = "UPDATE read_backs SET missed = missed + :n, missed_ns = :now WHERE outbox = :outbox"
            connection.execute(query, names)

    def _select(self, condition: str, names: dict[str, int]) -> list[Accepted]:
        query = f"SELECT span, accepted_ns, resends FROM unverified WHERE {_ACCEPTED} AND {condition}"
        with self._journal.read() as connection:
            found = {row: rest for row, *rest in connection.execute(query, self._names | names)}
            clause = "WHERE spans.id IN (SELECT value FROM json_each(?))"
            spans = dict(SpanReader(self._journal).select(connection, clause, (dumps(list(found)),), content=False))
        if unreadable := [row for row in found if row not in spans]:
            self.forget(unreadable)
        return [Accepted(row, span, *found[row]) for row, span in spans.items()]

    def _with(self, rows: Sequence[int]) -> dict[str, object]:
        return {**self._names, "rows": dumps(list(rows)), "now": time.time_ns()}

    @contextmanager
    def _write(self) -> Iterator[sqlite3.Connection]:
        with self._journal.write() as connection:
            connection.execute("INSERT OR IGNORE INTO read_backs (outbox) VALUES (:outbox)", self._names)
            yield connection
