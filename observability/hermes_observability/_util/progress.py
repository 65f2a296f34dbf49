"""How a slow job reports its progress. `cli.progress.progress_bar` draws it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

#: Given a task's name and size, it gives a function to call with each amount done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


def no_progress(task: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


#: Takes a line of news for whoever waits.
Say = Callable[[str], None]
