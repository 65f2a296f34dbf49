"""A server on 127.0.0.1 that takes JSON lists of spans with an `id` each, as Zipkin's /api/v2/spans does."""

import json

from hermes_observability.testing import Backend
from support.backends import HttpBackend, Response


class JsonSink(HttpBackend):
    def answer(self, request, fault):
        self._keep(self.spans, json.loads(request.body))
        return Response(202)


class JsonBackend(Backend):
    def __init__(self, sink, settings, env=None):
        self.settings, self.env = lambda: settings, lambda: env or {}
        self.received = lambda: [span["id"] for span in sink.spans]
        self.break_down, self.fix = sink.refuse, sink.resume
