"""A snapshot in Prometheus's text format, and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from hermes_observability.journal.totals import Total
from hermes_observability.metrics.snapshot import Snapshot
from hermes_observability.model.metrics import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Sample(NamedTuple):
    """One line of Prometheus's text format."""

    name: str
    labels: dict[str, str]
    value: float


def families(snapshot: Snapshot) -> Iterator[tuple[Metric, list[Sample]]]:
    for metric, series in snapshot.by_metric():
        yield metric, [sample for total in series for sample in _samples(snapshot, total)]


def prometheus_text(snapshot: Snapshot) -> bytes:
    """Raises ImportError without prometheus-client."""
    import prometheus_client as client

    class Collector:
        """A snapshot in the form that prometheus-client asks for."""

        def collect(self) -> Iterator[client.Metric]:
            for metric, samples in families(snapshot):
                family = client.Metric(metric.prometheus.removesuffix("_total"), metric.description, metric.type)
                for sample in samples:
                    family.add_sample(*sample)
                yield family

    registry = client.CollectorRegistry()
    registry.register(Collector())  # type: ignore[arg-type, unused-ignore]
    return client.generate_latest(registry)


def _samples(snapshot: Snapshot, total: Total) -> Iterator[Sample]:
    name = total.metric.prometheus
    labels = {**snapshot.identity, **{key.replace(".", "_"): value for key, value in total.labels.items()}}
    if total.metric.type != "histogram":
        yield Sample(name, labels, total.value)
        return
    bounds = [*map(str, total.metric.bounds), "+Inf"]  # 1, not 1.0, as OTLP receivers write it
    for bound, count in zip(bounds, accumulate(total.buckets), strict=True):
        yield Sample(f"{name}_bucket", {**labels, "le": bound}, count)
    yield Sample(f"{name}_sum", labels, total.value)
    yield Sample(f"{name}_count", labels, sum(total.buckets))
