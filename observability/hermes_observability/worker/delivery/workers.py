"""The threads beside the writer: one for each destination and signal, and one for housekeeping."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import islice

from hermes_observability._util import forks
from hermes_observability._util.guard import log, report
from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.pushes import failing
from hermes_observability.journal.retention import prune
from hermes_observability.journal.search_index import SMALL_BACKLOG, backlog, update_index
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.worker.delivery.shipper import Shipper, Step
from hermes_observability.worker.recording.catch_up import catch_up

UNANSWERED_SECONDS = 2.0  # an attempt older than this is not waited for at exit
# Even at a failing destination: cutting off an attempt that has only just left would put its spans in doubt.
_JUST_SENT_SECONDS = 0.2
_TROUBLE_SECONDS = 5.0


class Worker:
    """A daemon thread with its own connection to the journal."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.profile, self.journal = profile, Journal(profile.directory, wal=profile.wal)
        self.done = threading.Event()
        self.stopping = self.finishing = False
        self.outdated: Callable[[], None] = lambda: None  # asks for a new `profile`, or a new worker
        self._bell = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"hermes-observability-{name}", daemon=True)

    def start(self) -> None:
        try:
            self._thread.start()
        except RuntimeError as error:  # the interpreter is shutting down, or has no thread to spare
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

    def worth_waiting(self, journal: Journal) -> bool:
        """Asked at exit, by another thread with its own connection."""
        return False

    def work(self, *, last: bool) -> float | None:
        """Seconds until it should be called again, or None when there is no more to do."""
        raise NotImplementedError

    def close(self) -> None:
        self.journal.close()

    def _awaits_settings(self) -> bool:
        """Whether they have changed on disk: the destination may be gone, or no longer get content."""
        if changed := self.profile.outdated:
            self.outdated()
        return changed

    def _run(self) -> None:
        try:
            while not self.stopping and (seconds := self._attempt()) is not None:
                if self._bell.wait(seconds):
                    self._bell.clear()
        finally:
            self.done.set()
            self.close()

    def _attempt(self) -> float | None:
        last = self.finishing
        try:
            return self.work(last=last)
        except JournalError as error:
            log.debug("%s waits for the journal: %s", self._thread.name, error)  # the writer says it aloud
        except Exception:
            report(f"running {self._thread.name}")
        return None if last else _TROUBLE_SECONDS


class ExportWorker(Worker):
    _POLL_SECONDS = 1.0
    _GATHER_SECONDS = 5.0  # for the spans of a running turn, once the destination is known to work
    _EAGER_SECONDS = 30.0  # how long after its start it looks more often, until then
    _QUIET_SECONDS = 20.0
    _BATCH_BYTES = 700_000  # encoding takes several times as much of the agent's memory; at exit, speed comes first

    def __init__(self, profile: Profile, outbox: int, spec: DestinationSpec) -> None:
        super().__init__(f"to-{spec.type}", profile)
        self._shipper = Shipper(Outbox(self.journal, outbox), spec, stopping=lambda: self.stopping)
        self._opening: int | None = None
        self._flush_at: float | None = 0.0
        self._started_at = time.monotonic()

    def flush_soon(self) -> None:
        self._flush_at = 0.0
        self.wake()

    def worth_waiting(self, journal: Journal) -> bool:
        state = Outbox(journal, self._shipper.outbox.id).state()
        if state.attempt_ns is None:
            return not state.failing
        patience = _JUST_SENT_SECONDS if state.failing else UNANSWERED_SECONDS
        since_attempt = abs(time.time_ns() - state.attempt_ns) / 1e9
        return min(since_attempt, time.monotonic() - self._shipper.paused_until) < patience

    def work(self, *, last: bool) -> float | None:
        if self._opening is None:
            self._opening = self.journal.opening()
            self._shipper.connect()
        if self._opening != self.journal.opening():
            return None  # the journal is a new one, and the writer starts a sender for its outbox there
        if self._awaits_settings():
            return None if last else self._POLL_SECONDS
        asked_to_flush = self._flush_at == 0.0
        self._shipper.batch_bytes = float("inf") if last else self._BATCH_BYTES
        step = self._shipper.step()
        if step is Step.SENT:
            self._flush_at = 0.0 if asked_to_flush else time.monotonic() + self._QUIET_SECONDS
            return 0
        if step is Step.IDLE and not last and self._shipper.verify():
            return 0
        if step is Step.BUSY:
            return 0.02 if last else self._POLL_SECONDS
        if last or (self._flush_at is not None and time.monotonic() >= self._flush_at):
            self._flush_at = None
            self._shipper.flush()
        eager = not self._shipper.settled and time.monotonic() - self._started_at < self._EAGER_SECONDS
        rest = self._GATHER_SECONDS if step is Step.IDLE and not eager else self._POLL_SECONDS
        return None if last else min(rest, self._shipper.due_in or rest)

    def close(self) -> None:
        self._shipper.close()
        super().close()


class MetricsWorker(Worker):
    _SECONDS = 15.0

    def __init__(self, profile: Profile, spec: DestinationSpec) -> None:
        super().__init__("metrics", profile)
        self._spec = spec
        with forks.imports.busy:
            from hermes_observability.metrics import push
        self._push = push

    def worth_waiting(self, journal: Journal) -> bool:
        return not failing(journal, self._spec)

    def work(self, *, last: bool) -> float | None:
        if not self._awaits_settings():
            self._push.push_metrics(self.journal, self._spec, self.profile.name, force=last)
        return None if last else self._SECONDS


class MaintenanceWorker(Worker):
    _SECONDS = 30.0
    _PRUNE_SECONDS = 60.0
    _INDEX_BATCHES = 5  # about a second: a long history is indexed bit by bit

    def __init__(self, profile: Profile, spans_finished: Callable[[], None]) -> None:
        super().__init__("upkeep", profile)
        #: Set once what earlier processes left has been closed.
        self.caught_up = threading.Event()
        self._spans_finished = spans_finished
        self._prune_at = 0.0

    def work(self, *, last: bool) -> float | None:
        try:
            if catch_up(self.profile, self.journal):
                self._spans_finished()
        finally:
            self.caught_up.set()
        if time.monotonic() >= self._prune_at:
            apply_new_prices(self.profile.home, self.profile.env, stopping=lambda: self.stopping or self.finishing)
            retention = self.profile.settings.retention
            prune(self.journal, retention.days, retention.megabytes, lambda: self.stopping)
            self._prune_at = time.monotonic() + self._PRUNE_SECONDS
        if not last and backlog(self.journal) >= SMALL_BACKLOG:
            for _ in islice(update_index(self.journal), self._INDEX_BATCHES):
                if self.stopping or self.finishing:
                    break
        return self._SECONDS
