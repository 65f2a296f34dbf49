"""What a backend's answer means. Its text may echo keys or content, so none of it goes into a result."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from hermes_observability.model.destination import DELIVERED, Result, Verdict

ADDRESS_FIX = "Check the address: its scheme, host, port and path."
KEYS_FIX = "Check the keys or headers, and that they belong to this address."
LATER_FIX = "It will be tried again. If this lasts, check the backend."
SIZE_FIX = "Smaller requests will be tried. If this lasts, lower `max_span_bytes`."
REJECTED_FIX = "The backend's log should say what it objects to. If not, check the address, the protocol and any proxy."

_BY_STATUS = {
    400: (Verdict.REJECTED, "bad request", REJECTED_FIX),
    401: (Verdict.BLOCKED, "the keys were not accepted", KEYS_FIX),
    402: (Verdict.BLOCKED, "payment required", "Check the account's plan and quota."),
    403: (Verdict.BLOCKED, "forbidden", "Check the keys' rights and the account's quota."),
    404: (Verdict.BLOCKED, "not found", ADDRESS_FIX),
    407: (Verdict.BLOCKED, "the proxy wants a login", "Put the user and password in the proxy's URL."),
    408: (Verdict.RETRY, "the request came too slowly", LATER_FIX),
    413: (Verdict.TOO_LARGE, "too large", SIZE_FIX),
    415: (Verdict.BLOCKED, "unsupported encoding", "Check the address, or set `compression: none`."),
    422: (Verdict.REJECTED, "unprocessable", REJECTED_FIX),
    429: (Verdict.RETRY, "rate limit", "It will be tried again. If this lasts, lower `sample_rate`."),
    501: (Verdict.BLOCKED, "not implemented", ADDRESS_FIX),
    # A gateway (520 and 524 are Cloudflare's) may have passed the request on before it gave up.
    **dict.fromkeys((502, 504, 520, 524), (Verdict.IN_DOUBT, "a gateway got no answer", LATER_FIX)),
}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    body: bytes = field(repr=False)

    @property
    def is_page(self) -> bool:
        start = self.body[:200].lstrip().lower()
        return start.startswith((b"<!doctype", b"<html")) or (
            start.startswith(b"<") and "html" in self.headers.get("content-type", "")
        )


def failure(reply: Reply, url: str) -> Result | None:
    """None if the backend took the request."""
    if 200 <= reply.status < 300 and not reply.is_page:
        return None
    verdict, meaning, fix = _meaning(reply)
    cause = f"{url} answered HTTP {reply.status}: {meaning}."
    return Result(verdict, cause, fix, _retry_after(reply.headers.get("retry-after", "")))


def accepted(body: bytes, url: str) -> Result:
    """The result of an export that was taken, perhaps in part. Replies for metrics have the same fields."""
    try:
        if body.startswith(b"{"):
            partial = json.loads(body).get("partialSuccess") or {}
            refused = int(partial.get("rejectedSpans") or partial.get("rejectedDataPoints") or 0)
        else:
            refused = ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans
    except (ValueError, TypeError, AttributeError, DecodeError):
        return DELIVERED  # some backends just say "OK"
    if refused <= 0:
        return DELIVERED
    return Result(Verdict.DELIVERED, f"{url} dropped {refused} of the items sent.", REJECTED_FIX, refused=refused)


def _meaning(reply: Reply) -> tuple[Verdict, str, str]:
    status, text = reply.status, reply.body[:1000].lower()
    if status < 300:
        return Verdict.BLOCKED, "a web page, not an API", f"{ADDRESS_FIX} A sign-in page may be in the way."
    if status < 400:
        target = re.match(r"(https?://)(?:[^/]*@)?([\w.:-]{1,100})(?:/|$)", reply.headers.get("location", ""), re.A)
        where = f" to {target[1]}{target[2]}" if target else ""
        return Verdict.BLOCKED, f"a redirect{where}", "Set the final address: keys are not sent on after a redirect."
    if status == 400 and b"body too large" in text:  # the OpenTelemetry Collector
        return _BY_STATUS[413]
    # These say nothing about the spans, and rejecting would throw away every one.
    if status == 400 and (reply.is_page or b"http request to an https server" in text):
        return Verdict.BLOCKED, "a web server refused the request", f"{ADDRESS_FIX} It may need https://."
    if status == 403 and b"suspended" in text:
        return Verdict.BLOCKED, "ingestion is suspended", "Raise the account's quota."
    if status >= 500:
        return _BY_STATUS.get(status, (Verdict.RETRY, "a server error", LATER_FIX))
    return _BY_STATUS.get(status, (Verdict.BLOCKED, "refused", ADDRESS_FIX))


def _retry_after(text: str) -> float | None:
    try:
        date = parsedate_tz(text)
        seconds = mktime_tz(date) - time.time() if date else float(text)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
