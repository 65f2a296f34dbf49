"""The waiting spans of an outbox that are set aside, because the backend fails whenever it is sent one of them."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from hermes_observability.journal.database import Journal

_WAITING = "EXISTS (SELECT 1 FROM waiting WHERE outbox = suspects.outbox AND span = suspects.span)"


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
