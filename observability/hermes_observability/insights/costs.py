"""Tokens and money, added up from the journal's table `spend`."""

from __future__ import annotations

import json
import time
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hermes_observability._moved import serve_moved_names
from hermes_observability.insights.filters import BadFilter
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span, Usage

GROUPS = {
    "day": "start_s",
    "model": "spend.model",
    "provider": "provider",
    "session": "session_id",
    "user": "user_id",
    "platform": "platform",
    "cron-job": "cron_job",
    "subagent": "subagent",
    "side-task": "side_task",
}
_OF_TURNS = ("session", "user", "platform", "cron-job")


class Spend(NamedTuple):
    """Sums in which the unknown counts as nothing. Show them through the properties, which tell the two apart."""

    calls: int = 0
    failed_calls: int = 0
    priced_calls: int = 0
    included_calls: int = 0
    unpriced_calls: int = 0
    calls_without_usage: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    known_cost: float = 0.0
    known_savings: float = 0.0

    @property
    def tokens(self) -> int | None:
        return self.prompt_tokens + self.output_tokens or (None if self.calls else 0)

    @property
    def cost_usd(self) -> float | None:
        """Of the calls that have a price."""
        return round(self.known_cost, 9) if self.priced_calls or not self.calls else None

    @property
    def cache_savings_usd(self) -> float | None:
        known = self.known_savings or (self.cost_usd is not None and not self.cache_read_tokens)
        return round(self.known_savings, 9) if known else None

    def figures(self) -> dict[str, int | float | None]:
        """For JSON and CSV."""
        known = self.tokens is not None
        return {
            "tokens": self.tokens,
            "cost_usd": self.cost_usd,
            "cache_savings_usd": self.cache_savings_usd,
            "calls": self.calls,
            "failed_calls": self.failed_calls,
            "unpriced_calls": self.unpriced_calls,
            "included_calls": self.included_calls,
            "calls_without_usage": self.calls_without_usage,
            "prompt_tokens": self.prompt_tokens if known else None,
            "output_tokens": self.output_tokens if known else None,
            "cache_read_tokens": self.cache_read_tokens if known else None,
            "cache_write_tokens": self.cache_write_tokens if known else None,
            "reasoning_tokens": self.reasoning_tokens if known else None,
        }


# A call with no status gave no usage. One that failed was not served; one that was interrupted may be billed.
_SUMS = """sum(calls), sum(failed_calls),
  ifnull(sum(calls) FILTER (WHERE cost_status IN ('estimated', 'billed', 'lower_bound')), 0),
  ifnull(sum(calls) FILTER (WHERE cost_status = 'included'), 0),
  sum(CASE cost_status WHEN 'unknown' THEN calls WHEN '' THEN calls - failed_calls ELSE 0 END),
  sum(CASE WHEN prompt_tokens = 0 THEN calls - failed_calls ELSE calls_without_usage END),
  sum(prompt_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens),
  sum(spend.cost_usd), sum(cache_savings_usd)"""

# Calls are kept by the quarter of an hour. Within the quarter that a limit falls in, the start of their turn decides.
_FROM = """(start_s * 1000000000 >= :{0} OR ((start_s + 900) * 1000000000 > :{0}
  AND (SELECT start_ns FROM turns WHERE id = turn) >= :{0}))"""


@dataclass(frozen=True, slots=True)
class Costs:
    total: Spend
    rows: Sequence[tuple[str | None, Spend]]  # days in order, else the most expensive first; None is "has none"
    left_out: int = 0  # rows that count in the total alone
    rest: Spend = Spend()  # noqa: RUF009 (a tuple)

    def cut(self, limit: int, *, keep_last: bool) -> Costs:
        if len(self.rows) <= limit:
            return self
        kept, rest = (self.rows[-limit:], self.rows[:-limit]) if keep_last else (self.rows[:limit], self.rows[limit:])
        return Costs(self.total, kept, len(rest), added(spend for _, spend in rest))


def costs(journal: Journal, by: str, where: TurnFilter | None = None) -> Costs:
    """`by` is a key of GROUPS. The filter's times and model choose calls; the rest of it chooses turns."""
    source, parameters = _source(where or TurnFilter(), turns=by in _OF_TURNS)
    with journal.read() as connection:
        found = connection.execute(f"SELECT {GROUPS[by]}, {_SUMS} {source} GROUP BY 1", parameters).fetchall()
    rows = [(row[0], Spend._make(row[1:])) for row in found]
    total = added(spend for _, spend in rows)
    if by == "day":
        days: dict[str, list[Spend]] = {}
        for start_s, spend in rows:
            days.setdefault(time.strftime("%Y-%m-%d", time.localtime(start_s)), []).append(spend)
        return Costs(total, [(day, added(days[day])) for day in sorted(days)])
    rows.sort(key=_size, reverse=True)
    return Costs(total, [(key or None, spend) for key, spend in rows])


def spend_over_time(journal: Journal, edges_ns: Sequence[int]) -> list[dict[str, Spend]]:
    """By model, for each period between two edges. The inner edges must be whole quarters of an hour."""
    source, parameters = _source(TurnFilter(since_ns=edges_ns[0], until_ns=edges_ns[-1]), turns=False)
    inner = [edge // 10**9 for edge in edges_ns[1:-1]]
    periods: list[dict[str, list[Spend]]] = [{} for _ in edges_ns[1:]]
    with journal.read() as connection:
        query = f"SELECT start_s, spend.model, {_SUMS} {source} GROUP BY 1, 2"
        for start_s, model, *sums in connection.execute(query, parameters):
            periods[bisect_right(inner, start_s)].setdefault(model, []).append(Spend._make(sums))
    return [{model: added(spends) for model, spends in period.items()} for period in periods]


def most_expensive_sessions(journal: Journal, where: TurnFilter, limit: int) -> Costs:
    """Sessions run to tens of thousands, so only those that are shown get all their sums."""
    (joined, parameters), (source, _) = _source(where, turns=True), _source(where, turns=False)
    ranking = f"""WITH ranks AS MATERIALIZED (
        SELECT session_id, sum(spend.cost_usd) AS cost, sum(prompt_tokens + output_tokens) AS size {joined} GROUP BY 1)
      SELECT session_id, (SELECT count(*) FROM ranks) FROM ranks ORDER BY cost DESC, size DESC, 1 LIMIT :limit"""
    theirs = "(SELECT id FROM turns WHERE session_id IN (SELECT value FROM json_each(:shown)))"
    with journal.read() as connection:
        top = connection.execute(ranking, parameters | {"limit": min(limit, 2**62)}).fetchall()
        if len(top) < limit or top[0][1] == limit:
            return costs(journal, "session", where)
        parameters["shown"] = json.dumps([session for session, _ in top])
        shown = connection.execute(f"SELECT session_id, {_SUMS} {joined} AND turn IN {theirs} GROUP BY 1", parameters)
        sums = {row[0]: Spend._make(row[1:]) for row in shown}
        rest = Spend._make(
            connection.execute(f"SELECT {_SUMS} {source} AND turn NOT IN {theirs}", parameters).fetchone()
        )
    rows = [(session or None, sums[session]) for session, _ in top]
    return Costs(added([*sums.values(), rest]), rows, top[0][1] - limit, rest)


def unpriced_models(journal: Journal, where: TurnFilter | None = None) -> list[str]:
    """The models whose usage is known and whose price is not."""
    source, parameters = _source(where or TurnFilter(), turns=False)
    query = f"SELECT DISTINCT spend.model {source} AND cost_status = 'unknown' AND prompt_tokens > 0 ORDER BY 1"
    with journal.read() as connection:
        return [model for (model,) in connection.execute(query, parameters) if model]


def parse_group(typed: str) -> str:
    """A key of GROUPS or `profile`, from the ways in which people write them."""
    name = typed.strip().lower().replace("_", "-").replace(" ", "-").removesuffix("s")
    name = {"cron": "cron-job", "job": "cron-job", "task": "side-task"}.get(name, name)
    if name not in (*GROUPS, "profile"):
        raise BadFilter(f"invalid choice: {typed!r} (choose from {', '.join(GROUPS)}, profile)")
    return name


def merged(reports: Mapping[str, Costs], by: str) -> Costs:
    """One report from those of several profiles, which may also be what it is grouped by."""
    if len(reports) == 1 and by != "profile":
        return next(iter(reports.values()))
    groups: dict[str | None, list[Spend]] = {}
    for profile, report in reports.items():
        for key, spend in report.rows:
            groups.setdefault(profile if by == "profile" else key, []).append(spend)
    rows = [(key, added(spends)) for key, spends in groups.items()]
    rows.sort(key=(lambda row: row[0] or "") if by == "day" else _size, reverse=by != "day")
    return Costs(added(report.total for report in reports.values()), rows)


def spend_by_turn(journal: Journal, turns: Sequence[int]) -> dict[int, Spend]:
    """By the turns' rows. One that has finished no model call is left out."""
    query = f"SELECT turn, {_SUMS} FROM spend WHERE turn IN (SELECT value FROM json_each(?)) GROUP BY 1"
    with journal.read() as connection:
        return {row[0]: Spend._make(row[1:]) for row in connection.execute(query, (json.dumps(turns),))}


def spend_of(spans: Iterable[Span]) -> Spend:
    """The sums of the finished model calls among these spans, by the same rules as the table `spend`."""
    return added(_of_call(span) for span in spans if span.kind is Kind.MODEL and span.outcome)


def _of_call(call: Span) -> Spend:
    calls, failed = call.count(attr.CALL_COUNT) or 1, int(bool(call.outcome and call.outcome.failed))
    status, usage = call.text(attr.COST_STATUS), call.usage or Usage()
    return Spend(
        calls=calls,
        failed_calls=failed,
        priced_calls=calls * (status in ("estimated", "billed", "lower_bound")),
        included_calls=calls * (status == "included"),
        unpriced_calls=calls if status == "unknown" else 0 if status else calls - failed,
        calls_without_usage=0 if usage.prompt else calls - failed,
        prompt_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        reasoning_tokens=usage.reasoning,
        known_cost=call.cost_usd or 0.0,
        known_savings=call.number(attr.CACHE_SAVINGS) or 0.0,
    )


def _size(row: tuple[str | None, Spend]) -> tuple[float, int]:
    return row[1].known_cost, row[1].prompt_tokens + row[1].output_tokens


def added(spends: Iterable[Spend]) -> Spend:
    return Spend(*map(sum, zip(*spends, strict=True)))


def _source(where: TurnFilter, *, turns: bool) -> tuple[str, dict[str, object]]:
    condition, parameters = replace(where, since_ns=None, until_ns=None, model=None).sql()
    tables = "spend JOIN turns ON turns.id = turn" if turns or parameters else "spend"
    conditions = [condition]
    for name, value, clause in (
        ("since", where.since_ns, _FROM.format("since")),
        ("until", where.until_ns, f"NOT {_FROM.format('until')}"),
        ("model", where.model, "spend.model = :model"),
    ):
        if value is not None:
            conditions.append(clause)
            parameters[name] = value
    return f"FROM {tables} WHERE {' AND '.join(conditions)}", parameters


serve_moved_names(__name__)
