"""A real Phoenix reads what we send."""

import json
import time
from contextlib import closing

import httpx
import pytest

from hermes_observability.api import open_journal
from hermes_observability.demo import turn as demo
from hermes_observability.demo.script import MODEL_NAME
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Verdict
from hermes_observability.model.spans import Usage
from hermes_observability.otlp import config
from support.commands import Home, ago
from support.langfuse_standin import LangfuseStandIn
from support.replay import recorded
from support.sandbox import wait_until
from support.scenarios import SCENARIOS
from support.servers import Phoenix
from support.spans import TURN_TOKENS, hex_id, model_span, sample_turn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def phoenix():
    with Phoenix() as server:
        yield server


@pytest.fixture(scope="module", params=["http", "grpc"])
def stored(request, phoenix, tmp_path_factory):
    """The sample turn as Phoenix has it, by the keys of its spans."""
    protocol = request.param
    turn = sample_turn(protocol, time.time_ns())
    endpoint = phoenix.grpc_url if protocol == "grpc" else phoenix.url
    settings = {"endpoint": endpoint, "protocol": protocol, "project": protocol, "compression": "gzip", "timeout": 120}
    (spec,) = config.from_settings("phoenix", {"type": "otlp", **settings}, {}).specs
    with closing(spec.connect(tmp_path_factory.mktemp("state"))) as destination:
        for batch in ([], turn[:4], turn[4:], turn):  # a check, children before the root, and all of it again
            assert destination.send(batch).verdict is Verdict.DELIVERED
    spans = {span["context"]["span_id"]: span for span in phoenix.wait_for_spans(len(turn), project=protocol)}
    keys = ("failed", "retry wait", "asks", "approval", "tool", "inner", "subagent", "answers", "root")
    return {key: spans[hex_id((protocol, key))] for key in keys}


def test_the_tree_has_its_kinds_parents_and_session(stored):
    keys = {span["context"]["span_id"]: key for key, span in stored.items()}
    assert {key: (span["span_kind"], keys.get(span["parent_id"])) for key, span in stored.items()} == {
        "root": ("AGENT", None),
        "failed": ("LLM", "root"),
        "retry wait": ("CHAIN", "root"),
        "asks": ("LLM", "root"),
        "tool": ("TOOL", "root"),
        "approval": ("GUARDRAIL", "tool"),
        "subagent": ("AGENT", "root"),
        "inner": ("LLM", "subagent"),
        "answers": ("LLM", "root"),
    }
    assert {span["attributes"]["session.id"] for span in stored.values()} == {"session-1"}


def test_only_the_failed_attempt_is_an_error(stored):
    errors = {key: span["status_message"] for key, span in stored.items() if span["status_code"] == "ERROR"}
    assert errors == {"failed": "Too many requests"}


def test_the_root_and_the_tool_have_their_input_and_output(stored):
    root, tool = stored["root"]["attributes"], stored["tool"]["attributes"]
    assert (root["input.value"], root["output.value"]) == ("List the files: ファイル 🦀", "There is one file.")
    assert (tool["tool.name"], json.loads(tool["input.value"])) == ("terminal", {"command": "ls"})
    assert "notes.txt" in tool["output.value"]


def test_messages_become_those_that_phoenix_renders(stored):
    answers, asks = stored["answers"]["attributes"], stored["asks"]["attributes"]
    roles = [answers[f"llm.input_messages.{index}.message.role"] for index in range(4)]
    assert roles == ["system", "user", "assistant", "tool"]
    assert answers["llm.input_messages.1.message.content"] == "List the files: ファイル 🦀"
    assert answers["llm.output_messages.0.message.content"] == "There is one file."
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
    assert (asks[f"{call}.name"], json.loads(asks[f"{call}.arguments"])) == ("terminal", {"command": "ls"})
    assert "I should look." in [value for name, value in asks.items() if name.startswith("llm.output_messages")]
    assert "terminal" in str(asks["llm.tools.0.tool.json_schema"])


def test_tokens_are_counted_once(stored):
    assert sum(span["attributes"].get("llm.token_count.total", 0) for span in stored.values()) == TURN_TOKENS
    counts = {name: count for name, count in stored["asks"]["attributes"].items() if name.startswith("llm.token_count")}
    assert {name.removeprefix("llm.token_count."): count for name, count in counts.items()} == {
        "prompt": 1000,
        "completion": 50,
        "total": 1050,
        "prompt_details.cache_read": 600,
        "prompt_details.cache_write": 100,
        "completion_details.reasoning": 30,
    }


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_real_one_shot_run_reaches_phoenix_and_langfuse_before_it_ends(phoenix, protocol):
    endpoint, project = phoenix.grpc_url if protocol == "grpc" else phoenix.url, f"real-{protocol}"
    entry = {"type": "otlp", "endpoint": endpoint, "protocol": protocol, "project": project, "timeout": 120}
    if protocol == "grpc":
        entry["phoenix_url"] = phoenix.url
    settings = {"destinations": {"phoenix": entry}, "exit_wait_seconds": 120}
    settings["prices"] = {MODEL_NAME: {"input": 3, "output": 15, "cache_read": 0.3}}
    with LangfuseStandIn() as langfuse, SCENARIOS["demo"].played(env=langfuse.env(), settings=settings) as box:
        parents = {span.span_id: span.parent_id for span in recorded(box.home)}
        usages = [exchange.reply.usage for exchange in box.model.exchanges if exchange.reply.status == 200]
        with open_journal(box.home) as journal:
            dollars, trace_id = journal.costs().total.cost_usd, journal.turn().trace_id
    served = sum(usage.prompt + usage.completion for usage in usages)
    assert (len(parents), langfuse.ids(), langfuse.total_tokens()) == (15, set(parents), served)
    spans = phoenix.wait_for_spans(len(parents), project=project)
    assert {span["context"]["span_id"]: span["parent_id"] for span in spans} == parents
    assert sum(span["attributes"].get("llm.token_count.total", 0) for span in spans) == served
    calls = [span["attributes"] for span in spans if span["span_kind"] == "LLM"]
    assert {call["llm.input_messages.0.message.role"] for call in calls} == {"system"}
    assert sum(demo.PROMPT in json.dumps(call) for call in calls) == 5
    bill = sum((usage.prompt - usage.cached) * 3 + usage.cached * 0.3 + usage.completion * 15 for usage in usages) / 1e6
    wait_until(lambda: cost_of(summary(phoenix, trace_id)) > bill * 0.99, "Phoenix's costs")
    assert [dollars, langfuse.total_cost(), cost_of(summary(phoenix, trace_id))] == pytest.approx([bill] * 3)


def test_costs_status_latency_and_link_as_phoenix_has_them(phoenix):
    home, turn = Home(), sample_turn("priced", ago(3600))
    prices = {attr.COST_INPUT: 0.04, attr.COST_OUTPUT: 0.012}  # of 1,200 and 30 tokens
    raised = {attr.COST: 0.9, attr.COST_INPUT: 0.5, attr.COST_OUTPUT: 0.4}  # the model's prices have changed
    calls = [
        model_span("first", Usage(1200, 30), attributes={attr.COST: 0.052, **prices}, **in_turn(turn, 1)),
        model_span("second", Usage(1000, 100), attributes=raised, **in_turn(turn, 2)),
    ]
    home.configure(destinations={"phoenix": {"type": "otlp", "endpoint": phoenix.url, "project": "priced"}})
    home.record([*calls, turn[-1]])
    assert home.run("score", "last", "bad").code == home.run("ship").code == 0
    spans = phoenix.wait_for_spans(4, project="priced")
    assert {span["status_code"] for span in spans} == {"OK"}
    wait_until(lambda: cost_of(summary(phoenix, turn[0].trace_id)) > 0.95, "Phoenix's costs")
    trace = summary(phoenix, turn[0].trace_id)
    assert (trace["latencyMs"], cost_of(trace)) == (7000, pytest.approx(0.952, rel=1e-4))
    link = home.run("show", "--json").json["links"]["phoenix"]
    assert link == f"{phoenix.url}/redirects/traces/{turn[0].trace_id}"


def test_a_batch_waits_out_phoenixs_reload_though_it_rounds_an_entrys_time_down(phoenix, tmp_path, monkeypatch):
    costs = {attr.COST: 0.052, attr.COST_INPUT: 0.04, attr.COST_OUTPUT: 0.012}
    settings = {"type": "otlp", "endpoint": phoenix.url, "project": "reload", "timeout": 120}
    (spec,) = config.from_settings("phoenix", settings, {}).specs
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with closing(spec.connect(tmp_path)) as destination:
        for model in ("first-model", "second-model"):  # Phoenix's slow first answer would pass for a wait
            before = time.monotonic()
            destination.send([model_span(model, Usage(1200, 30), attributes={attr.REQUEST_MODEL: model, **costs})])
        assert max(destination.paused_until, time.monotonic()) > before + 6  # it sleeps 5 s between two reloads


def summary(phoenix, trace_id):
    query = "query ($id: String!) { getTraceByOtelId(traceId: $id) { latencyMs costSummary { total { cost } } } }"
    body = {"query": query, "variables": {"id": trace_id}}
    reply = httpx.post(f"{phoenix.url}/graphql", json=body, timeout=60, trust_env=False)
    return reply.json()["data"]["getTraceByOtelId"]


def cost_of(trace):
    return trace["costSummary"]["total"]["cost"] or 0


def in_turn(turn, at):
    return {"turn": "priced", "start_ns": turn[-1].start_ns, "at": at}
