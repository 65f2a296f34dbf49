"""Keeps a worker running for one Hermes home while there is work for it, and hands over to it at exit."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any

from hermes_observability._util.guard import guarded, log, log_as
from hermes_observability.agent import wire
from hermes_observability.agent.process import WorkerProcess
from hermes_observability.agent.queue import Queue
from hermes_observability.agent.wire import Notice, WorkerReply
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.price_lists import fetched_lists, lists_stamp
from hermes_observability.journal import folder
from hermes_observability.journal.locks import FileLock

_LONGEST_RESTART_SECONDS = 30
_SILENCE_SECONDS = 2.0  # exit gives up on a worker that takes nothing in for this long
_START_SECONDS = 10.0  # or this long, on one that has yet to start: on a busy machine Python itself takes seconds
_LONGEST_EXIT_SECONDS = 30.0
_PRICED = ("post_api_request", "post_auxiliary_call", "api_request_error", "on_session_end")


class Handover(IntEnum):
    """How far the last spans must have come before the agent may exit."""

    PIPE = 0
    JOURNAL = 1
    DELIVERY = 2


class Supervisor:
    """The agent's end of one home's pipe. It starts a worker whenever there is none. Any thread may call it."""

    def __init__(self, home: Path, env: Mapping[str, str], details: Mapping[str, Any]) -> None:
        #: What the worker has told the agent, by name. Reading it never waits.
        self.shared: dict[str, Any] = {}
        self.home, self._directory = home, folder.data_directory(home)
        self._identity = os.urandom(8).hex(), os.getpid(), time.time_ns()
        self._env, self._details = dict(env), dict(details)
        self._lists: object = None
        self._queue = Queue()
        self._changed = threading.Condition()  # re-entrant: a signal handler can fire a hook in the middle of another
        self._alive: FileLock | None = None
        self._worker: WorkerProcess | None = None
        self._heard: dict[WorkerReply, Any] = {}  # from the present worker
        self._supervising = self._stopping = self._left = False
        self._failures = 0  # of workers in a row

    @property
    def idle(self) -> bool:
        """Whether its worker has ended for lack of work."""
        return not (self._supervising or self._queue.frames)

    @property
    def worker_pid(self) -> int | None:
        return worker.pid if (worker := self._worker) else None

    def put(self, hook: str, at: int, arguments: Arguments) -> None:
        with self._changed:
            if self._stopping:
                return
            self._env = arguments.get("_env", self._env)
            if hook in _PRICED and (stamp := lists_stamp()) != self._lists:
                self._lists = stamp
                self._send(self._queue.add_notice(Notice.PRICE_LISTS, fetched_lists()))
            if frame := self._queue.add_call(hook, at, arguments):
                self._send(frame)

    def notify(self, notice: Notice) -> None:
        with self._changed:
            if not self._stopping:
                self._send_losses()
                self._send(self._queue.add_notice(notice, {}))

    def flush(self, timeout: float) -> bool:
        """Wait until all that is queued now is in the journal."""
        with self._changed:
            if self._queue.waiting:
                self.notify(Notice.WAKE)
            target = self._queue.waiting
            return self._changed.wait_for(lambda: self._queue.committed >= target, timeout)

    def begin_exit(self) -> None:
        with self._changed:
            if not self.idle:
                self.notify(Notice.LEAVING)
            self._stopping = True
            if self._worker:
                self._worker.close_input()
            self._changed.notify_all()

    def await_exit(self, began: float, handover: Handover) -> None:
        """Wait for the handover, while the worker shows that it is alive, and count what it will never get."""
        with self._changed:
            while self._supervising and not self._handed_over(handover) and self._worth_waiting(began):
                self._changed.wait(0.01)
            if handover is Handover.DELIVERY and WorkerReply.FINISHED in self._heard:
                self._changed.wait_for(lambda: not self._supervising, self._delivery_seconds(began))
            self._count_losses(handover)
            self._left = True
            if self._alive:
                self._alive.close()

    def forget(self) -> None:
        """In a forked child."""
        if self._worker:
            self._worker.forget()

    def _send(self, frame: bytes) -> None:
        if self._worker:
            self._worker.send(frame)
        elif not self._supervising:
            try:
                threading.Thread(target=self._supervise, name="hermes-observability-supervisor", daemon=True).start()
            except RuntimeError as error:  # the next call tries again
                self._failed(f"No thread could be started for it: {error}.")
            else:
                self._supervising = True

    def _send_losses(self) -> None:
        if self._queue.losses:
            losses, self._queue.losses = dict(self._queue.losses), Counter()
            self._send(self._queue.add_notice(Notice.LOSSES, losses))

    def _supervise(self) -> None:
        self._alive = self._alive or folder.hold(self._directory, "agent", self._identity[0])
        again = True
        while again:
            last_try, cause = self._stopping, "The plugin failed. Hermes's log has the details."
            with guarded("running its worker"):
                cause = self._run_worker()
            if failed := cause and not self._left:
                self._failed(cause)
            with self._changed:
                if failed:
                    pause = 0 if self._failures == 1 else min(0.1 * 2**self._failures, _LONGEST_RESTART_SECONDS)
                    self._changed.wait_for(lambda: self._stopping, pause)
                done = WorkerReply.FINISHED in self._heard or last_try or self._left
                again = self._supervising = bool(self._queue.frames) and not done
                self._changed.notify_all()

    def _run_worker(self) -> str:
        """Until it ends. The cause if it failed, or else ""."""
        self._heard = {}
        try:
            worker = WorkerProcess(self.home)
        except (OSError, RuntimeError, ValueError) as error:
            return f"It could not be started: {error}."
        try:
            with self._changed:
                self._worker = worker
                for frame in (self._hello(), *self._queue.replay()):
                    worker.send(frame)
                if self._stopping:
                    worker.close_input()
            for kind, value in worker.replies():
                self._hear(kind, value)
        finally:
            with self._changed:
                self._worker = None
            code = worker.reap()
        if not code and WorkerReply.STARTED in self._heard:
            return ""
        ending = f"It was killed by signal {-code}." if code < 0 else f"It ended with code {code}."
        return f"{ending} {worker.last_output}".strip()

    def _hello(self) -> bytes:
        self._lists = lists_stamp()
        hello = {"home": str(self.home), "agent": self._identity, "env": self._env, "details": self._details}
        return wire.frame(0, Notice.HELLO, 0, hello | {"price_lists": fetched_lists(), "shared": self.shared})

    def _hear(self, kind: WorkerReply, value: Any) -> None:
        if kind is WorkerReply.LOG:
            log_as(*value)
            return
        with self._changed:
            self._heard[kind] = value
            if kind is WorkerReply.SHARED:
                self.shared[value[0]] = value[1]
            elif kind is WorkerReply.COMMITTED:
                self._failures = 0 if value[0] > self._queue.committed else self._failures
                self._queue.acknowledge(*value)
                if not self._stopping:
                    self._send_losses()
            self._changed.notify_all()

    def _failed(self, cause: str) -> None:
        if not self._failures:
            log.warning("The worker that records traces failed. %s They wait in memory for the next one.", cause)
        self._failures = min(self._failures + 1, 20)
        if self._queue.frames:
            folder.note_worker_failure(self._directory, cause)

    def _handed_over(self, handover: Handover) -> bool:
        if WorkerReply.FINISHED in self._heard:
            return True
        trusted = handover is Handover.PIPE and bool(self._heard.get(WorkerReply.STARTED)) and not self._failures
        return trusted and self._worker is not None and not self._worker.unsent

    def _worth_waiting(self, began: float) -> bool:
        now, sign_of_life = time.monotonic(), max(began, self._worker.fed_at if self._worker else 0)
        patience = _SILENCE_SECONDS if self._heard.get(WorkerReply.STARTED) else _START_SECONDS
        alive = WorkerReply.RECEIVED in self._heard or now - sign_of_life < patience
        return alive and now - began < _LONGEST_EXIT_SECONDS

    def _delivery_seconds(self, began: float) -> float:
        return max(0.0, began + float(self._heard[WorkerReply.FINISHED]) - time.monotonic())

    def _count_losses(self, handover: Handover) -> None:
        if WorkerReply.FINISHED in self._heard:
            return  # the worker has counted its own
        outlives_us = self._worker if handover is Handover.PIPE else None
        calls = self._queue.waiting_calls(outlives_us.unsent if outlives_us else None)
        if calls or self._queue.losses:
            folder.note_lost(self._directory, Counter(events_dropped=calls) + self._queue.losses)
