"""The list of turns: its filters, its order and its pages."""

from dataclasses import replace

from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import alive
from hermes_observability.journal.queries import SELECT_TURNS, Turn, TurnFilter
from hermes_observability.model.spans import Outcome
from hermes_observability.viewer.asking import Query

PAGE = 50
SORTS = {"newest": "Newest first", "cost": "Costliest first", "duration": "Slowest first"}
OUTCOMES = {"running": "Running", "failed": "Failed", "failed_step": "With a failed step"} | {
    outcome.value: outcome.value.capitalize() for outcome in Outcome
}
_ORDERS = {"newest": "start_ns DESC", "cost": "cost_usd DESC", "duration": "end_ns - start_ns DESC"}
_NAMED = ("session", "kind", "platform", "user", "cron_job", "model", "tool")
_RECENT = "(SELECT max(id) - 3000 FROM turns)"
_CHOICES = {
    "platform": f"SELECT DISTINCT platform FROM turns WHERE id > {_RECENT}",
    "model": f"SELECT DISTINCT model FROM spend WHERE turn > {_RECENT}",
    "tool": f"SELECT DISTINCT tool FROM tool_use WHERE turn > {_RECENT}",
    "cron_job": f"SELECT DISTINCT cron_job FROM turns WHERE id > {_RECENT}",
}
_FAILED_TOOL = "EXISTS (SELECT 1 FROM tool_use WHERE turn = turns.id AND tool = :tool AND tool_use.failures > 0)"
_BY_ID = """SELECT id FROM turns WHERE (root_id >= :a AND root_id < :z) OR (trace_id >= :a AND trace_id < :z)
  OR session_id = :typed"""


def turn_list(journal: Journal, query: Query) -> dict[str, object]:
    outcome, page = query.choice("outcome", OUTCOMES), query.count("page")
    where = TurnFilter(
        query.moment("since"),
        query.moment("until"),
        outcome=None if outcome in ("", "failed_step") else outcome,
        text=query.get("q"),
        **{name: query.get(name) for name in _NAMED},
    )
    also = ["failures > 0", *([_FAILED_TOOL] if where.tool else [])] if outcome == "failed_step" else []
    with journal.read() as connection:
        if ids := _named_by(journal, where.text or ""):
            where, also = replace(where, text=None), [*also, f"id IN ({ids})"]
        sort = query.choice("sort", SORTS, "newest")
        turns = select_turns(journal, where, sort, PAGE + 1, (page - 1) * PAGE, " AND ".join(also))
        choices = {
            name: sorted(filter(None, {query.get(name), *(value for (value,) in connection.execute(select))}))
            for name, select in _CHOICES.items()
        }
    return {"turns": turns[:PAGE], "page": page, "more": len(turns) > PAGE, "choices": choices}


def select_turns(
    journal: Journal, where: TurnFilter, sort: str, limit: int, offset: int = 0, also: str = ""
) -> list[Turn]:
    condition, parameters = where.sql()
    query = f"""{SELECT_TURNS} WHERE id IN (
        SELECT id FROM turns WHERE {also or 1} AND {condition} ORDER BY {_ORDERS[sort]} LIMIT :limit OFFSET :offset
      ) ORDER BY {_ORDERS[sort]}"""
    with journal.read() as connection:
        return [Turn(*row) for row in connection.execute(query, {**parameters, "limit": limit, "offset": offset})]


def open_turns(journal: Journal) -> dict[int, bool]:
    """The turns with an open span, by row, and whether a process is still there to finish it."""
    with journal.read() as connection:
        owners = connection.execute("SELECT DISTINCT turn, owner FROM spans WHERE owner IS NOT NULL").fetchall()
    living = {owner for owner in {owner for _, owner in owners} if alive(journal.directory, owner)}
    return {turn: False for turn, _ in owners} | {turn: True for turn, owner in owners if owner in living}


def _named_by(journal: Journal, typed: str) -> str:
    """The rows of the turns, if what was typed is the id of a turn, a trace or a session."""
    if len(typed) < 8:
        return ""
    with journal.read() as connection:
        rows = connection.execute(_BY_ID, {"a": typed.lower(), "z": f"{typed.lower()}g", "typed": typed})
        return ",".join(str(row) for (row,) in rows)
