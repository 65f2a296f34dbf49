"""One Hermes home in one process: the queue of hook calls, and the writer's thread that empties it.

This module is imported on the agent's thread. All that is slow to import or to start is left to the writer's.
"""

from __future__ import annotations

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hermes_observability._util import forks
from hermes_observability._util.guard import guarded, log, report
from hermes_observability.worker.recording.event_queue import Call, EventQueue

if TYPE_CHECKING:
    from hermes_observability.worker.delivery.pool import WorkerPool
    from hermes_observability.worker.recording.recorder import Recorder

POLL_SECONDS = 0.05  # how long a call waits for others. With the commit, this is what a kill can lose.
DISK_SECONDS = 2.0  # exit waits this long for the journal, even where `exit_wait_seconds` is lower
_CALLS_A_COMMIT = 200
_TICK_SECONDS = 2.0
_LET_GO_SECONDS = 600
_LONGEST_RESTART_SECONDS = 30
_RESTARTS_AT_EXIT = 2


class Runtime:
    """Records and delivers the turns of one home. The first thing that it saves at exit is the spans themselves."""

    def __init__(self, home: Path, scope: Mapping[str, str] | None, details: Mapping[str, Any]) -> None:
        self.queue = EventQueue()
        self.started = self.stopping = False
        self._arguments = home, scope, details
        self._recorder: Recorder | None = None
        self._pool: WorkerPool | None = None
        self._assigned: object = None
        self._batch: deque[Call] = deque()  # taken from the queue, and not yet read
        self._handled = self._taken = self._committed = 0
        self._failures = 0  # of the thread, since its last commit
        self._finalized = False
        self._trouble: str | None = None
        self._progress = threading.Condition()
        self._stopped = threading.Event()
        self._accounting = threading.Lock()
        self._saved = False
        self._exit_began = math.inf
        self._notes: list[Path] | None = None
        self._starting = threading.Lock()
        self.start()

    def start(self) -> None:
        """Start the writer's thread. Where the system has none to spare, the calls wait for the next try."""
        if self._starting.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="hermes-observability-writer", daemon=True).start()
            except RuntimeError as error:
                if self._trouble != "no_thread":
                    log.warning("Traces wait in memory, as their writer could not be started: %s", error)
                self._trouble = "no_thread"
                self._starting.release()
            else:
                self.started = True

    def flush(self, timeout: float) -> bool:
        """Wait until all that is queued now is in the journal."""
        target = self.queue.accepted
        self.queue.ring()
        with self._progress:
            return self._progress.wait_for(lambda: self._committed >= target, timeout)

    def ship_now(self) -> None:
        if self._pool:
            self._pool.wake()

    def begin_exit(self) -> None:
        began = time.monotonic()
        self._exit_began = began
        self.stopping = True
        self.start()
        self.queue.ring()

    def await_disk(self, began: float) -> None:
        while self.started and (left := began + self._disk_seconds() - time.monotonic()) > 0:
            if self._stopped.wait(left):
                return
        self._note_losses()

    def await_delivery(self, began: float) -> None:
        if self._pool and self._recorder:
            self._pool.finish(began + self._recorder.profile.settings.exit_wait_seconds)

    def _disk_seconds(self) -> float:
        return max(DISK_SECONDS, self._recorder.profile.settings.exit_wait_seconds if self._recorder else 0)

    def _run(self) -> None:
        """Whatever ends the work, it is taken up again with the open turns and the queue as they were."""
        tries_at_exit = 0
        try:
            while not self._work() and (tries_at_exit := tries_at_exit + self.stopping) <= _RESTARTS_AT_EXIT:
                if not self.stopping:
                    self.queue.wait(
                        min(POLL_SECONDS * 2 ** min(self._failures, 20), _LONGEST_RESTART_SECONDS), for_calls=False
                    )
            self._note_losses()
        finally:
            self._stopped.set()

    def _work(self) -> bool:
        """Whether it ran until exit."""
        try:
            if self._recorder is None:
                with forks.imports.busy:
                    from hermes_observability.worker.recording.recorder import Recorder

                    self._recorder = Recorder(*self._arguments)
            self._serve(self._recorder)
            self._wind_up(self._recorder)
        except BaseException:  # a library may raise SystemExit, which ends a thread without a word
            self._failures += 1
            self._handled = self._taken - len(self._batch)
            if self._failures == 1:
                report("recording")
                self._leave_note(Counter(writer_failed=1))
            return False
        return True

    def _serve(self, recorder: Recorder) -> None:
        active = ticked = time.monotonic()
        while not self.stopping:
            # While the journal cannot be written, calls stay in the queue, which has a limit.
            took = bool(self.queue or self._batch) and not recorder.pending and self._take(recorder)
            now = time.monotonic()
            if ticking := now - ticked >= _TICK_SECONDS and not self.queue and not recorder.pending:
                ticked = now
                with guarded("closing quiet turns"):
                    recorder.tick(time.time_ns())
                if now - active > _LET_GO_SECONDS:
                    recorder.let_go()
            active = now if took else active
            if (took or ticking or recorder.pending or self._trouble) and not self._commit(recorder):
                self.queue.wait(0.5, for_calls=False)
            elif len(self.queue) < _CALLS_A_COMMIT // 4 and not (self._batch or self.stopping):
                self.queue.wait(None if recorder.idle else _TICK_SECONDS, for_calls=True, gather=POLL_SECONDS)

    def _wind_up(self, recorder: Recorder) -> None:
        target = self.queue.accepted  # daemon threads may go on firing hooks
        while self._handled < target and self._take(recorder):
            if self._handled < target and not self._trouble:
                self._commit(recorder)
        recorder.close_turns(time.time_ns())
        # The first write to a corrupt journal only sets it aside.
        if self._commit(recorder, final=True) or (self._trouble == "corrupt" and self._commit(recorder, final=True)):
            self._mark_saved()
            self._start_delivery(recorder, turn_ended=False)
        recorder.close()

    def _take(self, recorder: Recorder) -> bool:
        if not self._batch:
            self._batch += self.queue.take(_CALLS_A_COMMIT)
            self._taken += len(self._batch)
        took = bool(self._batch)
        recorder.handle(self._calls())
        recorder.losses.update(self.queue.take_losses())
        return took

    def _calls(self) -> Iterator[Call]:
        """One at a time, so that a failure costs at most the call in hand."""
        while self._batch:
            self._finalized |= self._batch[0][0] == "on_session_finalize"
            yield self._batch.popleft()
            self._handled += 1

    def _commit(self, recorder: Recorder, *, final: bool = False) -> bool:
        from hermes_observability.journal.errors import JournalError

        try:
            spans = recorder.commit(final=final)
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
        self._trouble, self._failures = None, 0
        if not self.stopping:  # at exit nothing may compete with the last commit
            self._start_delivery(recorder, any(span.end_ns and span.kind in ("turn", "subagent") for span in spans))
        with self._progress:
            self._committed = self._handled
            self._progress.notify_all()
        return True

    def _start_delivery(self, recorder: Recorder, turn_ended: bool) -> None:
        with guarded("starting delivery"):
            self._tell_pool(recorder, turn_ended)

    def _tell_pool(self, recorder: Recorder, turn_ended: bool) -> None:
        if self._pool is None:
            with forks.imports.busy:
                from hermes_observability.worker.delivery.pool import WorkerPool
            self._pool = WorkerPool(self.queue.ring)
        if self._assigned is not recorder.outboxes:
            self._assigned = recorder.outboxes
            self._pool.assign(recorder.profile, recorder.opening, recorder.outboxes)
        if self._finalized:
            self._finalized = False
            self._pool.flush()
        elif turn_ended and not self.stopping:
            self._pool.wake()

    def _mark_saved(self) -> None:
        """The last commit can come after exit has stopped waiting for it, and yet before the process ends."""
        with self._accounting:
            self._saved = True
            for note in self._notes or ():
                note.unlink(missing_ok=True)

    def _note_losses(self) -> None:
        """Count what is still in memory as the process ends."""
        with self._accounting:
            if self._saved or self._notes is not None:
                return
            losses = Counter(events_dropped=self.queue.accepted - self._handled) + self.queue.take_losses()
            if recorder := self._recorder:
                losses += recorder.losses.copy() + Counter(unwritten=len({span.span_id for span in recorder.pending}))
            if losses:
                log.warning("The trace journal could not be written before exit. Lost: %s.", dict(losses))
            self._notes = self._leave_note(losses)

    def _leave_note(self, losses: Counter[str]) -> list[Path]:
        try:
            from hermes_observability.journal.database import data_directory
            from hermes_observability.journal.losses import leave_note

            return leave_note(data_directory(self._arguments[0]), losses)
        except (OSError, ImportError) as error:
            log.warning("The loss of traces could not be counted: %s", error)
            return []
