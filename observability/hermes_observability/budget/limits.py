"""The limits in the `budget` setting, and the accounts that each is held against."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from hermes_observability._util.units import money
from hermes_observability.config.settings import Budget, SpendingLimits
from hermes_observability.hermes.cron_jobs import cron_jobs, names_job, session_prefix
from hermes_observability.hermes.home import Unanswered

Period = Literal["turn", "day", "month"]
Unit = Literal["usd", "tokens"]
#: A period, and whose spending in it: "" for everybody's, "job NAME" or "user PSEUDONYM".
Account = tuple[str, str]

_UNITS: Sequence[Unit] = ("usd", "tokens")
_PERIODS: dict[str, Period] = {"monthly": "month", "daily": "day", "turn": "turn"}


class Used(NamedTuple):
    """What counts against a limit. A call without a price adds tokens alone."""

    usd: float = 0.0
    tokens: int = 0

    def plus(self, other: Used) -> Used:
        return Used(round(self.usd + other.usd, 9), self.tokens + other.tokens)

    def minus(self, other: Used) -> Used:
        return Used(round(self.usd - other.usd, 9), self.tokens - other.tokens)

    def at_least(self, other: Used) -> Used:
        return Used(max(self.usd, other.usd), max(self.tokens, other.tokens))

    def of(self, unit: Unit) -> float:
        return self.usd if unit == "usd" else self.tokens


@dataclass(frozen=True, slots=True)
class Limit:
    """One limit that the owner has set."""

    name: str  # its key below `budget`, such as `daily_usd` or `jobs.backup.turn_tokens`
    period: Period
    unit: Unit
    amount: float
    job: str = ""  # as the settings name it
    per_user: bool = False

    def account(self, user: str = "") -> Account:
        return self.period, f"user {user}" if self.per_user else f"job {self.job}" if self.job else ""

    def shown(self, amount: float) -> str:
        return money(amount) if self.unit == "usd" else f"{amount:,.0f} tokens"


def limits_of(budget: Budget) -> list[Limit]:
    """Those that take longest to start again come first."""
    sections: Iterable[tuple[str, SpendingLimits]] = [("", budget), *budget.jobs.items()]
    found = [
        Limit(f"jobs.{job}.{word}_{unit}" if job else f"{word}_{unit}", period, unit, amount, job)
        for job, section in sections
        for word, period in _PERIODS.items()
        for unit in _UNITS
        if (amount := getattr(section, f"{word}_{unit}")) is not None
    ]
    found += [
        Limit(f"user_daily_{unit}", "day", unit, amount, per_user=True)
        for unit in _UNITS
        if (amount := getattr(budget, f"user_daily_{unit}")) is not None
    ]
    return sorted(found, key=lambda limit: [*_PERIODS.values()].index(limit.period))


def applying(limits: Sequence[Limit], job: str, *, has_user: bool) -> list[Limit]:
    """Those that hold for a turn. A job's own limit for a turn takes the place of the general one."""
    own = [limit for limit in limits if limit.job in ("", job) and (has_user or not limit.per_user)]
    replaced = {limit.unit for limit in own if limit.job and limit.period == "turn"}
    return [limit for limit in own if limit.job or limit.period != "turn" or limit.unit not in replaced]


def job_sessions(home: Path, budget: Budget) -> dict[str, tuple[str, ...]]:
    """For each job in the settings, how the ids of its sessions begin. Empty for a name that no job has."""
    jobs = []
    with suppress(Unanswered):  # `jobs` and the watch say so
        jobs = cron_jobs(home) if budget.jobs else []
    return {
        typed: tuple(session_prefix(job.id) for job in jobs if names_job(typed, job.id, job.name))
        for typed in budget.jobs
    }


def job_of(session: str, sessions: dict[str, tuple[str, ...]]) -> str:
    """The job in the settings whose run that session is, or ""."""
    return next((job for job, prefixes in sessions.items() if session.startswith(prefixes)), "")
