"""Hermes's own history in state.db, read-only: sessions, their messages and their usage.

No read lasts longer than one page of rows, so a running Hermes never waits for it.
"""

from __future__ import annotations

import json
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self

from hermes_observability.hermes.databases import STATE, connect
from hermes_observability.hermes.home import PLUGIN_NAME, dig
from hermes_observability.hermes.internals import AMOUNTS, LEDGER, ROUTE, TRANSCRIPT, USAGE
from hermes_observability.hermes.probes import Columns, columns_of
from hermes_observability.hermes.state import SYSTEM_PROMPTS, LedgerRow
from hermes_observability.model.events import Route
from hermes_observability.model.messages import to_messages
from hermes_observability.model.spans import Json, Message, Usage

_PAGE = 200
_EARLIEST = 1_672_531_200  # 2023 began; an earlier time is garbage, as is one in the future
_CLOCK_SLACK = 86_400
_STRUCTURED = "\x00json:"  # before content that is a list of parts, such as text and an image
_SESSION = """id source user_id session_key model parent_session_id started_at ended_at end_reason model_config
  system_prompt message_count origin_json"""
_MESSAGE = """id session_id timestamp finish_reason observed role content tool_calls tool_call_id tool_name
  reasoning platform_message_id"""
_USAGE = f"task first_seen last_seen {ROUTE} {AMOUNTS}"
# In a chat that several people share, Hermes puts the sender's name before each message, and on Slack their id.
_SENDER = re.compile(r"^\[([^\[\]\n]{1,200}?)(?: \| Slack user <@(\w+)>)?\] ", re.M)
_AFTER_BACKFILL = "\n[New message]\n"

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
    user_name: str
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

    @property
    def may_be_shared(self) -> bool:
        """Whether its key allows for several people, of whom `user` is then only one."""
        return "dm" not in self.chat.split(":")[3:4] and not self.chat.endswith(f":{self.user}")


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A row of Hermes's `messages`. Its content is not masked yet."""

    id: int
    session: str
    at: float | None  # when it was written
    finish_reason: str
    overheard: bool  # in a group chat, without a turn
    body: Message
    platform_id: str = ""  # the chat platform's, where a gateway stored it

    @property
    def text(self) -> str:
        return self.body["content"] or ""

    @property
    def sender(self) -> tuple[str, str]:
        """The name, and the id if it is given, with which a prompt in a shared chat begins."""
        match = _SENDER.search(self.text.split(_AFTER_BACKFILL, 1)[-1])
        return (match[1], match[2] or "") if match else ("", "")


UNREADABLE = StoredMessage(0, "", None, "", False, {"role": "", "content": None})


@dataclass(frozen=True, slots=True)
class HistorySnapshot:
    """What some sessions held at one moment."""

    messages: dict[str, list[int]]  # their ids in order, by session
    usage: list[tuple[LedgerRow, float | None]] | None  # each with the time of its first call; None if not all is known


class History:
    """One home's state.db, in the form of any Hermes from 0.16 on.

    Rows on a damaged page are skipped and counted. Whatever else cannot be read raises HistoryError.
    """

    def __init__(self, home: Path) -> None:
        self.path = home / STATE
        with self._explaining():
            self._connection = connect(self.path, 30)
        self._columns: dict[str, set[str]] = {}
        self._page: dict[int, StoredMessage] = {}  # the last one read, which for most sessions is all of it
        self._unreadable: set[tuple[str, int | str]] = set()  # by table and row id, or by session if ids are lost too
        #: The columns of usage that this Hermes has renamed or dropped. With any, no usage is known.
        self.missing_usage: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @property
    def unreadable_rows(self) -> int:
        return len(self._unreadable)

    def sessions(self) -> Iterator[StoredSession]:
        """Call it first: it also probes the tables."""
        with self._explaining():
            if missing := self._missing(TRANSCRIPT):
                raise HistoryError(f"{self.path} lacks {', '.join(missing)}. Update {PLUGIN_NAME}, and import again.")
            self.missing_usage = self._missing(USAGE)
            ids = self._row_ids("sessions", "1")
            for start in range(0, len(ids), _PAGE):
                for row in self._rows("sessions", _SESSION, ids[start : start + _PAGE]):
                    yield _session(row, _time(row["started_at"]) or self._guess_start(row))

    def snapshot(self, sessions: Sequence[str]) -> HistorySnapshot:
        with self._explaining():
            self._connection.execute("BEGIN")
            try:
                messages = {name: self._ids_in("messages", name) for name in sessions}
                damaged = self.unreadable_rows
                usage = [row for name in sessions for row in self._usage(name)]
                return HistorySnapshot(
                    messages, None if self.missing_usage or self.unreadable_rows > damaged else usage
                )
            finally:
                self._connection.rollback()

    def messages(self, ids: Sequence[int]) -> Iterator[StoredMessage]:
        """Those of the ids that Hermes still has, given in rising order. UNREADABLE stands for one that is damaged."""
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            if not self._page.keys() >= set(page):
                with self._explaining():
                    self._page = {row["id"]: _message(row) for row in self._rows("messages", _MESSAGE, page)}
                self._page |= {id: UNREADABLE for id in page if ("messages", id) in self._unreadable}
            yield from [self._page[id] for id in page if id in self._page]

    def system_prompts(self, sessions: Sequence[str]) -> list[str]:
        """Those that Hermes has stored for the sessions. They are not masked yet."""
        prompts: list[str] = []
        for select in SYSTEM_PROMPTS:
            with self._explaining(), _unless_damaged():
                try:
                    prompts += [_text(prompt) for _, prompt in self._connection.execute(select, [json.dumps(sessions)])]
                except sqlite3.OperationalError as error:
                    if not str(error).startswith("no such"):  # a table or column of another Hermes
                        raise
        return prompts

    def _missing(self, wanted: Sequence[Columns]) -> list[str]:
        return [name for columns in wanted for name in columns.missing(self._connection)]

    def _guess_start(self, session: dict[str, Any]) -> float:
        times = (message.at for message in self.messages(self._ids_in("messages", session["id"])))
        return next(filter(None, times), None) or _time(session["ended_at"]) or self.path.stat().st_mtime

    def _usage(self, session: str) -> list[tuple[LedgerRow, float | None]]:
        """Before 0.19, and for what a gateway adds at once, only the session's own row has the totals."""
        has_ledger = "session_id" in self._columns_of(LEDGER.table)
        itemised = self._rows(LEDGER.table, _USAGE, self._ids_in(LEDGER.table, session) if has_ledger else [])
        for rest in self._rows("sessions", _USAGE, self._ids_in("sessions", session, key="id")):
            for name in AMOUNTS.split():
                rest[name] = _amount(rest[name]) - sum(_amount(row[name]) for row in itemised if not row["task"])
            itemised.append(rest)
        found = ((_ledger_row(session, row), _time(row["first_seen"])) for row in itemised)
        return [(row, first) for row, first in found if row.calls or any(astuple(row.usage))]

    def _ids_in(self, table: str, session: str, key: str = "session_id") -> list[int]:
        with _unless_damaged():
            return self._row_ids(table, f"{key} = ?", session)
        self._unreadable.add((table, session))
        return []

    def _row_ids(self, table: str, where: str, *values: str) -> list[int]:
        """From an index, which outlives a damaged page of the table; or from the table, if the index is damaged."""
        with _unless_damaged():
            return sorted(id for (id,) in self._connection.execute(f"SELECT rowid FROM {table} WHERE {where}", values))
        return [
            id for (id,) in self._connection.execute(f"SELECT rowid FROM {table} NOT INDEXED WHERE {where}", values)
        ]

    def _rows(self, table: str, columns: str, ids: Sequence[int]) -> list[dict[str, Any]]:
        """Those that can be read. A column that this Hermes lacks is None."""
        if not ids:
            return []
        names, present = columns.split(), self._columns_of(table)
        chosen = ", ".join(name if name in present else "NULL" for name in names)
        query = f"SELECT {chosen} FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))"
        with _unless_damaged():
            return [dict(zip(names, row, strict=True)) for row in self._connection.execute(query, [json.dumps(ids)])]
        if len(ids) > 1:
            return [row for id in ids for row in self._rows(table, columns, [id])]
        self._unreadable.add((table, ids[0]))
        return []

    def _columns_of(self, table: str) -> set[str]:
        if table not in self._columns:
            self._columns[table] = columns_of(self._connection, table)
        return self._columns[table]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise HistoryError(f"Hermes's history in {self.path} cannot be read: {error}.") from error


class _unless_damaged:
    """A block that is left quietly when it meets a damaged page."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT


def _session(row: dict[str, Any], start: float) -> StoredSession:
    source, settings = _text(row["source"]), _text(row["model_config"])
    return StoredSession(
        id=_text(row["id"]),
        platform="cli" if source == "oneshot" else source,
        user=_text(row["user_id"]),
        user_name=_text(dig(_parsed(_text(row["origin_json"])), "user_name")),
        chat=_text(row["session_key"]),
        model=_text(row["model"]),
        parent=_text(row["parent_session_id"]),
        start=start,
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
    at, finish_reason = _time(row["timestamp"]), _text(row["finish_reason"])
    platform_id = _text(row["platform_message_id"])
    return StoredMessage(row["id"], row["session_id"], at, finish_reason, bool(row["observed"]), body, platform_id)


def _ledger_row(session: str, row: dict[str, Any]) -> LedgerRow:
    task, model, provider, url, mode = (_text(row[name]) for name in ("task", *ROUTE.split()))
    calls, estimated, billed, *tokens = (_amount(row[name]) for name in AMOUNTS.split())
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
    return value if isinstance(value, int | float) and _EARLIEST < value < time.time() + _CLOCK_SLACK else None
