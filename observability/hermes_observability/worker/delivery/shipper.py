"""Delivers one outbox to its destination, a step at a time."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from itertools import groupby

from hermes_observability._util.guard import guarded, log, report
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Item, Outbox, OutboxState
from hermes_observability.journal.outboxes import take_over
from hermes_observability.journal.routes import identity
from hermes_observability.journal.turn_labels import TurnLabels
from hermes_observability.model import ids
from hermes_observability.model.destination import Destination, DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.model.spans import Kind
from hermes_observability.worker.delivery.read_back import ReadBack
from hermes_observability.worker.delivery.splitting import Batch, Part, Round, size, viewed
from hermes_observability.worker.delivery.suspects import Suspects
from hermes_observability.worker.delivery.timing import Timing
from hermes_observability.worker.delivery.unconfirmed import UnconfirmedSpans

_BUG = Result(Verdict.BLOCKED, "Sending failed through a fault of ours.", "Please report the error in Hermes's log.")
_UNANSWERED = Result(Verdict.IN_DOUBT, "An attempt was still unanswered when its process ended.", "")
_PASSING = (Verdict.RETRY, Verdict.IN_DOUBT)
_MOST_SPANS = 1000
_SLOW_LINK_BYTES = 100_000
_ASK_FOR_LINK_AGAIN = 600.0


class StepResult(Enum):
    """What one step of a shipper came to."""

    IDLE = "idle"  # nothing can be sent now
    SENT = "sent"
    BUSY = "busy"  # another process has the outbox
    FAILING = "failing"  # see `due_in`


class Shipper:
    """The delivery of one outbox. For one thread. Its methods raise JournalError and nothing else.

    After the reason "replaced", bind the destination again and make a new one.
    """

    def __init__(
        self,
        outbox: Outbox,
        spec: DestinationSpec,
        timing: Timing | None = None,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        self.outbox, self.spec, self.timing, self._stopping = outbox, spec, timing or Timing(), stopping
        #: Spans that have left the outbox through this shipper.
        self.settled = 0
        #: A limit of the caller's on the content of a batch, beside the destination's own.
        self.batch_bytes = float("inf")
        self.read_back = ReadBack(outbox, spec.name, self.timing)
        self._destination: Destination | None = None
        self._unconfirmed = UnconfirmedSpans(outbox, self.timing)
        self._suspects = Suspects(outbox, self.timing)
        self._most_bytes = float("inf")
        self._failures = 0
        self._not_before = 0.0
        self._held_until = 0.0
        self._last_request = 0.0
        self._last_row_read = 0
        self._link_due = float("inf") if spec.link else 0.0

    @property
    def progress(self) -> int:
        """Changes whenever delivery gets on, also within one long attempt. A retry does not count."""
        destination = None if self._failures else self._destination
        return self.settled + self._last_row_read + (destination.progress if destination else 0)

    @property
    def paused_until(self) -> float:
        """See `Destination.paused_until`."""
        return (self._destination or Destination).paused_until

    @property
    def due_in(self) -> float:
        """Seconds until the back-off ends."""
        return max(0.0, max(self._not_before, self._held_until) - time.monotonic())

    def connect(self) -> Destination | Result:
        """Call it early: importing an SDK takes longer than the first spans do."""
        if self._destination is None:
            # Not by the outbox's id, which in a new journal may be another destination's.
            state = self.outbox.journal.directory / "destinations" / ids.span_id(*identity(self.spec))
            try:
                self._destination = self.spec.connect(state)
            except Unavailable as error:
                return error.result
            except Exception:
                report(f"opening the destination {self.spec.name}")
                return _BUG
        return self._destination

    def step(self, *, at_once: bool = False) -> StepResult:
        """Send at most one batch. `at_once` ignores back-off and Retry-After."""
        state = self._outbox_state()
        if state.may_inherit and not state.failing:
            self.follow_keys()
            state = self._outbox_state()
        if put_off := self._put_off(state, at_once):
            return put_off
        with self.outbox.claimed() as ours:
            if not ours:
                return StepResult.BUSY
            state = self._outbox_state()
            return self._put_off(state, at_once) or self._step(state, at_once)

    def follow_keys(self) -> None:
        """Take over the turns that went, or were to go, to the same project with other keys."""
        destination = self.connect()
        if isinstance(destination, Destination) and destination.link_names_project:
            self._learn_link(destination)
            take_over(self.outbox, content=self.spec.view.capture == "full")

    def verify(self, *, at_once: bool = False) -> bool:
        """Read back some of what was accepted, if that is due. Whether spans are to be sent again."""
        destination = self._destination
        return bool(destination and destination.reads_back and self.read_back.step(destination, at_once=at_once))

    def flush(self) -> None:
        """Let the destination finish what it has put off, in this process or in one that has died."""
        self.outbox.reader.let_go()
        if self._outbox_state().unflushed:
            with self.outbox.claimed(timeout=1) as ours:
                if ours and (state := self._outbox_state()).unflushed:
                    self._flush(state)

    def close(self) -> None:
        destination, self._destination = self._destination, None
        if destination:
            with guarded(f"closing the destination {self.spec.name}"):
                destination.close()
        self.outbox.lock.close()

    def _outbox_state(self) -> OutboxState:
        state = self.outbox.state()
        if state.destination not in (None, identity(self.spec)):
            raise JournalError("replaced", self.outbox.journal.path)
        return state

    def _put_off(self, state: OutboxState, at_once: bool) -> StepResult | None:
        if not state.failing:  # another process may have found it working
            self._failures, self._not_before = 0, 0.0
        held = ((state.hold_ns or 0) - time.time_ns()) / 1e9
        # A longer hold than we ever set means that the clock was set back.
        self._held_until = time.monotonic() + held if 0 < held <= self.timing.longest_retry_after else 0.0
        if not state.waiting and state.oldest_doubt_ns is None:
            return StepResult.IDLE
        return StepResult.FAILING if self.due_in and not at_once else None

    def _step(self, state: OutboxState, at_once: bool) -> StepResult:
        if state.attempt_ns is not None:  # we hold the lock, so whoever began it is gone
            self._note_failing(_UNANSWERED)
        destination = self.connect()
        if isinstance(destination, Result):
            return self._failed(destination)
        in_doubt, before = state.oldest_doubt_ns is not None, self.settled
        if in_doubt and not destination.can_confirm:
            self.outbox.send_again()
        since_delivery = abs(time.time_ns() - (state.delivered_ns or 0)) / 1e9  # whichever process made it
        self._last_request = max(self._last_request, time.monotonic() - since_delivery)
        batch = self._next_batch(destination)
        newest = partial(self._next_batch, destination, newest=True)
        sending = Round(self.spec.view, partial(self._attempt, destination), self._drop, newest, self._stopping)
        failure = sending.deliver(batch)
        # Most server errors pass, so the first one is only waited out.
        if failure and failure.server_error and state.failing and not sending.took_some:
            failure = self._suspects.isolate(sending, batch, failure)
        elif not failure and state.has_suspects:
            suspects = partial(self._next_batch, destination, suspects=True)
            failure = self._suspects.retry(sending, suspects, at_once=at_once)
        # The question comes second, so that a slow answer does not hold up later spans.
        if in_doubt and destination.can_confirm and not (failure and failure.verdict in _PASSING):
            self._ask(destination, at_once, sending.took_some, bool(failure))
        if failure:
            return self._failed(failure)
        if self.settled == before:
            return StepResult.IDLE
        self._learn_link(destination)
        return StepResult.SENT

    def _learn_link(self, destination: Destination) -> None:
        if time.monotonic() < self._link_due or self._stopping():
            return
        link, self._link_due = None, time.monotonic() + _ASK_FOR_LINK_AGAIN
        with guarded(f"asking {self.spec.name} for the link to a trace"):
            link = destination.trace_link()
        if link is not None:
            self._link_due = float("inf")
            if self.outbox.note_link(link):
                self.follow_keys()

    def _ask(self, destination: Destination, at_once: bool, takes_spans: bool, failing: bool) -> None:
        if self._stopping():
            return
        answer = self._unconfirmed.ask(destination, at_once=at_once, takes_spans=takes_spans and not failing)
        if isinstance(answer, Result):
            self.outbox.note_error(answer)
        elif answer:
            self.settled += answer
            if not failing:
                self._working()

    def _flush(self, state: OutboxState) -> None:
        destination = self.connect()
        result = destination if isinstance(destination, Result) else _safely(destination.flush)
        with self.outbox.journal.write():
            self.outbox.note_flush(failed=result.verdict is not Verdict.DELIVERED)
            if result.verdict is not Verdict.DELIVERED:
                self._failed(result)
            elif not state.waiting and state.oldest_doubt_ns is None:  # else the next attempt will show
                self._working()

    def _next_batch(self, destination: Destination, *, newest: bool = False, suspects: bool = False) -> Batch:
        batch: Batch = []
        room, view = min(destination.batch_bytes, self.batch_bytes, self._most_bytes), self.spec.view
        with self.outbox.journal.read() as connection:
            due = self.outbox.due(
                connection,
                1 if newest else _MOST_SPANS,
                content=view.capture == "full",
                whole_turns=destination.whole_turns,
                newest=newest,
                suspects=suspects,
            )
            if destination.wants_turn_labels:
                labels = TurnLabels(connection)
                due = (Item(item.row, labels.labelled(item.span)) for item in due)
            for _, items in groupby(due, lambda item: item.span.root_id if destination.whole_turns else item.row):
                part = viewed(map(self._read, items), view)
                room -= size(part)
                if room < 0 and batch:
                    break
                batch.append(part)
        self.settled += self.outbox.drop_unreadable()
        return batch

    def _read(self, item: Item) -> Item:
        self._last_row_read = max(self._last_row_read, item.row)
        return item

    def _attempt(self, destination: Destination, items: Sequence[Item]) -> Result:
        if (early := self._last_request + destination.pace - time.monotonic()) > 0:
            time.sleep(early)
        self.outbox.begin_attempt(items, needs_flush=type(destination).flush is not Destination.flush)
        self._last_request = time.monotonic()
        result = _safely(lambda: destination.send([item.span for item in items]))
        with self.outbox.journal.write():
            self.outbox.end_attempt(items, result)
            if result.verdict is Verdict.DELIVERED:
                self._working()
                if destination.reads_back:  # but not for scores that may have been refused, and counted as lost
                    kept = [item for item in items if not (result.refused and item.span.kind is Kind.SCORE)]
                    self.read_back.unverified.add([item.row for item in kept])
                if result.refused:
                    self.outbox.note_error(replace(result, verdict=Verdict.REJECTED))
        if result.verdict is Verdict.DELIVERED:
            self.settled += len(items)
        self._resize(items, result)
        return result

    def _resize(self, items: Sequence[Item], result: Result) -> None:
        if result.verdict is Verdict.DELIVERED:
            self._most_bytes *= 1.1
        elif result.verdict is Verdict.TOO_LARGE and len(items) > 1:
            self._most_bytes = size(items) / 2
        elif result.verdict in _PASSING and result.retry_after is None and size(items) > _SLOW_LINK_BYTES:
            self._most_bytes = size(items) / 2  # over a slow link, a full batch would never meet the time-out

    def _drop(self, part: Part, result: Result) -> None:
        with self.outbox.journal.write():
            self.outbox.give_up(part, result.verdict.value)
            self.outbox.note_error(result)
        self.settled += len(part)
        log.warning("%s dropped %d span(s). %s", self.spec.name, len(part), result.cause)

    def _working(self) -> None:
        self._failures, self._not_before, self._held_until = 0, 0.0, 0.0
        if self.outbox.note_working():
            log.warning("Traces reach %s again. What was waiting is being sent.", self.spec.name)

    def _failed(self, result: Result) -> StepResult:
        timing = self.timing
        longest = timing.longest_blocked if result.verdict is Verdict.BLOCKED else timing.longest_back_off
        wait = min(longest, timing.first_back_off * 2 ** min(self._failures, 20)) * random.uniform(0.8, 1.0)
        hold = None if result.retry_after is None else min(result.retry_after, timing.longest_retry_after)
        self._failures += 1
        self._not_before, self._held_until = time.monotonic() + wait, time.monotonic() + (hold or 0)
        self._note_failing(result, hold)
        return StepResult.FAILING

    def _note_failing(self, result: Result, hold: float | None = None) -> None:
        with self.outbox.journal.write():  # exit stops waiting for us as soon as this is committed
            if self.outbox.note_failing(result, hold):
                words = "Traces do not reach %s, and are kept until they do. %s %s"
                log.warning(words, self.spec.name, result.cause, result.fix)


def _safely(attempt: Callable[[], Result]) -> Result:
    try:
        return attempt()
    except Exception:
        report("sending spans")
        return replace(_BUG, verdict=Verdict.IN_DOUBT)
