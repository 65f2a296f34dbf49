"""A turn's flags, and what those that are learnt late ask of the journal."""

from collections.abc import Collection

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.flags import Flag, flags_in

_LONGEST_SEND_NS = 600 * 10**9


def turn_flags(journal: Journal, root_id: str) -> list[Flag]:
    with journal.read() as connection:
        clause = "WHERE root_id = ? AND spans.kind = 'score'"
        return flags_in(span for _, span in SpanReader(journal).select(connection, clause, (root_id,), content=False))


def unjudged_turns(journal: Journal, where: TurnFilter, limit: int = -1) -> list[str]:
    """The ids of turns whose flags are still to be decided, the newest first."""
    condition, parameters = where.sql()
    query = f"""SELECT root_id FROM unjudged CROSS JOIN turns ON id = turn WHERE {condition}
      ORDER BY turn DESC LIMIT :limit"""
    with journal.read() as connection:
        return [root_id for (root_id,) in connection.execute(query, parameters | {"limit": limit})]


def existing_turns(journal: Journal, root_ids: Collection[str]) -> list[str]:
    query = "SELECT root_id FROM turns WHERE root_id IN (SELECT value FROM json_each(?))"
    with journal.read() as connection:
        return [root_id for (root_id,) in connection.execute(query, (dumps(list(root_ids)),))]


def mark_judged(journal: Journal, root_ids: Collection[str]) -> None:
    query = """DELETE FROM unjudged
      WHERE turn IN (SELECT id FROM turns WHERE root_id IN (SELECT value FROM json_each(?)))"""
    with journal.write() as connection:
        connection.execute(query, (dumps(list(root_ids)),))


def answering_turn(journal: Journal, conversation: str, sent_ns: int) -> str | None:
    """The id of the turn whose answer the gateway began to send to that chat at that time."""
    query = """SELECT root_id FROM (SELECT * FROM turns WHERE conversation = ? AND start_ns <= ?
        AND kind IS NOT 'background_review' ORDER BY start_ns DESC LIMIT 1) WHERE end_ns >= ?"""
    with journal.read() as connection:
        row = connection.execute(query, (conversation, sent_ns, sent_ns - _LONGEST_SEND_NS)).fetchone()
    return str(row[0]) if row else None
