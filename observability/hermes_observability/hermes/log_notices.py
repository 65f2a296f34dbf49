"""What Hermes tells only its log: that a side call failed, or that a session begins on a fallback provider.

A logging filter reads those records and passes them on. Under `hermes -z`, which turns logging off, there are none.
"""

from __future__ import annotations

import logging
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from hermes_observability._util.guard import guarded
from hermes_observability.hermes.home import dig

#: These are handed on as if they were hooks.
SIDE_CALL_FAILED, FELL_BACK = "log:side_call_failed", "log:fell_back"

_CLIENT = "agent.auxiliary_client"
#: By logger: the start of the format that tells of a failed side call, and its task, or "" where the record names it.
_SIDE_CALLS = {
    _CLIENT: (re.compile(r"Auxiliary %s( \(async\))?: %s on %s \(%s\), trying fallback"), ""),
    "agent.context_compressor": (
        re.compile(r"Summary model '%s' %s|Failed to generate context summary"),
        "compression",
    ),
    "agent.title_generator": (re.compile(r"Title generation failed"), "title_generation"),
}
_FALLBACK_LOGGERS = ("cli", "gateway.run", "cron.scheduler", "tui_gateway.server", "hermes_cli.runtime_provider")
_FALLBACK = re.compile(r"(Job '%s': )?(primary .*fall(ing )?back|fallback resolved)", re.I)


class LogNotices(logging.Filter):
    """The filter. It lets every record through."""

    def __init__(self) -> None:
        super().__init__()
        self._accept: Callable[[str, int, dict[str, Any]], None] | None = None
        self._last: tuple[str, dict[str, Any]] | None = None

    def watch(self, accept: Callable[[str, int, dict[str, Any]], None], *, side_calls: bool) -> None:
        """It may be called again. Leave out `side_calls` where Hermes has hooks for them."""
        self._accept = accept
        for name in (*_FALLBACK_LOGGERS, *(_SIDE_CALLS if side_calls else ())):
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        with guarded("reading a record of Hermes's log"):
            if self._accept and isinstance(record.msg, str):
                if record.name not in _SIDE_CALLS and _FALLBACK.match(record.msg):
                    self._accept(FELL_BACK, time.time_ns(), {})
                elif record.name in _SIDE_CALLS and (failure := _failed_side_call(record)):
                    # An error that no fallback mends is logged again, by the client's caller.
                    if self._last != (_CLIENT, failure) or record.name == _CLIENT:
                        self._accept(SIDE_CALL_FAILED, time.time_ns(), dict(failure))
                    self._last = record.name, failure
        return True


def fallback_models(config: object) -> set[str]:
    chains = (dig(config, key) for key in ("fallback_providers", "fallback_model"))
    return {str(dig(entry, "model")) for chain in chains for entry in (chain if isinstance(chain, list) else [chain])}


def _failed_side_call(record: logging.LogRecord) -> dict[str, Any] | None:
    start, task = _SIDE_CALLS[record.name]
    given = record.args if isinstance(record.args, tuple) else ()
    error = next((each for each in given if isinstance(each, BaseException)), None)
    if error is None or not start.match(record.msg):
        return None
    accounting = getattr(sys.modules.get("agent.aux_accounting"), "get_accounting_context", lambda: None)()
    logging_context = getattr(sys.modules.get("hermes_logging"), "_session_context", None)
    session = accounting[1] if accounting else getattr(logging_context, "session_id", None)
    failure = {"error_type": type(error).__name__, "error": str(error)}
    return {"session_id": session, "aux_task": task or str(given[0]), **failure}
