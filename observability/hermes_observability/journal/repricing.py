"""Changes the cost of recorded calls in every place that holds it: the span, its turn, `spend` and the metrics."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability._util.times import LATEST_NS
from hermes_observability.journal.database import Journal, dumps, insert
from hermes_observability.journal.kinds import read_kind
from hermes_observability.journal.spend import AMOUNTS
from hermes_observability.journal.totals import Totals
from hermes_observability.model import attributes as attr
from hermes_observability.model.measurements import measure_repricing
from hermes_observability.model.spans import Attributes, Kind, Outcome, Span, Usage
from hermes_observability.model.spend import PRICED, spend_of

_UNPRICED = "cost_status = 'unknown' AND prompt_tokens > 0"
_LIST = "(SELECT value FROM json_each(?))"
_KEY = "turn, start_s, model, provider, subagent, side_task, cost_status"
_ADD = f"""INSERT INTO {{table}} ({{key}}, {", ".join(AMOUNTS)}) VALUES {{{{}}}}
  ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)}"""
_TURN_SUMS = f"""UPDATE turns SET (cost_usd, unpriced_calls) = (
    SELECT sum(cost_usd) FILTER (WHERE cost_status IN {PRICED}), total(calls) FILTER (WHERE cost_status = 'unknown')
    FROM spend WHERE turn = turns.id) WHERE id IN {_LIST}"""
_STEPS = f"""SELECT spans.id, turn, span_id, parent_id, root_id, spans.kind, spans.start_ns, spans.end_ns,
  spans.outcome, attributes, shared FROM spans JOIN turns ON turns.id = turn
  WHERE turn IN {_LIST} AND spans.end_ns IS NOT NULL"""
_NOW = f"SELECT json_group_object(id, attributes) FROM spans WHERE id IN {_LIST}"


@dataclass(frozen=True, slots=True)
class StoredSpan:
    """A finished span without its content, and where it is kept."""

    row: int
    turn: int
    span: Span
    text: str  # its own attributes as they were read


class CostChange(NamedTuple):
    """A stored span, and the same span with its new cost."""

    stored: StoredSpan
    span: Span  # with its new attributes


def unpriced_routes(journal: Journal) -> list[tuple[str, str]]:
    """Each model and provider that has such calls, in the journal or its history."""
    query = f"""SELECT DISTINCT model, provider FROM spend WHERE {_UNPRICED}
      UNION SELECT model, provider FROM spend_history WHERE {_UNPRICED} ORDER BY 1, 2"""
    with journal.read() as connection:
        return connection.execute(query).fetchall()


def unpriced_turns(journal: Journal, model: str, provider: str) -> list[int]:
    """The rows of the turns with unpriced calls on that route, oldest first."""
    return _turns(journal, f"{_UNPRICED} AND model = ? AND provider = ?", model, provider)


def estimated_turns(journal: Journal, since_ns: int, until_ns: int) -> list[int]:
    """The rows of the turns that may have a call in that period whose cost no provider stated."""
    condition = "cost_status NOT IN ('billed', '') AND start_s + 900 > ? AND start_s <= ?"
    return _turns(journal, condition, since_ns // 10**9, until_ns // 10**9)


def read_steps(journal: Journal, turns: Sequence[int]) -> dict[int, list[StoredSpan]]:
    """The finished spans of each turn. A row that cannot be read is left as it is."""
    found: dict[int, list[StoredSpan]] = {}
    with journal.read() as connection:
        rows = connection.execute(_STEPS, (dumps(turns),)).fetchall()
    for row, turn, span_id, parent, root, kind, start, end, outcome, text, shared in rows:
        with suppress(ValueError, TypeError):
            attributes = json.loads(shared) | json.loads(text) if kind != "tool" else {}
            span = Span(
                "", span_id, parent, root, read_kind(kind, attributes), "", start, end, Outcome(outcome), attributes
            )
            found.setdefault(turn, []).append(StoredSpan(row, turn, span, text))
    return found


def apply(journal: Journal, changes: Sequence[CostChange]) -> list[CostChange]:
    """Gives the changes that were made. A turn that has changed or gone since it was read is left alone."""
    with journal.write() as connection:
        now = json.loads(connection.execute(_NOW, (dumps([old.row for old, _ in changes]),)).fetchall()[0][0])
        stale = {old.turn for old, _ in changes if now.get(str(old.row)) != old.text}
        changes = [change for change in changes if change.stored.turn not in stale]
        texts = [(old.row, dumps(_own(new.attributes))) for old, new in changes]
        update = "UPDATE spans SET attributes = new.column2 FROM (VALUES {}) AS new WHERE id = new.column1"
        insert(connection, update, "(?,?)", texts)
        calls = [(old, new) for old, new in changes if new.kind is Kind.MODEL]
        rows = [row for old, new in calls for row in (_spend(old.turn, old.span, -1), _spend(old.turn, new, 1))]
        insert(connection, _ADD.format(table="spend", key=_KEY), f"({','.join('?' * 19)})", rows)
        turns = (dumps(list({old.turn for old, _ in calls})),)
        connection.execute(f"DELETE FROM spend WHERE turn IN {_LIST} AND calls <= 0", turns)
        connection.execute(_TURN_SUMS, turns)
        Totals().add_measurements(connection, (measure_repricing(old.span, new) for old, new in calls))
    return changes


def removed_calls(journal: Journal, since_ns: int = 0, until_ns: int = LATEST_NS) -> list[Span]:
    """Each sum in the history whose cost no provider stated, as one span that stands for its calls."""
    query = """SELECT start_s * 1000000000 AS start_ns, model, provider, cost_status,
      calls - calls_without_usage - failed_calls AS answered, cost_usd, cache_savings_usd, listed_calls, list_usd,
      prompt_tokens - cache_read_tokens - cache_write_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
      reasoning_tokens FROM spend_history
      WHERE cost_status NOT IN ('billed', '') AND prompt_tokens > 0 AND answered > 0
        AND start_ns >= ? AND start_ns < ?"""
    with journal.read() as connection:
        rows = connection.execute(query, (since_ns, until_ns)).fetchall()
    spans = []
    for start_ns, model, provider, status, calls, usd, savings, listed, list_usd, *tokens in rows:
        attributes = {attr.REQUEST_MODEL: model, attr.PROVIDER: provider, attr.CALL_COUNT: calls}
        attributes |= {attr.COST_STATUS: status, **Usage(*tokens).attributes()}
        attributes |= {attr.COST: usd, attr.CACHE_SAVINGS: savings} if status in PRICED else {}
        attributes |= {attr.LIST_COST: list_usd} if listed else {}
        spans.append(Span("", "", None, "", Kind.MODEL, "", start_ns, start_ns, Outcome.OK, attributes))
    return spans


def apply_to_history(journal: Journal, changes: Iterable[CostChange]) -> None:
    """For spans from `removed_calls`. Call it in the transaction that read them."""
    signed = (row for old, new in changes for row in (_spend(0, old.span, -1), _spend(0, new, 1)))
    rows = [(*row[1:4], *row[6:]) for row in signed]
    with journal.write() as connection:
        statement = _ADD.format(table="spend_history", key="start_s, model, provider, cost_status")
        insert(connection, statement, f"({','.join('?' * 16)})", rows)
        connection.execute("DELETE FROM spend_history WHERE calls <= 0")


def _turns(journal: Journal, condition: str, *parameters: object) -> list[int]:
    query = f"SELECT json_group_array(DISTINCT turn) FROM spend WHERE {condition}"  # one row, one wait for the GIL
    with journal.read() as connection:
        return sorted(json.loads(connection.execute(query, parameters).fetchall()[0][0]))


def _own(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if name not in attr.SHARED}


def _spend(turn: int, call: Span, sign: int) -> tuple[object, ...]:
    """What the journal's triggers add to `spend` for a call, or with a negative sign what takes it out again."""
    names = attr.REQUEST_MODEL, attr.PROVIDER, attr.SUBAGENT_ROLE, attr.SIDE_TASK, attr.COST_STATUS
    spend = spend_of([call])
    amounts = (
        *(spend.calls, spend.failed_calls, call.outcome is Outcome.OK and call.usage is None),
        *(spend.prompt_tokens, spend.output_tokens, spend.cache_read_tokens, spend.cache_write_tokens),
        *(spend.reasoning_tokens, spend.known_cost, spend.known_savings, spend.listed_calls, spend.known_list_cost),
    )
    start_s = call.start_ns // (900 * 10**9) * 900
    return turn, start_s, *(call.text(name) or "" for name in names), *(sign * amount for amount in amounts)
