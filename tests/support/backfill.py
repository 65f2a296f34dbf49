"""Journals that report at moments in the past, and a real Prometheus that holds those reports."""

import subprocess
from dataclasses import replace
from unittest import mock

from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.totals import Total
from hermes_observability.journal.writer import Writer
from hermes_observability.metrics import snapshot
from hermes_observability.metrics.text import prometheus_text
from hermes_observability.model import metrics as m
from hermes_observability.model.spans import Origin
from support.environments import program
from support.servers import Prometheus


def began(journal, at):
    journal.set_state("totals", journal.get_state("totals") | {"start_s": at})


def report(journal, host, profile, at, spans, outboxes=None):
    """Records the spans, and returns the journal's metrics as if they were read at that time."""
    process_lock = ProcessLock(journal)
    process_lock.announce(Origin(resource={"host.name": host}), {})
    Writer(journal).record(spans, outboxes)
    process_lock.leave()
    with mock.patch.object(snapshot, "time", time_ns=lambda: at * 10**9):
        return snapshot.take_snapshot(journal, profile)


def with_jobs(taken, jobs):
    """The report with cron jobs in it, given as {name: (state, when it is next due)}."""
    totals = list(taken.totals)
    for name, (state, due) in jobs.items():
        totals.append(Total(m.CRON_STATE, {m.CRON_JOB.name: name, m.JOB_STATE.name: state}, 0, taken.at_ns / 1e9))
        if due:
            totals.append(Total(m.CRON_NEXT_RUN, {m.CRON_JOB.name: name}, 0, due))
    return replace(taken, totals=totals)


def with_limits(taken, limits):
    """The report with a budget in it, given as {name: (limit, spent, when that starts again)}."""
    gauges = [
        Total(metric, {m.LIMIT.name: name}, 0, value)
        for name, values in limits.items()
        for metric, value in zip((m.BUDGET_LIMIT, m.BUDGET_SPENT, m.BUDGET_RESET), values, strict=True)
    ]
    return replace(taken, totals=[*taken.totals, *gauges])


def samples(reports):
    """The reports in the OpenMetrics format, with their times."""
    lines = [
        f"{line} {each.at_ns // 10**9}\n"
        for each in reports
        for line in prometheus_text(each).decode().splitlines()
        if not line.startswith("#")
    ]
    return "".join(lines) + "# EOF\n"


class Backfilled(Prometheus):
    """A Prometheus that starts with these samples."""

    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def command(self):
        (self.folder / "samples").write_text(self.samples)
        backfill = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics"]
        subprocess.run([*backfill, "samples", "data"], cwd=self.folder, check=True, capture_output=True)
        return [*super().command(), "--storage.tsdb.retention.time=1y"]
