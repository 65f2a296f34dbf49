"""Stores and indexes an import's turns. For a long one, a second process does that while the next turns are made."""

from __future__ import annotations

import gc
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from hermes_observability.agent.process import start_module
from hermes_observability.journal.database import Journal
from hermes_observability.journal.imports import record_imported
from hermes_observability.journal.search_index import update_index
from hermes_observability.model.spans import Span

_STORED = b"."


class BatchStore:
    """Takes whole turns, a batch at a time. It ends with `finish`, and then `close`.

    A batch that the second process does not confirm is stored by this one, as are all after it. So whatever is wrong
    with the journal is raised here.
    """

    def __init__(self, journal: Journal, *, second_process: bool) -> None:
        self._journal = journal
        self._unconfirmed: Sequence[Span] = ()
        self._process: subprocess.Popen[bytes] | None = None
        if second_process:
            with suppress(OSError):
                self._process = start_module(__name__, {}, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def add(self, spans: Sequence[Span]) -> None:
        self.finish()
        if self._process and self._process.stdin:
            self._unconfirmed = spans
            with suppress(OSError):  # it has ended, which `finish` finds
                self._process.stdin.write(pickle.dumps((self._journal.directory, spans)))
                self._process.stdin.flush()
        else:
            record_imported(self._journal, spans)
            time.sleep(0.005)  # longer than a waiting writer naps

    def finish(self) -> None:
        """Wait until all that was added is stored."""
        spans, self._unconfirmed = self._unconfirmed, ()
        if spans and self._process and self._process.stdout and self._process.stdout.read(1) != _STORED:
            self.close()
            record_imported(self._journal, spans)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.communicate()


def main() -> int:
    """The second process. It ends when its input does, so it outlives a killed import by one batch at most."""
    gc.enable()
    directory, spans = pickle.load(sys.stdin.buffer)
    with Journal(directory) as journal, suppress(EOFError):
        while True:
            record_imported(journal, spans)
            sys.stdout.buffer.write(_STORED)
            sys.stdout.buffer.flush()
            next(update_index(journal), None)
            _, spans = pickle.load(sys.stdin.buffer)
    return 0
