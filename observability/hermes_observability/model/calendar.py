"""Days, weeks and months in one time zone. `hermes.timezone.home_calendar` gives the calendar of a Hermes home."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

PERIODS = ("day", "week", "month")


@dataclass(frozen=True, slots=True)
class Calendar:
    """A time zone's calendar, which converts between Unix times and the clock on the user's wall."""

    zone: tzinfo | None = None  # None is this machine's

    def at(self, ns: int) -> datetime:
        """That moment in this zone, with its offset."""
        moment = datetime.fromtimestamp(ns / 1e9, self.zone)
        return moment if self.zone else moment.astimezone()

    def now(self) -> datetime:
        return datetime.now(self.zone) if self.zone else datetime.now().astimezone()

    def today(self) -> date:
        return self.now().date()

    def ns(self, when: date) -> int:
        """The Unix time of a day's start, or of a datetime. One without an offset is read in this zone."""
        moment = when if isinstance(when, datetime) else datetime.combine(when, time())
        return round(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp() * 1e6) * 1000

    def label(self, period: str, ns: int) -> str:
        """Names that sort by time: the day 2026-12-24, its week 2026-12-21 (the Monday) or its month 2026-12."""
        first = first_day(period, self.at(ns).date()).isoformat()
        return first[:7] if period == "month" else first


def first_day(period: str, day: date) -> date:
    """Where the day, week or month that holds `day` begins. Weeks begin on Monday."""
    return day - timedelta(days={"day": 0, "week": day.weekday(), "month": day.day - 1}[period])


def next_first_day(period: str, day: date) -> date:
    """Where the one after it begins."""
    return first_day(period, first_day(period, day) + timedelta(days={"day": 1, "week": 7, "month": 31}[period]))
