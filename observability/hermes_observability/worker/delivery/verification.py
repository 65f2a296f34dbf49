"""Reads back all that a destination was sent of a period, for `ship --verify`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.model.destination import DestinationSpec, Result, Verdict
from hermes_observability.worker.delivery.drain import Limits
from hermes_observability.worker.delivery.shipper import Shipper, StepResult
from hermes_observability.worker.delivery.timing import Timing

_FAILURES_IN_A_ROW = 5
_LONGEST_RATE_LIMIT = 60.0


@dataclass(frozen=True, slots=True)
class Verification:
    """What came of it, in spans."""

    checked: int = 0
    missing: int = 0  # and so sent again
    unconfirmed: int = 0  # still not listed at the end
    failure: Result | None = None  # why the backend could not be asked

    @property
    def ok(self) -> bool:
        return not (self.unconfirmed or self.failure)


def follow_keys(journal: Journal, spec: DestinationSpec) -> None:
    """Call it before asking which turns a destination has had: it may have had them with other keys."""
    others = [each for each in delivery_stats(journal) if each.address == spec.address and not each.belongs_to(spec)]
    if others:
        with _shipper(journal, spec, Timing()) as shipper:
            shipper.follow_keys()


def verify(journal: Journal, spec: DestinationSpec, since_ns: int, until_ns: int, limits: Limits) -> Verification:
    """For a destination that `reads_back`. It sends again what is missing, and waits until that is listed."""
    follow_keys(journal, spec)
    # Somebody is waiting, so a queue gets the same time as after a lost reply.
    with _shipper(journal, spec, replace(limits.timing, resend_after=limits.timing.settle)) as shipper:
        if isinstance(destination := shipper.connect(), Result):
            return Verification(failure=destination)
        before, unverified = _missed(shipper), shipper.read_back.unverified
        checked, last_row = unverified.add_period(since_ns, until_ns)
        _read_back(shipper, last_row, limits, paced=destination.pace > 0)
        unconfirmed = unverified.remaining(last_row).spans
        return Verification(checked, _missed(shipper) - before, unconfirmed, shipper.read_back.failure)


def _read_back(shipper: Shipper, last_row: int, limits: Limits, *, paced: bool) -> None:
    read_back, timing = shipper.read_back, shipper.timing
    last, progress_at, failures = read_back.unverified.remaining(last_row), time.monotonic(), 0
    while last.spans:
        shipper.verify(at_once=True)
        while time.monotonic() < limits.deadline and shipper.step() is StepResult.SENT:
            pass
        now, failure = read_back.unverified.remaining(last_row), read_back.failure
        failures = failures + 1 if failure else 0
        if failure and (failure.verdict is Verdict.BLOCKED or failures >= _FAILURES_IN_A_ROW):
            return
        progressed, last = now != last, now
        may_be_queued = abs(time.time_ns() - now.newest_ns) / 1e9 < timing.resend_after + 2 * timing.between_questions
        if progressed or failure or may_be_queued:
            progress_at = time.monotonic()
        elif not now.unasked or time.monotonic() - progress_at > limits.patience:
            return
        wait = 0.0 if not now.spans or (progressed and not paced) else timing.between_questions
        wait = max(wait, min((failure and failure.retry_after) or 0, _LONGEST_RATE_LIMIT))
        if time.monotonic() + wait >= limits.deadline:
            return
        time.sleep(wait)


def _missed(shipper: Shipper) -> int:
    return next(each.missed for each in delivery_stats(shipper.outbox.journal) if each.id == shipper.outbox.id)


@contextmanager
def _shipper(journal: Journal, spec: DestinationSpec, timing: Timing) -> Iterator[Shipper]:
    (outbox,) = bind(journal, [spec])
    with closing(Shipper(Outbox(journal, outbox), spec, timing)) as shipper:
        yield shipper
