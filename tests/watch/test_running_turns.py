from dataclasses import replace

import pytest

from hermes_observability.api import open_journal
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import call, say
from hermes_observability.demo.turn import PRICES
from hermes_observability.journal.database import Journal
from hermes_observability.journal.writer import Writer
from hermes_observability.reports.running import running_turns
from support.conversations import conversation
from support.sandbox import Sandbox


@pytest.mark.slow
def test_a_turn_that_loops_and_passes_its_budget_is_reported_once_while_it_runs():
    retry = [call("terminal", command="echo attempt $RANDOM failed; exit 1")] * 5
    settings = {"prices": PRICES, "budget": {"turn_usd": 0.005}}
    with (
        ScriptedModel({"Deploy": [*retry, say("I give up.", delay=300)]}) as model,
        Sandbox(model, listener=None, settings=settings) as box,
    ):
        hermes = box.start_oneshot("Deploy")

        def tools_recorded():
            with open_journal(box.home) as journal:
                return [turn.tool_calls for turn in journal.turns()] == [5]

        box.wait_for(tools_recorded, "five tool calls were recorded")
        loop, cost = [line for line in box.hermes_trace("watch").stdout.splitlines() if "FAILED turn" in line]
        assert "It called terminal 5 times with the same arguments and result" in loop
        assert "It has cost $0.0080, which is over the budget of $0.0050 for a turn." in cost
        assert "turn" not in box.hermes_trace("watch").stdout
        hermes.kill()
        hermes.wait()
        box.wait_for_workers()
        with Journal(box.data, read_only=True) as journal:
            assert list(running_turns(journal)) == []


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ([("terminal", {"command": "make"}, f"error in {word}") for word in "abcdefg"], 0),
        ([("read_file", {"path": word}, "empty") for word in "abcdefg"], 0),
        ([("process", {"action": "poll"}, "running")] * 7, 0),
        ([("read_file", {"path": "a"}, "empty")] * 7 + [("todo", {"item": n}, "ok") for n in range(20)], 0),
        ([("read_file", {"path": "a"}, "empty"), ("patch", {"path": "a"}, "no match")] * 6, 6),
    ],
)
def test_only_recent_calls_that_make_no_progress_are_a_loop(tmp_path, steps, calls):
    *ended, root = conversation("turn", steps)
    with Journal(tmp_path / "plugin-data" / "ours") as journal:
        Writer(journal).record([*ended, replace(root, end_ns=None, outcome=None)])
        assert [len(running.loop.steps) if running.loop else 0 for running in running_turns(journal)] == [calls]
