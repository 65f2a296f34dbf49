"""The audit log as a destination. It can read itself, so no line is written twice after a crash."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from hermes_observability.audit.entries import EVENTS, ending, line
from hermes_observability.audit.files import LogFiles, Rotation
from hermes_observability.model.destination import DELIVERED, Destination, Result, Verdict
from hermes_observability.model.spans import Span

_CLOCK_SLACK = 86_400  # seconds by which a file server's clock may lag


class AuditDestination(Destination):
    """A destination that appends a line to a log for each span."""

    can_confirm = True

    def __init__(self, path: Path, rotation: Rotation) -> None:
        self._files = LogFiles(path, rotation)
        self.batch_bytes = min(Destination.batch_bytes, rotation.most_bytes)

    def send(self, spans: Sequence[Span]) -> Result:
        lines = b"".join(line(span) for span in spans if span.kind in EVENTS)
        try:
            self._files.append(lines)
        except OSError as error:
            return self._failure(error)
        return DELIVERED

    def arrived(self, spans: Sequence[Span]) -> Collection[str] | Result:
        """Spans of the kinds that get no line count as there."""
        missing = {ending(span): span for span in spans if span.kind in EVENTS}
        if missing:
            since = min(span.start_ns for span in missing.values()) / 1e9 - _CLOCK_SLACK
            try:
                for text in self._files.lines_since(since):
                    missing.pop(text[text.rfind(b',"turn":"') :].rstrip(), None)
            except OSError as error:
                return self._failure(error)
        return {span.span_id for span in spans if ending(span) not in missing}

    def _failure(self, error: OSError) -> Result:
        cause = f"{self._files.path} cannot be written: {error.strerror}."
        if isinstance(error, TimeoutError):
            return Result(Verdict.RETRY, cause)
        return Result(Verdict.BLOCKED, cause, "Give `path` a file that Hermes's user may write, on a disk with room.")
