"""A progress bar for commands that may take a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hermes_observability.cli.screen import remark

_SECONDS_A_LINE = 5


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
