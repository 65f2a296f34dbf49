"""Whether each cron job gets its work done, from Hermes's records of it and the journal's turns."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Literal

from hermes_observability._util.units import duration
from hermes_observability.config.patterns import check_pattern
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.cron_jobs import CronJob, cron_jobs, session_prefix
from hermes_observability.hermes.cron_runs import Execution, executions
from hermes_observability.hermes.home import Unanswered, config_source, dig, parse_config, plugin_entry, profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal import cron_runs
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.flags import turn_flags
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.flags import EXPECTATION_MISSED, FAILING_FLAGS, UNDELIVERED, is_good_run, too_long
from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Outcome
from hermes_observability.reports.turns import Turn, read_turns

if TYPE_CHECKING:
    from hermes_observability.config.profile import Profile

State = Literal["failing", "overdue", "new", "ok", "paused"]
#: In the order in which jobs are listed.
STATES: Sequence[State] = ("failing", "overdue", "new", "ok", "paused")
RUNS_SHOWN = 14
OVERDUE_SECONDS = 600  # the gateway looks for due jobs every minute

_FAR = 3  # times the usual, or that fraction of it
_LEAST_RUNS, _LEAST_SECONDS, _LEAST_USD = 4, 20, 0.01  # for a difference to count
_SLACK_SECONDS = 2
_PLAIN = {"must_succeed": (list, str), "answer_matches": (str,), "max_seconds": (int, float)}
_NOT_DELIVERED = "Its last answer was not delivered."


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a job. A script that needs no agent has no turn, unless it fails."""

    start: datetime
    seconds: float | None
    outcome: str  # as a turn's `state`
    flags: Sequence[str] = ()
    turn: str | None = None  # its id
    cost: Amount = Amount(None)  # noqa: RUF009 - it is frozen

    @property
    def good(self) -> bool:
        return is_good_run(self.outcome, self.flags)

    @property
    def mark(self) -> str:
        return "▸" if self.outcome == "running" else "✓" if self.good else "✗"

    @property
    def ended(self) -> float:
        """In Unix seconds."""
        return self.start.timestamp() + (self.seconds or 0)

    def json(self) -> dict[str, object]:
        told = {"turn": self.turn, "start": _iso(self.start), "seconds": self.seconds, "outcome": self.outcome}
        return told | {"flags": list(self.flags), "good": self.good, **self.cost.json("cost")}


@dataclass(frozen=True, slots=True)
class Job:
    """A cron job and how it is doing."""

    name: str
    id: str
    state: State
    problem: str | None  # what is wrong, in sentences that quote no content
    since: datetime | None  # when that began
    command: str | None  # what to run to learn more
    step: str | None  # the span of its last run to look at
    unusual: str | None  # its last run took or cost far more or less than usual
    runs: Sequence[Run]  # the last few, the oldest first
    last_good: Run | None
    next_run: datetime | None
    usual_seconds: float | None  # the median of its recent good runs
    usual_cost: Amount
    profile: str
    entry: CronJob

    @property
    def needs_attention(self) -> bool:
        return self.state in ("failing", "overdue")

    @property
    def last_run(self) -> Run | None:
        """Of those that have ended."""
        return next((run for run in reversed(self.runs) if run.outcome != "running"), None)

    @property
    def strip(self) -> str:
        """Its last runs as marks, the oldest first."""
        return "".join(run.mark for run in self.runs)

    def json(self) -> dict[str, object]:
        """As `hermes trace jobs --json` prints it."""
        return {
            **{"name": self.name, "id": self.id, "state": self.state, "problem": self.problem},
            **{"since": _iso(self.since), "command": self.command, "step": self.step, "unusual": self.unusual},
            "last_good_run": self.last_good and self.last_good.json(),
            "next_run": _iso(self.next_run),
            "usual_seconds": self.usual_seconds,
            **self.usual_cost.json("usual_cost"),
            "profile": self.profile,
            "runs": [run.json() for run in self.runs],
        }


def read_jobs(home: Path, journal: Journal | None) -> list[Job]:
    """Those that need attention first. Raises Unanswered if Hermes's list of jobs cannot be read.

    Without a journal, it goes by Hermes's records alone.
    """
    if not (entries := cron_jobs(home)):
        return []
    reader = _Reader(home, journal, _job_settings(home) if any(not entry.runs_agent for entry in entries) else None)
    return sorted(map(reader.job, entries), key=job_order)


def job_order(job: Job) -> tuple[int, str]:
    return STATES.index(job.state), job.name.casefold()


def expectation_problems(home: Path) -> list[Problem]:
    """What keeps an expectation from being checked, such as a name that no job has."""
    problems = profile.problems if (profile := _job_settings(home)) else ()
    return [problem for problem in problems if problem.subject.startswith(("jobs", "config.yaml"))]


def _job_settings(home: Path) -> Profile | None:
    """Loading the settings takes longer than this report, so it is left out where no expectation needs a look."""
    with suppress(ValueError, Unanswered):
        if b"jobs" not in (source := config_source(home)):
            return None
        written = dig(plugin_entry(parse_config(source, {})[0]), "settings", "jobs") or {}
        names = {
            each for job in cron_jobs(home) if job.runs_agent for each in (job.id, job.name if job.named else None)
        }
        if isinstance(written, dict) and all(name in names and _is_plain(each) for name, each in written.items()):
            return None
    from hermes_observability.config.profile import load_profile

    return load_profile(home)


def _is_plain(expected: object) -> bool:
    """Whether it is surely valid. Raises ValueError for a pattern that is not."""
    if not isinstance(expected, dict) or any(type(expected[key]) not in _PLAIN.get(key, ()) for key in expected):
        return False
    check_pattern("The pattern", expected.get("answer_matches", ""))
    return expected.get("max_seconds", 1) > 0 and all(
        isinstance(tool, str) for tool in expected.get("must_succeed", ())
    )


class _Reader:
    """A reader of one home's jobs."""

    def __init__(self, home: Path, journal: Journal | None, profile: Profile | None) -> None:
        self._home, self._journal, self._profile = home, journal, profile
        self._calendar, self._executions = home_calendar(home), executions(home)

    def job(self, entry: CronJob) -> Job:
        recent, good, first_bad = self._turns(entry)
        runs = self._runs(entry, recent)
        ended = [run for run in runs if run.outcome != "running"]
        # The journal reaches further back than the runs at hand, but only they have Hermes's own verdict.
        earlier = [_of_turn(turn) for turn in good if all(turn.id != run.turn for run in runs)]
        last_good = max((run for run in (*earlier, *ended) if run.good), key=lambda run: run.ended, default=None)
        usual = [run for run in ended[-RUNS_SHOWN:] if run.good] or ended[-RUNS_SHOWN:]
        job = Job(
            *(
                entry.name,
                entry.id,
                "ok" if ended else "new",
                None,
                None,
                None,
                None,
                " ".join(_unusual(ended)) or None,
            ),
            *(runs[-RUNS_SHOWN:], last_good, self._at(entry.due if entry.active else None), *_usual(usual)),
            *(profile_name(self._home), entry),
        )
        if not entry.active and not entry.finished:
            return replace(job, state="paused")
        late, listing = self._lateness(entry, runs), hermes_command(self._home, "cron", "list")
        if ended and not ended[-1].good:
            last, after = ended[-1], last_good.ended if last_good else 0
            starts = [run.start for run in (*ended, *map(_of_turn, first_bad)) if run.ended > after and not run.good]
            problem, step = self._cause(entry, last)
            command = hermes_command(self._home, "trace", "explain", last.turn[:8]) if last.turn else listing
            since = min(starts, key=datetime.timestamp, default=last.start)
            return replace(
                job, state="failing", problem=f"{problem} {late}".strip(), since=since, command=command, step=step
            )
        if late:
            command = listing if entry.damage or not entry.due else hermes_command(self._home, "cron", "status")
            return replace(job, state="overdue", problem=late, since=job.next_run, command=command)
        return job

    def _turns(self, entry: CronJob) -> Sequence[Sequence[Turn]]:
        """Its latest, its last good one, and the first after that."""
        if self._journal is None:
            return [], [], []
        try:
            with self._journal.read():
                found = cron_runs.job_turns(self._journal, session_prefix(entry.id), RUNS_SHOWN)
                return [read_turns(self._journal, rows) if rows else [] for rows in found]
        except JournalError as error:
            if error.reason != "missing":
                raise
        return [], [], []

    def _runs(self, entry: CronJob, turns: Sequence[Turn]) -> list[Run]:
        """The oldest first. Hermes's records add the runs without a turn, and what went wrong after a turn."""
        runs = sorted(map(_of_turn, turns), key=lambda run: run.start.timestamp())
        for execution in [each for each in self._executions if each.job_id == entry.id][-RUNS_SHOWN:]:
            start, end = execution.start_ns / 1e9, execution.end_ns / 1e9
            own = next(
                (at for at, run in enumerate(runs) if run.turn and start - 0.01 <= run.start.timestamp() <= end), None
            )
            if own is None:
                runs.append(self._of_execution(entry, execution))
            elif execution.status == "failed" and runs[own].outcome == Outcome.OK:
                runs[own] = replace(runs[own], outcome=Outcome.ERROR)
        runs.sort(key=lambda run: run.start.timestamp())
        ended = [run for run in runs if run.outcome != "running"]
        if not (entry.last_status or entry.undelivered):
            return runs
        at = entry.last_run or (ended[-1].ended if ended else time.time())
        if not ended or at - ended[-1].ended > OVERDUE_SECONDS:  # Hermes 0.16 keeps no other record of it
            ended.append(Run(self._calendar.at(int(at * 1e9)), None, Outcome.OK))
        if at >= ended[-1].start.timestamp() - _SLACK_SECONDS:
            last = ended[-1]
            outcome = Outcome.ERROR if entry.last_status == "error" and last.outcome == Outcome.OK else last.outcome
            flags = list(dict.fromkeys([*last.flags, *[UNDELIVERED] * entry.undelivered]))
            ended[-1] = replace(last, outcome=outcome, flags=flags)
        return [*ended, *(run for run in runs if run.outcome == "running")]

    def _of_execution(self, entry: CronJob, execution: Execution) -> Run:
        outcome = {"completed": Outcome.OK, "failed": Outcome.ERROR}.get(execution.status, Outcome.INCOMPLETE)
        seconds = None if outcome is Outcome.INCOMPLETE else round((execution.end_ns - execution.start_ns) / 1e9, 6)
        flags = [EXPECTATION_MISSED] * bool(self._overran(entry, seconds)) + [UNDELIVERED] * execution.undelivered
        return Run(self._calendar.at(execution.start_ns), seconds, outcome, flags)

    def _overran(self, entry: CronJob, seconds: float | None) -> str:
        expected = self._profile and not entry.runs_agent and self._profile.settings.expectations(entry.id, entry.name)
        return too_long(seconds or 0, expected.max_seconds) if expected else ""

    def _cause(self, entry: CronJob, run: Run) -> tuple[str, str | None]:
        """Why a run was not good, and its step to look at."""
        every = turn_flags(self._journal, run.turn) if self._journal and run.turn else []
        flags = [flag for flag in every if flag.name in FAILING_FLAGS]
        reasons = [] if run.outcome == Outcome.OK else [self._ending(entry, run)]
        reasons += [flag.reason for flag in flags if flag.name != UNDELIVERED]
        reasons += [self._overran(entry, run.seconds), _NOT_DELIVERED * (UNDELIVERED in run.flags)]
        return " ".join(filter(None, reasons)), flags[0].steps[0] if flags and flags[0].steps else None

    def _ending(self, entry: CronJob, run: Run) -> str:
        root = SpanReader(self._journal).any_of_turn(run.turn) if self._journal and run.turn else None
        reason = (root.text(attr.END_REASON) if root else None) or ""
        if run.outcome == "abandoned" or reason == "process_died":
            return "Hermes died during its last run."
        if not entry.runs_agent:
            return "Its script failed."
        if reason == "cron_run_failed":
            return "Its last run failed before the agent started."
        how = {"blocked": "was stopped", "cancelled": "was interrupted", "timeout": "timed out"}.get(
            run.outcome, "failed"
        )
        return f"Its last run {how}{'' if reason in ('', 'completed', 'interrupted') else f' ({reason})'}."

    def _lateness(self, entry: CronJob, runs: Sequence[Run]) -> str:
        if entry.finished or any(run.outcome == "running" for run in runs):
            return ""
        if entry.damage:
            return entry.damage
        if entry.due is None:
            return "It is enabled but has no next run, so it will never run."
        if (late := time.time() - entry.due) > OVERDUE_SECONDS * (6 if entry.claimed else 1):
            return f"It was due {duration(late)} ago. Cron runs only while the gateway does."
        return ""

    def _at(self, seconds: float | None) -> datetime | None:
        return None if seconds is None else self._calendar.at(int(seconds * 1e9))


def _of_turn(turn: Turn) -> Run:
    return Run(
        turn.start,
        turn.seconds,
        turn.state,
        turn.flags,
        turn.id,
        turn.spend.cost if turn.spend.calls else Amount(None),
    )


def _usual(runs: Sequence[Run]) -> tuple[float | None, Amount]:
    lengths = [run.seconds for run in runs if run.seconds is not None]
    costs = sorted((run.cost for run in runs if run.cost.usd is not None), key=lambda cost: cost.known_usd)
    return median_low(lengths) if lengths else None, costs[(len(costs) - 1) // 2] if costs else Amount(None)


def _unusual(ended: Sequence[Run]) -> Iterator[str]:
    before = [run for run in ended[-RUNS_SHOWN:-1] if run.good]
    if len(before) < _LEAST_RUNS:
        return
    last, (seconds, cost) = ended[-1], _usual(before)
    if _is_far(last.seconds, seconds, _LEAST_SECONDS):
        yield f"Its last run took {duration(last.seconds)}, against the usual {duration(seconds)}."
    if _is_far(last.cost.usd, cost.usd, _LEAST_USD):
        yield f"Its last run cost {last.cost}, against the usual {cost}."


def _is_far(value: float | None, usual: float | None, least: float) -> bool:
    if value is None or usual is None:
        return False
    return abs(value - usual) >= least and max(value, usual) >= _FAR * min(value, usual)


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
