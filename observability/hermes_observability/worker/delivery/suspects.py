"""Gets spans past one that always makes the backend answer with a server error.

Such an answer is also what an outage gives, and it proves nothing against a span unless the backend takes another
at the same time. So a suspect is first only set aside, and tried alone from then on. It is dropped once it has failed
for an hour, and several times right after the backend took other spans.
"""

import random
import time
from collections.abc import Callable

from hermes_observability.journal.outbox import Outbox, note_failure, set_aside
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.worker.delivery.splitting import Batch, Round
from hermes_observability.worker.delivery.timing import Timing

_STRIKES = 5
_FAILURES_A_STEP = 4
_FAILURES_IN_A_ROW = 24  # halving a full batch down to one span takes 10; far more means that an outage has begun


class Suspects:
    """The spans of one outbox that the backend may be failing on. Use it only while holding the outbox's lock."""

    def __init__(self, outbox: Outbox, timing: Timing) -> None:
        self._outbox, self._timing = outbox, timing
        self._not_before = 0.0
        self._wait = timing.first_back_off

    def isolate(self, sending: Round, batch: Batch, failure: Result) -> Result | None:
        """After a server error for `batch`: deliver all of it that can be. The failure that remains, if any."""
        others = {part[0].row: part for part in [*sending.newest(), *random.sample(batch, 1)]}
        if len(batch) == 1:
            others.pop(batch[0][0].row)
        for row, part in others.items():
            if sending.stopping():
                break
            if (result := sending.offer([part])).verdict is Verdict.DELIVERED:
                return self._halve(sending, [part for part in batch if part[0].row != row])
            if not result.server_error:
                break
        return failure

    def retry(self, sending: Round, suspects: Callable[[], Batch], *, at_once: bool) -> Result | None:
        """Try each alone. Gives a failure only if it is of another kind."""
        working, failures = sending.took_some, 0
        if not (working or at_once or time.monotonic() >= self._not_before):
            return None
        for part in suspects():
            if sending.stopping() or failures >= _FAILURES_A_STEP:
                break
            if (result := sending.offer([part])).verdict is Verdict.DELIVERED:
                continue
            if not (result.server_error or result.verdict in (Verdict.REJECTED, Verdict.TOO_LARGE)):
                return result
            failures += 1
            record = note_failure(self._outbox.journal, self._outbox.id, part[0].row, strike=working)
            if working and record.strikes >= _STRIKES and record.seconds >= self._timing.longest_suspicion:
                sending.drop(part, Result(Verdict.REJECTED, result.cause, "The backend's log should say why."))
            else:
                self._outbox.note_error(result)
        self._wait = min(2 * self._wait, self._timing.longest_blocked) if failures else self._timing.first_back_off
        self._not_before = time.monotonic() + self._wait if failures else 0.0
        return None

    def _halve(self, sending: Round, batch: Batch) -> Result | None:
        pending, in_a_row = [batch] if batch else [], 0
        while pending and not sending.stopping():
            batch = pending.pop()
            if (result := sending.offer(batch)).verdict is Verdict.DELIVERED:
                in_a_row = 0
                continue
            in_a_row += 1
            refused = result.verdict in (Verdict.REJECTED, Verdict.TOO_LARGE)
            if not (result.server_error or refused) or in_a_row > _FAILURES_IN_A_ROW:
                return result
            if len(batch) > 1:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            elif not refused:  # the next round deals with a refusal
                set_aside(self._outbox.journal, self._outbox.id, [item.row for item in batch[0]])
        return None
