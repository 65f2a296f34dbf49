"""Facts about the journal itself, for health checks and metrics."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from hermes_observability.journal.database import Journal

#: In the table `state`, once a corrupt journal was carried over: the tables of which a part could not be read.
UNREADABLE_TABLES = "unreadable_tables"


class Loss(NamedTuple):
    """How much was dropped in one place for one reason."""

    outbox: int  # 0 is the journal itself
    destination: str | None
    reason: str
    total: int
    last_ns: int


def turn_count(journal: Journal) -> int:
    return int(_value(journal, "SELECT count(*) FROM turns"))


def database_bytes(journal: Journal) -> int:
    """The size of the database, free pages included."""
    return int(_value(journal, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))


def uses_wal(journal: Journal) -> bool:
    return bool(_value(journal, "PRAGMA journal_mode") == "wal")


def stored_losses(journal: Journal) -> list[Loss]:
    query = """SELECT outbox, name, reason, count, last_ns FROM losses
               LEFT JOIN outboxes ON outboxes.id = outbox ORDER BY outbox, reason"""
    with journal.read() as connection:
        return [Loss(*row) for row in connection.execute(query)]


def covers(journal: Journal, at_ns: int, slack_ns: int) -> bool:
    """Whether a traced turn was under way at about that time, or the time is before the oldest turn that is kept."""
    query = """SELECT :at < ifnull((SELECT min(start_ns) FROM turns), :at + 1) OR ifnull((SELECT 1 FROM turns
      WHERE start_ns <= :at + :slack AND ifnull(end_ns, :at) >= :at - :slack
      AND id NOT IN (SELECT turn FROM imported) ORDER BY start_ns DESC LIMIT 1), 0)"""
    return bool(_value(journal, query, at=at_ns, slack=slack_ns))


def latest_resource(journal: Journal) -> dict[str, object]:
    """The OpenTelemetry resource of the process that started last."""
    return dict(json.loads(_value(journal, "SELECT resource FROM processes ORDER BY started_ns DESC LIMIT 1") or "{}"))


def activity_mark(journal: Journal) -> str:
    """A value that changes whenever a span is recorded or sent."""
    query = "SELECT (SELECT total(count) FROM totals) || ' ' || (SELECT total(delivered) FROM outboxes)"
    return str(_value(journal, query))


def _value(journal: Journal, query: str, **parameters: object) -> Any:
    with journal.read() as connection:
        rows = connection.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None
