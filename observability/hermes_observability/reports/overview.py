"""What the agent did in the last hours or days, period by period."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from hermes_observability.journal.database import Journal
from hermes_observability.journal.periods import FailingTool, extent, failing_tools, turns_started
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.calendar import Calendar
from hermes_observability.model.spend import added
from hermes_observability.reports.costs import Spend, spend_over_time

_HOUR_NS = 3600 * 10**9
_NEVER_NS = 2**62


@dataclass(frozen=True)
class Activity:
    """The turns that started in a period, and the model calls that were made in it."""

    turns: int
    failed_turns: int
    milliseconds: Sequence[int]  # of each finished turn, the shortest first
    by_model: dict[str, Spend]  # the most expensive first

    @cached_property
    def spend(self) -> Spend:
        return added(self.by_model.values())

    @property
    def cache_hits(self) -> float | None:
        """The share of prompt tokens that were read from the cache."""
        return self.spend.cache_hits

    def latency(self, share: float) -> float | None:
        """A percentile of the turns' lengths by nearest rank, in seconds."""
        return self.milliseconds[math.ceil(share * len(self.milliseconds)) - 1] / 1000 if self.milliseconds else None


class Overview(NamedTuple):
    """The activity of each period, the tools that failed in any, and how far back the journals go."""

    activities: list[Activity]
    failing_tools: list[FailingTool]
    kept_turns: int
    first_ns: int | None


def read_overview(journal: Journal, _: TurnFilter, edges_ns: Sequence[int]) -> Overview:
    return Overview(_activities(journal, edges_ns), failing_tools(journal, edges_ns[0]), *extent(journal))


def merged_overview(parts: Collection[Overview]) -> Overview:
    return Overview(
        [combined(period) for period in zip(*(part.activities for part in parts), strict=True)],
        _most_failing(tool for part in parts for tool in part.failing_tools),
        sum(part.kept_turns for part in parts),
        min((part.first_ns for part in parts if part.first_ns), default=None),
    )


def period_edges(since_ns: int, now_ns: int, calendar: Calendar) -> list[int]:
    """Where the hours (for up to two days) or the days since then begin. The last period has no end."""
    since = calendar.at(since_ns)
    if now_ns - since_ns <= 48 * _HOUR_NS:
        inner = list(range(calendar.ns(since.replace(minute=0, second=0, microsecond=0)), now_ns + 1, _HOUR_NS))[1:]
    else:
        days = (calendar.at(now_ns).date() - since.date()).days
        inner = [calendar.ns(since.date() + timedelta(days=day)) for day in range(1, days + 1)]
    return [since_ns, *inner, _NEVER_NS]


def _activities(journal: Journal, edges_ns: Sequence[int]) -> list[Activity]:
    started = (turns_started(journal, *period) for period in pairwise(edges_ns))
    return [
        combined([Activity(*turns, spend)])
        for turns, spend in zip(started, spend_over_time(journal, edges_ns), strict=True)
    ]


def combined(parts: Sequence[Activity]) -> Activity:
    """The sum of several periods, or of one period in several profiles."""
    models = {name for part in parts for name in part.by_model}
    sums = {name: added(part.by_model[name] for part in parts if name in part.by_model) for name in sorted(models)}
    return Activity(
        sum(part.turns for part in parts),
        sum(part.failed_turns for part in parts),
        sorted(chain.from_iterable(part.milliseconds for part in parts)),
        dict(sorted(sums.items(), key=lambda item: (-item[1].known_cost, -item[1].prompt_tokens))),
    )


def _most_failing(tools: Iterable[FailingTool]) -> list[FailingTool]:
    """Added up by name, with the most failures first."""
    sums: dict[str, FailingTool] = {}
    for name, failures, turns in tools:
        _, earlier_failures, earlier_turns = sums.get(name, (name, 0, 0))
        sums[name] = FailingTool(name, earlier_failures + failures, earlier_turns + turns)
    return sorted(sums.values(), key=lambda tool: (-tool.failures, tool.name))
