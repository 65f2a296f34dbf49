"""Reading turns and spans back."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import Damaged
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Attributes, Content, Kind, Origin, Outcome, Span


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn with the sums of all its finished spans, those of late subagents and side calls too."""

    id: int  # its row; users see `root_id`
    root_id: str
    trace_id: str
    session_id: str
    start_ns: int
    end_ns: int | None
    outcome: str | None  # None while it runs
    kind: str | None
    platform: str | None
    user_id: str | None
    cron_job: str | None
    conversation: str | None
    model: str | None
    model_calls: int
    tool_calls: int
    failures: int
    unpriced_calls: int
    tokens: int | None
    cost_usd: float | None
    prompt: str | None  # its start
    answer: str | None


@dataclass(frozen=True, slots=True)
class TurnFilter:
    since_ns: int | None = None
    until_ns: int | None = None
    session: str | None = None
    conversation: str | None = None
    outcome: str | None = None  # an Outcome, "failed" for any that is, or "running"
    kind: str | None = None
    platform: str | None = None
    user: str | None = None
    cron_job: str | None = None
    model: str | None = None
    tool: str | None = None
    text: str | None = None  # in the start of the prompt or the answer, in any case

    def sql(self) -> tuple[str, dict[str, object]]:
        """A condition on `turns`, and its parameters."""
        given = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
        known = _CONDITIONS | ({"outcome": _OUTCOMES[self.outcome]} if self.outcome in _OUTCOMES else {})
        if self.text is not None and _like_finds(self.text):
            known["text"], given["text"] = _LIKE, "%" + re.sub("[%_^]", r"^\g<0>", self.text) + "%"
        elif self.text is not None:
            given["text"] = self.text.casefold()
        return " AND ".join(known[name] for name in given) or "1", given


def _like_finds(text: str) -> bool:
    """LIKE copies no text, which makes it many times faster than folding each. It knows ASCII's cases alone."""
    return len(text) <= 500 and text.isprintable() and all(c.isascii() or c.lower() == c.upper() for c in text)


_CONDITIONS = {
    "since_ns": "turns.start_ns >= :since_ns",
    "until_ns": "turns.start_ns < :until_ns",
    "session": "turns.session_id = :session",
    "conversation": "turns.conversation = :conversation",
    "outcome": "turns.outcome = :outcome",
    "kind": "turns.kind = :kind",
    "platform": "turns.platform = :platform",
    "user": "turns.user_id = :user",
    "cron_job": "turns.cron_job = :cron_job",
    "model": "EXISTS (SELECT 1 FROM spend WHERE turn = turns.id AND model = :model)",
    "tool": "EXISTS (SELECT 1 FROM tool_use WHERE turn = turns.id AND tool = :tool)",
    "text": """EXISTS (SELECT 1 FROM turn_texts WHERE turn = turns.id
               AND (instr(casefold(prompt), :text) OR instr(casefold(answer), :text)))""",
}
_LIKE = """EXISTS (SELECT 1 FROM turn_texts WHERE turn = turns.id
  AND (prompt LIKE :text ESCAPE '^' OR answer LIKE :text ESCAPE '^'))"""
_OUTCOMES = {"running": "turns.outcome IS NULL", "failed": "turns.outcome IN ('error', 'timeout', 'incomplete')"}
SELECT_TURNS = f"SELECT {', '.join(f.name for f in fields(Turn))} FROM turns LEFT JOIN turn_texts ON turn = turns.id"
_SPANS = """SELECT spans.id, trace_id, span_id, parent_id, root_id, spans.kind, name, spans.start_ns, spans.end_ns,
  spans.outcome, attributes, shared, directory, resource, turns.process, session_id, content
  FROM spans JOIN turns ON turns.id = spans.turn LEFT JOIN processes ON processes.id = turns.process"""


class NoSuchTurn(LookupError):
    """Its text says what is wrong with the id, and what to do."""


def list_turns(
    journal: Journal,
    where: TurnFilter | None = None,
    *,
    limit: int = -1,
    offset: int = 0,
    oldest_first: bool = False,
) -> list[Turn]:
    condition, parameters = (where or TurnFilter()).sql()
    order = f"ORDER BY turns.start_ns {'ASC' if oldest_first else 'DESC'} LIMIT :limit OFFSET :offset"
    with journal.read() as connection:
        rows = connection.execute(
            f"{SELECT_TURNS} WHERE {condition} {order}", {**parameters, "limit": limit, "offset": offset}
        )
        return [Turn(*row) for row in rows]


def find_turn(journal: Journal, typed: str) -> Turn:
    """By `last`, or by the start of the turn's id or of its trace's."""
    prefix = typed.strip().lower()
    if prefix == "last":
        # Hermes's hidden review follows the user's turn, and is not what they mean.
        clause = "WHERE kind IS NOT 'background_review' ORDER BY start_ns DESC LIMIT 1"
    elif prefix and set(prefix) <= set("0123456789abcdef"):
        clause = "WHERE (root_id >= :a AND root_id < :z) OR (trace_id >= :a AND trace_id < :z) LIMIT 5"
    else:
        raise NoSuchTurn(f"{typed!r} is not a turn's id. Give `last`, or an id from `hermes trace list`.")
    with journal.read() as connection:
        found = [Turn(*row) for row in connection.execute(f"{SELECT_TURNS} {clause}", {"a": prefix, "z": prefix + "g"})]
    if len(found) > 1:
        raise NoSuchTurn(f"{prefix} fits several turns: {', '.join(turn.root_id for turn in found)}. Give one of them.")
    if not found:
        missing = "No turn has been recorded yet." if prefix == "last" else f"No turn's id starts with {prefix}."
        raise NoSuchTurn(f"{missing} `hermes trace list` shows what the journal holds.")
    return found[0]


def trace_links(journal: Journal, turn: Turn) -> dict[str, str]:
    """Where the turn can be seen, by the names of the destinations that it was queued for."""
    query = """SELECT name, link FROM turns, json_each(routes) AS route JOIN outboxes ON outboxes.id = route.key
               WHERE turns.id = ? AND route.value > 0 AND link != ''"""
    with journal.read() as connection:
        return {name: link.replace("{trace_id}", turn.trace_id) for name, link in connection.execute(query, (turn.id,))}


class SpanReader:
    """Keep one while reading many spans: it unpacks a history once, however many requests repeat it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._content = ContentReader()

    def of_turn(self, root_id: str, *, content: bool = False) -> list[Span]:
        """Open spans too, in order of their start."""
        clause = "WHERE root_id = ? ORDER BY spans.start_ns, spans.kind != 'turn', spans.id"
        with self._journal.read() as connection:
            return [span for _, span in self.select(connection, clause, (root_id,), content=content)]

    def one(self, root_id: str, span_id: str) -> Span | None:
        """With its content."""
        with self._journal.read() as connection:
            found = list(self.select(connection, "WHERE root_id = ? AND span_id = ?", (root_id, span_id), content=True))
        return found[0][1] if found else None

    def select(
        self, connection: sqlite3.Connection, clause: str, parameters: Sequence[object], *, content: bool
    ) -> Iterator[tuple[int, Span]]:
        """The row id and the span, for a clause over `spans` and `turns`. Content is unpacked as you go."""
        for row in connection.execute(f"{_SPANS} {clause}", parameters).fetchall():
            try:
                span = self._span(connection, row, content)
            except (ValueError, TypeError) as error:
                raise Damaged from error
            yield row[0], span

    def let_go(self) -> None:
        self._content.clear()

    def _span(self, connection: sqlite3.Connection, row: tuple[Any, ...], with_content: bool) -> Span:
        _, trace, span, parent, root, kind, name, start, end, outcome, own, shared, *process, session, refs = row
        attributes, content = {**_shared(shared), **json.loads(own)}, Content()
        if refs and with_content:
            try:
                content = self._content.read(connection, session, refs)
            except DAMAGED:
                attributes[attr.DROPPED] = "unreadable"
        origin, ending = _origin(*process), outcome and Outcome(outcome)
        return Span(trace, span, parent, root, Kind(kind), name, start, end, ending, attributes, content, origin)


@lru_cache(maxsize=64)
def _shared(text: str) -> Attributes:
    attributes: Attributes = json.loads(text)
    return attributes


@lru_cache(maxsize=64)
def _origin(directory: str | None, resource: str | None, process: str | None) -> Origin:
    return Origin(json.loads(directory) if directory else "", json.loads(resource or "{}"), process or "")
