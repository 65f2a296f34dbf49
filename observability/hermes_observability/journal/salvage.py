"""Carries over what can be read of a corrupt journal into a new file, and counts the rest.

It works from the schema, so a new table needs nothing here. What triggers derive from the spans is derived again, and a
column named `turn`, `span` or `outbox` ties a row to one of those.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hermes_observability.journal.content import session_key
from hermes_observability.journal.diagnostics import UNREADABLE_TABLES
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.schema import migrate, table_columns
from hermes_observability.journal.search_index import INDEX_TABLES
from hermes_observability.journal.spend import AMOUNTS, KEY
from hermes_observability.model import attributes as attr

_MOST_GAPS = 10_000  # in one table. Damaged keys can lead in a circle.
_STEPS = sorted({int(1.05**power) for power in range(900)})  # past a gap, which they overshoot by a twentieth at most
_OWNERS = {"turn": "turns", "span": "spans", "outbox": "outboxes"}
#: The indexes of these tables say enough of a lost row to keep what hangs on it. These values fill its other columns.
_FILLERS = {"turns": {"routes": "{}", "shared": "{}"}, "outboxes": {"name": "unknown", "link": ""}}
_UNACCOUNTED = """SELECT id, recorded - delivered - sampled_out - (SELECT count(*) FROM waiting WHERE outbox = id)
  - (SELECT ifnull(sum(count), 0) FROM losses WHERE outbox = id) FROM outboxes"""
# A backlog is the newest of what was queued. Being in doubt, it is looked up first where the backend allows that.
_REQUEUE = """INSERT INTO waiting SELECT :outbox, spans.id, json_extract(routes, :route) = 2, 1
  FROM spans JOIN turns ON turns.id = turn WHERE spans.end_ns IS NOT NULL AND json_valid(routes)
  AND json_extract(routes, :route) > 0 AND spans.id NOT IN (SELECT span FROM waiting WHERE outbox = :outbox)
  ORDER BY spans.id DESC LIMIT :missing"""

_Row = tuple[Any, ...]


def salvage(damaged: Path, target: Path, migrations: Sequence[str], *, wal: bool) -> None:
    """Fill the empty file `target`. Raises sqlite3.Error or OSError if nothing can be read, or the disk is full."""
    with (
        closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?mode=ro", uri=True)) as old,
        closing(sqlite3.connect(target, isolation_level=None)) as new,
    ):
        old.text_factory = partial(str, encoding="utf-8", errors="replace")
        old.executescript("PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON")  # the first admits a cut file
        (version,) = old.execute("PRAGMA user_version").fetchone()
        if not version:
            raise sqlite3.DatabaseError("it is empty")
        if version > len(migrations):  # we would leave its newer tables behind
            raise JournalError("too_new", damaged, "it is corrupt, and only that version can repair it")
        migrate(new, migrations[:version])
        new.executescript("PRAGMA secure_delete = ON; BEGIN")
        triggers = new.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            new.execute(f"DROP TRIGGER {name}")
        torn = {table for table in table_columns(new) if table not in INDEX_TABLES and not _copy(old, new, table)}
        _keep_ids_unused(old, new)
        # A page that was written to the wrong place reads without an error. Only the indexes then miss its rows.
        indexed = {table: _indexed(old, new, table) for table in _OWNERS.values()}
        torn |= {table for table, rows in indexed.items() if len(rows) > _count(new, table)}
        restored = {table: _restore(new, table, indexed[table]) for table in _FILLERS if table in torn}
        derived = {table for _, sql in triggers for table in re.findall(r"INTO (\w+)", sql)} & torn - {"waiting"}
        if derived or restored.get("turns"):
            with suppress(sqlite3.DatabaseError):  # a garbled row can fail a trigger, which must not cost the rest
                _derive_again(new, migrations[:version], derived, restored.get("turns", []))
        for _, sql in triggers:
            new.execute(sql)
        if version >= 2:
            new.execute("INSERT INTO unindexed (turn) SELECT id FROM turns")
        new.commit()
        migrate(new, migrations)
        new.execute("BEGIN")
        had = max(len(indexed["spans"]), _count(new, "spans"))
        _drop_orphans(new, torn)
        _keep_sums(new)
        _balance(new, requeue="waiting" in torn)
        count_loss(new, JOURNAL, "corrupt", had - _count(new, "spans"))
        new.execute("REPLACE INTO state VALUES (?, ?)", (UNREADABLE_TABLES, json.dumps(sorted(torn))))
        new.commit()
        if wal:
            new.execute("PRAGMA journal_mode = WAL")


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> bool:
    """Whether the table was read whole."""
    reader = _TableReader(old, new, table)
    seeded = new.execute(f"SELECT * FROM {table}").fetchall()
    new.execute(f"DELETE FROM {table}")
    statement = f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(reader.columns))})"
    new.executemany(statement, reader.rows())
    if table == "state":
        new.execute("DELETE FROM state WHERE NOT json_valid(value)")
    if not (reader.key == ["rowid"] and _count(new, table)):
        new.executemany(statement, seeded)  # what the migrations put there
    return reader.whole


def _keep_ids_unused(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    with suppress(sqlite3.DatabaseError):
        for row in old.execute("SELECT name, seq FROM sqlite_sequence").fetchall():
            new.execute("DELETE FROM sqlite_sequence WHERE name = ?", row[:1])
            new.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", row)


class _TableReader:
    """A reader of a table in the order of its key, which steps around the pages that cannot be read."""

    def __init__(self, old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> None:
        (sql,) = new.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        key = new.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", (table,)).fetchall()
        self.key = [name for (name,) in key] if "WITHOUT ROWID" in sql else ["rowid"]
        self.columns, self.whole = table_columns(new)[table], True
        self._old, self._table = old, table
        self._last: _Row | None = None  # the key of the row that was read last

    def rows(self) -> Iterator[_Row]:
        """Some may come twice."""
        if (yield from self._scan(None)):
            return
        self.whole = False
        for _ in range(_MOST_GAPS):
            key, first = self._next_readable()
            yield from self._scan(first, backwards=True)
            if first is None or (yield from self._scan(key)):
                return

    def _scan(self, start: _Row | None, *, backwards: bool = False) -> Generator[_Row, None, bool]:
        """The rows beyond that key. Whether it reached the table's end."""
        self._last, width = start, len(self.key)
        try:
            for row in self._select(start, backwards):
                self._last = row[:width]
                yield row[width:]
        except (sqlite3.DatabaseError, MemoryError):
            # The cursor reads one row ahead, and drops the row that it holds when that fails.
            with suppress(sqlite3.DatabaseError, MemoryError):
                for row in self._select(self._last, backwards, limit=1):
                    self._last = row[:width]
                    yield row[width:]
            return False
        return True

    def _select(self, start: _Row | None, backwards: bool, limit: int = -1) -> sqlite3.Cursor:
        key = ", ".join(self.key)
        where = f"WHERE ({key}) {'<' if backwards else '>'} ({','.join('?' * len(start))})" if start else ""
        order = ", ".join(f"{name} {'DESC' if backwards else 'ASC'}" for name in self.key)
        query = f"SELECT {key}, {', '.join(self.columns)} FROM {self._table} NOT INDEXED {where} ORDER BY {order}"
        return self._old.execute(f"{query} LIMIT {limit}", start or ())

    def _next_readable(self) -> tuple[_Row | None, _Row | None]:
        """A key past the damage, and that of the row after it."""
        last = self._last or (0,) * len(self.key)
        for place in reversed(range(len(last))):
            for step in _STEPS if isinstance(last[place], int) else ():
                key = (*last[:place], min(last[place] + step, 2**63 - 1), *last[place + 1 :])
                with suppress(sqlite3.DatabaseError, MemoryError):
                    row = self._select(key, backwards=False, limit=1).fetchone()
                    return key, row and row[: len(key)]
        return None, None


def _indexed(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> dict[int, dict[str, Any]]:
    """What a table's indexes say of each row, by its id."""
    found: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for (index,) in new.execute("SELECT name FROM pragma_index_list(?) WHERE NOT partial", (table,)).fetchall():
        names = [name for (name,) in new.execute("SELECT name FROM pragma_index_info(?)", (index,)) if name]
        with suppress(sqlite3.DatabaseError):
            for row, *values in old.execute(f"SELECT rowid, {', '.join(names)} FROM {table} INDEXED BY {index}"):
                found[row].update(zip(names, values, strict=True))
    return found


def _restore(new: sqlite3.Connection, table: str, indexed: Mapping[int, Mapping[str, Any]]) -> list[int]:
    """The ids of the rows that it brought back."""
    restored = []
    for row, known in indexed.items():
        values = {"id": row, **_FILLERS[table], **known}
        if table == "turns":
            values |= {"shared": json.dumps({attr.SESSION_ID: known.get("session_id")}), "cost_usd": None}
        statement = f"INSERT OR IGNORE INTO {table} ({', '.join(values)}) VALUES ({','.join('?' * len(values))})"
        restored += [row] * new.execute(statement, list(values.values())).rowcount
    return restored


def _derive_again(new: sqlite3.Connection, migrations: Sequence[str], tables: set[str], turns: Sequence[int]) -> None:
    """Record the spans once more in a scratch file. Take from it the rows that these tables lack, and these turns."""

    def carry(source: sqlite3.Connection, target: sqlite3.Connection, verb: str, table: str, where: str = "1") -> None:
        marks = ",".join("?" * len(table_columns(new)[table]))
        rows = source.execute(f"SELECT * FROM {table} WHERE {where}")
        target.executemany(f"{verb} INTO {table} VALUES ({marks})", rows)

    with closing(sqlite3.connect("")) as scratch:
        migrate(scratch, migrations)
        carry(new, scratch, "INSERT", "turns", "json_valid(routes)")
        carry(new, scratch, "INSERT", "spans", "json_valid(attributes)")
        for table in tables:
            carry(scratch, new, "INSERT OR IGNORE", table)
        carry(scratch, new, "REPLACE", "turns", f"id IN ({','.join(map(str, turns))})")


def _drop_orphans(new: sqlite3.Connection, torn: set[str]) -> None:
    """The sums of a lost turn move into the history, as those of any removed turn do."""
    for column, owner in _OWNERS.items():
        for table, columns in table_columns(new).items():
            if column in columns and torn & set(_OWNERS.values()):
                new.execute(f"DELETE FROM {table} WHERE {column} > 0 AND {column} NOT IN (SELECT id FROM {owner})")
    if "turns" in torn:
        new.create_function("session_key", 1, session_key)
        new.execute("DELETE FROM content WHERE session NOT IN (SELECT session_key(session_id) FROM turns)")
    if "spans" in torn:
        new.execute("""UPDATE turns SET end_ns = start_ns, outcome = 'incomplete' WHERE outcome IS NULL
                       AND id NOT IN (SELECT turn FROM spans WHERE owner IS NOT NULL)""")


def _keep_sums(new: sqlite3.Connection) -> None:
    """Add up `spend_totals` anew. What it had beyond that was in lost rows of `spend`, and goes into the history."""
    new.execute("CREATE TEMP TABLE before AS SELECT * FROM spend_totals")
    new.execute("DELETE FROM spend_totals")
    new.execute(f"INSERT INTO spend_change SELECT 1, {KEY}, {', '.join(AMOUNTS)} FROM spend")
    excess = ", ".join(f"before.{name} - ifnull(now.{name}, 0)" for name in AMOUNTS)
    new.execute(f"""INSERT INTO spend_history SELECT {KEY}, {excess} FROM before LEFT JOIN spend_totals AS now
      USING ({KEY}) WHERE before.calls > ifnull(now.calls, 0)
      ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)}""")


def _balance(new: sqlite3.Connection, *, requeue: bool) -> None:
    """Each span of an outbox is again delivered, waiting, left out or counted as lost."""
    for outbox, missing in new.execute(_UNACCOUNTED).fetchall():
        if requeue and missing > 0:
            names = {"outbox": outbox, "route": f'$."{outbox}"', "missing": missing}
            missing -= new.execute(_REQUEUE, names).rowcount
        count_loss(new, outbox, "corrupt", max(missing, 0))
        new.execute("UPDATE outboxes SET recorded = recorded - ? WHERE id = ?", (min(missing, 0), outbox))


def _count(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
