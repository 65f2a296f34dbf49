"""The rules of who sees what, where a real gateway cannot be steered into the case."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from hermes_observability import chat
from hermes_observability.chat import slash, tool
from hermes_observability.config.profile import load_profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.demo.home import plugin_settings
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from support.spans import START_NS, hex_id, make_span, model_span, sample_turn

GATEWAY = SimpleNamespace(_session_key_for_source=lambda source: source.key)


class Host:
    """Stands for both Hermes's plugin context and the plugin's `live`."""

    def __init__(self, session=None, agent_tool=None):
        self.session, self.agent_tool, self.tools, self.flushed_on = session, agent_tool, {}, None
        chat.register(self, self)

    def register_hook(self, name, callback):
        self.dispatch = callback

    def register_command(self, name, handler, **_):
        self.command = handler

    def register_tool(self, name, handler, **_):
        self.tools[name] = handler

    def setting(self, name):
        return getattr(self, name)

    def local_session(self):
        return self.session

    def flush(self, timeout):
        self.flushed_on = threading.current_thread()

    def ship_now(self):
        pass

    async def receive(self, text, key="ann", gateway=GATEWAY):
        source = SimpleNamespace(key=key, platform=SimpleNamespace(value="telegram"))
        assert self.dispatch(event=SimpleNamespace(source=source), gateway=gateway, session_store=None) is None
        return text is not None and await self.command(text)


@pytest.fixture
def home():
    return Path(os.environ["HERMES_HOME"])


@pytest.fixture
def record(home):
    with Journal(data_directory(home)) as journal:
        yield Writer(journal).record


def chat_turn(home, name, at=0, attributes=None, **fields):
    own = {attr.PLATFORM: "telegram", attr.CONVERSATION: Identities(load_profile(home)).conversation("ann")}
    return make_span(kind=Kind.TURN, turn=name, at=at, attributes=own | (attributes or {}), **fields)


def test_registering_imports_nothing_else_of_ours():
    code = "import sys, hermes_observability.chat; print(*(m for m in sys.modules if m.startswith('hermes_obs')))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert sorted(printed.split()) == ["hermes_observability", "hermes_observability.chat"]


@pytest.mark.parametrize(
    ("value", "on"), [(None, False), (False, False), ("false", False), (True, True), ("Yes", True)]
)
def test_the_tool_is_off_unless_enabled(value, on):
    assert list(Host(agent_tool=value).tools) == ["own_traces"] * on


def test_the_answer_is_worked_out_off_the_event_loop(home, record):
    record([turn := chat_turn(home, "mine")])
    host = Host()
    assert turn.root_id in asyncio.run(host.receive(""))
    assert host.flushed_on not in (None, threading.current_thread())


def test_a_task_does_not_inherit_the_asker_of_the_one_that_made_it(home, record):
    record([chat_turn(home, "mine")])

    async def scene(host):
        await host.receive(None)
        return await asyncio.create_task(host.command(""))

    assert asyncio.run(scene(Host("session-1"))) == slash.UNKNOWN_ASKER


@pytest.mark.parametrize(
    "gateway", [None, SimpleNamespace(**vars(GATEWAY), config=SimpleNamespace(multiplex_profiles=1))]
)
def test_a_gateway_that_cannot_name_the_chat_or_its_profile_shows_nothing(home, record, gateway):
    record([chat_turn(home, "mine")])
    assert asyncio.run(Host("session-1").receive("", gateway=gateway)) == slash.UNKNOWN_ASKER


def test_neither_a_hidden_review_nor_another_platforms_turn_is_the_last_turn(home, record):
    review = chat_turn(home, "review", 5, {attr.TURN_KIND: "background_review"})
    record([mine := chat_turn(home, "mine"), review, chat_turn(home, "api", 9, {attr.PLATFORM: "api_server"})])
    assert asyncio.run(Host().receive("GOOD, thanks")).startswith(f"Turn {mine.root_id} is marked good.")


def test_only_a_terminal_is_shown_recorded_content(home, record):
    failed = model_span(outcome=Outcome.ERROR, content={"error": "see /srv/report.pdf"})
    record([chat_turn(home, "turn", outcome=Outcome.ERROR), failed])
    assert "report.pdf" in asyncio.run(Host("session-1").command(""))
    assert "model call 1, failed." in asyncio.run(Host().receive(""))


def test_a_session_that_compression_renamed_is_still_the_terminals(record):
    record([turn := make_span(kind=Kind.TURN, attributes={attr.RAW_SESSION_ID: "renamed"})])
    assert turn.root_id in asyncio.run(Host("renamed").command(""))


@pytest.mark.parametrize("text", ["help", "0123abcd", "cost everyone", "goodish"])
def test_anything_else_gets_the_usage(text):
    assert asyncio.run(Host().receive(text)) == slash.USAGE


def test_a_missing_or_broken_journal_gets_an_answer(home):
    assert asyncio.run(Host().receive("good")) == slash.NO_TURN
    (data_directory(home) / "journal.db").write_text("not a database" * 100)
    assert asyncio.run(Host().receive("")) == slash.BROKEN


@pytest.fixture
def ask(home, record):
    (home / "config.yaml").write_text(json.dumps(plugin_settings({"agent_tool": True})))
    running = make_span(kind=Kind.TURN, turn="now", start_ns=START_NS + 10**11, end_ns=None, outcome=None)
    record([*sample_turn(), running, make_span(kind=Kind.TURN, turn="other", attributes={attr.SESSION_ID: "other"})])
    handler = Host(agent_tool=True).tools["own_traces"]
    return lambda session="session-1", **arguments: json.loads(handler(arguments, session_id=session, task_id="x"))


def test_the_tool_explains_the_last_turn_that_ended(ask):
    assert ask(action="explain")["findings"][0]["kind"] == "retries"
    assert [step["outcome"] for step in ask(action="steps")["steps"]] == ["error", *["ok"] * 7]
    assert ask(action="costs")["total"]["cost_usd"] == 0.053


def test_the_tool_has_context_errors_and_diff_for_its_own_session(ask):
    turn, other = hex_id(("turn", "root")), hex_id(("other", "root"))
    context = ask(action="context")
    assert sum(part["tokens"] for part in context["parts"]) == context["prompt_tokens"] == 1000 + 200 + 1200
    assert ask(action="context", turn=turn)["parts"] == context["parts"]
    assert [(each["type"], each["count"]) for each in ask(action="errors")["errors"]] == [("HTTP 429 rate_limit", 1)]
    assert ask(action="diff", other=turn)["summary"] == "The turns took the same steps."
    for refused in ({"action": "diff", "other": other}, {"action": "diff"}, {"action": "context", "turn": other}):
        assert list(ask(**refused)) == ["error"]


def test_the_tool_does_not_open_another_sessions_turn_by_its_id(ask):
    assert "findings" in ask(action="explain", turn=hex_id(("turn", "root")))
    assert list(ask(action="explain", turn=hex_id(("other", "root")))) == ["error"]


@pytest.mark.parametrize("session", [None, "unheard-of", "other"])
def test_the_tool_needs_a_running_turn_of_the_caller(ask, session):
    assert ask(session, action="list") == {"error": tool.UNKNOWN_ASKER}


def test_the_tool_without_a_key_sees_no_session_that_a_chat_has_used(ask, home, record):
    record([chat_turn(home, "earlier")])
    assert ask(action="list") == {"error": tool.UNKNOWN_ASKER}


def test_the_tool_obeys_the_setting_of_the_profile_that_calls(ask, home):
    (home / "config.yaml").write_text("{}")
    assert "is off" in ask(action="list")["error"]


def test_the_tool_works_where_hermes_names_only_the_task(ask):
    answer = Host(agent_tool=True).tools["own_traces"]({"action": "list"}, task_id="session-1")
    assert len(json.loads(answer)["turns"]) == 2
