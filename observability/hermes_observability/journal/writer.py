"""Spans into the journal: one transaction, and few statements however many spans there are."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hermes_observability.journal.content import ContentWriter
from hermes_observability.journal.database import Journal, dumps, insert
from hermes_observability.journal.kinds import stored_kind
from hermes_observability.journal.routes import identity, outbox_of, route
from hermes_observability.journal.totals import Totals
from hermes_observability.model import attributes as attr
from hermes_observability.model.cron_prompt import job_prompt
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.spans import Attributes, Kind, Span

SEARCHED_CHARS = 2000

_TURNS = """INSERT INTO turns (root_id, trace_id, session_id, start_ns, kind, platform, user_id, cron_job, conversation,
  model, process, routes, shared) VALUES {}"""
_SPANS = """INSERT INTO spans
  (turn, span_id, parent_id, kind, name, start_ns, end_ns, outcome, owner, attributes, content)
  VALUES {} ON CONFLICT (turn, span_id) DO UPDATE SET parent_id = excluded.parent_id, name = excluded.name,
  start_ns = excluded.start_ns, end_ns = excluded.end_ns, outcome = excluded.outcome, owner = excluded.owner,
  attributes = excluded.attributes, content = excluded.content"""
_TURN = "(SELECT id FROM turns WHERE root_id = ?)"
_KNOWN = """SELECT json_group_array(json_array(root_id, spans.span_id, session_id)) FROM json_each(?) AS id
  CROSS JOIN turns ON root_id = substr(id.value, 1, 16)
  LEFT JOIN spans ON turn = turns.id AND span_id = substr(id.value, 17) AND spans.end_ns IS NOT NULL"""


@dataclass(frozen=True, slots=True)
class _Encoded:
    """A span with its row for the table `spans`."""

    span: Span
    row: tuple[object, ...]


class Writer:
    """A writer of spans. Only one with `process`, the id of a registered process, can leave spans open."""

    def __init__(self, journal: Journal, process: str | None = None) -> None:
        self.journal, self._process = journal, process
        self._content, self._totals = ContentWriter(), Totals()
        self._epoch: tuple[int, ...] | None = None
        self._swept = False  # whether any content was deleted while this writer lived
        self._ids: dict[tuple[str, str, str], int] = {}

    def record(self, spans: Sequence[Span], outboxes: Mapping[int, DestinationSpec] | None = None) -> None:
        """Store the spans, the last version of each. A span that has finished before stays as it is.

        `outboxes` become the routes of new turns. A turn keeps its routes, so its late spans go where it went.
        """
        latest = list({(span.root_id, span.span_id): span for span in spans}.values())
        try:
            encoded = self._encode(latest)
            with self.journal.write() as connection:
                if self._forget_what_is_gone(connection):
                    encoded = self._encode(latest)
                self._store(connection, encoded, outboxes or {})
                self._epoch = self.journal.epoch
        except BaseException:
            self.let_go()
            raise

    def let_go(self) -> None:
        """Forget what is stored, and the histories held to compare with."""
        self._content, self._totals, self._epoch, self._ids = ContentWriter(), Totals(), None, {}

    def _forget_what_is_gone(self, connection: sqlite3.Connection) -> bool:
        """Whether the spans just encoded refer to content that is no longer stored."""
        if self._epoch is None:
            return False
        if self._epoch[:2] != self.journal.epoch[:2]:  # another file, or a rollback
            self.let_go()
            return True
        # Retention sweeps every minute. To forget all sessions for it would cost each its whole history again.
        self._swept |= self._epoch != self.journal.epoch
        return self._swept and self._content.forget_swept(connection)

    def _encode(self, spans: Sequence[Span]) -> list[_Encoded]:
        encoded = []
        for span in spans:
            own = {name: value for name, value in span.attributes.items() if name not in attr.SHARED}
            owner = self._process if span.end_ns is None else None
            names = span.root_id, span.span_id, span.parent_id, stored_kind(span.kind), span.name
            state = span.start_ns, span.end_ns, span.outcome and span.outcome.value, owner
            encoded.append(_Encoded(span, (*names, *state, dumps(own), self._content.references(span))))
        return encoded

    def _store(
        self, connection: sqlite3.Connection, encoded: list[_Encoded], outboxes: Mapping[int, DestinationSpec]
    ) -> None:
        ids = dumps([item.span.root_id + item.span.span_id for item in encoded])
        known = json.loads(connection.execute(_KNOWN, (ids,)).fetchall()[0][0])
        sessions, done = {root: session for root, _, session in known}, {(root, span) for root, span, _ in known}
        fresh = [item for item in encoded if (item.span.root_id, item.span.span_id) not in done]
        spans = [item.span for item in fresh]
        # Any span can stand for its turn, but the root knows the most.
        new = {s.root_id: s for s in sorted(spans, key=lambda s: s.kind is Kind.TURN) if s.root_id not in sessions}
        if new:
            current = {self._id(connection, spec): spec for spec in outboxes.values()}
            insert(connection, _TURNS, f"({','.join('?' * 13)})", [self._turn(span, current) for span in new.values()])
        sessions |= {root: span.session_id for root, span in new.items()}
        if any(item.span.session_id != sessions[item.span.root_id] for item in encoded):
            self._content = ContentWriter()  # content is read and purged by its turn's session
            fresh = self._encode([_in_session(span, sessions[span.root_id]) for span in spans])
        insert(connection, "INSERT OR IGNORE INTO content VALUES {}", "(?,?,?,?,?)", self._content.take_rows())
        insert(connection, _SPANS, f"({_TURN}{',?' * 10})", [item.row for item in fresh])
        texts = [_texts(span) for span in spans if span.kind is Kind.TURN and span.content]
        insert(connection, "REPLACE INTO turn_texts VALUES {}", f"({_TURN},?,?)", texts)
        # Years of history would show in the metrics as one burst of today's.
        live = [span for span in spans if span.end_ns is not None and attr.IMPORTED not in span.attributes]
        self._totals.add(connection, live)

    def _id(self, connection: sqlite3.Connection, spec: DestinationSpec) -> int:
        """The caller's id may be from a journal that has been replaced since, and now be another destination's."""
        if identity(spec) not in self._ids:
            self._ids[identity(spec)] = outbox_of(connection, spec, self._process)
        return self._ids[identity(spec)]

    def _turn(self, span: Span, outboxes: Mapping[int, DestinationSpec]) -> tuple[object, ...]:
        shared: Attributes = {name: value for name, value in span.attributes.items() if name in attr.SHARED}
        return (
            *(span.root_id, span.trace_id, span.session_id, span.start_ns),
            *map(span.text, (attr.TURN_KIND, attr.PLATFORM, attr.USER_ID)),
            span.text(attr.CRON_JOB_NAME) or span.text(attr.CRON_JOB_ID),
            *(span.text(attr.CONVERSATION), span.text(attr.REQUEST_MODEL), self._process),
            dumps({str(outbox): route(spec, span.trace_id) for outbox, spec in outboxes.items()}),
            dumps(shared),
        )


def _in_session(span: Span, session_id: str) -> Span:
    return replace(span, attributes={**span.attributes, attr.SESSION_ID: session_id})


def _texts(turn: Span) -> tuple[str | None, ...]:
    prompt = turn.content.get("input")
    if isinstance(prompt, str) and turn.text(attr.TURN_KIND) == "cron":
        prompt = job_prompt(prompt)
    texts = prompt, turn.content.get("output")
    return turn.root_id, *(text[:SEARCHED_CHARS] if isinstance(text, str) else None for text in texts)
