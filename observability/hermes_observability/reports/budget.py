"""Spending against each limit, and limits to propose to somebody who has none."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from hermes_observability._util.times import DAY_NS
from hermes_observability.budget.limits import Limit, Period, Unit, Used, applying, job_of, job_sessions, limits_of
from hermes_observability.budget.tally import Recorded, Tally, recorded_accounts
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.hermes.home import config_source
from hermes_observability.hermes.stopping import is_agents_shell
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.journal.spend import first_call_ns
from hermes_observability.model.amount import Amount
from hermes_observability.model.calendar import Calendar, next_first_day
from hermes_observability.model.spend import Spend
from hermes_observability.reports.costs import costs
from hermes_observability.reports.filters import home_of

NEAR = 0.8  # of a limit
HISTORY_DAYS = 30
_RATE_DAYS = 7


@dataclass(frozen=True, slots=True)
class LimitUse:
    """One limit and what counts against it now. For a limit on a turn, that is today's costliest turn."""

    limit: Limit
    spent: float  # in the limit's unit; calls without a price are not in a sum of dollars
    allowed: float = 0  # beyond the limit, until midnight
    unpriced: bool = False  # the dollars may be more
    user: str | None = None  # as the journal names them; None where it does not

    @property
    def name(self) -> str:
        return self.limit.name

    @property
    def amount(self) -> float:
        """What may be spent, with what the owner has allowed."""
        return round(self.limit.amount + self.allowed, 9)

    @property
    def share(self) -> float:
        return self.spent / self.amount if self.amount else 1.0

    @property
    def state(self) -> Literal["ok", "near", "spent"]:
        """A limit on a turn is always `ok`, since the next turn starts from zero."""
        if self.limit.period == "turn":
            return "ok"
        return "spent" if self.spent >= self.amount else "near" if round(self.share, 9) >= NEAR else "ok"

    @property
    def title(self) -> str:
        period = {"turn": "Today's costliest turn", "day": "Today", "month": "This month"}[self.limit.period]
        whose = f"job {self.limit.job}" if self.limit.job else f"user {self.user}" if self.user else "one user"
        return f"{period}, {whose}" if self.limit.job or self.limit.per_user else period

    @property
    def spent_text(self) -> str:
        if self.limit.unit == "tokens":
            return self.limit.shown(self.spent)
        return str(Amount(None if self.unpriced and not self.spent else self.spent, self.unpriced))

    @property
    def amount_text(self) -> str:
        return self.limit.shown(self.amount)

    def json(self) -> dict[str, object]:
        limit = self.limit
        return {
            **{"name": self.name, "period": limit.period, "unit": limit.unit, "job": limit.job or None},
            **{"user": self.user, "limit": limit.amount, "allowed": self.allowed, "spent": self.spent},
            **{"unpriced": self.unpriced, "share": round(self.share, 4), "state": self.state},
        }


@dataclass(frozen=True, slots=True)
class SuggestedLimit:
    """A limit that the last 30 days suggest."""

    limit: Limit
    stopped_turns: int  # that it would have stopped, by each turn's total

    def json(self) -> dict[str, object]:
        return {"name": self.limit.name, "limit": self.limit.amount, "stopped_turns": self.stopped_turns}


@dataclass(frozen=True, slots=True)
class BudgetReport:
    """A home's limits, and where its month is heading."""

    stops: bool
    limits: Sequence[LimitUse]
    month: Spend
    expected_cost: Amount  # at the month's end, at the daily mean of the last week
    expected_tokens: int
    proposals: Sequence[SuggestedLimit] = ()  # only where no limit is set
    past_turns: int = 0  # that the proposals rest on

    def expected(self, use: LimitUse) -> float | None:
        """At the month's end, for the home's monthly limits."""
        if use.limit.period != "month" or use.limit.job:
            return None
        return self.expected_cost.usd if use.limit.unit == "usd" else self.expected_tokens

    def json(self) -> dict[str, object]:
        """As `hermes trace budget --json` prints it, less the problems."""
        month = {**self.month.cost.json("cost"), "tokens": self.month.tokens}
        return {
            "stop": self.stops,
            "limits": [use.json() for use in self.limits],
            "month": month | self.expected_cost.json("expected_cost") | {"expected_tokens": self.expected_tokens},
            "proposals": [proposal.json() for proposal in self.proposals],
            "past_turns": self.past_turns,
        }


def read_budget(profile: Profile, journal: Journal) -> BudgetReport:
    calendar = home_calendar(profile.home)
    today, now = calendar.today(), time.time_ns()
    uses = read_limits(profile, journal, today)
    report = BudgetReport(profile.settings.budget.stop, uses, Spend(), Amount(0.0), 0)
    if not journal.path.exists():
        return report
    month = costs(journal, "provider", TurnFilter(since_ns=calendar.ns(today.replace(day=1)))).total
    since = max(now - _RATE_DAYS * DAY_NS, first_call_ns(journal) or 0)
    week = costs(journal, "provider", TurnFilter(since_ns=since)).total
    times = (calendar.ns(next_first_day("month", today)) - now) / max(now - since, DAY_NS)
    tokens = round((month.tokens or 0) + (week.tokens or 0) * times)
    report = replace(report, month=month, expected_cost=month.cost + week.cost * times, expected_tokens=tokens)
    if uses:
        return report
    turns = list_turns(journal, TurnFilter(since_ns=now - HISTORY_DAYS * DAY_NS), sort="oldest")
    return replace(report, proposals=list(_proposals(turns, calendar)), past_turns=len(turns))


def read_limits(profile: Profile, journal: Journal, day: date) -> list[LimitUse]:
    """On that day. A limit for each user comes once for each who has spent, the highest first."""
    budget, calendar = profile.settings.budget, home_calendar(profile.home)
    if not (limits := limits_of(budget)):
        return []
    recorded, tally = recorded_accounts(profile, journal, calendar, day), Tally(profile.directory, day)
    with suppress(OSError):  # `status` says so
        tally.catch_up(recorded, write=False) if budget.stop else tally.read()
    uses = []
    for limit in reversed(limits):
        if limit.period == "turn":
            spent, unpriced = _costliest_turn(profile, journal, limit, calendar.ns(day))
            uses.append(LimitUse(limit, spent, tally.allowed(limit), unpriced and limit.unit == "usd"))
            continue
        users = {each for each in {*recorded, *tally.accounts()} if limit.per_user and each[1].startswith("user ")}
        found = []
        for account in users or {limit.account()}:
            known = recorded.get(account, Recorded(Spend()))
            spent = (known.used.at_least(tally.used(account)) if budget.stop else known.used).of(limit.unit)
            unpriced = known.spend.is_lower_bound and limit.unit == "usd"
            found.append(LimitUse(limit, spent, tally.allowed(limit), unpriced, known.user or None))
        uses += sorted(found, key=lambda use: (-use.spent, use.user or ""))
    return uses


def standing_limits(journal: Journal) -> list[LimitUse]:
    """Today's state of each limit for a day or month, in the journal's home."""
    home, source = home_of(journal), b""
    with suppress(ValueError):  # `status` says so
        source = config_source(home)
    if b"budget" not in source.lower():  # loading the settings is slow beside a page or a snapshot
        return []
    uses = read_limits(load_profile(home), journal, home_calendar(home).today())
    return [use for use in _highest(uses) if use.limit.period != "turn"]


def allow_more(profile: Profile, journal: Journal, amount: float, name: str | None) -> None:
    """Raise a limit until midnight. Running agents read that before their next model call."""
    if is_agents_shell():
        raise PermissionError("An agent may not raise a limit. The owner can, in their own terminal.")
    today = home_calendar(profile.home).today()
    Tally(profile.directory, today).allow(_allowances(read_limits(profile, journal, today), amount, name))


def _highest(uses: Sequence[LimitUse]) -> list[LimitUse]:
    """One for each limit: of a limit for each user, that of the user who has spent most."""
    first: dict[str, LimitUse] = {}
    for use in uses:
        first.setdefault(use.name, use)
    return list(first.values())


def _allowances(uses: Sequence[LimitUse], amount: float, name: str | None) -> dict[str, float]:
    """What to add to which limits, so that so much more can be spent today. Raises ValueError with the cause.

    Without a name, that is the day's limit in dollars. The month's is raised as far as it would be in the way.
    """
    known = {use.name: use for use in _highest(uses)}
    if not known:
        raise ValueError("No limit is set, so there is nothing to allow more of.")
    names = [name.removeprefix("budget.")] if name else [each for each in ("daily_usd", "monthly_usd") if each in known]
    use = known.get((names or [*known])[0]) if names or len(known) == 1 else None
    if use is None:
        raise ValueError(f"Say which limit, with --for and one of: {', '.join(known)}.")
    over = 0 if use.limit.period == "turn" else max(0, use.spent - use.amount)
    found = {use.name: round(amount + over, 9)}
    if len(names) > 1 and (short := known[names[1]].spent + amount - known[names[1]].amount) > 0:
        found[names[1]] = round(short, 9)
    return found


def _costliest_turn(profile: Profile, journal: Journal, limit: Limit, since_ns: int) -> tuple[float, bool]:
    budget, turns = profile.settings.budget, []
    try:
        turns = list_turns(journal, TurnFilter(since_ns=since_ns))
    except JournalError as error:
        if error.reason != "missing":
            raise
    sessions, limits = job_sessions(profile.home, budget), limits_of(budget)
    jobs = {job for job in ("", *sessions) if limit in applying(limits, job, has_user=False)}
    held = [turn for turn in turns if job_of(turn.session_id, sessions) in jobs]
    return max((_used(turn).of(limit.unit) for turn in held), default=0), any(turn.unpriced_calls for turn in held)


def _used(turn: TurnRow) -> Used:
    return Used(Amount(turn.cost_usd).known_usd, turn.tokens or 0)


def _proposals(turns: Sequence[TurnRow], calendar: Calendar) -> Iterator[SuggestedLimit]:
    """With room for an unusual turn or day, and none for a runaway. In tokens where most turns have no cost."""
    worked = [turn for turn in turns if turn.tokens]
    if not worked:
        return
    unit: Unit = "usd" if 2 * sum(bool(turn.cost_usd) for turn in worked) > len(worked) else "tokens"
    days = Counter[str]()
    for turn in worked:
        days[calendar.label("day", turn.start_ns)] += _used(turn).of(unit)  # type: ignore[assignment]
    for_turn = _round_up(3 * _percentile([used for turn in worked if (used := _used(turn).of(unit))], 0.95))
    for_day = max(_round_up(2 * _percentile([*days.values()], 0.9)), for_turn)
    known_days = max((time.time_ns() - worked[0].start_ns) / DAY_NS, 1)
    for_month = max(_round_up(1.5 * 30 * days.total() / known_days), for_day)
    amounts: Sequence[tuple[str, Period, float]]
    amounts = ("turn", "turn", for_turn), ("daily", "day", for_day), ("monthly", "month", for_month)
    for word, period, amount in amounts:
        limit = Limit(f"{word}_{unit}", period, unit, amount if unit == "usd" else math.ceil(amount))
        yield SuggestedLimit(limit, _stopped(worked, limit, calendar))


def _stopped(turns: Sequence[TurnRow], limit: Limit, calendar: Calendar) -> int:
    """A turn is stopped if the limit is spent before its last call. Its calls are taken to cost the same."""
    spent, count = dict[str, float](), 0
    for turn in turns:
        key = turn.root_id if limit.period == "turn" else calendar.label(limit.period, turn.start_ns)
        before, used = spent.get(key, 0), _used(turn).of(limit.unit)
        count += before + used * (1 - 1 / max(turn.model_calls, 1)) >= limit.amount
        spent[key] = before + used
    return count


def _percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]


def _round_up(amount: float) -> float:
    """To 1, 2, 3 or 5 times a power of ten, and to a cent at least."""
    power = 10.0 ** math.floor(math.log10(amount := max(amount, 0.01)))
    return next(round(step * power, 2) for step in (1, 2, 3, 5, 10) if step * power >= amount)
