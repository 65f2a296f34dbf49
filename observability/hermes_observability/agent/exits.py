"""Notices that the process is about to end, without patching anything.

`hermes -z` ends in `os._exit`, which skips `atexit`, but it calls `logging.shutdown()` first. That closes every
logging handler, even one that is attached to no logger. At a normal exit it runs last of all, after Hermes's own
clean-up has fired its hooks.
"""

import atexit
import logging
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType

from hermes_observability._util.guard import log_warnings_to
from hermes_observability.agent.supervisor import Handover
from hermes_observability.hermes.logs import queued_file_handlers


def handover(settings: Mapping[str, object]) -> Handover:
    """How long exit has to wait. Where the worker can outlive the agent, it does not have to.

    A container kills all its processes when the first one ends, and so does systemd when a service's main one does.
    """
    is_main = 1 in (os.getpid(), os.getppid()) or os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())
    if is_main or settings.get("exit_wait_seconds"):
        return Handover.DELIVERY
    below_systemd = "INVOCATION_ID" in os.environ
    return Handover.JOURNAL if below_systemd or _in_container() else Handover.PIPE


def _in_container() -> bool:
    """On a Linux host, processes 2 to 4 are the kernel's. They have no session, and we have one."""
    if sys.platform != "linux":
        return False
    try:
        return not os.getsid(0) or any(map(os.getsid, (2, 3, 4)))
    except OSError:
        return True


class ExitWatch:
    """A watch that calls `on_exit` once as the process ends, however it does so short of a kill."""

    def __init__(self, on_exit: Callable[[], None]) -> None:
        self.armed = False
        self._on_exit = on_exit
        self._handler: logging.Handler | None = None  # logging holds it only weakly

    def arm(self) -> None:
        if self._handler is None:
            atexit.register(self._at_exit)
        self.armed, self._handler = True, _ClosingHandler(self._closed)

    def _closed(self, exiting: bool) -> None:
        self.armed = False
        if exiting:
            self._exit()

    def _at_exit(self) -> None:
        if not self.armed:
            self._exit()

    def _exit(self) -> None:
        with log_warnings_to(queued_file_handlers()):  # Hermes's log thread has stopped, or will not be waited for
            self._on_exit()


class _ClosingHandler(logging.Handler):
    """A handler that only tells when it is closed."""

    def __init__(self, closed: Callable[[bool], None]) -> None:
        super().__init__()
        self._notify = closed

    def close(self) -> None:
        # `logging.config`, which Hermes's dashboard uses, also closes all handlers and then forgets them.
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "_clearExistingHandlers":
            frame = frame.f_back
        self._notify(frame is None)
