"""The worker's end of the pipes to its agent."""

from __future__ import annotations

import logging
import marshal
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from hermes_observability.agent import wire
from hermes_observability.agent.wire import Notice, WorkerReply
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.logs import append_to_logs

_LONGEST_LIFE_SECONDS = 58  # after its agent has ended; with the default `exit_wait_seconds`, a minute
_TERMINATE_SECONDS = 10  # after SIGTERM, for an agent that is being stopped too
_READ_BYTES = 1 << 16
_LEAST_PIPE_BYTES = 16_384 if os.name == "posix" else 4096  # a read of less shows that the pipe was not full
_BETWEEN_READS_SECONDS = 0.04  # a write costs the agent less when nobody is waiting to read it


class AgentConnection:
    """The worker's end of the pipe. A thread reads it, so that it stays empty however busy the worker is.

    What is read and not yet committed cannot grow past the limit of the agent's own queue.
    """

    def __init__(self) -> None:
        #: Each frame's number and body, oldest first.
        self.frames: deque[tuple[int, bytes]] = deque()
        #: Set when there is something to do at once.
        self.bell = threading.Event()
        #: How long the agent itself may still wait, after it has closed the pipe.
        self.exit_wait_seconds = 0.0
        self._ended = False
        self._stop_at = float("inf")
        self._parent, self._orphaned = os.getppid(), False
        self._buffer = bytearray()
        self._replying = threading.Lock()
        # Libraries and child processes must neither read our frames nor print among our replies.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)

    @property
    def ended(self) -> bool:
        """Whether the agent is gone, and all its frames have been read."""
        return self._ended

    @property
    def terminated(self) -> bool:
        """Whether the worker was told to stop, and has waited long enough for the end of the pipe."""
        return time.monotonic() > self._stop_at

    @property
    def hurried(self) -> bool:
        """Whether a kill may come at any moment."""
        return self._stop_at < float("inf")

    def read_hello(self) -> Arguments | None:
        while not self.frames:
            if not self._read():
                return None
        hello: Arguments = marshal.loads(self.frames.popleft()[1])[2]
        return hello

    def listen(self) -> None:
        threading.Thread(target=self._listen, name="hermes-observability-reader", daemon=True).start()

    def terminate(self) -> None:
        """For a signal handler, so it takes no lock."""
        self._stop_at = min(self._stop_at, time.monotonic() + _TERMINATE_SECONDS)

    def check_parent(self) -> None:
        """A child that the agent forked behind Python's back would keep the pipe open. Call it about once a second."""
        if self._orphaned and not self._ended:
            threading.Thread(target=self._end, daemon=True).start()
        self._orphaned = os.getppid() != self._parent

    def waiting_calls(self) -> int:
        return sum(marshal.loads(body)[0] not in set(Notice) for _, body in self.frames.copy())

    def reply(self, kind: WorkerReply, value: object = None) -> bool:
        """Whether the agent was still there to get it."""
        return self._write(wire.reply_line(kind, value))

    def share(self, name: str, value: object) -> None:
        """Give the agent a value that JSON can hold. It is then in `Supervisor.shared`, and in the next hello."""
        self.reply(WorkerReply.SHARED, [name, value])

    def say(self, text: str) -> None:
        self._write(f"{text}\n".encode(errors="replace"))

    def _write(self, line: bytes) -> bool:
        with self._replying, suppress(OSError):  # the agent is gone
            self._output.write(line)
            self._output.flush()
            return True
        return False

    def _listen(self) -> None:
        while count := self._read():
            if count < _LEAST_PIPE_BYTES and not self.bell.is_set():
                time.sleep(_BETWEEN_READS_SECONDS)
        self._end()

    def _end(self) -> None:
        self._ended = True
        self.bell.set()
        self.reply(WorkerReply.RECEIVED)
        time.sleep(_LONGEST_LIFE_SECONDS)
        time.sleep(self.exit_wait_seconds)
        os._exit(1)

    def _read(self) -> int:
        """How many bytes came; 0 at the end."""
        data = os.read(self._input, _READ_BYTES)
        self._buffer += data
        while len(self._buffer) >= wire.HEADER.size:
            length, number, urgent = wire.HEADER.unpack_from(self._buffer)
            if len(self._buffer) < (end := wire.HEADER.size + length):
                break
            self.frames.append((number, bytes(self._buffer[wire.HEADER.size : end])))
            del self._buffer[:end]
            if urgent or self.hurried:
                self.bell.set()
        return len(data)


class LogHandler(logging.Handler):
    """A handler that gives our messages to the agent for Hermes's log, or writes them there once the agent has left."""

    def __init__(self, agent: AgentConnection, home: Path) -> None:
        super().__init__()
        self._agent, self._home = agent, home

    def emit(self, record: logging.LogRecord) -> None:
        message = [record.name, record.levelno, self.format(record)]
        if not self._agent.ended and self._agent.reply(WorkerReply.LOG, message):
            return
        with suppress(ImportError):  # which may be the very failure that is being logged
            from hermes_observability.privacy.known import secret_values
            from hermes_observability.privacy.redaction import Redactor

            append_to_logs(self._home, record, Redactor(secret_values(os.environ)).redact(self.format(record))[0])
