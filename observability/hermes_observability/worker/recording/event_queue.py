"""The queue between the agent's threads and the writer. It is bounded in bytes, and drops content before structure."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from contextlib import suppress
from queue import Empty, SimpleQueue

from hermes_observability.hermes.hooks import MIDDLEWARE, Arguments, share_history, snapshot, strip

CONTENT_BYTES = 128_000_000  # holds a burst of 20,000 spans, even if the writer reads none meanwhile
MOST_BYTES = 192_000_000
_BEHIND_BYTES = 4_000_000
_SESSIONS_SHARED = 1000

Call = tuple[str, int, Arguments]


class EventQueue:
    """Holds hook calls until the writer reads them. `put` is for any thread, the rest for the writer's."""

    def __init__(self, content_bytes: int = CONTENT_BYTES, most_bytes: int = MOST_BYTES) -> None:
        self._content_bytes, self._most_bytes = content_bytes, most_bytes
        self._calls: deque[tuple[Call, int]] = deque()
        self._lock = threading.RLock()  # a signal handler can fire a hook in the middle of another
        self._bytes = 0
        self._losses: Counter[str] = Counter()
        self._histories: dict[object, list[object]] = {}  # the last request of each session, while the writer is behind
        #: How many calls have been queued, ever.
        self.accepted = 0
        # Waking a thread costs the agent more than all the rest, so only the first call of a group does.
        self._asleep = False
        self._bell: SimpleQueue[bool] = SimpleQueue()  # True from `ring`, False from a call

    def __len__(self) -> int:
        return len(self._calls)

    def put(self, hook: str, at: int, arguments: Arguments) -> None:
        size = snapshot(hook, arguments)
        if hook == MIDDLEWARE and _BEHIND_BYTES < self._bytes < self._content_bytes - size:
            size -= share_history(arguments, self._histories)
        with self._lock:
            if self._bytes + size > self._content_bytes and self._calls:
                size = strip(arguments)
                if self._bytes + size > self._most_bytes:
                    self._losses["events_dropped"] += 1
                    return
                self._losses["content_pressure"] += 1
            self._bytes += size
            self._calls.append(((hook, at, arguments), size))
            self.accepted += 1
        if self._asleep:
            self._asleep = False
            self._bell.put(False)

    def take(self, most: int) -> list[Call]:
        taken = [self._calls.popleft() for _ in range(min(most, len(self._calls)))]
        if taken:
            freed = sum(size for _, size in taken)
            with self._lock:
                self._bytes -= freed
            if self._bytes < _BEHIND_BYTES or len(self._histories) > _SESSIONS_SHARED:
                self._histories.clear()
        return [call for call, _ in taken]

    def take_losses(self) -> Counter[str]:
        if not self._losses:
            return Counter()
        with self._lock:
            losses, self._losses = self._losses, Counter()
        return losses

    def ring(self) -> None:
        self._bell.put(True)

    def wait(self, seconds: float | None, *, for_calls: bool, gather: float = 0) -> None:
        """Until `ring`, or with `for_calls` until the oldest call has waited `gather` seconds for others."""
        self._asleep = for_calls
        rung = not (for_calls and self._calls) and self._rings_within(seconds)
        self._asleep = False
        if for_calls and self._calls and not rung:
            (_, at, _), _ = self._calls[0]
            self._rings_within(min(gather, max(0, gather - (time.time_ns() - at) / 1e9)))

    def _rings_within(self, seconds: float | None) -> bool:
        rung = False
        with suppress(Empty):
            rung = self._bell.get(timeout=seconds)
            while not self._bell.empty():
                rung |= self._bell.get()
        return rung
