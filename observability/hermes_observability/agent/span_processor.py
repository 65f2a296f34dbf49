"""Brings spans of the OpenTelemetry SDK into the trace of the tool that made them."""

from __future__ import annotations

import time

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import StatusCode

from hermes_observability._util.guard import guarded
from hermes_observability.agent.trace_context import RUNNING_TOOL, RunningTool
from hermes_observability.hermes.hooks import CUSTOM_SPAN

_MOST_OPEN = 10_000


class HermesSpanProcessor(SpanProcessor):
    """A processor for your own TracerProvider. Spans that start while a Hermes tool runs are recorded under it.

    Their attributes and events count as content: they are masked, and left out under `capture: metadata`. Other spans
    are ignored, as all are where the plugin is not loaded.
    """

    def __init__(self) -> None:
        self._open: dict[int, tuple[RunningTool, str]] = {}  # the tool and the parent's id, by span id

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with guarded("noting the start of a span"):
            above = self._open.get(span.parent.span_id) if span.parent else None
            tool = RUNNING_TOOL.get()
            if span.parent and above and (tool is None or tool is above[0]):
                self._open[span.get_span_context().span_id] = above[0], f"{span.parent.span_id:016x}"
            elif tool and tool.running:
                self._open[span.get_span_context().span_id] = tool, ""
            if len(self._open) > _MOST_OPEN:  # spans that are never ended
                self._open.pop(next(iter(self._open)), None)

    def on_end(self, span: ReadableSpan) -> None:
        with guarded("noting the end of a span"):
            if span.context is None or (found := self._open.pop(span.context.span_id, None)) is None:
                return
            tool, parent = found
            described = {
                "id": f"{span.context.span_id:016x}",
                "parent_id": parent,
                "name": span.name,
                "scope": span.instrumentation_scope.name if span.instrumentation_scope else "",
                "kind": span.kind.name.lower(),
                "start_ns": span.start_time,
                "end_ns": span.end_time,
                "failed": span.status.status_code is StatusCode.ERROR,
                "args": dict(span.attributes or {}),
                "result": [{"event": event.name, **(event.attributes or {})} for event in span.events] or None,
                "error_message": span.status.description,
            }
            tool.accept(CUSTOM_SPAN, time.time_ns(), tool.ids | described)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
