"""`hermes-trace ship` on 100,000 waiting spans of 4 KB, start-up included."""

import time

from benchmarks.report import number, require, table
from benchmarks.texts import Texts
from hermes_observability.config.profile import load_profile
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.writer import Writer
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import GrpcSink, OtlpSink
from support.sandbox import Sandbox
from support.spans import make_span

SPANS = 100_000
_BACKENDS = {"Langfuse": LangfuseStandIn, "OTLP over HTTP": OtlpSink, "OTLP over gRPC": GrpcSink}


def _fill(box):
    texts, now = Texts(), time.time_ns()
    with Journal(box.data) as journal:
        writer, outboxes = Writer(journal), bind(journal, load_profile(box.home, box.env).taking("traces"))
        for first in range(0, SPANS, 1000):
            spans = [
                make_span(at, turn=f"turn-{at // 20}", start_ns=now, content={"output": texts.take(4000)})
                for at in range(first, first + 1000)
            ]
            writer.record(spans, outboxes)


def backlog(options):
    rows = []
    for title, kind in _BACKENDS.items():
        with kind(keep_content=False) as backend, ScriptedModel({}) as model:
            keys = backend.keys() if kind is LangfuseStandIn else {}
            with Sandbox(model, settings={"destinations": {"backend": backend.settings()}}, env=keys) as box:
                _fill(box)
                began = time.perf_counter()
                shipped = box.hermes_trace("ship")
                seconds = time.perf_counter() - began
            require(shipped.returncode == 0 and len(backend.ids()) == len(backend.spans) == SPANS, shipped.stdout)
            rows.append([title, number(seconds), number(SPANS / seconds)])
    table(f"Draining {SPANS:,} spans of 4 KB", ["to", "s", "spans a second"], rows)
