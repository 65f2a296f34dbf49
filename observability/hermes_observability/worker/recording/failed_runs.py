"""Records the cron runs that failed before the agent started, as when a script or the provider's set-up fails.

No hook fires for those, so they are taken from Hermes's own records and stored as turns with no steps.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hermes_observability._util.guard import log
from hermes_observability.hermes.conversation_secrets import secrets_shown
from hermes_observability.hermes.cron_runs import Execution, executions, session_of
from hermes_observability.hermes.home import PLUGIN_NAME
from hermes_observability.hermes.state import cron_job
from hermes_observability.journal import cron_runs
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.ids import trace_id
from hermes_observability.model.measurements import Measurement
from hermes_observability.model.spans import AttributeValue, Content, Kind, Outcome, Span

if TYPE_CHECKING:
    from hermes_observability.config.profile import Profile

REASON = "cron_run_failed"
_BEFORE_JOURNAL_NS = 86_400 * 10**9  # older failures are history from before the plugin
_SETTLE_NS = 10 * 10**9  # for a live process to commit the turn of a run that has one
_ID_CHARS = 12


def record_failed_runs_of(home: Path) -> None:
    """For readers. It never fails, and writes only if there is something to record."""
    if not (runs := executions(home)):
        return
    try:
        with Journal(data_directory(home), read_only=True) as journal:
            try:
                news = _news(journal, runs)
            except JournalError as error:
                news = _recent_failures(runs, time.time_ns()) if error.reason == "missing" else []
        if news:
            from hermes_observability.config.profile import load_profile  # slow to import

            with Journal(data_directory(home), patience=2) as journal:
                record_failed_runs(load_profile(home), journal)
    except JournalError as error:
        log.debug("Failed cron runs were not recorded: %s", error)


def record_failed_runs(profile: Profile, journal: Journal) -> int:
    """How many turns it has added."""
    from hermes_observability.journal.outboxes import bind
    from hermes_observability.journal.writer import Writer

    runs = executions(profile.home) if PLUGIN_NAME in profile.plugins else []
    if not (runs and _news(journal, runs)):
        return 0
    oldest_ns, spans = time.time_ns() - profile.settings.retention.days * 86_400e9, []
    with journal.write():
        seen, usual = cron_runs.read_seen(journal), cron_runs.usual_outboxes(journal)
        # A destination that only this shell has must not get what the gateway would not have sent it.
        bound = bind(journal, profile.taking("traces"))
        outboxes = {outbox: spec for outbox, spec in bound.items() if usual is None or outbox in usual}
        for run in _news(journal, runs):
            seen.runs.add(run.id[:_ID_CHARS])
            if run.start_ns < oldest_ns or cron_runs.has_turn(journal, run.job_id, run.id, run.start_ns, run.end_ns):
                continue
            span = _turn(profile, run)
            if run.status == "completed":
                cron_runs.add_measurements(journal, _success(span))
            else:
                Writer(journal).record([span], outboxes)
                spans.append(span)
                seen.jobs.add(run.job_id)
        seen.runs &= {run.id[:_ID_CHARS] for run in runs}
        cron_runs.write_seen(journal, seen)
    return len(spans)


def _news(journal: Journal, runs: Sequence[Execution]) -> list[Execution]:
    """The failures not yet looked at, and each later success of a job that failed so: its alert has to end."""
    seen, began_ns = cron_runs.read_seen(journal), journal.get_state("totals")["start_s"] * 10**9
    failures = _recent_failures(runs, began_ns)
    last_good = {run.job_id: run for run in runs if run.status == "completed"}
    jobs = seen.jobs | {run.job_id for run in failures if run.id[:_ID_CHARS] not in seen.runs}
    wanted = [*failures, *(run for job, run in last_good.items() if job in jobs)]
    fresh = (run for run in wanted if run.id[:_ID_CHARS] not in seen.runs and _settled(run))
    return sorted(fresh, key=lambda run: run.end_ns)


def _recent_failures(runs: Sequence[Execution], journal_began_ns: int) -> list[Execution]:
    return [run for run in runs if run.status != "completed" and run.end_ns > journal_began_ns - _BEFORE_JOURNAL_NS]


def _settled(run: Execution) -> bool:
    if abs(time.time_ns() - run.end_ns) > _SETTLE_NS:
        return True
    import psutil  # slow to import

    return not psutil.pid_exists(run.pid)


def trace_of(run: Execution) -> str:
    """The id of a failed run's turn. An import puts the run's steps, if it had any, under the same."""
    return trace_id("cron run", run.id)


def _turn(profile: Profile, run: Execution) -> Span:
    cleaner, settings, died = profile.cleaner(), profile.settings, run.status == "unknown"
    reason = "process_died" if died else REASON
    started = time.strftime("%Y%m%d_%H%M%S", time.localtime(run.start_ns / 1e9))
    session = session_of(profile.home, run) or f"cron_{run.job_id}_{started}"  # as Hermes would have named it
    _, name = cron_job(profile.home, session)
    texts = {
        attr.SESSION_ID: session,
        attr.PLATFORM: "cron",
        attr.TURN_KIND: "cron",
        attr.PROFILE: profile.name,
        attr.ENVIRONMENT: settings.environment,
        attr.RELEASE: settings.release,
        attr.CRON_JOB_ID: run.job_id,
        attr.CRON_JOB_NAME: name,
        attr.CRON_RUN_ID: run.id,
        attr.CRON_TRIGGER: run.trigger,
        attr.END_REASON: reason,
        attr.ERROR_TYPE: reason,
    }
    attributes: dict[str, AttributeValue] = {key: cleaner.label(text) for key, text in texts.items() if text}
    if settings.tags:
        attributes[attr.TAGS] = list(map(cleaner.label, settings.tags))
    content = Content()
    if run.error and settings.capture == "full":
        error = cleaner.clean(run.error, secrets_shown(profile.home, session, cleaner))
        content["error"] = error.value
        if error.masked:
            attributes[attr.MASKED] = [f"{kind}@error" for kind in error.masked]
    root = trace_of(run)[:16]
    times = run.start_ns, run.start_ns if died else max(run.start_ns, run.end_ns)  # a death is noticed much later
    outcome = Outcome.INCOMPLETE if died else Outcome.ERROR
    ids = trace_of(run), root, None, root
    return Span(*ids, Kind.TURN, "invoke_agent hermes", *times, outcome, attributes, content)


def _success(span: Span) -> Iterator[Measurement]:
    """A script that went well is no turn, and only moves its job's times."""
    labels = {m.CRON_JOB: span.text(attr.CRON_JOB_NAME) or span.text(attr.CRON_JOB_ID)}
    for metric in (m.CRON_LAST_RUN, m.CRON_LAST_SUCCESS):
        yield Measurement(metric, (span.end_ns or 0) / 1e9, labels)
