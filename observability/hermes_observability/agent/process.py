"""One worker process and the pipes to it."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_observability.agent import wire
from hermes_observability.hermes.loading import hermes_folder

_SCRIPT = Path(__file__).parents[1] / "worker" / "start.py"
_WORKER = "hermes_observability.worker.main"
_PIPE_BYTES = 1 << 20  # the most that Linux allows without privileges
_LESS_MEMORY = {"MALLOC_ARENA_MAX": "1"}  # glibc would keep a heap for each of the worker's threads
_POSIX = sys.platform != "win32"


class WorkerProcess:
    """A running worker. Starting one raises OSError, or RuntimeError where the system has no thread to spare.

    A frame goes into the pipe at once if there is room, so that it outlives a kill of the agent. If not, a thread feeds
    it in later. On Windows a write to a pipe can block, so there the thread writes them all.
    """

    def __init__(self, home: Path) -> None:
        #: The last line that it printed, which is the cause if Python itself could not start.
        self.last_output = ""
        self.fed_at = 0.0
        self._unsent: deque[bytes | memoryview] = deque()
        self._closing = self._ended = False
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        # We keep the reading end open too, so that a write to a dead worker cannot raise SIGPIPE in the agent.
        self._reading, self._writing = os.pipe()
        try:
            _prepare(self._writing)
            threading.Thread(target=self._feed, name="hermes-observability-feeder", daemon=True).start()
        except BaseException:
            os.close(self._reading)
            os.close(self._writing)
            raise
        try:
            self._process = start_module(
                _WORKER, {"HERMES_HOME": str(home)}, stdin=self._reading, stderr=subprocess.STDOUT
            )
        except BaseException:
            self._end()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def unsent(self) -> int:
        """How many frames are not wholly in the pipe yet."""
        return len(self._unsent)

    def send(self, frame: bytes) -> None:
        """It never waits."""
        with self._lock:
            if self._ended:
                return
            try:
                self._unsent.append(frame)
                if _POSIX and len(self._unsent) == 1:
                    self._write()
                if self._unsent:
                    self._changed.notify()
            except BaseException:  # such as Ctrl-C. How much was written is not known, so a new worker gets it all.
                self._process.kill()
                raise

    def close_input(self) -> None:
        """Once all that was sent is in the pipe."""
        with self._lock:
            self._closing = True
            self._changed.notify()

    def replies(self) -> Iterator[tuple[wire.WorkerReply, Any]]:
        """Until the worker ends."""
        for line in self._process.stdout or ():
            if reply := wire.read_reply(line):
                yield reply
            elif line.strip():
                self.last_output = line.decode(errors="replace").strip()[:500]

    def reap(self) -> int:
        """End it if it still runs, and give its exit code."""
        with self._process:
            self._end()
            with suppress(subprocess.TimeoutExpired):
                return self._process.wait(5)
            self._process.kill()
        return self._process.returncode

    def forget(self) -> None:
        """In a forked child, which would keep the pipe from ending."""
        if self._writing >= 0:
            os.close(self._writing)
        self._writing, self._ended = -1, True

    def _end(self) -> None:
        with self._lock:
            self._ended = True
            self._changed.notify()
        os.close(self._reading)  # which fails a write that is waiting

    def _feed(self) -> None:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        with suppress(OSError):
            while self._await_frames():
                if sys.platform != "win32":
                    room = select.poll()
                    room.register(self._writing, select.POLLOUT)
                    room.poll()
                self._write()
        with self._lock:
            writing, self._writing, self._ended = self._writing, -1, True
        os.close(writing)

    def _await_frames(self) -> bool:
        with self._lock:
            self._changed.wait_for(lambda: self._unsent or self._closing or self._ended)
            return bool(self._unsent) and not self._ended

    def _write(self) -> None:
        """As much of the first frame as fits. While that frame is queued, no other thread writes."""
        frame = self._unsent[0]
        try:
            written = os.write(self._writing, frame)
        except BlockingIOError:
            return
        with self._lock:
            self.fed_at = time.monotonic()
            if written < len(frame):
                self._unsent[0] = memoryview(frame)[written:]
            else:
                self._unsent.popleft()


def _prepare(pipe: int) -> None:
    if _POSIX:
        os.set_blocking(pipe, False)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def start_module(module: str, env: Mapping[str, str], *, stdin: int, stderr: int) -> subprocess.Popen[bytes]:
    """A process that runs the module's `main`. It holds none of our output, and no signal to our group reaches it."""
    package = sys.modules[__name__.partition(".")[0]].__path__
    return subprocess.Popen(
        [sys.executable or "", "-P", _SCRIPT, module, *package],
        env=_LESS_MEMORY | os.environ.copy() | dict(env) | {"PYTHONPATH": os.pathsep.join(_import_path())},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _import_path() -> list[str]:
    """The agent's, to which Hermes's package manager adds. The current folder may be anybody's project."""
    folders = [Path(entry) for entry in sys.path.copy() if isinstance(entry, str)]
    foreign = set()
    with suppress(OSError):  # it has been deleted
        foreign = {Path.cwd()} - {hermes_folder()}
    return [str(folder) for folder in folders if folder.is_absolute() and folder not in foreign]
