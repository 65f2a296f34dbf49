"""Every kind of destination behind one face, for the delivery contract."""

import json
import logging
import re
from collections import Counter
from dataclasses import replace

from hermes_observability.audit import config as audit
from hermes_observability.langfuse import config as langfuse
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.otlp import config as otlp
from hermes_observability.relay import config as relay
from support.delivery import FAST
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import GrpcSink, OtlpSink
from support.spans import make_span, model_span

PATIENT = replace(FAST, settle=3600)


class Server:
    """A kind of destination: `spec()`, `copies()` of each span it got, `break_down()` and `fix()`."""

    module, confirms = otlp, False

    def __init__(self, stack, folder, **options):
        self.backend = stack.enter_context(self.backend_type(**options))

    def spec(self, env=None, **settings):
        settings = self.backend.settings(**{"timeout": 60} | settings)
        return self.module.from_settings("test", settings, self.backend.env() | (env or {})).specs[0]

    def copies(self):
        return Counter(span.span_id for span in self.backend.spans)

    def break_down(self):
        self.backend.refuse()

    def fix(self):
        self.backend.resume()


class Langfuse(Server):
    backend_type, module, confirms = LangfuseStandIn, langfuse, True


class OtlpHttp(Server):
    backend_type = OtlpSink


class OtlpGrpc(Server):
    backend_type = GrpcSink


class Files:
    confirms = True

    def __init__(self, stack, folder):
        self.folder = folder / "out"

    def spec(self):
        return self.module.from_settings("test", self.settings(), {}).specs[0]

    def break_down(self):
        self.folder.write_text("A file where the folder should be stops root too.")

    def fix(self):
        self.folder.unlink()

    def texts(self, pattern):
        return [path.read_text() for path in self.folder.glob(pattern)] if self.folder.is_dir() else []


class Audit(Files):
    module = audit

    def settings(self):
        return {"type": "file", "path": str(self.folder / "audit.jsonl")}

    def copies(self):
        return Counter(json.loads(line)["id"] for text in self.texts("*.jsonl") for line in text.splitlines())


class Atof(Files):
    module = relay

    def settings(self):
        return {"type": "relay", "atof": {"directory": str(self.folder)}}

    def copies(self):
        return _results("".join(self.texts("*.jsonl")))


class Atif(Files):
    module = relay

    def settings(self):
        return {"type": "relay", "atif": {"directory": str(self.folder)}}

    def copies(self):
        return _results("".join(self.texts("*.json")))


def _results(text):
    return Counter(re.findall(r"result of ([0-9a-f]{16})", text))


SERVERS = [Langfuse, OtlpHttp, OtlpGrpc]


def turns(count=2, prefix="turn"):
    """Each has a model call and a tool, whose result names its span so that any format can be searched for it."""
    spans = []
    for number in range(count):
        where = {"turn": f"{prefix}-{number}", "at": number}
        tool = make_span(attributes={attr.TOOL_NAME: "terminal", attr.TOOL_CALL_ID: "call"}, **where)
        call = {"id": "call", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
        request = {"messages": [{"role": "user", "content": "Go"}]}
        reply = {"role": "assistant", "content": None, "tool_calls": [call]}
        spans += [
            model_span(seconds=0, content={**request, "reply": reply}, **where),
            replace(tool, content={"input": {}, "output": f"result of {tool.span_id}"}),
            make_span(kind=Kind.TURN, content={"input": "Go", "output": "Done"}, **where),
        ]
    return spans


def expected(place, spans, times=1):
    return Counter({s.span_id: times for s in spans if isinstance(place, Server) or s.kind is Kind.TOOL})


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.name == "hermes_observability" and r.levelno >= logging.WARNING]
