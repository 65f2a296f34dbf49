"""The watch on whether the work gets done: cron jobs, and the flags that nobody sees in the chat itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from hermes_observability._util.terminal import plain, sentences
from hermes_observability._util.units import counted
from hermes_observability.budget.limits import Used, applying, job_of, job_sessions, limits_of
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, ago, failed, ok, unknown
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.cron_jobs import session_prefix
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.flags import turn_flags
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.model.flags import FAILING_FLAGS, FALLBACK, UNDELIVERED
from hermes_observability.reports.jobs import Job
from hermes_observability.reports.running import running_turns

_MOST_TURNS = 500
_MOMENT = "%b %d, %H:%M"


def check_job(job: Job) -> Check:
    """Its failure has one mark whatever the cause, so the watch speaks once until it recovers."""
    name = f"cron job {plain(job.name)} ({plain(job.id)})"
    if job.needs_attention:
        since = f" Failing since {job.since:{_MOMENT}}." if job.since and job.state == "failing" else ""
        mark = "run" if job.state == "failing" else job.state
        return failed(name, f"{sentences(job.problem or '')}{since}", f"See `{job.command}`.", mark)
    return ok(name, "Its last run went well.") if job.state == "ok" else unknown(name, "It has not run yet.")


def check_fallbacks(home: Path, journal: Journal, since_ns: int) -> Iterator[Check]:
    """One failure for each model that has stood in since then. So it is told again only after a quiet day."""
    by_model = _grouped(_flagged(journal, FALLBACK, since_ns), lambda turn: turn.model or "")
    for model, turns in by_model.items():
        first = home_calendar(home).at(turns[-1].start_ns)
        told = f"{_reason(journal, turns[0], FALLBACK)} {counted(len(turns), 'turn')} since {first:{_MOMENT}}."
        yield failed("model", told, _explain(home, turns[0]), model)


def flagged_news(
    home: Path, journal: Journal, since_ns: int, told: Collection[str], jobs: Sequence[Job]
) -> tuple[list[str], list[str]]:
    """Lines on undelivered answers and on bad runs of jobs that have recovered or are gone, and the turns told of."""
    flagged = {turn.root_id: turn for flag in FAILING_FLAGS for turn in _flagged(journal, flag, since_ns)}
    failing = tuple(session_prefix(job.id) for job in jobs if job.state == "failing")
    fresh = [turn for turn in flagged.values() if turn.root_id not in told and not turn.session_id.startswith(failing)]
    lines = []
    for name, turns in _grouped(fresh, lambda turn: turn.cron_job or "").items():
        if name:
            what = f"{counted(len(turns), 'bad run')} of cron job {plain(name)}. {_reason(journal, turns[0])}"
        elif turns := [turn for turn in turns if UNDELIVERED in turn.flag_names]:
            what = f"{counted(len(turns), 'undelivered answer')}. {_reason(journal, turns[0], UNDELIVERED)}"
        else:
            continue  # whoever was chatting has seen the rest
        last = home_calendar(home).at(turns[0].start_ns)
        lines.append(f"SEEN {what} The last was on {last:{_MOMENT}}. {_explain(home, turns[0])}")
    return lines, sorted(flagged)


def _flagged(journal: Journal, flag: str, since_ns: int) -> list[TurnRow]:
    """The newest first."""
    return list_turns(journal, TurnFilter(since_ns=since_ns, flag=flag), limit=_MOST_TURNS)


def _grouped(turns: Iterable[TurnRow], key: Callable[[TurnRow], str]) -> dict[str, list[TurnRow]]:
    groups = defaultdict[str, list[TurnRow]](list)
    for turn in sorted(turns, key=lambda turn: -turn.start_ns):
        groups[key(turn)].append(turn)
    return groups


def _reason(journal: Journal, turn: TurnRow, name: str | None = None) -> str:
    """Of that flag, or else of the gravest."""
    return sentences(next((flag.reason for flag in turn_flags(journal, turn.root_id) if name in (None, flag.name)), ""))


def _explain(home: Path, turn: TurnRow) -> str:
    return f"See `{hermes_command(home, 'trace', 'explain', turn.root_id[:8])}`."


def check_running_turns(profile: Profile, journal: Journal) -> Iterator[Check]:
    """Failures alone: nothing is fixed when such a turn ends."""
    budget = profile.settings.budget
    limits, sessions = limits_of(budget), job_sessions(profile.home, budget)
    for running in running_turns(journal):
        turn, loop = running.turn, running.loop
        where = f"cron job {turn.cron_job}" if turn.cron_job else turn.platform or "an unknown platform"
        name = f"turn {turn.id[:8]}"
        began = f"It began {ago(turn.start_ns)} ({plain(where)}) and is still running."
        held = applying(limits, job_of(turn.session_id, sessions), has_user=bool(turn.user_id))
        stopper = "The budget will stop it." if budget.stop and held else "Nothing stops it but you."
        fix = f"`hermes trace explain {turn.id[:8]}` says more. {stopper}"
        if loop:
            yield failed(name, f"{began} It may be in a loop. {plain(loop.reason, 200)}", fix, "loop")
        used = Used(turn.spend.cost.known_usd, turn.tokens or 0)
        for limit in held:
            if limit.period == "turn" and used.of(limit.unit) > limit.amount and not budget.stop:
                spent = f"cost {turn.price}" if limit.unit == "usd" else f"used {limit.shown(used.tokens)}"
                cost = f"It has {spent}, which is over the budget of {limit.shown(limit.amount)} for a turn."
                mark = "cost" if limit.unit == "usd" else "tokens"
                yield failed(name, f"{began} {cost}", f"{fix} With `budget.stop`, the budget would.", mark)
