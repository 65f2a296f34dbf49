"""Our spans as the OpenTelemetry SDK's, for its exporters. No provider is involved."""

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hermes_observability._util.version import VERSION
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.otlp.attributes import Mapped, error_description, span_kind
from hermes_observability.otlp.encoding import DEFAULT_RESOURCE, SCOPE


def readable_span(span: Span, mapped: Mapped) -> ReadableSpan:
    def context(span_id: str, *, remote: bool = False) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), remote, TraceFlags(TraceFlags.SAMPLED))

    status = Status(StatusCode.OK if span.outcome is Outcome.OK else StatusCode.UNSET)
    start_ns, end_ns = mapped.times(span)
    return ReadableSpan(
        name=mapped.name,
        context=context(span.span_id),
        parent=context(span.parent_id, remote=span.kind is Kind.TURN) if span.parent_id else None,
        resource=Resource({**DEFAULT_RESOURCE, **span.origin.resource}),
        attributes=mapped.attributes,
        kind=SpanKind[span_kind(span)],
        status=Status(StatusCode.ERROR, error_description(span)) if span.outcome and span.outcome.failed else status,
        start_time=start_ns,
        end_time=end_ns,
        instrumentation_scope=InstrumentationScope(SCOPE, VERSION),
    )
