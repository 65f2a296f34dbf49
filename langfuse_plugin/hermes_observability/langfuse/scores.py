"""Scores as ingestion events. With its own id and time, one that is sent again replaces itself."""

from __future__ import annotations

import json

from hermes_observability.langfuse.mapping import timestamp
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Json, Span
from hermes_observability.net.replies import ADDRESS_FIX, KEYS_FIX, LATER_FIX, REJECTED_FIX
from hermes_observability.otlp.jsontext import as_text


def score_event(span: Span, environment: str | None) -> Json:
    identity, comment = f"{span.trace_id}-{span.span_id}", span.content.get("input")
    body = {
        "id": identity,
        "traceId": span.trace_id,
        "observationId": span.root_id,
        "name": span.attributes[attr.SCORE_NAME],
        "value": span.attributes[attr.SCORE_VALUE],
        "dataType": "NUMERIC",
        "comment": as_text(comment) if comment else None,
        "environment": environment,
    }
    known = {name: value for name, value in body.items() if value is not None}
    return {"id": identity, "type": "score-create", "timestamp": timestamp(span.start_ns), "body": known}


def score_result(reply: bytes, url: str) -> Result:
    """The route answers 207, with a status for each event that failed."""
    try:
        statuses = [int(error["status"]) for error in json.loads(reply)["errors"]]
    except (ValueError, TypeError, KeyError):
        return Result(Verdict.BLOCKED, f"{url} did not answer as Langfuse does.", ADDRESS_FIX)
    for status in statuses:
        if status in (401, 403):
            return Result(Verdict.BLOCKED, f"{url} answered {status} for a score.", KEYS_FIX)
        if status == 429 or status >= 500:
            return Result(Verdict.RETRY, f"{url} answered {status} for a score.", LATER_FIX)
    if statuses:
        cause = f"{url} answered {statuses[0]} for a score."
        return Result(Verdict.DELIVERED, cause, REJECTED_FIX, refused=len(statuses))
    return Result(Verdict.DELIVERED)
