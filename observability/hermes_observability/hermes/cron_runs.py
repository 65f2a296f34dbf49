"""Hermes's own record of its cron runs, kept from 0.19 on. A run that never reaches the agent is only here."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hermes_observability._util import forks
from hermes_observability._util.guard import log

_FINISHED = """SELECT id, job_id, source, pid, status, ifnull(started_at, claimed_at), finished_at, error
  FROM executions WHERE finished_at IS NOT NULL"""


@dataclass(frozen=True, slots=True)
class Execution:
    """One run of a cron job that has ended."""

    id: str
    job_id: str
    trigger: str
    pid: int
    status: str  # completed, failed, or unknown if its process died
    start_ns: int
    end_ns: int
    error: str


def executions(home: Path) -> list[Execution]:
    """In the order of their ends. Empty if they cannot be read just now."""
    path = home / "cron" / "executions.db"
    if not path.exists():
        return []
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with forks.databases.busy, closing(sqlite3.connect(uri, uri=True, timeout=0.2)) as connection:
            rows = connection.execute(_FINISHED).fetchall()
        found = [
            Execution(id, job, trigger, pid, status, _ns(start), _ns(end), error or "")
            for id, job, trigger, pid, status, start, end, error in rows
        ]
    except (sqlite3.Error, ValueError, TypeError) as error:
        log.debug("Hermes's cron records could not be read: %s", error)
        return []
    return sorted(found, key=lambda run: run.end_ns)


def _ns(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1e6) * 1000
