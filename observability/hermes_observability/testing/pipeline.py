"""A journal with one destination's outbox and its shippers, driven step by step."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import DeliveryStats, bind, delivery_stats
from hermes_observability.journal.writer import Writer
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.spans import Span
from hermes_observability.worker.delivery.shipper import Shipper
from hermes_observability.worker.delivery.timing import Timing

FAST = Timing(first_back_off=0.005, longest_back_off=0.02, longest_blocked=0.02, settle=0.3, between_questions=0.01)


class Killed(BaseException):
    """An exception that stands for the death of the process: nothing in the product catches it."""


def balanced(journal: Journal) -> list[DeliveryStats]:
    """The counts of every outbox, after checking that they add up."""
    found = delivery_stats(journal)
    for entry in found:
        assert entry.recorded == entry.delivered + entry.waiting + entry.sampled_out + sum(entry.lost.values()), entry
    return found


class Pipeline:
    """One destination on one journal. Each shipper has its own connection, as in a process of its own."""

    def __init__(self, directory: Path, spec: DestinationSpec, timing: Timing = FAST) -> None:
        self.journal, self.spec, self.timing = Journal(directory), spec, timing
        self.outboxes = bind(self.journal, [spec])
        (self.id,) = self.outboxes
        self._shippers: list[Shipper] = []
        self.shipper = self.new_shipper()

    def new_shipper(self, spec: DestinationSpec | None = None, timing: Timing | None = None) -> Shipper:
        outbox = Outbox(Journal(self.journal.directory), self.id)
        self._shippers.append(Shipper(outbox, spec or self.spec, timing or self.timing))
        return self._shippers[-1]

    def record(self, spans: list[Span]) -> list[Span]:
        Writer(self.journal).record(spans, self.outboxes)
        return spans

    @property
    def stats(self) -> DeliveryStats:
        return next(entry for entry in balanced(self.journal) if entry.id == self.id)

    def run_until(self, condition: Callable[[], object], shipper: Shipper | None = None) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.stats
            (shipper or self.shipper).step()
            time.sleep(0.002)

    def drain(self, shipper: Shipper | None = None) -> DeliveryStats:
        self.run_until(lambda: not self.stats.waiting, shipper)
        (shipper or self.shipper).flush()
        return self.stats

    def close(self) -> None:
        balanced(self.journal)
        for shipper in self._shippers:
            shipper.close()
            shipper.outbox.journal.close()
        self.journal.close()
