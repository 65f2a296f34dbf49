"""Checks that a backend has stored the spans that it accepted, and sends again what it has dropped.

A span that is not listed may still be in the backend's queue, and a second copy would be billed. So it is sent again
only once the queue has got past it: a span that was accepted no earlier is listed. If none is, one span that costs
nothing goes again first, to find out. Scores have a queue of their own, and a second copy only replaces the first.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from hermes_observability._util.guard import log, report
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.unverified import Accepted, Unverified
from hermes_observability.model.destination import Destination, Result, Verdict
from hermes_observability.model.spans import Kind
from hermes_observability.worker.delivery.timing import Timing
from hermes_observability.worker.delivery.unconfirmed import ASKING_FAILED

_SPANS_A_QUESTION = 1000  # one page of Langfuse's
_MOST_RESENDS = 3
_PROBE_AGAIN = 10  # times `resend_after`
_TOO_OLD = Result(Verdict.BLOCKED, "This server cannot list what it has stored; Langfuse can from version 4.")


class ReadBack:
    """The read-back of one outbox's spans. All its state is in the journal, so any process can go on with it."""

    def __init__(self, outbox: Outbox, name: str, timing: Timing) -> None:
        self.unverified = Unverified(outbox.journal, outbox.id)
        #: Why the last question had no answer.
        self.failure: Result | None = None
        self._outbox, self._name, self._timing = outbox, name, timing

    def step(self, destination: Destination, *, at_once: bool = False) -> bool:
        """Ask one question, if one is due. Whether spans were queued again."""
        wait = (self.unverified.schedule().next_ns - time.time_ns()) / 1e9
        if 0 < wait <= self._timing.longest_retry_after and not at_once:  # longer, and the clock was set back
            return False
        with self._outbox.claimed() as ours:
            age_ns = 0 if at_once else round(self._timing.settle * 1e9)
            if not ours or not (spans := self._due(age_ns)):
                return False
            answer = _listed(destination, spans)
            with self._outbox.write():
                if answer is None:
                    self.unverified.forget()
                if answer is None or isinstance(answer, Result):
                    self._note_failure(answer or _TOO_OLD)
                    return False
                return self._judge(spans, answer)

    def _due(self, age_ns: int) -> list[Accepted]:
        spans = self.unverified.due(age_ns, _SPANS_A_QUESTION)
        if any(map(_is_score, spans)):
            self.unverified.forget_replaced_scores()
            return self.unverified.due(age_ns, _SPANS_A_QUESTION)
        return spans

    def _note_failure(self, failure: Result) -> None:
        timing, self.failure = self._timing, failure
        wait = timing.longest_retry_after if failure.verdict is Verdict.BLOCKED else failure.retry_after or 0
        wait = max(timing.between_read_backs, min(wait, timing.longest_retry_after))
        self.unverified.note_question(_in(wait), self.unverified.schedule().listed_ns, failure.cause)

    def _judge(self, spans: Sequence[Accepted], listed: Collection[str]) -> bool:
        found = [each for each in spans if each.span.span_id in listed]
        absent = [each for each in spans if each.span.span_id not in listed]
        overdue = [each for each in absent if _age(each.accepted_ns) >= self._timing.resend_after]
        times = self.unverified.schedule().listed_ns, *(each.accepted_ns for each in found if not _is_score(each))
        reached_ns = max((ns for ns in times if ns <= time.time_ns()), default=0)
        self.failure = None
        self.unverified.note_question(_in(self._timing.between_read_backs), reached_ns)
        self.unverified.forget(_rows(found))
        self.unverified.note_absent(_rows(absent), overdue=False)
        self.unverified.note_absent(_rows(overdue), overdue=True)
        dropped = [each for each in overdue if each.accepted_ns <= reached_ns]
        self.unverified.give_up(_rows([each for each in dropped if each.resends >= _MOST_RESENDS]))
        safe = [each for each in overdue if each.accepted_ns <= reached_ns or _is_score(each)]
        again = [each for each in safe if each.resends < _MOST_RESENDS] or self._probe()
        if again:
            self.unverified.send_again(_rows(again))
            log.warning("%s accepted %d span(s) that it does not have. They are sent again.", self._name, len(again))
        return bool(again)

    def _probe(self) -> list[Accepted]:
        """A span to send again, when nothing else will show whether the queue moves."""
        remaining, span = self.unverified.remaining(), self.unverified.cheapest_overdue()
        if span is None or remaining.unasked or self._outbox.state().waiting:
            return []
        wait = self._timing.resend_after * (_PROBE_AGAIN if span.resends else 1)
        if span.span.kind is Kind.MODEL:
            wait = max(wait, self._timing.longest_doubt)
        return [span] if _age(remaining.newest_ns) >= wait else []


def _listed(destination: Destination, spans: Sequence[Accepted]) -> Collection[str] | Result | None:
    try:
        return destination.listed([each.span for each in spans])
    except Exception:
        report("reading spans back")
        return ASKING_FAILED


def _is_score(accepted: Accepted) -> bool:
    return accepted.span.kind is Kind.SCORE


def _rows(spans: Sequence[Accepted]) -> list[int]:
    return [each.row for each in spans]


def _age(ns: int) -> float:
    return abs(time.time_ns() - ns) / 1e9


def _in(seconds: float) -> int:
    return time.time_ns() + round(seconds * 1e9)
