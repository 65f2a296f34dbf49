"""The processes that record into the journal. Each holds a lock for as long as it lives."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.folder import Holder, is_held, lock_path
from hermes_observability.journal.locks import FileLock
from hermes_observability.model.spans import Json, Origin

_NEW_LOCK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Process:
    """A process that records, or has recorded, into the journal."""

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


class AgentProcess(NamedTuple):
    """The agent that a worker records for. Each of its workers has the same id, and so takes over the open spans."""

    id: str
    pid: int
    started_ns: int
    lock: FileLock | None = None  # which the worker has taken already


class ProcessLock:
    """This process's claim on its open spans. Unlike a pid, a lock means the same in every container."""

    def __init__(self, journal: Journal, agent: AgentProcess | None = None) -> None:
        self.id, self._pid, self._started_ns, lock = agent or AgentProcess(
            os.urandom(8).hex(), os.getpid(), time.time_ns()
        )
        self._journal = journal
        self._lock = lock or FileLock(lock_path(journal.directory, "process", self.id))

    def announce(self, origin: Origin, details: Mapping[str, Json]) -> None:
        with self._journal.write() as connection:
            if not self._lock.path.exists():
                self._lock.close()
            self._lock.acquire(timeout=1)  # `alive` takes it for an instant
            who = self.id, socket.gethostname(), self._pid, self._started_ns, time.time_ns()
            directory = json.dumps(origin.directory)  # a path need not be valid Unicode
            row = *who, directory, dumps(dict(origin.resource)), json.dumps(details)
            connection.execute("REPLACE INTO processes VALUES (?,?,?,?,?,?,?,?)", row)

    def beat(self, at_ns: int) -> None:
        with self._journal.write() as connection:
            connection.execute("UPDATE processes SET seen_ns = ? WHERE id = ?", (at_ns, self.id))

    def leave(self) -> None:
        self._lock.close()


def alive(directory: Path, process: str) -> bool:
    """Whether the agent or its worker is. Between two workers, the agent's open spans are still its own."""
    return is_held(directory, "agent", process) or is_held(directory, "process", process)


def abandoned_turns(journal: Journal, died: str | None = None) -> list[tuple[str, str]]:
    """The root id and the dead owner of each turn that has spans to close. `died` is known to be dead."""
    query = "SELECT DISTINCT root_id, owner FROM spans CROSS JOIN turns ON turns.id = turn WHERE owner IS NOT NULL"
    with journal.read() as connection:
        rows: list[tuple[str, str]] = connection.execute(query).fetchall()
        dead = {owner for owner in {owner for _, owner in rows} if owner == died or not alive(journal.directory, owner)}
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
    """A new file is spared, since it may have been caught between being made and being locked."""
    made_before = time.time() - _NEW_LOCK_SECONDS
    for path in (journal.directory / "locks").glob("*-*"):
        holder, _, process = path.name.partition("-")
        with suppress(FileNotFoundError):  # another process was quicker
            old = holder in get_args(Holder) and path.stat().st_mtime < made_before
            if old and not any(is_held(journal.directory, each, process) for each in get_args(Holder)):
                path.unlink()
