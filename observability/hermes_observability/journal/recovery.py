"""Closes the spans that a dead process left open, so that a killed turn arrives whole."""

import sqlite3
from dataclasses import replace

from hermes_observability.journal.database import Journal
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.processes import abandoned_turns
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Kind, Outcome, Span

_REASON = "process_died"


def recover(journal: Journal, died: str | None = None) -> int:
    """How many spans were closed. A worker gives its own id as `died` when its agent was killed."""
    reader, closed = SpanReader(journal), 0
    for root_id, owner in abandoned_turns(journal, died):
        with journal.write() as connection:
            if spans := _closing(connection, reader, root_id, owner, content=True):
                Writer(journal).record(spans)
                closed += len(spans)
            _discard_unreadable(connection, root_id, owner)
    return closed


def abandoned_spans(journal: Journal) -> list[Span]:
    """The spans that dead processes left open, without content, as `recover` will close them. It writes nothing."""
    reader = SpanReader(journal)
    with journal.read() as connection:
        closing = (_closing(connection, reader, *turn, content=False) for turn in abandoned_turns(journal))
        return [span for spans in closing for span in spans]


def _closing(
    connection: sqlite3.Connection, reader: SpanReader, root_id: str, owner: str, *, content: bool
) -> list[Span]:
    (seen_ns,) = connection.execute("SELECT max(seen_ns) FROM processes WHERE id = ?", (owner,)).fetchone()
    clause = "WHERE root_id = ? AND owner = ?"
    left = [span for _, span in reader.select(connection, clause, (root_id, owner), content=content)]
    return _closed(left, reader.of_turn(root_id), seen_ns or 0) if left else []


def _discard_unreadable(connection: sqlite3.Connection, root_id: str, owner: str) -> None:
    """What is still open could not be read, and would keep its turn open for ever."""
    left_open = "FROM spans WHERE turn = (SELECT id FROM turns WHERE root_id = ?) AND owner = ?"
    gone = [span_id for (span_id,) in connection.execute(f"SELECT span_id {left_open}", (root_id, owner))]
    connection.execute(f"DELETE {left_open}", (root_id, owner))
    count_loss(connection, JOURNAL, "unreadable", len(gone))
    if root_id in gone:
        connection.execute("UPDATE turns SET end_ns = start_ns, outcome = 'incomplete' WHERE root_id = ?", (root_id,))


def _closed(left: list[Span], turn: list[Span], seen_ns: int) -> list[Span]:
    last_ns = max(span.end_ns or span.start_ns for span in turn)
    # With no step running, nothing says that the turn lasted until its process died.
    running = any(span.kind not in (Kind.TURN, Kind.SUBAGENT) for span in left)
    end_ns = max(last_ns, seen_ns) if running else last_ns
    closed = [
        replace(
            span, end_ns=end_ns, outcome=Outcome.INCOMPLETE, attributes={**span.attributes, attr.ERROR_TYPE: _REASON}
        )
        for span in left
    ]
    finished = [span for span in turn if span.end_ns is not None] + closed
    return [
        replace(span, attributes={**span.attributes, attr.END_REASON: _REASON, **summarise(span, finished)})
        if span.kind in (Kind.TURN, Kind.SUBAGENT)
        else span
        for span in closed
    ]
