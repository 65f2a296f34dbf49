"""Hermes's `timezone` setting, which decides where a day begins in reports, budgets and the viewer."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from hermes_observability.hermes.home import command_environment, config_source, dig, parse_config
from hermes_observability.model.calendar import Calendar


def home_calendar(home: Path) -> Calendar:
    """Chosen as Hermes does: HERMES_TIMEZONE, then config.yaml. With neither, or no valid name, this machine's zone."""
    with suppress(OSError, ValueError, LookupError):
        env = command_environment(home)
        if name := env.get("HERMES_TIMEZONE", "").strip() or _configured(config_source(home)):
            return Calendar(ZoneInfo(name))
    return Calendar()


@lru_cache(maxsize=4)
def _configured(source: bytes) -> str:
    """Parsing YAML is slow beside a command like `list`, so it is skipped where it can find nothing."""
    name = dig(parse_config(source, {})[0], "timezone") if b"timezone" in source else None
    return name.strip() if isinstance(name, str) else ""
