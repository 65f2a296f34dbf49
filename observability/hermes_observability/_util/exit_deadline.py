"""Lets code on the writer's thread stop waiting when the process is about to end."""

import threading
from collections.abc import Callable

_thread = threading.local()


def watch(is_near: Callable[[], bool]) -> None:
    """Say how `near` is answered on this thread."""
    _thread.is_near = is_near


def near() -> bool:
    """Whether a longer wait would leave too little time to write the journal before exit."""
    return hasattr(_thread, "is_near") and bool(_thread.is_near())
