"""Streams that broke after tokens were produced, and that Hermes asked for again within the same call.

No hook tells of them, and their tokens are billed. Hermes does log a warning, which a logging filter reads and passes
on. There is none on the Responses format, or under `hermes -z`, which turns logging off.
"""

import logging
import re
import time
from collections import deque

from hermes_observability._util.guard import guarded

_WARNING = re.compile(r"subagent_id=(\S+) .* chunks=[1-9]", re.DOTALL)
_drops: deque[tuple[int, str]] = deque(maxlen=200)  # when, and the subagent's id or "-"


def watch() -> None:
    """It may be called again."""
    logging.getLogger("agent.stream_diag").addFilter(_note)


def broke(start_ns: int, end_ns: int, subagent_id: str) -> bool:
    """The warning names no session, so where turns run side by side it is held against each call then in flight."""
    return any(start_ns <= at <= end_ns and who == (subagent_id or "-") for at, who in _drops.copy())


def _note(record: logging.LogRecord) -> bool:
    with guarded("noting a broken stream"):
        if match := _WARNING.search(record.getMessage()):
            _drops.append((time.time_ns(), match[1]))
    return True
