"""One outbox, as its shipper uses it. Change it only while holding `lock`."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.errors import JournalError, explained
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.losses import count_loss
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Span

_THESE = "outbox = ? AND span IN (SELECT value FROM json_each(?))"
#: Joins to `outboxes` those that the same destination had with other keys, and whose project is known.
OTHER_KEYS = """outboxes AS other WHERE other.id != outboxes.id AND other.link != ''
  AND (other.type, other.address, other.name) = (outboxes.type, outboxes.address, outboxes.name)"""
_WAITING = "EXISTS (SELECT 1 FROM waiting WHERE outbox = suspects.outbox AND span = suspects.span)"


@dataclass(frozen=True, slots=True)
class Item:
    """A span that waits in an outbox."""

    row: int
    span: Span
    sent_ns: int | None = None


@dataclass(frozen=True, slots=True)
class OutboxState:
    """What an outbox holds, and how its last attempt went."""

    waiting: bool  # spans that are not in doubt
    oldest_doubt_ns: int | None
    attempt_ns: int | None
    hold_ns: int | None
    failing: bool
    unflushed: bool = False  # the destination may have put off work
    delivered_ns: int | None = None
    destination: tuple[str, str, str] | None = None  # type, address and project; None if there is no such outbox
    has_suspects: bool = False  # some of the waiting spans are set aside; see suspects.py
    may_inherit: bool = False  # spans wait for other keys of what may be the same project


class Outbox:
    """The queue of spans for one destination."""

    def __init__(self, journal: Journal, id: int) -> None:
        self.journal, self.id = journal, id
        self.lock = FileLock(journal.directory / "locks" / f"outbox-{id}")
        self.reader = SpanReader(journal)
        self._opening: int | None = None
        self._claimed = False

    @contextmanager
    def claimed(self, timeout: float = 0.0) -> Iterator[bool]:
        """Holds `lock`, if it can be had. Inside, a change raises JournalError once the journal has been replaced."""
        opening = self.journal.opening()
        if opening != self._opening:
            self.lock.close()  # its file may have gone with the journal
        try:
            ours = self.lock.acquire(timeout)
        except OSError as error:
            raise explained(error, self.lock.path) or error from error
        self._opening, self._claimed = opening, True
        try:
            yield ours
        finally:
            self._claimed = False
            if ours:
                self.lock.release()

    def state(self) -> OutboxState:
        query = f"""SELECT EXISTS (SELECT 1 FROM waiting WHERE outbox = :id AND sent_ns IS NULL),
          (SELECT min(sent_ns) FROM waiting WHERE outbox = :id AND sent_ns IS NOT NULL), attempt_ns, hold_ns,
          failing_since_ns IS NOT NULL, unflushed > 0, delivered_ns, type, address, project,
          EXISTS (SELECT 1 FROM suspects CROSS JOIN waiting USING (outbox, span) WHERE outbox = :id),
          EXISTS (SELECT 1 FROM {OTHER_KEYS} AND outboxes.link IN ('', other.link)
            AND EXISTS (SELECT 1 FROM waiting WHERE outbox = other.id))
          FROM outboxes WHERE id = :id"""
        with self.journal.read() as connection:
            row = connection.execute(query, {"id": self.id}).fetchone()
        return OutboxState(*row[:-5] + (row[-5:-2], *row[-2:])) if row else OutboxState(False, None, None, None, False)

    def due(
        self,
        connection: sqlite3.Connection,
        limit: int,
        *,
        content: bool,
        whole_turns: bool,
        newest: bool = False,
        suspects: bool = False,
    ) -> Iterator[Item]:
        """The next spans that are not in doubt. With `whole_turns`, all those of turns that have none open, by turn.

        Those that are set aside come only with `suspects`, the least tried first.
        """
        query = """SELECT span, with_content FROM waiting WHERE outbox = :id AND sent_ns IS NULL
          AND span NOT IN (SELECT span FROM suspects WHERE outbox = :id) ORDER BY span {} LIMIT :n"""
        if suspects:
            query = """SELECT span, with_content FROM suspects CROSS JOIN waiting USING (outbox, span)
              WHERE outbox = :id AND sent_ns IS NULL ORDER BY tries, span LIMIT :n"""
        elif whole_turns:
            query = """SELECT span, with_content FROM spans CROSS JOIN waiting ON outbox = :id AND span = spans.id
              WHERE sent_ns IS NULL AND turn IN (
                SELECT turn FROM waiting CROSS JOIN spans AS s ON s.id = span WHERE outbox = :id AND sent_ns IS NULL
                AND NOT EXISTS (SELECT 1 FROM spans WHERE turn = s.turn AND owner IS NOT NULL)
                ORDER BY span {} LIMIT :n)
              ORDER BY turn, span"""
        rows = connection.execute(query.format("DESC" if newest else ""), {"id": self.id, "n": limit}).fetchall()
        for start in range(0, len(rows), 64):
            some = rows[start : start + 64]
            spans: dict[int, Iterator[tuple[int, Span | None]]] = {}
            for wanted in {bool(flag and content) for _, flag in some}:
                ids = dumps([row for row, flag in some if bool(flag and content) == wanted])
                clause = "JOIN json_each(?) AS chosen ON chosen.value = spans.id ORDER BY chosen.key"
                spans[wanted] = self.reader.rows(connection, clause, (ids,), content=wanted)
            for _, flag in some:
                row, span = next(spans[bool(flag and content)])
                if span:
                    yield Item(row, span)

    def in_doubt(self, limit: int) -> list[Item]:
        """Without content, the longest in doubt first."""
        query = "SELECT span, sent_ns FROM waiting WHERE outbox = ? AND sent_ns IS NOT NULL ORDER BY sent_ns LIMIT ?"
        with self.journal.read() as connection:
            sent = dict(connection.execute(query, (self.id, limit)))
            clause = "WHERE spans.id IN (SELECT value FROM json_each(?))"
            spans = self.reader.select(connection, clause, (dumps(list(sent)),), content=False)
            items = [Item(row, span, sent[row]) for row, span in spans]
        self.drop_unreadable()
        return items

    def drop_unreadable(self) -> int:
        """Give up the spans that `due` left out because their rows cannot be read. How many there were."""
        rows, self.reader.unreadable = self.reader.unreadable, set()
        if not rows:
            return 0
        with self.write() as connection:
            dropped = connection.execute(f"DELETE FROM waiting WHERE {_THESE}", (self.id, dumps(list(rows)))).rowcount
            count_loss(connection, self.id, "unreadable", dropped)
        return dropped

    def begin_attempt(self, items: Sequence[Item], *, needs_flush: bool = False) -> None:
        """Noted before sending, so that a process that dies in mid-send leaves them in doubt."""
        with self.write() as connection:
            self._mark(connection, items, time.time_ns())
            query = "UPDATE outboxes SET attempt_ns = ?, unflushed = max(unflushed, ?) WHERE id = ?"
            connection.execute(query, (time.time_ns(), needs_flush, self.id))

    def end_attempt(self, items: Sequence[Item], result: Result) -> None:
        with self.write() as connection:
            if result.verdict is Verdict.DELIVERED:
                self.acknowledge(items, refused=result.refused)
            else:
                self._mark(connection, items, time.time_ns() if result.verdict is Verdict.IN_DOUBT else None)
            connection.execute("UPDATE outboxes SET attempt_ns = NULL WHERE id = ?", (self.id,))

    def acknowledge(self, items: Sequence[Item], *, refused: int = 0) -> None:
        with self.write() as connection:
            struck = self._delete(connection, items)
            refused = min(refused, struck)
            count_loss(connection, self.id, "rejected", refused)
            if struck > refused:
                connection.execute(
                    "UPDATE outboxes SET delivered = delivered + ?, delivered_ns = ? WHERE id = ?",
                    (struck - refused, time.time_ns(), self.id),
                )

    def give_up(self, items: Sequence[Item], reason: str) -> None:
        with self.write() as connection:
            count_loss(connection, self.id, reason, self._delete(connection, items))

    def send_again(self, items: Sequence[Item] | None = None) -> None:
        """End the doubt about these spans, or about all."""
        with self.write() as connection:
            if items is None:
                query = "UPDATE waiting SET sent_ns = NULL WHERE outbox = ? AND sent_ns IS NOT NULL"
                connection.execute(query, (self.id,))
            else:
                self._mark(connection, items, None)

    def note_error(self, result: Result) -> None:
        with self.write() as connection:
            connection.execute(
                "UPDATE outboxes SET error_ns = ?, error_verdict = ?, error_cause = ?, error_fix = ? WHERE id = ?",
                (time.time_ns(), result.verdict.value, result.cause, result.fix, self.id),
            )

    def note_failing(self, result: Result, hold_seconds: float | None = None) -> bool:
        """Whether it has only now begun to fail."""
        now = time.time_ns()
        with self.write() as connection:
            self.note_error(result)
            hold = None if hold_seconds is None else now + int(hold_seconds * 1e9)
            connection.execute("UPDATE outboxes SET hold_ns = ?, attempt_ns = NULL WHERE id = ?", (hold, self.id))
            query = "UPDATE outboxes SET failing_since_ns = ? WHERE id = ? AND failing_since_ns IS NULL"
            return connection.execute(query, (now, self.id)).rowcount > 0

    def note_working(self) -> bool:
        """Whether it had been failing. One whose flush failed goes on failing until a flush works."""
        query = """UPDATE outboxes SET failing_since_ns = NULL, hold_ns = NULL
                   WHERE id = ? AND failing_since_ns IS NOT NULL AND unflushed < 2"""
        with self.write() as connection:
            return connection.execute(query, (self.id,)).rowcount > 0

    def note_flush(self, *, failed: bool) -> None:
        with self.write() as connection:
            connection.execute("UPDATE outboxes SET unflushed = ? WHERE id = ?", (2 if failed else 0, self.id))

    def note_link(self, link: str) -> bool:
        """Whether it is new."""
        query = "UPDATE outboxes SET link = ?1 WHERE id = ?2 AND link != ?1"
        with self.write() as connection:
            return connection.execute(query, (link, self.id)).rowcount > 0

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction that fails if the journal has been replaced since the outbox was claimed."""
        with self.journal.write() as connection:
            if self._claimed and self._opening != self.journal.opening():
                raise JournalError("replaced", self.journal.path)  # the same row ids are now other spans
            yield connection

    def _mark(self, connection: sqlite3.Connection, items: Sequence[Item], sent_ns: int | None) -> None:
        connection.execute(f"UPDATE waiting SET sent_ns = ? WHERE {_THESE}", (sent_ns, self.id, _rows(items)))

    def _delete(self, connection: sqlite3.Connection, items: Sequence[Item]) -> int:
        return connection.execute(f"DELETE FROM waiting WHERE {_THESE}", (self.id, _rows(items))).rowcount


def _rows(items: Sequence[Item]) -> str:
    return dumps([item.row for item in items])


class Record(NamedTuple):
    """What is known against one span."""

    strikes: int
    seconds: float  # since it was set aside


def set_aside(journal: Journal, outbox: int, rows: Sequence[int]) -> None:
    with journal.write() as connection:
        connection.execute(f"DELETE FROM suspects WHERE NOT {_WAITING}")
        query = "INSERT OR IGNORE INTO suspects (outbox, span, since_ns) VALUES (?, ?, ?)"
        connection.executemany(query, [(outbox, row, time.time_ns()) for row in rows])


def note_failure(journal: Journal, outbox: int, row: int, *, strike: bool) -> Record:
    with journal.write() as connection:
        names = {"outbox": outbox, "span": row, "strike": strike, "now": time.time_ns()}
        this = "WHERE outbox = :outbox AND span = :span"
        # `min` is for a clock that was set back.
        changes = "strikes = strikes + :strike, tries = tries + 1, since_ns = min(since_ns, :now)"
        connection.execute(f"UPDATE suspects SET {changes} {this}", names)
        found = connection.execute(f"SELECT strikes, (:now - since_ns) / 1e9 FROM suspects {this}", names).fetchone()
    return Record(*found) if found else Record(0, 0)
