"""Locks that the operating system frees when their holder dies. A timed lease would expire while a laptop sleeps."""

import os
import sys
import time
from pathlib import Path

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability._util.forks import ForkAware

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class FileLock(ForkAware):
    """A lock that excludes every other FileLock on the path, in this process too. For one thread at a time."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, timeout: float = 0.0) -> bool:
        deadline, nap = time.monotonic() + timeout, 0.0005
        while True:
            with self.busy:
                if self._descriptor is None:
                    if self.path.parent.parent.exists():  # a journal that was deleted stays so
                        make_folder(self.path.parent)
                    self._descriptor = open_fitted(self.path, os.O_RDWR | os.O_CREAT)
            try:
                _lock(self._descriptor)
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(nap)
                nap = min(2 * nap, 0.004)
            else:
                return True

    def release(self) -> None:
        if self._descriptor is not None:
            _unlock(self._descriptor)

    def close(self) -> None:
        with self.busy:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def forget(self) -> None:
        self.close()  # unlocking would free the parent's lock
