"""What can be wrong with the journal, and how to fix it."""

import errno
import sqlite3
from pathlib import Path

from hermes_observability.model.problems import Problem

_SQLITE = {
    sqlite3.SQLITE_FULL: "disk_full",
    sqlite3.SQLITE_READONLY: "read_only",
    sqlite3.SQLITE_PERM: "read_only",
    sqlite3.SQLITE_CANTOPEN: "read_only",
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_LOCKED: "locked",
    sqlite3.SQLITE_PROTOCOL: "locked",
    sqlite3.SQLITE_CORRUPT: "corrupt",
    sqlite3.SQLITE_NOTADB: "corrupt",
    sqlite3.SQLITE_IOERR: "disk_error",
}
_SYSTEM = {
    errno.ENOSPC: "disk_full",
    errno.EDQUOT: "disk_full",
    errno.EROFS: "read_only",
    errno.EACCES: "read_only",
    errno.EPERM: "read_only",
}
_MESSAGES = {
    "missing": (
        "does not exist yet.",
        "Enable the plugin and talk to Hermes; `hermes trace doctor` checks the set-up.",
    ),
    "disk_full": ("cannot grow: the disk is full.", "Free some space, or lower `retention.megabytes`."),
    "read_only": ("cannot be opened for writing.", "Give the user who runs Hermes write access to it and its folder."),
    "locked": ("is locked by another program.", "Close whatever holds it open, such as an SQLite shell."),
    "corrupt": ("is corrupt.", "The next Hermes run, or `hermes trace ship`, carries over all that can be read."),
    "disk_error": ("cannot be read or written.", "Check the disk, its free space, and that the folder is a local one."),
    "replaced": ("was replaced by a new one while it was in use.", "Recording and sending go on in the new one."),
    "too_new": ("was written by a newer hermes-observability.", "Update this copy, and restart Hermes."),
}


class Damaged(sqlite3.DatabaseError):
    """Damage that we notice and SQLite does not, such as an emptied file."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class JournalError(Exception):
    """A journal that cannot be read or written. The message gives the fix."""

    def __init__(self, reason: str, path: Path, detail: str = "") -> None:
        cause, fix = _MESSAGES[reason]
        self.reason = reason
        self.problem = Problem("journal", f"{path} {cause}" + (f" ({detail})" if detail else ""), fix)
        super().__init__(str(self.problem))


class Repaired(JournalError):
    """The journal was corrupt and has been replaced, so what failed can be tried again."""

    def __init__(self, kept: Path, *, carried: bool) -> None:
        self.reason = "corrupt"
        rest = "all that could be read is in a new one" if carried else "as none of it could be read, a new one starts"
        cause = f"The trace journal was corrupt. It is kept as {kept}, and {rest}."
        self.problem = Problem("journal", cause, "Run the command again. `hermes trace status` counts what was lost.")
        self.args = (str(self.problem),)


def explained(error: sqlite3.Error | OSError, path: Path) -> JournalError | None:
    """None for an error that is a fault of ours, not of the file or the disk."""
    if isinstance(error, ConnectionError):  # as when a command prints what it reads into a closed pipe
        return None
    if isinstance(error, OSError):
        return JournalError(_SYSTEM.get(error.errno or 0, "disk_error"), path, error.strerror or "")
    reason = _SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    return JournalError(reason, path) if reason else None
