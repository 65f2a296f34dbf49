"""The journal's folder, and the files in it by which an agent, its worker and readers know of each other.

For each agent process there are three locks. The agent holds `agent-ID` while it lives. Its worker holds `process-ID`
until all is recorded, and `worker-ID` until it ends. This module opens no database, so the agent can import it.
"""

from __future__ import annotations

import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from hermes_observability._util.file_permissions import make_file, make_folder
from hermes_observability._util.guard import log
from hermes_observability.journal.locks import FileLock

Holder = Literal["agent", "process", "worker"]

_WORKER_FAILURE, _BUDGET_FAILURE = "worker-failure.txt", "budget-failure.txt"


def data_directory(home: Path) -> Path:
    return home / "plugin-data" / "hermes-observability"


def lock_path(directory: Path, holder: Holder, process: str) -> Path:
    return directory / "locks" / f"{holder}-{process}"


def hold(directory: Path, holder: Holder, process: str) -> FileLock:
    """Take that lock, if the folder can be written. If it cannot, the journal's own error will say so."""
    lock = FileLock(lock_path(directory, holder, process))
    with suppress(OSError):
        make_folder(directory)
        lock.acquire(timeout=1)  # `is_held` takes it for an instant
    return lock


def is_held(directory: Path, holder: Holder, process: str) -> bool:
    with closing(FileLock(lock_path(directory, holder, process))) as lock:
        return lock.path.exists() and not lock.acquire()


def wait_for_workers(directory: Path, seconds: float = 20, *, until_sent: bool = False) -> bool:
    """Wait until the workers of agents that have ended have recorded all, or have ended too. False after `seconds`."""
    deadline = time.monotonic() + seconds
    with suppress(OSError):  # a reader who may not open the locks cannot wait
        for path in (directory / "locks").glob("agent-*"):
            process = path.name.removeprefix("agent-")
            while not is_held(directory, "agent", process) and (
                is_held(directory, "worker" if until_sent else "process", process)
            ):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.01)
    return True


def note_lost(directory: Path, losses: Counter[str]) -> None:
    """Count what is still in memory as a process ends."""
    from hermes_observability.journal.losses import leave_note

    if losses := +losses:
        log.warning("The trace journal could not be written before exit. Lost: %s.", dict(losses))
        try:
            leave_note(directory, losses)
        except OSError as error:
            log.warning("The loss of traces could not be counted: %s", error)


def note_worker_failure(directory: Path, cause: str) -> None:
    """Leave the cause for `status` and `doctor`. It stands until a worker has recorded something."""
    _write_note(directory / _WORKER_FAILURE, cause)


def clear_worker_failure(directory: Path) -> None:
    with suppress(OSError):
        (directory / _WORKER_FAILURE).unlink()


def worker_failure(directory: Path) -> str | None:
    return _read_note(directory / _WORKER_FAILURE)


def note_budget_failure(directory: Path, cause: str) -> None:
    """Why a call was not held against the budget. It stands until a whole turn has been."""
    _write_note(directory / _BUDGET_FAILURE, cause)


def clear_budget_failure(directory: Path) -> None:
    with suppress(OSError):
        (directory / _BUDGET_FAILURE).unlink()


def budget_failure(directory: Path) -> str | None:
    return _read_note(directory / _BUDGET_FAILURE)


def _write_note(path: Path, text: str) -> None:
    with suppress(OSError):
        make_folder(path.parent)
        make_file(path)
        path.write_text(text, encoding="utf-8", errors="replace")


def _read_note(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return None
