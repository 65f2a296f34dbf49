"""The journal's format: the migrations, and how a reader uses a file that has not had them all.

Format N is the files `migrations/N/*.sql`, in the order of their names. A released one is never edited.

A migration only adds, so that an older process can go on recording and sending. Triggers refuse it whatever removes or
imports turns (`Journal.rewrite`). A migration that cannot keep to that must also raise `format.needs` to its own
number: older processes then leave the file alone, and say why.

Readers never write, so they may meet an older file. For them, `migrations/N/unmigrated/*.sql` makes temporary tables
and views in place of those that format N adds.
"""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

_FOLDER = Path(__file__).with_name("migrations")


def _script(folder: Path) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql")))


_FORMATS = sorted(_FOLDER.glob("[0-9]*"), key=lambda folder: int(folder.name))
MIGRATIONS: Sequence[str] = tuple(map(_script, _FORMATS))


def migrate(connection: sqlite3.Connection, migrations: Sequence[str], *, wal: bool = False) -> None:
    """Bring the file up to date, each step in one transaction. Call it under the write lock."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version == 0:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # has no effect once the file is in WAL mode
        if wal:
            connection.execute("PRAGMA journal_mode = WAL")
    for number, script in enumerate(migrations[version:], version + 1):
        connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT;")


def emulate_migrations(connection: sqlite3.Connection, version: int) -> None:
    """Give a reader of a file in an older format temporary stand-ins for what the later formats add."""
    for folder in _FORMATS[version:]:
        connection.executescript(_script(folder / "unmigrated"))


def table_columns(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """The columns of each table, in the order in which the tables were made."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
    return {
        table: [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]
        for (table,) in connection.execute(query).fetchall()
    }
