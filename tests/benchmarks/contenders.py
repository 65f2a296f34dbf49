"""The plugins that are compared, each in a Hermes home and a process of its own, with a backend of its own."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from hermes_observability.demo.home import PLUGIN_NAME
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.turn import PRICES
from hermes_observability.hermes.hooks import HOOKS
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.search_index import update_index
from support.backends import HttpBackend, Response, json_response
from support.sandbox import Sandbox

_RELAY_CONFIG = """version = 1
[[components]]
kind = "observability"
[components.config]
version = 1
[components.config.openinference]
enabled = true
endpoint = "{}/v1/traces"
"""


class Sink(HttpBackend):
    """Takes OTLP at Langfuse's path or the standard one, and says yes to all else."""

    def __init__(self):
        super().__init__(keep_content=False)
        self.bytes = 0

    def answer(self, request, fault):
        if request.path.endswith("/v1/traces"):
            self.bytes += len(request.body)
            self._take_spans(request.body, None)
        if request.path.startswith("/api/"):
            return json_response(200, {})
        return Response(200, b"", {"content-type": "application/x-protobuf"})


def langfuse_variables(url, _=None):
    keys = {"PUBLIC_KEY": "-".join(["pk", "lf", "bench"]), "SECRET_KEY": "-".join(["sk", "lf", "bench", "0" * 8])}
    return {f"HERMES_LANGFUSE_{name}": value for name, value in (keys | {"BASE_URL": url}).items()}


def _otlp_variables(url, _):
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": url}


def _relay_variables(url, root):
    (root / "plugins.toml").write_text(_RELAY_CONFIG.format(url))
    return {"HERMES_NEMO_RELAY_PLUGINS_TOML": str(root / "plugins.toml")}


VARIABLES = {"otlp": _otlp_variables, "langfuse": langfuse_variables}


@dataclass(frozen=True)
class Contender:
    title: str
    plugin: str = ""  # its name in `plugins.enabled`
    variables: Callable[[str, Path], dict] | None = None  # those that point it at a backend; None if it sends nothing
    spans: int = 0  # that it must deliver for each turn
    folder: Path | None = None
    requests: str = "middleware"  # our setting
    history: str = ""  # our destination's setting
    hook_threads: bool = True  # whether newer Hermes may run each hook on a thread of its own


_BUNDLED_LANGFUSE = "observability/langfuse"
NONE = Contender("no plugin")
IDLE = Contender("do-nothing plugin", "idle", folder=Path(__file__).parent / "idle_plugin")
OURS = Contender(PLUGIN_NAME, PLUGIN_NAME, langfuse_variables, 21)
OURS_BY_HOOK = replace(OURS, title="the same, with `requests: hook`", requests="hook")
OURS_NEW = replace(OURS, title="the same, with `history: new`", history="new")
OURS_LOCAL = replace(OURS, title="the same, with no destination", variables=None, spans=0)
OURS_UNTHREADED = replace(OURS, title="the same, with `hook_callback_timeout: 0`", hook_threads=False)
PEERS = (
    Contender("bundled langfuse", _BUNDLED_LANGFUSE, langfuse_variables, 21),
    Contender("bundled nemo_relay", "observability/nemo_relay", _relay_variables, 20),
    Contender("agento11y-hermes, without content", "agento11y", _otlp_variables, 20),
)


def from_folder(folder, sends):
    """How many spans it should make is not known, so its row only shows what arrived."""
    name = yaml.safe_load((folder / "plugin.yaml").read_text(encoding="utf-8"))["name"]
    return Contender(name, name, VARIABLES[sends], folder=folder)


class Running:
    """An agent's process; see agent.py."""

    def __init__(self, contender, box, sink):
        self.contender, self.box, self.sink = contender, box, sink
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = box.start("-m", "benchmarks.agent", contender.plugin, program="python", **pipes)
        self.load = self.answer()
        if contender.plugin and not self.load:
            raise SystemExit(f"Hermes did not load {contender.title}.\n{box.text()[-2000:]}")

    def ask(self, **shape):
        print(json.dumps(shape), file=self.process.stdin)

    def answer(self):
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"The agent with {self.contender.title} ended.\n{self.box.text()[-2000:]}")
        return json.loads(line)

    def run(self, **shape):
        self.ask(**shape)
        return self.answer()

    def recorded(self):
        """How many finished spans our journal has."""
        with suppress(JournalError), Journal(self.box.data, read_only=True) as journal:
            return sum(entry.recorded for entry in delivery_stats(journal))

    def index(self):
        """Index for `search` what our worker has left for later. How many ms of CPU that took."""
        if self.contender.plugin != PLUGIN_NAME:
            return 0
        with Journal(self.box.data) as journal:
            began = time.thread_time()
            list(update_index(journal))
            return (time.thread_time() - began) * 1000

    def finalize(self):
        print("finalize", file=self.process.stdin)
        self.answer()

    def end(self):
        self.process.stdin.close()
        self.process.wait()
        self.box.wait_for_workers()


@contextmanager
def running(contender, venv, *, fault=None):
    with ExitStack() as stack:
        model, sink = stack.enter_context(ScriptedModel({})), stack.enter_context(Sink())
        sink.fault = fault
        settings = {"prices": PRICES, "requests": contender.requests}
        if contender.history:
            settings["destinations"] = {"langfuse": {"type": "langfuse", "history": contender.history}}
        box = stack.enter_context(Sandbox(model, venv=venv, observed=False, listener=None, settings=settings))
        if not contender.hook_threads:
            box.configure({"plugins": {"hook_callback_timeout": 0}})
        if contender.folder:
            box.copy_plugin(contender.folder, contender.plugin)
            box.configure({"plugins": {"disabled": [_BUNDLED_LANGFUSE]}})  # the name `langfuse` would enable both
        box.enable(filter(None, [contender.plugin]))
        box.env |= contender.variables(sink.url, box.root) if contender.variables else {}
        box.env |= {"BENCH_HOOKS": " ".join(HOOKS), "BENCH_MODEL_URL": model.base_url}
        box.env["PYTHONPATH"] = str(Path(__file__).parents[1])
        yield Running(contender, box, sink)
