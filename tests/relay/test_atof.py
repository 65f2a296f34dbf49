import os
import stat
import tracemalloc
from dataclasses import replace

import pytest
from nat.atof.scripts.atof_to_atif_converter import convert_file

from benchmarks.relay import long_turn
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Verdict, View
from hermes_observability.model.spans import Kind, Origin, Outcome, Usage
from support.spans import MODEL, TOOLS, TURN_TOKENS, make_span, model_span, sample_turn, score_span
from support.trajectories import atof_tokens, ended, read_atof


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "hermes-atof.jsonl"


@pytest.fixture
def send(connect, path):
    return lambda spans, **options: connect(atof={"directory": str(path.parent), **options}).send(spans)


def test_a_turn_is_replayed_with_its_own_times_ids_and_outcomes(send, path):
    spans = sample_turn()
    assert send(spans) == DELIVERED
    events = read_atof(path)
    assert {event["metadata"]["hermes.span_id"] for event in events} == {span.span_id for span in spans}
    assert [events[n]["timestamp"] for n in (0, -1)] == ["2026-09-21T14:13:20+00:00", "2026-09-21T14:13:27+00:00"]
    marks = [event["name"] for event in events if event["kind"] == "mark"]
    assert marks == ["hermes.retry_wait", "hermes.approval.request", "hermes.approval.response"]
    failed, asks, _, answers = ended(events, "llm")
    assert (failed["metadata"]["otel.status_code"], failed["data"]["error"]) == (
        "ERROR",
        {"message": "Too many requests"},
    )
    assert asks["category_profile"]["annotated_response"]["usage"]["cost"]["total"] == 0.033
    request = next(event for event in events if event["uuid"] == answers["uuid"])["data"]["content"]
    assert request["messages"] == spans[-2].content["messages"]
    assert atof_tokens(events) == TURN_TOKENS
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_each_request_has_its_own_messages_and_tools_whatever_their_text(send, path):
    texts = [r"C:\new \1 \g<0>", '{"messages":[[0,1]]}', "two\nlines \u2028 🦀", "\x00"]
    history = [{"role": "user", "content": text} for text in texts]
    requests = [{"messages": history[:3], "tools": TOOLS}, {"messages": [history[0], *history[2:]]}]
    assert send([model_span(f"call {at}", at=at, content=each) for at, each in enumerate(requests)]) == DELIVERED
    starts = [event for event in read_atof(path) if (event["category"], event["scope_category"]) == ("llm", "start")]
    assert [event["data"]["content"] for event in starts] == [each | {"model": MODEL} for each in requests]


def test_overlapping_and_late_subagents_keep_their_times(send, path):
    spans = [
        make_span(kind=Kind.TURN, seconds=3),
        make_span("tool", at=1, outcome=Outcome.TIMEOUT),
        make_span("a", Kind.SUBAGENT, parent="tool", at=1, seconds=5),
        make_span("b", Kind.SUBAGENT, parent="tool", at=2, seconds=7),
    ]
    send(spans)
    events = read_atof(path)
    assert [event["timestamp"][17:19] for event in ended(events, "agent")] == ["26", "29", "23"]
    assert ended(events, "tool")[0]["metadata"]["hermes.outcome"] == "timeout"


def test_late_spans_name_their_turn_without_repeating_it(send, path):
    send([model_span("title", Usage(40, 2), attributes={attr.SIDE_TASK: "title_generation"}), score_span()])
    events = read_atof(path)
    assert (events[0]["name"], events[0]["metadata"]["hermes.root_id"]) == ("hermes.late", score_span().root_id)
    assert (ended(events, "agent"), atof_tokens(events)) == ([], 42)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999, 1])
def test_a_batch_that_comes_again_after_a_crash_is_written_once(send, path, kept):
    send(sample_turn("first"))
    before = path.stat().st_size
    send(sample_turn("second"))
    os.truncate(path, before + int((path.stat().st_size - before) * kept))
    assert send(sample_turn("second") + sample_turn("third")) == DELIVERED
    assert atof_tokens(read_atof(path)) == 3 * TURN_TOKENS


def test_another_writers_broken_line_spoils_none_of_ours(send, path):
    path.parent.mkdir()
    path.write_text('{"half')
    send(sample_turn())
    theirs, ours = path.read_text().split("\n", 1)
    path.write_text(ours)
    assert (theirs, atof_tokens(read_atof(path))) == ('{"half', TURN_TOKENS)


def test_overwrite_starts_afresh_for_each_recording_process(send, path):
    def turns_after(spans, process):
        send([replace(span, origin=Origin(process=process)) for span in spans], mode="overwrite")
        return atof_tokens(read_atof(path)) / TURN_TOKENS

    assert [turns_after(sample_turn(turn), process) for turn, process in ("1a", "2a", "3b")] == [1, 2, 1]
    assert turns_after([score_span()], "c") == 1


def test_a_file_that_cannot_be_written_is_named(send, path):
    path.mkdir(parents=True)
    result = send(sample_turn())
    assert (result.verdict, result.cause) == (Verdict.BLOCKED, f"{path} cannot be written: Is a directory.")


def test_a_value_that_relay_refuses_rejects_only_its_batch(send, path):
    result = send([make_span(content={"output": {"private": 2**70}})])
    assert (result.verdict, "private" in result.cause) == (Verdict.REJECTED, False)
    assert (send([]), path.read_bytes()) == (DELIVERED, b"")


def test_a_side_call_during_a_tool_still_converts(send, path):
    send([*sample_turn(), model_span("review", at=3.5, attributes={attr.SIDE_TASK: "approval"})])
    assert "notes.txt" in convert_file(path).model_dump_json()


def test_memory_follows_the_largest_event_not_the_turn(send, path):
    spans = list(long_turn(150, View("full", 10**7, 10**8)))
    tracemalloc.start()
    try:
        assert send(spans) == DELIVERED
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 5
