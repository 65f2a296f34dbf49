"""Delivery for commands: a thread for each destination, so that one that hangs holds up nothing else."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from hermes_observability._util.guard import guarded
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Outbox, OutboxState
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.model.destination import DestinationSpec, Result
from hermes_observability.worker.delivery.shipper import Shipper, StepResult
from hermes_observability.worker.delivery.timing import Timing

PATIENCE = 30.0
_NAP = 0.2
_PUSH_EVERY = 15.0
_QUIET = 5.0  # a service lets a destination finish what it has put off after this long without spans

Push = Callable[[Journal, DestinationSpec, bool], Result | None]  # the last says whether to push even if not due


@dataclass(frozen=True, slots=True)
class Limits:
    """How long a command goes on sending."""

    deadline: float = math.inf  # on the monotonic clock
    patience: float = PATIENCE  # seconds without progress
    timing: Timing = field(default_factory=Timing)


class Lane:
    """A thread that empties one destination's outbox, then pushes its metrics. With `follow`, until it is stopped."""

    def __init__(
        self, directory: Path, spec: DestinationSpec, limits: Limits, push: Push | None = None, *, follow: bool = False
    ) -> None:
        self.spec = spec
        self.step: StepResult | None = None  # the last one that ended
        self.unavailable: Result | None = None  # why the destination could not be opened
        self.pushed: Result | None = None
        self.error: JournalError | None = None
        self._directory, self._limits, self._follow = directory, limits, follow
        self._push = push if "metrics" in spec.signals else None
        self._started_ns, self._progress_at, self._pushed_at = time.time_ns(), time.monotonic(), -math.inf
        self._shipper: Shipper | None = None
        self._progress = self._delivered = 0
        self._stop = threading.Event()
        # A daemon, because a send that hangs cannot be interrupted. Its spans are then in doubt, as after a kill.
        self.thread = threading.Thread(target=self._run, name=f"ship-{spec.name}", daemon=True)
        self.thread.start()

    @property
    def due_in(self) -> float:
        return self._shipper.due_in if self._shipper else 0.0

    def stop(self) -> None:
        self._stop.set()

    def time_left(self) -> float:
        if self._shipper and self._shipper.progress != self._progress:
            self._progress, self._progress_at = self._shipper.progress, time.monotonic()
        return min(self._limits.deadline, self._progress_at + self._limits.patience) - time.monotonic()

    def _run(self) -> None:
        with guarded(f"sending to {self.spec.name}"), Journal(self._directory) as journal:
            while not self._stop.is_set():
                try:
                    self._serve(journal)
                except JournalError as error:
                    self.error = error
                if not self._follow:
                    return
                self._stop.wait(1)

    def _serve(self, journal: Journal) -> None:
        if "traces" in self.spec.signals:
            (outbox,) = bind(journal, [self.spec])
            self._shipper = Shipper(Outbox(journal, outbox), self.spec, self._limits.timing, self._stop.is_set)
            with closing(self._shipper) as shipper:
                opened = shipper.connect()  # even with nothing waiting, to report one that cannot be opened
                self.unavailable = opened if isinstance(opened, Result) else None
                self._deliver(shipper)
                self._progress_at = time.monotonic()  # what follows has its own patience
                shipper.flush()
        self._push_metrics(journal, at_once=not self._follow or self._stop.is_set())

    def _deliver(self, shipper: Shipper) -> None:
        journal, at_once, sent_at = shipper.outbox.journal, True, time.monotonic()
        opening = journal.opening()
        while not self._stop.is_set() and journal.opening() == opening:  # a new file numbers its outboxes anew
            self.step, self.error = shipper.step(at_once=at_once), None
            at_once = at_once and self.step is StepResult.BUSY
            if self._follow:
                self._push_metrics(journal, at_once=False)
            if self.step is StepResult.SENT:
                sent_at = time.monotonic()
                continue
            if self.step is StepResult.IDLE and shipper.verify():
                continue
            if not self._follow and self._over(shipper, shipper.outbox.state()):
                return
            if self._follow and time.monotonic() - sent_at > _QUIET:
                shipper.flush()
                sent_at = time.monotonic()
            self._stop.wait(min(_NAP, shipper.due_in or _NAP))

    def _over(self, shipper: Shipper, state: OutboxState) -> bool:
        if not state.waiting and state.oldest_doubt_ns is None:
            return True
        if self.step is StepResult.FAILING:
            # A destination that cannot even be opened stays so until this command is run again.
            return shipper.due_in >= self.time_left() - _NAP or self.unavailable is not None
        if self._settling(state) or (self.step is StepResult.BUSY and self._another_delivers(shipper.outbox)):
            self._progress_at = time.monotonic()
        return self.time_left() <= 2 * _NAP

    def _settling(self, state: OutboxState) -> bool:
        """Only doubts from before the start count, or a backend that never answers would keep us for ever."""
        timing, since = self._limits.timing, state.oldest_doubt_ns
        wait_ns = (timing.settle + timing.between_questions) * 1e9
        return since is not None and time.time_ns() - wait_ns < since <= self._started_ns

    def _another_delivers(self, outbox: Outbox) -> bool:
        before = self._delivered
        self._delivered = sum(entry.accepted for entry in delivery_stats(outbox.journal) if entry.id == outbox.id)
        return self._delivered != before

    def _push_metrics(self, journal: Journal, *, at_once: bool) -> None:
        if self._push and (at_once or time.monotonic() - self._pushed_at >= _PUSH_EVERY):
            self._pushed_at = time.monotonic()
            self.pushed = self._push(journal, self.spec, at_once)


def wait_for(lanes: Sequence[Lane], meanwhile: Callable[[], None] = lambda: None) -> None:
    """Until each has ended or used up its time. One that is still sending then is left behind."""
    pending = list(lanes)
    try:
        while pending:
            pending[0].thread.join(max(0.0, min(_NAP, *(lane.time_left() for lane in pending))))
            for lane in list(pending):
                if not lane.thread.is_alive() or lane.time_left() <= 0:
                    lane.stop()
                    pending.remove(lane)
            meanwhile()
    finally:
        for lane in pending:
            lane.stop()


def wind_up(lanes: Sequence[Lane], seconds: float) -> None:
    """Stop them, and give the attempts under way that long in all."""
    deadline = time.monotonic() + seconds
    for lane in lanes:
        lane.stop()
    for lane in lanes:
        lane.thread.join(max(0.0, deadline - time.monotonic()))
