"""`hermes trace jobs`"""

import argparse
from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.cells import cell_len

from hermes_observability._util.units import UNKNOWN, duration
from hermes_observability.api import Job, Unanswered
from hermes_observability.cli import arguments
from hermes_observability.cli.screen import Line, clipped, emit, emit_json, padded, remark
from hermes_observability.reports.jobs import expectation_problems

_STYLES = {"ok": "green", "failing": "red", "overdue": "red", "paused": "dim", "new": "cyan"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It exits with 1 if a job is failing or overdue."
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    with arguments.reader(args) as journal:
        try:
            jobs = journal.jobs()
        except Unanswered as error:
            remark(f"{error} See `hermes cron list`.")
            return 1
    if args.json:
        emit_json([job.json() for job in jobs])
    elif jobs:
        emit(_table(jobs, profiles=args.all_profiles))
    else:
        remark("Hermes has no cron job. `hermes cron create` makes one.")
    for home in journal.homes.values():
        for problem in expectation_problems(home):
            remark(str(problem))
    return int(any(job.needs_attention for job in jobs))


def _table(jobs: Sequence[Job], *, profiles: bool) -> Iterator[Line]:
    rows = [_cells(job) | ({"PROFILE": job.profile} if profiles else {}) for job in jobs]
    sizes = {name: max(len(name), *(cell_len(row[name]) for row in rows)) + 2 for name in rows[0]}
    yield [("".join(padded(name, size) for name, size in sizes.items()) + "WHAT IS WRONG", "dim")]
    for job, row in zip(jobs, rows, strict=True):
        name, state, *rest = (padded(row[name], size) for name, size in sizes.items())
        told = " ".join(filter(None, [job.problem, job.unusual, job.command and f"See `{job.command}`."]))
        yield [(name, "bold"), (state, _STYLES[job.state]), *rest, told]


def _cells(job: Job) -> dict[str, str]:
    return {
        "JOB": clipped(job.name, 30),
        "STATE": job.state,
        "RUNS": job.strip,
        "LAST GOOD": _time(job.last_good.start if job.last_good else None),
        "NEXT": _time(job.next_run),
        "TIME": duration(job.usual_seconds),
        "COST": UNKNOWN if job.usual_cost.usd is None else str(job.usual_cost),
    }


def _time(moment: datetime | None) -> str:
    return f"{moment:%m-%d %H:%M}" if moment else UNKNOWN
