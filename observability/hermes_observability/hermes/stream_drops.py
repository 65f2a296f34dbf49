"""Streams that broke after tokens were produced, and that Hermes asked for again within the same call.

No hook tells of them, and their tokens are billed. The agent numbers its streams, and the middleware reads that
number. For a Hermes without it, a logging filter reads the warning and passes it on; there is no warning on the
Responses format, or under `hermes -z`, which turns logging off.
"""

import logging
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from types import FrameType

from hermes_observability._util.guard import guarded

_WARNING = re.compile(r"subagent_id=(\S+) .* chunks=[1-9]", re.DOTALL)
_drops: deque[tuple[int, str]] = deque(maxlen=200)  # when, and the subagent's id or "-"


def stream_counter() -> Callable[[], int]:
    """Inside the middleware: a function that tells how many streams the call has opened, or 0 if that is not known."""
    agent = None
    with guarded("finding the agent's count of streams"):
        agent = calling_agent()
    before = _streams(agent)
    return lambda: _streams(agent) - before


def calling_agent() -> object:
    """Middleware is not given the agent, but the call at the end of Hermes's chain refers to it."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_run_execution_chain":
        frame = frame.f_back
    call = frame.f_locals.get("terminal_call") if frame else None
    names = getattr(getattr(call, "__code__", None), "co_freevars", ())
    return call.__closure__[names.index("agent")].cell_contents if call and "agent" in names else None


def _streams(agent: object) -> int:
    return count if isinstance(count := getattr(agent, "_stream_writer_token", 0), int) else 0


def watch() -> None:
    """It may be called again."""
    logging.getLogger("agent.stream_diag").addFilter(_note)


def recent() -> list[tuple[int, str]]:
    """In the agent, for `remember` in its worker."""
    return list(_drops.copy())


def remember(drops: Iterable[tuple[int, str]]) -> None:
    _drops.extend([drop for drop in drops if drop not in _drops])


def broke(start_ns: int, end_ns: int, subagent_id: str) -> bool:
    """The warning names no session, so where turns run side by side it is held against each call then in flight."""
    return any(start_ns <= at <= end_ns and who == (subagent_id or "-") for at, who in _drops.copy())


def _note(record: logging.LogRecord) -> bool:
    with guarded("noting a broken stream"):
        if match := _WARNING.search(record.getMessage()):
            _drops.append((time.time_ns(), match[1]))
    return True
