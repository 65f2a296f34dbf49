"""The threads beside the worker's loop."""

from __future__ import annotations

import threading

from hermes_observability._util.guard import log, report
from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError

_TROUBLE_SECONDS = 5.0


class Periodic:
    """A daemon thread that calls `work` again and again, with its own connection to the journal."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.profile, self.journal = profile, Journal(profile.directory, wal=profile.wal)
        self.done = threading.Event()
        self.stopping = self.finishing = False
        self._bell = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"hermes-observability-{name}", daemon=True)

    def start(self) -> None:
        try:
            self._thread.start()
        except RuntimeError as error:  # the system has no thread to spare
            log.debug("%s was not started: %s", self._thread.name, error)
            self.done.set()

    def wake(self) -> None:
        self._bell.set()

    def finish(self) -> None:
        """Do what is left, then end."""
        self.finishing = True
        self.wake()

    def stop(self) -> None:
        self.stopping = True
        self.wake()

    def work(self, *, last: bool) -> float | None:
        """Seconds until it should be called again, or None when there is no more to do."""
        raise NotImplementedError

    def close(self) -> None:
        self.journal.close()

    def _run(self) -> None:
        try:
            while not self.stopping and (seconds := self._attempt()) is not None:
                if self._bell.wait(seconds):
                    self._bell.clear()
        finally:
            self.close()
            self.done.set()

    def _attempt(self) -> float | None:
        last = self.finishing
        try:
            return self.work(last=last)
        except JournalError as error:
            log.debug("%s waits for the journal: %s", self._thread.name, error)  # the loop says it aloud
        except Exception:
            report(f"running {self._thread.name}")
        return None if last else _TROUBLE_SECONDS
