"""What a backend's answer means. Its text may echo keys or content, so none of it goes into a result."""

from __future__ import annotations

import codecs
import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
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
class HttpReply:
    """A backend's answer over HTTP."""

    status: int
    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    body: bytes = field(repr=False)

    @property
    def is_page(self) -> bool:
        start = self.body[:200].removeprefix(codecs.BOM_UTF8).lstrip().lower()
        declared = "html" in self.headers.get("content-type", "").lower()
        return start.startswith((b"<!doctype", b"<html")) or (declared and bool(start))


def failure(reply: HttpReply, url: str) -> Result | None:
    """None for a status of success, unless it comes with a web page."""
    if 200 <= reply.status < 300 and not reply.is_page:
        return None
    verdict, meaning, fix = _meaning(reply)
    cause = f"{url} answered HTTP {reply.status}: {meaning}."
    wait = _retry_after(reply.headers.get("retry-after", ""))
    return Result(verdict, cause, fix, wait, server_error=reply.status == 500 and wait is None)


def export_result(reply: HttpReply, url: str, *, langfuse: bool = False) -> Result:
    """What the reply to an export means. Proxies and sign-in pages answer 200 too, so only a backend's own will do."""
    if failed := failure(reply, url):
        return failed
    text, declared = reply.body.strip(), "protobuf" in reply.headers.get("content-type", "")
    if text.startswith(b"{"):
        return _json_result(text, url)
    if not declared and text.lower() in (b"", b"ok"):  # some OTLP servers say no more; Langfuse always sends JSON
        return _unrecognised(url) if langfuse else DELIVERED
    return accepted(reply.body, url, strict=not declared)


def accepted(body: bytes, url: str, *, strict: bool = False) -> Result:
    """The result of an export that got this reply in protobuf. Replies for metrics have the same fields."""
    try:
        response = ExportTraceServiceResponse.FromString(body)
    except DecodeError:
        return _unrecognised(url)
    if strict and len(UnknownFieldSet(response)):  # much text is valid protobuf, with fields that nobody knows
        return _unrecognised(url)
    return _taken(response.partial_success.rejected_spans, url)


def _json_result(text: bytes, url: str) -> Result:
    try:
        reply = json.loads(text)
        if reply.get("error"):
            return Result(Verdict.BLOCKED, f"{url} answered with an error, under a status of success.", KEYS_FIX)
        if reply.keys() <= {"partialSuccess", "partial_success"}:
            partial = next(iter(reply.values()), None) or {}
            return _taken(sum(int(count) for name, count in partial.items() if name.startswith("rejected")), url)
        if reply.keys() >= {"name", "data", "opts"}:  # Langfuse: the job that it has queued
            return DELIVERED
        if reply.keys() == {"successes", "errors"}:  # early Langfuse 3
            return _taken(len(reply["errors"]), url)
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    return _unrecognised(url)


def _taken(refused: int, url: str) -> Result:
    if refused <= 0:
        return DELIVERED
    return Result(Verdict.DELIVERED, f"{url} dropped {refused} of the items sent.", REJECTED_FIX, refused=refused)


def _unrecognised(url: str) -> Result:
    """In doubt, so that a Langfuse whose reply has changed is asked what arrived, and not billed again and again."""
    cause = f"{url} answered, but not as an OTLP or Langfuse server does."
    return Result(Verdict.IN_DOUBT, cause, f"{ADDRESS_FIX} A proxy or a sign-in page may be in the way.")


def _meaning(reply: HttpReply) -> tuple[Verdict, str, str]:
    status, text = reply.status, reply.body[:1000].lower()
    if status < 300:
        return Verdict.BLOCKED, "a web page, not an API", f"{ADDRESS_FIX} A sign-in page may be in the way."
    if status < 400:
        target = re.match(r"(https?://)(?:[^/]*@)?([\w.:-]{1,100})(?:/|$)", reply.headers.get("location", ""), re.A)
        where = f" to {target[1]}{target[2]}" if target else ""
        return Verdict.BLOCKED, f"a redirect{where}", "Set the final address: keys are not sent on after a redirect."
    if status == 400 and b"body too large" in text:  # the OpenTelemetry Collector
        return _BY_STATUS[413]
    if status == 429 and b"larger than max" in text:  # the Collector again, passing on its gRPC backend's refusal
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
