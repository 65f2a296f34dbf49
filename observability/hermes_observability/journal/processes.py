"""The processes that record into the journal. Each holds a lock for as long as it lives."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.locks import FileLock
from hermes_observability.model.spans import Json, Origin


@dataclass(frozen=True, slots=True)
class Process:
    id: str
    host: str
    pid: int
    started_ns: int
    seen_ns: int  # when it last had a hook or a span open, to within a few seconds
    details: Mapping[str, Json]  # what it said of itself; see ProcessLock.announce


class ClockSteps(NamedTuple):
    """How often a recording process saw the clock set back, and the last time."""

    times: int
    last_ns: int
    seconds: float


class ProcessLock:
    """This process's claim on its open spans. Unlike a pid, a lock means the same in every container."""

    def __init__(self, journal: Journal) -> None:
        self.id = os.urandom(8).hex()
        self._journal, self._started_ns = journal, time.time_ns()
        self._lock = FileLock(_lock_path(journal.directory, self.id))

    def announce(self, origin: Origin, details: Mapping[str, Json]) -> None:
        with self._journal.write() as connection:
            if not self._lock.path.exists():
                self._lock.close()
            self._lock.acquire(timeout=1)  # `alive` takes it for an instant
            who = self.id, socket.gethostname(), os.getpid(), self._started_ns, time.time_ns()
            directory = json.dumps(origin.directory)  # a path need not be valid Unicode
            row = *who, directory, dumps(dict(origin.resource)), json.dumps(details)
            connection.execute("REPLACE INTO processes VALUES (?,?,?,?,?,?,?,?)", row)

    def beat(self, at_ns: int) -> None:
        with self._journal.write() as connection:
            connection.execute("UPDATE processes SET seen_ns = ? WHERE id = ?", (at_ns, self.id))

    def leave(self) -> None:
        self._lock.close()


def alive(directory: Path, process: str) -> bool:
    lock = FileLock(_lock_path(directory, process))
    try:
        return lock.path.exists() and not lock.acquire()
    finally:
        lock.close()


def abandoned_turns(journal: Journal) -> list[tuple[str, str]]:
    """The root id and the dead owner of each turn that has spans to close."""
    query = "SELECT DISTINCT root_id, owner FROM spans CROSS JOIN turns ON turns.id = turn WHERE owner IS NOT NULL"
    with journal.read() as connection:
        rows: list[tuple[str, str]] = connection.execute(query).fetchall()
        dead = {owner for owner in {owner for _, owner in rows} if not alive(journal.directory, owner)}
    return [(root_id, owner) for root_id, owner in rows if owner in dead]


def recent_processes(journal: Journal, limit: int = 20) -> list[Process]:
    query = "SELECT id, host, pid, started_ns, seen_ns, details FROM processes ORDER BY seen_ns DESC LIMIT ?"
    with journal.read() as connection:
        rows = connection.execute(query, (limit,)).fetchall()
    return [Process(id, host, pid, started, seen, json.loads(said)) for id, host, pid, started, seen, said in rows]


def clock_steps(journal: Journal) -> ClockSteps | None:
    stored = journal.get_state("clock_steps")
    return ClockSteps(*stored) if stored else None


def note_clock_step(journal: Journal, seconds: float) -> None:
    """Times of activity that now lie in the future would hide a later silence, so they move back too."""
    with journal.write() as connection:
        before, now = clock_steps(journal), time.time_ns()
        journal.set_state("clock_steps", [before.times + 1 if before else 1, now, seconds])
        connection.execute("UPDATE processes SET seen_ns = :now WHERE seen_ns > :now", {"now": now})


def remove_dead_locks(journal: Journal) -> None:
    with journal.write():  # so that none is caught between being made and being locked
        for path in (journal.directory / "locks").glob("process-*"):
            if not alive(journal.directory, path.name.removeprefix("process-")):
                path.unlink(missing_ok=True)


def _lock_path(directory: Path, process: str) -> Path:
    return directory / "locks" / f"process-{process}"
