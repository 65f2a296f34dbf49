"""Hermes's own record of its cron runs, kept from 0.19 on. A run that never reaches the agent is only here."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hermes_observability._util.guard import log
from hermes_observability.hermes.databases import EXECUTIONS, query

_FINISHED = """SELECT id, job_id, source, pid, status, ifnull(started_at, claimed_at), finished_at, error, {}
  FROM executions WHERE finished_at IS NOT NULL"""
_SESSION = "SELECT id FROM sessions WHERE id GLOB ? AND started_at BETWEEN ? AND ? ORDER BY started_at LIMIT 1"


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
    undelivered: bool = False  # known from Hermes 0.22 on


def executions(home: Path) -> list[Execution]:
    """In the order of their ends. Empty if they cannot be read just now."""
    rows = query(home, _FINISHED.format("delivery_outcome"), file=EXECUTIONS, otherwise=_FINISHED.format("NULL")) or []
    try:
        found = [
            Execution(id, job, trigger, pid, status, _ns(start), _ns(end), error or "", delivery == "failed")
            for id, job, trigger, pid, status, start, end, error, delivery in rows
        ]
    except (ValueError, TypeError) as error:
        log.debug("Hermes's cron records could not be read: %s", error)
        return []
    return sorted(found, key=lambda run: run.end_ns)


def session_of(home: Path, run: Execution) -> str | None:
    """The id of the run's session. None if it never reached the agent."""
    rows = query(home, _SESSION, [f"cron_{run.job_id}_*", run.start_ns / 1e9, run.end_ns / 1e9])
    return rows[0][0] if rows else None


def _ns(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1e6) * 1000
