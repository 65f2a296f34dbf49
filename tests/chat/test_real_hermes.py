"""`/trace`, the skill and the tool, in the REPL, through the gateway and on the API server."""

import json
import re
import secrets
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest

from hermes_observability.chat.slash import NO_TURN
from hermes_observability.chat.tool import UNKNOWN_ASKER
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Usage, call, say
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.queries import TurnFilter, list_turns
from support import drivers
from support.langfuse_standin import LangfuseStandIn
from support.sandbox import TIMEOUT, Sandbox, free_port, wait_until

pytestmark = pytest.mark.slow

PRICES = {"scripted-model": {"input": 1000, "output": 0}}  # a dollar for each thousand prompt tokens
NO_TITLES = {"auxiliary": {"title_generation": {"enabled": False}}}
DOLLARS = {"alice": 1, "bob": 2, "alice-in-group": 3, "bob-in-group": 4, "alice-elsewhere": 5, "carol-routed": 6}
SCRIPT = {
    **{f"Task of {who}.": [say("Done.", usage=Usage(n * 1000, 10, 0, 0), delay=0.5)] for who, n in DOLLARS.items()},
    **{f"Look, {who}.": [call("own_traces", action="list"), say("Seen.")] for who in ("bob", "dan", "eve", "anyone")},
    "Read the skill.": [call("skill_view", name="hermes-observability:traces"), say("Read.")],
}


def turn_of(home, text):
    with Journal(data_directory(home), read_only=True) as journal:
        (turn,) = list_turns(journal, TurnFilter(text=text))
    return turn


def tool_result(box, marker):
    last = [exchange for exchange in box.model.exchanges if exchange.route == marker][-1]
    return json.loads(last.request["messages"][-1]["content"])


@contextmanager
def sandbox(langfuse, *, settings=None, config=None, **options):
    options |= {"settings": {"prices": PRICES, **(settings or {})}, "config": NO_TITLES | (config or {})}
    with ScriptedModel(SCRIPT) as model, Sandbox(model, env=langfuse.env(), **options) as box:
        yield box


class FileChat:
    def __init__(self, box):
        self.box, self.queue, self.replies = box, box.root / "inbox.jsonl", box.root / "replies.jsonl"
        self.queue.touch()
        self.replies.touch()

    def at_once(self, **texts):
        """Each keyword is a sender, as in DOLLARS with underscores. Gives the replies by the same names."""
        ids = {who: uuid4().hex for who in texts}
        lines = [json.dumps({"id": ids[who], "text": text, **self._sender(who)}) + "\n" for who, text in texts.items()]
        with self.queue.open("a") as file:
            file.write("".join(lines))
        replies = {who: self.box.wait_for(lambda who=who: self._reply(ids[who]), f"a reply to {who}") for who in ids}
        time.sleep(1)  # the gateway frees a session just after its reply
        return replies

    def _sender(self, who):
        user, _, place = who.partition("_")
        chat = {"chat": "group", "type": "group"} if place == "in_group" else {"chat": user, "type": "dm"}
        bot, routed_to = "second" if place == "elsewhere" else "first", "second" if place == "routed" else None
        return {"user": user, "bot": bot, "routed_to": routed_to, **chat}

    def _reply(self, to):
        replies = map(json.loads, self.replies.read_text().split("\n")[:-1])
        return next((reply["text"] for reply in replies if reply["to"] == to), None)


def add_second_profile(box):
    home = box.home / "profiles" / "second"
    home.mkdir(parents=True)
    (home / "config.yaml").write_text(json.dumps({**box.config, "platforms": {}, "gateway": {}}))
    (home / ".env").write_text("GATEWAY_ALLOW_ALL_USERS=true\n")
    return home


@pytest.fixture(scope="module")
def gateway():
    """One gateway with two profiles: private chats, a group, and the API server."""
    config = {
        "platforms": {"filechat": {"enabled": True}},
        "gateway": {"multiplex_profiles": True},
        "platform_toolsets": {"filechat": ["observability"], "api_server": ["observability"]},
    }
    options = {"settings": {"agent_tool": True}, "config": config, "plugins": [Path(__file__).with_name("filechat")]}
    with LangfuseStandIn() as langfuse, sandbox(langfuse, **options) as box:
        port, key, second = free_port(), secrets.token_hex(24), add_second_profile(box)
        env = {"GATEWAY_ALLOW_ALL_USERS": "true", "FILECHAT_HOME_CHANNEL": "home", **langfuse.env()}
        env |= {"API_SERVER_ENABLED": "true", "API_SERVER_PORT": port, "API_SERVER_KEY": key}
        (box.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in env.items()))
        chat, seen = FileChat(box), SimpleNamespace(box=box, langfuse=langfuse, second=second)

        def api(text, **headers):
            headers = {f"X-Hermes-Session-{name}": value for name, value in headers.items()}
            request = {
                "json": {"messages": [{"role": "user", "content": text}]},
                "timeout": TIMEOUT,
                "trust_env": False,
            }
            url = f"http://127.0.0.1:{port}/v1/chat/completions"
            httpx.post(url, headers={"Authorization": f"Bearer {key}", **headers}, **request).raise_for_status()

        with drivers.gateway(box, port):
            tasks = {who.replace("-", "_"): f"Task of {who}." for who in DOLLARS}
            chat.at_once(**tasks)
            everyone = [*tasks, "stranger", "stranger_in_group"]
            seen.traces = chat.at_once(**dict.fromkeys(everyone, "/trace"))
            seen.costs = chat.at_once(**dict.fromkeys(everyone, "/trace cost"))
            seen.scores = chat.at_once(alice="/trace good Just right", bob="/trace bad", stranger="/trace bad")
            wait_until(lambda: len(langfuse.scores) == 2, "the scores")
            seen.routes = [exchange.route for exchange in box.model.exchanges]
            chat.at_once(bob="Look, bob.")
            api("Hello from dan.", Id="session-dan")
            api("Look, dan.", Id="session-dan")
            api("Look, eve.", Id="session-eve")
            api("Look, anyone.")
        yield seen


@pytest.mark.parametrize("who", ["alice", "bob", "alice-in-group", "bob-in-group"])
def test_users_who_ask_at_once_each_see_their_own_turn_link_and_cost(gateway, who):
    turn, name = turn_of(gateway.box.home, f"Task of {who}."), who.replace("-", "_")
    assert gateway.traces[name].startswith(f"Turn {turn.root_id} (ok")
    assert re.search(rf"{gateway.langfuse.url}\S*{turn.trace_id}", gateway.traces[name])
    assert gateway.costs[name] == f"This session: ${DOLLARS[who]}.00 for 1 call and {DOLLARS[who]},010 tokens."


@pytest.mark.parametrize("who", ["alice-elsewhere", "carol-routed"])
def test_a_chat_of_another_profile_is_answered_from_that_profiles_journal(gateway, who):
    turn, name = turn_of(gateway.second, f"Task of {who}."), who.replace("-", "_")
    assert gateway.traces[name].startswith(f"Turn {turn.root_id}")
    assert gateway.costs[name].startswith(f"This session: ${DOLLARS[who]}.00 for 1 call")


@pytest.mark.parametrize("who", ["stranger", "stranger_in_group"])
def test_someone_without_a_turn_sees_nobody_elses(gateway, who):
    assert gateway.traces[who] == gateway.costs[who] == gateway.scores["stranger"] == NO_TURN


def test_scores_reach_langfuse_on_the_askers_own_trace(gateway):
    bodies = [event["body"] for event in gateway.langfuse.scores.values()]
    assert {body["traceId"]: (body["value"], body.get("comment")) for body in bodies} == {
        turn_of(gateway.box.home, "Task of alice.").trace_id: (1, "Just right"),
        turn_of(gateway.box.home, "Task of bob.").trace_id: (0, None),
    }


def test_the_slash_command_calls_no_model(gateway):
    assert sorted(gateway.routes) == sorted(f"Task of {who}." for who in DOLLARS)


@pytest.mark.parametrize(("who", "earlier"), [("bob", ["Task of bob."]), ("dan", ["Hello from dan."]), ("eve", [])])
def test_the_tool_lists_the_callers_session_alone(gateway, who, earlier):
    turns = tool_result(gateway.box, f"Look, {who}.")["turns"]
    assert [turn["prompt"] for turn in turns] == [f"Look, {who}.", *earlier]


def test_the_tool_shows_nothing_where_the_api_server_only_guesses_the_session(gateway):
    assert tool_result(gateway.box, "Look, anyone.") == {"error": UNKNOWN_ASKER}


@pytest.fixture(scope="module")
def repl():
    config = {"approvals": {"destructive_slash_confirm": False}, "platform_toolsets": {"cli": ["skills"]}}
    with LangfuseStandIn() as langfuse, sandbox(langfuse, config=config) as box:
        process, printed = box.start_interactive(), {}

        def ask(name, line, ending):
            seen = len(box.text())
            box.type_line(process, line)
            box.wait_for(lambda: ending in box.text()[seen:], f"the answer to {line}")
            printed[name] = box.text()[seen:]

        for number, line in enumerate(["Read the skill.", "Task of alice."], 1):
            box.type_line(process, line)
            box.wait_for_hook("on_session_end", number)
            time.sleep(1)
        ask("last", "/trace", langfuse.url)
        ask("cost", "/trace cost", "tokens.")
        ask("score", "/trace bad Too short", "queued")
        box.type_line(process, "/new")
        box.wait_for_hook("on_session_reset")
        ask("new", "/trace", "recent turns")
        wait_until(lambda: langfuse.scores, "the score")
        box.type_line(process, "/exit")
        process.wait(TIMEOUT)
        yield SimpleNamespace(box=box, langfuse=langfuse, printed=printed)


def test_the_repl_shows_scores_and_forgets_its_own_turn(repl):
    turn = turn_of(repl.box.home, "Task of alice.")
    assert f"Turn {turn.root_id} (ok" in repl.printed["last"]
    assert "for 3 calls and 3,110 tokens." in repl.printed["cost"]
    (score,) = (event["body"] for event in repl.langfuse.scores.values())
    assert (score["traceId"], score["value"], score["comment"]) == (turn.trace_id, 0, "Too short")
    assert "There is nothing to show" in repl.printed["new"]


def test_the_agent_can_load_the_skill(repl):
    assert "# Look into your own traces" in tool_result(repl.box, "Read the skill.")["content"]
