"""ATOF's `overwrite` mode: a file starts afresh for each Hermes process, whichever process sends its turns."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from hermes_observability.model.spans import Kind, Span
from hermes_observability.relay.files import read_note, write_json

_REMEMBERED = 100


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
