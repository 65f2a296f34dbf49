"""Every series of one journal at one moment."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.home import Unanswered, profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal import totals
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import database_bytes, latest_resource, stored_losses
from hermes_observability.journal.folder import data_directory
from hermes_observability.journal.losses import JOURNAL, noted_losses
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats, is_unanswered
from hermes_observability.journal.totals import Total
from hermes_observability.model import metrics as m
from hermes_observability.model.calendar import next_first_day
from hermes_observability.model.flags import UNDELIVERED
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.reports.budget import standing_limits
from hermes_observability.reports.filters import home_of
from hermes_observability.reports.jobs import read_jobs

# Some stores make a label of each resource attribute, so those that differ between processes stay out.
_STEADY_RESOURCE = ("service.name", "service.namespace", "host.name", "deployment.environment.name")


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The values of all metrics at one moment."""

    start_ns: int  # when the journal began
    at_ns: int
    identity: Mapping[str, str]  # the labels of every series
    resource: Mapping[str, str]
    totals: Sequence[Total]

    def by_metric(self) -> Iterator[tuple[m.Metric, list[Total]]]:
        for metric in m.CATALOGUE:
            if series := [total for total in self.totals if total.metric is metric]:
                yield metric, series


def snapshot_of(home: Path) -> Snapshot:
    """Raises JournalError, also where the home has no journal yet."""
    apply_new_prices(home)
    with Journal(data_directory(home), read_only=True) as journal:
        return take_snapshot(journal, profile_name(home))


def take_snapshot(journal: Journal, profile: str) -> Snapshot:
    outboxes = [(each, each.failing(is_unanswered(journal, each))) for each in delivery_stats(journal)]
    with journal.read() as connection:
        began, kept, resource = journal.get_state("totals"), totals.read(connection), _resource(journal)
        at_ns = time.time_ns()
        own = [total for each, failing in outboxes for total in _of_outbox(each, failing, at_ns)]
        own.append(Total(m.JOURNAL_START, {}, 0, began["start_s"]))
        own += _of_journal(journal, at_ns)
    kept, jobs = _with_jobs(journal, kept, at_ns)
    own += _of_budget(journal)
    gaps = [Total(m.CRON_GAP, run.labels, 0, run.gap) for run in kept if run.metric is m.CRON_LAST_RUN and run.gap]
    identity = {m.HOST.name: resource["host.name"], m.PROFILE.name: profile, m.JOURNAL.name: began["id"]}
    resource["service.instance.id"] = began["id"]
    return Snapshot(began["start_s"] * 10**9, at_ns, identity, resource, [*kept, *jobs, *gaps, *own])


def _with_jobs(journal: Journal, kept: list[Total], at_ns: int) -> tuple[list[Total], list[Total]]:
    """The totals less those that `jobs` knows better, and each job's series.

    A turn counts as a job's last success when it ends, before it is known whether its answer arrives.
    """
    try:
        jobs = read_jobs(home := home_of(journal), journal)
    except Unanswered:
        jobs = []
    if not jobs:
        return kept, []
    label, series, known = load_profile(home).cleaner().label, list[Total](), set[str]()
    for job in jobs:  # of several with one name, the first is the one that needs attention
        if (name := label(job.name if job.entry.named else job.id)[: totals.LONGEST_VALUE]) in known:
            continue
        known.add(name)
        labels = {m.CRON_JOB.name: name}
        series.append(Total(m.CRON_STATE, {**labels, m.JOB_STATE.name: job.state}, 0, at_ns / 1e9))
        series += [Total(m.CRON_NEXT_RUN, labels, 0, job.next_run.timestamp())] if job.next_run else []
        series += [Total(m.CRON_LAST_SUCCESS, labels, 0, job.last_good.ended)] if job.last_good else []
        undelivered = any(UNDELIVERED in run.flags for run in job.runs)
        if job.last_good or undelivered:
            kept = [total for total in kept if (total.metric, total.labels) != (m.CRON_LAST_SUCCESS, labels)]
    return kept, series


def _of_budget(journal: Journal) -> Iterator[Total]:
    if not (uses := standing_limits(journal)):
        return
    home = home_of(journal)
    calendar, label = home_calendar(home), load_profile(home).cleaner().label
    for use in uses:
        reset = calendar.ns(next_first_day(use.limit.period, calendar.today())) / 1e9
        values = {m.BUDGET_LIMIT: use.amount, m.BUDGET_SPENT: use.spent, m.BUDGET_RESET: reset}
        yield from (Total(metric, {m.LIMIT.name: label(use.name)}, 0, value) for metric, value in values.items())


def _resource(journal: Journal) -> dict[str, str]:
    said = latest_resource(journal)
    usual = {"service.name": "hermes-agent", "host.name": socket.gethostname()}
    return usual | {name: str(said[name]) for name in _STEADY_RESOURCE if name in said}


def _of_outbox(outbox: DeliveryStats, failing: bool, at_ns: int) -> Iterator[Total]:
    labels = {m.DESTINATION.name: outbox.name, m.OUTBOX.name: str(outbox.id)}
    values = {
        m.DELIVERED: outbox.accepted,
        m.SAMPLED_OUT: outbox.sampled_out,
        m.BACKLOG: outbox.waiting,
        m.LAG: max(at_ns - (outbox.oldest_ns or at_ns), 0) / 1e9,
        m.FAILING: int(failing),
    }
    yield from (Total(metric, labels, 0, value) for metric, value in values.items())
    yield from (Total(m.LOSSES, {**labels, m.LOSS.name: loss}, 0, count) for loss, count in outbox.lost.items())


def _of_journal(journal: Journal, at_ns: int) -> Iterator[Total]:
    labels = {m.DESTINATION.name: "journal", m.OUTBOX.name: str(JOURNAL)}
    for loss in stored_losses(journal):
        if loss.outbox == JOURNAL:
            yield Total(m.LOSSES, {**labels, m.LOSS.name: loss.reason}, 0, loss.total)
    # Apart from the counter, which would fall for a moment as the notes move into the journal.
    yield Total(m.PENDING_LOSSES, {}, 0, noted_losses(journal.directory).total())
    yield Total(m.JOURNAL_SIZE, {}, 0, database_bytes(journal))
    yield Total(m.READ_AT, {}, 0, at_ns / 1e9)
