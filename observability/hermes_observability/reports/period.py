"""The period that `context`, `errors` and `changes` cover when none is given."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from hermes_observability.reports.filters import parse_filters

DAY_NS = 86_400 * 10**9
DEFAULT_DAYS = 7


def with_default_period(filters: Mapping[str, object], home: Path, days: int = DEFAULT_DAYS) -> Mapping[str, object]:
    """The days before `until`, or before now. A session or an id is covered whole."""
    where = parse_filters(filters, home)
    if where.since_ns is not None or where.active_since_ns is not None or where.session or where.id:
        return filters
    until_ns = min(time.time_ns(), time.time_ns() if where.until_ns is None else where.until_ns)
    return {**filters, "since": datetime.fromtimestamp(max(0, until_ns - days * DAY_NS) / 1e9, UTC)}
