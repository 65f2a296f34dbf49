"""Reads the sums of model calls: `spend` for the turns in the journal, `spend_history` for those that are gone.

`spend_totals` has the same sums as `spend` in fewer rows, and serves the reports that need no turn.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.spans import Attributes
from hermes_observability.model.spend import PRICED, Spend, added

#: The columns that the history has too. `start_s` is the start of a quarter of an hour.
LASTING = ("start_s", "spend.model", "provider", "cost_status")
PROMPT_VERSION = "(SELECT version FROM prompt_versions WHERE prompt_versions.turn = spend.turn)"
#: A turn counts under each skill that it loaded.
SKILL = "skill_use.skill"
_OF_CALLS = (*LASTING, "subagent", "side_task", PROMPT_VERSION)

# A call with no status gave no usage. One that failed was not served; one that was interrupted may be billed.
_SUMS = f"""sum(calls), sum(failed_calls),
  ifnull(sum(calls) FILTER (WHERE cost_status IN {PRICED}), 0),
  ifnull(sum(calls) FILTER (WHERE cost_status = 'included'), 0),
  sum(CASE cost_status WHEN 'unknown' THEN calls WHEN '' THEN calls - failed_calls ELSE 0 END),
  sum(CASE WHEN prompt_tokens = 0 THEN calls - failed_calls ELSE calls_without_usage END),
  sum(prompt_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens),
  sum(spend.cost_usd), sum(cache_savings_usd),
  ifnull(sum(calls) FILTER (WHERE cost_status = 'lower_bound'), 0), sum(listed_calls), sum(list_usd),
  ifnull(sum(calls) FILTER (WHERE cost_status = 'upper_bound'), 0)"""

# Calls are kept by the quarter of an hour. Within the quarter that a limit falls in, the start of their turn decides.
_FROM = """(start_s * 1000000000 >= :{0} OR ((start_s + 900) * 1000000000 > :{0}
  AND (SELECT start_ns FROM turns WHERE id = turn) >= :{0}))"""
_HISTORY_FROM = "start_s >= (:{0} - 1) / 1000000000 + 1"
_QUARTER_NS, _WEEK_NS = 900 * 10**9, 7 * 86_400 * 10**9
#: The columns of `spend_totals` and `spend_history`.
KEY = "start_s, model, provider, cost_status"
AMOUNTS = (
    *("calls", "failed_calls", "calls_without_usage", "prompt_tokens", "output_tokens", "cache_read_tokens"),
    *("cache_write_tokens", "reasoning_tokens", "cost_usd", "cache_savings_usd", "listed_calls", "list_usd"),
)
_TOTALLED = f"{KEY}, {', '.join(AMOUNTS)}"
_LIST = "(SELECT value FROM json_each(:{}))"

Rows = list[tuple[tuple[Any, ...], Spend]]


class Spender(NamedTuple):
    """The cost of one session's turns for one user or cron job."""

    session: str
    user: str | None
    cron_job: str | None
    turns: int
    cost_usd: float


def chooses_turns(where: TurnFilter) -> bool:
    """Whether the filter asks for more than times and a model, which is all that the history can answer."""
    return replace(where, since_ns=None, until_ns=None, model=None) != TurnFilter()


def sums(journal: Journal, columns: Sequence[str], where: TurnFilter) -> Rows:
    """Grouped by columns of `spend` or `turns`. The filter's times and model choose calls; the rest chooses turns."""
    if set(columns) <= set(LASTING) and not chooses_turns(where):
        return _grouped(journal, columns, *_totals(where))
    of_turns = not set(columns) <= {*_OF_CALLS, SKILL}
    return _grouped(journal, columns, *_source(where, turns=of_turns, skills=SKILL in columns))


def history(journal: Journal, columns: Sequence[str], where: TurnFilter) -> Rows:
    """The same for removed turns, grouped by LASTING columns. Empty for a filter that chooses turns."""
    return _apart_from_turns(journal, "spend_history", columns, where)


def replays(journal: Journal, columns: Sequence[str], where: TurnFilter) -> Rows:
    """Likewise for the calls of replays, which belong to no session, user or job."""
    return _apart_from_turns(journal, "replay_spend", columns, where)


def _apart_from_turns(journal: Journal, table: str, columns: Sequence[str], where: TurnFilter) -> Rows:
    if chooses_turns(where):
        return []
    conditions, parameters = _limits(where, _HISTORY_FROM)
    return _grouped(journal, columns, f"FROM {table} AS spend WHERE {' AND '.join(conditions)}", parameters)


def by_turn(journal: Journal, turns: Sequence[int]) -> dict[int, Spend]:
    """By the turns' rows. One that has finished no model call is left out."""
    rows = _grouped(journal, ["turn"], f"FROM spend WHERE turn IN {_LIST.format('turns')}", {"turns": dumps(turns)})
    return {turn: spend for (turn,), spend in rows}


def turn_totals(journal: Journal, root_ids: Collection[str]) -> dict[str, tuple[float, int]]:
    """The known dollars and tokens of those turns."""
    query = f"SELECT root_id, ifnull(cost_usd, 0), ifnull(tokens, 0) FROM turns WHERE root_id IN {_LIST.format('ids')}"
    with journal.read() as connection:
        return {id: (usd, tokens) for id, usd, tokens in connection.execute(query, {"ids": dumps([*root_ids])})}


def by_user(journal: Journal, period: TurnFilter) -> dict[str, Spend]:
    """The calls of a short period, by the users that the journal names."""
    return {user: spend for (user,), spend in _of_recent_turns(journal, "user_id", "user_id != ''", period, {})}


def of_sessions(journal: Journal, prefixes: Sequence[str], period: TurnFilter) -> Spend:
    """The calls of a period in the sessions whose ids begin so."""
    condition = "session_id >= :prefix AND session_id < :prefix || '~'"
    rows = (_of_recent_turns(journal, "kind", condition, period, {"prefix": prefix}) for prefix in prefixes)
    return added(spend for found in rows for _, spend in found)


def _of_recent_turns(
    journal: Journal, column: str, condition: str, period: TurnFilter, parameters: dict[str, object]
) -> Rows:
    """It goes by the turns' index, and so misses a turn that began over a week before the period."""
    conditions, limits = _limits(period, _HISTORY_FROM)
    chosen = " AND ".join([condition, f"start_ns >= :since - {_WEEK_NS}", *conditions])
    return _grouped(journal, [column], f"FROM turns CROSS JOIN spend ON turn = id WHERE {chosen}", parameters | limits)


def top_sessions(journal: Journal, where: TurnFilter, limit: int) -> tuple[Rows, int, Spend] | None:
    """The most expensive sessions, how many others there are, and their sums. None if there are no others."""
    (joined, parameters), (source, _) = _source(where, turns=True), _source(where, turns=False)
    ranking = f"""WITH ranks AS MATERIALIZED (
        SELECT session_id, sum(spend.cost_usd) AS cost, sum(prompt_tokens + output_tokens) AS size {joined} GROUP BY 1)
      SELECT session_id, (SELECT count(*) FROM ranks) FROM ranks ORDER BY cost DESC, size DESC, 1 LIMIT :limit"""
    theirs = f"(SELECT id FROM turns WHERE session_id IN {_LIST.format('shown')})"
    with journal.read() as connection:
        connection.execute("PRAGMA cache_size = -32000")  # sessions' turns lie scattered
        top = connection.execute(ranking, parameters | {"limit": min(limit, 2**62)}).fetchall()
        if len(top) < limit or top[0][1] == limit:
            return None
        parameters["shown"] = dumps([session for session, _ in top])
        shown = dict(_grouped(journal, ["session_id"], f"{joined} AND turn IN {theirs}", parameters))
        rest = connection.execute(f"SELECT {_SUMS} {source} AND turn NOT IN {theirs}", parameters).fetchone()
    return [((session,), shown[session,]) for session, _ in top], top[0][1] - limit, Spend._make(rest)


def spenders(journal: Journal, where: TurnFilter) -> list[Spender]:
    source, parameters = _source(where, turns=False)
    query = f"""SELECT session_id, user_id, cron_job, count(*), sum(cost)
      FROM (SELECT turn, sum(spend.cost_usd) AS cost {source} AND cost_status != '' GROUP BY turn)
      CROSS JOIN turns ON turns.id = turn GROUP BY 1, 2, 3"""
    with journal.read() as connection:
        return list(map(Spender._make, connection.execute(query, parameters)))


def unpriced_models(journal: Journal, where: TurnFilter) -> list[str]:
    """The models whose usage is known and whose price is not."""
    source, parameters = _source(where, turns=False)
    query = f"SELECT DISTINCT spend.model {source} AND cost_status = 'unknown' AND prompt_tokens > 0"
    with journal.read() as connection:
        found = {model for (model,) in connection.execute(query, parameters)}
        removed = history(journal, ["spend.model", "cost_status"], where)
    found |= {model for (model, status), spend in removed if status == "unknown" and spend.prompt_tokens}
    return sorted(found - {""})


def first_call_ns(journal: Journal) -> int | None:
    """The start of the earliest quarter of an hour that has sums."""
    query = """SELECT min(start_s) * 1000000000 FROM
      (SELECT min(start_s) AS start_s FROM spend_totals UNION ALL SELECT min(start_s) FROM spend_history)"""
    with journal.read() as connection:
        first: int | None = connection.execute(query).fetchone()[0]
    return first


def last_priced_call(journal: Journal, model: str, where: TurnFilter) -> Attributes:
    """The attributes of a late call to that model in the filter's period. They show its rates."""
    conditions, parameters = _limits(replace(where, model=model), _HISTORY_FROM)
    query = f"""SELECT attributes FROM spans WHERE turn = (SELECT turn FROM spend
        WHERE calls > 0 AND cost_usd > 0 AND {" AND ".join(conditions)} ORDER BY start_s DESC LIMIT 1)
      AND kind = 'model' AND json_valid(attributes) AND json_extract(attributes, '$."gen_ai.request.model"') = :model
      AND json_extract(attributes, '$."hermes.cost.output_usd"') > 0 LIMIT 1"""
    with journal.read() as connection:
        return next((json.loads(text) for (text,) in connection.execute(query, parameters)), {})


def forget(journal: Journal, where: TurnFilter) -> None:
    """Remove the sums of the turns that are about to be purged, and the history of the filter's period."""
    condition, parameters = where.sql()
    with journal.write() as connection:
        chosen = f"turn IN (SELECT id FROM turns WHERE {condition})"
        connection.execute(f"UPDATE spend SET calls = 0 WHERE {chosen}", parameters)
        connection.execute(f"DELETE FROM spend WHERE {chosen}", parameters)
        connection.execute(f"DELETE FROM replay_spend WHERE {chosen}", parameters)
        if not chooses_turns(where):
            conditions, limits = _limits(where, _HISTORY_FROM)
            for table in "spend_history", "replay_spend":
                connection.execute(f"DELETE FROM {table} AS spend WHERE {' AND '.join(conditions)}", limits)


def _grouped(journal: Journal, columns: Sequence[str], source: str, parameters: dict[str, object]) -> Rows:
    key, width = ", ".join(columns), len(columns)
    with journal.read() as connection:
        rows = connection.execute(f"SELECT {key}, {_SUMS} {source} GROUP BY {key}", parameters).fetchall()
    return [(row[:width], Spend._make(row[width:])) for row in rows]


def _source(where: TurnFilter, *, turns: bool, skills: bool = False) -> tuple[str, dict[str, object]]:
    condition, parameters = replace(where, since_ns=None, until_ns=None, model=None).sql()
    tables = "spend LEFT JOIN skill_use USING (turn)" if skills else "spend"
    tables += " JOIN turns ON turns.id = turn" if turns or parameters else ""
    conditions, limits = _limits(where, _FROM)
    return f"FROM {tables} WHERE {' AND '.join([condition, *conditions])}", parameters | limits


def _totals(where: TurnFilter) -> tuple[str, dict[str, object]]:
    """Whole quarters of an hour come from `spend_totals`, and the one or two that a limit cuts from `spend`."""
    conditions, parameters = _limits(where, _HISTORY_FROM)
    limits = [ns for ns in (where.since_ns, where.until_ns) if ns is not None and ns % _QUARTER_NS]
    if not limits:
        return f"FROM spend_totals AS spend WHERE {' AND '.join(conditions)}", parameters
    cut = ", ".join(str(ns // _QUARTER_NS * 900) for ns in limits)
    whole = f"SELECT {_TOTALLED} FROM spend_totals AS spend WHERE {' AND '.join(conditions)} AND start_s NOT IN ({cut})"
    # The models and `calls > 0` let SQLite use the index `spend_by_model`.
    parts = f"""SELECT {_TOTALLED} FROM spend WHERE {" AND ".join(_limits(where, _FROM)[0])} AND start_s IN ({cut})
      AND calls > 0 AND model IN (SELECT model FROM spend_totals WHERE start_s IN ({cut}))"""
    return f"FROM ({whole} UNION ALL {parts}) AS spend", parameters


def _limits(where: TurnFilter, starts_from: str) -> tuple[list[str], dict[str, object]]:
    clauses = {
        "since": (where.since_ns, starts_from.format("since")),
        "until": (where.until_ns, f"NOT {starts_from.format('until')}"),
        "model": (where.model, "spend.model = :model"),
    }
    given = {name: both for name, both in clauses.items() if both[0] is not None}
    return [clause for _, clause in given.values()] or ["1"], {name: value for name, (value, _) in given.items()}
