"""Real Hermes against a scripted model that would never stop."""

import json
import shlex
from contextlib import contextmanager

import pytest

from hermes_observability.api import open_journal
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Reply, Usage, say
from support import drivers
from support.drivers import FOLLOW_UP, TASK
from support.sandbox import Sandbox

pytestmark = pytest.mark.slow

USAGE = Usage(1000, 10, 0, 0)
SETTINGS = {"prices": {"scripted-model": {"input": 100, "output": 0}}, "budget": {"stop": True, "turn_usd": 0.25}}
GOAL = "Search for every number there is."


def use(tool, **arguments):
    return Reply(tools=[(tool, arguments)], usage=USAGE)


ENDLESS = [use("search_files", pattern=f"number {n}") for n in range(10)]


@contextmanager
def sandbox(script, **options):
    config = {"auxiliary": {"title_generation": {"enabled": False}}}
    with ScriptedModel(script) as model, Sandbox(model, settings=SETTINGS, config=config, **options) as box:
        yield box


def turns(box):
    with open_journal(box.home) as journal:
        return [(turn.row.outcome, turn.row.model_calls, turn.row.tokens) for turn in journal.turns(sort="oldest")]


@pytest.mark.parametrize("api_mode", ["anthropic_messages", "codex_responses"])
def test_a_subagent_stops_with_its_turn(api_mode):
    with sandbox({TASK: [use("delegate_task", goal=GOAL), *ENDLESS], GOAL: ENDLESS}, api_mode=api_mode) as box:
        assert box.oneshot(TASK).stdout.startswith("Stopped by the budget: $0.3000 spent in this turn")
        assert [exchange.route for exchange in box.model.exchanges] == [TASK, GOAL, GOAL]
        assert turns(box) == [("blocked", 3, 3030)]


def test_a_goal_is_paused_the_agent_cannot_allow_more_and_the_conversation_goes_on():
    with sandbox({TASK: (replies := []), FOLLOW_UP: [say("Done.", usage=USAGE)]}) as box:
        command = f"{shlex.quote(str(box.venv / 'bin' / 'hermes-trace'))} budget --allow 5"
        replies += [use("terminal", command=command), *ENDLESS]
        drivers.repl(f"/goal {TASK}", ("on_session_end", 1), FOLLOW_UP, ("on_session_end", 2))(box)
        assert [exchange.route for exchange in box.model.exchanges] == [TASK, TASK, TASK, FOLLOW_UP]
        assert "An agent may not raise a limit" in json.dumps(box.model.exchanges[1].request["messages"][-1])
        assert "Stopped by the budget" in box.text()
        assert turns(box) == [("blocked", 3, 3030), ("ok", 1, 1010)]
