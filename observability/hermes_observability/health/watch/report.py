"""Says what has changed since it last ran. It calls no model, and contacts only a heartbeat address.

Cron strips the Langfuse variables from a script's environment, so delivery and keys are judged from the journal.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hermes_observability._util.file_permissions import make_folder
from hermes_observability._util.terminal import plain, printable
from hermes_observability._util.units import counted
from hermes_observability.config.files import Refused, replace_file
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.health import installation, storage
from hermes_observability.health.checks import Check, Status, failed, masker, ok
from hermes_observability.health.spending import NEAR, check_budget
from hermes_observability.health.summary import read_health
from hermes_observability.health.watch import work
from hermes_observability.health.watch.heartbeat import send_heartbeat
from hermes_observability.health.watch.job import is_watch
from hermes_observability.health.watch.work import check_running_turns
from hermes_observability.hermes.cron_runs import executions
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.spans import GUESS
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.reports.jobs import Job, read_jobs
from hermes_observability.reports.maskings import maskings
from hermes_observability.worker.recording.failed_runs import record_failed_runs_of
from hermes_observability.worker.upkeep import catch_up

STATE_FILE = "watch.json"
_LOOK_BACK_NS = 86_400 * 10**9  # a span can reach the journal long after its end, as when its process died
_LONGEST_CALL_NS = 3600 * 10**9  # a call counts for the day on which it began, and is recorded at its end
_MOST_REPEATED = 30


@dataclass
class WatchState:
    """What the watch remembers from one run to the next."""

    alarms: dict[str, list[str]] = field(default_factory=dict)  # the marks reported, by the name of their check
    masked: list[str] = field(default_factory=list)  # spans whose secrets have been reported
    flagged: list[str] = field(default_factory=list)  # turns whose flags have been reported
    looked_ns: int = 0
    said: list[str] = field(default_factory=list)  # the last report, in case cron could not deliver it


@dataclass
class _Observation:
    """What one run of the watch has found."""

    checks: list[Check] = field(default_factory=list)
    news: list[str] = field(default_factory=list)
    complete: bool = True  # if not, a check that is absent may still be failing


def report(home: Path, *, remember: bool = True, repair: bool = False) -> str:
    """Empty if nothing has changed. Installed scripts call this."""
    profile = load_profile(home)
    lines = changes(profile, remember=remember, repair=repair)
    return "\n".join([f"hermes-observability, profile {profile.name}:", *lines, ""]) if lines else ""


def changes(profile: Profile, *, remember: bool = True, repair: bool = False) -> list[str]:
    """Without `remember` it leaves the news to the next run, sends no heartbeat, and writes only to `repair`."""
    path = profile.directory / STATE_FILE
    if not remember:
        return _look(profile, _recall(path), repair=repair)
    with closing(FileLock(profile.directory / "locks" / "watch")) as lock:
        try:
            make_folder(profile.directory)
            if not lock.acquire(timeout=60):
                return []  # the watch that holds it will report
        except OSError as error:
            return [
                *_look(profile, _recall(path), repair=False, scheduled=True),
                _forgetful(f"{path}: {error.strerror}."),
            ]
        memory = _recall(path)
        lines = _look(profile, memory, repair=True, scheduled=True)
        try:
            replace_file(path, json.dumps(asdict(memory)).encode())
        except Refused as error:
            lines.append(_forgetful(str(error)))
    return lines


def _forgetful(cause: str) -> str:
    return f"- FAILED watch: it cannot note what it has reported, and will repeat itself. {cause}"


def _recall(path: Path) -> WatchState:
    try:
        return WatchState(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return WatchState()  # at worst, what is still wrong is said again


def _look(profile: Profile, memory: WatchState, *, repair: bool, scheduled: bool = False) -> list[str]:
    """Brings `memory` up to date."""
    sight = _Observation(list(installation.check_hermes()))
    looked_ns = memory.looked_ns
    _look_at_journal(profile, memory, sight, repair)
    jobs = _look_at_work(profile, memory, sight, looked_ns)
    if scheduled:
        sight.checks += send_heartbeat(profile)
    masked = masker(profile)
    lines = [f"- {printable(masked(line))}" for line in (*_differences(sight, memory), *sight.news)]
    if any(job.entry.undelivered and is_watch(job.entry) for job in jobs):
        lines = memory.said[-_MOST_REPEATED:] + lines
    memory.said = lines
    return lines


def _look_at_journal(profile: Profile, memory: WatchState, sight: _Observation, repair: bool) -> None:
    trouble = None
    if repair:
        record_failed_runs_of(profile.home)
    with Journal(profile.directory, read_only=True) as journal:
        try:
            if repair and storage.check_journal(journal, thorough=False).status is Status.OK:
                with Journal(profile.directory) as writable:
                    catch_up(profile, writable)
                apply_new_prices(profile.home, profile.env)
            calendar = home_calendar(profile.home)
            unseen = calendar.at((memory.looked_ns or time.time_ns()) - _LONGEST_CALL_NS).date()
            sight.checks += check_budget(profile, journal, calendar.today(), unseen)
            sight.checks += check_running_turns(profile, journal)
            sight.news += _new_secrets(journal, memory)
        except JournalError as error:
            sight.complete, trouble = False, error
    health = read_health(profile, unattended=True)
    sight.checks[:0] = health.checks
    if trouble and trouble.reason != "missing" and all(check.name != storage.JOURNAL for check in health.failures):
        sight.checks.append(failed(storage.JOURNAL, trouble.problem.cause, trouble.problem.fix, trouble.reason))


def _new_secrets(journal: Journal, memory: WatchState) -> Iterator[str]:
    now = time.time_ns()
    found = maskings(journal, TurnFilter(since_ns=min(memory.looked_ns or now, now) - _LOOK_BACK_NS))
    known = set(memory.masked)
    if fresh := [each for each in found if each.span_id not in known and each.kind != GUESS]:
        kinds, turns = ", ".join(sorted({each.kind for each in fresh})), len({each.turn for each in fresh})
        yield (
            f"SEEN a secret in {counted(turns, 'turn')} ({kinds}). It is masked in the traces, but the model may "
            "have seen it. `hermes trace secrets` says where."
        )
    memory.masked, memory.looked_ns = sorted({each.span_id for each in found}), now


def _look_at_work(profile: Profile, memory: WatchState, sight: _Observation, looked_ns: int) -> list[Job]:
    home, jobs = profile.home, list[Job]()
    since_ns = min(looked_ns or time.time_ns(), time.time_ns()) - _LOOK_BACK_NS
    with Journal(profile.directory, read_only=True) as journal:
        try:
            jobs = _read_jobs(home, journal, sight)
            sight.checks += work.check_fallbacks(home, journal, since_ns)
            news, memory.flagged = work.flagged_news(home, journal, since_ns, memory.flagged, jobs)
            sight.news += news
        except JournalError as error:  # the journal's own check says what is wrong
            if error.reason != "missing":  # Hermes's records alone can tell of a failure, but not of a recovery
                jobs, sight.complete = [job for job in _read_jobs(home, None, sight) if job.needs_attention], False
    sight.checks += [work.check_job(job) for job in jobs if job.state != "paused" and not is_watch(job.entry)]
    sight.news += _missed_failures(profile, jobs, looked_ns, memory.looked_ns)
    return jobs


def _read_jobs(home: Path, journal: Journal | None, sight: _Observation) -> list[Job]:
    try:
        jobs = read_jobs(home, journal)
    except Unanswered as error:
        sight.complete = False
        sight.checks.append(failed("cron", str(error), "See `hermes cron list`."))
        return []
    sight.checks.append(ok("cron", "Its jobs can be read."))
    return jobs


def _missed_failures(profile: Profile, jobs: Sequence[Job], since_ns: int, until_ns: int) -> Iterator[str]:
    """Runs that failed since the last look, of jobs that have recovered since, or ran once and are gone."""
    by_id, since_ns = {job.id: job for job in jobs}, since_ns or until_ns - _LOOK_BACK_NS
    runs = (run for run in executions(profile.home) if run.status != "completed" and since_ns < run.end_ns <= until_ns)
    for job_id, count in Counter(run.job_id for run in runs).items():
        job = by_id.get(job_id)
        if not (job and (is_watch(job.entry) or job.state == "failing")):
            name = f"{plain(job.name)} ({job_id})" if job else plain(job_id)
            yield f"SEEN {counted(count, 'failed run')} of cron job {name}. `hermes trace errors` has the cause."


def _differences(sight: _Observation, memory: WatchState) -> Iterator[str]:
    """A failure is reported once. It counts as fixed when its check passes, not when it is merely unknown."""
    by_name: dict[str, list[Check]] = {}
    for check in sight.checks:
        by_name.setdefault(check.name, []).append(check)
    if sight.complete:
        memory.alarms = {name: marks for name, marks in memory.alarms.items() if name in by_name}
    for name, checks in by_name.items():
        yield from _difference(name, checks, memory.alarms)


def _difference(name: str, checks: Sequence[Check], alarms: dict[str, list[str]]) -> Iterator[str]:
    if failures := [check for check in checks if check.status is Status.FAILED]:
        new = [check for check in failures if check.mark not in alarms.get(name, ())]
        for check in new:
            yield f"{'WARNING' if check.mark.endswith(NEAR) else 'FAILED'} {name}: {check.detail} {check.fix}".rstrip()
        alarms[name] = [check.mark for check in failures]
    elif name in alarms and all(check.status is Status.OK for check in checks):
        del alarms[name]
        yield f"FIXED {name}: {checks[0].detail}"
