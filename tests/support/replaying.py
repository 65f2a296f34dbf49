"""A scripted provider for `hermes trace replay`, and a home that uses it."""

import json
import re
from dataclasses import replace

from hermes_observability.demo.home import OFFLINE, merge
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Usage, call, say
from hermes_observability.model import attributes as attr
from support.conversations import conversation

PRICES = {
    "sample-model": {"input": 2, "output": 10, "cache_read": 0.2},
    "cheap": {"input": 1, "output": 4, "cache_read": 0.1},
}
STEPS = [("terminal", {"command": "df"}, "40% used"), ("read_file", {"path": "notes.txt"}, "Keep it below 80%.")]
USUAL = [call("terminal", command="df"), call("read_file", path="notes.txt"), say("The disk is fine.")]


class StepModel(ScriptedModel):
    """Chooses a reply by the model's name and by the step, since a replay's calls come in any order."""

    def __init__(self):
        super().__init__({})
        self.replies = {"cheap": list(USUAL), "sample-model": list(USUAL)}
        self.usage = lambda request: Usage(1000, 10, cached=0, reasoning=0)
        self.on_request = lambda exchange: None

    def answer(self, api_mode, request, headers):
        exchange = super().answer(api_mode, request, headers)
        step = len(
            re.findall(r'"(?:tool|tool_result|function_call_output)"', json.dumps(request))
        )  # the results so far
        self.on_request(exchange)
        return replace(exchange, reply=replace(self.replies[exchange.model][step], usage=self.usage(request)))


class Rig:
    """A home whose provider is the scripted model. Its turns are replayed through Hermes's real clients."""

    def __init__(self, home, model):
        self.home, self.model = home, model
        self.configure()

    def configure(self, env=None, config=None, **settings):
        self.home.configure(env, **{"prices": PRICES, **settings})
        provider = {"provider": "custom", "default": "sample-model", "base_url": self.model.base_url, "api_key": "x"}
        path = self.home.path / "config.yaml"
        whole = merge(json.loads(path.read_text()), {**OFFLINE, "model": provider})
        path.write_text(json.dumps(merge(whole, config or {})))

    def record(self, name="turn", steps=STEPS, shared=None, **options):
        """Gives the turn's id."""
        port = int(self.model.origin.rpartition(":")[2])
        where = {attr.SERVER_ADDRESS: "127.0.0.1", attr.SERVER_PORT: port, **(shared or {})}
        spans = conversation(name, steps, shared=where, **options)
        self.home.record(spans)
        return spans[-1].id

    def replay(self, *args):
        return self.home.run("replay", "--model", "cheap", "--yes", *args)

    def results(self, *args):
        return [step["result"] for turn in self.replay("--json", *args).json["turns"] for step in turn["details"]]

    @property
    def requests(self):
        return [exchange.request for exchange in self.model.exchanges]
