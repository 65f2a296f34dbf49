"""Times in the journal's Unix nanoseconds, and the clock that gives them. A zone of None is this machine's."""

import time
from datetime import UTC, datetime, tzinfo

DAY_NS = 86_400 * 10**9
#: The last moment that the journal can store, for a period with no end.
LATEST_NS = 2**63 - 1
_LEAST_NS = 10**9  # smaller corrections are ordinary


def local_datetime(ns: int, zone: tzinfo | None = None) -> datetime:
    return datetime.fromtimestamp(ns / 1e9, UTC).astimezone(zone)


def iso_time(ns: int | None, zone: tzinfo | None = None) -> str | None:
    return None if ns is None else local_datetime(ns, zone).isoformat(timespec="milliseconds")


def times_json(start_ns: int, end_ns: int | None, seconds: float | None, zone: tzinfo | None) -> dict[str, object]:
    """The fields `start`, `end` and `seconds` of a turn or a span."""
    seconds = seconds and round(seconds, 6)
    return {"start": iso_time(start_ns, zone), "end": iso_time(end_ns, zone), "seconds": seconds}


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


def age(moment_ns: float) -> float:
    """The seconds since then."""
    return max(0.0, (time.time_ns() - moment_ns) / 1e9)
