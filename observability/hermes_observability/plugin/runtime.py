"""One Hermes home in one process: the inbox, and the writer's thread that empties it.

This module is imported on the agent's thread. All that is slow to import or to start is left to the writer's.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hermes_observability._util import forks, gil_yield
from hermes_observability._util.guard import guarded, log, report
from hermes_observability.recording.event_queue import EventQueue

if TYPE_CHECKING:
    from hermes_observability.delivery.pool import WorkerPool
    from hermes_observability.recording.recorder import Recorder

POLL_SECONDS = 0.05  # with the commit, this is what a kill can lose
DISK_SECONDS = 2.0  # the longest wait for the journal at exit, whatever `exit_wait_seconds` says
_CALLS_A_COMMIT = 200
_AWAKE_SECONDS = 0.5
_AWAKE_IN_A_TURN_SECONDS = 60
_LET_GO_SECONDS = 600


class Runtime:
    def __init__(self, home: Path, scope: Mapping[str, str] | None, details: Mapping[str, Any]) -> None:
        self.inbox = EventQueue()
        self.stopping = False
        self._arguments = home, scope, details
        self._recorder: Recorder | None = None
        self._crew: WorkerPool | None = None
        self._assigned: object = None
        self._taken = self._committed = 0
        self._finalized = False
        self._trouble: str | None = None
        self._progress = threading.Condition()
        self._stopped = threading.Event()
        self._loss_noted = threading.Lock()
        threading.Thread(target=self._run, name="hermes-observability-writer", daemon=True).start()

    def flush(self, timeout: float) -> bool:
        """Wait until all that is queued now is in the journal."""
        target = self.inbox.accepted
        self.inbox.ring()
        with self._progress:
            return self._progress.wait_for(lambda: self._committed >= target, timeout)

    def ship_now(self) -> None:
        if self._crew:
            self._crew.wake()

    def begin_exit(self) -> None:
        self.stopping = True
        self.inbox.ring()

    def await_disk(self, began: float) -> None:
        if not self._stopped.wait(max(0, began + DISK_SECONDS - time.monotonic())):
            self._note_losses()

    def await_delivery(self, began: float) -> None:
        if self._crew and self._recorder:
            self._crew.finish(began + self._recorder.profile.settings.exit_wait_seconds)

    def _run(self) -> None:
        try:
            with forks.imports.busy:
                from hermes_observability.delivery.pool import WorkerPool
                from hermes_observability.recording.recorder import Recorder

                self._recorder, self._crew = Recorder(*self._arguments), WorkerPool()
            gil_yield.give_way(urgent=True)
            self._serve(self._recorder)
            gil_yield.press_on()
            self._wind_up(self._recorder)
        except Exception:
            report("recording")
        finally:
            self._stopped.set()

    def _serve(self, recorder: Recorder) -> None:
        active = ticked = time.monotonic()
        while not self.stopping:
            # While the journal cannot be written, calls stay in the inbox, which has a limit.
            next_look = time.monotonic() + POLL_SECONDS
            took = bool(self.inbox) and not recorder.pending and self._take(recorder)
            now = time.monotonic()
            if ticking := now - ticked >= 1 and not self.inbox and not recorder.pending:
                ticked = now
                with guarded("closing quiet turns"):
                    recorder.tick(time.time_ns())
                if now - active > _LET_GO_SECONDS:
                    recorder.let_go()
            active = now if took else active
            if (took or ticking or self._trouble) and not self._commit(recorder):
                self.inbox.wait(0.5, for_calls=False)
            elif len(self.inbox) < _CALLS_A_COMMIT // 4 and (left := next_look - time.monotonic()) > 0:
                awake = now - active < (_AWAKE_IN_A_TURN_SECONDS if recorder.busy else _AWAKE_SECONDS)
                self.inbox.wait(left if awake else 1, for_calls=not awake)

    def _wind_up(self, recorder: Recorder) -> None:
        target = self.inbox.accepted  # daemon threads may go on firing hooks
        while self._taken < target and self._take(recorder):
            if self._taken < target and not self._trouble:
                self._commit(recorder)
        recorder.close_turns(time.time_ns())
        # The first write to a corrupt journal only sets it aside.
        if not (
            self._commit(recorder, final=True) or (self._trouble == "corrupt" and self._commit(recorder, final=True))
        ):
            self._note_losses()
        recorder.close()

    def _take(self, recorder: Recorder) -> bool:
        calls = self.inbox.take(_CALLS_A_COMMIT)
        self._taken += len(calls)
        self._finalized |= any(hook == "on_session_finalize" for hook, _, _ in calls)
        recorder.handle(calls)
        recorder.losses.update(self.inbox.take_losses())
        return bool(calls)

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
        self._trouble = None
        with guarded("starting delivery"):
            self._tell_crew(recorder, any(span.end_ns and span.kind in ("turn", "subagent") for span in spans))
        with self._progress:
            self._committed = self._taken
            self._progress.notify_all()
        return True

    def _tell_crew(self, recorder: Recorder, turn_ended: bool) -> None:
        assert self._crew is not None
        if self._assigned is not recorder.outboxes:
            self._assigned = recorder.outboxes
            self._crew.assign(recorder.profile, recorder.opening, recorder.outboxes)
        if self._finalized:
            self._finalized = False
            self._crew.flush()
        elif turn_ended and not self.stopping:
            self._crew.wake()

    def _note_losses(self) -> None:
        """What is still in memory when the process ends."""
        if not self._loss_noted.acquire(blocking=False):
            return
        from hermes_observability.journal.database import data_directory
        from hermes_observability.journal.losses import leave_note

        losses = Counter(events_dropped=len(self.inbox)) + self.inbox.take_losses()
        if recorder := self._recorder:
            losses += recorder.losses + Counter(unwritten=len({span.span_id for span in recorder.pending}))
        if losses:
            log.warning("The trace journal could not be written before exit. Lost: %s.", dict(losses))
            try:
                leave_note(data_directory(self._arguments[0]), losses)
            except OSError as error:
                log.warning("That loss could not be noted either: %s", error)
