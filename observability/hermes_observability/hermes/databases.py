"""Opens Hermes's own databases, and only to read. `internals.py` lists the tables and columns that we read."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from hermes_observability._util import forks
from hermes_observability._util.guard import log

STATE = "state.db"
EXECUTIONS = "cron/executions.db"


def connect(path: Path, timeout: float, *, leave_no_file: bool = False) -> sqlite3.Connection:
    """`leave_no_file` is for one quick look, since it may take no lock."""
    # With no WAL file nobody has it open, and a reader that is not told so would leave one behind.
    mode = "immutable=1" if leave_no_file and not Path(f"{path}-wal").exists() else "mode=ro"
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, timeout=timeout, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def query(
    home: Path, statement: str, parameters: Sequence[object] = (), *, file: str = STATE, otherwise: str = ""
) -> list[Any] | None:
    """The rows, or None if they cannot be read just now.

    If this Hermes lacks a table or a column, they are those of the statement `otherwise`, or else there are none.
    """
    if not (home / file).exists():
        return []
    try:
        with forks.databases.busy, closing(connect(home / file, 0.2)) as connection:
            return connection.execute(statement, parameters).fetchall()
    except sqlite3.Error as error:
        log.debug("Hermes's %s could not be read: %s", file, error)
        if not str(error).startswith("no such"):
            return None
    return query(home, otherwise, parameters, file=file) if otherwise else []
