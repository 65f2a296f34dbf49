"""Content, stored once for each session. A request is the one before it plus what is new."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import zlib
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from hermes_observability._util.prefix import common_prefix
from hermes_observability.journal.database import dumps
from hermes_observability.model import attributes as attr
from hermes_observability.model.request_messages import RequestMessages
from hermes_observability.model.spans import Content, Json, Kind, Message, Span

_INLINE_CHARS = 120
_COMPRESS_FROM = 300
_SESSIONS_KEPT = 5000
_RUNNING_KEPT = 48
_KEYS_KEPT = 10_000
_READ_CACHE_BYTES = 6_000_000
_SMALL_READ_CACHE_BYTES = 500_000
_REQUESTS_CACHED = 16  # between those two sizes, the cache has room for so many of the largest request

#: What reading raises where the stored content is damaged.
DAMAGED = (LookupError, ValueError, zlib.error)

_MISSING = """SELECT json_group_array(pair.value) FROM json_each(?) AS pair WHERE NOT EXISTS (
  SELECT 1 FROM content WHERE session = json_extract(pair.value, '$[0]') AND key = json_extract(pair.value, '$[1]'))"""

Row = tuple[int, int, int | None, int | None, str | bytes]


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def session_key(session_id: str) -> int:
    return _hash(session_id.encode())


@dataclass
class _Stored:
    """What this writer has stored for one agent of a session."""

    session: int
    chain: array[int] = field(default_factory=lambda: array("q"))  # the keys of the last request's messages
    serials: Sequence[int] = ()  # of those messages
    tools: tuple[object, Json] = (None, None)
    # These are kept only while its turn runs.
    keys: set[int] = field(default_factory=set)
    messages: Sequence[Message] = ()  # where they came without serials

    def rest(self) -> None:
        self.keys, self.messages = set(), ()


class ContentWriter:
    """An encoder of spans' content as references. It collects the `rows` that they need."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._stored: OrderedDict[tuple[str | None, ...], _Stored] = OrderedDict()
        self._running: OrderedDict[tuple[str | None, ...], _Stored] = OrderedDict()
        self._reused: set[tuple[int, int]] = set()
        self._tools_row: tuple[object, Row] | None = None  # the last tool definitions that got a row, and that row

    def references(self, span: Span) -> str | None:
        if not span.content:
            return None
        stored, fields = self._for(span), dict[str, Json]()
        for name, value in span.content.items():
            if name == "messages":
                # A side call's request is no part of the conversation.
                chained = _Stored(stored.session, keys=stored.keys) if attr.SIDE_TASK in span.attributes else stored
                fields[name] = self._request(chained, span.content["messages"])
            elif name == "reply":
                fields[name] = self._message(stored, span.content["reply"], None)
            elif name == "tools":
                if stored.tools[0] is not value:
                    stored.tools = value, self._tools(stored, value)
                elif isinstance(stored.tools[1], int):
                    self._reused.add((stored.session, stored.tools[1]))
                fields[name] = stored.tools[1]
            else:
                fields[name] = self._value(stored, value)
        if span.end_ns is not None and span.kind in (Kind.TURN, Kind.SUBAGENT):
            stored.rest()
        return dumps(fields)

    def take_rows(self) -> list[Row]:
        rows, self.rows, self._reused = self.rows, [], set()
        return rows

    def forget_swept(self, connection: sqlite3.Connection) -> bool:
        """Forget the sessions that have lost a row which the references since `take_rows` need. Whether any had."""
        needed = self._reused - {row[:2] for row in self.rows}
        missing = json.loads(connection.execute(_MISSING, (dumps([*needed]),)).fetchall()[0][0]) if needed else []
        if swept := {session for session, _ in missing}:
            self._stored = OrderedDict(item for item in self._stored.items() if item[1].session not in swept)
            self.rows = [row for row in self.rows if row[0] not in swept]
        return bool(swept)

    def _for(self, span: Span) -> _Stored:
        agent = span.session_id, span.text(attr.SUBAGENT_ID)
        stored = self._stored.pop(agent, None) or _Stored(session_key(span.session_id))
        self._running.pop(agent, None)
        self._stored[agent] = self._running[agent] = stored
        if len(self._stored) > _SESSIONS_KEPT:
            self._stored.popitem(last=False)
        if len(self._running) > _RUNNING_KEPT:
            self._running.popitem(last=False)[1].rest()
        if len(stored.keys) > _KEYS_KEPT:
            stored.keys.clear()
        return stored

    def _request(self, stored: _Stored, messages: Sequence[Message]) -> Json:
        if isinstance(messages, RequestMessages):
            kept = common_prefix(stored.serials, messages.serials)
            new = messages.since(kept)
            stored.serials, stored.messages = messages.serials if kept + len(new) == len(messages) else (), ()
        else:
            kept = common_prefix(stored.messages, messages)
            new = list(messages[kept:])
            stored.serials, stored.messages = (), messages
        del stored.chain[kept:]
        if stored.chain:  # a sweep that spares a message spares all before it
            self._reused.add((stored.session, stored.chain[-1]))
        for message in new:
            stored.chain.append(self._message(stored, message, stored.chain[-1] if stored.chain else None))
        return stored.chain[-1] if stored.chain else [[]]

    def _message(self, stored: _Stored, message: Message, previous: int | None) -> int:
        # Its text is apart, because a tool's result is also the text of a message.
        text = message["content"]
        if text is None or len(text) <= _INLINE_CHARS:
            return self._row(stored, dumps(message), previous)
        return self._row(stored, dumps({**message, "content": None}), previous, self._row(stored, dumps(text)))

    def _tools(self, stored: _Stored, value: object) -> Json:
        """Most sessions offer the same tools, and encoding a hundred of them costs as much as the rest of a turn."""
        if self._tools_row and self._tools_row[0] is value:
            self.rows.append((stored.session, *self._tools_row[1][1:]))
            return self.rows[-1][1]
        reference = self._value(stored, value)
        if self.rows and self.rows[-1][1] == reference:
            self._tools_row = value, self.rows[-1]
        return reference

    def _value(self, stored: _Stored, value: object) -> Json:
        text = dumps(value)
        return [value] if len(text) <= _INLINE_CHARS else self._row(stored, text)

    def _row(self, stored: _Stored, text: str, previous: int | None = None, body: int | None = None) -> int:
        data = text.encode()
        key = _hash(f"{previous} {body} ".encode() + data)
        if key in stored.keys:
            self._reused.add((stored.session, key))
        else:
            stored.keys.add(key)
            packed = zlib.compress(data, 1) if len(data) >= _COMPRESS_FROM else text
            self.rows.append((stored.session, key, previous, body, packed))
        return key


class ContentReader:
    """A decoder of stored content. It gives the same objects again for the same content, while its cache lasts."""

    def __init__(self) -> None:
        # A key is a hash of its content, so sessions share what they have in common, such as tool definitions.
        self._cache: dict[int, tuple[int | None, Json]] = {}
        self._bytes, self._room = 0, _SMALL_READ_CACHE_BYTES
        # Read in order, each request begins with the one before. This is that one's session, key and messages.
        self._latest: tuple[int, int | None, list[Message]] = (0, None, [])
        # The last tool definitions and their key. They alone could fill the cache, and be read again for each call.
        self._tools: tuple[int | None, Json] = (None, None)

    def read(self, connection: sqlite3.Connection, session_id: str, references: str) -> Content:
        """May raise one of DAMAGED."""
        if self._bytes > self._room:
            self._cache, self._bytes = {}, 0
        session, content = session_key(session_id), dict[str, Json]()
        for name, reference in json.loads(references).items():
            if isinstance(reference, list):
                content[name] = reference[0]
            elif name == "messages":
                content[name] = self._request(connection, session, reference)
            elif name == "tools":
                if self._tools[0] != reference:
                    self._tools = reference, self._row(connection, session, reference)[1]
                content[name] = self._tools[1]
            else:
                content[name] = self._row(connection, session, reference)[1]
        return cast(Content, content)

    def clear(self) -> None:
        self._cache, self._bytes, self._latest, self._tools = {}, 0, (0, None, []), (None, None)

    def _request(self, connection: sqlite3.Connection, session: int, last: int | None) -> list[Message]:
        known_key, known = self._latest[1:] if self._latest[0] == session else (None, [])
        key, added, cached, before = last, [], self._cache.get, self._bytes
        while key is not None and key != known_key:
            key, message = cached(key) or self._row(connection, session, key)
            added.append(message)
        self._room = min(max(self._room, _REQUESTS_CACHED * (self._bytes - before)), _READ_CACHE_BYTES)
        self._latest = session, last, [*(() if key is None else known), *reversed(added)]
        return self._latest[2]

    def _row(self, connection: sqlite3.Connection, session: int, key: int) -> tuple[int | None, Json]:
        if found := self._cache.get(key):
            return found
        query = "SELECT previous, body, data FROM content WHERE session = ? AND key = ?"
        previous, body, data = connection.execute(query, (session, key)).fetchall()[0]
        text = zlib.decompress(data).decode() if isinstance(data, bytes) else data
        value = json.loads(text)
        if body is not None:
            value["content"] = self._row(connection, session, body)[1]
        self._cache[key] = previous, value
        weight = 4 if isinstance(value, list) else 1  # tool definitions are many small objects
        self._bytes += len(text) * weight + 300
        return previous, value


def sweep(connection: sqlite3.Connection, session_id: str) -> None:
    """Delete the session's content that none of its spans refers to any more."""
    connection.execute(
        """
        WITH RECURSIVE live (key) AS (
          SELECT field.value FROM turns JOIN spans ON spans.turn = turns.id, json_each(spans.content) AS field
            WHERE turns.session_id = :id AND json_valid(spans.content) AND field.type = 'integer'
          UNION SELECT CASE link.value WHEN 0 THEN previous ELSE body END
            FROM live CROSS JOIN content ON content.session = :key AND content.key = live.key,
              json_each('[0,1]') AS link
        )
        DELETE FROM content WHERE session = :key AND key NOT IN (SELECT key FROM live WHERE key IS NOT NULL)
        """,
        {"id": session_id, "key": session_key(session_id)},
    )
    connection.execute("UPDATE format SET sweeps = sweeps + 1")
