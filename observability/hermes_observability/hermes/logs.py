"""Hermes's log files."""

import logging
import sys


def queued_file_handlers() -> list[logging.Handler]:
    """Those that Hermes writes to on a thread of its own. Hermes 0.16 has none."""
    return list(getattr(sys.modules.get("hermes_logging"), "_queued_file_handlers", ()))
