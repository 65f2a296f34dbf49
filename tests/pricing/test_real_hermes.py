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


def test_a_side_task_on_the_responses_format_has_its_cost():
    api_mode = "codex_responses"
    with Scenario(COMPRESSING, config={"compression": COMPRESS}).sandbox(settings=PRICES) as box:
        url = box.model.base_url
        task = {"provider": "custom", "model": MODEL_NAME, "base_url": url, "api_key": "x", "api_mode": api_mode}
        box.configure({"auxiliary": {"compression": task | {"context_length": 128_000}}})
        box.oneshot(TASK)
        assert [each.api_mode for each in box.model.exchanges if each.reply is SUMMARY] == [api_mode]
        assert [call.cost_usd for call in calls(box, "compression")] == [0.006]


def test_a_stream_that_hermes_asks_for_again_makes_the_sum_a_lower_bound(monkeypatch):
    broken = Reply(reasoning="Let me think. " * 20, tools=[("terminal", {})], headers={"Content-Length": "999999"})
    wire = scripted.FORMATS["completions"]
    cut = replace(wire, stream=lambda exchange: list(wire.stream(exchange))[: 5 if exchange.reply is broken else None])
    monkeypatch.setitem(scripted.FORMATS, "completions", cut)
    with Scenario({TASK: [broken, say("Done.")]}).played(settings=PRICES) as box:
        assert len([each for each in box.model.exchanges if each.route == TASK]) == 2
        assert any(attr.USAGE_INCOMPLETE in call.attributes for call in calls(box))
        assert box.hermes_trace("costs").stdout.splitlines()[2].endswith("+")


def test_the_price_that_an_endpoint_lists_is_found(monkeypatch):
    def list_models(handler):
        entry = {
            "id": MODEL_NAME,
            "context_length": 128_000,
            "pricing": {"prompt": "0.000002", "completion": "0.00001"},
        }
        handler._send_json(200 if handler.path == "/v1/models" else 404, {"data": [entry]}, {})

    monkeypatch.setattr(scripted._Handler, "do_GET", list_models)
    with Scenario({TASK: [say("Done.", usage=Usage(1000, 100, 0, 0))]}).played() as box:
        assert [(call.text(attr.COST_SOURCE), call.cost_usd) for call in calls(box)] == [("endpoint", 0.003)]


def test_most_of_hermess_catalogue_gets_its_published_price():
    with Scenario({}).sandbox() as box:
        measured = json.loads(box.hermes_trace("costs", "--coverage", "--json").stdout)
    assert measured["published"] > 50
    assert measured["share"] >= 0.95
