"""The answers that Hermes knows it did not deliver. No hook tells of them, so they come from its own records."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes_observability.hermes.cron_jobs import cron_jobs
from hermes_observability.hermes.cron_runs import executions
from hermes_observability.hermes.databases import query
from hermes_observability.hermes.home import Unanswered

_STUCK_SECONDS = 600  # a send that has not ended by then was lost with its gateway
_OWED = """SELECT obligation_id, session_key, created_at, last_error FROM delivery_obligations
  WHERE typeof(created_at) = 'real'
  AND (state IN ('failed', 'abandoned') OR (state != 'delivered' AND updated_at < ?))"""


@dataclass(frozen=True, slots=True)
class Undelivered:
    """One answer that did not reach its reader: in a gateway's chat, or from a cron job."""

    id: str
    at_ns: int  # just after its turn
    error: str  # as the platform gave it, so not masked
    chat: str = ""  # the gateway's session key
    job_id: str = ""


def undelivered_answers(home: Path) -> list[Undelivered]:
    """Hermes 0.19 keeps a cron job's failed delivery only until its next run."""
    found = [
        Undelivered(str(id), int(at * 1e9), str(error or ""), chat=str(chat))
        for id, chat, at, error in query(home, _OWED, [time.time() - _STUCK_SECONDS]) or ()
    ]
    with suppress(Unanswered):
        found += [
            Undelivered(f"{job.id} {job.last_run}", int(job.last_run * 1e9), job.delivery_error, job_id=job.id)
            for job in cron_jobs(home)
            if job.undelivered and job.last_run
        ]
    return found + [
        Undelivered(run.id, run.end_ns, "", job_id=run.job_id) for run in executions(home) if run.undelivered
    ]
