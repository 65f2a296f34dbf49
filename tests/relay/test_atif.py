import json
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Verdict, View
from hermes_observability.model.spans import Kind, Origin, Usage
from hermes_observability.privacy.views import apply_view
from hermes_observability.relay.atif import publish
from hermes_observability.relay.runner import Relay
from hermes_observability.relay.steps import convert
from hermes_observability.relay.targets import AtifTarget
from support.spans import START_NS, TOOLS, TURN_COST, TURN_TOKENS, make_span, model_span, sample_turn, score_span
from support.trajectories import atif_tokens, read_atif, references, results, said

NAME = "hermes-atif-session-1.json"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def write(connect, out):
    def written(*batches, **options):
        destination = connect(atif={"directory": str(out), **options})
        assert [destination.send(batch) for batch in batches] == [DELIVERED] * len(batches)
        assert destination.flush() == DELIVERED
        return read_atif(out / NAME) if (out / NAME).exists() else None

    return written


def exchange(number, system="Be brief.", reply=None, **fields):
    where = {"turn": f"turn-{number}", "start_ns": START_NS + number * 10**11, **fields}
    messages = [{"role": "system", "content": system}, {"role": "user", "content": f"Question {number}"}]
    content = {"messages": messages, "reply": reply or {"role": "assistant", "content": f"Answer {number}"}}
    return [model_span("chat", Usage(10, 1), content=content, **where), make_span(kind=Kind.TURN, seconds=9, **where)]


def with_attributes(spans, attributes):
    return [replace(span, attributes={**span.attributes, **attributes}) for span in spans]


def test_a_turn_keeps_its_prompts_reasoning_tools_and_numbers(write, out):
    document = write(sample_turn(), agent_name="Scout", agent_version="7")
    system, user, asks, answers = document["steps"]
    assert (system["message"], user["message"]) == ("You are Hermes.", "List the files: ファイル 🦀")
    assert (asks["reasoning_content"], answers["message"]) == ("I should look.", "There is one file.")
    assert asks["tool_calls"] == [
        {"tool_call_id": "call-1", "function_name": "terminal", "arguments": {"command": "ls"}}
    ]
    assert json.loads(results(document)[0]["content"]) == {"output": "notes.txt"}
    assert asks["timestamp"] == "2026-09-21T14:13:23.000000+00:00"
    assert [asks["metrics"][key] for key in ("prompt_tokens", "completion_tokens", "cached_tokens")] == [1000, 50, 600]
    assert document["agent"] == {
        "name": "Scout",
        "version": "7",
        "model_name": "sample-model",
        "tool_definitions": TOOLS,
    }
    totals = document["final_metrics"]
    assert (totals["total_prompt_tokens"], totals["total_cost_usd"]) == (2200, pytest.approx(TURN_COST))
    assert (atif_tokens(document), totals["extra"]["all_calls"]["calls_without_cost"]) == (TURN_TOKENS, 1)
    assert [event["kind"] for event in document["extra"]["hermes"]["events"]] == ["model", "retry_wait", "approval"]
    assert "total_cost_usd" not in document["subagent_trajectories"][0]["final_metrics"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (out, out / NAME)] == [0o700, 0o600]


def test_without_content_the_steps_and_numbers_remain(write, out, each_relay):
    spans = with_attributes(sample_turn()[2:5], {attr.CALL_NUMBER: 1}) + sample_turn()[5:]
    document = write([apply_view(span, View("metadata")) for span in spans])
    assert document["steps"][1]["tool_calls"][0]["function_name"] == "terminal"
    assert results(document)[0]["extra"]["metadata"]["hermes.outcome"] == "ok"
    assert atif_tokens(document) == TURN_TOKENS
    assert not any(word in (out / NAME).read_text() for word in ("You are", "files", "notes.txt", '"ls"', "Count"))


def test_turns_in_any_order_and_sent_twice_give_the_same_file(write, out):
    turns = [exchange(1), exchange(2, system="Be thorough."), exchange(3), exchange(4)]
    document = write(sum(turns, []))
    assert said(document, "system") == ["Be brief.", "Be thorough.", "Be brief."]
    assert said(document, "agent") == [f"Answer {number}" for number in (1, 2, 3, 4)]
    expected = (out / NAME).read_bytes()
    (out / NAME).unlink()
    write(turns[3] + turns[0])
    write(turns[2], turns[0])
    write(turns[1])
    assert (out / NAME).read_bytes() == expected


def test_writers_that_meet_in_one_folder_lose_no_turn(out):
    """As when `export` adds to the files that Hermes is writing."""
    turns = convert(Relay(), [span for number in range(16) for span in exchange(number)])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda turn: publish(AtifTarget(out), out, "session-1", turn.parts), turns))
    assert said(read_atif(out / NAME), "agent") == [f"Answer {number}" for number in range(16)]


def test_the_file_waits_for_flush_and_the_next_process_finishes_it(connect, out, tmp_path):
    assert connect(atif={"directory": str(out)}).send(exchange(1)) == DELIVERED
    assert list(out.iterdir()) == []
    successor = connect(atif={"directory": str(out)})
    assert successor.flush() == DELIVERED
    assert said(read_atif(out / NAME), "user") == ["Question 1"]
    assert not [path for path in (tmp_path / "state").rglob("*") if path.is_file()]


def delegation():
    call = {"id": "c1", "type": "function", "function": {"name": "delegate_task", "arguments": "{}"}}
    turn = exchange(0, reply={"role": "assistant", "content": None, "tool_calls": [call]})
    names = {attr.TOOL_NAME: "delegate_task", attr.TOOL_CALL_ID: "c1"}
    turn.append(make_span("tool", turn="turn-0", at=1, attributes=names, content={"output": "started"}))
    ids = {"turn": "turn-0", "at": 20, "attributes": {attr.SUBAGENT_ID: "sa-0", attr.RAW_SESSION_ID: "child"}}
    child = make_span("child", Kind.SUBAGENT, parent="tool", content={"input": "Count"}, **ids)
    return turn, [child, model_span("inner", Usage(100, 5), parent="child", **ids)]


def test_a_late_subagent_is_embedded_under_its_call_and_also_written_alone(write, out):
    turn, late = delegation()
    write(turn)
    document = write(late, subagent_export_mode="all")
    (child,) = document["subagent_trajectories"]
    assert references(document) == [child["trajectory_id"]]
    assert (child["session_id"], said(child, "user"), atif_tokens(document)) == ("child", ["Count"], 116)
    assert read_atif(out / "hermes-atif-child.json") == child
    assert write(turn) == document


def test_late_side_calls_and_scores_count_but_are_no_steps(write, out):
    before = write(sample_turn())
    late = [model_span("title", Usage(40, 2), at=9, attributes={attr.SIDE_TASK: "title_generation"}), score_span()]
    after = write(late)
    assert (after["steps"], atif_tokens(after)) == (before["steps"], TURN_TOKENS + 42)
    assert after["extra"]["hermes"]["events"][-1]["input"] == "Right first time"


@pytest.mark.parametrize("left", [None, '{"half'])
def test_a_late_span_without_its_file_is_lost_and_says_so(write, connect, out, left):
    write(exchange(1))
    (out / NAME).write_text(left) if left else (out / NAME).unlink()
    destination = connect(atif={"directory": str(out)})
    result = destination.send([score_span(), *with_attributes(exchange(2), {attr.SESSION_ID: "other"})])
    assert (result.verdict, result.refused, destination.flush()) == (Verdict.DELIVERED, 1, DELIVERED)
    assert [path.read_text() for path in out.glob(NAME)] == ([left] if left else [])
    assert said(read_atif(out / "hermes-atif-other.json"), "user") == ["Question 2"]


def test_a_late_span_joins_a_turn_that_is_not_yet_in_its_file(write):
    assert write(exchange(1), [score_span()])["extra"]["hermes"]["events"][-1]["input"] == "Right first time"


def test_the_hidden_review_stays_out_of_the_conversation(write):
    document = write(exchange(1) + with_attributes(exchange(2), {attr.TURN_KIND: "background_review"}))
    assert (said(document, "user"), said(document["subagent_trajectories"][0], "user")) == (
        ["Question 1"],
        ["Question 2"],
    )


def test_malformed_arguments_and_repeated_ids_still_validate(write, each_relay):
    written = ['{"a', "[1]", "", '{"n": 1e999, "s": "\\ud800"}']
    asked = [{"id": "c", "type": "function", "function": {"name": "t", "arguments": text}} for text in written]
    tools = [
        make_span(n, turn="turn-0", at=1 + n, attributes={attr.TOOL_CALL_ID: "c"}, content={"output": f"result {n}"})
        for n in range(4)
    ]
    document = write(exchange(0, reply={"role": "assistant", "content": None, "tool_calls": asked}) + tools)
    made = document["steps"][-1]["tool_calls"]
    assert [call["arguments"] for call in made] == [{"raw": '{"a'}, {"raw": "[1]"}, {}, {"n": "1e999", "s": "?"}]
    by_call = {result["source_call_id"]: result["content"] for result in results(document)}
    assert [by_call[call["tool_call_id"]] for call in made] == [f"result {n}" for n in range(4)]


def test_a_session_id_is_text_and_never_a_path(write, out, tmp_path):
    ids = ["../up", "a/b", "a%2Fb", "..", "C:\\x", "{x}", "é" * 300, "é" * 301, ""]
    spans = [span for n, id in enumerate(ids) for span in with_attributes(exchange(n), {attr.SESSION_ID: id})]
    write(spans, filename_template="{session_id}/trajectory.json")
    files = list(tmp_path.rglob("*.json"))
    assert {path.parent.parent for path in files} == {out}
    assert sorted(read_atif(path)["session_id"] for path in files) == sorted(ids)


def test_a_fixed_name_never_loses_another_session(write, out):
    write(exchange(1), filename_template=NAME)
    for number in (2, 3):
        write(with_attributes(exchange(number), {attr.SESSION_ID: "other"}), filename_template=NAME)
    assert sorted(len(said(read_atif(path), "user")) for path in out.iterdir()) == [1, 2]


def test_steps_that_the_bundled_plugin_wrote_are_kept(write, out):
    out.mkdir()
    steps = [{"step_id": 1, "source": "user", "message": "Earlier"}]
    (out / NAME).write_text(json.dumps({"session_id": "session-1", "agent": {"name": "x"}, "steps": steps}))
    write(exchange(1))
    assert said(write(exchange(2)), "user") == ["Earlier", "Question 1", "Question 2"]


@pytest.mark.parametrize(
    "damage", ['{"session_id": "session-1", "ste', "[]", '{"session_id": "session-1", "steps": 1}']
)
def test_a_damaged_file_is_named_and_kept_and_holds_back_no_other(connect, out, damage):
    destination = connect(atif={"directory": str(out)})
    destination.send(exchange(1) + with_attributes(exchange(2), {attr.SESSION_ID: "other"}))
    (out / NAME).write_text(damage)
    result = destination.flush()
    assert (result.verdict, NAME in result.cause, "Move it away" in result.fix) == (Verdict.BLOCKED, True, True)
    assert (out / NAME).read_text() == damage
    assert said(read_atif(out / "hermes-atif-other.json"), "user") == ["Question 2"]
    (out / NAME).unlink()
    assert destination.flush() == DELIVERED
    assert said(read_atif(out / NAME), "user") == ["Question 1"]


def test_a_write_that_fails_leaves_the_old_file_whole(write, connect, out, monkeypatch):
    before = write(exchange(1))
    destination = connect(atif={"directory": str(out)})
    destination.send(exchange(2))

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert "No space left" in destination.flush().cause
    assert [read_atif(path) for path in out.iterdir()] == [before]
    assert len(said(write(), "user")) == 2


def test_a_folder_that_cannot_be_made_keeps_the_spans_waiting(connect, out):
    out.write_text("")
    destination = connect(atif={"directory": str(out / "below")})
    result = destination.send(exchange(1))
    assert (result.verdict, str(out) in result.cause, (out.parent / "state").exists()) == (Verdict.BLOCKED, True, False)


def test_a_relative_folder_starts_where_each_turn_was_recorded(connect, tmp_path):
    destination = connect(atif={"directory": "runs"})
    destination.send([span for n in (1, 2) for span in exchange(n, origin=Origin(str(tmp_path / f"project-{n}")))])
    destination.flush()
    for n in (1, 2):
        assert said(read_atif(tmp_path / f"project-{n}" / "runs" / NAME), "user") == [f"Question {n}"]
