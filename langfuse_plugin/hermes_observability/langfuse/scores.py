"""Scores as ingestion events. Langfuse keeps one score for each id: that of the latest event."""

from __future__ import annotations

import json
import re

from hermes_observability.langfuse.mapping import timestamp
from hermes_observability.langfuse.project import not_langfuse
from hermes_observability.model import attributes as attr
from hermes_observability.model import ids
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Json, Span
from hermes_observability.net.replies import KEYS_FIX, LATER_FIX, REJECTED_FIX
from hermes_observability.otlp.jsontext import as_text

#: The ids of the scores that we send. Those of earlier versions have no prefix.
OWN_ID = re.compile(r"hermes-[0-9a-f]{32}|[0-9a-f]{32}-[0-9a-f]{16}")


def score_ids(span: Span) -> tuple[str, str]:
    """The id that we give this score, and the one that it has if an earlier version sent it."""
    own = ids.trace_id(span.trace_id, span.root_id, span.attributes[attr.SCORE_NAME])
    return f"hermes-{own}", f"{span.trace_id}-{span.span_id}"


def score_event(span: Span, environment: str | None) -> Json:
    """A turn has one score of each name, so a new verdict replaces the one before."""
    name, comment = span.attributes[attr.SCORE_NAME], span.content.get("input") or span.text(attr.SCORE_REASON)
    body = {
        "id": score_ids(span)[0],
        "traceId": span.trace_id,
        "observationId": span.root_id,
        "name": name,
        "value": span.attributes[attr.SCORE_VALUE],
        "dataType": "BOOLEAN" if attr.SCORE_FLAG in span.attributes else "NUMERIC",
        "comment": as_text(comment) if comment else None,  # left out, the comment of the score before would stay
        **({"environment": environment} if environment else {}),
    }
    event_id = f"{span.trace_id}-{span.span_id}"
    return {"id": event_id, "type": "score-create", "timestamp": timestamp(span.start_ns), "body": body}


def score_result(reply: bytes, url: str) -> Result:
    """The route answers 207, with a status for each event that failed."""
    try:
        statuses = [int(error["status"]) for error in json.loads(reply)["errors"]]
    except (ValueError, TypeError, KeyError):
        return not_langfuse(url)
    for status in statuses:
        if status in (401, 403):
            return Result(Verdict.BLOCKED, f"{url} answered {status} for a score.", KEYS_FIX)
        if status == 429 or status >= 500:
            return Result(Verdict.RETRY, f"{url} answered {status} for a score.", LATER_FIX)
    if statuses:
        cause = f"{url} answered {statuses[0]} for a score."
        return Result(Verdict.DELIVERED, cause, REJECTED_FIX, refused=len(statuses))
    return Result(Verdict.DELIVERED)
