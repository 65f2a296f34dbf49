"""What the journal knows of Hermes's cron runs: which it has looked at, and which have a turn."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SELECT_TURNS, TurnRow
from hermes_observability.journal.totals import Totals
from hermes_observability.model import attributes as attr
from hermes_observability.model.flags import FAILING_FLAGS
from hermes_observability.model.measurements import Measurement

_KEY = "cron_runs"
_LONGEST_DELIVERY_NS = 600 * 10**9
# A run's session ends in its date and time, so the index of sessions gives a job's runs in order, under any name.
_OF_JOB = "session_id > :after AND session_id < :before AND kind = 'cron'"
_GOOD = f"outcome = 'ok' AND NOT EXISTS (SELECT 1 FROM flags WHERE turn = turns.id AND flag IN {FAILING_FLAGS})"


@dataclass
class Seen:
    """The runs that need no further look, and the jobs that have failed without a turn."""

    runs: set[str] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)


def read_seen(journal: Journal) -> Seen:
    return Seen(*map(set, journal.get_state(_KEY) or ()))


def write_seen(journal: Journal, seen: Seen) -> None:
    journal.set_state(_KEY, [sorted(seen.runs), sorted(seen.jobs)])


def has_turn(journal: Journal, job_id: str, run_id: str, start_ns: int, end_ns: int) -> bool:
    """Whether a turn of that job began in that time, and does not name another run."""
    query = f"""SELECT 1 FROM turns WHERE start_ns BETWEEN ? AND ?
      AND json_extract(shared, '$."{attr.CRON_JOB_ID}"') = ?
      AND ifnull(json_extract(shared, '$."{attr.CRON_RUN_ID}"'), ?) = ?"""
    with journal.read() as connection:
        return bool(connection.execute(query, (start_ns, end_ns, job_id, run_id, run_id)).fetchone())


def run_before(journal: Journal, prefix: str, at_ns: int) -> str | None:
    """The id of the turn of a job's run that ended shortly before then. Its sessions begin with `prefix`."""
    query = f"""SELECT root_id FROM (SELECT * FROM turns WHERE {_OF_JOB} AND start_ns <= :at
      ORDER BY session_id DESC LIMIT 1) WHERE end_ns >= :at - {_LONGEST_DELIVERY_NS}"""
    with journal.read() as connection:
        row = connection.execute(query, {**_sessions(prefix), "at": at_ns}).fetchone()
    return str(row[0]) if row else None


def job_turns(journal: Journal, prefix: str, limit: int) -> tuple[list[TurnRow], list[TurnRow], list[TurnRow]]:
    """A job's latest turns, its last good one, and the first after that. Its sessions begin with `prefix`."""
    with journal.read() as connection:

        def rows(clause: str, **more: object) -> list[TurnRow]:
            query = f"{SELECT_TURNS} WHERE turns.id IN (SELECT id FROM turns WHERE {_OF_JOB} {clause})"
            return [TurnRow(*row) for row in connection.execute(query, {**_sessions(prefix), **more})]

        latest = rows("ORDER BY session_id DESC LIMIT :limit", limit=limit)
        good = rows(f"AND {_GOOD} ORDER BY session_id DESC LIMIT 1")
        after = {"after": good[0].session_id} if good else {}
        return latest, good, rows("ORDER BY session_id LIMIT 1", **after)


def _sessions(prefix: str) -> dict[str, str]:
    """The bounds of the ids in which a digit follows that start."""
    return {"after": f"{prefix}0", "before": f"{prefix}:"}


def usual_outboxes(journal: Journal) -> Collection[int] | None:
    """Where the last cron turn went, or else the last turn. None if there has been none."""
    query = "SELECT routes FROM turns WHERE process IS NOT NULL {} ORDER BY start_ns DESC LIMIT 1"
    with journal.read() as connection:
        for condition in ("AND kind = 'cron'", ""):
            if row := connection.execute(query.format(condition)).fetchone():
                return set(map(int, json.loads(row[0])))
    return None


def add_measurements(journal: Journal, measurements: Iterator[Measurement]) -> None:
    with journal.write() as connection:
        Totals().add_measurements(connection, [measurements])
