"""The overview's figures. They come from the tables that add up spans, never from the spans."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from hermes_observability._util.units import duration, number
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.viewer.charts import Chart, Column, dollars
from hermes_observability.viewer.rendering import address, percent
from hermes_observability.viewer.turns import select_turns

RANGES = {"24h": "24 hours", "7d": "7 days", "30d": "30 days"}
_SHOWN = 5
_ROUND_SECONDS = (1, 2, 4, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600, 7200, 14_400)

_TURNS = """SELECT count(*),
  count(*) FILTER (WHERE outcome != 'ok' AND outcome IN ('error', 'timeout', 'incomplete')),
  ifnull(group_concat((end_ns - start_ns) / 1000000), '') FROM turns WHERE start_ns >= ? AND start_ns < ?"""
# One seek for each model, and then one range for each model and period: GROUP BY would sort every row.
_MODELS = """WITH RECURSIVE models (name) AS (SELECT min(model) FROM spend WHERE calls > 0 UNION ALL
  SELECT (SELECT min(model) FROM spend WHERE calls > 0 AND model > name) FROM models WHERE name IS NOT NULL)
  SELECT name FROM models WHERE name IS NOT NULL"""
_SPEND = """SELECT total(cost_usd), total(prompt_tokens), total(cache_read_tokens), total(cache_savings_usd),
  total(calls) FILTER (WHERE cost_status = 'unknown'), max(cost_status NOT IN ('', 'unknown'))
  FROM spend WHERE calls > 0 AND model = ? AND start_s >= ? AND start_s < ?"""
_TOOLS = """SELECT tool, sum(tool_use.failures), count(*) FROM tool_use CROSS JOIN turns ON turns.id = turn
  WHERE tool_use.failures > 0 AND start_ns >= ? GROUP BY tool ORDER BY 2 DESC, 1 LIMIT ?"""


@dataclass
class Figures:
    turns: int = 0
    failed_turns: int = 0
    milliseconds: list[int] = field(default_factory=list)  # of each finished turn, in order
    cost: dict[str, float] = field(default_factory=dict)  # of each model with a price
    unpriced_calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    savings: float = 0

    @property
    def spend(self) -> float | None:
        return None if self.unpriced_calls and not self.cost else sum(self.cost.values())

    @property
    def cache_hits(self) -> float | None:
        return self.cached_tokens / self.prompt_tokens if self.prompt_tokens else None

    def latency(self, share: float) -> float | None:
        """By nearest rank, in seconds."""
        return self.milliseconds[math.ceil(share * len(self.milliseconds)) - 1] / 1000 if self.milliseconds else None


class Period(NamedTuple):
    label: str
    since: str
    until: str
    figures: Figures


class FailingTool(NamedTuple):
    name: str
    failures: int
    turns: int


def overview(journal: Journal, span: str, now: datetime) -> dict[str, object]:
    edges = _edges(span, now)
    since_ns = round(edges[0].timestamp()) * 10**9
    recent = TurnFilter(since_ns=since_ns)
    with journal.read() as connection:
        models = [name for (name,) in connection.execute(_MODELS)]
        periods = [_period(connection, models, start, end, span) for start, end in pairwise(edges)]
        total = _sum([period.figures for period in periods])
        return {
            "since": periods[0].since,
            "kept": connection.execute("SELECT (SELECT count(*) FROM turns), min(start_ns) FROM turns").fetchone(),
            "periods": periods,
            "total": total,
            "charts": _charts(periods, total),
            "costliest": [turn for turn in select_turns(journal, recent, "cost", _SHOWN) if turn.cost_usd],
            "slowest": [turn for turn in select_turns(journal, recent, "duration", _SHOWN) if turn.end_ns],
            "tools": [FailingTool(*row) for row in connection.execute(_TOOLS, (since_ns, _SHOWN))],
        }


def _edges(span: str, now: datetime) -> list[datetime]:
    """Whole local hours or days, of which the last has not ended."""
    hour = now.replace(minute=0, second=0, microsecond=0)
    if span == "24h":
        return [datetime.fromtimestamp(hour.timestamp() + 3600 * hours) for hours in range(-23, 2)]
    return [hour.replace(hour=0, fold=0) + timedelta(days=days) for days in range(1 - int(span[:-1]), 2)]


def _period(connection: sqlite3.Connection, models: Sequence[str], start: datetime, end: datetime, span: str) -> Period:
    first, last = round(start.timestamp()), round(end.timestamp())
    turns, failed, lengths = connection.execute(_TURNS, (first * 10**9, last * 10**9)).fetchone()
    figures = Figures(turns, failed, sorted(json.loads(f"[{lengths}]")))
    for model in models:
        cost, prompt, cached, savings, unpriced, priced = connection.execute(_SPEND, (model, first, last)).fetchone()
        if priced:
            figures.cost[model or "unnamed model"] = cost
        figures.unpriced_calls += int(unpriced)
        figures.prompt_tokens += int(prompt)
        figures.cached_tokens += int(cached)
        figures.savings += savings
    label = f"{start:%H:%M}" if span == "24h" else f"{start:%b} {start.day}"
    return Period(label, f"{start:%Y-%m-%dT%H:%M}", f"{end:%Y-%m-%dT%H:%M}", figures)


def _sum(parts: Sequence[Figures]) -> Figures:
    total = Figures()
    for part in parts:
        for name, value in vars(part).items():
            if name != "cost":
                vars(total)[name] += value
        for model, cost in part.cost.items():
            total.cost[model] = total.cost.get(model, 0) + cost
    total.milliseconds.sort()
    total.cost = dict(sorted(total.cost.items(), key=lambda item: -item[1]))
    return total


def _charts(periods: Sequence[Period], total: Figures) -> dict[str, Chart]:
    def columns(values: Callable[[Figures], Mapping[str, float | None]], **query: str) -> list[Column]:
        return [
            Column(
                period.label,
                address("/turns", since=period.since, until=period.until, **query),
                {name: value for name, value in values(period.figures).items() if value is not None},
            )
            for period in periods
        ]

    models = {name: f"c{index}" for index, name in enumerate(list(total.cost)[:_SHOWN])}

    def by_model(figures: Figures) -> dict[str, float]:
        rest = sum(cost for name, cost in figures.cost.items() if name not in models)
        return figures.cost | ({"other models": rest} if rest else {})

    def counted(count: float) -> str:
        return number(round(count))

    models |= {"other models": "other"} if len(total.cost) > _SHOWN else {}
    spend = columns(by_model, sort="cost")
    turns = columns(lambda f: {"turns": f.turns})
    failures = columns(lambda f: {"failed turns": f.failed_turns}, outcome="failed")
    latency = columns(lambda f: {"median": f.latency(0.5), "p95": f.latency(0.95)}, sort="duration")
    return {
        "spend": Chart(spend, models, dollars),
        "turns": Chart(turns, {"turns": "c0"}, counted, steps=(2, 4, 6, 8, 10)),
        "failures": Chart(failures, {"failed turns": "bad"}, counted, steps=(2, 4, 6, 8, 10)),
        "latency": Chart(latency, {"median": "c0", "p95": "c2"}, _seconds, False, _ROUND_SECONDS),
        "cache": Chart(
            columns(lambda f: {"read from the cache": f.cache_hits}),
            {"read from the cache": "c1"},
            percent,
            False,
            (1,),
        ),
    }


def _seconds(seconds: float) -> str:
    return duration(seconds).replace(".0 s", " s").removesuffix(" 0 s").removesuffix(" 0 min")
