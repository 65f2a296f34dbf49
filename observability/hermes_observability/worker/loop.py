"""The worker's main thread: frames into the journal, a commit at a time, until the agent ends or has no more work."""

from __future__ import annotations

import marshal
import time
from collections import Counter
from pathlib import Path

from hermes_observability._util.guard import guarded, log, report
from hermes_observability.agent.wire import Notice, Requests, WorkerReply
from hermes_observability.hermes import price_lists
from hermes_observability.hermes.hooks import Arguments, strip
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.folder import clear_worker_failure, note_lost
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.processes import AgentProcess
from hermes_observability.journal.recovery import recover
from hermes_observability.model.spans import Kind
from hermes_observability.worker.budgets import Budgets
from hermes_observability.worker.connection import AgentConnection
from hermes_observability.worker.delivery.pool import Pool
from hermes_observability.worker.receipts import Receipts
from hermes_observability.worker.recording.recorder import Recorder
from hermes_observability.worker.upkeep import Upkeep

GATHER_SECONDS = 1.0  # how long a call waits for others. Only a kill of both processes can lose that.
IDLE_SECONDS = 600.0
DELIVERY_SECONDS = 30.0  # after the agent has ended
RECORDING_SECONDS = 45.0  # likewise. What is left then is counted, before the worker's minute is up.
_CALLS_A_COMMIT = 500
_TICK_SECONDS = 2.0
_LOCKED_SECONDS = 5.0  # how long a locked journal is waited for, after the agent has ended
_MEMORY = "recorder"


class Loop:
    """The worker's main loop, which records one agent's hook calls and keeps delivery and upkeep running."""

    def __init__(self, agent: AgentConnection, hello: Arguments, lock: FileLock) -> None:
        self._agent = agent
        price_lists.use(hello["price_lists"])
        self._process = AgentProcess(*hello["agent"])._replace(lock=lock)
        memory = hello["shared"].get(_MEMORY)
        self._recorder = Recorder(Path(hello["home"]), hello["env"], hello["details"], self._process, memory)
        self._requests, self._receipts = Requests(), Receipts()
        self._budgets = Budgets(agent)
        self._pool = Pool(self._recorder.profile, agent.bell.set)
        self._upkeep = Upkeep(self._recorder.profile, self._pool.wake)
        self._assigned: object = None  # the outboxes that the pool has been given
        self._trouble: str | None = None  # why the last commit failed
        self._flush_due = self._send_due = False
        self._left_ns = 0  # when the agent said that it was leaving; 0 if it was killed
        self._active_at = self._ticked_at = time.monotonic()
        self._sent_at = 0.0

    def run(self) -> None:
        while not (self._agent.ended or self._agent.terminated or self._is_idle()):
            self._step()
            if self._trouble or not self._agent.frames:
                self._agent.bell.wait(GATHER_SECONDS)
                self._agent.bell.clear()
                self._agent.check_parent()
        if self._agent.ended:
            self._finish()
        else:
            self._agent.reply(WorkerReply.STARTED, False)  # what comes later, the agent must give to a new worker
            if self._commit(final=True):
                self._agent.share(_MEMORY, self._recorder.memory())
        self._recorder.close()
        if self._assigned is not None:
            self._upkeep.finish()  # after a whole round, or a home with only short runs would never be pruned
            seconds = max(DELIVERY_SECONDS, self._agent.exit_wait_seconds)
            deadline = time.monotonic() + (seconds if self._agent.ended else _TICK_SECONDS)
            self._upkeep.caught_up.wait((deadline - time.monotonic()) / 2)
            self._pool.finish(deadline)
            self._upkeep.done.wait(deadline - time.monotonic())
            self._upkeep.stop()

    def _step(self) -> None:
        # While the journal cannot be written, calls stay unread, and the agent's queue sets the limit.
        took = not self._recorder.pending and self._take()
        ticked = self._tick()
        if took or ticked or self._trouble:
            self._commit()
        if not (self._trouble or self._agent.ended):  # then the last commit comes first
            self._tell_senders()

    def _take(self) -> bool:
        count = min(len(self._agent.frames), _CALLS_A_COMMIT)
        for _ in range(count):
            number, body = self._agent.frames.popleft()
            hook, at, arguments = marshal.loads(body)
            self._flush_due |= hook == "on_session_finalize"
            self._receipts.note(number, hook, self._handle(number, hook, at, arguments))
            self._active_at = time.monotonic()
        return count > 0

    def _handle(self, number: int, hook: str, at: int, arguments: Arguments) -> str | None:
        """The root id of the turn that the frame belongs to."""
        match hook:
            case Notice.PRICE_LISTS:
                price_lists.use(arguments)
            case Notice.LOSSES:
                self._recorder.losses.update(arguments)
            case Notice.LEAVING:
                self._left_ns = at
            case Notice.WAKE:
                self._send_due, self._sent_at = True, 0.0
            case _:
                self._left_ns = self._left_ns and max(self._left_ns, at)
                if not self._requests.restore(number, hook, arguments):
                    strip(arguments)
                    self._recorder.losses["content_pressure"] += 1
                return self._recorder.handle(hook, at, arguments)
        return None

    def _tick(self) -> bool:
        """Close the turns that have gone quiet, and follow the settings. Whether there may be something to commit."""
        now, recorder = time.monotonic(), self._recorder
        if now - self._ticked_at < _TICK_SECONDS or self._agent.frames or recorder.pending:
            return False
        self._ticked_at = now
        if recorder.idle and not recorder.profile.outdated:
            return False
        with guarded("closing quiet turns"):
            recorder.tick(time.time_ns())
        if now - self._active_at > IDLE_SECONDS:
            recorder.let_go()
        return True

    def _is_idle(self) -> bool:
        if time.monotonic() - self._active_at < IDLE_SECONDS or self._agent.frames or self._trouble:
            return False
        return self._recorder.idle and not self._pool.has_work()

    def _commit(self, *, final: bool = False) -> bool:
        try:
            spans = self._recorder.commit(final=final)
        except JournalError as error:
            if error.reason not in (self._trouble, "corrupt"):
                log.warning("%s Until then, traces are held in memory as far as there is room.", error)
            self._trouble = error.reason
            return False
        except Exception:
            report("writing to the journal")
            self._trouble = "fault"
            return False
        if self._trouble not in (None, "corrupt"):
            log.warning("The trace journal can be written again.")
        self._trouble = None
        if self._assigned is not self._recorder.outboxes:
            clear_worker_failure(self._recorder.journal.directory)
            self._agent.share(_MEMORY, self._recorder.memory())
        if receipt := self._receipts.take(self._recorder.open_turns(), final=final):
            self._agent.reply(WorkerReply.COMMITTED, receipt)
            if receipt.settled and not self._recorder.busy:
                self._requests.forget(set(receipt.settled))
        with guarded("following the budget"):
            self._budgets.follow(self._recorder.profile, self._recorder.journal, self._recorder.open_turns())
        self._send_due |= any(span.end_ns and span.kind in (Kind.TURN, Kind.SUBAGENT) for span in spans)
        return True

    def _tell_senders(self) -> None:
        """A turn is sent when it ends. Turns that end within a second of the last go together."""
        recorder = self._recorder
        if recorder.opening and self._assigned is not recorder.outboxes:
            if self._assigned is None:
                self._upkeep.start()
            self._assigned, self._upkeep.profile = recorder.outboxes, recorder.profile
            with guarded("starting delivery"):
                self._pool.assign(recorder.profile, recorder.opening, recorder.outboxes)
        if self._flush_due:
            self._flush_due = False
            self._pool.flush()
        elif self._send_due and time.monotonic() - self._sent_at >= GATHER_SECONDS:
            self._send_due, self._sent_at = False, time.monotonic()
            self._pool.wake()

    def _finish(self) -> None:
        """The agent has ended: record all that it sent, close its turns, and count what cannot be written."""
        recorder, saved, deadline = self._recorder, True, time.monotonic() + RECORDING_SECONDS
        while saved and self._agent.frames:
            self._take()
            saved = not self._agent.frames or (self._commit_patiently(final=False) and time.monotonic() < deadline)
        if saved and self._left_ns:
            recorder.close_turns(self._left_ns)
        if saved and self._commit_patiently(final=True):
            if not self._left_ns:
                with guarded("closing the turns of a killed agent"):
                    recover(recorder.journal, died=self._process.id)
        else:
            unwritten = len({span.span_id for span in recorder.pending})
            lost = recorder.losses + Counter(events_dropped=self._agent.waiting_calls(), unwritten=unwritten)
            note_lost(recorder.journal.directory, lost)
        recorder.close()
        self._agent.exit_wait_seconds = recorder.profile.settings.exit_wait_seconds
        self._agent.reply(WorkerReply.FINISHED, self._agent.exit_wait_seconds)
        if not self._trouble:
            self._tell_senders()

    def _commit_patiently(self, *, final: bool) -> bool:
        """The first write to a corrupt journal only sets it aside, and another program's lock may pass."""
        deadline = time.monotonic() + _LOCKED_SECONDS
        while not self._commit(final=final):
            if self._trouble not in ("corrupt", "locked") or time.monotonic() > deadline:
                return False
        return True
