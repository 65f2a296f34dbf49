"""Real Hermes, through each of its entry points."""

import json
from collections import Counter

import pytest

from hermes_observability.demo.turn import PRICES
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.langfuse_standin import LangfuseStandIn
from support.replay import TREES, outline, recorded
from support.scenarios import SCENARIOS

pytestmark = pytest.mark.slow

PATIENT = {"exit_wait_seconds": 60, "prices": PRICES}  # the machine that runs the tests may be busy


def own_steps(spans):
    return [span for span in spans if not span.text(attr.SIDE_TASK)]


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("demo", "cli"),
        ("anthropic_messages", "cli"),
        ("responses", "cli"),
        ("sigint_in_tool", "cli"),
        ("approval_manual", "cli"),
        ("tui_eof", "tui"),
        ("acp", "acp"),
        ("cron", "cron"),
        ("gateway_webhook", "webhook"),
        ("gateway_api_concurrent", "api_server"),
    ],
)
def test_the_tree_reaches_langfuse_before_the_process_ends(name, platform):
    with LangfuseStandIn() as langfuse, SCENARIOS[name].played(env=langfuse.env(), settings=PATIENT) as box:
        spans, served = recorded(box.home), box.model.exchanges
        assert "hermes-observability failed" not in "".join(log.read_text() for log in box.home.glob("logs/*.log"))
    assert Counter(outline(own_steps(spans)).splitlines()) == Counter(TREES[name].splitlines())
    assert (langfuse.ids(), langfuse.duplicates()) == ({span.span_id for span in spans}, {})
    assert {span.text(attr.PLATFORM) for span in spans} == {platform}
    usages = [call.reply.usage for call in served if call.reply.status == 200 and not call.route.startswith("aux:")]
    side_tokens = sum(span.usage.total for span in spans if span.text(attr.SIDE_TASK))
    assert langfuse.total_tokens() - side_tokens == sum(usage.prompt + usage.completion for usage in usages)
    call = next(span for span in spans if span.kind is Kind.MODEL)
    assert json.dumps(call.content["messages"][0]["content"])[1:200] in json.dumps(served[0].request)
    assert len(call.content["tools"]) == len(served[0].request["tools"])
    trace_names = {span.attributes["langfuse.trace.name"] for span in langfuse.spans}
    assert all(("hourly-check" if name == "cron" else platform) in text for text in trace_names)
    assert all(bool(span.text(attr.USER_ID)) == (name == "gateway_webhook") for span in spans)
