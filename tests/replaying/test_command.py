"""`hermes trace replay`, through Hermes's real clients to a scripted model."""

import io
import json
import os
import re
import signal
import socket
import threading
from collections import defaultdict
from dataclasses import replace
from unittest import mock

import pytest
import yaml

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Usage, call, fail, say
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.model.spans import Usage as Tokens
from hermes_observability.replaying.sending import ReplaySender
from support.conversations import SYSTEM, conversation, cron
from support.environments import ROOT
from support.replay import recorded, replay_into
from support.replaying import PRICES, STEPS, USUAL
from support.spans import make_span

CALL_USD = (1000 * 1 + 10 * 4) / 1e6
FORMATS = {"chat_completions": "one_tool", "anthropic_messages": "anthropic_messages", "codex_responses": "responses"}


def test_each_step_gets_the_originals_history_and_is_compared(rig):
    turn = rig.record()
    rig.model.replies["cheap"][0] = call("terminal", command="du")
    ran = rig.replay("--json")
    (found,) = ran.json["turns"]
    assert (ran.code, found["turn"], found["steps"], found["same_steps"]) == (0, turn, 3, 2)
    assert (found["cost_usd"], found["first_difference"]) == (pytest.approx(3 * CALL_USD), 1)
    last = max(rig.requests, key=lambda request: len(request["messages"]))
    assert [each["content"] for each in last["messages"]][:4] == [SYSTEM, "Check the disk.", None, "40% used"]
    assert last["messages"][2]["tool_calls"][0]["function"]["arguments"] == '{"command": "df"}'
    assert [tool["function"]["name"] for tool in last["tools"]] == ["terminal", "read_file", "browser_click"]
    assert [request["model"] for request in rig.requests] == ["cheap"] * 3
    assert "3 requests with about 3,000 tokens, about $0.0031" in ran.err and rig.model.origin[7:] in ran.err
    again = rig.home.run("replay", "--show", ran.json["replay"][:5], "--json")
    assert (again.json, len(rig.requests)) == (ran.json, 3)


def test_the_page_has_both_answers_as_text_and_the_baseline(rig):
    rig.record()
    rig.model.replies["cheap"][2] = say("Full.\x1b[2J")
    rig.model.replies["sample-model"][0] = say("No need.")
    out = rig.replay("--baseline").out
    assert "3 of 3 steps the same" in out and "asked again: 2 of 3 steps the same" in out
    assert re.search(r"All is well\. +│ Full\.", out) and "\x1b" not in out and "judged alone" in out


def test_a_month_is_at_the_jobs_rate_with_the_cache_that_the_original_had(rig):
    for day in range(5):
        rig.record(f"run {day}", shared=cron("digest"), days=day + 0.01, usage=Tokens(200, 10, cache_read=800))
    rig.record("other", days=0.001)
    found = rig.replay("--cron-job", "digest", "--json").json
    before, after = 3 * (200 * 2 + 800 * 0.2 + 10 * 10) / 1e6, 3 * (200 * 1 + 800 * 0.1 + 10 * 4) / 1e6
    assert (len(found["turns"]), found["cost_usd"]) == (3, pytest.approx(9 * CALL_USD))
    assert found["original"]["monthly_usd"] == pytest.approx(30 * before, rel=1e-3)
    assert found["replayed"]["monthly_usd"] == pytest.approx(30 * after, rel=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_fewer_tools_and_another_prompt_go_to_the_same_model_but_not_into_the_baseline(rig, tmp_path, encoding):
    rig.record()
    (path := tmp_path / "short.md").write_text("Sé breve.\r\nNo more.\r\n", encoding=encoding)
    ran = rig.home.run(
        "replay", "--without", "browser,read_file,tts", "--system", str(path), "--baseline", "-y", "--json"
    )
    sent = {(each["model"], each["messages"][0]["content"], len(each["tools"])) for each in rig.requests}
    assert sent == {("sample-model", "Sé breve.\nNo more.", 1), ("sample-model", SYSTEM, 3)}
    assert "no tts to leave out" in ran.err and ran.json["without"] == ["browser", "read_file"]
    step = ran.json["turns"][0]["details"][1]
    assert (step["result"], step["notes"]) == ("invalid_call", ["The original called a tool that is left out."])


@pytest.mark.parametrize(("typed", "code", "requests"), [(None, 2, 0), ("\n", 1, 0), ("Y\n", 0, 3)])
def test_nothing_is_sent_without_a_yes(rig, monkeypatch, typed, code, requests):
    rig.record()
    monkeypatch.setattr("sys.stdin", keys := io.StringIO(typed or "y\n"))
    keys.isatty = lambda: typed is not None
    ran = rig.home.run("replay", "--model", "cheap")
    assert (ran.code, len(rig.requests), "about $0.0031" in ran.err) == (code, requests, True)


@pytest.mark.parametrize(
    ("turn", "args", "cause"),
    [
        ({"content": False}, [], "content was not kept"),
        ({"shared": {attr.IMPORTED: True}}, [], "imported"),
        ({"shared": {attr.SERVER_ADDRESS: "localhost"}}, [], "can no longer use"),
        ({}, ["--without", "nothing"], "They have browser"),
        ({}, ["--system", "missing.md"], "cannot be read"),
        ({}, ["--provider", "nobody"], "provider nobody"),
        ({}, ["--model", "unpriced", "--max-usd", "1"], "No price is known"),
        ({}, ["--max-usd", "nan"], "not an amount"),
        ({}, ["last", "--cron-job", "digest"], "Give either"),
        ({}, ["--outcome", "failed"], "No recorded turn fits"),
        ({}, ["--dataset", "cases"], "No Langfuse destination"),
    ],
)
def test_a_refusal_names_its_cause(rig, turn, args, cause):
    rig.record(**turn)
    ran = rig.replay(*args)
    assert (ran.code, rig.requests) == (2, []) and cause in ran.err


@pytest.mark.parametrize("limit", [0, 0.002, 0.01, 0.05])
def test_the_limit_holds_though_every_reply_is_as_long_as_it_may_be(rig, limit):
    rig.record(steps=STEPS * 4)
    rig.model.replies["cheap"] = [say("Done.")] * 9
    rig.model.usage = lambda request: Usage(1300, request["max_tokens"], cached=0, reasoning=0)
    ran = rig.replay("--max-usd", str(limit), "--json")
    billed = sum(1300 * 1 + request["max_tokens"] * 4 for request in rig.requests) / 1e6
    assert limit / 2 <= billed <= limit and ran.json["cost_usd"] == pytest.approx(billed)
    assert (ran.code, ran.json["unsent_steps"]) == (1, 9 - len(rig.requests)) and "--max-usd raises" in ran.err


def test_a_reply_gets_no_more_room_than_the_original_had(rig):
    rig.record(shared={attr.MAX_TOKENS: 500})
    assert rig.replay().code == 0 and [request["max_tokens"] for request in rig.requests] == [500] * 3


def test_calls_run_four_at_once_after_the_first(rig):
    rig.record(steps=STEPS * 2)
    rig.model.replies["cheap"] = [*USUAL[:2], *USUAL]
    together = threading.Barrier(4, timeout=30)
    rig.model.on_request = lambda exchange: exchange.number > 1 and together.wait()
    assert rig.results() == ["same"] * 5


@pytest.mark.parametrize(
    ("replies", "results", "requests"),
    [
        ([USUAL[0], fail(500), USUAL[2]], ["same", "failed", "same"], 3),
        ([*USUAL[:2], say("It is", finish_reason="length")], ["same", "same", "failed"], 3),
        ([*USUAL[:2], fail(429, headers={"Retry-After": "0"})], ["same", "same", "failed"], 5),
        ([fail(429, headers={"Retry-After": "3600"})], ["failed", "not_sent", "not_sent"], 1),
        ([fail(402, "Insufficient credits")], ["failed", "not_sent", "not_sent"], 1),
        ([fail(401)], ["failed", "not_sent", "not_sent"], 1),
    ],
)
def test_a_failed_call_is_no_disagreement_and_no_fallback_answers(rig, replies, results, requests):
    with ScriptedModel({}) as other:
        fallback = {"provider": "custom", "model": "spare", "base_url": other.base_url, "api_key": "x"}
        rig.configure(config={"fallback_providers": [fallback], "fallback_model": fallback})
        rig.record()
        rig.model.replies["cheap"] = replies
        ran = rig.replay("--json")
    assert [step["result"] for step in ran.json["turns"][0]["details"]] == results
    assert (ran.code, ran.json["different_steps"], other.exchanges) == (1, 0, [])
    assert [request["model"] for request in rig.requests] == ["cheap"] * requests


def test_a_provider_that_is_down_costs_nothing(rig):
    rig.record()
    with socket.socket() as silent:  # bound, and not listening
        silent.bind(("127.0.0.1", 0))
        down = {"name": "down", "base_url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "api_key": "x"}
        rig.configure(config={"custom_providers": [down]})
        assert rig.results("--provider", "custom:down") == ["failed"] * 3
    assert (rig.requests, rig.home.run("costs", "--json").json["replays"]) == ([], None)


@pytest.mark.parametrize(
    ("signals", "first", "usd"),
    [([signal.SIGINT], "same", CALL_USD), ([signal.SIGINT] * 2, "failed", None), ([signal.SIGTERM], "failed", None)],
)
def test_ctrl_c_keeps_what_was_paid_for(rig, monkeypatch, signals, first, usd):
    rig.record()
    heard, ended, stop = threading.Event(), threading.Event(), ReplaySender.stop
    monkeypatch.setattr(ReplaySender, "stop", lambda *given: (stop(*given), heard.set()))

    def press(_):
        for number, event in zip(signals, (heard, ended), strict=False):
            os.kill(os.getpid(), number)
            (event if number == signal.SIGINT else ended).wait(30)

    rig.model.on_request = press
    assert rig.replay().code == 130
    ended.set()
    kept = rig.home.run("replay", "--show", "--json").json
    assert [step["result"] for step in kept["turns"][0]["details"]] == [first, "not_sent", "not_sent"]
    assert (kept["cost_usd"], rig.home.run("costs", "--json").json["replays"]["calls"]) == (usd, 1)


def test_a_limit_of_0_takes_every_turn_that_can_be_replayed(rig):
    turns = [rig.record(f"turn {day}", steps=(), days=day) for day in range(1, 5)]
    rig.record("bare", content=False)
    ran = rig.replay("-n", "0", "--json")
    assert [turn["turn"] for turn in ran.json["turns"]] == turns and "Passed over 1 turn: its content" in ran.err


def test_a_recorded_reply_that_was_cut_off_is_no_step(rig):
    replay_into(rig.home.path, "truncated_reply")
    calls = [span for span in recorded(rig.home.path) if span.kind == "model" and attr.SIDE_TASK not in span.attributes]
    whole = [span.id for span in calls if "length" not in span.texts(attr.FINISH_REASONS)]
    found = rig.replay("--provider", "custom", "--json").json
    assert [step["span"] for step in found["turns"][0]["details"]] == whole and len(whole) < len(calls)


def test_a_step_says_what_its_request_lacks(rig):
    rig.record(
        steps=[(*STEPS[0][:2], "[masked:key] [cut from 90000 characters]"), (*STEPS[1][:2], "[image/png, 9 bytes]")]
    )
    notes = [" ".join(step["notes"]) for step in rig.replay("--json").json["turns"][0]["details"]]
    assert [re.findall("masked|cut|picture", note) for note in notes] == [
        [],
        ["masked", "cut"],
        ["masked", "cut", "picture"],
    ]


@pytest.mark.parametrize("sent_as", FORMATS)
@pytest.mark.parametrize("recorded_as", FORMATS)
def test_a_turn_recorded_in_one_format_replays_in_each(rig, recorded_as, sent_as):
    url = rig.model.origin if sent_as == "anthropic_messages" else rig.model.base_url
    rig.configure(config={"custom_providers": [{"name": "new", "base_url": url, "api_key": "x", "api_mode": sent_as}]})
    replay_into(rig.home.path, FORMATS[recorded_as])
    tools = [span for span in recorded(rig.home.path) if span.kind == "tool"]
    asks = [call(tool.text(attr.TOOL_NAME), **tool.content["input"]) for tool in tools]
    rig.model.replies["cheap"] = [*asks, say("Done.")]
    assert rig.results("--provider", "custom:new") == ["same"] * (len(asks) + 1) and asks
    assert {exchange.api_mode for exchange in rig.model.exchanges} == {sent_as}
    assert json.dumps(tools[-1].content["output"]) in json.dumps(rig.requests)
    assert sent_as == "codex_responses" or all(request["max_tokens"] == 8192 for request in rig.requests)


@pytest.mark.parametrize("provider", ["anthropic", "openrouter", "deepseek"])
def test_a_public_provider_behind_a_proxy_is_asked_there_for_the_model_that_the_report_names(rig, provider):
    url = f"{rig.model.origin}/anthropic" if provider == "anthropic" else rig.model.base_url
    env = {f"{provider.upper()}_API_KEY": "k" * 30, f"{provider.upper()}_BASE_URL": url}
    rig.configure(env, config={"model": {"provider": provider, "base_url": url}})
    rig.record(shared={attr.PROVIDER: provider})
    rig.model.replies = defaultdict(lambda: USUAL)
    found = rig.replay("--json").json
    assert (found["same_steps"], [request["model"] for request in rig.requests]) == (3, [found["model"]] * 3)
    assert all("k" * 30 in str(exchange.headers) for exchange in rig.model.exchanges)


def test_cached_tokens_that_hermes_leaves_out_do_not_make_a_model_look_cheap(rig):
    provider = {"name": "new", "base_url": rig.model.origin, "api_key": "x", "api_mode": "anthropic_messages"}
    rig.configure(config={"custom_providers": [provider]})
    rig.record()
    rig.model.usage = lambda _: Usage(1000, 10, cached=900, reasoning=0)
    found = rig.replay("--provider", "custom:new", "--json").json
    assert (found["replayed"]["cost_usd"], found["cost_bound"]) == (pytest.approx(3 * CALL_USD), "at_least")


def test_the_python_example_runs(rig, capsys):
    rig.configure(prices=PRICES | {"gpt-5-mini": PRICES["cheap"]})
    rig.record(shared=cron("digest"))
    rig.model.replies["gpt-5-mini"] = [say("Fine."), *USUAL[1:]]
    with mock.patch.dict(os.environ):
        exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "replay.md").read_text(), re.DOTALL)[0], {})
    assert capsys.readouterr().out == "$0.0031\n2 of 3 steps the same (66%) [1]\n"


def test_the_steps_of_subagents_that_ran_at_once_are_kept_apart(rig):
    *steps, turn = conversation("turn", STEPS[:1])
    spans = [replace(span, start_ns=span.start_ns + 10**9) for span in steps]
    for at, goal in enumerate(("Check a", "Check b")):
        began = {"turn": "turn", "start_ns": turn.start_ns + at}
        spans.append(agent := make_span(goal, kind=Kind.SUBAGENT, content={"input": goal}, **began))
        spans += [
            replace(span, span_id=f"{at}{span.span_id[1:-1]}{at}", parent_id=agent.span_id) for span in steps[::2]
        ]
    where = {attr.SERVER_ADDRESS: "127.0.0.1"}
    rig.home.record([replace(span, attributes=span.attributes | where) for span in (*spans, turn)])
    (replayed,) = rig.replay("--json").json["turns"]
    assert [step["subagent"] for step in replayed["details"]] == [None, None, *["Check a"] * 2, *["Check b"] * 2]
    assert re.findall("Subagent  (.*)", rig.home.run("replay", "--show").out) == ["Check a", "Check b"]


def test_the_price_that_a_refusal_shows_can_be_pasted(rig):
    rig.record()
    rig.model.replies["qwen3:8b"] = USUAL
    args = "--model", "qwen3:8b", "--max-usd", "1"
    (setting,) = re.findall("`(prices.*)`", " ".join(rig.replay(*args).err.split()))
    rig.configure(**yaml.safe_load(setting))
    assert rig.results(*args) == ["same"] * 3
