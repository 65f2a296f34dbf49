from dataclasses import replace

import pytest
from langfuse import LangfuseOtelSpanAttributes

from hermes_observability.langfuse import mapping as lf
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.otlp.encoding import encode
from support.backends import decode_spans
from support.spans import TOOLS, hex_id, make_span, model_span, sample_turn

TURN = sample_turn()


def sent(*spans, **options):
    return decode_spans(encode(spans, lf.LangfuseMapping(**options)))


def sample(key):
    return next(span for span in sent(*TURN) if span.span_id == hex_id(("turn", key)))


def test_every_name_is_one_that_the_sdk_knows():
    known = {attr.USER_ID: "u", attr.ENVIRONMENT: "e", attr.RELEASE: "r", attr.PROMPT_VERSION: "v"}
    joined = make_span(kind=Kind.TURN, parent_id="a" * 16, attributes=known)
    names = {name for span in sent(*TURN, joined) for name in span.attributes}
    names.remove("gen_ai.tool.name")  # the server's mapping knows it, and the SDK has no use for it
    assert len(names) == 20 and names <= set(vars(LangfuseOtelSpanAttributes).values())


def test_names_and_types():
    assert {(span.name, span.attributes[lf.TYPE]) for span in sent(*TURN)} == {
        ("cli turn", "agent"),
        ("subagent", "agent"),
        ("chat sample-model", "generation"),
        ("execute_tool terminal", "tool"),
        ("approval", "guardrail"),
        ("retry wait", "span"),
    }


def test_every_span_names_its_trace_and_session():
    assert {(s.attributes[lf.TRACE_NAME], s.attributes["session.id"]) for s in sent(*TURN)} == {
        ("cli turn", "session-1")
    }


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({attr.PLATFORM: "telegram"}, "telegram turn"),
        ({attr.TURN_KIND: "cron", attr.CRON_JOB_ID: "7", attr.CRON_JOB_NAME: "digest"}, "cron: digest"),
        ({attr.TURN_KIND: "cron"}, "cron"),
        ({attr.TURN_KIND: "background_review"}, "background review"),
    ],
)
def test_trace_names_say_what_kind_of_work_it_was(attributes, name):
    (root,) = sent(make_span(kind=Kind.TURN, attributes=attributes))
    assert root.name == root.attributes[lf.TRACE_NAME] == name


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({attr.SIDE_TASK: "title_generation"}, "title generation"),
        ({attr.SIDE_TASK: "other"}, "side call"),
        ({attr.SIDE_TASK: "compression", attr.SUBAGENT_ID: "1"}, "compression"),
        ({attr.SUBAGENT_ID: "1", attr.SUBAGENT_ROLE: "leaf"}, "subagent: chat sample-model"),
        ({attr.SUBAGENT_ID: "1", attr.SUBAGENT_ROLE: "orchestrator"}, "orchestrator: chat sample-model"),
    ],
)
def test_the_graph_keeps_side_calls_and_subagents_apart_from_the_main_agent(attributes, name):
    assert sent(model_span(attributes=attributes))[0].name == name


def test_tags_and_metadata_hold_what_people_filter_by():
    known = {attr.TAGS: ["mine"], attr.SKILLS: ["pdf"], attr.SKILL: "pdf", attr.MCP_SERVER: "git", attr.PROFILE: "work"}
    (span,) = sent(make_span(attributes=known | {attr.CRON_JOB_NAME: "digest"}))
    assert span.attributes[lf.TRACE_TAGS] == ["hermes", "mine", "platform:cli", "skill:pdf", "mcp:git", "cron:digest"]
    assert span.json(lf.METADATA).items() >= {"hermes.profile": "work", "hermes.outcome": "ok"}.items()


@pytest.mark.parametrize(("kind", "tagged"), [("memory", True), ("skill", True), ("cron", True), ("file", False)])
def test_a_turn_in_which_the_agent_changed_itself_has_a_tag(kind, tagged):
    (span,) = sent(make_span(kind=Kind.TURN, attributes={attr.TOTAL_CHANGES[kind]: 1}))
    assert ("changed-itself" in span.attributes[lf.TRACE_TAGS]) == tagged


def test_chat_is_in_the_shape_that_langfuse_renders():
    call = {"id": "call-1", "type": "function", "function": {"name": "terminal", "arguments": '{"command": "ls"}'}}
    thinking = [{"type": "thinking", "content": "I should look."}]
    reply = {"role": "assistant", "content": None, "tool_calls": [call], "thinking": thinking}
    request = sample("answers").json(lf.INPUT)
    assert sample("asks").json(lf.OUTPUT) == request["messages"][2] == reply
    assert (request["tools"], request["messages"][0]["role"]) == (TOOLS, "system")
    assert sample("asks").json(lf.PARAMETERS) == {"temperature": 0.2}
    assert sample("root").attributes[lf.INPUT] == "List the files: ファイル 🦀"


def test_usage_buckets_do_not_overlap_and_cost_has_its_total():
    assert sample("asks").json(lf.USAGE) == {
        "input": 300,
        "input_cached_tokens": 600,
        "input_cache_creation": 100,
        "output": 20,
        "output_reasoning_tokens": 30,
        "total": 1050,
    }
    assert sample("asks").json(lf.COST) == {"input": 0.01, "output": 0.02, "input_cached_tokens": 0.003, "total": 0.033}
    assert not {lf.USAGE, lf.COST} & sample("root").attributes.keys()


def test_without_our_cost_reasoning_stays_in_the_output_for_langfuse_to_price():
    (span,) = sent(model_span(usage=Usage(100, 50, reasoning=30), attributes={attr.COST_INPUT: 0.01}))
    assert (span.json(lf.USAGE), span.json(lf.COST)) == ({"input": 100, "output": 50, "total": 150}, None)


def test_unknown_usage_is_absent_but_a_failed_attempt_is_kept_from_the_tokenizer():
    assert sent(model_span())[0].json(lf.USAGE) is None
    assert (sample("failed").json(lf.USAGE), sample("failed").json(lf.COST)) == ({"input": 0, "output": 0}, None)


def test_levels():
    assert {outcome.value: sent(make_span(outcome=outcome))[0].attributes.get(lf.LEVEL) for outcome in Outcome} == {
        "ok": None,
        **dict.fromkeys(["error", "timeout", "incomplete"], "ERROR"),
        **dict.fromkeys(["blocked", "cancelled"], "WARNING"),
    }
    assert sample("failed").attributes[lf.STATUS_MESSAGE] == "Too many requests"


def test_only_a_turn_with_a_foreign_parent_is_marked_as_a_root():
    spans = sent(make_span(kind=Kind.TURN, parent_id="a" * 16), *TURN)
    assert [span.attributes.get(lf.IS_APP_ROOT) for span in spans] == [True] + [None] * len(TURN)


def test_the_time_of_the_first_token():
    assert sample("asks").attributes[lf.FIRST_TOKEN] == "2026-09-21T14:13:22.250Z"


def test_the_environment_fits_the_pattern_and_that_of_the_destination_wins():
    span = make_span(attributes={attr.ENVIRONMENT: "Prod EU", attr.RELEASE: "1"})
    assert sent(span)[0].attributes[lf.ENVIRONMENT] == "prod-eu"
    own = sent(span, environment="test", release="2")[0].attributes
    assert (own[lf.ENVIRONMENT], own[lf.RELEASE]) == ("test", "2")


def test_spans_without_content_have_no_input_or_output():
    assert not any({lf.INPUT, lf.OUTPUT} & s.attributes.keys() for s in sent(*(replace(s, content={}) for s in TURN)))


def test_a_subscription_call_costs_nothing_rather_than_its_list_price():
    (call,) = sent(model_span(usage=Usage(10, 5), attributes={attr.COST_STATUS: "included"}))
    assert call.json(lf.COST) == {"total": 0}
