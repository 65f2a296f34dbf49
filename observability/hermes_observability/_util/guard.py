"""Keeps our own faults away from Hermes, and in its log."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_direct: list[logging.Handler] = []


class _Log(logging.LoggerAdapter[logging.Logger]):
    """`hermes -z` turns all logging off to keep its output clean. Our warnings still go to its log files."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        if level < logging.WARNING or not (_direct or level <= logging.root.manager.disable):
            super().log(level, msg, *args, **options)
            return
        failure = sys.exc_info() if options.get("exc_info") else None
        record = logging.LogRecord(self.logger.name, level, "", 0, msg, args, failure)
        record.session_tag = ""  # Hermes's format has it
        for handler in tuple(_direct or logging.root.handlers):
            if _direct or isinstance(handler, logging.FileHandler) or hasattr(handler, "queue"):
                handler.handle(record)


log = _Log(logging.getLogger("hermes_observability"))
_internal = _Log(logging.getLogger("hermes_observability.internal"))


@contextmanager
def warning_directly(handlers: Iterable[logging.Handler]) -> Iterator[None]:
    """Meanwhile our warnings go straight to these handlers, if there are any, and not through a queue."""
    _direct[:] = handlers
    try:
        yield
    finally:
        _direct.clear()


def report(doing: str) -> None:
    """Log the exception being handled."""
    _internal.exception("hermes-observability failed while %s. Hermes is not affected; please report this.", doing)


@contextmanager
def guarded(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        report(doing)
