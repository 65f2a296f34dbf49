"""Keeps the journal within its age and size, whole turns at a time, and purges on request."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hermes_observability._util.times import DAY_NS
from hermes_observability.journal.content import sweep
from hermes_observability.journal.copies import note_location
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.imports import note_removed
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.search_index import remove_deleted, wipe_removed
from hermes_observability.model import attributes as attr

_TURNS_A_STEP = 100  # a step holds the write lock
_ANY = 2**31
_FAILING_DAYS = 7  # of use, after which a destination that still fails gets no more time for expired turns
_UNTRIED_DAYS = 30  # the same for one that no process tries, as when it was taken out of the settings
_CLOSED = "NOT EXISTS (SELECT 1 FROM spans WHERE turn = turns.id AND owner IS NOT NULL)"
_EXPIRED = "start_ns < :cutoff AND NOT EXISTS (SELECT 1 FROM imported WHERE turn = turns.id AND at_ns >= :cutoff)"
_SENT = """NOT EXISTS (SELECT 1 FROM spans CROSS JOIN outboxes CROSS JOIN waiting
  ON outbox = outboxes.id AND span = spans.id WHERE turn = turns.id)"""
_NOT_SPARED = """NOT EXISTS (SELECT 1 FROM json_each(:spared) AS spared CROSS JOIN spans CROSS JOIN waiting
  ON outbox = spared.value AND span = spans.id WHERE turn = turns.id)"""
_OVERDUE = f"""SELECT id, delivered, iif(failing_since_ns IS NULL, 0, ifnull(error_ns, 0)) FROM outboxes WHERE EXISTS (
  SELECT 1 FROM turns CROSS JOIN spans ON turn = turns.id CROSS JOIN waiting ON outbox = outboxes.id AND span = spans.id
  WHERE turns.{_EXPIRED})"""
_HAS_CONTENT = "EXISTS (SELECT 1 FROM spans WHERE turn = turns.id AND content IS NOT NULL)"
_CHOSEN = "(SELECT value FROM json_each(:turns))"
_THEIR_WAITING = f"outbox IN (SELECT id FROM outboxes) AND span IN (SELECT id FROM spans WHERE turn IN {_CHOSEN})"


@dataclass(frozen=True, slots=True)
class Purged:
    """How many turns a purge removed, and whether their pages were wiped."""

    turns: int
    #: False while a reader keeps older pages of the file in use. Purging again finishes the job.
    wiped: bool


def used_bytes(journal: Journal) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with journal.read() as connection:
        return int(connection.execute(query).fetchone()[0])


def prune(journal: Journal, days: float, megabytes: float, stopping: Callable[[], bool] = lambda: False) -> None:
    """At the size cap, turns that are sent go first, then the content of unsent ones, and last their structure."""
    note_location(journal)
    cutoff = {"cutoff": int(max(0, time.time_ns() - days * 86_400e9))}
    removed = False
    expired = {**cutoff, "spared": dumps(_still_hoped_for(journal, cutoff))}
    while not stopping() and _step(journal, f"{_EXPIRED} AND {_CLOSED} AND {_NOT_SPARED}", expired, _ANY, "expired"):
        removed = True
    if used_bytes(journal) > megabytes * 1e6:
        removed, target = True, megabytes * 0.9e6  # some room, so that this does not run at every turn
        for condition, reason in (
            (f"{_CLOSED} AND {_SENT}", "size_cap"),
            (f"{_CLOSED} AND {_HAS_CONTENT}", None),
            (_CLOSED, "size_cap"),
        ):
            while not stopping() and (used := used_bytes(journal)) > target:
                if not _step(journal, condition, {}, _share(journal, 1 - 0.95 * target / used), reason):
                    break
    if wipe_removed(journal, now=False) or removed:
        _tidy(journal)


def _still_hoped_for(journal: Journal, cutoff: Mapping[str, int]) -> list[int]:
    """The outboxes whose unsent turns stay though they have expired.

    Only the days on which this runs count against an outbox, so time with the machine off does not. A delivery starts
    the count again.
    """
    with journal.read() as connection:
        overdue, before = connection.execute(_OVERDUE, cutoff).fetchall(), journal.get_state("overdue") or {}
    now, counts, spared = time.time_ns(), {}, []
    for outbox, delivered, failed_ns in overdue:
        days, counted_ns, delivered_then = before.get(str(outbox), (0, now, delivered))
        if delivered != delivered_then:
            days, counted_ns = 0, now
        elif abs(now - counted_ns) >= DAY_NS:
            days, counted_ns = days + 1, now
        counts[str(outbox)] = [days, counted_ns, delivered]
        if days < (_FAILING_DAYS if abs(now - failed_ns) < DAY_NS / 24 else _UNTRIED_DAYS):
            spared.append(outbox)
    if counts != before:
        journal.set_state("overdue", counts)
    return spared


def purge(journal: Journal, where: TurnFilter) -> Purged:
    """Running turns go too. What their processes record afterwards is recorded anew."""
    note_location(journal)
    condition, parameters = where.sql()
    _remove_copies(journal, condition, parameters)
    turns = 0
    while count := _step(journal, condition, parameters, _ANY, "purged"):
        turns += count
    wipe_removed(journal, now=True)
    _tidy(journal)
    with journal.exclusive() as connection:
        blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    return Purged(turns, wiped=not blocked)


def _remove_copies(journal: Journal, condition: str, parameters: Mapping[str, object]) -> None:
    """A destination that keeps a turn in its own folder for a while starts the file's name with the turn's id."""
    with journal.read() as connection:
        if files := [path for path in (journal.directory / "destinations").rglob("*") if path.is_file()]:
            roots = {root for (root,) in connection.execute(f"SELECT root_id FROM turns WHERE {condition}", parameters)}
            for path in files:
                if path.name.lstrip(".")[:16] in roots:
                    path.unlink(missing_ok=True)


def _share(journal: Journal, fraction: float) -> int:
    """Half as many turns as would free that part of the file if all were alike."""
    with journal.read() as connection:
        (turns,) = connection.execute("SELECT count(*) FROM turns").fetchone()
    return max(1, int(turns * fraction / 2))


def _step(journal: Journal, condition: str, parameters: Mapping[str, object], limit: int, reason: str | None) -> int:
    """Delete the oldest turns that fit, counting their unsent spans under `reason`; with none, only their content."""
    if chosen := _oldest(journal, condition, parameters, limit):
        with journal.rewrite() as connection:
            turns = {"turns": dumps([turn for turn, _ in chosen])}
            connection.execute(f"DELETE FROM turn_texts WHERE turn IN {_CHOSEN}", turns)
            if reason:
                delete_turns(connection, turns, reason)
            else:
                _strip(connection, turns)
            for session_id in {session_id for _, session_id in chosen}:
                sweep(connection, session_id)
            remove_deleted(journal)
        time.sleep(0.005)  # longer than a waiting writer naps
    return len(chosen)


def _oldest(journal: Journal, condition: str, parameters: Mapping[str, object], limit: int) -> list[tuple[int, str]]:
    """A step sweeps whole sessions. So a very long one goes in larger steps, or the time would grow with its square."""
    query = f"SELECT id, session_id FROM turns WHERE {condition} ORDER BY start_ns LIMIT :limit"
    with journal.read() as connection:
        chosen = connection.execute(query, {**parameters, "limit": min(limit, _TURNS_A_STEP)}).fetchall()
        (swept,) = connection.execute(
            "SELECT count(*) FROM turns WHERE session_id IN (SELECT value FROM json_each(?))",
            (dumps(list({session_id for _, session_id in chosen})),),
        ).fetchone()
        if (more := min(limit, swept // 8)) > _TURNS_A_STEP:
            return connection.execute(query, {**parameters, "limit": more}).fetchall()
        return chosen


def delete_turns(connection: sqlite3.Connection, turns: dict[str, str], reason: str) -> None:
    """Inside `Journal.rewrite`. It leaves their content, and their words in the search index."""
    query = f"SELECT outbox, count(*) FROM waiting WHERE {_THEIR_WAITING} GROUP BY outbox"
    for outbox, count in connection.execute(query, turns).fetchall():
        count_loss(connection, outbox, reason, count)
    note_removed(connection, turns)
    connection.execute(f"DELETE FROM waiting WHERE {_THEIR_WAITING}", turns)
    connection.execute(f"DELETE FROM maskings WHERE span IN (SELECT id FROM spans WHERE turn IN {_CHOSEN})", turns)
    for table in ("spans", "spend", "tool_use"):
        connection.execute(f"DELETE FROM {table} WHERE turn IN {_CHOSEN}", turns)
    connection.execute(f"DELETE FROM turns WHERE id IN {_CHOSEN}", turns)


def _strip(connection: sqlite3.Connection, turns: dict[str, str]) -> None:
    stripped = connection.execute(
        f"""UPDATE spans SET content = NULL, attributes = CASE WHEN json_valid(attributes)
              THEN json_set(attributes, '$."{attr.DROPPED}"', 'retention') ELSE attributes END
            WHERE turn IN {_CHOSEN} AND content IS NOT NULL""",
        turns,
    )
    count_loss(connection, JOURNAL, "content_size_cap", stripped.rowcount)


def _tidy(journal: Journal) -> None:
    with journal.write() as connection:
        connection.execute("DELETE FROM ledger_marks WHERE root_id NOT IN (SELECT root_id FROM turns)")
        connection.execute(
            """DELETE FROM processes WHERE id NOT IN (SELECT id FROM processes ORDER BY seen_ns DESC LIMIT 200)
               AND id NOT IN (SELECT process FROM turns WHERE process IS NOT NULL)"""
        )
    free = 1
    while free:
        with journal.exclusive() as connection:
            connection.executescript("PRAGMA incremental_vacuum(2000)")
            before, free = free, connection.execute("PRAGMA freelist_count").fetchone()[0]
        if free == before:
            break
        time.sleep(0.005)
