"""The stored result of the last push of metrics to each destination."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, fields

from hermes_observability.journal.database import Journal
from hermes_observability.model.destination import DestinationSpec, Verdict

PATIENCE_SECONDS = 2.0  # for a push that another thread or process has under way


@dataclass(frozen=True, slots=True)
class PushStatus:
    """How pushing to one destination has gone. All times are None before the first attempt."""

    attempt_ns: int | None = None
    delivered_ns: int | None = None
    verdict: str | None = None  # of the last attempt; None while it is unanswered
    cause: str = ""  # of the last answer, if it was a failure or some points were refused
    fix: str = ""
    hold_seconds: float = 0  # the backend's Retry-After
    announced: int = 0  # the last series that the backend may have had
    activity: str = ""  # changes when a span is recorded or sent


def push_status(journal: Journal, spec: DestinationSpec) -> PushStatus:
    stored = journal.get_state(push_key(spec)) or {}
    return PushStatus(**{field.name: stored[field.name] for field in fields(PushStatus) if field.name in stored})


def failing(journal: Journal, spec: DestinationSpec) -> bool:
    """Whether the last push failed or went unanswered. One that has only just begun has done neither."""
    status = push_status(journal, spec)
    if status.attempt_ns is None or status.verdict is not None:
        return status.verdict not in (None, Verdict.DELIVERED)
    return bool(status.cause) or time.time_ns() - status.attempt_ns > PATIENCE_SECONDS * 1e9


def push_key(spec: DestinationSpec) -> str:
    return "metrics-" + hashlib.sha256(ascii((spec.type, spec.address, spec.project)).encode()).hexdigest()[:16]
