"""Each recording of real Hermes gives its right tree. The trees are in recordings/trees.txt."""

import re
from functools import cache

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.rollup import PHASES
from hermes_observability.model.spans import Kind, Outcome
from support import recordings
from support import replay as playing
from support.conformance import UNEXPOSED
from support.replay import TREES, calls_of, outline, play, recorded

replay = cache(playing.replay)


def of(name, kind):
    return [span for span in replay(name) if span.kind is kind]


@pytest.mark.parametrize("name", recordings.names())
def test_the_tree(name):
    assert outline(replay(name)) == TREES[name]


@pytest.mark.parametrize("name", recordings.names())
def test_tokens_equal_what_the_model_served(name):
    requests = recordings.load(name).meta["model_requests"]
    hooked = name.startswith("hermes-0.22/")  # else side calls come from Hermes's ledger, which a recording lacks
    served = [r["usage"] for r in requests if r["usage"] and (hooked or not r["route"].startswith("aux:"))]
    usages = [span.usage for span in replay(name) if span.usage]
    if name.rpartition("/")[2] in UNEXPOSED:
        served.pop()
    assert sorted((u.prompt, u.output, u.cache_read, u.cache_write) for u in usages) == sorted(
        (u["prompt"], u["completion"], u["cached"], u.get("cache_write", 0)) for u in served
    )


@pytest.mark.parametrize("name", recordings.names())
def test_every_span_has_its_roots_session_and_the_phases_add_up(name):
    spans = replay(name)
    roots = {span.span_id: span for span in spans if span.kind is Kind.TURN}
    assert all(span.session_id and span.session_id == roots[span.root_id].session_id for span in spans)
    assert all(span.kind is Kind.MODEL for span in spans if span.usage or span.cost_usd)
    for root in roots.values():
        phases = [root.number(name) for name in (*PHASES.values(), attr.TIME_OTHER)]
        assert min(phases) >= 0
        assert sum(phases) == pytest.approx(root.seconds, abs=1e-4)


@pytest.mark.parametrize("name", ["demo", "provider_fallback", "anthropic_messages", "responses", "failing_tool"])
def test_the_request_hook_gives_the_same_tree_and_messages(name):
    hooked = playing.replay(name, requests="hook")
    assert outline(hooked) == TREES[name]
    assert [span.content.get("messages") for span in hooked] == [span.content.get("messages") for span in replay(name)]


def test_only_the_middleware_sees_a_truncated_replys_usage():
    first = playing.replay("truncated_reply", requests="hook")[1]
    assert (first.outcome, first.usage) == (Outcome.INCOMPLETE, None)
    first, second = of("truncated_reply", Kind.MODEL)
    assert (first.texts(attr.FINISH_REASONS), first.content["reply"]["content"]) == (["length"], "The first half")
    assert (second.usage, second.cost_usd, second.text(attr.COST_STATUS)) == (None, None, "unknown")


@pytest.mark.parametrize("name", ["anthropic_messages", "responses"])
def test_other_formats_read_like_chat_completions(name):
    first, second = of(name, Kind.MODEL)
    system, user, assistant, tool = second.content["messages"]
    assert (system["role"], system["content"]) == ("system", recordings.SYSTEM_PROMPT)
    assert (user["role"], user["content"]) == ("user", "Please do the task.")
    assert (assistant["content"], assistant["tool_calls"][0]["function"]["name"]) == ("Let me look.", "terminal")
    assert tool["tool_call_id"] == assistant["tool_calls"][0]["id"]
    assert "hello" in tool["content"]
    assert [call.content["reply"]["reasoning"] for call in (first, second)] == [
        "A command will tell.",
        "That settles it.",
    ]
    assert "terminal" in [definition["function"]["name"] for definition in first.content["tools"]]
    assert first.content["parameters"]


def test_the_root_has_the_prompt_the_answer_and_the_totals():
    (root,) = of("demo", Kind.TURN)
    assert root.content == {
        "input": "Is version 2.4 ready to release?",
        "output": "Not yet: the migration guide is missing, and todo.txt lists it as the last open item.",
    }
    totals = attr.TOTAL_MODEL_CALLS, attr.TOTAL_TOOL_CALLS, attr.TOTAL_FAILURES, attr.TOTAL_TOKENS
    assert [root.count(name) for name in totals] == [7, 5, 2, 67_810]
    assert root.number(attr.TOTAL_COST) == pytest.approx((22_060 * 2 + 45_440 * 0.5 + 310 * 10) / 1e6)
    assert root.number(attr.TIME_RETRY_WAIT) == pytest.approx(1, abs=0.3)


def test_attempts_have_their_own_times_and_statuses():
    calls, waits = of("provider_down_500", Kind.MODEL), of("provider_down_500", Kind.RETRY_WAIT)
    assert [(c.count(attr.CALL_NUMBER), c.count(attr.ATTEMPT), c.count(attr.STATUS_CODE)) for c in calls] == [
        (1, attempt, 500) for attempt in (1, 2, 3)
    ]
    assert [(wait.start_ns, wait.end_ns) for wait in waits] == [
        (calls[n].end_ns, calls[n + 1].start_ns) for n in (0, 1)
    ]
    assert "Internal error" in of("provider_down_500", Kind.TURN)[0].content["error"]


def test_the_users_price_wins_over_a_stated_charge_which_is_kept_beside_it():
    calls = of("billed_cost", Kind.MODEL)
    assert [call.number(attr.STATED_COST) for call in calls] == [0.0125, 0.0075]
    assert {(call.text(attr.COST_SOURCE), call.cost_usd) for call in calls} == {("user", 0.0016)}


def test_an_approval_lies_within_its_tool_and_has_its_own_phase():
    (root,), (tool,), (approval,) = (of("approval_timeout", kind) for kind in (Kind.TURN, Kind.TOOL, Kind.APPROVAL))
    assert tool.start_ns <= approval.start_ns + 10**6 < approval.end_ns <= tool.end_ns
    assert root.number(attr.TIME_APPROVAL) == pytest.approx(approval.seconds, abs=1e-4)
    assert root.number(attr.TIME_TOOLS) < 1 < approval.seconds


def test_what_people_filter_by():
    assert of("mcp_tool", Kind.TOOL)[0].text(attr.MCP_SERVER) == "city_weather"
    assert of("skill_view", Kind.TURN)[0].texts(attr.SKILLS) == ["release-notes"]
    assert re.fullmatch("[0-9a-f]{12}", of("cron", Kind.TOOL)[0].text(attr.CRON_JOB_ID))
    assert re.fullmatch("[0-9a-f]{24}", of("gateway_webhook", Kind.TOOL)[0].text(attr.USER_ID))
    sessions = sorted(turn.session_id for turn in of("gateway_api_concurrent", Kind.TURN))
    assert sessions == ["session-alice", "session-alice", "session-bob", "session-carol"]
    assert len({turn.session_id for turn in of("resume", Kind.TURN)}) == 1


def test_a_renamed_session_keeps_its_id_and_notes_the_new_one():
    calls = of("compression_rotation", Kind.MODEL)
    assert calls[0].text(attr.RAW_SESSION_ID) is None
    assert calls[-1].text(attr.RAW_SESSION_ID) not in (None, calls[0].session_id)


def test_a_background_subagent_outlives_its_turn_in_the_same_trace():
    turn, child = of("subagent_background", Kind.TURN)[0], of("subagent_background", Kind.SUBAGENT)[0]
    assert child.trace_id == turn.trace_id
    assert child.end_ns > turn.end_ns
    assert child.content == {"input": "Inspect file a.", "output": "File a is fine."}


@pytest.mark.parametrize("name", ["demo", "approval_manual"])
def test_any_one_call_may_be_missing(name, tmp_path):
    for left_out in range(len(calls_of(name)[0][0])):
        ((calls, exit_ns),) = calls_of(name)
        hook = calls.pop(left_out)[0]
        play(tmp_path / str(left_out), calls, exit_ns)
        spans = recorded(tmp_path / str(left_out))
        ids = {span.span_id for span in spans}
        assert all(span.end_ns and (span.parent_id in ids or span.kind is Kind.TURN) for span in spans), hook
        assert sum(span.usage.total for span in spans if span.usage) == of(name, Kind.TURN)[0].count(attr.TOTAL_TOKENS)
        assert len([span for span in spans if span.kind is Kind.TOOL]) == len(of(name, Kind.TOOL)), hook
        if hook in ("post_tool_call", "post_approval_response"):
            assert Outcome.INCOMPLETE in [span.outcome for span in spans]
