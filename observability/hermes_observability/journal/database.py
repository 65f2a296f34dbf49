"""The journal's file: opening it, one writer at a time, and replacing it when it is corrupt."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from hermes_observability._util.file_permissions import make_file, make_folder
from hermes_observability._util.forks import ForkAware
from hermes_observability._util.guard import log
from hermes_observability.journal.errors import Damaged, JournalError, Repaired, explained
from hermes_observability.journal.folder import data_directory as data_directory
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.schema import MIGRATIONS, emulate_migrations, migrate
from hermes_observability.model.spans import Json

FILE_NAME = "journal.db"
_SIDE_FILES = ("-wal", "-shm", "-journal")
_MOST_VARIABLES = 30_000
_FEW_ROWS = 16

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Journal(ForkAware):
    """One thread's connection, opened at first use. Whatever is wrong with the file or the disk raises JournalError.

    With `read_only`, nothing is made, migrated or repaired, and a journal that is not there has the reason "missing".
    `wal` chooses, at each opening, between a write-ahead log and a rollback journal. None changes nothing.
    """

    def __init__(
        self,
        directory: Path,
        *,
        read_only: bool = False,
        wal: bool | None = None,
        patience: float = 10,
        migrations: Sequence[str] = MIGRATIONS,
    ) -> None:
        super().__init__()
        self.directory, self.path = directory, directory / FILE_NAME
        #: Changes whenever stored content may have gone. Up to date inside `write`.
        self.epoch = (0, 0, 0)
        self._read_only, self._patience, self._migrations = read_only, patience, migrations
        # SQLite before 3.51.3 can corrupt a WAL file when two connections write or checkpoint at once.
        self._lock = FileLock(directory / "locks" / "write")
        self._made = directory / "locks" / "made"  # SQLite takes a file that was cut to nothing for a new one
        self._suspected = directory / "locks" / "damaged"  # a reader's word to the next writer
        self.wal, self._wal_in_use = wal, wal is not False
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._version = 0  # of the file, as a reader found it
        self._unwritable_inode: int | None = None
        self._openings = 0
        self._rollbacks = 0
        self._writing = False
        self._views = (-1, "")  # an inode, and the temporary views that a reader of that file gets

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """A snapshot, which holds up no writer. Rows are tuples. It may be nested, also inside `write`."""
        with self._explaining():
            connection = self._open()
            with self.busy:
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN")
                try:
                    yield connection
                finally:
                    connection.rollback()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction. It may be nested."""
        if self._writing and self._connection:
            yield self._connection
            return
        with self.exclusive() as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._writing = True
            try:
                self.epoch = (self._openings, self._rollbacks, self._check_format(connection))
                yield connection
                connection.commit()
            except BaseException:
                self._rollbacks += 1
                connection.rollback()
                raise
            finally:
                self._writing = False

    @contextmanager
    def rewrite(self) -> Iterator[sqlite3.Connection]:
        """A `write` that may remove or import turns, which the file refuses to older versions."""
        with self.write() as connection:
            row = connection.execute("INSERT INTO rewriting VALUES (?)", (len(self._migrations),)).lastrowid
            yield connection
            connection.execute("DELETE FROM rewriting WHERE rowid = ?", (row,))

    @contextmanager
    def exclusive(self) -> Iterator[sqlite3.Connection]:
        """The write lock without a transaction, for checkpoints."""
        with self._explaining():
            connection = self._connection or self._open()
            while True:
                with self._locked(), self.busy:
                    if self._inode == self._inode_now():  # it may have been set aside while we waited for the lock
                        yield connection
                        return
                self.close()
                connection = self._open()

    def opening(self) -> int:
        """A number that changes when the file is replaced, after which ids from the old one mean nothing."""
        with self._explaining():
            self._open()
        return self._openings

    def read_through(self, views: str) -> None:
        """Give a reader temporary views, which come before the tables of the same name. Not in a file of format 1."""
        self._views = self._inode, views
        self.close()

    def get_state(self, key: str) -> Json:
        with self.read() as connection:
            row = connection.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
            try:
                return json.loads(row[0]) if row else None
            except ValueError as error:
                raise Damaged(f"its note of {key} is damaged") from error

    def set_state(self, key: str, value: object) -> None:
        with self.write() as connection:
            connection.execute("REPLACE INTO state VALUES (?, ?)", (key, dumps(value)))

    def verify(self) -> None:
        """Read every page, and raise JournalError if one is damaged."""
        with self.read() as connection:
            _verify(connection)

    def set_aside_files(self) -> list[Path]:
        return sorted(self.directory.glob("journal.corrupt-*.db"))

    def close(self) -> None:
        with self.busy:
            if self._connection:
                self._connection.close()
                self._connection = None
            self._lock.close()

    def forget(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self._connection and (self._connection.in_transaction or self._is_current(self._connection)):
            return self._connection
        self.close()
        if self._read_only:
            if not self.path.exists():
                raise JournalError("missing", self.path)
            return self._connect()
        make_folder(self.directory)
        with self._locked():
            if not self.path.exists():  # closing a descriptor of an open database would drop SQLite's locks on it
                for suffix in _SIDE_FILES:  # of a deleted journal, which other processes may still have open
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                self._made.unlink(missing_ok=True)
                make_file(self.path)
            return self._connect()

    def _is_current(self, connection: sqlite3.Connection) -> bool:
        """False once the file was replaced, or migrated under a reader whose stand-ins would now hide real tables."""
        emulating = self._read_only and self._version < len(self._migrations)
        migrated = emulating and connection.execute("PRAGMA user_version").fetchone()[0] != self._version
        return self._inode == self._inode_now() and not migrated

    def _connect(self) -> sqlite3.Connection:
        with self.busy:
            self._inode = self._inode_now()
            uri = f"{self.path.absolute().as_uri()}?mode=rw"
            # Our own writers queue at the file lock, so only another program can make one wait in SQLite.
            wait = self._patience if self._read_only else 1
            connection = sqlite3.connect(uri, uri=True, timeout=wait, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(connection)
            except UnicodeDecodeError as error:  # SQLite's own message quotes the damaged bytes
                connection.close()
                raise Damaged("its schema is damaged") from error
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            if self._inode != self._unwritable_inode:
                self._openings += 1
            self._unwritable_inode = None
            return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")  # a bad byte must not fail a query
        connection.create_function("casefold", 1, lambda text: text and text.casefold(), deterministic=True)
        made = self._made.exists()
        (self._version,) = connection.execute("PRAGMA user_version").fetchone()
        if made and not self._version:
            raise Damaged("it has been emptied")
        if self._read_only:
            if not self._version:
                raise JournalError("missing", self.path)
            emulate_migrations(connection, self._version)
            if self._views[0] == self._inode and self._version > 1:
                connection.executescript(self._views[1])
            connection.execute("PRAGMA query_only = ON")
        else:
            connection.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8000000;"
            )
            connection.execute("PRAGMA cache_size = -500")  # kB; it is emptied whenever another connection writes
            if self._suspected.exists():
                _verify(connection)
                self._suspected.unlink(missing_ok=True)
            migrate(connection, self._migrations, wal=self.wal is not False)
            self._set_mode(connection)
            if not made:
                make_file(self._made)
        self._check_format(connection)

    def _set_mode(self, connection: sqlite3.Connection) -> None:
        if self.wal is not None:
            with suppress(sqlite3.OperationalError):  # another connection has it open; `doctor` says so
                connection.execute(f"PRAGMA journal_mode = {'WAL' if self.wal else 'DELETE'}")
        # Without a write-ahead log, a writer waits for readers, and only a full sync is safe from a power cut.
        self._wal_in_use = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        if not self._wal_in_use:
            connection.executescript(f"PRAGMA synchronous = FULL; PRAGMA busy_timeout = {self._patience * 1000:.0f}")

    def _check_format(self, connection: sqlite3.Connection) -> int:
        needs, sweeps = connection.execute("SELECT needs, sweeps FROM format").fetchall()[0]
        if needs > len(self._migrations):
            raise JournalError("too_new", self.path, f"it needs format {needs}; this copy has {len(self._migrations)}")
        return int(sweeps)

    def _inode_now(self) -> int:
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino
        return 0

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._lock.acquire(self._patience):
            raise JournalError("locked", self.path)
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        outermost = not (self._connection and self._connection.in_transaction)
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            known = explained(error, self.path)
            if known is None or not outermost:
                raise
            if known.reason == "corrupt" and self._read_only:
                with suppress(OSError):  # no writer may ever come across that page
                    make_file(self._suspected)
            elif known.reason == "corrupt":
                known = self._repair() or known
            elif known.reason == "read_only" and self._connection:
                self._unwritable_inode = self._inode
                self.close()  # SQLite fell back to opening it for reading, and would stay so once it is fixed
            raise known from error

    def _repair(self) -> Repaired | None:
        """Set the file aside, and put in its place a new one with all that can be read. None if we did not."""
        kept = self.directory / f"journal.corrupt-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.db"
        if os.name == "nt":
            self.close()  # elsewhere it stays open, as closing would fold the WAL into the damaged file
        try:
            with self._locked():
                if self._inode != self._inode_now():  # another process has done it
                    return None
                carried = self._salvaged()
                for suffix in (*_SIDE_FILES, ""):
                    with suppress(FileNotFoundError):
                        Path(f"{self.path}{suffix}").rename(f"{kept}{suffix}")
                if carried:
                    carried.rename(self.path)
                self._suspected.unlink(missing_ok=True)
        except OSError as error:
            log.warning("The corrupt trace journal %s could not be set aside: %s", self.path, error.strerror)
            return None
        finally:
            self.close()
        repaired = Repaired(kept, carried=carried is not None)
        log.warning("%s", repaired.problem.cause)
        return repaired

    def _salvaged(self) -> Path | None:
        """The new file. The old one stays in place until that is whole, so a kill costs nothing."""
        from hermes_observability.journal.salvage import salvage

        target = self.directory / f"{FILE_NAME}.new"
        for leftover in self.directory.glob(f"{target.name}*"):
            leftover.unlink()
        make_file(target)
        try:
            salvage(self.path, target, self._migrations, wal=self._wal_in_use)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            target.unlink()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:  # it is tried again
                raise JournalError("disk_full", self.path) from error
            log.debug("Nothing could be carried over from %s: %s", self.path, error)
            return None
        return target


def _verify(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise Damaged("a page is damaged")


def insert(connection: sqlite3.Connection, statement: str, row: str, rows: Sequence[Sequence[object]]) -> None:
    """Run `statement` with `{}` replaced by one `row` for each of the rows.

    Few rows go one at a time, since SQLite compiles a table's triggers again for each length of the statement. Many
    go together, since each statement gives up the GIL, which beside a busy sender costs 5 ms.
    """
    step = 1 if len(rows) <= _FEW_ROWS else min(500, _MOST_VARIABLES // row.count("?"))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        connection.execute(statement.replace("{}", ",".join([row] * len(some))), [v for row in some for v in row])
