"""The query behind `errors`: every failed step of the chosen turns, without reading their other spans."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.recovery import abandoned_spans
from hermes_observability.journal.spend import by_turn
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.error_kinds import ATTRIBUTES, ErrorKind, error_kind, error_line
from hermes_observability.model.spans import Kind
from hermes_observability.model.spend import Spend

_PATHS = ", ".join(f"""'$."{name}"'""" for name in ATTRIBUTES)
_FAILED = "('error', 'timeout', 'incomplete')"  # as in the index `failed_spans`
_FAILURES = f"""SELECT spans.kind, spans.outcome, json_extract(attributes, {_PATHS}),
    CASE WHEN json_valid(content) THEN CASE WHEN spans.kind = 'tool' AND json_type(content, '$.error') IS NULL
      THEN json_object('output', json_extract(content, '$.output'))
      ELSE json_object('error', json_extract(content, '$.error')) END END,
    session_id, root_id, span_id, turns.start_ns, spans.start_ns, spans.end_ns - spans.start_ns + iif(
      spans.kind = 'model', ifnull((SELECT wait.end_ns - wait.start_ns FROM spans AS wait
        WHERE wait.turn = turns.id AND wait.kind = 'retry_wait' AND wait.start_ns = spans.end_ns), 0), 0),
    turns.id, max(model_calls, failures, 1), json_extract(attributes, '$."{attr.COST_STATUS}"'),
    json_extract(attributes, iif(spans.kind = 'model', '$."{attr.COST}"', '$."{attr.TOTAL_COST}"'))
  FROM {{source}}
    AND spans.kind IN ('tool', 'model', 'turn', 'subagent') AND json_valid(attributes) AND {{condition}}"""
_ENDED = f"turns CROSS JOIN spans ON turn = turns.id WHERE spans.outcome IN {_FAILED}"
# The spans of dead processes, in the shape that they will have once they are closed.
_CLOSED = ("root_id", "span_id", "kind", "outcome", "start_ns", "end_ns", "attributes")
_ABANDONED = f"""(SELECT NULL AS content, json_extract(value, '$.root_id') AS root,
    {", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in _CLOSED[1:])} FROM json_each(:closed)) AS spans
  CROSS JOIN turns WHERE root_id = root"""


class Failure(NamedTuple):
    """One failed span."""

    kind: ErrorKind
    line: str  # its message as recorded
    turn: str
    span: str
    turn_start_ns: int
    start_ns: int
    wasted_ns: int  # its length, and the wait before the next attempt
    wasted: Amount


def failures(journal: Journal, where: TurnFilter) -> Iterator[Failure]:
    """Those of a process that died too, though their spans are still open."""
    condition, parameters = where.sql()
    reader, known = ContentReader(), dict[tuple[str, ...], tuple[ErrorKind, str]]()
    with journal.read() as connection:
        closed = [{name: getattr(span, name) for name in _CLOSED} for span in abandoned_spans(journal)]
        parameters["closed"] = dumps(closed)
        queries = (_FAILURES.format(source=source, condition=condition) for source in (_ENDED, _ABANDONED))
        rows = [row for query in queries for row in connection.execute(query, parameters)]
        spends = by_turn(journal, list({row[10] for row in rows}))
        for row in rows:
            # Content is stored under its hash, so equal references are equal messages in any session.
            if (described := known.get(row[:4])) is None:
                kind, outcome, values, references, session = row[:5]
                line = ""
                with suppress(*DAMAGED):
                    if references and not references.endswith(":null}"):
                        content = reader.read(connection, session, references)
                        line = error_line(content.get("error"), content.get("output"))
                attributes = dict(zip(ATTRIBUTES, json.loads(values), strict=True))
                described = known[row[:4]] = error_kind(Kind(kind), outcome, attributes, line), line
            yield Failure._make((*described, *row[5:10], _wasted(row[0], spends.get(row[10], Spend()), *row[11:])))


def _wasted(kind: str, turn: Spend, calls: int, status: str | None, own_usd: float | None) -> Amount:
    if kind == Kind.MODEL:  # an attempt without a status was not served
        usd = None if status == "unknown" else own_usd or 0.0
        return Amount(usd, status == "lower_bound", status == "upper_bound")
    if kind == Kind.SUBAGENT:  # its span does not say which of the turn's calls had no price
        return replace(turn.cost, usd=None if own_usd is None and turn.unpriced_calls else own_usd or 0.0)
    # A failed tool call costs one more model call. Several that fail together share theirs.
    return turn.cost * (1 / calls) if kind == Kind.TOOL else turn.cost
