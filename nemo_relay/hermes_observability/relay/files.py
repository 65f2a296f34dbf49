"""Files that only their owner can read, and that are whole or not there."""

from __future__ import annotations

import errno
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.model.destination import Verdict
from hermes_observability.model.spans import Json, Kind, Span
from hermes_observability.relay.json_lines import json_line
from hermes_observability.relay.runner import Failed

_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)
_REMEMBERED = 100


def resolved(path: Path, span: Span) -> Path:
    """A relative path means what it meant to the process that recorded the span."""
    return Path(span.origin.directory, path).absolute()


def probe(directory: Path) -> None:
    make_folder(directory)
    tempfile.TemporaryFile(dir=directory).close()


@contextmanager
def alone_in(directory: Path) -> Iterator[None]:
    """Locks the folder itself, so that no file is left there. Windows and some network drives cannot."""
    make_folder(directory)
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                folder = os.open(directory, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # closing would leave it to a forked child
        yield


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.tmp")  # a fixed name, so that the next write clears up after a crash
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=open_fitted) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.writelines(json_line(value))


def read_note(path: Path) -> dict[str, Json]:
    """One of our own small state files."""
    note: dict[str, Json] = json.loads(path.read_bytes()) if path.exists() else {}
    return note


@contextmanager
def writing_to(path: Path, *, relative: bool = False) -> Iterator[None]:
    """Turns the system's refusal into a verdict. `relative` says that the path was resolved for some turns only."""
    try:
        yield
    except OSError as error:
        reason = "a file stands where a folder must" if isinstance(error, FileExistsError) else error.strerror
        cause = f"{path} cannot be written: {reason}."
        if relative and error.errno in _LASTING:
            raise bad_place(cause) from None
        fix = "Make the folder writable and check its free space, or choose another."
        raise Failed(Verdict.BLOCKED, cause, fix) from None


def bad_place(cause: str) -> Failed:
    """Turns recorded in other folders must not wait behind these. The shipper keeps these until it has such a turn."""
    cause += " The path is relative to where Hermes ran; one that starts with / or ~/ is the same everywhere."
    return Failed(Verdict.REJECTED, cause, "The journal still has those turns, for `hermes trace export`.")


class Overwriting:
    """The record of which Hermes processes a file has already started afresh for."""

    def __init__(self, state: Path) -> None:
        self._note = state / "processes.json"

    def due(self, file: str, spans: Sequence[Span]) -> bool:
        """Whether these hold a process's first turn. Late spans alone never empty a file."""
        return bool(_processes(spans) - set(read_note(self._note).get(file, ())))

    def done(self, file: str, spans: Sequence[Span]) -> None:
        note = read_note(self._note)
        note[file] = [*note.pop(file, ()), *sorted(_processes(spans))][-_REMEMBERED:]
        write_json(self._note, dict(list(note.items())[-_REMEMBERED:]))


def _processes(spans: Sequence[Span]) -> set[str]:
    return {span.origin.process for span in spans if span.kind is Kind.TURN}
