"""Hermes's own history in state.db, read-only: sessions, their messages and their usage.

No read lasts longer than one page of rows, so a running Hermes never waits for it.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self

from hermes_observability.hermes.state import LedgerRow
from hermes_observability.model.events import Route
from hermes_observability.model.messages import to_messages
from hermes_observability.model.spans import Json, Message, Usage

_PAGE = 200
_LATEST = 2**33  # seconds; a later time does not fit the journal
_STRUCTURED = "\x00json:"  # before content that is a list of parts, such as text and an image
_SESSION = """id source user_id session_key model parent_session_id started_at ended_at end_reason model_config
  system_prompt message_count"""
_MESSAGE = """id session_id timestamp finish_reason observed role content tool_calls tool_call_id tool_name
  reasoning"""
_USAGE = """task model billing_provider billing_base_url billing_mode first_seen last_seen api_call_count
  estimated_cost_usd actual_cost_usd input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens"""

#: How the messages begin that Hermes writes in the user's or the model's place.
SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]", "[PRIOR CONTEXT", "Continue from the compressed conversation")
OUT_OF_CALLS = "You've reached the maximum number of tool-calling iterations"
INTERRUPTED = "Operation interrupted"
FAILED = ("Your request was not processed. Send it again", "This turn did not complete. Some actions may")
#: These make a turn go on.
NUDGES = (
    "[System:",
    "[OUT-OF-BAND USER MESSAGE",
    "You just executed tool calls but returned",
    "Your previous turn indicated a tool call",
    OUT_OF_CALLS,
)
#: These ask for no reply, so they neither start a turn nor continue one.
NOTES = (
    "[Your active task list",
    "[System: The active model for this chat",
    "[System: The user has changed the assistant's personality",
    "[System: The user has cleared the personality",
    "[IMPORTANT: MCP servers have been reloaded",
)


class HistoryError(Exception):
    """Hermes's history cannot be imported. Its text says why."""


@dataclass(frozen=True, slots=True)
class StoredSession:
    """A row of Hermes's `sessions`. Times are Unix seconds."""

    id: str
    platform: str
    user: str
    chat: str  # the gateway's key for it
    model: str
    parent: str
    start: float
    end: float | None
    end_reason: str
    delegated: bool  # marked as a subagent's, which Hermes 0.16 does not do
    forked: bool  # by /branch or a reset
    system_chars: int
    messages: int


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A row of Hermes's `messages`. Its content is not masked yet."""

    id: int
    session: str
    at: float  # when it was written
    finish_reason: str
    overheard: bool  # in a group chat, without a turn
    body: Message

    @property
    def text(self) -> str:
        return self.body["content"] or ""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What some sessions held at one moment."""

    messages: dict[str, list[int]]  # their ids in order, by session
    usage: list[tuple[LedgerRow, float | None]]  # each with the time of its first call


class History:
    """One home's state.db, in the form of any Hermes from 0.16 on. Whatever cannot be read raises HistoryError."""

    def __init__(self, home: Path) -> None:
        self.path = home / "state.db"
        with self._explaining():
            uri = f"{self.path.absolute().as_uri()}?mode=ro"
            self._connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)
        self._connection.text_factory = lambda data: data.decode(errors="replace")
        self._columns: dict[str, set[str]] = {}
        self._page: dict[int, StoredMessage] = {}  # the last one read, which for most sessions is all of it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def sessions(self) -> Iterator[StoredSession]:
        after = ""
        while rows := self._select("sessions", _SESSION, f"id > ? ORDER BY id LIMIT {_PAGE}", after):
            yield from map(_session, rows)
            after = rows[-1]["id"]

    def snapshot(self, sessions: Sequence[str]) -> Snapshot:
        with self._explaining():
            self._connection.execute("BEGIN")
            try:
                query = "SELECT id FROM messages WHERE session_id = ? ORDER BY id"
                messages = {name: [id for (id,) in self._connection.execute(query, (name,))] for name in sessions}
                return Snapshot(messages, [row for name in sessions for row in self._usage(name)])
            finally:
                self._connection.rollback()

    def messages(self, ids: Sequence[int]) -> Iterator[StoredMessage]:
        """Those of the ids that Hermes still has, given in rising order."""
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            if not self._page.keys() >= set(page):
                rows = self._select("messages", _MESSAGE, "id IN (SELECT value FROM json_each(?))", json.dumps(page))
                self._page = {row["id"]: _message(row) for row in rows}
            yield from [self._page[id] for id in page if id in self._page]

    def _usage(self, session: str) -> list[tuple[LedgerRow, float | None]]:
        """Before 0.19, and for what a gateway adds at once, only the session's own row has the totals."""
        itemised = self._select("session_model_usage", _USAGE, "session_id = ?", session, optional=True)
        for rest in self._select("sessions", _USAGE, "id = ?", session):
            for name in _USAGE.split()[-8:]:
                rest[name] = _amount(rest[name]) - sum(_amount(row[name]) for row in itemised if not row["task"])
            itemised.append(rest)
        found = ((_ledger_row(session, row), _time(row["first_seen"])) for row in itemised)
        return [(row, first) for row, first in found if row.calls or any(astuple(row.usage))]

    def _select(self, table: str, columns: str, where: str, value: str, *, optional: bool = False) -> list[Any]:
        """Rows as mappings. A column that this Hermes lacks is None."""
        with self._explaining():
            if table not in self._columns:
                described = self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
                self._columns[table] = {name for (name,) in described}
            if optional and not self._columns[table]:
                return []
            names = columns.split()
            chosen = ", ".join(name if name in self._columns[table] else "NULL" for name in names)
            rows = self._connection.execute(f"SELECT {chosen} FROM {table} WHERE {where}", (value,)).fetchall()
        return [dict(zip(names, row, strict=True)) for row in rows]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise HistoryError(f"Hermes's history in {self.path} cannot be read: {error}.") from error


def _session(row: dict[str, Any]) -> StoredSession:
    source, settings = _text(row["source"]), _text(row["model_config"])
    return StoredSession(
        id=row["id"],
        platform="cli" if source == "oneshot" else source,
        user=_text(row["user_id"]),
        chat=_text(row["session_key"]),
        model=_text(row["model"]),
        parent=_text(row["parent_session_id"]),
        start=_time(row["started_at"]) or 0,
        end=_time(row["ended_at"]),
        end_reason=_text(row["end_reason"]),
        delegated=source == "subagent" or '"_delegate_from"' in settings,
        forked='"_branched_from"' in settings or '"_reset_from"' in settings,
        system_chars=len(_text(row["system_prompt"])),
        messages=int(_amount(row["message_count"])),
    )


def _message(row: dict[str, Any]) -> StoredMessage:
    content = _text(row["content"])
    parts = _parsed(content.removeprefix(_STRUCTURED)) if content.startswith(_STRUCTURED) else content
    calls = _parsed(_text(row["tool_calls"]))
    body = to_messages(row | {"content": parts, "tool_calls": calls, "name": row["tool_name"]})[-1]
    at, finish_reason = _time(row["timestamp"]) or 0, _text(row["finish_reason"])
    return StoredMessage(row["id"], row["session_id"], at, finish_reason, bool(row["observed"]), body)


def _ledger_row(session: str, row: dict[str, Any]) -> LedgerRow:
    task, model, provider, url, mode = (_text(row[name]) for name in _USAGE.split()[:5])
    calls, estimated, billed, *tokens = (_amount(row[name]) for name in _USAGE.split()[-8:])
    route, usage = Route(model, provider, url), Usage(*map(int, tokens))
    return LedgerRow(session, task, route, mode, _time(row["last_seen"]), int(calls), estimated, billed, usage)


def _parsed(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text else None
    return text


def _text(value: object) -> str:
    return "" if value is None else value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _amount(value: object) -> float:
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0


def _time(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 < value < _LATEST else None
