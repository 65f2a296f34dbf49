"""The ATOF file. Relay gives every replay new ids, so no reader could tell a repeated event from a new one.

Each append is therefore noted first. When a crash makes the batch come again, the note shows whether it is in the
file already, or whether half of it has to be taken out.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.model.destination import DELIVERED, Result
from hermes_observability.model.spans import Json, Span
from hermes_observability.relay.convertible import convertible_calls
from hermes_observability.relay.files import Overwriting, read_note, resolved, write_json, writing_to
from hermes_observability.relay.runner import Failed, Relay, RelayDestination
from hermes_observability.relay.targets import AtofTarget


class AtofDestination(RelayDestination):
    """A destination that appends turns to an ATOF file."""

    def __init__(self, target: AtofTarget, relay: Relay, state: Path) -> None:
        self._target, self._relay = target, relay
        self._note = state / "appended.json"
        self._overwriting = Overwriting(state)

    def send(self, spans: Sequence[Span]) -> Result:
        def path_of(span: Span) -> Path:
            return resolved(self._target.path, span)

        try:
            paths = set(map(path_of, spans))
            for path in paths:  # before any append, as a batch that is refused comes again in parts
                with writing_to(path, relative=not self._target.path.is_absolute()):
                    make_folder(path.parent)
                    os.close(open_fitted(path, os.O_RDWR | os.O_CREAT))
            with writing_to(self._note):
                notes = {name: note for name, note in read_note(self._note).items() if Path(name) in paths}
            for path, some in groupby(sorted(spans, key=path_of), path_of):
                with writing_to(path):
                    self._append(path, list(some), notes)
        except Failed as failure:
            return failure.result
        return DELIVERED

    def _append(self, path: Path, spans: list[Span], notes: dict[str, Json]) -> None:
        with open(path, "a+b", buffering=0, opener=open_fitted) as file:
            written = _written(file.fileno(), notes.get(str(path))) & {span.span_id for span in spans}
            if not (spans := [span for span in spans if span.span_id not in written]):
                return
            make_folder(self._note.parent)
            with self._relay.spooled({"format": "atof"}, convertible_calls(spans), spool=self._note.parent) as lines:
                if self._target.overwrite and self._overwriting.due(str(path), spans):
                    file.truncate(0)
                    self._overwriting.done(str(path), spans)
                start = file.seek(0, os.SEEK_END)
                if start and _bytes_at(file.fileno(), start - 1, 1) != b"\n":  # another writer broke off
                    start += file.write(b"\n")
                ids = {"before": sorted(written), "spans": [span.span_id for span in spans]}
                notes[str(path)] = ids | _extent(lines, start)
                write_json(self._note, notes)
                self._write_all(file.fileno(), lines, start)

    def _write_all(self, descriptor: int, lines: Iterable[bytes], start: int) -> None:
        began = False
        try:
            for line in lines:
                rest = memoryview(line)
                while rest:
                    rest, began = rest[os.write(descriptor, rest) :], True
                self._relay.progress += 1
        except OSError:
            if began:
                os.ftruncate(descriptor, start)
            raise
        os.fsync(descriptor)


def _extent(lines: Iterable[bytes], start: int) -> dict[str, Json]:
    """Where the first and the last line will stand, and their digests."""
    first, last, end = b"", b"", start
    for last in lines:
        first, end = first or last[:-1], end + len(last)
    return {
        "start": start,
        "first": [start, len(first), _digest(first)],
        "last": [end - len(last), len(last), _digest(last)],
    }


def _written(descriptor: int, note: Json) -> set[str]:
    """The spans of the last append that are in the file. Takes out an append that broke off."""
    if not note:
        return set()

    def is_there(offset: int, length: int, digest: str) -> bool:
        return _digest(_bytes_at(descriptor, offset, length)) == digest

    if is_there(*note["last"]):
        return {*note["before"], *note["spans"]}
    start, size, end = note["start"], os.fstat(descriptor).st_size, note["last"][0] + note["last"][1]
    if start < size < end and (is_there(*note["first"]) or b"\n" not in _bytes_at(descriptor, start, size - start)):
        os.ftruncate(descriptor, start)
    return set(note["before"])


def _digest(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def _bytes_at(descriptor: int, offset: int, count: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, count)
