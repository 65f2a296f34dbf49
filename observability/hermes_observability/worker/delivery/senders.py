"""The worker's threads that send: one for each destination and signal."""

from __future__ import annotations

import time
from collections.abc import Callable

from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.worker.delivery.shipper import Shipper, StepResult
from hermes_observability.worker.periodic import Periodic

_UNANSWERED_SECONDS = 5.0  # an ending worker does not stay for an attempt that is older


class Sender(Periodic):
    """A thread for one destination. While the settings have changed on disk, it calls `outdated` and sends nothing."""

    def __init__(self, name: str, profile: Profile, outdated: Callable[[], None]) -> None:
        super().__init__(name, profile)
        self._outdated = outdated

    def worth_waiting(self, journal: Journal) -> bool:
        """Asked as the worker ends, by another thread with its own connection."""
        return True

    def _awaits_settings(self) -> bool:
        """The destination may be gone, or no longer get content."""
        if changed := self.profile.outdated:
            self._outdated()
        return changed


class SpanSender(Sender):
    """A thread that empties one destination's outbox."""

    _POLL_SECONDS = 1.0
    _GATHER_SECONDS = 5.0  # for the spans of a running turn, once the destination is known to work
    _EAGER_SECONDS = 30.0  # how long after its start it looks more often, until then
    _QUIET_SECONDS = 20.0
    _BATCH_BYTES = 1_500_000  # encoding takes several times as much memory

    def __init__(self, profile: Profile, outbox: int, spec: DestinationSpec, outdated: Callable[[], None]) -> None:
        super().__init__(f"to-{spec.type}", profile, outdated)
        self._shipper = Shipper(Outbox(self.journal, outbox), spec, stopping=lambda: self.stopping)
        self._shipper.batch_bytes = self._BATCH_BYTES
        self._opening: int | None = None
        self._flush_at: float | None = 0.0
        self._started_at = time.monotonic()

    def flush_soon(self) -> None:
        self._flush_at = 0.0
        self.wake()

    def worth_waiting(self, journal: Journal) -> bool:
        attempt_ns = Outbox(journal, self._shipper.outbox.id).state().attempt_ns
        if attempt_ns is None:
            return True
        # The attempt may be one that a killed worker left, and then ours is still to come.
        since_start = time.monotonic() - max(self._started_at, self._shipper.paused_until)
        return min(abs(time.time_ns() - attempt_ns) / 1e9, since_start) < _UNANSWERED_SECONDS

    def work(self, *, last: bool) -> float | None:
        if self._opening is None:
            self._opening = self.journal.opening()
            self._shipper.connect()
        if self._opening != self.journal.opening():
            return None  # the journal is a new one, and the pool starts a sender for its outbox there
        if self._awaits_settings():
            return None if last else self._POLL_SECONDS
        asked_to_flush = self._flush_at == 0.0
        step = self._shipper.step()
        if step is StepResult.SENT:
            self._flush_at = 0.0 if asked_to_flush else time.monotonic() + self._QUIET_SECONDS
            return 0
        if step is StepResult.IDLE and not last and self._shipper.verify():
            return 0
        if step is StepResult.BUSY:
            return 0.02 if last else self._POLL_SECONDS
        if last or (self._flush_at is not None and time.monotonic() >= self._flush_at):
            self._flush_at = None
            self._shipper.flush()
        eager = not self._shipper.settled and time.monotonic() - self._started_at < self._EAGER_SECONDS
        rest = self._GATHER_SECONDS if step is StepResult.IDLE and not eager else self._POLL_SECONDS
        return None if last else min(rest, self._shipper.due_in or rest)

    def close(self) -> None:
        self._shipper.close()
        super().close()


class MetricsSender(Sender):
    """A thread that pushes the metrics to one destination."""

    _SECONDS = 15.0

    def __init__(self, profile: Profile, spec: DestinationSpec, outdated: Callable[[], None]) -> None:
        super().__init__("metrics", profile, outdated)
        self._spec = spec

    def work(self, *, last: bool) -> float | None:
        from hermes_observability.metrics.push import push_metrics

        if not self._awaits_settings():
            push_metrics(self.journal, self._spec, self.profile.name, force=last)
        return None if last else self._SECONDS
