"""A session as a conversation, with what each turn cost and how its context grew."""

import math
from collections.abc import Sequence

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import NoSuchTurn, SpanReader, Turn, TurnFilter, list_turns
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Content
from hermes_observability.viewer.charts import Chart, Column, dollars
from hermes_observability.viewer.rendering import address, compact
from hermes_observability.viewer.turns import PAGE

_MOST_COLUMNS = 120
_TOTALS = """SELECT count(*) AS turns, sum(cost_usd) AS cost, sum(tokens) AS tokens, sum(tool_calls) AS tool_calls,
  sum(unpriced_calls) AS unpriced_calls, min(start_ns) AS start_ns FROM turns WHERE session_id = ?"""
_EARLIER = """SELECT count(*) FROM turns AS this JOIN turns USING (session_id)
  WHERE this.root_id = ? AND turns.start_ns < this.start_ns"""
_CALLS = f"""SELECT root_id, span_id, json_extract(attributes, '$."{attr.INPUT_TOKENS}"') AS context,
  ifnull(json_extract(attributes, '$."{attr.CACHE_READ_TOKENS}"'), 0)
  FROM turns CROSS JOIN spans ON turn = turns.id
  WHERE turns.id IN (SELECT value FROM json_each(?)) AND turns.kind IS NOT 'background_review' AND spans.kind = 'model'
  AND parent_id = root_id AND context > 0 AND json_extract(attributes, '$."{attr.SIDE_TASK}"') IS NULL
  ORDER BY spans.start_ns"""


def page_of(journal: Journal, root_id: str) -> int:
    """The page of its session on which a turn stands."""
    with journal.read() as connection:
        return int(connection.execute(_EARLIER, (root_id,)).fetchone()[0]) // PAGE + 1


def session(journal: Journal, session_id: str, page: int | None) -> dict[str, object]:
    """Without a `page`, all of it."""
    offset = (page - 1) * PAGE if page else 0
    with journal.read() as connection:
        where = TurnFilter(session=session_id)
        turns = list_turns(journal, where, limit=PAGE if page else -1, offset=offset, oldest_first=True)
        if not turns:
            raise NoSuchTurn(f"The journal has no {'such page of' if offset else 'turn of'} the session {session_id}.")
        found = connection.execute(_TOTALS, (session_id,))
        total = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
        calls = connection.execute(_CALLS, (dumps([turn.id for turn in turns]),)).fetchall()
        reader = SpanReader(journal)
        roots = [reader.one(turn.root_id, turn.root_id) for turn in turns]
    numbers = {turn.root_id: number for number, turn in enumerate(turns, offset + 1)}
    return {
        "session_id": session_id,
        "turns": [(turn, root.content if root else Content()) for turn, root in zip(turns, roots, strict=True)],
        "numbers": numbers,
        "total": total,
        "page": page or 1,
        "more": offset + len(turns) < total["turns"],
        "contexts": {root_id: tokens for root_id, _, tokens, _ in calls},
        "context": calls[-1][2] if calls else None,
        "cost_chart": _costs(turns, numbers),
        "context_chart": _contexts(calls, numbers),
    }


def _costs(turns: Sequence[Turn], numbers: dict[str, int]) -> Chart:
    columns = [
        Column(
            f"Turn {numbers[turn.root_id]}",
            f"/trace/{turn.root_id}",
            {} if turn.cost_usd is None else {"cost": turn.cost_usd},
        )
        for turn in turns
    ]
    return Chart(columns, {"cost": "c0"}, dollars)


def _contexts(calls: Sequence[tuple[str, str, int, int]], numbers: dict[str, int]) -> Chart:
    """Where there are too many calls to draw, the largest stands for its neighbours."""
    stride = math.ceil(len(calls) / _MOST_COLUMNS) or 1
    shown = [max(range(len(calls))[at : at + stride], key=lambda i: calls[i][2]) for at in range(0, len(calls), stride)]
    columns = []
    for index in shown:
        root, span, tokens, cached = calls[index]
        label = f"Turn {numbers[root]}" if len(numbers) > 1 else f"Call {index + 1}"
        values = {"cached": cached, "not cached": tokens - cached}
        columns.append(Column(label, address(f"/trace/{root}", span=span), values))
    return Chart(columns, {"cached": "c1", "not cached": "c0"}, compact)
