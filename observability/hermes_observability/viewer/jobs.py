"""The jobs page, and what the overview says needs attention."""

from datetime import datetime

from hermes_observability.api import JournalReader, Unanswered
from hermes_observability.reports.jobs import expectation_problems

_TURNS_SHOWN = 5


def jobs_page(journals: JournalReader) -> dict[str, object]:
    problems = [problem for home in journals.homes.values() for problem in expectation_problems(home)]
    try:
        return {"jobs": journals.jobs(), "unreadable": "", "problems": problems}
    except Unanswered as error:
        return {"jobs": [], "unreadable": str(error), "problems": problems}


def attention(journals: JournalReader, since: datetime) -> dict[str, object]:
    """The jobs that are failing or overdue, and the latest flagged turns that are not the runs of those."""
    try:
        jobs, unreadable = [job for job in journals.jobs() if job.needs_attention], False
    except Unanswered:
        jobs, unreadable = [], True
    runs = {run.turn for job in jobs for run in job.runs}
    flagged = journals.turns(flagged=True, since=since, limit=len(runs) + _TURNS_SHOWN)
    turns = [turn for turn in flagged if turn.id not in runs][:_TURNS_SHOWN]
    return {"jobs": jobs, "unreadable": unreadable, "turns": turns}
