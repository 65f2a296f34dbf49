"""Spending against the `budget` setting, by the calendar of this machine."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime, time

from hermes_observability._util.units import counted, money
from hermes_observability.config.settings import Budget
from hermes_observability.insights.health.checks import Check, failed
from hermes_observability.journal.database import Journal

_SPENT = "SELECT total(cost_usd), total(calls * (cost_status = 'unknown')) FROM spend WHERE start_s >= ?"


def check_budget(budget: Budget, journal: Journal, today: date) -> Iterator[Check]:
    """Failures alone: a new day fixes nothing."""
    month = today.replace(day=1)
    periods = (("daily", "Today", today, budget.daily_usd), ("monthly", "This month", month, budget.monthly_usd))
    for kind, period, start, limit in periods:
        if limit is not None and (spent := _spent(journal, start)[0]) > limit:
            cause = f"{period} has cost {money(spent)}, which is over the budget of {money(limit)}."
            yield failed(f"{kind} budget", cause, f"See `hermes trace costs --since {start}`.", f"{start} {limit}")
    if (budget.daily_usd or budget.monthly_usd) and (unpriced := _spent(journal, month)[1]):
        cause = f"It leaves out {counted(unpriced, 'model call')} of this month, for want of a price."
        yield failed("budget", cause, "Add the model to the `prices` setting.", str(month))


def _spent(journal: Journal, start: date) -> tuple[float, int]:
    with journal.read() as connection:
        cost, unpriced = connection.execute(_SPENT, (datetime.combine(start, time()).timestamp(),)).fetchone()
    return round(cost, 9), int(unpriced)
