"""Trace context that leaves real Hermes, and OpenTelemetry spans that enter it."""

import sys
from dataclasses import replace

import pytest

from hermes_observability.agent import hooks
from hermes_observability.agent.trace_context import TraceContext
from hermes_observability.config.settings import load_settings
from hermes_observability.model.spans import Kind, Outcome
from support import drivers
from support.drivers import TASK
from support.replay import recorded
from support.sandbox import HERMES, PLUGINS
from support.scenarios import DONE, SCENARIOS, Scenario, call, playable, toolsets

CALLER = f"00-{'a' * 32}-{'b' * 16}-01"
BRIDGED = "mcp_bridged"


def traceparent(span):
    return f"00-{span.trace_id}-{span.span_id}-01"


def sent(box):
    """The traceparent of each request that had one."""
    return [
        value for each in box.model.exchanges for name, value in each.headers.items() if name.lower() == "traceparent"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "api_mode", "env"),
    [
        ("retry_429", "anthropic_messages", {}),
        ("retry_429", "codex_responses", {}),
        ("nested_orchestrator", "chat_completions", {"TRACEPARENT": CALLER}),
    ],
)
def test_each_model_request_names_its_own_span(name, api_mode, env):
    with replace(SCENARIOS[name], api_mode=api_mode).played(settings={"propagate": ["model"]}, env=env) as box:
        calls = [
            span for span in recorded(box.home) if span.kind is Kind.MODEL and "hermes.side_task" not in span.attributes
        ]
    assert len(calls) > 1 and sorted(sent(box)) == sorted(map(traceparent, calls))
    assert not env or {span.trace_id for span in calls} == {"a" * 32}


@pytest.mark.slow
def test_an_mcp_server_continues_the_trace_under_the_tools_span(sink):
    def drive(box):
        server = {"command": sys.executable, "args": [str(PLUGINS / "traced_mcp_server.py"), f"{sink.url}/v1/traces"]}
        box.configure({"mcp_servers": {"city-weather": server}, "mcp_discovery_timeout": 120})
        drivers.query(box)

    scenario = replace(SCENARIOS[BRIDGED if BRIDGED in playable(HERMES) else "mcp_tool"], drive=drive)
    with scenario.played(settings={"propagate": "MCP"}, plugins=[PLUGINS / "traced"]) as box:
        tools = {(span.trace_id, span.span_id) for span in recorded(box.home) if span.kind is Kind.TOOL}
    assert sink.spans and {(span.trace_id, span.parent_id) for span in sink.spans} <= tools
    assert sent(box) == []


@pytest.mark.slow
def test_a_plugins_own_spans_land_under_its_tool_masked(sink):
    secret, arguments = "correct-horse" + "-battery", {"item": "nails"}
    bridged = call("tool_call", calls=[{"name": "look_up", "arguments": arguments}])
    asks = bridged if BRIDGED in playable(HERMES) else call("look_up", **arguments)
    scenario = Scenario({TASK: [asks, DONE]}, drivers.query, config=toolsets("shop"))
    settings = {"destinations": {"sink": sink.settings()}, "exit_wait_seconds": 120}
    with scenario.played(plugins=[PLUGINS / "traced"], env={"SHOP_PASSWORD": secret}, settings=settings) as box:
        spans, shown = {span.name: span for span in recorded(box.home)}, box.trace("show").stdout
    tool, outer, inner = (spans[name] for name in ("execute_tool look_up", "look up", "read cache"))
    assert [span.name for span in spans.values() if span.kind is Kind.CUSTOM] in (
        ["read cache", "look up"],
        ["look up", "read cache"],
    )
    assert (outer.trace_id, outer.parent_id, inner.parent_id) == (tool.trace_id, tool.span_id, outer.span_id)
    assert (outer.outcome, inner.outcome, inner.error) == (Outcome.OK, Outcome.ERROR, "KeyError: 'nails'")
    assert outer.content["input"]["dsn"].startswith("with ") and secret not in repr((spans, sink.spans))
    assert sink.named("look up")[0].parent_id == tool.span_id and "read cache" in shown and sent(box) == []


@pytest.mark.parametrize(
    ("api_mode", "base_url", "headers", "added"),
    [
        ("chat_completions", "https://model.invalid", {"x-own": "1"}, True),
        ("chat_completions", "https://model.invalid", {"Traceparent": CALLER}, False),
        ("chat_completions", "acp://copilot", None, False),
        ("bedrock_converse", "https://model.invalid", None, False),
    ],
)
def test_only_the_header_is_added_and_only_where_it_can_be(api_mode, base_url, headers, added):
    request = {"messages": [], **({"extra_headers": dict(headers)} if headers else {})}
    middleware = TraceContext({"model"}).around_model(hooks.middleware(lambda *_: None))
    passed = middleware(request=request, next_call=lambda sent: sent, api_mode=api_mode, base_url=base_url, turn_id="t")
    assert request.get("extra_headers") == headers and (passed is not request) == added
    if added:
        del passed["extra_headers"]["traceparent"]
        assert passed == request


@pytest.mark.parametrize("typed", [["model", "mcp"], "model, mcp", " MCP Model ", ["Model,mcp"]])
def test_the_setting_as_people_type_it(typed):
    settings, problems = load_settings({"propagate": typed})
    assert settings.propagate == ["mcp", "model"] and all(problem.notice for problem in problems)


@pytest.mark.parametrize(
    "raw", [{"propagate": True}, {"propagate": ["models"]}, {"propagate": "model", "requests": "hook"}]
)
def test_a_setting_that_cannot_work_is_reported(raw):
    (problem,) = load_settings(raw)[1]
    assert problem.subject.startswith("propagate") and not problem.notice
