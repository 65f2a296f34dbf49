"""Progress bars for commands that may take a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hermes_observability.cli.screen import remark

_SECONDS_A_LINE = 5
_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount done. It draws on stderr; a log gets a line every few seconds."""
    if not sys.stderr.isatty():
        yield _logged(task, total)
        return
    from rich.console import Console  # slow to import
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        row = bar.add_task(task, total=total)
        yield lambda amount: bar.advance(row, amount)


def _logged(task: str, total: int) -> Callable[[int], None]:
    done, said_at = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, said_at
        done += amount
        if time.monotonic() - said_at >= _SECONDS_A_LINE:
            said_at = time.monotonic()
            remark(f"{task}: {min(done, total):,} of {total:,}")

    return advance


@contextmanager
def waiting(task: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the amount done and the total, if they are known. It draws on a terminal alone."""
    done: list[int | None] = [0, None]
    finished = threading.Event()

    def draw() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console  # slow to import
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            row = bar.add_task(task, total=None)
            while not finished.wait(0.1):
                bar.update(row, completed=done[0], total=done[1])

    def update(amount: int, total: int) -> None:
        done[:] = amount, total if amount else None

    drawing = threading.Thread(target=draw if sys.stderr.isatty() else None, daemon=True)
    drawing.start()
    try:
        yield update
    finally:
        finished.set()
        drawing.join()
