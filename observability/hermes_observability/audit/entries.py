"""One line of the audit log: who did what, when, and how it ended."""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime, timedelta

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span

EVENTS = {Kind.TOOL: "tool_call", Kind.APPROVAL: "approval"}

_FIELDS = {
    "user": attr.USER_ID,
    "platform": attr.PLATFORM,
    "profile": attr.PROFILE,
    "cron_job_id": attr.CRON_JOB_ID,
    "cron_job": attr.CRON_JOB_NAME,
    "subagent": attr.SUBAGENT_ID,
    "mcp_server": attr.MCP_SERVER,
    "skill": attr.SKILL,
    "exit_code": attr.EXIT_CODE,
    "error_type": attr.ERROR_TYPE,
    "choice": attr.APPROVAL_CHOICE,
    "decided_by": attr.APPROVAL_DECIDED_BY,
    "rule": attr.APPROVAL_RULE,
    "surface": attr.APPROVAL_SURFACE,
    "masked": attr.MASKED,
    "cut": attr.CUT,
    "content_dropped": attr.DROPPED,
    "environment": attr.ENVIRONMENT,
    "session": attr.SESSION_ID,
}
# JSON allows these as they are, but a terminal obeys them, and some readers end a line at them.
_UNSAFE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def line(span: Span) -> bytes:
    """It ends with the ids, so that `ending` finds only lines that were written whole."""
    started = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=span.start_ns // 1000)
    entry = {
        "time": started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "event": "input_wait" if attr.INPUT_KIND in span.attributes else EVENTS[span.kind],
        "tool": span.text(attr.TOOL_NAME) or span.text(attr.APPROVAL_TOOL),
        "outcome": span.outcome,
        "seconds": round(span.seconds or 0, 3),
        "input": span.content.get("input"),
        "error": span.content.get("error"),
        "host": span.origin.resource.get("host.name"),
        **{field: span.attributes.get(name) for field, name in _FIELDS.items()},
        "parent": span.parent_id,
    }
    known = {field: value for field, value in entry.items() if value is not None}
    text = json.dumps(known, ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text[:-1]).encode() + ending(span) + b"\n"


def ending(span: Span) -> bytes:
    return f',"turn":"{span.root_id}","id":"{span.span_id}"}}'.encode()
