"""Keeps the right workers running for a home's destinations, and waits for them at exit."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from hermes_observability._util.guard import log
from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Outbox
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.worker.delivery.workers import ExportWorker, MaintenanceWorker, MetricsWorker, Worker

_LOOK_SECONDS = 0.02


class WorkerPool:
    """The workers of one home. They call `outdated` while their settings have changed on disk, and send nothing."""

    def __init__(self, outdated: Callable[[], None] = lambda: None) -> None:
        self._outdated = outdated
        self._upkeep: MaintenanceWorker | None = None
        self._senders: dict[tuple[object, ...], tuple[DestinationSpec, Worker]] = {}

    def assign(self, profile: Profile, opening: int, outboxes: Mapping[int, DestinationSpec]) -> None:
        """Called by the writer when the settings or the journal have changed."""
        wanted: dict[tuple[object, ...], DestinationSpec] = {(opening, id): spec for id, spec in outboxes.items()}
        wanted |= {("metrics", spec.name): spec for spec in profile.taking("metrics")}
        kept = {key: entry for key, entry in self._senders.items() if wanted.get(key) == entry[0]}
        for key in self._senders.keys() - kept.keys():
            self._senders[key][1].stop()
        for key, spec in wanted.items():
            if key in kept:
                kept[key][1].profile = profile
            else:
                outbox = key[1]
                worker = (
                    ExportWorker(profile, outbox, spec) if isinstance(outbox, int) else MetricsWorker(profile, spec)
                )
                kept[key] = spec, worker
                worker.outdated = self._outdated
                worker.start()
        self._senders = kept
        if self._upkeep is None:
            self._upkeep = MaintenanceWorker(profile, self.wake)
            self._upkeep.start()
        self._upkeep.profile = profile

    def wake(self) -> None:
        for _, worker in self._senders.values():
            worker.wake()

    def flush(self) -> None:
        for _, worker in self._senders.values():
            if isinstance(worker, ExportWorker):
                worker.flush_soon()

    def has_work(self) -> bool:
        """Whether spans wait to be sent, or metrics are pushed, which must go on while the agent lives."""
        workers = [worker for _, worker in self._senders.values()]
        if not workers or any(isinstance(worker, MetricsWorker) for worker in workers):
            return bool(workers)
        outboxes = [outbox for _, outbox in self._senders if isinstance(outbox, int)]
        with suppress(JournalError), Journal(workers[0].profile.directory, read_only=True) as journal:
            states = [Outbox(journal, outbox).state() for outbox in outboxes]
            return any(state.waiting or state.oldest_doubt_ns for state in states)
        return False

    def finish(self, deadline: float) -> None:
        """Let each healthy destination have what is left. It returns by the deadline."""
        if self._upkeep is None:
            return
        self._upkeep.stop()
        workers = [worker for _, worker in self._senders.values()]
        try:
            with Journal(self._upkeep.profile.directory, read_only=True) as journal:
                awaited = [worker for worker in workers if worker.worth_waiting(journal)]
                if awaited:
                    self._upkeep.caught_up.wait(max(0, deadline - time.monotonic()) / 2)
                for worker in workers:
                    worker.finish() if worker in awaited else worker.stop()
                _await(awaited, journal, deadline)
        except JournalError as error:
            log.debug("Nothing is sent at exit: %s", error)
        finally:
            for worker in workers:
                worker.stop()


def _await(workers: list[Worker], journal: Journal, deadline: float) -> None:
    while workers and (left := deadline - time.monotonic()) > 0:
        workers[0].done.wait(min(left, _LOOK_SECONDS))
        workers = [worker for worker in workers if not worker.done.is_set() and worker.worth_waiting(journal)]
