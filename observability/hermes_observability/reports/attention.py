"""What needs attention in the agent's work. `hermes trace` and the viewer's Overview open with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hermes_observability.hermes.home import Unanswered
from hermes_observability.reports.jobs import Job
from hermes_observability.reports.turns import Turn

_TURNS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Attention:
    """The jobs that are failing or overdue, and the latest failed or flagged turns that are not runs of those jobs."""

    jobs: Sequence[Job]
    unreadable: str  # why Hermes's list of jobs cannot be read, if it cannot
    turns: Sequence[Turn]


def needing_attention(read_jobs: Callable[[], list[Job]], read_turns: Callable[..., list[Turn]]) -> Attention:
    """`read_turns` takes filters and a limit, and gives the newest turns of the period that pass them."""
    try:
        jobs, unreadable = [job for job in read_jobs() if job.needs_attention], ""
    except Unanswered as error:
        jobs, unreadable = [], str(error)
    runs = {run.turn for job in jobs for run in job.runs}
    limit = len(runs) + _TURNS_SHOWN
    found = [*read_turns(flagged=True, limit=limit), *read_turns(outcome="failed", limit=limit)]
    others = {turn.id: turn for turn in found if turn.id not in runs}.values()
    return Attention(jobs, unreadable, sorted(others, key=lambda turn: -turn.start_ns)[:_TURNS_SHOWN])
