"""Side calls from Hermes's ledger, written here by Hermes's own code."""

import pytest
from hermes_state import SessionDB

from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.worker.upkeep import catch_up
from support.hook_calls import Bench

PRICES = {"prices": {"small": {"input": 1, "output": 10}}}


@pytest.fixture
def ledger(tmp_path):
    database = SessionDB(tmp_path / "state.db")
    database.create_session("session", "cli")
    yield database
    database.close()


def side_call(ledger, task="compression", session="session", model="small", **more):
    ledger.record_auxiliary_usage(session, task, model=model, input_tokens=1000, output_tokens=100, **more)


def side_spans(bench):
    return [span for span in bench.spans(Kind.MODEL) if span.text(attr.SIDE_TASK)]


def summary(bench):
    return [(s.text(attr.SIDE_TASK), s.count(attr.CALL_COUNT), s.usage.total, s.cost_usd) for s in side_spans(bench)]


def test_each_increase_becomes_one_span_under_the_latest_turn(tmp_path, ledger):
    bench = Bench(tmp_path, PRICES)
    bench.fire("on_session_start", {"session_id": "session"})
    for calls in (2, 1):
        turn = bench.turn().start()
        for _ in range(calls):
            side_call(ledger)
        turn.answer()
        bench.spans()
    assert summary(bench) == [("compression", 2, 2200, 0.004), ("compression", 1, 1100, 0.002)]
    assert [span.parent_id for span in side_spans(bench)] == [turn.span_id for turn in bench.spans(Kind.TURN)]
    assert all(span.attributes[attr.APPROXIMATE] and span.session_id == "session" for span in side_spans(bench))


def test_what_a_resumed_session_had_before_is_left_out(tmp_path, ledger):
    side_call(ledger)
    bench = Bench(tmp_path, PRICES)
    turn = bench.turn().start()
    bench.spans()
    side_call(ledger)
    turn.answer()
    assert summary(bench) == [("compression", 1, 1100, 0.002)]


def test_a_title_that_comes_after_the_process_is_caught_up_once(tmp_path, ledger):
    bench = Bench(tmp_path)
    bench.turn().start().answer()
    bench.spans()
    side_call(ledger, "title_generation", estimated_cost_usd=0.25)
    side_call(ledger, "vision", model="unpriced")
    with Journal(bench.recorder.journal.directory) as journal:
        assert [catch_up(bench.recorder.profile, journal) for _ in range(2)] == [2, 0]
    assert summary(bench) == [("title_generation", 1, 1100, 0.25), ("vision", 1, 1100, None)]


def test_where_hermes_has_hooks_for_side_calls_the_ledger_is_not_read(tmp_path, ledger):
    older = Bench(tmp_path)
    older.turn().start().answer()
    older.recorder.commit()
    bench = Bench(tmp_path, details={"hooks": ["post_auxiliary_call"]})
    turn = bench.turn().start()
    bench.spans()
    side_call(ledger)
    turn.answer()
    catch_up(bench.recorder.profile, bench.recorder.journal)
    assert summary(bench) == []


def test_a_session_that_compression_renamed_keeps_its_first_id_in_a_later_process(tmp_path, ledger):
    ledger.end_session("session", "compression")
    ledger.create_session("renamed", "cli", parent_session_id="session")
    bench = Bench(tmp_path)
    bench.turn("renamed").start().answer()
    assert {(span.session_id, span.text(attr.RAW_SESSION_ID)) for span in bench.spans()} == {("session", "renamed")}


def test_a_damaged_state_db_costs_only_the_side_calls(tmp_path):
    (tmp_path / "state.db").write_text("not a database, though long enough to have a header " * 10)
    bench = Bench(tmp_path)
    bench.turn().start().answer()
    assert [span.outcome for span in bench.spans()] == ["ok", "ok"]


def test_a_hook_without_usage_takes_it_from_the_ledger_when_one_call_explains_the_growth(tmp_path, ledger):
    bench = Bench(tmp_path, PRICES, {"hooks": ["post_auxiliary_call"]})
    turn = bench.turn().start()
    hook = {**turn.ids, "aux_task": "compression", "model": "small", "response_model": "small", "api_duration": 3600}
    for calls in (1, 1, 2):
        for _ in range(calls):
            side_call(ledger)
        bench.fire("post_auxiliary_call", hook | {"api_mode": "codex_responses"})
    assert [span.cost_usd for span in side_spans(bench)] == [0.002, 0.002, None]


def test_a_side_call_costs_an_unknown_amount_while_hermes_has_renamed_a_column(tmp_path, ledger):
    bench = Bench(tmp_path, PRICES)
    bench.fire("on_session_start", {"session_id": "session"})
    rename = "ALTER TABLE session_model_usage RENAME {} TO {}"
    for readable in (True, False, True):
        turn = bench.turn().start()
        side_call(ledger)
        column = "input_tokens" if readable else "prompt_tokens"
        ledger._conn.execute(rename.format("input_tokens", column))
        turn.answer()
        bench.spans()
        ledger._conn.execute(rename.format(column, "input_tokens"))
    found = [(span.usage and span.usage.total, span.text(attr.COST_STATUS)) for span in side_spans(bench)]
    assert found == [(1100, "estimated"), (None, "unknown"), (2200, "estimated")]


@pytest.mark.parametrize(
    ("change", "hooks", "status"),
    [
        ("RENAME TO usage", [], "lower_bound"),
        ("RENAME task TO purpose", [], "lower_bound"),
        ("RENAME input_tokens TO prompt_tokens", [], "estimated"),  # the side calls then show that they are unknown
        ("RENAME TO usage", ["post_auxiliary_call"], "estimated"),
    ],
)
def test_a_cost_is_a_lower_bound_while_side_calls_cannot_be_seen(tmp_path, ledger, change, hooks, status):
    ledger._conn.execute(f"ALTER TABLE session_model_usage {change}")
    bench = Bench(tmp_path, PRICES, {"hooks": hooks})
    bench.turn(model="small").start().answer()
    assert [span.text(attr.COST_STATUS) for span in bench.spans(Kind.MODEL)] == [status]
