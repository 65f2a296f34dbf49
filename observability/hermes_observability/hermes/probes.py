"""The kinds of thing that we lean on in Hermes, and how to tell whether each is still there.

No probe runs Hermes's code, which would take seconds and write files.
"""

from __future__ import annotations

import math
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path

from hermes_observability.hermes.databases import STATE, connect


@dataclass(frozen=True, slots=True)
class Columns:
    """Columns of a table in one of Hermes's databases."""

    table: str
    names: str  # with spaces between them
    loss: str  # what users lose without them
    since_schema: int = 14  # the `schema_version` from which state.db has them; that of Hermes 0.16 is 14, of 0.19 22
    file: str = STATE

    def missing(self, database: sqlite3.Connection) -> list[str]:
        """Nothing is missing from a file that is too old to have them."""
        if not (present := columns_of(database, self.table)):
            gone = [f"the table {self.table}"]
        else:
            gone = [f"the column {self.table}.{name}" for name in self.names.split() if name not in present]
        return gone if gone and _schema_version(database) >= self.since_schema else []


@dataclass(frozen=True, slots=True)
class Names:
    """Names at the top level of one of Hermes's modules."""

    module: str
    names: str  # with spaces between them
    loss: str
    since: str = "0.16"  # the first Hermes that is known to have them
    until: str = ""  # the last on which we need them, if newer Hermes offers another way

    def missing(self, root: Path) -> list[str]:
        """`root` is the folder of Hermes's code."""
        base = root.joinpath(*self.module.split("."))
        if not (path := next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)):
            return [f"the module {self.module}"]
        code = SourceFileLoader(self.module, str(path)).get_code(self.module)
        return [f"{self.module}.{name}" for name in self.names.split() if not code or name not in code.co_names]


@dataclass(frozen=True, slots=True)
class Phrases:
    """Text in Hermes's source: for methods, fields, keys of its files and the messages that it writes."""

    files: str  # patterns for `glob`, with spaces between them
    phrases: tuple[str, ...]
    loss: str
    since: str = "0.16"
    until: str = ""

    def missing(self, root: Path) -> list[str]:
        source = b"\n".join(path.read_bytes() for pattern in self.files.split() for path in root.glob(pattern))
        whole = {phrase: re.escape(phrase.encode()) + rb"(?!\w)" for phrase in self.phrases}
        return [f"`{phrase}`" for phrase, pattern in whole.items() if not re.search(pattern, source)]


def missing_from(path: Path, wanted: Sequence[Columns]) -> list[tuple[list[str], str]]:
    """For each entry, what the database lacks of it, and the loss. Raises ValueError with the cause."""
    try:
        with closing(connect(path, 2, leave_no_file=True)) as database:
            return [(each.missing(database), each.loss) for each in wanted]
    except sqlite3.Error as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error


def columns_of(database: sqlite3.Connection, table: str) -> set[str]:
    """Empty if there is no such table."""
    return {name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))}


def _schema_version(database: sqlite3.Connection) -> float:
    """A file that does not say is held to the newest."""
    if "version" not in columns_of(database, "schema_version"):
        return math.inf
    (version,) = database.execute("SELECT max(version) FROM schema_version").fetchone()
    return version if isinstance(version, int) else math.inf
