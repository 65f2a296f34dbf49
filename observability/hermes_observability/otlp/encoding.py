"""Spans as an OTLP export request.

Filling the protobuf messages directly gives what the SDK's encoder gives, in less time and with fewer imports.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from hermes_observability._util.version import VERSION
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Attributes, Kind, Outcome, Span
from hermes_observability.otlp.attributes import GenAiMapping, Mapped, error_description, span_kind
from hermes_observability.otlp.jsontext import dumps

SCOPE = "hermes-observability"
DEFAULT_RESOURCE: Attributes = {"service.name": "hermes-agent"}
UNENCODABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

_SCOPE = InstrumentationScope(name=SCOPE, version=VERSION)
_KNOWS_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE_PARENT = _KNOWS_PARENT | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def encode(spans: Iterable[Span], mapping: Callable[[Span], Mapped], resource: Attributes | None = None) -> bytes:
    """A serialized ExportTraceServiceRequest. Raises one of `UNENCODABLE` for a malformed span.

    Each span is serialized alone and the pieces are joined: serializing a batch takes several times as much memory.
    """
    groups: list[tuple[Attributes, list[bytes]]] = []
    for span in spans:
        pieces = next((pieces for origin, pieces in groups if origin == span.origin.resource), None)
        if pieces is None:
            groups.append((span.origin.resource, pieces := []))
        pieces.append(_span(span, mapping(span)).SerializeToString())
    return b"".join(
        piece
        for origin, pieces in groups
        for piece in _resource_spans({**DEFAULT_RESOURCE, **origin, **(resource or {})}, pieces)
    )


def unencodable(error: Exception) -> Result:
    cause = f"A span cannot be encoded ({type(error).__name__})."
    return Result(Verdict.REJECTED, cause, "Please report this; the span stays in the journal.")


def otlp_json(spans: Sequence[Span]) -> Iterator[bytes]:
    """An export request as one line of OTLP/JSON, a span at a time: a long turn's requests can run to gigabytes."""
    mapping = GenAiMapping()
    yield b'{"resourceSpans":['
    for number, (origin, some) in enumerate(groupby(spans, lambda span: span.origin.resource)):
        resource = _json(_head({**DEFAULT_RESOURCE, **origin}).resource)
        yield b"," * bool(number) + b'{"resource":%b,"scopeSpans":[{"scope":%b,"spans":[' % (resource, _json(_SCOPE))
        for position, span in enumerate(some):
            yield b"," * bool(position) + _json(_span(span, mapping(span)).spans[0])
        yield b"]}]}"
    yield b"]}\n"


def _json(message: Message) -> bytes:
    """OTLP/JSON has hex ids and numeric enums, unlike protobuf's own JSON."""
    from google.protobuf.json_format import MessageToDict

    fields = MessageToDict(message, use_integers_for_enums=True)
    for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[name] = base64.b64decode(fields[name]).hex()
    return dumps(fields).encode()


def _span(span: Span, mapped: Mapped) -> trace_pb2.ScopeSpans:
    holder, (start_ns, end_ns) = trace_pb2.ScopeSpans(), mapped.times(span)
    message = holder.spans.add(
        trace_id=_id(span.trace_id, 16),
        span_id=_id(span.span_id, 8),
        parent_span_id=_id(span.parent_id, 8) if span.parent_id else b"",
        name=mapped.name,
        kind=f"SPAN_KIND_{span_kind(span)}",
        start_time_unix_nano=start_ns,
        end_time_unix_nano=end_ns,
        flags=_REMOTE_PARENT if span.kind is Kind.TURN and span.parent_id else _KNOWS_PARENT,
    )
    message.status.SetInParent()
    if span.outcome and span.outcome.failed:
        message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        message.status.message = error_description(span)
    elif span.outcome is Outcome.OK:
        message.status.code = trace_pb2.Status.STATUS_CODE_OK
    _fill(message.attributes, mapped.attributes)
    return holder


def _id(digits: str, size: int) -> bytes:
    value = bytes.fromhex(digits)
    if len(value) != size:
        raise ValueError("an id has the wrong length")
    return value


def _fill(target: RepeatedCompositeFieldContainer[KeyValue], attributes: Attributes) -> None:
    add = target.add
    for key, value in attributes.items():
        slot = add(key=key).value
        if isinstance(value, str):
            slot.string_value = value
        elif isinstance(value, bool):
            slot.bool_value = value
        elif isinstance(value, int):
            slot.int_value = value
        elif isinstance(value, float):
            slot.double_value = value
        else:
            slot.array_value.SetInParent()
            for item in value:
                slot.array_value.values.add(string_value=item)


def _head(resource: Attributes) -> trace_pb2.ResourceSpans:
    head = trace_pb2.ResourceSpans()
    _fill(head.resource.attributes, resource)
    return head


def _resource_spans(resource: Attributes, spans: list[bytes]) -> list[bytes]:
    head, scope = _head(resource), trace_pb2.ScopeSpans(scope=_SCOPE)
    scope_spans = _nested(trace_pb2.ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, [scope.SerializeToString(), *spans])
    return _nested(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, [head.SerializeToString(), *scope_spans])


def _nested(field: int, pieces: list[bytes]) -> list[bytes]:
    """The pieces of a message as a field of another: a tag, the length as a varint, then the pieces."""
    prefix, length = bytearray([field << 3 | 2]), sum(map(len, pieces))
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*prefix, length]), *pieces]
