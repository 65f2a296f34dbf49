"""Prices that come later, and sums that outlive their turns."""

import json
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from agent import model_metadata

from hermes_observability.api import open_journal
from hermes_observability.journal import totals
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.retention import prune
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.spans import Kind, Usage
from support.hermes_history import HermesHistory
from support.hook_calls import Bench
from support.prices import with_catalogue
from support.replay import configure, recorded
from support.spans import make_span, model_span

MILLION = {"input_tokens": 1_000_000, "output_tokens": 0}
DAY = 86_400 * 10**9


def record(home, *, days_ago=0, session="session", stated=None, usage=MILLION, **route):
    """A turn with one call of its own and one by a subagent, under the settings that the home has now."""
    config = home / "config.yaml"
    settings = json.loads(config.read_text())["plugins"]["entries"]["hermes-observability"]["settings"]
    bench = Bench(home, settings)
    bench.now -= days_ago * DAY
    raw = SimpleNamespace(usage=SimpleNamespace(cost=stated))
    turn = bench.turn(session, **route).start()
    child = turn.delegate(f"child-{time.time_ns()}")
    child.route = turn.route
    child.start().answer(usage=usage, raw=raw)
    bench.fire("subagent_stop", {"child_session_id": child.ids["session_id"], "child_status": "completed"})
    turn.answer(usage=usage, raw=raw)
    bench.spans()
    bench.recorder.close()


def set_price(home, usd=None, model="a-model"):
    configure(home, {"prices": {} if usd is None else {model: {"input": usd, "output": 0}}})


def counter(home, metric):
    with Journal(data_directory(home), read_only=True) as journal, journal.read() as connection:
        return sum(total.value for total in totals.read(connection) if total.metric is metric)


def everywhere(home, trace):
    """The total, from each place that keeps one."""
    report, spans = json.loads(trace("costs", "--json"))["total"]["cost_usd"], recorded(home)
    return {
        report or 0,
        sum(turn["cost_usd"] or 0 for turn in json.loads(trace("list", "--json"))),
        sum(span.cost_usd or 0 for span in spans),
        sum(span.number(attr.TOTAL_COST) or 0 for span in spans if span.kind is Kind.TURN),
        2 * sum(span.number(attr.TOTAL_COST) or 0 for span in spans if span.kind is Kind.SUBAGENT),
        counter(home, m.COST) - counter(home, m.COST_LOWERED),
    }


def expire(home):
    with Journal(data_directory(home)) as journal:
        prune(journal, 30, 1000)


@pytest.fixture(autouse=True)
def _no_price(home):
    set_price(with_catalogue(home))


def test_a_later_price_applies_by_itself_to_unpriced_calls_alone(home, trace):
    record(home)
    assert "unknown" in trace("costs")
    set_price(home, 2)
    with open_journal(home) as journal:
        assert (journal.turn().cost_usd, journal.turn().unpriced_calls) == (4, 0)
    set_price(home, 3)
    assert everywhere(home, trace) == {4}
    assert "+" not in trace("costs")


def test_a_report_with_nothing_to_price_writes_nothing_to_the_journal(home, trace):
    record(home)
    set_price(home, 2, "another-model")
    with closing(sqlite3.connect(data_directory(home) / "journal.db")) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchone()
        assert "unknown" in trace("costs")
        assert watcher.execute("PRAGMA data_version").fetchone() == before


def test_reprice_asks_first_and_no_counter_goes_down(home, trace):
    set_price(home, 5)
    record(home)
    set_price(home, 2)
    assert "Would reprice 2 calls, from $10.00 to $4.00." in trace("costs", "--reprice", "--dry-run", "--yes")
    assert "--yes" in trace("costs", "--reprice", code=2)
    assert everywhere(home, trace) == {10}
    assert "Destinations keep" in trace("costs", "--reprice", "--yes")
    assert (everywhere(home, trace), counter(home, m.COST)) == ({4}, 10)
    assert trace("costs", "--reprice") == "No cost changes.\n"
    set_price(home)
    trace("costs", "--reprice", "--yes")
    assert (everywhere(home, trace), "$" in trace("costs")) == ({0}, False)


def test_reprice_leaves_stated_charges_and_earlier_calls_alone(home, trace):
    record(home, stated=0.5)
    set_price(home, 1)
    record(home, days_ago=3)
    record(home)
    set_price(home, 8)
    done = json.loads(trace("costs", "--reprice", "--since", "1d", "--yes", "--json"))
    assert (done["calls"], done["before_usd"], done["after_usd"]) == (2, 2, 16)
    assert everywhere(home, trace) == {1 + 2 + 16}


def test_repricing_keeps_a_broken_streams_stated_charge_and_leaves_late_calls_out_of_the_turns_total(home, trace):
    def call(key, at, **cost):
        return model_span(key, Usage(10**6), at=at, attributes={attr.REQUEST_MODEL: "a-model", **cost})

    stated = {attr.COST_STATUS: "lower_bound", attr.COST_SOURCE: "provider", attr.COST: 0.5}
    unknown = {attr.COST_STATUS: "unknown"}
    spans = [call("broke", 0, **stated), call("own", 1, **unknown), call("late", 9, **unknown)]
    with Journal(data_directory(home)) as journal:
        Writer(journal).record([*spans, make_span(kind=Kind.TURN, seconds=3)])
    set_price(home, 2)
    trace("costs", "--reprice", "--yes")
    stored = recorded(home)
    assert sorted(span.cost_usd for span in stored if span.kind is Kind.MODEL) == [0.5, 2, 2]
    assert [span.number(attr.TOTAL_COST) for span in stored if span.kind is Kind.TURN] == [2.5]


def test_a_new_price_leaves_the_priced_calls_of_the_same_turn_alone(home, trace):
    priced = {attr.COST_STATUS: "estimated", attr.COST_SOURCE: "user", attr.COST: 7.0}
    with Journal(data_directory(home)) as journal:
        for key, cost in ("priced", priced), ("unpriced", {attr.COST_STATUS: "unknown"}):
            Writer(journal).record([model_span(key, Usage(10**6), attributes={attr.REQUEST_MODEL: "a-model", **cost})])
    set_price(home, 2)
    assert json.loads(trace("costs", "--json"))["total"]["cost_usd"] == 9


def test_a_price_with_a_mistake_stops_a_reprice(home, trace):
    set_price(home, 5)
    record(home)
    set_price(home, "five")
    assert "prices.a-model.input" in trace("costs", "--reprice", "--yes", code=2)
    rates = {"input": 1, "output": 1}
    configure(home, {"prices": {"a-model": rates | {"tiers": [rates | {"above": 5}] * 2}}})
    assert "same `above`" in trace("costs", "--reprice", "--yes", code=2)


def test_reprice_keeps_an_endpoints_price_that_is_out_of_reach(home, trace, monkeypatch):
    lists = {"http://127.0.0.1:9/v1": {"a-model": {"pricing": {"prompt": 3e-6, "completion": 0}}}}
    with monkeypatch.context() as patch:
        patch.setattr(model_metadata, "_endpoint_model_metadata_cache", lists)
        record(home, base_url="http://127.0.0.1:9/v1")
    assert (trace("costs", "--reprice", "--yes"), everywhere(home, trace)) == ("No cost changes.\n", {6})


def test_a_subscriptions_list_price_stays_apart_until_the_user_gives_a_price(home, trace):
    record(home, model="gpt-5", provider="openai-codex", base_url="https://chatgpt.com/backend-api/codex")
    assert "A subscription covered 2 calls, worth $2.50 at list price." in trace("costs")
    assert (everywhere(home, trace), counter(home, m.LIST_COST)) == ({0}, 2.5)
    assert trace("costs", "--reprice") == "No cost changes.\n"
    set_price(home, 1, "gpt-5")
    trace("costs", "--reprice", "--yes")
    assert (everywhere(home, trace), "subscription" in trace("costs")) == ({2}, False)


def test_a_sum_of_calls_is_not_repriced_as_one_long_call(home, trace):
    route = {attr.REQUEST_MODEL: "claude-sonnet-4-5", attr.PROVIDER: "anthropic", attr.COST_STATUS: "unknown"}
    with Journal(data_directory(home)) as journal:
        Writer(journal).record([model_span(usage=Usage(1_000_000), attributes=route | {attr.CALL_COUNT: 50})])
    assert "$3.00+" in trace("costs")
    assert trace("costs", "--reprice") == "No cost changes.\n"


def test_imported_calls_get_no_tier_and_move_no_counter(home, trace):
    with closing(HermesHistory(home)) as history:
        history.start("chat")
        history.turn("chat", "Hello")
    trace("import")
    (model,) = json.loads(trace("costs", "--json"))["unpriced_models"]
    tiers = [{"above": 10, "input": 9, "output": 9}]
    configure(home, {"prices": {model: {"input": 1, "output": 1, "tiers": tiers}}})
    total = json.loads(trace("costs", "--json"))["total"]
    assert (total["cost_usd"], total["lower_bound_calls"]) == (total["tokens"] / 1e6, total["calls"])
    assert (trace("costs", "--reprice"), counter(home, m.COST)) == ("No cost changes.\n", 0)


def test_sums_outlive_retention_without_a_user_or_session(home, trace):
    set_price(home, 1)
    record(home, days_ago=100, session="old-session")
    record(home)
    before = [trace("costs", "--by", by, "--json") for by in ("day", "week", "month", "model", "provider")]
    expire(home)
    assert len(json.loads(trace("list", "--json"))) == 1
    assert [trace("costs", "--by", by, "--json") for by in ("day", "week", "month", "model", "provider")] == before
    assert json.loads(trace("costs", "--until", "50d", "--json"))["total"]["cost_usd"] == 2
    assert "Not shown: $2.00 for 2 calls" in trace("costs", "--by", "session")
    assert b"old-session" not in (data_directory(home) / "journal.db").read_bytes()


def test_a_later_price_also_applies_to_the_sums_of_removed_turns(home, trace):
    record(home, days_ago=100)
    expire(home)
    assert "Give one for a-model" in trace("costs")
    set_price(home, 2)
    total = json.loads(trace("costs", "--json"))["total"]
    assert (total["cost_usd"], total["calls"], total["unpriced_calls"], total["tokens"]) == (4, 2, 0, 2_000_000)


@pytest.mark.parametrize("at_recording", [None, 0.001])
def test_reprice_takes_a_mistyped_price_out_of_the_sums_of_removed_turns(home, trace, at_recording):
    record(home, days_ago=100, stated=0.5)
    set_price(home, at_recording)
    for days_ago in 90, 40:
        record(home, days_ago=days_ago)
    expire(home)
    set_price(home, 0.001)
    trace("costs")
    set_price(home, 2)
    assert "Would reprice 4 calls, from $0.0040 to $8.00." in trace("costs", "--reprice", "--dry-run")
    assert "Repriced 2 calls" in trace("costs", "--reprice", "--yes", "--since", "50d")
    assert "Repriced 2 calls" in trace("costs", "--reprice", "--yes", "--until", "50d")
    total = json.loads(trace("costs", "--json"))["total"]
    assert (total["cost_usd"], total["calls"], total["unpriced_calls"], total["tokens"]) == (9, 6, 0, 6_000_000)
    assert trace("costs", "--reprice") == "No cost changes.\n"


def test_reprice_keeps_the_tiers_that_the_calls_of_removed_turns_reached(home, trace):
    tier = {"above": 1000, "input": 3, "output": 0}
    configure(home, {"prices": {"a-model": {"input": 1, "output": 0, "tiers": [tier]}}})
    record(home, days_ago=40)
    expire(home)
    assert (trace("costs", "--reprice"), "$6.00" in trace("costs")) == ("No cost changes.\n", True)


def test_purge_says_that_it_leaves_the_sums_and_can_remove_them(home, trace):
    def spent():
        return json.loads(trace("costs", "--json"))["total"]["cost_usd"]

    set_price(home, 1)
    for days_ago, session in (10, "a"), (5, "b"), (0, "c"):
        record(home, days_ago=days_ago, session=session)
    assert "stay in `costs`" in trace("purge", "--session", "a", "--yes")
    assert spent() == 6
    trace("purge", "--session", "b", "--sums", "--yes")
    assert spent() == 4
    assert "sums of 2 calls" in trace("purge", "--older-than", "1d", "--sums", code=2)
    trace("purge", "--older-than", "1d", "--sums", "--dry-run")
    assert spent() == 4
    trace("purge", "--older-than", "1d", "--sums", "--yes")
    assert spent() == 2
