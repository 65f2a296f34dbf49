"""Finds a text wherever the journal holds it. Unlike a search it reads everything, the requests' histories too."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from hermes_observability.journal.content import session_key, sweep
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.schema import table_columns
from hermes_observability.journal.totals import unname
from hermes_observability.model.spans import Json

_NESTINGS = 3  # a tool's JSON, inside the JSON of its arguments, inside ours
_OWN_IDS = {"root_id", "trace_id", "span_id", "parent_id", "owner", "process", "routes"}


class SoughtText:
    """A text in any case, also as JSON escapes it."""

    def __init__(self, text: str) -> None:
        forms = {text, text.lower(), text.upper(), text.title(), text.replace("\n", "\r\n")}
        for _ in range(_NESTINGS):
            forms |= {encode(form)[1:-1] for form in forms for encode in (dumps, json.dumps)}
        self._forms = {form.casefold() for form in forms}

    def is_in(self, text: str) -> bool:
        folded = text.casefold()
        return any(form in folded for form in self._forms)


@dataclass
class Holders:
    """Where a text is."""

    turns: set[int] = field(default_factory=set)
    sessions: set[int] = field(default_factory=set)  # the keys of those whose content has it, in use or not
    other_tables: set[str] = field(default_factory=set)  # whose rows belong to no turn


def find_text(journal: Journal, sought: SoughtText) -> Holders:
    """It goes by the schema, so it also looks through tables that it has never heard of."""
    found = Holders()
    with journal.read() as connection:
        _find_in_content(connection, sought, found)
        for table, columns in table_columns(connection).items():
            if table != "content" and not table.startswith("words"):  # the search index has only the turns' words
                _find_in_table(connection, sought, table, columns, found)
    return found


def drop_leftovers(journal: Journal, sought: SoughtText, holders: Holders) -> None:
    """Remove what has the text and belongs to no turn: unused content, labels of metrics and backends' errors."""
    with journal.write() as connection:
        named = _session_ids(connection)
        for session in holders.sessions:
            if session in named:
                sweep(connection, named[session])
            else:
                connection.execute("DELETE FROM content WHERE session = ?", (session,))
        unname(connection, sought.is_in)
        for outbox, cause in connection.execute("SELECT id, ifnull(error_cause, '') FROM outboxes").fetchall():
            if sought.is_in(cause):
                connection.execute("UPDATE outboxes SET error_cause = 'The cause was purged.' WHERE id = ?", (outbox,))


def tables_with(journal: Journal, sought: SoughtText, holders: Holders) -> list[str]:
    """Which of the holders' other tables still have the text."""
    left = Holders()
    with journal.read() as connection:
        for table in holders.other_tables:
            _find_in_table(connection, sought, table, table_columns(connection)[table], left)
    return sorted(left.other_tables)


def _find_in_content(connection: sqlite3.Connection, sought: SoughtText, found: Holders) -> None:
    keys = defaultdict[int, set[int]](set)
    for session, key, data in connection.execute("SELECT session, key, data FROM content"):
        if sought.is_in(_unpacked(data)):
            keys[session].add(key)
    found.sessions = set(keys)
    query = """SELECT turn, field.value FROM turns JOIN spans ON turn = turns.id, json_each(content) AS field
               WHERE session_id = ? AND json_valid(content) AND field.type = 'integer'"""
    for session, session_id in _session_ids(connection).items():
        if session in keys:
            reaching = _with_referrers(connection, session, keys[session])
            found.turns |= {turn for turn, key in connection.execute(query, (session_id,)) if key in reaching}


def _unpacked(data: str | bytes) -> str:
    if isinstance(data, bytes):
        with suppress(zlib.error):
            data = zlib.decompress(data)
        return data.decode(errors="replace")
    return str(data)


def _with_referrers(connection: sqlite3.Connection, session: int, keys: set[int]) -> set[int]:
    """These rows, the messages whose text they are, and every message that follows one of those in a request."""
    referrers = defaultdict[int, list[int]](list)
    for key, *targets in connection.execute("SELECT key, previous, body FROM content WHERE session = ?", (session,)):
        for target in targets:
            referrers[target].append(key)
    reached, pending = set[int](), list(keys)
    while pending:
        reached.add(key := pending.pop())
        pending += referrers.pop(key, [])
    return reached


def _find_in_table(
    connection: sqlite3.Connection, sought: SoughtText, table: str, columns: list[str], found: Holders
) -> None:
    turn = "id" if table == "turns" else "turn" if "turn" in columns else "NULL"
    if turn == "NULL" and "span" in columns:
        turn = f"(SELECT turn FROM spans WHERE spans.id = {table}.span)"
    names = [name for name in columns if name not in _OWN_IDS]
    for row, *values in connection.execute(f"SELECT {turn}, {', '.join(names)} FROM {table}"):
        if not sought.is_in("\0".join([value for value in values if isinstance(value, str)])):
            continue
        texts = (text for name, value in zip(names, values, strict=True) for text in _texts(name, value))
        if not any(map(sought.is_in, texts)):
            continue
        if row is None:
            found.other_tables.add(table)
        else:
            found.turns.add(row)


def _texts(column: str, value: object) -> Iterator[str]:
    """Of our own JSON only the texts count, or some digits would be found in counts of tokens and keys of content."""
    if not isinstance(value, str):
        return
    fields: Json = None
    if column in ("attributes", "shared", "content", "marks", "value"):
        with suppress(ValueError):
            fields = json.loads(value)
    if isinstance(fields, dict):
        yield from (dumps(item) for item in fields.values() if isinstance(item, str | list | dict))
    elif not isinstance(fields, int | float):
        yield value


def _session_ids(connection: sqlite3.Connection) -> dict[int, str]:
    return {session_key(name): name for (name,) in connection.execute("SELECT DISTINCT session_id FROM turns")}
