"""Destinations of type `exporter`: any `SpanExporter` of the OpenTelemetry SDK, fed from the journal."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
from pydantic import Field

from hermes_observability._util.install import install_command
from hermes_observability._util.version import VERSION
from hermes_observability.config.custom_types import CustomDestination
from hermes_observability.config.settings import DestinationOptions, VariableName, variable
from hermes_observability.model.destination import DELIVERED, Result, Unavailable, Verdict
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.net.connection import missing_package
from hermes_observability.otlp.attributes import Mapped, error_description, span_kind
from hermes_observability.otlp.config import ATTRIBUTE_LIMIT
from hermes_observability.otlp.encoding import DEFAULT_RESOURCE, SCOPE
from hermes_observability.otlp.limits import LimitedMapping

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_GROUP = "opentelemetry_traces_exporter"
_FIX = "Check the exporter's address and keys. Its own messages are in Hermes's log."


class ExporterOptions(DestinationOptions):
    """The settings of a destination of type `exporter`."""

    exporter: str = Field(description="Its entry-point name, such as `zipkin_json`, or `package.module:Class`.")
    arguments: dict[str, object] = Field(default={}, description="Keyword arguments for its constructor.")
    arguments_env: dict[str, VariableName] = Field(
        default={}, description="Secret arguments, each with the name of the variable that holds it."
    )
    max_attribute_bytes: int | None = Field(default=None, ge=100, description=ATTRIBUTE_LIMIT.partition(" By ")[0])


class ExporterDestination(CustomDestination):
    """An exporter says only "success" or "failure". Where its server's replies can be seen, they decide."""

    Options = ExporterOptions
    batch_bytes = 500_000  # it cannot say that a batch is too large

    def __init__(self, options: ExporterOptions, env: Mapping[str, str], state: Path) -> None:
        from hermes_observability.otlp.exporter_replies import ReplyWatcher

        super().__init__(options, env, state)
        secrets = {name: variable(env, key) for name, key in options.arguments_env.items()}
        self._name, self._mapping = options.exporter, LimitedMapping(options.max_attribute_bytes)
        kind = _exporter_class(options.exporter)
        self._replies = ReplyWatcher(f"The server of {self._name}")
        try:
            self._exporter = kind(**{**self._replies.arguments(kind), **options.arguments, **secrets})
        except Exception as error:  # its message may quote a secret, unless it is Python's own about the arguments
            said = error if isinstance(error, TypeError) and "argument" in str(error) else type(error).__name__
            raise Unavailable(f"The exporter {self._name} cannot be made: {said}.", "Check its `arguments`.") from None

    def send(self, spans: Sequence[Span]) -> Result:
        from opentelemetry.sdk.trace.export import SpanExportResult

        from hermes_observability.otlp.exporter import readable_span

        if not spans:
            return DELIVERED
        batch = [readable_span(span, self._mapping(span)) for span in spans]
        try:
            exported = self._exporter.export(batch) is SpanExportResult.SUCCESS
            exported = exported and self._exporter.force_flush() is not False  # some only queue what they are given
        except Exception as error:
            self._replies.take()
            return Result(Verdict.RETRY, f"The exporter {self._name} raised {type(error).__name__}.", _FIX)
        if (reply := self._replies.take()).verdict is not Verdict.DELIVERED:
            return reply
        silent = Result(Verdict.RETRY, f"The exporter {self._name} reports a failure, and gives no reason.", _FIX)
        return reply if exported else silent

    def close(self) -> None:
        self._exporter.shutdown()


def _exporter_class(name: str) -> type[SpanExporter]:
    try:
        from opentelemetry.sdk.trace.export import SpanExporter
    except ImportError as error:
        raise missing_package(error) from error
    known = {entry.name: entry for entry in entry_points(group=_GROUP)}
    try:
        kind = known[name.lower()].load() if name.lower() in known else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        fix = f"Use one of {', '.join(sorted(known))}, or run: {install_command(['PACKAGE'])}"
        raise Unavailable(f"The exporter {name} is not installed, or cannot be imported.", fix) from None
    if not (isinstance(kind, type) and issubclass(kind, SpanExporter)):
        raise Unavailable(f"{name} is not a SpanExporter.", "Name the class, as `package.module:Class`.")
    return kind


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
