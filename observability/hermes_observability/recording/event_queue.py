"""The queue between the agent's threads and the writer. It is bounded in bytes, and drops content before structure."""

from __future__ import annotations

import threading
from collections import Counter, deque

from hermes_observability.host.hooks import MIDDLEWARE, Arguments, share_history, snapshot, strip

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
        # Waking a thread costs the agent more than all the rest, so while a turn runs the writer polls.
        self._asleep = False
        self._bell = threading.Event()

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
            self.ring()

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
        self._asleep = False
        self._bell.set()

    def wait(self, seconds: float, *, for_calls: bool) -> None:
        """Until `ring`, or with `for_calls` until the next call."""
        self._asleep = for_calls
        if not (for_calls and self._calls):
            self._bell.wait(seconds)
        self._asleep = False
        self._bell.clear()
