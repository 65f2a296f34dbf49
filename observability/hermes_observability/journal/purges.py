"""What a purge asks of the journal before it deletes, and what it leaves behind for later imports."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from hermes_observability._util.times import LATEST_NS
from hermes_observability.journal.content import session_key
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.imports import record_imported
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.retention import delete_turns
from hermes_observability.journal.spend import forget
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Content, Kind, Span

_LIST = "(SELECT value FROM json_each(:{}))"


@dataclass(frozen=True, slots=True)
class TurnList(TurnFilter):
    """The turns in these rows that also pass the filter."""

    rows: Collection[int] = ()

    def sql(self) -> tuple[str, dict[str, object]]:
        condition, parameters = TurnFilter(session=self.session, until_ns=self.until_ns).sql()
        return f"{condition} AND turns.id IN {_LIST.format('rows')}", parameters | {"rows": dumps(list(self.rows))}


def user_ids(journal: Journal) -> list[str]:
    with journal.read() as connection:
        return [name for (name,) in connection.execute("SELECT DISTINCT user_id FROM turns WHERE user_id IS NOT NULL")]


def turns_of_user(journal: Journal, ids: Collection[str], sessions: Collection[str]) -> set[int]:
    """The rows of a user's turns, and of the later turns of a shared session, which repeat what the user wrote.

    In `sessions`, the turns that name no user count as theirs.
    """
    query = f"""WITH own AS MATERIALIZED (SELECT id, session_id, start_ns FROM turns
        WHERE user_id IN {_LIST.format("ids")} OR (user_id IS NULL AND session_id IN {_LIST.format("sessions")}))
      SELECT id FROM own UNION SELECT id FROM (SELECT session_id, min(start_ns) AS first_ns FROM own GROUP BY 1)
        JOIN turns USING (session_id) WHERE start_ns >= first_ns
        AND EXISTS (SELECT 1 FROM spans WHERE turn = turns.id AND content IS NOT NULL)"""
    with journal.read() as connection:
        return {row for (row,) in connection.execute(query, {"ids": dumps([*ids]), "sessions": dumps([*sessions])})}


def receivers(journal: Journal, where: TurnFilter) -> list[str]:
    """The names of the destinations that have, or may have, a span of these turns."""
    condition, parameters = where.sql()
    query = f"""SELECT DISTINCT name FROM outboxes WHERE EXISTS (
      SELECT 1 FROM turns CROSS JOIN spans ON turn = turns.id WHERE {condition} AND spans.end_ns IS NOT NULL
      AND json_valid(routes) AND json_extract(routes, '$."' || outboxes.id || '"') > 0
      AND NOT EXISTS (SELECT 1 FROM waiting WHERE outbox = outboxes.id AND span = spans.id AND sent_ns IS NULL)
    ) ORDER BY name"""
    with journal.read() as connection:
        return [name for (name,) in connection.execute(query, parameters)]


def bar_from_import(journal: Journal, covered: Iterable[tuple[str, str]], until_ns: int, *, keep_sums: bool) -> None:
    """Each of `covered` is a session's id and an imported turn's, where '' stands for all."""
    # An id holds for good, since Hermes may give a message a later time when it rewrites a transcript.
    rows = [(session_key(name) if name else 0, id, keep_sums, LATEST_NS if id else until_ns) for name, id in covered]
    update = "ON CONFLICT DO UPDATE SET until_ns = max(until_ns, excluded.until_ns)"
    with journal.write() as connection:
        connection.executemany(f"INSERT INTO purges VALUES (?,?,?,?) {update}", rows)


def record_purged(journal: Journal, spans: Sequence[Span], *, keep_sums: bool) -> None:
    """Leave of these imported turns what a purge would have left. Their content and their user are never stored."""
    personal = attr.USER_ID, attr.CONVERSATION
    bare = [
        replace(span, attributes={k: v for k, v in span.attributes.items() if k not in personal}, content=Content())
        for span in spans
        if span.kind in (Kind.TURN, Kind.MODEL)
    ]
    if not bare:
        return
    with journal.rewrite() as connection:
        record_imported(journal, bare)
        query = f"SELECT id FROM turns WHERE root_id IN {_LIST.format('roots')}"
        rows = [row for (row,) in connection.execute(query, {"roots": dumps(list({span.root_id for span in bare}))})]
        if not keep_sums:
            forget(journal, TurnList(rows=rows))
        delete_turns(connection, {"turns": dumps(rows)}, "purged")
