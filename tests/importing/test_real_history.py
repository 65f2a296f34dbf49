"""What real Hermes stored, imported, against what was traced live in the same run."""

import shutil

import pytest

from hermes_observability.api import import_history, open_journal
from hermes_observability.demo.home import PLUGIN_NAME
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.drivers import FOLLOW_UP, TASK
from support.environments import oldest_hermes
from support.scenarios import SCENARIOS

pytestmark = pytest.mark.slow


def texts(span):
    return (span.content.get("input"), span.content.get("output")) if span.kind in (Kind.TURN, Kind.SUBAGENT) else ()


def tree(spans, parent=None):
    below = [span for span in spans if span.parent_id == parent and attr.SIDE_TASK not in span.attributes]
    return sorted((span.name, span.outcome, texts(span), tree(spans, span.id)) for span in below)


def account(home):
    with open_journal(home) as journal:
        turns = journal.turns(sort="oldest")
        trees = [(t.session_id, t.kind, t.platform, t.cron_job, tree(journal.trace(t.id).spans)) for t in turns]
        return trees, sum(turn.tokens for turn in turns), sum(turn.model_calls for turn in turns)


@pytest.mark.parametrize("scenario", ["compression_rotation", "nested_orchestrator", "cron"])
def test_an_import_gives_the_turns_that_tracing_gave(scenario):
    with SCENARIOS[scenario].played() as box:
        assert import_history(box.home).spans == 0
        traced = account(box.home)
        shutil.rmtree(box.data)
        assert import_history(box.home).turns == 1
        assert account(box.home) == traced


def test_a_session_that_was_traced_in_part_is_completed():
    with SCENARIOS["resume"].sandbox(observed=False) as box:
        box.query(TASK)
        box.enable([PLUGIN_NAME])
        box.query(FOLLOW_UP, "--resume", box.hooks("pre_llm_call")[0]["kwargs"]["session_id"])
        assert box.trace("import").stdout.startswith("Imported 1 turn of 1 session")
        with open_journal(box.home) as journal:
            turns = journal.turns(sort="oldest")
        assert [(turn.prompt, turn.imported) for turn in turns] == [(TASK, True), (FOLLOW_UP, False)]
        assert sum(turn.model_calls for turn in turns) == len(box.model.exchanges)


def test_the_oldest_hermes_marks_no_subagent_and_keeps_only_totals():
    with SCENARIOS["subagent_one"].played(venv=oldest_hermes(), observed=False) as box:
        imported = import_history(box.home)
        assert (imported.turns, imported.model_calls, imported.tokens) == (1, len(box.model.exchanges), 4200)
        with open_journal(box.home) as journal:
            spans = {span.id: span for span in journal.trace("last").spans}
    started_by = [spans[span.parent_id].name for span in spans.values() if span.kind is Kind.SUBAGENT]
    assert started_by == ["execute_tool delegate_task"]
