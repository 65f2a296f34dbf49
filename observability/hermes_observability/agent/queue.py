"""The frames that the agent keeps for its worker. They are bytes, so the limits below are what they really take."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Collection
from typing import NamedTuple

from hermes_observability.agent import wire
from hermes_observability.hermes.hooks import Arguments, strip

CONTENT_BYTES = 128_000_000
MOST_BYTES = 192_000_000
_OVERHEAD_BYTES = 250  # of keeping one frame
# The worker gathers the others for up to a second. These end a turn, or need Hermes's own records as they are now.
_URGENT = ("on_session_end", "on_session_finalize", "post_auxiliary_call", "gateway_platform_event")
_SESSIONS_KEPT = 1000


class _Entry(NamedTuple):
    """A frame that is not in the journal yet."""

    number: int
    size: int
    is_call: bool


class Queue:
    """The frames whose turns are not in the journal yet, from which a new worker can assemble them again.

    When it is full, it gives up first the frames that are committed, then the content of new calls, then new calls.
    It is for one thread at a time.
    """

    def __init__(self, content_bytes: int = CONTENT_BYTES, most_bytes: int = MOST_BYTES) -> None:
        self.frames: dict[int, bytes] = {}
        #: The numbers of the last frame, and of the last that is in the journal.
        self.last = self.committed = 0
        self.losses: Counter[str] = Counter()
        self._content_bytes, self._most_bytes = content_bytes, most_bytes
        self._uncommitted: deque[_Entry] = deque()
        self._bytes = self._uncommitted_bytes = 0
        self._requests = wire.Requests()
        self._sessions: set[str] = set()

    def add_call(self, hook: str, at: int, arguments: Arguments) -> bytes | None:
        """Its frame, or None if there is no room for it."""
        self.last = number = self.last + 1
        urgent = hook in _URGENT or (hook == "pre_llm_call" and self._is_new(str(arguments.get("session_id"))))
        if self._uncommitted_bytes < self._content_bytes:
            self._requests.shorten(number, hook, arguments)
            if self._keep(number, frame := wire.frame(number, hook, at, arguments, urgent=urgent), self._content_bytes):
                return frame
            self._requests.forget([number])
        strip(arguments)
        if self._keep(number, frame := wire.frame(number, hook, at, arguments, urgent=urgent), self._most_bytes):
            self.losses["content_pressure"] += 1
            return frame
        self.losses["events_dropped"] += 1
        return None

    def add_notice(self, notice: wire.Notice, arguments: Arguments) -> bytes:
        """There is always room, since notices are few."""
        self.last = number = self.last + 1
        frame = wire.frame(number, notice, time.time_ns(), arguments, urgent=notice is not wire.Notice.PRICE_LISTS)
        self._keep(number, frame, float("inf"), is_call=False)
        return frame

    def acknowledge(self, committed: int, settled: Collection[int]) -> None:
        self.committed = max(self.committed, committed)
        while self._uncommitted and self._uncommitted[0].number <= committed:
            self._uncommitted_bytes -= self._uncommitted.popleft().size
        self._release(settled)
        if settled:
            self._requests.forget(set(settled))

    def replay(self) -> list[bytes]:
        """All that a new worker needs."""
        self._requests.forget()
        return list(self.frames.values())

    def waiting_calls(self, among_last: int | None = None) -> int:
        """How many hook calls are not in the journal, of all frames or of so many of the last."""
        entries = list(self._uncommitted)[::-1][:among_last]
        return sum(entry.is_call for entry in entries)

    @property
    def waiting(self) -> int:
        """The number of the last frame that is not in the journal, or 0."""
        return self._uncommitted[-1].number if self._uncommitted else 0

    def _is_new(self, session: str) -> bool:
        """At a session's first turn, the worker notes what Hermes's ledger already has for it."""
        if len(self._sessions) > _SESSIONS_KEPT:
            self._sessions.clear()
        is_new = session not in self._sessions
        self._sessions.add(session)
        return is_new

    def _keep(self, number: int, frame: bytes, limit: float, *, is_call: bool = True) -> bool:
        size = len(frame) + _OVERHEAD_BYTES
        if self._uncommitted_bytes + size > limit:
            return False
        if self._bytes + size > self._content_bytes and self._bytes > self._uncommitted_bytes:
            self._release([kept for kept in self.frames if kept <= self.committed])
        self.frames[number] = frame
        self._uncommitted.append(_Entry(number, size, is_call))
        self._bytes += size
        self._uncommitted_bytes += size
        return True

    def _release(self, numbers: Collection[int]) -> None:
        for number in numbers:
            if (frame := self.frames.pop(number, None)) is not None:
                self._bytes -= len(frame) + _OVERHEAD_BYTES
