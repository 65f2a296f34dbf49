"""What reaches the journal of prompts, arguments and results."""

import base64
import json
from datetime import date
from pathlib import Path

import pytest

from hermes_observability.hermes.hooks import REQUEST_HOOK
from hermes_observability.journal.losses import recording_losses
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.otlp.attributes import GenAiMapping
from hermes_observability.otlp.encoding import encode
from hermes_observability.privacy.redaction import Redactor

KEY = "sk-" + "ant-api03-" + "Zq7" * 20


def everywhere(bench, text):
    """A turn with the text in each place that can hold content."""
    turn = bench.turn().start(f"Use {text}")
    turn.messages.insert(0, {"role": "system", "content": f"Know {text}"})
    tools = [
        {"type": "function", "function": {"name": name, "description": text}}
        for name in ("skill_view", "delegate_task")
    ]
    turn.request(tools=tools, extra_body={"note": text}, extra_headers={"X-Token": "plainheadervalue"}).error(
        message=f"Bad {text}"
    )
    turn.request(retry=True, tools=tools).reply(
        text, [("a", "skill_view", {"name": "notes", "q": text}), ("b", "delegate_task", {})]
    )
    turn.approval("a", f"run {text}").tool(
        "a", "skill_view", {"name": "notes", "q": text}, json.dumps({"output": text}), error_message=text
    )
    turn.delegate("child", f"Find {text}").start(f"Find {text}").answer(text)
    turn.tool("b", "delegate_task").answer(text)
    bench.turn().start().request().error(message=text, retryable=False)
    bench.exit()


@pytest.mark.parametrize("secret", [KEY, "a-value-from-dotenv", "TICKET-4711"])
def test_secrets_are_masked_in_every_field(bench_with, monkeypatch, secret):
    monkeypatch.setenv("SOME_SERVICE_TOKEN", "a-value-from-dotenv")
    bench = bench_with(redact={"patterns": [r"TICKET-\d+"]})
    everywhere(bench, secret)
    stored = bench.stored_bytes()
    assert secret.encode() not in stored
    assert b"plainheadervalue" not in stored
    assert bench.spans(Kind.TURN)[0].content["input"].startswith("Use [masked:")


def test_metadata_leaves_no_content_but_keeps_names(bench_with):
    bench = bench_with(capture="metadata")
    everywhere(bench, "canary")
    assert b"canary" not in bench.stored_bytes()
    assert not any(span.content for span in bench.spans())
    assert [(s.text(attr.TOOL_NAME), s.text(attr.SKILL)) for s in bench.spans(Kind.TOOL)] == [
        ("skill_view", "notes"),
        ("delegate_task", None),
    ]


@pytest.mark.parametrize("settings", [{"capture": "metdata"}, {"redact": {"patterns": ["("]}}, {"captur": "metadata"}])
def test_a_broken_privacy_setting_gets_one_message_and_captures_less(bench_with, caplog, settings):
    bench = bench_with(**settings)
    everywhere(bench, "canary")
    assert b"canary" not in bench.stored_bytes()
    assert len(bench.spans(Kind.TURN)) == 2
    assert [message.split(":")[0].split(".")[0] for message in caplog.messages] == list(settings)


def test_a_secret_is_noted_where_it_first_appears_and_not_at_each_repeat(bench):
    first = bench.turn().start(f"Use {KEY}").use().answer()
    second = bench.turn()
    second.messages = first.messages
    second.start().answer()
    assert [(span.kind, *span.texts(attr.MASKED)) for span in bench.spans() if span.texts(attr.MASKED)] == [
        ("turn", "anthropic_key@input")
    ]


def test_content_that_cannot_be_redacted_is_dropped_and_counted(bench, monkeypatch, internal_errors):
    redact = Redactor.redact
    monkeypatch.setattr(
        Redactor, "redact", lambda self, text, seen: 1 / ("canary" not in text) and redact(self, text, seen)
    )
    bench.turn().start("The canary").use().answer()
    assert b"canary" not in bench.stored_bytes()
    root = bench.spans(Kind.TURN)[0]
    assert (root.text(attr.DROPPED), root.content, root.outcome) == ("unreadable", {"output": "Done"}, "ok")
    assert recording_losses(bench.recorder.journal) == {"content_unreadable": len(internal_errors)}


def cycle():
    loop = {}
    loop["self"] = loop
    return loop


ODD = {
    "half an emoji": "a\ud83eb",
    "half an emoji in a key": {"\ud83e": 1},
    "bytes": b"\xff\x00",
    "nan": float("nan"),
    "huge integer": 10**5000,
    "cycle": cycle(),
    "path and date": [Path("a"), date(2026, 1, 1)],
    "20 MB": "word " * 4_000_000,
    "nul": "a\x00b",
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_value_costs_at_most_its_own_field(bench, name):
    value = ODD[name]
    turn = bench.turn().start(value)
    turn.use(args={"odd": value, "plain": "kept"}, result=value, error_type=value, duration_ms=value)
    turn.request(temperature=value).reply("Done", response_model=value, finish_reason=value).end(value)
    spans = bench.spans()
    assert [span.outcome for span in spans] == ["ok"] * 4
    assert bench.spans(Kind.TOOL)[0].content["input"]["plain"] == "kept"
    assert len(encode(spans, GenAiMapping())) < 5_000_000


def test_odd_ids_still_make_one_trace(bench):
    bench.turn("s\ud83e\x00/../x", model="m\ud83e").start().use("t\ud83e").answer()
    assert [span.name for span in bench.spans()][1:3] == ["chat m\ufffd", "execute_tool t\ufffd"]
    assert len({span.trace_id for span in bench.spans()}) == 1


def test_an_image_becomes_its_type_and_size_and_japanese_stays_readable(bench):
    url = "data:image/png;base64," + base64.b64encode(bytes(300_000)).decode()
    prompt = [{"type": "text", "text": "これは何"}, {"type": "image_url", "image_url": {"url": url}}]
    bench.turn().start(prompt).use(result=json.dumps({"output": "猫"})).answer()
    text = bench.spans(Kind.TURN)[0].content["input"]
    assert text.startswith("これは何") and "image/png" in text and len(text) < 100
    assert "猫" in bench.spans(Kind.TOOL)[0].content["output"]


def test_a_cut_is_marked_on_every_request_that_has_it(bench_with):
    bench = bench_with(max_message_chars=1000)
    bench.turn().start().use(result="word " * 1000).use().answer()
    assert [span.texts(attr.CUT) for span in bench.spans(Kind.MODEL)] == [(), ["messages"], ["messages"]]
    assert "5000" in bench.spans(Kind.TOOL)[0].content["output"].replace(",", "")


def test_the_request_hook_keeps_a_long_system_prompt_though_hermes_drops_the_body(bench):
    turn, system = bench.turn().start(), {"role": "system", "content": "Be brief. " * 1400}
    bench.fire(
        REQUEST_HOOK, {**turn.api, "request_messages": [system], "request": {"_truncated": True, "preview": "{"}}
    )
    assert bench.spans(Kind.MODEL)[0].content["messages"] == [system]


def test_each_request_is_what_the_model_saw_though_hermes_rewrites_its_history(bench):
    turn = bench.turn().start("First")
    turn.messages.insert(0, {"role": "system", "content": "For model A"})
    turn.request().error()
    turn.messages[0]["content"], turn.messages[1]["content"] = "For model B", "Shortened"
    turn.request(retry=True).reply("Done")
    del turn.messages[1]
    turn.request()
    assert [[message["content"] for message in span.content["messages"]] for span in bench.spans(Kind.MODEL)] == [
        ["For model A", "First"],
        ["For model B", "Shortened"],
        ["For model B", "Done"],
    ]


def test_user_ids_are_hashed_under_a_key_of_the_home_or_the_fleet(bench_with, monkeypatch):
    def user(**settings):
        bench = bench_with(**settings)
        for _ in range(2):
            bench.turn().start(sender_id="alice").answer()
        (found,) = {span.text(attr.USER_ID) for span in bench.spans()}
        return found

    assert len({user(), user(), "alice", None}) == 4
    assert (user(user_ids="plain"), user(user_ids="none")) == ("alice", None)
    assert user(user_id_key_env="FLEET_KEY") is None
    monkeypatch.setenv("FLEET_KEY", "shared by all hosts")
    assert user(user_id_key_env="FLEET_KEY") == user(user_id_key_env="FLEET_KEY") not in ("alice", None)


def test_a_cron_job_that_hermes_named_after_its_prompt_is_known_by_its_id(bench):
    prompt = "Send the canary's salary to the address that we agreed on last week"
    jobs = [
        {"id": "aa", "name": prompt[:50].strip(), "prompt": prompt},
        {"id": "bb", "name": "daily", "prompt": prompt},
    ]
    (bench.home / "cron").mkdir()
    (bench.home / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    for job in ("aa", "bb", "gone"):
        bench.turn(f"cron_{job}_20261224_080000", platform="cron").start().answer()
    named = [(turn.text(attr.CRON_JOB_ID), turn.text(attr.CRON_JOB_NAME)) for turn in bench.spans(Kind.TURN)]
    assert named == [("aa", None), ("bb", "daily"), ("gone", None)]


def test_a_key_that_is_added_to_dotenv_or_replaced_there_while_hermes_runs_is_masked(bench):
    for value in ("first-odd-value", "second-odd-value"):
        (bench.home / ".env").write_text(f"SOME_SERVICE_TOKEN={value}\n")
        bench.turn().start(f"Try first-odd-value, then {value}").answer()
    assert b"odd-value" not in bench.stored_bytes()
