"""Released names that the pages no longer use. `_moved.NAMES` serves them, with a DeprecationWarning."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from hermes_observability.api import JournalReader
from hermes_observability.insights.filters import home_of
from hermes_observability.insights.overview import Activity
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span
from hermes_observability.viewer.asking import Query
from hermes_observability.viewer.overview import overview_page
from hermes_observability.viewer.turns import turns_page
from hermes_observability.viewer.waterfall import Share

PHASES = {
    attr.TIME_MODEL: ("model", "Model"),
    attr.TIME_TOOLS: ("tool", "Tools"),
    attr.TIME_APPROVAL: ("approval", "Approval"),
    attr.TIME_RETRY_WAIT: ("retry_wait", "Retry waits"),
    attr.TIME_OTHER: ("other", "Other"),
}


@dataclass
class Figures:
    """Superseded by `insights.overview.Activity`."""

    turns: int = 0
    failed_turns: int = 0
    milliseconds: list[int] = field(default_factory=list)
    cost: dict[str, float] = field(default_factory=dict)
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
        return Activity(self.turns, self.failed_turns, self.milliseconds, {}).latency(share)


def overview(journal: Journal, span: str, now: datetime) -> dict[str, object]:
    def figures(activity: Activity) -> Figures:
        cost = {model: usd for model, each in activity.by_model.items() if (usd := each.cost_usd) is not None}
        spend = activity.spend
        sums = spend.unpriced_calls, spend.prompt_tokens, spend.cache_read_tokens, spend.known_savings
        return Figures(activity.turns, activity.failed_turns, list(activity.milliseconds), cost, *sums)

    with JournalReader(home_of(journal)) as journals:
        page: dict[str, Any] = overview_page(journals, span, round(now.timestamp() * 1e9))
    periods = [period._replace(figures=figures(period.figures)) for period in page["periods"]]
    rows = {name: [turn.row for turn in page[name]] for name in ("costliest", "slowest")}
    return page | rows | {"since": periods[0].since, "periods": periods, "total": figures(page["total"])}


def turn_list(journal: Journal, query: Query) -> dict[str, object]:
    with JournalReader(home_of(journal)) as journals:
        page: dict[str, Any] = turns_page(journals, query)
    return page | {"turns": [turn.row for turn in page["turns"]]}


def select_turns(
    journal: Journal, where: TurnFilter, sort: str, limit: int, offset: int = 0, also: str = ""
) -> list[TurnRow]:
    condition, parameters = where.sql()

    class Narrowed(TurnFilter):
        def sql(self) -> tuple[str, dict[str, object]]:
            return f"{also or 1} AND {condition}", parameters

    return list_turns(journal, Narrowed(), sort=sort.replace("duration", "time"), limit=limit, offset=offset)


def shares(root: Span | None) -> list[Share]:
    spent = {name: seconds for name in PHASES if root and (seconds := root.number(name))}
    found, x = [], 0.0
    for name, seconds in spent.items():
        found.append(Share(*PHASES[name], seconds, x, 100 * seconds / sum(spent.values())))
        x += found[-1].width
    return found
