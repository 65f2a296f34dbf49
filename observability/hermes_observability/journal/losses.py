"""What had to be dropped, by reason."""

import hashlib
import os
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hermes_observability._util.file_permissions import make_file, make_folder
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError

JOURNAL = 0  # in place of an outbox: never recorded, or recorded without its content


def count_loss(connection: sqlite3.Connection, outbox: int, reason: str, count: int) -> None:
    if count:
        connection.execute(
            """INSERT INTO losses VALUES (?, ?, ?, ?)
               ON CONFLICT (outbox, reason) DO UPDATE SET count = count + excluded.count, last_ns = excluded.last_ns""",
            (outbox, reason, count, time.time_ns()),
        )


def leave_note(directory: Path, losses: Mapping[str, int]) -> list[Path]:
    """Count losses in files, for when the journal cannot be written. Gives the files.

    The count is in the name, since an empty file fits on a full disk. Where the home cannot be written at all, the
    files go into the system's temporary folder.
    """
    notes = []
    for reason, count in losses.items():
        name = f"lost.{reason}.{count}.{os.urandom(4).hex()}"
        try:
            make_folder(directory)
            make_file(note := directory / name)
        except OSError:
            (note := _spare_folder(directory, make=True) / name).touch(mode=0o600)
        notes.append(note)
    return notes


def collect_notes(journal: Journal) -> None:
    if not _notes(journal.directory):
        return
    taken = []
    try:
        with journal.write() as connection:
            for path, reason, count in _notes(journal.directory):
                count_loss(connection, JOURNAL, reason, count)
                path.unlink()  # under the lock, so that no other process counts it too
                taken.append(path)
    except JournalError:
        for path in taken:
            make_file(path)
        raise


def noted_losses(directory: Path) -> Counter[str]:
    """Those not yet in the journal."""
    return sum((Counter({reason: count}) for _, reason, count in _notes(directory)), Counter())


def recording_losses(journal: Journal) -> dict[str, int]:
    """What was lost before it reached any outbox."""
    with journal.read() as connection:
        stored = dict(connection.execute("SELECT reason, count FROM losses WHERE outbox = ?", (JOURNAL,)))
    return dict(Counter(stored) + noted_losses(journal.directory))


def _notes(directory: Path) -> list[tuple[Path, str, int]]:
    folders = [directory]
    with suppress(OSError):
        folders.append(_spare_folder(directory))
    named = [(path, path.name.split(".")) for folder in folders for path in folder.glob("lost.*.*.*")]
    return [(path, parts[1], int(parts[2])) for path, parts in named if parts[2].isdecimal()]


def _spare_folder(directory: Path, *, make: bool = False) -> Path:
    """Raises OSError if it is missing, or another user's."""
    key = hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:16]
    folder = Path(tempfile.gettempdir()) / f"hermes-observability-{key}"
    if make:
        folder.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder
