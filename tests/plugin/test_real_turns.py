"""Kinds of turn that a recording cannot show, since they depend on the environment or on Hermes's own records."""

import pytest

from hermes_observability.model import attributes as attr
from support import drivers
from support.drivers import TASK
from support.replay import outline, recorded
from support.scenarios import SCENARIOS

pytestmark = pytest.mark.slow


def test_a_turn_that_codex_runs_is_ok_only_if_it_answered():
    with SCENARIOS["one_tool"].sandbox() as box:
        drivers.use_codex(box)
        box.query(TASK)
        box.query("Now fail.", "--resume", box.hooks("pre_llm_call")[0]["kwargs"]["session_id"])
        spans = [span for span in recorded(box.home) if attr.SIDE_TASK not in span.attributes]
    assert outline(spans).splitlines() == [
        "invoke_agent hermes: ok",
        "  chat scripted-model: ok",
        "  execute_tool exec_command: error (nonzero_exit)",
        "invoke_agent hermes: incomplete (session_closed)",
    ]
    assert spans[0].content == {"input": TASK, "output": "All done."}
    assert (spans[1].text(attr.COST_STATUS), spans[2].content["input"]["command"]) == ("unknown", "cat d.txt")


def test_a_kanban_workers_spans_name_its_board_and_task():
    with SCENARIOS["kanban"].played() as box:
        spans = recorded(box.home)
    ((board, task),) = {(span.text(attr.KANBAN_BOARD), span.text(attr.KANBAN_TASK)) for span in spans}
    assert (board, spans[0].content["input"]) == ("default", f"work kanban task {task}")
