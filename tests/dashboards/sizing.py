"""The figures of docs/fleet.md, from real Hermes: `cd tests && python -m dashboards.sizing`."""

import gzip
from contextlib import ExitStack

from hermes_observability.journal.database import Journal
from hermes_observability.metrics.encoding import encode
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.metrics.text import families
from hermes_observability.model.metrics import BACKLOG
from support.otlp_sink import OtlpSink
from support.scenarios import SCENARIOS


def sizes(bodies):
    return f"{sum(map(len, bodies)) / 1000:.1f} kB, {sum(len(gzip.compress(b)) for b in bodies) / 1000:.1f} kB gzipped"


def measure(name):
    with ExitStack() as stack:
        sinks = {capture: stack.enter_context(OtlpSink()) for capture in ("full", "metadata")}
        destinations = {capture: sink.settings(capture=capture) for capture, sink in sinks.items()}
        settings = {"destinations": destinations, "exit_wait_seconds": 30}
        box = stack.enter_context(SCENARIOS[name].played(settings=settings))
        snapshot = take_snapshot(stack.enter_context(Journal(box.data, read_only=True)), "default")
        assert not any(total.value for total in snapshot.totals if total.metric is BACKLOG)
        print(f"{name}: {len(sinks['full'].ids())} spans")
        for capture, sink in sinks.items():
            print(f"  {capture}: {sizes([request.body for request in sink.requests])}")
        series = sum(len(samples) for _, samples in families(snapshot))
        print(f"  metrics: {series} series; a push is {sizes([encode(snapshot, {}, 10**9)])}")


if __name__ == "__main__":
    for scenario in ("one_tool", "demo"):
        measure(scenario)
