"""What one Collector carries and what the trace store keeps, measured with copies of a turn of real Hermes."""

import gzip
import os
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fleet.servers import Collector, Jaeger, Prometheus
from hermes_observability.demo.turn import PRICES
from support.otlp_sink import OtlpSink
from support.scenarios import SCENARIOS

COPIES = {"full": 1000, "metadata": 3000}
SENDERS = 8


def measure(credentials):
    """By `capture`, the figures of docs/fleet.md."""
    return {capture: _send(turn, COPIES[capture], credentials) for capture, turn in _demo_turn().items()}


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
    headers = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
    headers["authorization"] = f"Bearer {credentials.token}"
    trust = ssl.create_default_context(cafile=credentials.tls.authority)
    with (
        Jaeger() as jaeger,
        Prometheus() as prometheus,
        Collector(jaeger.ports["grpc"], prometheus, credentials) as collector,
        httpx.Client(headers=headers, verify=trust, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(SENDERS) as pool,
    ):
        url = f"https://127.0.0.1:{collector.ports['http']}/v1/traces"
        began, used = time.monotonic(), collector.cpu_seconds()
        list(pool.map(lambda body: client.post(url, content=body).raise_for_status(), bodies))
        seconds, used = time.monotonic() - began, collector.cpu_seconds() - used
        memory, written = psutil.Process(collector.process.pid).memory_info().rss, jaeger.written()
        jaeger.stop()
        return {
            "spans a turn": len(spans),
            "spans lost": len(spans) * copies - written,
            "kB a turn on the wire": round(len(bodies[0]) / 1000, 1),
            "kB a turn on Jaeger's disk": round(jaeger.bytes_on_disk() / copies / 1000, 1),
            "spans a second": round(written / seconds),
            "spans a second of the Collector's CPU time": round(written / used),
            "MB of the Collector's memory": round(memory / 1e6),
        }
