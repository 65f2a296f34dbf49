"""Runs one replay in a child process."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import invalidate_caches, metadata
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import IO

from hermes_observability._util.install import RELAY_PACKAGES, install_command
from hermes_observability._util.terminal import one_line
from hermes_observability.model.destination import Destination, Result, Unavailable, Verdict
from hermes_observability.model.spans import Json
from hermes_observability.privacy.known import secret_values
from hermes_observability.privacy.redaction import Redactor
from hermes_observability.relay.child import FAILED
from hermes_observability.relay.json_lines import json_line

_NEEDED_TO_START = ("PATH", "SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Failed(Exception):
    """A replay or a write failed, with the result to report."""

    def __init__(self, verdict: Verdict, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.result = Result(verdict, cause, fix)


class Lines:
    """The lines of a result, each with its line end. They can be read more than once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return (line for line in self._file if not line.isspace())


class Relay:
    """The installed NeMo Relay, which this process never imports. Raises Unavailable if there is none that suits."""

    def __init__(self, seconds: float = 120) -> None:
        self._seconds, self.progress = seconds, 0
        self._install = f"Run: {install_command(RELAY_PACKAGES)}"
        invalidate_caches()  # it may have been installed since the last attempt
        spec = find_spec("nemo_relay")
        if spec is None or spec.origin is None:  # without an origin, it is only a folder of that name
            raise Unavailable("The package nemo-relay is not installed.", self._install)
        self._site = str(Path(spec.origin).absolute().parents[1])
        version = next((each.version for each in metadata.distributions(name="nemo-relay")), "of unknown version")
        if not (minor := re.match(r"0\.(\d+)", version)) or int(minor[1]) < 10:
            raise Unavailable(f"nemo-relay {version} is installed, but we need 0.10 or later, below 1.", self._install)

    def replay(
        self,
        job: Mapping[str, Json],
        calls: Iterable[Json],
        *,
        directory: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[bytes]:
        """The lines of a small result. Raises Failed."""
        with self.spooled(job, calls, directory=directory, env=env) as lines:
            return [line.rstrip() for line in lines]

    @contextmanager
    def spooled(
        self,
        job: Mapping[str, Json],
        calls: Iterable[Json],
        *,
        directory: Path | None = None,
        env: Mapping[str, str] | None = None,
        spool: Path | None = None,
    ) -> Iterator[Lines]:
        """The result, which waits in a nameless file in the folder `spool`, not in memory. Raises Failed."""
        with ExitStack() as stack:
            try:
                request, answer = (stack.enter_context(tempfile.TemporaryFile(dir=spool)) for _ in range(2))
                request.writelines(piece for value in chain([job], calls, [None]) for piece in json_line(value))
                request.seek(0)
            except OSError as error:
                raise self._failure("disk", str(error.strerror), {}) from None
            with self._start(directory, env or {}, request, answer) as child:
                try:
                    self._wait(child, answer)
                finally:
                    child.kill()
            if child.returncode == FAILED:
                stage, said = json.loads(next(iter(Lines(answer))))
                raise self._failure(stage, said, env or {})
            if child.returncode:
                cause = f"Relay's process ended with code {child.returncode} before it answered."
                fix = "Check the machine's free memory, and any endpoint in plugins.toml."
                raise Failed(Verdict.RETRY, cause, f"It gets {self._seconds:.0f} s for each step. {fix}")
            yield Lines(answer)

    def _wait(self, child: subprocess.Popen[bytes], answer: IO[bytes]) -> None:
        """Until it ends, or has written nothing for too long."""
        size, deadline = 0, time.monotonic() + self._seconds
        while child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
            if (now := os.fstat(answer.fileno()).st_size) != size:
                size, deadline = now, time.monotonic() + self._seconds
                self.progress += 1

    def _start(
        self, directory: Path | None, env: Mapping[str, str], request: IO[bytes], answer: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        script = Path(__file__).with_name("child.py")
        # -P and -S: no module comes from the working directory, and no start-up file of a package runs.
        command = [sys.executable, "-P", "-S", str(script), self._site, str(os.getpid()), str(self._seconds + 5)]
        try:
            return subprocess.Popen(
                command,
                stdin=request,
                stdout=answer,
                stderr=subprocess.DEVNULL,
                cwd=directory,
                env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ} | dict(env),
                start_new_session=True,  # Ctrl-C is for Hermes
                creationflags=_NO_WINDOW,
            )
        except OSError as error:
            cause = f"Relay's process cannot start: {error.strerror}: {error.filename or sys.executable}."
            raise Failed(Verdict.BLOCKED, cause, "Check that path, and the limits on processes and memory.") from None

    def _failure(self, stage: str, said: str, env: Mapping[str, str]) -> Failed:
        said = one_line(Redactor(secret_values(env), ()).redact(said)[0], 300).rstrip(".")
        if stage == "spans":
            return Failed(Verdict.REJECTED, f"Relay refused a value in a turn ({said}).", "Please report this.")
        if stage == "disk":
            fix = "Check the free space in Hermes's home and in the temporary folder."
            return Failed(Verdict.BLOCKED, f"Relay's output cannot be written: {said}.", fix)
        if stage == "configuration":
            return Failed(Verdict.BLOCKED, f"Relay refuses plugins.toml: {said}.", "Fix the file.")
        if stage == "delivery":
            return Failed(Verdict.RETRY, f"Relay reports: {said}.", "Check that exporter in plugins.toml.")
        return Failed(Verdict.BLOCKED, f"The installed nemo-relay does not work for us: {said}.", self._install)


class RelayDestination(Destination):
    """A destination that replays whole turns into Relay."""

    whole_turns = True
    _relay: Relay

    @property
    def progress(self) -> int:  # type: ignore[override]
        return self._relay.progress
