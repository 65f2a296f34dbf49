"""Decides when, at exit, the writer must stop working on content so that the spans themselves are saved in time."""

import time
from collections.abc import Callable, Sized

from hermes_observability._util import gil_yield

_SMALL_CHARS = 4000
_SMALL_KEYS = 20
_SAMPLE_SECONDS = 0.15  # the shortest time over which the thread's share of a processor is judged
# What saving the spans may take: in processor time, and in real time for the disk.
_RESERVED_CPU_SECONDS = 0.15
_CPU_SECONDS_A_CALL = 0.0002
_RESERVED_SECONDS = 0.6


class OutOfTime(Exception):
    """The process is about to end, and this content cannot be processed before it does."""


class ContentDeadline:
    """Never passes until `start` is called. `backlog` holds the hook calls that are still to be read."""

    def __init__(self, backlog: Sized = ()) -> None:
        self._backlog = backlog
        self._exit_at: Callable[[], float] | None = None
        self._sampled_from: tuple[float, float] | None = None

    def start(self, exit_at: Callable[[], float]) -> None:
        """For any thread. `exit_at` gives the time, by `time.monotonic`, at which exit stops waiting."""
        self._exit_at = exit_at

    def check(self, value: object = None) -> None:
        """Raises OutOfTime, unless there is time left or the value is a small one. For the writer's thread."""
        if self._exit_at is not None and not is_small(value) and self._passed(self._exit_at()):
            raise OutOfTime

    def _passed(self, exit_at: float) -> bool:
        gil_yield.press_on()
        now, cpu = time.monotonic(), time.thread_time()
        since, cpu_then = self._sampled_from = self._sampled_from or (now, cpu)
        # On a starved machine, two seconds of waiting give this thread a tenth of a second of work.
        share = (cpu - cpu_then) / (now - since) if now - since >= _SAMPLE_SECONDS else 1
        needed = _RESERVED_CPU_SECONDS + _CPU_SECONDS_A_CALL * len(self._backlog)
        return exit_at - now < _RESERVED_SECONDS or (exit_at - now) * share < needed


def is_small(value: object) -> bool:
    """Whether it costs about as little as a span does, like most prompts, answers, commands and errors."""
    if isinstance(value, dict) and len(value) <= _SMALL_KEYS:
        flat = all(part is None or isinstance(part, str | int | float) for part in value.values())
        return flat and sum(len(part) for part in value.values() if isinstance(part, str)) <= _SMALL_CHARS
    return isinstance(value, str) and len(value) <= _SMALL_CHARS
