"""Keeps our threads from holding the GIL while the agent wants it, and the writer from starving beside it."""

import threading
import time

# Python lets a busy thread keep the GIL for 5 ms. A short sleep hands it over at once.
_STRETCH_SECONDS = 0.0005
_NAP_SECONDS = 0.00001
# A nap that takes this long went to a thread that computes without a pause, and so would each further one.
_LONG_NAP_SECONDS = 0.004
_URGENT_STRETCH_SECONDS = 0.03
_CROWDED_SECONDS = 0.3


class _Turn(threading.local):
    until: float | None = None
    urgent = False


class _Crowd:
    until = 0.0


_turn, _crowd = _Turn(), _Crowd()


def give_way(*, urgent: bool = False) -> None:
    """Make `pause` act on this thread. Commands, which have no agent beside them, never call this."""
    _turn.until, _turn.urgent = 0.0, urgent


def press_on() -> None:
    """Undo `give_way`: at exit the agent is waiting for this thread."""
    _turn.until = None


def crowded() -> bool:
    """Whether an urgent thread now loses milliseconds each time that it lets go of the GIL."""
    return time.perf_counter() < _crowd.until


def pause() -> None:
    """Call it between small pieces of work."""
    until = _turn.until
    if until is not None and (began := time.perf_counter()) > until:
        time.sleep(_NAP_SECONDS)
        now = time.perf_counter()
        if _turn.urgent and now - began > _LONG_NAP_SECONDS:
            _turn.until, _crowd.until = now + _URGENT_STRETCH_SECONDS, now + _CROWDED_SECONDS
        else:
            _turn.until = now + _STRETCH_SECONDS
