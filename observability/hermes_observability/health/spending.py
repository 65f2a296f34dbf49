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
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.costs import Spend, costs, unpriced_models
from hermes_observability.reports.filters import home_of


def check_budget(budget: Budget, journal: Journal, today: date) -> Iterator[Check]:
    """Failures alone: a new day fixes nothing."""
    month = today.replace(day=1)
    periods = (("daily", "Today", today, budget.daily_usd), ("monthly", "This month", month, budget.monthly_usd))
    for kind, period, start, limit in periods:
        if limit is not None and ((spent := _spent(journal, start)).cost_usd or 0) > limit:
            cause = f"{period} has cost {price(spent)}, which is over the budget of {money(limit)}."
            yield failed(f"{kind} budget", cause, f"See `hermes trace costs --since {start}`.", f"{start} {limit}")
    this_month = TurnFilter(since_ns=home_calendar(home_of(journal)).ns(month))
    if (budget.daily_usd or budget.monthly_usd) and unpriced_models(journal, this_month):
        unpriced = _spent(journal, month).unpriced_calls
        cause = f"It leaves out {counted(unpriced, 'model call')} of this month, for want of a price."
        yield failed("budget", cause, "Add the model to the `prices` setting.", str(month))


def _spent(journal: Journal, start: date) -> Spend:
    return costs(journal, "provider", TurnFilter(since_ns=home_calendar(home_of(journal)).ns(start))).total
