"""Who owns and can read the files that we make.

They are private, unless their folder is shared with a group, as a home on NixOS is. What root makes in another user's
folder, as with `docker exec`, goes to that user.
"""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_SHARED = stat.S_ISGID | stat.S_IWGRP


def open_private(path: Path | str, flags: int) -> int:
    """An `opener` for `open`. A file that exists keeps its mode."""
    return os.open(path, flags, 0o600)


def open_fitted(path: Path | str, flags: int) -> int:
    """An `opener` for a file that all who record in a home must be able to write."""
    is_new = not os.path.lexists(path)
    descriptor = open_private(path, flags)
    if is_new:
        fit_to_folder(Path(path))
    return descriptor


def is_shared(folder: Path) -> bool:
    """Whether a group may write to it, and owns what is made in it."""
    return folder.stat().st_mode & _SHARED == _SHARED


def make_folder(path: Path) -> None:
    """With its parents, unless it exists."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        fit_to_folder(path)


def make_file(path: Path) -> None:
    """An empty one, unless it exists."""
    os.close(open_fitted(path, os.O_WRONLY | os.O_CREAT))


def fit_to_folder(path: Path) -> None:
    """Give a file or folder that we have just made the owner and the mode that its folder calls for."""
    if sys.platform == "win32":
        return
    folder = path.parent.stat()
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)  # root must not follow a link that the user put there
    try:
        with suppress(OSError):  # some mounts have no owners or modes
            if os.geteuid() == 0 and folder.st_uid != 0:
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
            if is_shared(path.parent):
                os.fchmod(descriptor, 0o2770 if path.is_dir() else 0o660)
    finally:
        os.close(descriptor)
