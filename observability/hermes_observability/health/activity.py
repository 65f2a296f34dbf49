"""Whether hooks arrive: the journal's record of Hermes's processes, against Hermes's own record of its replies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from hermes_observability._util.times import age
from hermes_observability._util.units import counted, duration
from hermes_observability._util.version import VERSION
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, ago, failed, from_problem, ok, unknown
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.inspection import hermes_version, last_replies
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import covers
from hermes_observability.journal.folder import worker_failure
from hermes_observability.journal.processes import Process, alive, clock_steps, recent_processes
from hermes_observability.model.problems import Problem

LAST_HOOK, RUNNING, CLOCK, WORKER = "last hook", "running", "clock", "worker"
_CLOCK_SECONDS = 86_400
_SLACK_NS = 30 * 10**9  # between Hermes storing a reply and the journal noting its hook
_RESTART = "Restart Hermes, the gateway too, and talk to it once."


def check_worker(profile: Profile) -> Iterator[Check]:
    """Nothing, unless the last worker that an agent started has failed."""
    if (cause := worker_failure(profile.directory)) is not None:
        fix = "Mend that, or install the plugin again. Then talk to Hermes once. Its errors.log may say more."
        yield failed(WORKER, f"Nothing is being recorded, because the worker process failed. {cause}", fix)


def check_last_hook(profile: Profile, journal: Journal | None) -> Check:
    """`journal` is None where there is none yet."""
    last = next(iter(recent_processes(journal, 1)), None) if journal else None
    seen = f"The last hook came {ago(last.seen_ns)}." if last else "No hook has been seen yet."
    try:
        replies = {surface: int(moment * 1e9) for surface, moment in last_replies(profile.home).items()}
    except Unanswered as error:
        return unknown(LAST_HOOK, f"{seen} Whether Hermes has worked since is not known: {error}")
    config = profile.home / "config.yaml"
    # With no hook to go by, only a reply since the plugin was enabled counts against it.
    since = last.seen_ns + _SLACK_NS if last else config.stat().st_mtime_ns if config.exists() else 0
    if later := {surface: moment for surface, moment in replies.items() if moment > since}:
        cause = f"Tracing is silent. {seen} Hermes has answered since: {_listed(later)}.{_update(last)}"
        return failed(LAST_HOOK, cause, f"Fix what else `hermes-trace doctor` finds. {_RESTART}")
    if last is None or journal is None:
        return unknown(LAST_HOOK, seen, _RESTART)
    if missed := {surface: moment for surface, moment in replies.items() if not covers(journal, moment, _SLACK_NS)}:
        cause = f"{seen} But the journal has no turn for Hermes's last answer {_listed(missed)}."
        return unknown(LAST_HOOK, cause, "Unless it was purged, that surface runs without the plugin: restart it.")
    return ok(LAST_HOOK, f"{seen} It was in process {last.pid} on {last.host}.")


def current_processes(journal: Journal) -> list[Process]:
    """The one that had the last turn, and any other that still runs."""
    recent = recent_processes(journal)
    return recent[:1] + [process for process in recent[1:] if alive(journal.directory, process.id)]


def check_running(profile: Profile, journal: Journal) -> Iterator[Check]:
    """A process keeps the code and perhaps the variables that it started with. It follows the settings."""
    files = [path for name in ("config.yaml", ".env") if (path := profile.home / name).exists()]
    edited_ns = max((path.stat().st_mtime_ns for path in files), default=0)
    wanted = {spec.name for spec in profile.taking("traces")}
    for process in recent_processes(journal):
        if not alive(journal.directory, process.id):
            continue
        details = process.details
        who = f"Process {process.pid} on {process.host}"
        if details.get("version") != VERSION:
            yield failed(RUNNING, f"{who} runs version {details.get('version')}, not {VERSION}.", "Restart it.")
        elif process.seen_ns < edited_ns:
            yield unknown(RUNNING, f"{who} has had no turn since config.yaml or .env changed.", "Talk to it once.")
        elif missing := ", ".join(sorted(wanted - set(details.get("destinations", ())))):
            cause = f"{who} does not send to {missing}: it has other variables than this shell."
            yield failed(RUNNING, cause, "Put the variables in Hermes's .env file, and restart it.")
        elif own := [text for text in details.get("problems", ()) if text not in map(str, profile.problems)]:
            yield unknown(RUNNING, f"{who} has problems of its own: {' '.join(own)}", "Fix them, and restart it.")
        else:
            yield ok(RUNNING, f"{who} runs version {VERSION} from {details.get('copy')}.")


def check_clock(journal: Journal) -> Iterator[Check]:
    """Nothing, unless the clock was set back in the last day."""
    steps = clock_steps(journal)
    if steps and age(steps.last_ns) < _CLOCK_SECONDS:
        cause = (
            f"The clock was set back by {duration(steps.seconds)} {ago(steps.last_ns)}, {counted(steps.times, 'time')} "
            "in all. Durations are right, but turns from around then may be listed out of order."
        )
        yield from_problem(CLOCK, Problem(CLOCK, cause, "If it recurs, check the machine's time service.", notice=True))


def _listed(replies: Mapping[str, int]) -> str:
    return ", ".join(f"on {surface} {ago(moment)}" for surface, moment in sorted(replies.items()))


def _update(last: Process | None) -> str:
    before, now = last.details.get("hermes_version") if last else None, hermes_version()
    return f" Hermes went from {before} to {now} in between." if before and now and before != now else ""
