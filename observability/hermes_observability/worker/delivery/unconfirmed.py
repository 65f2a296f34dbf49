"""Spans that were sent but never answered for, at a backend that would count a second copy."""

import time
from collections.abc import Collection, Sequence

from hermes_observability._util.guard import report
from hermes_observability.journal.outbox import Item, Outbox
from hermes_observability.model.destination import Destination, Result, Verdict
from hermes_observability.worker.delivery.timing import Timing

_SPANS_A_QUESTION = 3000
ASKING_FAILED = Result(
    Verdict.RETRY, "Asking what arrived failed through a fault of ours.", "Please report Hermes's log."
)


class UnconfirmedSpans:
    """The spans of one outbox that may or may not have arrived."""

    def __init__(self, outbox: Outbox, timing: Timing) -> None:
        self._outbox, self._timing = outbox, timing
        self._not_before = 0.0
        self._failures = 0

    def ask(self, destination: Destination, *, at_once: bool, takes_spans: bool) -> int | Result:
        """How many had arrived. The others are sent again, once the backend has had time to take them in."""
        if time.monotonic() < self._not_before and not at_once:
            return 0
        asked_ns, items = time.time_ns(), self._outbox.in_doubt(_SPANS_A_QUESTION)
        if not items:
            return 0
        answer = _arrived(destination, items)
        self._wait_after(answer)
        if isinstance(answer, Result):
            if answer.verdict is Verdict.BLOCKED and takes_spans:  # as behind a proxy that lets only ingestion through
                self._outbox.send_again(_older(items, asked_ns, self._timing.longest_doubt))
            return answer
        found = [item for item in items if item.span.span_id in answer]
        overdue = _older(items, asked_ns, self._timing.settle)
        if found or overdue:
            with self._outbox.journal.write():
                self._outbox.acknowledge(found)
                self._outbox.send_again(overdue)
        return len(found)

    def _wait_after(self, answer: Collection[str] | Result) -> None:
        timing, wait = self._timing, self._timing.between_questions
        if isinstance(answer, Result):
            wait = max(wait, min(wait * 2 ** min(self._failures, 20), timing.longest_back_off))
            wait = max(wait, min(answer.retry_after or 0, timing.longest_retry_after))
        self._failures = self._failures + 1 if isinstance(answer, Result) else 0
        self._not_before = time.monotonic() + wait


def _arrived(destination: Destination, items: Sequence[Item]) -> Collection[str] | Result:
    try:
        return destination.arrived([item.span for item in items])
    except Exception:
        report("asking what arrived")
        return ASKING_FAILED


def _older(items: Sequence[Item], now_ns: int, seconds: float) -> list[Item]:
    """A clock that was set back must not keep them in doubt."""
    return [item for item in items if abs(now_ns - (item.sent_ns or 0)) >= seconds * 1e9]
