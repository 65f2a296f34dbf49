"""A log that only grows, and its numbered predecessors. Several processes and profiles may share it."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.journal.locks import FileLock

_OPENING = b'{"time":"'


@dataclass(frozen=True, slots=True)
class Rotation:
    """When a log starts a new file, and how many old ones stay."""

    most_bytes: int
    keep: int  # 0: all


class LogFiles:
    """A log and its predecessors. Its methods raise OSError."""

    def __init__(self, path: Path, rotation: Rotation) -> None:
        self.path, self._rotation = path, rotation

    def append(self, lines: bytes) -> None:
        """All of them, on the disk, or none."""
        with self._locked():
            size = self.path.stat().st_size if self.path.exists() else 0
            if size and not _is_ours(self.path):  # it would be spoilt, and in time rotated away
                raise OSError(errno.EEXIST, "It holds something other than an audit log")
            if lines and size and size + len(lines) > self._rotation.most_bytes:
                self._rotate()
            with FileIO(self.path, "a+", opener=open_fitted) as file:
                _write(file, lines)

    def lines_since(self, moment: float) -> Iterator[bytes]:
        """Those of every file that was written to after that time."""
        with self._locked():
            for path in (self.path, *self._archives().values()):
                if path.exists() and path.stat().st_mtime >= moment:
                    with path.open("rb") as file:
                        yield from file

    def _archives(self) -> dict[int, Path]:
        pattern = re.compile(rf"{re.escape(self.path.stem)}\.(\d{{6,}}){re.escape(self.path.suffix)}")
        return {int(match[1]): path for path in self.path.parent.iterdir() if (match := pattern.fullmatch(path.name))}

    def _rotate(self) -> None:
        """Numbers only rise, so a file keeps its name for a program that collects them."""
        archives = self._archives()
        number = max(archives, default=0) + 1
        archives[number] = self.path.rename(self.path.with_name(f"{self.path.stem}.{number:06}{self.path.suffix}"))
        if self._rotation.keep:
            for old in sorted(archives)[: -self._rotation.keep]:
                archives[old].unlink()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self.path.exists() and not self.path.is_file():
            raise OSError(errno.EINVAL, "It is not a plain file")
        make_folder(self.path.parent)
        with closing(FileLock(self.path.with_name(f".{self.path.name}.lock"))) as lock:
            if not lock.acquire(timeout=5):
                raise TimeoutError(errno.ETIMEDOUT, "Another process holds its lock")
            yield


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.readline(len(_OPENING))
    return start != b"\n" and _OPENING.startswith(start.rstrip(b"\n"))  # the first line may be torn


def _write(file: FileIO, lines: bytes) -> None:
    size = file.seek(0, os.SEEK_END)
    if size and lines:
        file.seek(size - 1)
        if file.read(1) != b"\n":  # a process died in mid-line
            lines = b"\n" + lines
    try:
        while lines:
            lines = lines[file.write(lines) :]
        os.fsync(file.fileno())
    except OSError:
        file.truncate(size)
        raise
