import errno
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from hermes_observability.audit.config import from_settings
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Unavailable, Verdict
from hermes_observability.model.spans import Kind, Outcome
from hermes_observability.privacy.views import apply_view
from support.spans import hex_id, make_span, many_spans, sample_turn


def spec_for(path, **options):
    return from_settings("audit", {"type": "file", "path": str(path), **options}, {}).specs[0]


def opened(path, **options):
    return spec_for(path, **options).connect(path)


def entries(*paths):
    return [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "audit.jsonl"


def test_a_turn_gives_one_private_line_for_each_tool_call_and_approval(log):
    assert opened(log).send(sample_turn()) == DELIVERED
    approval, call = entries(log)
    assert call == {
        "time": "2026-09-21T14:13:23.000Z",
        "event": "tool_call",
        "tool": "terminal",
        "outcome": "ok",
        "seconds": 2.0,
        "input": {"command": "ls"},
        "host": "sample-host",
        "platform": "cli",
        "session": "session-1",
        "parent": hex_id(("turn", "root")),
        "turn": hex_id(("turn", "root")),
        "id": hex_id(("turn", "tool")),
    }
    assert (approval["event"], approval["parent"], approval["input"]) == ("approval", call["id"], "ls")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_refusal_names_the_user_and_the_choice(log):
    facts = {attr.USER_ID: "u1", attr.APPROVAL_CHOICE: "deny", attr.APPROVAL_TOOL: "terminal"}
    opened(log).send([make_span("a", Kind.APPROVAL, outcome=Outcome.BLOCKED, attributes=facts)])
    expected = {"user": "u1", "choice": "deny", "tool": "terminal", "outcome": "blocked"}
    assert entries(log)[0].items() >= expected.items()


def test_metadata_capture_leaves_out_arguments_and_errors(log):
    span = make_span(content={"input": "canary", "error": "canary"})
    opened(log).send([apply_view(span, spec_for(log, capture="metadata").view)])
    assert len(entries(log)) == 1 and "canary" not in log.read_text()


def test_text_cannot_forge_a_line_or_steer_a_terminal(log):
    text = 'ファイル\n{"event":"approval"}\u2028\x85\x1b[2J\u202e'
    opened(log).send([make_span(content={"input": text})])
    assert [entry["input"] for entry in entries(log)] == [text]
    assert "ファイル" in log.read_text() and log.read_text()[:-1].isprintable()


@pytest.mark.parametrize(("keep", "numbers"), [(2, [4, 5]), (0, [1, 2, 3, 4, 5])])
def test_full_files_are_numbered_and_the_oldest_removed(log, keep, numbers):
    destination, spans = opened(log, megabytes=0.0005, keep=keep), many_spans(12)
    log.parent.mkdir()
    (log.parent / "audit.2026.jsonl").touch()
    for span in spans:
        destination.send([span])
    archives = sorted(log.parent.glob("audit.0*.jsonl"))
    assert [path.name for path in archives] == [f"audit.{number:06}.jsonl" for number in numbers]
    assert [entry["id"] for entry in entries(*archives, log)] == [s.span_id for s in spans[2 * numbers[0] - 2 :]]
    assert (log.parent / "audit.2026.jsonl").exists()


def test_a_mistyped_keep_removes_nothing(log):
    assert spec_for(log, keep="all").options.rotation.keep == spec_for(log, backups=90).options.rotation.keep == 0


def test_writers_that_share_a_file_lose_no_line(log):
    spans = many_spans(60)
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda span: opened(log, megabytes=0.002, keep=0).send([span]), spans))
    assert results == {DELIVERED}
    assert sorted(entry["id"] for entry in entries(*log.parent.glob("*.jsonl"))) == sorted(s.span_id for s in spans)


def test_it_says_what_arrived_across_a_rotation_and_a_torn_line(log):
    destination, (first, second, torn, unsent) = opened(log, megabytes=0.0005), many_spans(4)
    for span in (first, second, torn):
        destination.send([span])
    log.write_bytes(log.read_bytes()[:-5])
    model = make_span("model", Kind.MODEL)
    assert destination.arrived([first, second, torn, unsent, model]) == {first.span_id, second.span_id, model.span_id}
    destination.send([torn])
    assert json.loads(log.read_text().splitlines()[-1])["id"] == torn.span_id


def test_a_full_disk_leaves_no_part_of_the_batch(log, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    opened(log).send(many_spans(1))
    monkeypatch.setattr(os, "fsync", full)
    result = opened(log).send(many_spans(5, prefix="later"))
    assert result.verdict is Verdict.BLOCKED and "No space left" in result.cause
    assert len(entries(log)) == 1


def test_a_folder_is_refused_unless_it_ends_in_a_slash(tmp_path):
    assert "not a plain file" in opened(tmp_path).send([]).cause
    assert spec_for(f"{tmp_path}/").address == str(tmp_path / "audit.jsonl")


@pytest.mark.parametrize(
    ("path", "cause"), [("audit.jsonl", "relative"), ("${LOGS}/a", "not set"), ("/logs\x07udit", "control")]
)
def test_spans_wait_while_the_path_is_unusable(tmp_path, path, cause):
    found = from_settings("audit", {"type": "file", "path": path}, {})
    assert cause in found.problems[0].cause
    with pytest.raises(Unavailable, match=cause):
        found.specs[0].connect(tmp_path)
