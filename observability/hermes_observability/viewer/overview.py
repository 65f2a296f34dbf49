"""The overview: charts of the last hours or days, and the turns and tools that stand out in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hermes_observability._util.units import duration, number
from hermes_observability.api import JournalReader
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.model.calendar import Calendar
from hermes_observability.reports.overview import Activity, combined, merged_overview, period_edges, read_overview
from hermes_observability.viewer.charts import Chart, Column, colours, dollars
from hermes_observability.viewer.rendering import address, percent

#: The keys are what `--since` takes, and mean the same.
RANGES = {"24h": "24 hours", "7d": "7 days", "30d": "30 days"}
_HOURS = {"24h": 24, "7d": 7 * 24, "30d": 30 * 24}
_SHOWN = 5
_ROUND_SECONDS = (1, 2, 4, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600, 7200, 14_400)
_ROUND_COUNTS = (2, 4, 6, 8, 10)


class ChartPeriod(NamedTuple):
    """One column of the overview's charts."""

    label: str
    since: str
    until: str  # empty for the last
    figures: Activity
    note: str = ""


def overview_page(journals: JournalReader, span: str, now_ns: int) -> dict[str, object]:
    calendar, since_ns = home_calendar(journals.home), now_ns - _HOURS[span] * 3600 * 10**9
    since, edges = calendar.at(since_ns), period_edges(since_ns, now_ns, calendar)
    overview = merged_overview(journals.each(partial(read_overview, edges_ns=edges), {}).values())
    periods = _periods(edges, overview.activities, calendar, span == "24h")
    total = combined([period.figures for period in periods])
    return {
        "since": since,
        "attention": journals.attention(since),
        "budgets": journals.limits(),
        "kept": (overview.kept_turns, overview.first_ns or now_ns),
        "periods": periods,
        "total": total,
        "running": len(journals.turns(outcome="running")),
        "charts": _charts(periods, total),
        "costliest": [turn for turn in journals.turns(sort="cost", limit=_SHOWN, since=since) if turn.cost_usd],
        "slowest": [turn for turn in journals.turns(sort="time", limit=_SHOWN, since=since) if turn.end],
        "tools": overview.failing_tools[:_SHOWN],
    }


def _periods(
    edges: Sequence[int], activities: Sequence[Activity], calendar: Calendar, hourly: bool
) -> list[ChartPeriod]:
    starts = [calendar.at(edge) for edge in edges[:-1]]
    bounds = [f"{start:%Y-%m-%dT%H:%M}".removesuffix("T00:00") for start in starts] + [""]
    return [
        ChartPeriod(
            f"{start:%H:%M}" if hourly else f"{start:%b} {start.day}",
            bounds[index],
            bounds[index + 1],
            activities[index],
            "" if hourly or index else f"from {start:%H:%M}",
        )
        for index, start in enumerate(starts)
    ]


def _charts(periods: Sequence[ChartPeriod], total: Activity) -> dict[str, Chart]:
    def columns(values: Callable[[Activity], Mapping[str, float | None]], **query: str) -> list[Column]:
        return [
            Column(
                period.label,
                address("/turns", since=period.since, until=period.until, **query),
                {name: value for name, value in values(period.figures).items() if value is not None},
                period.note,
            )
            for period in periods
        ]

    def counted(count: float) -> str:
        return number(round(count))

    spend = columns(lambda f: {model: spend.cost_usd for model, spend in f.by_model.items()}, sort="cost")
    turns = columns(lambda f: {"turns": f.turns})
    failures = columns(lambda f: {"failed turns": f.failed_turns}, outcome="failed")
    latency = columns(lambda f: {"median": f.latency(0.5), "p95": f.latency(0.95)}, sort="duration")
    cache = columns(lambda f: {"read from the cache": f.cache_hits})
    return {
        "spend": Chart(spend, colours(total.by_model), dollars),
        "turns": Chart(turns, {"turns": "c0"}, counted, steps=_ROUND_COUNTS),
        "failures": Chart(failures, {"failed turns": "bad"}, counted, steps=_ROUND_COUNTS),
        "latency": Chart(latency, {"median": "c0", "p95": "c2"}, _seconds, False, _ROUND_SECONDS),
        "cache": Chart(cache, {"read from the cache": "c1"}, percent, False, (1,)),
    }


def _seconds(seconds: float) -> str:
    return duration(seconds).replace(".0 s", " s").removesuffix(" 0 s").removesuffix(" 0 min")
