"""A turn's spans with just the content that says what each was. Requests and results can run to megabytes."""

from contextlib import suppress
from dataclasses import replace

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader, Turn
from hermes_observability.model.spans import Span

_BRIEF = """SELECT span_id, json_remove(content, '$.messages', '$.tools', '$.parameters', '$.reply',
  CASE WHEN outcome = 'ok' AND kind != 'turn' THEN '$.output' ELSE '$.reply' END)
  FROM spans WHERE turn = ? AND content IS NOT NULL"""


def outline(journal: Journal, turn: Turn) -> list[Span]:
    """In order of their start, with `input` and `error`; `output` only on the turn and on what is not ok."""
    reader = ContentReader()
    with journal.read() as connection:
        spans = {span.span_id: span for span in SpanReader(journal).of_turn(turn.root_id)}
        for span_id, references in connection.execute(_BRIEF, (turn.id,)).fetchall():
            with suppress(*DAMAGED):  # reading the span in full says that it is unreadable
                spans[span_id] = replace(spans[span_id], content=reader.read(connection, turn.session_id, references))
    return list(spans.values())
