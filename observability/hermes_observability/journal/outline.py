"""A turn's spans with just the content that says what each was. Requests and results can run to megabytes."""

from contextlib import suppress
from dataclasses import replace

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader, Turn
from hermes_observability.model.spans import Span

_BRIEF = """SELECT span_id, json_remove(content, '$.messages', '$.tools', '$.parameters', '$.reply',
  CASE WHEN outcome = 'ok' AND kind != 'turn' THEN '$.output' ELSE '$.reply' END)
  FROM spans WHERE turn = ? AND json_valid(content)"""


def outline(journal: Journal, turn: Turn, spans_reader: SpanReader | None = None) -> list[Span]:
    """In order of their start, with `input` and `error`; `output` only on the turn and on what is not ok."""
    reader = ContentReader()
    with journal.read() as connection:
        spans = {span.span_id: span for span in (spans_reader or SpanReader(journal)).of_turn(turn.root_id)}
        for span_id, references in connection.execute(_BRIEF, (turn.id,)).fetchall():
            with suppress(*DAMAGED):  # KeyError too, for a row that was left out
                spans[span_id] = replace(spans[span_id], content=reader.read(connection, turn.session_id, references))
    return list(spans.values())
