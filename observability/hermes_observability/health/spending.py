"""Spending against the `budget` setting, by the days of Hermes's time zone."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from hermes_observability._util.units import counted, money
from hermes_observability.config.settings import Budget
from hermes_observability.health.checks import Check, failed
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.calendar import first_day
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.costs import costs, unpriced_models
from hermes_observability.reports.filters import home_of


def check_budget(budget: Budget, journal: Journal, today: date, since: date | None = None) -> Iterator[Check]:
    """Of each day and month from `since` to today. Failures alone: a new day fixes nothing."""
    month = today.replace(day=1)
    periods = ("daily", "day", "Today", budget.daily_usd), ("monthly", "month", "This month", budget.monthly_usd)
    for kind, by, present, limit in periods:
        if limit is None:
            continue
        for label, spent in costs(journal, by, _from(journal, first_day(by, min(since or today, today)))).rows:
            start = date.fromisoformat(f"{label}-01"[:10])
            if (spent.cost_usd or 0) > limit:
                period = f"{present} has" if start == first_day(by, today) else f"The {by} {label}"
                cause = f"{period} cost {price(spent)}, which is over the budget of {money(limit)}."
                yield failed(f"{kind} budget", cause, f"See `hermes trace costs --since {start}`.", f"{start} {limit}")
    this_month = _from(journal, month)
    if (budget.daily_usd or budget.monthly_usd or budget.turn_usd) and unpriced_models(journal, this_month):
        unpriced = costs(journal, "provider", this_month).total.unpriced_calls
        cause = f"It leaves out {counted(unpriced, 'model call')} of this month, for want of a price."
        yield failed("budget", cause, "Add the model to the `prices` setting.", str(month))


def _from(journal: Journal, start: date) -> TurnFilter:
    return TurnFilter(since_ns=home_calendar(home_of(journal)).ns(start))
