"""Keeps our own faults away from Hermes, and in its log."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_chosen_handlers: list[logging.Handler] = []


class _Log(logging.LoggerAdapter[logging.Logger]):
    """A logger whose warnings reach Hermes's log files even where ordinary logging would lose them."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        if not (handlers := _direct_handlers(level)):
            super().log(level, msg, *args, **options)
            return
        failure = sys.exc_info() if options.get("exc_info") else None
        record = logging.LogRecord(self.logger.name, level, "", 0, msg, args, failure)
        record.session_tag = ""  # Hermes's format has it
        for handler in handlers:
            handler.handle(record)


def _direct_handlers(level: int) -> list[logging.Handler]:
    """The handlers that get a record of that level past the loggers, if any."""
    if level < logging.WARNING:
        return []
    if chosen := _chosen_handlers.copy():
        return chosen
    if level <= logging.root.manager.disable:  # `hermes -z` turns all logging off to keep its output clean
        return [h for h in logging.root.handlers if isinstance(h, logging.FileHandler) or hasattr(h, "queue")]
    return []


log = _Log(logging.getLogger("hermes_observability"))
_internal = _Log(logging.getLogger("hermes_observability.internal"))


@contextmanager
def log_warnings_to(handlers: Iterable[logging.Handler]) -> Iterator[None]:
    """Meanwhile our warnings go straight to these handlers, if there are any, and not through a queue."""
    _chosen_handlers[:] = handlers
    try:
        yield
    finally:
        _chosen_handlers.clear()


def log_as(name: str, level: int, text: str) -> None:
    """Log a message of our worker's."""
    _Log(logging.getLogger(name)).log(level, "%s", text)


def report(doing: str) -> None:
    """Log the exception being handled."""
    _internal.exception("hermes-observability failed while %s. Hermes is not affected; please report this.", doing)


@contextmanager
def guarded(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        report(doing)
