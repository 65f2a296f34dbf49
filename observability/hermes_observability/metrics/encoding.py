"""A snapshot as an OTLP export request. Cumulative, so that sending it twice does no harm."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2

from hermes_observability._util.version import VERSION
from hermes_observability.journal.totals import Total
from hermes_observability.metrics.snapshot import Snapshot
from hermes_observability.otlp.encoding import SCOPE

_CUMULATIVE = metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE
_ZERO_LEAD_NS = 10**9


def encode(snapshot: Snapshot, resource: Mapping[str, str], announced: int) -> bytes:
    """A series with a serial above `announced` starts with a zero, or `increase()` would miss its first value."""
    request = ExportMetricsServiceRequest()
    group = request.resource_metrics.add()
    group.resource.attributes.extend(_pairs({**snapshot.resource, **resource}))
    scope = group.scope_metrics.add(scope=InstrumentationScope(name=SCOPE, version=VERSION))
    start_ns = min(snapshot.start_ns, snapshot.at_ns) - _ZERO_LEAD_NS
    for metric, series in snapshot.by_metric():
        message = scope.metrics.add(name=metric.name, unit=metric.unit, description=metric.description)
        for total in series:
            labels = _pairs({**snapshot.identity, **total.labels})
            if total.serial > announced and metric.type != "gauge":
                zero = replace(total, value=0, buckets=(0,) * len(total.buckets))
                _add_point(message, zero, labels, start_ns, snapshot.at_ns - _ZERO_LEAD_NS)
            _add_point(message, total, labels, start_ns, snapshot.at_ns)
    return request.SerializeToString()


def _add_point(message: metrics_pb2.Metric, total: Total, labels: list[KeyValue], start_ns: int, at_ns: int) -> None:
    if total.metric.type == "gauge":
        message.gauge.data_points.add(attributes=labels, time_unix_nano=at_ns, as_double=total.value)
    elif total.metric.type == "counter":
        message.sum.aggregation_temporality, message.sum.is_monotonic = _CUMULATIVE, True
        message.sum.data_points.add(
            attributes=labels, start_time_unix_nano=start_ns, time_unix_nano=at_ns, as_double=total.value
        )
    else:
        message.histogram.aggregation_temporality = _CUMULATIVE
        message.histogram.data_points.add(
            attributes=labels,
            start_time_unix_nano=start_ns,
            time_unix_nano=at_ns,
            count=sum(total.buckets),
            sum=total.value,
            bucket_counts=total.buckets,
            explicit_bounds=total.metric.bounds,
        )


def _pairs(attributes: Mapping[str, str]) -> list[KeyValue]:
    return [KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in attributes.items()]
