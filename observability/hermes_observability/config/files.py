"""Replacing a user's file so that no reader ever sees half of it."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

from hermes_observability._util.file_permissions import fit_to_folder, is_shared, make_folder


class Refused(Exception):
    """What was asked cannot be done safely. The text says why, and holds no secret."""


def read_text(path: Path) -> str:
    """As it is on the disk, line endings and byte order mark included. Empty if there is no such file."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError:
        raise Refused(f"{path} is not UTF-8. Save it as that.") from None


def check_writable(path: Path) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise Refused(f"{path} cannot be written: {os.strerror(errno.EACCES)}.")


def replace_file(path: Path, data: bytes) -> None:
    """Follows a link, and keeps the mode and the owner."""
    target = path.resolve()
    check_writable(target)
    try:
        make_folder(target.parent)
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            if target.exists():
                _copy_rights(target, Path(name))
            else:
                fit_to_folder(Path(name))
            Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from error


def _copy_rights(source: Path, target: Path) -> None:
    old, new = source.stat(), target.stat()
    if sys.platform != "win32" and (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        # Only root can give a file away. Where a group shares the folder, the group is what counts.
        os.chown(target, -1 if os.geteuid() and is_shared(target.parent) else old.st_uid, old.st_gid)
    shutil.copymode(source, target)
