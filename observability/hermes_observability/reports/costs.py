"""Tokens and money, added up by day, model, session and so on."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal import spend as stored
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import recent_processes
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.calendar import PERIODS
from hermes_observability.model.spend import Spend as Spend
from hermes_observability.model.spend import added
from hermes_observability.reports.filters import BadFilter, home_of

GROUPS = {
    **dict.fromkeys(PERIODS, "start_s"),
    "model": "spend.model",
    "provider": "provider",
    "session": "session_id",
    "user": "user_id",
    "platform": "platform",
    "cron-job": "cron_job",
    "subagent": "subagent",
    "side-task": "side_task",
    "prompt": stored.PROMPT_VERSION,
    "skill": stored.SKILL,
}

#: The row of replays' calls, where rows are not by time, model or provider.
REPLAY = "(replay)"

_K = TypeVar("_K")


@dataclass(frozen=True, slots=True)
class Costs:
    """A report of `hermes trace costs`."""

    total: Spend
    rows: Sequence[tuple[str | None, Spend]]  # periods in order, else the most expensive first; None is "has none"
    left_out: int = 0  # rows that count in the total alone
    rest: Spend = Spend()  # noqa: RUF009 (a tuple)
    #: Calls of removed turns that are not in this report, as their sums are kept by time, model and provider alone.
    removed: Spend = Spend()  # noqa: RUF009
    #: The part of the total that `hermes trace replay` spent.
    replays: Spend = Spend()  # noqa: RUF009

    def cut(self, limit: int, *, keep_last: bool) -> Costs:
        """At most that many rows; 0 keeps all."""
        if len(self.rows) <= limit or not limit:
            return self
        kept, rest = (self.rows[-limit:], self.rows[:-limit]) if keep_last else (self.rows[:limit], self.rows[limit:])
        left_out, rest_spend = self.left_out + len(rest), added([self.rest, *(spend for _, spend in rest)])
        return replace(self, rows=kept, left_out=left_out, rest=rest_spend)


def costs(journal: Journal, by: str, where: TurnFilter | None = None) -> Costs:
    """`by` is a key of GROUPS. The filter's times and model choose calls; the rest of it chooses turns."""
    where, column = where or TurnFilter(), GROUPS[by]
    with journal.read():
        found = stored.sums(journal, [column], where)
        once = stored.sums(journal, ["provider"], where) if by == "skill" else None  # its rows overlap
        if column in stored.LASTING:
            found += stored.history(journal, [column], where)
            removed = unattributed_spend(journal, where)
        else:
            removed = removed_spend(journal, where)
    report = _report(_labelled(journal, by, found), by, removed)
    return report if once is None else replace(report, total=added(spend for _, spend in once))


def with_replays(report: Costs, journal: Journal, by: str, where: TurnFilter) -> Costs:
    """The report with what replays cost. Whatever judges the agent's own spending goes without."""
    lasting = GROUPS[by] in stored.LASTING
    if not (found := stored.replays(journal, [GROUPS[by] if lasting else "provider"], where)):
        return report
    replays = added(spend for _, spend in found)
    rows = _report(
        [*report.rows, *(_labelled(journal, by, found) if lasting else [(REPLAY, replays)])], by, Spend()
    ).rows
    return replace(report, rows=rows, total=added([report.total, replays]), replays=replays)


def _labelled(journal: Journal, by: str, found: stored.Rows) -> list[tuple[str | None, Spend]]:
    if by not in PERIODS:
        return [(key or None, spend) for (key,), spend in found]
    calendar = home_calendar(home_of(journal))
    return [(calendar.label(by, start_s * 10**9), spend) for (start_s,), spend in found]


def removed_spend(journal: Journal, where: TurnFilter) -> Spend:
    """The sums that removed turns have left in the filter's period."""
    if where.session or where.id:  # the sums of other sessions would only mislead
        return Spend()
    period = TurnFilter(where.since_ns, where.until_ns, model=where.model)
    return added(spend for _, spend in stored.history(journal, ["provider"], period))


def unattributed_spend(journal: Journal, where: TurnFilter) -> Spend:
    """Those sums, if the filter chooses turns: nothing tells which of them would have passed it."""
    return removed_spend(journal, where) if stored.chooses_turns(where) else Spend()


def spend_over_time(journal: Journal, edges_ns: Sequence[int]) -> list[dict[str, Spend]]:
    """By model, for each period between two edges. The inner edges must be whole quarters of an hour."""
    where, columns = TurnFilter(since_ns=edges_ns[0], until_ns=edges_ns[-1]), ["start_s", "spend.model"]
    inner = [edge // 10**9 for edge in edges_ns[1:-1]]
    periods: list[list[tuple[str, Spend]]] = [[] for _ in edges_ns[1:]]
    with journal.read():
        for (start_s, model), spend in stored.sums(journal, columns, where) + stored.history(journal, columns, where):
            periods[bisect_right(inner, start_s)].append((model, spend))
    return list(map(added_by_key, periods))


def most_expensive_sessions(journal: Journal, where: TurnFilter, limit: int) -> Costs:
    """Sessions run to tens of thousands, so only those that are shown get all their sums."""
    with journal.read():
        if not (top := stored.top_sessions(journal, where, limit)):
            return costs(journal, "session", where)
        removed = removed_spend(journal, where)
    shown, others, rest = top
    rows = [(session or None, spend) for (session,), spend in shown]
    return Costs(added([*(spend for _, spend in rows), rest]), rows, others, rest, removed)


def unpriced_models(journal: Journal, where: TurnFilter | None = None) -> list[str]:
    """The models whose usage is known and whose price is not."""
    return stored.unpriced_models(journal, where or TurnFilter())


def misses_side_calls(journal: Journal) -> bool:
    """Whether the Hermes that ran last has no hook for its own calls, so that some reach no report."""
    return not any("post_auxiliary_call" in each.details.get("hooks", ()) for each in recent_processes(journal, 1))


def spend_by_turn(journal: Journal, turns: Sequence[int]) -> dict[int, Spend]:
    """By the turns' rows. One that has finished no model call is left out."""
    return stored.by_turn(journal, turns)


def parse_group(typed: str) -> str:
    """A key of GROUPS or `profile`, from the ways in which people write them."""
    name = typed.strip().lower().replace("_", "-").replace(" ", "-").removesuffix("s")
    name = {
        "cron": "cron-job",
        "job": "cron-job",
        "task": "side-task",
        "version": "prompt",
        "prompt-version": "prompt",
    }.get(name, name)
    if name not in (*GROUPS, "profile"):
        raise BadFilter(f"invalid choice: {typed!r} (choose from {', '.join(GROUPS)}, profile)")
    return name


def merged(reports: Mapping[str, Costs], by: str) -> Costs:
    """One report from those of several profiles, which may also be what it is grouped by."""
    if len(reports) == 1 and by != "profile":
        return next(iter(reports.values()))
    rows = ((name if by == "profile" else key, spend) for name, each in reports.items() for key, spend in each.rows)
    report = _report(rows, by, added(each.removed for each in reports.values()))
    replays = added(each.replays for each in reports.values())
    return replace(report, total=added(each.total for each in reports.values()), replays=replays)


def added_by_key(rows: Iterable[tuple[_K, Spend]]) -> dict[_K, Spend]:
    groups: dict[_K, list[Spend]] = {}
    for key, spend in rows:
        groups.setdefault(key, []).append(spend)
    return {key: spends[0] if len(spends) == 1 else added(spends) for key, spends in groups.items()}


def _report(found: Iterable[tuple[str | None, Spend]], by: str, removed: Spend) -> Costs:
    rows = list(added_by_key(found).items())
    if by in PERIODS:
        rows.sort(key=lambda row: row[0] or "")
    else:
        rows.sort(key=lambda row: (row[1].known_cost, row[1].prompt_tokens + row[1].output_tokens), reverse=True)
    return Costs(added(spend for _, spend in rows), rows, removed=removed)
