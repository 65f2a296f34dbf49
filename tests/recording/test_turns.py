"""Grouping, parents and outcomes, where Hermes's hooks are late, missing or ambiguous."""

import json
import threading
from contextvars import copy_context
from types import SimpleNamespace

import pytest

from hermes_observability.hermes import hooks
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.worker.recording.open_turns import MOST_OPEN
from support.replay import outline


def outcomes(spans):
    return [(span.outcome, span.text(attr.ERROR_TYPE)) for span in spans]


def test_an_unfinished_turn_does_not_swallow_the_next(bench):
    bench.turn().start().use()
    bench.turn().start().answer()
    bench.wait(601)
    first, second = bench.spans(Kind.TURN)
    assert first.trace_id != second.trace_id
    assert outcomes([first, second]) == [("incomplete", "silence"), ("ok", None)]
    assert first.seconds < 1


def test_each_turn_of_an_endless_resumed_session_is_finished_at_its_own_end(bench):
    for _ in range(3):
        bench.turn().start().answer()
    turns = bench.spans(Kind.TURN)
    assert [(turn.session_id, turn.outcome) for turn in turns] == [("session", "ok")] * 3
    assert len({turn.trace_id for turn in turns}) == 3


def test_overlapping_calls_keep_their_own_data(bench):
    one, other = bench.turn("one").start().request(), bench.turn("other").start().request()
    other.reply("For the other")
    one.reply(tools=[("a", "read_file", {"path": "a"}), ("b", "read_file", {"path": "b"})])
    one.tool("b", "read_file", {"path": "b"}, "B").tool("a", "read_file", {"path": "a"}, "A")
    assert sorted((s.content["input"]["path"], s.content["output"]) for s in bench.spans(Kind.TOOL)) == [
        ("a", "A"),
        ("b", "B"),
    ]
    assert {s.session_id: s.content["reply"]["content"] for s in bench.spans(Kind.MODEL)} == {
        "one": None,
        "other": "For the other",
    }


@pytest.mark.parametrize("asked_as", ["same", None])
def test_tool_calls_with_one_id_or_none_stay_apart(bench, asked_as):
    turn = bench.turn().start().request().reply(tools=[(asked_as, "search", {"n": n}) for n in (1, 2)])
    turn.tool(asked_as or "made-up-2", "search", {"n": 2}, "two").tool(
        asked_as or "made-up-1", "search", {"n": 1}, "one"
    ).answer()
    assert sorted((s.content["input"]["n"], s.content["output"]) for s in bench.spans(Kind.TOOL)) == [
        (1, "one"),
        (2, "two"),
    ]


def test_a_worker_that_timed_out_is_not_recorded_again(bench):
    turn = bench.turn().start().request().reply(tools=[("a", "search", {})])
    turn.tool("a", "search", status="timeout").tool("a", "search").answer()
    assert outcomes(bench.spans(Kind.TOOL)) == [("timeout", "timeout")]


def test_tools_with_only_a_task_id_find_their_turn(bench):
    bench.turn("one", task="task-1").start().request().reply(tools=[("a", "execute_code", {})])
    bench.turn("other", task="task-2").start()
    for _ in range(2):
        bench.fire("post_tool_call", {"task_id": "task-1", "turn_id": "", "tool_call_id": "", "tool_name": "read_file"})
    script, *inner = bench.spans(Kind.TOOL)
    assert [span.parent_id for span in inner] == [script.span_id] * 2


def test_a_tool_outside_any_turn_is_kept(bench):
    bench.fire("post_tool_call", {"tool_name": "read_file", "duration_ms": 5})
    assert outline(bench.spans()) == "invoke_agent hermes: other ok\n  execute_tool read_file: ok\n"


def test_an_unannounced_review_is_its_own_trace_and_closes_by_itself(bench):
    bench.turn().start().answer()
    bench.turn().request().reply("Nothing to save.")
    bench.wait(16)
    review = bench.spans(Kind.TURN)[1]
    assert (review.text(attr.TURN_KIND), review.outcome) == ("background_review", "ok")
    assert (review.count(attr.TOTAL_TOKENS), review.content["output"]) == (110, "Nothing to save.")


def test_a_failed_turn_closes_after_a_grace_in_which_a_fallback_may_follow(bench):
    failing, saved = (bench.turn(name).start().request().error(401, retryable=False, reason="auth") for name in "ab")
    bench.wait(5)
    saved.request(retry=True).reply("Done").end()
    assert outcomes(bench.spans(Kind.TURN)) == [(None, None), ("ok", None)]
    bench.wait(11)
    assert outcomes(bench.spans(Kind.TURN)) == [("error", "auth"), ("ok", None)]
    assert bench.spans(Kind.TURN)[0].text(attr.TURN_ID) == failing.id


@pytest.mark.parametrize(
    "wait",
    [
        lambda turn: turn.request(),
        lambda turn: turn.request().reply(tools=[("a", "terminal", {})]),
        lambda turn: turn.request().reply(tools=[("a", "terminal", {})]).approval("a", choice=None),
        lambda turn: turn.request().error(429),
    ],
    ids=["model", "tool", "approval", "retry"],
)
def test_a_long_wait_is_not_silence(bench, wait):
    wait(bench.turn().start())
    bench.wait(3000)
    assert bench.spans(Kind.TURN)[0].outcome is None
    bench.wait(86_400)
    assert all(span.end_ns for span in bench.spans())
    assert bench.spans(Kind.TURN)[0].outcome.failed


def cut_off(turn, **raw):
    turn.request().fire(hooks.RETURNED, {**turn.api, "response": raw})


def half_a_call(turn):
    reply = SimpleNamespace(tool_calls=[SimpleNamespace(id="a", name="terminal", arguments='{"command": "ec')])
    turn.request().fire("post_api_request", {**turn.api, "assistant_message": reply})


LEFT_WITHOUT_A_HOOK = {
    "overflow": (lambda turn: turn.request().error(400, reason="context_overflow"), ("error", "context_overflow")),
    "unknown tool": (
        lambda turn: turn.request(tools=[{"name": "terminal"}]).reply(tools=[("a", "made_up", {})]),
        ("error", "unknown_tool"),
    ),
    "chat": (lambda turn: cut_off(turn, choices=[{"finish_reason": "length"}]), ("incomplete", "truncated")),
    "accepted": (lambda turn: turn.request().reply("Half", finish_reason="incomplete"), ("incomplete", "truncated")),
    "half a call": (half_a_call, ("error", "invalid_arguments")),
    "anthropic": (lambda turn: cut_off(turn, stop_reason="max_tokens"), ("incomplete", "truncated")),
    "responses": (
        lambda turn: cut_off(turn, incomplete_details={"reason": "max_output_tokens"}),
        ("incomplete", "truncated"),
    ),
}


@pytest.mark.parametrize("then", [lambda bench: bench.exit(), lambda bench: bench.turn().start()], ids=["exit", "next"])
@pytest.mark.parametrize("case", LEFT_WITHOUT_A_HOOK)
def test_a_turn_that_hermes_gives_up_has_its_own_reason(bench, case, then):
    steps, expected = LEFT_WITHOUT_A_HOOK[case]
    steps(bench.turn().start())
    then(bench)
    assert outcomes(bench.spans(Kind.TURN))[0] == expected


@pytest.mark.parametrize(
    ("platform", "first", "second", "expected"),
    [
        ("cli", "main", "main", ("cancelled", "interrupted")),
        ("cli", "bg-review", "main", (None, None)),
        ("cli", "main", "bg-review", (None, None)),
        ("api_server", "main", "main", (None, None)),
    ],
)
def test_a_new_message_cancels_a_wait_for_a_retry_unless_the_turns_can_overlap(
    bench, monkeypatch, platform, first, second, expected
):
    monkeypatch.setattr(threading.current_thread(), "name", first)
    bench.turn(platform=platform).start().request().error(429)
    threading.current_thread().name = second
    bench.turn(platform=platform).start()
    assert outcomes(bench.spans(Kind.TURN)) == [expected, (None, None)]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("(empty)", ("error", "no_answer")),
        ("⚠️ No reply: the model returned empty content after retries", ("error", "no_answer")),
        ("I stopped retrying read_file because it hit the tool-call guardrail", ("blocked", "guardrail_halt")),
    ],
)
def test_a_turn_in_which_hermes_speaks_for_the_model_is_not_ok(bench, words, expected):
    bench.turn().start().request().reply("").end(words)
    bench.turn().start().answer(f"Hermes printed {words}")
    assert outcomes(bench.spans(Kind.TURN)) == [expected, ("ok", None)]


def test_a_user_who_asks_for_a_review_is_not_the_background_review(bench):
    bench.turn().start("Review the conversation above and list my mistakes").answer()
    bench.turn().start("Review the conversation above and consider saving to memory if appropriate.").answer()
    assert [turn.text(attr.TURN_KIND) for turn in bench.spans(Kind.TURN)] == ["user", "background_review"]


def test_steps_that_come_after_their_turn_was_given_up_still_count(bench):
    turn = bench.turn().start()
    bench.wait(601)
    turn.use().answer()
    assert outline(bench.spans()).splitlines() == [
        "invoke_agent hermes: incomplete (silence)",
        "  chat a-model: ok 110 tokens",
        "  execute_tool terminal: ok",
        "  chat a-model: ok 110 tokens",
    ]
    assert not bench.recorder.busy


def test_at_exit_a_pending_tool_and_its_turn_are_incomplete(bench):
    bench.turn().start().request().reply(tools=[("a", "terminal", {"command": "make"})])
    bench.exit()
    assert outcomes(bench.spans()) == [("incomplete", "process_exit"), ("ok", None), ("incomplete", "process_exit")]
    assert bench.spans(Kind.TOOL)[0].content == {"input": {"command": "make"}}


def test_closing_the_tui_in_mid_turn_cancels_it(bench):
    bench.turn().start().request()
    bench.fire("on_session_end", {"session_id": "session", "interrupted": True})
    bench.exit()
    assert outcomes(bench.spans()) == [("cancelled", "interrupted")] * 2


def test_turns_that_never_end_are_evicted_as_incomplete(bench):
    for number in range(MOST_OPEN + 500):
        bench.turn(f"session-{number}").start()
    assert outcomes(bench.spans()) == [("incomplete", "evicted")] * 500 + [(None, None)] * MOST_OPEN


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "timeout", "result": "Took too long"}, ("timeout", "timeout")),
        ({"status": "blocked", "error_type": "guardrail_block"}, ("blocked", "guardrail_block")),
        ({"status": "cancelled"}, ("cancelled", "cancelled")),
        ({"status": "thread_missing_result"}, ("error", "error")),
        ({"result": json.dumps({"output": "", "exit_code": 2})}, ("error", "nonzero_exit")),
        ({"result": json.dumps({"output": "", "exit_code": 124})}, ("timeout", "command_timeout")),
        ({"result": json.dumps({"output": "[Command interrupted]", "exit_code": 130})}, ("cancelled", "interrupted")),
        ({"result": json.dumps({"output": "", "exit_code": 130})}, ("error", "nonzero_exit")),
        ({"name": "execute_code", "result": json.dumps({"status": "interrupted"})}, ("cancelled", "cancelled")),
        ({"name": "execute_code", "result": '{"status": "timeout"}', "status": "error"}, ("timeout", "timeout")),
        ({"result": json.dumps({"output": "", "exit_code": 1, "exit_code_meaning": "No matches"})}, ("ok", None)),
        ({"result": json.dumps({"output": '{"exit_code": 7}', "exit_code": 0})}, ("ok", None)),
    ],
)
def test_tool_outcomes_stay_apart_and_the_turn_that_recovers_is_ok(bench, fields, expected):
    bench.turn().start().use(**fields).answer()
    assert outcomes(bench.spans(Kind.TOOL) + bench.spans(Kind.TURN)) == [expected, ("ok", None)]


def test_a_reviewer_that_escalates_and_a_person_who_denies(bench):
    turn = bench.turn().start().request().reply(tools=[("a", "terminal", {})])
    turn.approval("a", choice=None, surface="smart").approval("a", choice="deny").tool("a", status="error").answer()
    assert outline(bench.spans()).splitlines()[2:5] == [
        "  execute_tool terminal: blocked (approval_denied)",
        "    approval: smart_escalate ok",
        "    approval: deny blocked (blocked)",
    ]


@pytest.mark.parametrize(
    ("steps", "status", "expected"),
    [
        (lambda child: child.request(), "timeout", ("timeout", "timeout")),
        (lambda child: child.request().error(401, retryable=False, reason="auth"), "completed", ("error", "auth")),
        (lambda child: child, "error", ("error", "error")),
        *((steps, "completed", expected) for steps, expected in LEFT_WITHOUT_A_HOOK.values()),
    ],
)
def test_a_subagent_with_no_end_hook_gets_its_true_outcome(bench, steps, status, expected):
    turn = bench.turn().start().request().reply(tools=[("a", "delegate_task", {})])
    steps(turn.delegate("child").start())
    bench.fire("subagent_stop", {"child_session_id": "child", "child_status": status})
    assert outcomes(bench.spans(Kind.SUBAGENT)) == [expected]


def test_what_is_unknown_is_left_out(bench):
    bench.turn(provider="").start(sender_id=None).answer(usage=None, response_model=None)
    (call,) = bench.spans(Kind.MODEL)
    absent = {attr.PROVIDER, attr.RESPONSE_MODEL, attr.USER_ID, attr.INPUT_TOKENS, attr.COST, attr.ENVIRONMENT}
    assert not absent & call.attributes.keys()
    assert not {attr.TOTAL_TOKENS, attr.TOTAL_COST} & bench.spans(Kind.TURN)[0].attributes.keys()


def test_the_settings_label_every_span(bench_with):
    bench = bench_with(environment="production", release="1.2", tags=["blue"])
    bench.turn().start('[IMPORTANT: The user has invoked the "notes" skill, indicating').use().answer()
    labels = {
        (s.text(attr.ENVIRONMENT), s.text(attr.RELEASE), *s.texts(attr.TAGS), s.text(attr.PROFILE))
        for s in bench.spans()
    }
    assert labels == {("production", "1.2", "blue", "default")}
    assert bench.spans(Kind.TURN)[0].texts(attr.SKILLS) == ["notes"]


def test_newer_hermes_gives_the_first_token_and_side_calls(bench):
    turn = bench.turn().start().request()
    turn.reply("Done", first_chunk_at=bench.now / 1e9 + 0.004, context_length=8000).end()
    side = {
        **turn.ids,
        "turn_id": "",
        "task_id": "",
        "aux_task": "title_generation",
        "model": "small",
        "api_duration": 0.5,
    }
    bench.fire("pre_auxiliary_call", {**side, "request_messages": [{"role": "user", "content": "Name it"}]})
    reply = {"assistant_message": {"role": "assistant", "content": "A title"}}
    bench.fire("post_auxiliary_call", {**side, "usage": {"input_tokens": 5, "output_tokens": 2}, "response": reply})
    bench.fire("post_auxiliary_call", {**side, "error": "No credit", "error_type": "APIError"})
    main, title, failed = sorted(bench.spans(Kind.MODEL), key=lambda span: span.end_ns)
    assert main.number(attr.FIRST_CHUNK) == pytest.approx(0.004, abs=1e-4)
    assert main.count(attr.CONTEXT_LENGTH) == 8000
    assert (title.parent_id, title.text(attr.SIDE_TASK), title.usage.total, title.seconds) == (
        main.root_id,
        "title_generation",
        7,
        0.5,
    )
    assert (title.content["messages"][0]["content"], title.content["reply"]["content"]) == ("Name it", "A title")
    assert (failed.outcome, failed.content["error"]) == ("error", "No credit")


@pytest.mark.parametrize(
    ("header", "platform", "joins"),
    [
        (f"00-{'a' * 32}-{'b' * 16}-01", "cli", True),
        (f"00-{'a' * 32}-{'b' * 16}-01", "telegram", False),
        ("00-xyz", "cli", False),
        (f"00-{'0' * 32}-{'b' * 16}-01", "cli", False),
    ],
)
def test_a_command_line_run_joins_the_trace_in_traceparent(bench, monkeypatch, header, platform, joins):
    monkeypatch.setenv("TRACEPARENT", header)
    bench.turn(platform=platform).start().answer()
    root, call = bench.spans()
    assert (root.parent_id, call.trace_id == "a" * 32) == (("b" * 16, True) if joins else (None, False))


def test_a_gateway_chat_keeps_one_hashed_key_across_its_sessions(bench):
    from gateway.session_context import _SESSION_KEY

    def talk(chat, session):
        _SESSION_KEY.set(chat)
        bench.turn(session, platform="telegram").start().answer()

    for chat, session in ("chat-of-ann", "first"), ("chat-of-ann", "second"), ("chat-of-bob", "third"):
        copy_context().run(talk, chat, session)
    first, second, third = (turn.text(attr.CONVERSATION) for turn in bench.spans(Kind.TURN))
    assert first == second != third and b"chat-of" not in bench.stored_bytes()
