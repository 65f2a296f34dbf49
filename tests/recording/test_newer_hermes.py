"""What Hermes 0.20 and 0.22 tell us that older versions do not, from their recordings and from single hook calls."""

import json
import os
import re
from functools import cache

import pytest

from hermes_observability.audit.entries import line
from hermes_observability.hermes import hooks
from hermes_observability.model import attributes as attr
from hermes_observability.model.measurements import measure
from hermes_observability.model.spans import Kind
from hermes_observability.worker.recording.endings import GRACE_SECONDS, OUTAGE_SECONDS
from support import replay as playing
from support.replay import TREES, calls_of, outline, play, recorded

replay = cache(playing.replay)


def of(name, kind):
    return [span for span in replay(f"hermes-0.22/{name}") if span.kind is kind]


def test_the_wait_for_an_outage_is_part_of_the_turn():
    (turn,), waits = of("outage", Kind.TURN), of("outage", Kind.RETRY_WAIT)
    assert waits[-1].seconds == pytest.approx(18, abs=1)
    assert turn.number(attr.TIME_RETRY_WAIT) == pytest.approx(sum(wait.seconds for wait in waits), abs=1e-4)


@pytest.mark.parametrize(
    ("reason", "waits", "seconds"),
    [("overloaded", True, OUTAGE_SECONDS), ("auth", True, GRACE_SECONDS), ("overloaded", False, GRACE_SECONDS)],
)
def test_a_failed_turn_is_closed_once_hermes_could_no_longer_start_over(bench, reason, waits, seconds):
    bench.turn().start().request().error(retry_count=2, reason=reason, _outage_waits=waits)
    bench.wait(seconds - 1)
    assert bench.spans(Kind.TURN)[0].outcome is None
    bench.wait(2)
    assert bench.spans(Kind.TURN)[0].text(attr.END_REASON) == reason


def test_another_request_of_the_session_does_not_end_a_turn_that_waits_out_an_outage(bench):
    waiting = bench.turn(platform="api_server").start().request().error(retry_count=2, _outage_waits=True)
    bench.turn(platform="api_server").start().answer()
    waiting.answer()
    assert [turn.outcome for turn in bench.spans(Kind.TURN)] == ["ok", "ok"]


@pytest.mark.parametrize("status", ["ok", "error"])
@pytest.mark.parametrize(
    ("command", "code", "meaning", "outcome"),
    [
        ("rg todo", 1, "No matches found (not an error)", "ok"),
        ("cd x && git -C y diff --quiet", 1, "Non-zero exit (often normal)", "ok"),
        ("git diff --quiet; git push", 1, "Non-zero exit (often normal)", "error"),
        ("curl example.invalid", 6, "Could not resolve host", "error"),
        ("make", 137, "Exit code 137 usually means the command was terminated by signal 9", "error"),
        ("make", 2, None, "error"),
    ],
)
def test_only_an_exit_code_that_means_no_match_or_a_difference_is_ok(bench, status, command, code, meaning, outcome):
    result = json.dumps({"output": "not an error", "exit_code": code, "error": None, "exit_code_meaning": meaning})
    bench.turn().start().use("terminal", {"command": command}, result, status=status)
    (tool,) = bench.spans(Kind.TOOL)
    assert (tool.outcome, tool.count(attr.EXIT_CODE)) == (outcome, code)
    assert tool.text(attr.ERROR_TYPE) == (None if outcome == "ok" else "nonzero_exit")


@pytest.mark.parametrize("skipped", [1, 3])
def test_advisers_whose_hook_was_skipped_are_recorded_once(skipped, tmp_path):
    ((calls, exit_ns),) = calls_of("hermes-0.22/mixture_of_agents")
    advisers = [call for call in calls if call[0] == "post_auxiliary_call" and call[2]["aux_task"] == "moa_reference"]
    play(tmp_path, [call for call in calls if call not in advisers[:skipped]], exit_ns)
    lines = outline(recorded(tmp_path)).splitlines()
    assert sorted(lines) == sorted(TREES["hermes-0.22/mixture_of_agents"].splitlines())


def test_the_aggregator_is_priced_as_its_own_model():
    calls = [call for call in of("mixture_of_agents", Kind.MODEL) if call.text(attr.MIXTURE) == "council"]
    assert [(call.text(attr.PROVIDER), call.text(attr.COST_STATUS)) for call in calls] == [("custom", "estimated")] * 2


def test_a_scripts_tool_is_recorded_once_where_it_also_reaches_the_hook(bench):
    turn = bench.turn().start().request().reply(tools=[("1", "execute_code", {})])
    call = {"task_id": "session", "tool_name": "read_file", "args": {}, "result": '{"error": "No such file"}'}
    for hook in (hooks.SCRIPT_TOOL, "post_tool_call") * 2:
        bench.fire(hook, dict(call))
    turn.tool("1", "execute_code").answer()
    script, *tools = sorted(bench.spans(Kind.TOOL), key=lambda tool: tool.name)
    assert [(tool.parent_id, tool.error) for tool in tools] == [(script.span_id, "No such file")] * 2


def test_the_time_to_the_first_token():
    calls = [call for call in of("cron", Kind.MODEL) if attr.SIDE_TASK not in call.attributes]
    assert [0 < call.number(attr.FIRST_CHUNK) < call.seconds for call in calls] == [True, True]


def test_a_question_to_the_user_is_a_wait_and_not_the_tools_time():
    (turn,), (wait,) = of("clarify", Kind.TURN), of("clarify", Kind.APPROVAL)
    assert (wait.text(attr.INPUT_KIND), wait.content) == ("clarify", {"input": "Which file?"})
    assert turn.number(attr.TIME_TOOLS) < 1 < turn.number(attr.TIME_APPROVAL)
    assert (json.loads(line(wait))["event"], list(measure(wait))) == ("input_wait", [])


def test_a_skill_that_is_loaded_before_the_turn():
    assert of("skill_preloaded", Kind.TURN)[0].texts(attr.SKILLS) == ["release-notes"]


def test_a_cron_jobs_skill_goes_to_that_job_alone(bench):
    bench.fire("on_skill_lifecycle", {"action": "loaded", "skill_name": "digest", "task_id": "abc"})
    for session in "cron_abcd_20260101_000000", "cron_abc_20260101_000000", "cron_abc_20260102_000000":
        bench.turn(session, platform="cron").start().answer()
    assert [turn.texts(attr.SKILLS) for turn in bench.spans(Kind.TURN)] == [(), ["digest"], ()]


def test_the_cron_execution():
    assert re.fullmatch("[0-9a-f]{32}", of("cron", Kind.TOOL)[0].text(attr.CRON_RUN_ID))
    assert of("cron", Kind.TURN)[0].text(attr.CRON_TRIGGER) == "direct"


def react(bench, number, emoji="👍", chat="42"):
    payload = {"emojis": [emoji], "chat_id": chat, "message_id": str(number)}
    bench.fire("gateway_platform_event", {"platform": "telegram", "event_type": "reaction", "payload": payload})


@pytest.fixture
def scores(bench):
    """After two turns in a private chat, begun by messages 10 and 20, and one in a group: each score's prompt."""
    bench.turn("a", platform="telegram").start("first", _message=("42", "10")).use().answer()
    bench.turn("a", platform="telegram").start("second", _message=("42", "20")).answer()
    bench.turn("b", platform="telegram").start("group", _message=("-7", "10")).answer()
    prompts = {turn.span_id: turn.content["input"] for turn in bench.spans(Kind.TURN)}
    return lambda: [(prompts[span.root_id], span.number(attr.SCORE_VALUE)) for span in bench.spans(Kind.SCORE)]


def test_a_thumb_on_a_reply_scores_its_turn(bench, scores):
    react(bench, 12, "👎")
    react(bench, 21)
    assert scores() == [("first", 0), ("second", 1)]


def test_a_reaction_that_is_no_thumb_or_may_be_to_another_message_scores_nothing(bench, scores):
    for number in 9, 10, 13, 20, 22:
        react(bench, number)
    react(bench, 11, chat="-7")
    react(bench, 11, chat="43")
    react(bench, 11, "🔥")
    jobs = bench.home / "cron" / "jobs.json"
    jobs.parent.mkdir()
    jobs.touch()
    os.utime(jobs, ns=(bench.now, bench.now))
    react(bench, 12)
    assert scores() == []
