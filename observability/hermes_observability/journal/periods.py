"""Figures about many turns at once. They come from the tables that add up spans, never from the spans."""

import json
from typing import NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.processes import abandoned_turns
from hermes_observability.journal.queries import FAILED_TURN
from hermes_observability.model.spans import SHORTEST_IMPORTED_NS

_TURNS = f"""SELECT count(*), count(*) FILTER (WHERE outcome IS NOT 'ok' AND {FAILED_TURN}),
  ifnull(group_concat((end_ns - start_ns) / 1000000)
    FILTER (WHERE end_ns - start_ns >= {SHORTEST_IMPORTED_NS} OR id NOT IN (SELECT turn FROM imported)), '')
  FROM turns WHERE start_ns >= :since AND start_ns < :until"""
_TOOLS = """SELECT tool, sum(tool_use.failures), count(*) FROM tool_use CROSS JOIN turns ON turns.id = turn
  WHERE tool_use.failures > 0 AND start_ns >= ? GROUP BY tool"""
_RECENT = "(SELECT max(id) - 3000 FROM turns)"
_NAMES = {
    "platform": f"SELECT DISTINCT platform FROM turns WHERE id > {_RECENT}",
    "model": f"SELECT DISTINCT model FROM spend WHERE turn > {_RECENT}",
    "tool": f"SELECT DISTINCT tool FROM tool_use WHERE turn > {_RECENT}",
    "cron_job": f"SELECT DISTINCT cron_job FROM turns WHERE id > {_RECENT}",
}


class Started(NamedTuple):
    """The turns that started in a period."""

    turns: int
    failed: int
    milliseconds: list[int]  # how long each finished one took, where that is known


class FailingTool(NamedTuple):
    """A tool, how often it failed, and in how many turns."""

    name: str
    failures: int
    turns: int


def turns_started(journal: Journal, since_ns: int, until_ns: int) -> Started:
    with journal.read() as connection:
        abandoned = dumps([root_id for root_id, _ in abandoned_turns(journal)])
        parameters = {"since": since_ns, "until": until_ns, "abandoned": abandoned}
        turns, failed, lengths = connection.execute(_TURNS, parameters).fetchone()
    return Started(turns, failed, json.loads(f"[{lengths}]"))


def failing_tools(journal: Journal, since_ns: int) -> list[FailingTool]:
    with journal.read() as connection:
        return [FailingTool(*row) for row in connection.execute(_TOOLS, (since_ns,))]


def extent(journal: Journal) -> tuple[int, int | None]:
    """How many turns the journal holds, and when the first began."""
    with journal.read() as connection:
        count, first = connection.execute("SELECT (SELECT count(*) FROM turns), min(start_ns) FROM turns").fetchone()
    return count, first


def recent_names(journal: Journal, filter: str) -> set[str]:
    """The platforms, models, tools or cron jobs of the last 3,000 turns, by the name of their filter."""
    with journal.read() as connection:
        return {value for (value,) in connection.execute(_NAMES[filter]) if value}
