"""Ids are hashes of Hermes's ids, so that whoever records or recovers a span gives it the same one."""

import hashlib
import re

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(?:-.*)?")


def trace_id(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def span_id(*parts: object) -> str:
    """The first half of `trace_id`, so that the id shown for a turn also finds its trace in a backend."""
    return trace_id(*parts)[:16]


def tool_span_id(turn: str, request: str, call: str) -> str:
    """One that the tool's own thread can work out, from Hermes's ids of the turn, the request and the tool call."""
    return span_id("tool", turn, request, call)


def parse_traceparent(header: str) -> tuple[str, str] | None:
    """The trace id and span id in a W3C `traceparent`."""
    match = _TRACEPARENT.fullmatch(header.strip().lower())
    return (match[1], match[2]) if match else None


def joins_caller(platform: object, turn_kind: str) -> bool:
    """Only a command-line run joins TRACEPARENT: a gateway would put every conversation into that one trace."""
    return platform == "cli" and turn_kind == "user"


def sampled(trace: str, rate: float) -> bool:
    """The same answer for every span of a trace, and the one that OpenTelemetry's ratio sampler gives."""
    return int(trace[16:], 16) < rate * 2**64
