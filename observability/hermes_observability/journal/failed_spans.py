"""The query behind `errors`: every failed step of the chosen turns, without reading their other spans."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import ATTRIBUTES, ErrorKind, error_kind, error_line
from hermes_observability.model.spans import Kind

_PATHS = ", ".join(f"""'$."{name}"'""" for name in ATTRIBUTES)
_FAILED = "('error', 'timeout', 'incomplete')"  # as in the index `failed_spans`
# A failed tool call costs one more model call. Several that fail together share theirs.
_FAILURES = f"""SELECT spans.kind, spans.outcome, json_extract(attributes, {_PATHS}),
    CASE WHEN json_valid(content) THEN CASE WHEN spans.kind = 'tool' AND json_type(content, '$.error') IS NULL
      THEN json_object('output', json_extract(content, '$.output'))
      ELSE json_object('error', json_extract(content, '$.error')) END END,
    session_id, root_id, span_id, turns.start_ns, spans.start_ns, spans.end_ns - spans.start_ns + iif(
      spans.kind = 'model', ifnull((SELECT wait.end_ns - wait.start_ns FROM spans AS wait
        WHERE wait.turn = turns.id AND wait.kind = 'retry_wait' AND wait.start_ns = spans.end_ns), 0), 0),
    CASE spans.kind WHEN 'tool' THEN cost_usd / max(model_calls, failures) WHEN 'turn' THEN cost_usd
      WHEN 'subagent' THEN json_extract(attributes, '$."{attr.TOTAL_COST}"')
      ELSE ifnull(json_extract(attributes, '$."{attr.COST}"'),
        iif(json_extract(attributes, '$."{attr.INPUT_TOKENS}"') IS NULL, 0.0, NULL)) END
  FROM turns CROSS JOIN spans ON turn = turns.id AND spans.outcome IN {_FAILED}
  WHERE spans.kind IN ('tool', 'model', 'turn', 'subagent') AND json_valid(attributes) AND {{}}"""


class Failure(NamedTuple):
    """One failed span."""

    kind: ErrorKind
    line: str  # its message as recorded
    turn: str
    span: str
    turn_start_ns: int
    start_ns: int
    wasted_ns: int  # its length, and the wait before the next attempt
    wasted_usd: float | None


def failures(journal: Journal, where: TurnFilter) -> Iterator[Failure]:
    condition, parameters = where.sql()
    reader, known = ContentReader(), dict[tuple[str, ...], tuple[ErrorKind, str]]()
    with journal.read() as connection:
        for row in connection.execute(_FAILURES.replace("{}", condition), parameters):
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
            yield Failure(*described, *row[5:])
