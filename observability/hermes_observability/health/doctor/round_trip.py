"""Sends a small trace, and reads it back where the backend allows. It has no tokens or cost, and skips the journal."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote

from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.health.doctor.probes import connected, refusal
from hermes_observability.health.doctor.relay_outputs import overwrites, written
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Destination, DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.model.spans import Kind, Origin, Outcome, Span
from hermes_observability.otlp.transport import Resolved
from hermes_observability.privacy.views import apply_view

LABEL = "hermes-trace-doctor"
_PAUSES = (0.2, 0.5, 1.0, 2.0)  # then 3 s each: Langfuse's free plan allows 30 questions a minute

#: The span ids that the backend lists, why it cannot say now, or None if it never can.
Listing = Collection[str] | Result | None


def send_test(spec: DestinationSpec, wait: float) -> Check:
    name, spans = f"test trace {spec.name}", [apply_view(span, spec.view) for span in _sample()]
    if overwrites(spec):
        return unknown(name, "None was sent: with `mode: overwrite` it would replace the last run's events.")
    try:
        with connected(spec) as destination:
            for step in (partial(destination.send, spans), destination.flush):
                if (result := step()).verdict is not Verdict.DELIVERED or result.refused:
                    return refusal(name, result)
            listing = _await(partial(_listing, spec, destination, spans), spans, wait)
            link = spec.link or destination.trace_link() or ""
    except Unavailable as error:
        return refusal(name, error.result)
    trace_id = spans[0].trace_id
    trace = link.replace("{trace_id}", trace_id) or f"The trace {trace_id}"
    if listing is None:
        return unknown(name, f"{trace} was accepted, but cannot be read back from here.", "Look for it there.")
    if isinstance(listing, Result):
        return unknown(name, f"{trace} was accepted, but not read back: {listing.cause}", listing.fix)
    if not _whole(listing, spans):
        cause = f"{trace} was accepted, but is not there after {wait:g} s."
        return failed(name, cause, "Look again later. If it never shows, check the backend's ingestion and its log.")
    return ok(name, f"{trace} was sent and read back.")


def _sample() -> list[Span]:
    now, root = time.time_ns(), os.urandom(8).hex()
    shared = {attr.SESSION_ID: f"{LABEL}-{root[:8]}", attr.PLATFORM: LABEL, attr.TURN_KIND: "user"}
    turn = Span(
        *(os.urandom(16).hex(), root, None, root, Kind.TURN, "invoke_agent hermes", now - 10**7, now, Outcome.OK),
        attributes=shared,
        content={"input": "A test from `hermes trace doctor --send-test`.", "output": "No model was called."},
        origin=Origin(os.getcwd(), {"service.name": "hermes-agent", "host.name": socket.gethostname()}),  # noqa: PTH109
    )
    tool = replace(turn, span_id=os.urandom(8).hex(), parent_id=root, kind=Kind.TOOL, name=f"execute_tool {LABEL}")
    return [replace(tool, attributes={**shared, attr.TOOL_NAME: LABEL}, content={"input": {}, "output": "ok"}), turn]


def _whole(listing: Collection[str], spans: Sequence[Span]) -> bool:
    return all(span.span_id in listing for span in spans)


def _await(ask: Callable[[], Listing], spans: Sequence[Span], wait: float) -> Listing:
    deadline, pauses = time.monotonic() + wait, iter(_PAUSES)
    while (listing := ask()) is not None:
        settled = listing.verdict is Verdict.BLOCKED if isinstance(listing, Result) else _whole(listing, spans)
        if settled or time.monotonic() >= deadline:
            break
        time.sleep(next(pauses, 3.0))
    return listing


def _listing(spec: DestinationSpec, destination: Destination, spans: Sequence[Span]) -> Listing:
    if spec.type == "langfuse":
        from hermes_observability.langfuse.api import read_trace

        found = read_trace(spec, spans[0].trace_id)
        return [observation.id for observation in found] if isinstance(found, list) else found
    if spec.type == "relay":
        return written(spec, spans)
    if isinstance(spec.options, Resolved):
        return _from_phoenix(spec, spec.options, spans[0])
    return destination.arrived(spans) if destination.can_confirm else None


def _from_phoenix(spec: DestinationSpec, resolved: Resolved, span: Span) -> Listing:
    """OTLP has no way to read. Only an address that looks like Phoenix's is asked in Phoenix's own terms."""
    from hermes_observability.net.http import HttpClient

    if resolved.phoenix is None:
        return None
    since = datetime.fromtimestamp(span.start_ns / 1e9 - 1, UTC).isoformat()
    with closing(HttpClient(resolved.phoenix)) as client:
        if isinstance(client.request("GET", "/v1/projects", query={"limit": "1"}), Result):
            return None
        path = f"/v1/projects/{quote(spec.project or 'default', safe='')}/spans"
        reply = client.exchange("GET", path, query={"trace_id": span.trace_id, "start_time": since, "limit": "1000"})
    if isinstance(reply, Result):
        return reply
    if reply.status == 404:  # the project is made with its first span
        return ()
    try:
        return [row["context"]["span_id"] for row in json.loads(reply.body)["data"]]
    except (ValueError, KeyError, TypeError):
        return None
