"""How far Hermes's ledger has been read for each of its sessions, and the turn that new side calls go under."""

import json
import time
from collections.abc import Mapping

from hermes_observability.journal.database import Journal

Marks = dict[str, list[float]]


def read_marks(journal: Journal, session: str) -> tuple[str, Marks] | None:
    """The turn's id and the marks, or None for a session that is not watched."""
    with journal.read() as connection:
        rows = connection.execute("SELECT root_id, marks FROM ledger_marks WHERE session = ?", (session,)).fetchall()
    return (rows[0][0], json.loads(rows[0][1])) if rows else None


def start_marks(journal: Journal, session: str, root_id: str, marks: Mapping[str, list[float]]) -> None:
    with journal.write() as connection:
        row = session, root_id, time.time_ns(), json.dumps(marks)
        connection.execute("INSERT INTO ledger_marks VALUES (?,?,?,?)", row)


def save_marks(journal: Journal, session: str, marks: Mapping[str, list[float]]) -> None:
    with journal.write() as connection:
        connection.execute("UPDATE ledger_marks SET marks = ? WHERE session = ?", (json.dumps(marks), session))


def set_turn(journal: Journal, session: str, root_id: str) -> bool:
    """Whether the session is watched."""
    update = "UPDATE ledger_marks SET root_id = ?, seen_ns = ? WHERE session = ?"
    with journal.write() as connection:
        return connection.execute(update, (root_id, time.time_ns(), session)).rowcount > 0


def delete_marks(journal: Journal, session: str) -> None:
    with journal.write() as connection:
        connection.execute("DELETE FROM ledger_marks WHERE session = ?", (session,))
