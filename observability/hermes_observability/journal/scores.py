"""Stores the scores that were pulled from a backend. They are spans, but are never queued for a destination."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from hermes_observability.journal.content import sweep
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.search_index import remove_deleted
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span

_THEIR_TURNS = "FROM turns WHERE root_id IN (SELECT value FROM json_each(?))"


def scored_turns(journal: Journal, trace_id: str | None, span_id: str | None) -> list[str]:
    """The id of the turn that has this span. Without a span, those of the trace: a caller may have had several."""
    query = """SELECT root_id FROM turns WHERE trace_id = ?1
      AND (?2 IS NULL OR EXISTS (SELECT 1 FROM spans WHERE turn = turns.id AND span_id = ?2))"""
    with journal.read() as connection:
        return [root_id for (root_id,) in connection.execute(query, (trace_id, span_id))]


def store_pulled(journal: Journal, scores: Sequence[Span]) -> int:
    """How many of them were new. One whose turn has just been removed is left out."""
    roots = dumps([score.root_id for score in scores])
    count = f"SELECT count(*) FROM spans WHERE kind = 'score' AND turn IN (SELECT id {_THEIR_TURNS})"
    with journal.write() as connection:
        (before,) = connection.execute(count, (roots,)).fetchone()
        routes = dict(connection.execute(f"SELECT root_id, routes {_THEIR_TURNS}", (roots,)))
        # A trigger queues each new span for its turn's routes, so the turns have none for this moment.
        connection.executemany("UPDATE turns SET routes = '{}' WHERE root_id = ?", zip(routes))
        Writer(journal).record([score for score in scores if score.root_id in routes])
        connection.executemany("UPDATE turns SET routes = ?2 WHERE root_id = ?1", routes.items())
        return int(connection.execute(count, (roots,)).fetchone()[0] - before)


def remove_pulled(journal: Journal, project: str, but: Collection[str]) -> int:
    """Remove the scores that came from this project, except those with these span ids. How many went."""
    query = f"""SELECT spans.id, span_id, session_id FROM spans CROSS JOIN turns ON turns.id = turn
      WHERE spans.kind = 'score' AND json_valid(attributes)
      AND json_extract(attributes, '$."{attr.SCORE_PROJECT}"') = ?"""
    with journal.rewrite() as connection:
        gone = {row: session for row, span_id, session in connection.execute(query, (project,)) if span_id not in but}
        # Losing its content is what takes a comment out of the search index.
        connection.executemany("UPDATE spans SET content = NULL WHERE id = ?", zip(gone))
        connection.executemany("DELETE FROM maskings WHERE span = ?", zip(gone))
        connection.executemany("DELETE FROM spans WHERE id = ?", zip(gone))
        for session_id in set(gone.values()):
            sweep(connection, session_id)
        remove_deleted(journal)
    return len(gone)
