"""Progress for a report that is usually quick: nothing is drawn unless it keeps the user waiting."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5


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
