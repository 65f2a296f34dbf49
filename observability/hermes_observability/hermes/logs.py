"""Hermes's log files."""

import logging
import sys
from contextlib import suppress
from pathlib import Path


def queued_file_handlers() -> list[logging.Handler]:
    """Those that Hermes writes to on a thread of its own. Hermes 0.16 has none."""
    return list(getattr(sys.modules.get("hermes_logging"), "_queued_file_handlers", ()))


def append_to_logs(home: Path, record: logging.LogRecord, text: str) -> None:
    """Write a warning as Hermes does, from another process."""
    line = f"{logging.Formatter().formatTime(record)} {record.levelname} {record.name}: {text}\n"
    for name in ("agent.log", "errors.log"):
        with suppress(OSError), (home / "logs" / name).open("a", encoding="utf-8", errors="replace") as file:
            file.write(line)
