"""The errors page: failures grouped by kind, each with its count day by day."""

from datetime import date, timedelta
from typing import Any, NamedTuple

from hermes_observability.api import JournalReader
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.reports.errors import WITHOUT_MESSAGES, WITHOUT_TREND, ErrorGroup
from hermes_observability.reports.filters import parse_time
from hermes_observability.viewer.turns import PAGE


class Day(NamedTuple):
    """One bar of a group's trend."""

    date: date
    failures: int
    height: float  # in percent of the group's worst day


def errors_page(journals: JournalReader, filters: dict[str, Any], page: int) -> dict[str, object]:
    groups, calendar = journals.errors(**filters), home_calendar(journals.home)
    first = calendar.at(parse_time(filters["since"], calendar)).date()
    days = [first + timedelta(days=day) for day in range((calendar.today() - first).days + 1)]
    unnamed = not all(group.message for group in groups) and load_profile(journals.home).settings.capture == "metadata"
    return {
        "groups": groups,
        "shown": [(group, _trend(group, days)) for group in groups[(page - 1) * PAGE : page * PAGE]],
        "page": page,
        "has_turns": bool(groups or journals.turns(limit=1, **filters)),
        "more": len(groups) > page * PAGE,
        "note": WITHOUT_MESSAGES if unnamed else "",
        "WITHOUT_TREND": WITHOUT_TREND,
    }


def _trend(group: ErrorGroup, days: list[date]) -> list[Day]:
    most = max(group.by_day.values())
    return [Day(day, group.by_day.get(day, 0), 100 * group.by_day.get(day, 0) / most) for day in days]
