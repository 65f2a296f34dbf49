"""Notices that the system's clock has been set back."""

import time

_LEAST_NS = 10**9  # smaller corrections are ordinary


class ClockWatch:
    """A comparison of the clock with the monotonic one, which nobody can set. For one thread."""

    def __init__(self) -> None:
        self._lead = _lead()

    def set_back_by(self) -> int:
        """Nanoseconds since the last call; 0 if the clock ran on, or jumped ahead as it does after sleep."""
        before, self._lead = self._lead, _lead()
        return before - self._lead if before - self._lead >= _LEAST_NS else 0


def _lead() -> int:
    while True:
        began, wall = time.monotonic_ns(), time.time_ns()
        if time.monotonic_ns() - began < _LEAST_NS // 10:  # or the thread was held up between the two readings
            return wall - began
