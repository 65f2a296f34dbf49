"""Spans with just the content that says what each was. Requests and results can run to megabytes."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import SpanReader, TurnRow
from hermes_observability.model.spans import Span

_BRIEF = """SELECT spans.id, json_remove(content, '$.messages', '$.tools', '$.parameters', '$.reply',
  CASE WHEN spans.outcome = 'ok' AND spans.kind != 'turn' THEN '$.output' ELSE '$.reply' END)
  FROM spans WHERE {} AND json_valid(content)"""


def outline(journal: Journal, turn: TurnRow, reader: SpanReader | None = None) -> list[Span]:
    """In order of their start, with `input` and `error`; `output` only on the turn and on what is not ok."""
    return [span for _, span in _outlined(journal, reader or SpanReader(journal), "spans.turn = ?", turn.id)]


def outline_rows(journal: Journal, rows: Collection[int]) -> dict[int, Span]:
    """As `outline`, by the ids of their rows."""
    condition = "spans.id IN (SELECT value FROM json_each(?))"
    return dict(_outlined(journal, SpanReader(journal), condition, dumps(list(rows))))


def _outlined(journal: Journal, reader: SpanReader, condition: str, parameter: object) -> Iterator[tuple[int, Span]]:
    content, clause = ContentReader(), f"WHERE {condition} ORDER BY spans.start_ns, spans.kind != 'turn', spans.id"
    with journal.read() as connection:
        references = dict(connection.execute(_BRIEF.format(condition), (parameter,)))
        for row, span in reader.select(connection, clause, (parameter,), content=False):
            with suppress(*DAMAGED):  # it has no content, or reading it in full says that it is unreadable
                span = replace(span, content=content.read(connection, span.session_id, references[row]))
            yield row, span
