"""Costs of real Hermes's calls to a scripted model that stands behind a provider's name."""

import json
from dataclasses import replace

import pytest

from hermes_observability.demo import model as scripted
from hermes_observability.demo.script import MODEL_NAME, Reply, Usage, say
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.drivers import TASK
from support.replay import recorded
from support.sandbox import HERMES
from support.scenarios import COMPRESS, OVERFLOWING, SIDE_CALL_HOOKS, Scenario, site_packages

pytestmark = pytest.mark.slow

SUMMARY = say(f"The user said: {TASK}", usage=Usage(5000, 200, 0, 0))
COMPRESSING = {**OVERFLOWING, "aux:compression": [SUMMARY]}
PRICES = {"prices": {MODEL_NAME: {"input": 1, "output": 5}}}
#: Leaves a file if the agent's process has imported genai-prices by the end of a turn.
SPY = """import os, sys
def register(ctx):
    def look(**_):
        if "genai_prices" in sys.modules:
            open(os.path.join(os.environ["SANDBOX_ROOT"], "imported"), "w").close()
    ctx.register_hook("on_session_end", look)
"""


def calls(box, task=None):
    return [span for span in recorded(box.home) if span.kind is Kind.MODEL and span.text(attr.SIDE_TASK) == task]


def test_a_first_run_sends_its_costs_without_importing_the_prices(langfuse, tmp_path):
    (spy := tmp_path / "spy").mkdir()
    (spy / "plugin.yaml").write_text("name: spy\n")
    (spy / "__init__.py").write_text(SPY)
    scenario = Scenario(COMPRESSING, config={"compression": COMPRESS}, api_mode="anthropic_messages")
    with scenario.sandbox(env=langfuse.env() | {"ANTHROPIC_API_KEY": "scripted"}, plugins=[spy]) as box:
        url = f"{box.model.origin}/anthropic"
        box.configure({"model": {"provider": "anthropic", "default": "claude-haiku-4-5", "base_url": url}})
        assert box.oneshot(TASK).returncode == 0
        assert box.hermes_trace("ship").returncode == 0
        first, (compression,) = calls(box)[0], calls(box, "compression")
        assert (first.text(attr.COST_SOURCE), first.cost_usd) == ("genai-prices", (400 + 600 * 0.1 + 50 * 5) / 1e6)
        total = json.loads(box.hermes_trace("costs", "--json").stdout)["total"]["cost_usd"]
        assert langfuse.total_cost() == pytest.approx(total)
        assert not (box.root / "imported").exists()
        # With hooks for side calls, Hermes loses this provider's usage both there and in its ledger.
        hooked = SIDE_CALL_HOOKS[1] in (site_packages(HERMES) / SIDE_CALL_HOOKS[0]).read_text()
        assert compression.cost_usd == (None if hooked else 0.006)


@pytest.mark.parametrize(
    ("api_mode", "path", "status", "shown"),
    [("codex_responses", "/v1", "upper_bound", "≤$0.0060"), ("anthropic_messages", "", "lower_bound", "$0.0020+")],
)
def test_a_side_task_whose_cached_tokens_hermes_drops_is_marked_as_a_bound(api_mode, path, status, shown):
    summary = replace(SUMMARY, usage=Usage(5000, 200, 4000, 0))  # its bill is $0.0024
    prices = {"prices": {MODEL_NAME: {"input": 1, "output": 5, "cache_read": 0.1}}}
    scenario = Scenario({**OVERFLOWING, "aux:compression": [summary]}, config={"compression": COMPRESS})
    with scenario.sandbox(settings=prices) as box:
        url = box.model.origin + path
        task = {"provider": "custom", "model": MODEL_NAME, "base_url": url, "api_key": "x", "api_mode": api_mode}
        box.configure({"auxiliary": {"compression": task | {"context_length": 128_000}}})
        box.oneshot(TASK)
        assert [each.api_mode for each in box.model.exchanges if each.reply is summary] == [api_mode]
        assert [call.text(attr.COST_STATUS) for call in calls(box, "compression")] == [status]
        lines = box.hermes_trace("costs", "--by", "side-task").stdout.splitlines()
        assert shown in next(line for line in lines if line.startswith("compression")).split()


@pytest.mark.parametrize("name", scripted.FORMATS)
def test_a_stream_that_hermes_asks_for_again_makes_the_sum_a_lower_bound(monkeypatch, name):
    """Under `hermes -z`, where it does not even log that."""
    broken = Reply(reasoning="Let me think. " * 20, tools=[("terminal", {})], headers={"Content-Length": "999999"})
    wire = scripted.FORMATS[name]
    cut = replace(wire, stream=lambda exchange: list(wire.stream(exchange))[: 5 if exchange.reply is broken else None])
    monkeypatch.setitem(scripted.FORMATS, name, cut)
    script = {TASK: [broken, Reply(tools=[("terminal", {"command": "true"})]), say("Done.")]}
    with Scenario(script, api_mode=wire.api_mode).sandbox(settings=PRICES) as box:
        box.oneshot(TASK)
        assert len([each for each in box.model.exchanges if each.route == TASK]) == 3
        first, *_, last = (attr.USAGE_INCOMPLETE in call.attributes for call in calls(box))
        assert (first, last) == (True, False)
        assert box.hermes_trace("costs").stdout.splitlines()[2].endswith("+")


def test_the_price_that_an_endpoint_lists_is_found(monkeypatch):
    def list_models(handler):
        entry = {
            "id": MODEL_NAME,
            "context_length": 128_000,
            "pricing": {"prompt": "0.000002", "completion": "0.00001"},
        }
        handler._send_json(200 if handler.path == "/v1/models" else 404, {"data": [entry]}, {})

    monkeypatch.setattr(scripted._ModelHandler, "do_GET", list_models)
    with Scenario({TASK: [say("Done.", usage=Usage(1000, 100, 0, 0))]}).played() as box:
        assert [(call.text(attr.COST_SOURCE), call.cost_usd) for call in calls(box)] == [("endpoint", 0.003)]


def test_most_of_hermess_catalogue_gets_its_published_price():
    with Scenario({}).sandbox() as box:
        measured = json.loads(box.hermes_trace("costs", "--coverage", "--json").stdout)
    assert measured["published"] > 50
    assert measured["share"] >= 0.95
