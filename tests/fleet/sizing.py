"""What one Collector carries and what the stores keep, measured with copies of a real turn and of a host."""

import gzip
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fleet import audit
from fleet.hosts import RECORDINGS
from fleet.servers import Collector, Jaeger, Prometheus
from hermes_observability.demo.turn import PRICES
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.metrics.encoding import encode
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.model.metrics import TOKENS
from support.otlp_sink import OtlpSink
from support.replay import replay_into
from support.scenarios import SCENARIOS

COPIES = {"full": 1000, "metadata": 3000}
SENDERS, HOSTS = 8, 1000


def measure(folder, credentials):
    """The figures of docs/fleet.md, under their headings."""
    for capture, turn in _demo_turn().items():
        yield f"capture: {capture}", _send(turn, COPIES[capture], credentials)
    yield f"the metrics of {HOSTS:,} hosts", _push(folder, credentials)


def _demo_turn():
    with ExitStack() as stack:
        sinks = {capture: stack.enter_context(OtlpSink()) for capture in COPIES}
        destinations = {capture: sink.settings(capture=capture) for capture, sink in sinks.items()}
        settings = {"destinations": destinations, "exit_wait_seconds": 60, "prices": PRICES}
        stack.enter_context(SCENARIOS["demo"].played(settings=settings))
        # Joined messages of protobuf are one message.
        bodies = {capture: b"".join(each.body for each in sink.requests) for capture, sink in sinks.items()}
        return {capture: ExportTraceServiceRequest.FromString(body) for capture, body in bodies.items()}


def _send(turn, copies, credentials):
    """One request a turn, with TLS, the token and gzip, as hosts send them."""
    spans = [span for group in turn.resource_spans for scope in group.scope_spans for span in scope.spans]
    bodies = []
    for _ in range(copies):
        trace_id = os.urandom(16)
        for span in spans:
            span.trace_id = trace_id
        bodies.append(gzip.compress(turn.SerializeToString(), 6))
    with _centre(credentials) as (collector, jaeger, _):
        seconds, used = _post(collector, "traces", bodies)
        memory, written = _megabytes(collector), jaeger.written()
        jaeger.stop()
        return {
            "spans a turn": len(spans),
            "lost": len(spans) * copies - written,
            "kB a turn on the wire": round(len(bodies[0]) / 1000, 1),
            "kB a turn on Jaeger's disk": round(jaeger.bytes_on_disk() / copies / 1000, 1),
            "spans a second": round(written / seconds),
            "spans a second of the Collector's CPU time": round(written / used),
            "MB of the Collector's memory": memory,
        }


def _push(folder, credentials):
    """Every host reports the series of all the replayed recordings, three times, a minute apart."""
    replay_into(folder / "sizing", *RECORDINGS)
    with Journal(data_directory(folder / "sizing")) as journal:
        snapshot = take_snapshot(journal, "default")

    def report(host, minutes_ago):
        identity, resource = {"host": host, "profile": "default", "journal": host}, {"service.instance.id": host}
        then = replace(snapshot, at_ns=snapshot.at_ns - minutes_ago * 60 * 10**9, identity=identity, resource=resource)
        return gzip.compress(encode(then, {}, sys.maxsize), 6)

    bodies = [report(f"host-{number}", minutes_ago) for minutes_ago in (2, 1, 0) for number in range(HOSTS)]
    with _centre(credentials) as (collector, _, prometheus):
        _, used = _post(collector, "metrics", bodies)
        memory, before = _megabytes(prometheus), prometheus.cpu_seconds()
        tokens, _ = audit.totals_of_dashboard(prometheus)
        return {
            "series": prometheus.get("/api/v1/status/tsdb").json()["data"]["headStats"]["numSeries"],
            "lost": round(HOSTS * sum(total.value for total in snapshot.totals if total.metric is TOKENS)) - tokens,
            "pushes a second of the Collector's CPU time": round(len(bodies) / used),
            "MB of Prometheus's memory": memory,
            "seconds of its CPU time for the panels Tokens and Cost": round(prometheus.cpu_seconds() - before, 1),
        }


@contextmanager
def _centre(credentials):
    with (
        Jaeger() as jaeger,
        Prometheus() as prometheus,
        Collector(jaeger.ports["grpc"], prometheus, credentials) as collector,
    ):
        yield collector, jaeger, prometheus


def _post(collector, signal, bodies):
    """The seconds that it took, and those of the Collector's CPU time."""
    url = f"https://127.0.0.1:{collector.ports['http']}/v1/{signal}"
    with collector.credentials.client() as client, ThreadPoolExecutor(SENDERS) as pool:
        client.headers["content-encoding"] = "gzip"
        began, used = time.monotonic(), collector.cpu_seconds()
        list(pool.map(lambda body: client.post(url, content=body).raise_for_status(), bodies))
        return time.monotonic() - began, collector.cpu_seconds() - used


def _megabytes(server):
    return round(psutil.Process(server.process.pid).memory_info().rss / 1e6)
