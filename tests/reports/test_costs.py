import csv
import io
import json
import time
from dataclasses import replace
from datetime import date, datetime

import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.config.settings import Settings
from hermes_observability.health.spending import check_budget
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.reports.costs import GROUPS, costs, most_expensive_sessions
from support.big_journal import fill
from support.spans import make_span, model_span

USAGE = Usage(input=400, output=50, cache_read=600)
NOON = "2026-03-01T12:00+00:00"


def call(key, cost=None, *, when=NOON, usage=USAGE, attributes=None, **fields):
    status = {attr.COST_STATUS: "unknown"} if cost is None else {attr.COST_STATUS: "estimated", attr.COST: cost}
    start = int(datetime.fromisoformat(when).timestamp()) * 10**9
    return model_span(key, usage, turn=key, start_ns=start, attributes=status | (attributes or {}), **fields)


@pytest.fixture
def zone(monkeypatch):
    def move(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move("UTC")
    yield move
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def mixed(journal, zone):
    digest = {attr.PLATFORM: "cron", attr.CRON_JOB_NAME: "digest", attr.SESSION_ID: "nightly"}
    Writer(journal).record(
        [
            call("a", 2.0, attributes={attr.USER_ID: "ann", attr.CACHE_SAVINGS: 0.5}),
            call("b", 1.0, when="2026-03-02T12:00+00:00", attributes=digest | {attr.SUBAGENT_ROLE: "leaf"}),
            call("c", 0.25, attributes={attr.SIDE_TASK: "compression", attr.CALL_COUNT: 3}),
            call("d", attributes={attr.REQUEST_MODEL: "local"}),
            make_span(kind=Kind.TURN, turn="a", attributes={attr.USER_ID: "ann", attr.TOTAL_COST: 2.0}),
        ]
    )


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("day", [("2026-03-01", 2.25), ("2026-03-02", 1)]),
        ("model", [("sample-model", 3.25), ("local", None)]),
        ("provider", [("custom", 3.25)]),
        ("session", [("session-1", 2.25), ("nightly", 1)]),
        ("user", [("ann", 2), (None, 1.25)]),
        ("platform", [("cli", 2.25), ("cron", 1)]),
        ("cron-job", [(None, 2.25), ("digest", 1)]),
        ("subagent", [(None, 2.25), ("leaf", 1)]),
        ("side-task", [(None, 3), ("compression", 0.25)]),
    ],
)
def test_every_grouping_adds_up_to_the_same_total(mixed, trace, by, expected):
    assert by in GROUPS
    report = json.loads(trace("costs", "--by", by, "--json"))
    assert [(row[by.replace("-", "_")], row["cost_usd"]) for row in report["rows"]] == expected
    total = report["total"]
    assert (total["tokens"], total["cost_usd"], total["calls"], total["unpriced_calls"]) == (4200, 3.25, 6, 1)


def test_the_table_marks_what_has_no_price(mixed, trace):
    assert trace("costs", "--by", "Models").splitlines()[:6] == [
        "Model         Calls  Tokens  Cached     Saved     Cost",
        "sample-model      5   3,150     60%   $0.5000    $3.25  ████████████████",
        "local             1   1,050     60%         –  unknown",
        "Total             6   4,200     60%  $0.5000+   $3.25+",
        "",
        "No price for 1 call. Give one for local in the setting `prices`; it applies to these calls too.",
    ]


def test_rows_past_the_limit_are_shown_as_one(mixed, trace):
    assert [line.split()[0] for line in trace("costs", "--limit", "1").splitlines()[1:4]] == [
        "(1",
        "2026-03-02",
        "Total",
    ]


@pytest.mark.parametrize(
    ("options", "cost"),
    [("--model local", None), ("--cron-job digest", 1), ("--user ann", 2), ("--platform cli --session nightly", 0)],
)
def test_filters_choose_calls(mixed, trace, options, cost):
    assert json.loads(trace("costs", "--json", *options.split()))["total"]["cost_usd"] == cost


@pytest.mark.parametrize(
    ("span", "shown"),
    [
        (call("a"), "unknown"),
        (call("a", usage=None), "No usage came back for 1 call"),
        (model_span(outcome=Outcome.CANCELLED), "No usage came back for 1 call"),
        (call("a", attributes={attr.COST_STATUS: "included"}), "A subscription covered 1 call"),
    ],
)
def test_a_cost_that_is_not_known_is_never_zero(journal, trace, span, shown):
    Writer(journal).record([span])
    assert shown in trace("costs")
    assert "$" not in trace("costs")
    assert json.loads(trace("costs", "--json"))["total"]["cost_usd"] is None
    assert next(csv.DictReader(io.StringIO(trace("costs", "--csv"))))["cost_usd"] == ""


def test_a_free_model_costs_zero_and_a_refused_call_lacks_no_price(journal, trace):
    Writer(journal).record([call("a", 0.0), model_span(outcome=Outcome.ERROR)])
    total = json.loads(trace("costs", "--json"))["total"]
    assert (total["cost_usd"], total["failed_calls"], total["unpriced_calls"]) == (0, 1, 0)


def test_days_are_local_also_where_midnight_is_off_the_hour(journal, trace, zone):
    zone("NPT-5:45")
    Writer(journal).record([call("a", 1.0, when="2026-03-01T18:14Z"), call("b", 2.0, when="2026-03-01T18:16Z")])
    rows = json.loads(trace("costs", "--json"))["rows"]
    assert [(row["day"], row["cost_usd"]) for row in rows] == [("2026-03-01", 1), ("2026-03-02", 2)]


@pytest.mark.parametrize(("moment", "before"), [("12:00", 0), ("12:05", 1), ("12:15", 3), ("12:40", 7)])
def test_since_and_until_split_the_total_at_any_moment(journal, trace, moment, before):
    minutes = {"03": 1.0, "07": 2.0, "20": 4.0}
    Writer(journal).record([call(at, cost, when=f"2026-03-01T12:{at}Z") for at, cost in minutes.items()])
    parts = [json.loads(trace("costs", "--json", flag, f"2026-03-01T{moment}Z")) for flag in ("--until", "--since")]
    assert [part["total"]["cost_usd"] for part in parts] == [before, 7 - before]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1", "\t=1", "\r=1"])
def test_a_name_stays_text_in_a_spreadsheet(journal, trace, name):
    Writer(journal).record([call("a", 1.0, attributes={attr.CRON_JOB_NAME: name})])
    (row,) = csv.DictReader(io.StringIO(trace("costs", "--by", "cron", "--csv")))
    assert row["cron_job"][0] in "'\\"
    assert float(row["cost_usd"]) == 1


def test_a_name_stays_one_cell_where_a_spreadsheet_splits_at_semicolons(journal, trace):
    Writer(journal).record([call("a", 1.0, attributes={attr.CRON_JOB_NAME: "a;=1+1;"})])
    written = trace("costs", "--by", "cron", "--csv").splitlines()
    assert len(next(csv.reader(written[1:], delimiter=";"))) == 1
    assert [(row["cron_job"], float(row["cost_usd"])) for row in csv.DictReader(written)] == [("a;=1+1;", 1)]


def test_the_most_expensive_sessions_are_the_head_of_the_whole_report(journal):
    fill(journal.directory, 600, days=1)
    for where in (TurnFilter(), TurnFilter(platform="cli"), TurnFilter(since_ns=time.time_ns() - 43_200 * 10**9)):
        whole = costs(journal, "session", where)
        assert len(whole.rows) > 2
        for limit in (2, len(whole.rows), 10**30):
            quick, cut = most_expensive_sessions(journal, where, limit), whole.cut(limit, keep_last=False)
            assert (quick.rows, quick.left_out) == (cut.rows, cut.left_out)
            assert (*quick.total, *quick.rest) == pytest.approx((*cut.total, *cut.rest))


def test_a_name_stays_text_in_a_terminal(journal, trace):
    Writer(journal).record([call("a", 1.0, attributes={attr.REQUEST_MODEL: "a\x1b[2J\nb"})])
    assert "a\\x1b[2J b" in trace("costs", "--by", "model")


def test_without_a_journal_the_report_is_empty_and_none_is_made(home, trace):
    assert json.loads(trace("costs", "--json"))["rows"] == []
    assert "No turn has been recorded yet" in trace("explain", code=2)
    assert "No turn has been recorded yet" in trace("score", "last", "good", code=2)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("options", ["--json --csv", "--csv --compare", "--yes", "--since 1h --until 2h"])
def test_options_that_contradict_are_refused(trace, options):
    assert options.split()[0] in trace("costs", *options.split(), code=2)


@pytest.mark.parametrize(
    ("by", "labels"),
    [("day", ["2026-05-31", "2026-06-01"]), ("week", ["2026-05-25", "2026-06-01"]), ("month", ["2026-05", "2026-06"])],
)
def test_periods_and_budgets_follow_hermess_time_zone(home, journal, trace, zone, by, labels):
    (home / "config.yaml").write_text("timezone: Asia/Tokyo\n")
    Writer(journal).record([call("a", 1.0, when="2026-05-31T14:59Z"), call("b", 2.0, when="2026-05-31T15:01Z")])
    rows = json.loads(trace("costs", "--by", by, "--json"))["rows"]
    assert [(row[by], row["cost_usd"]) for row in rows] == list(zip(labels, (1, 2), strict=True))
    profile = load_profile(home)
    profile = replace(profile, settings=Settings(budget={"daily_usd": 1.5}))
    (over,) = check_budget(profile, journal, date(2026, 6, 1))
    assert "$2.00" in over.detail


def test_a_cache_that_cost_more_than_it_saved_and_a_lower_bound_show_as_such(journal, trace):
    bound = {attr.COST_STATUS: "lower_bound", attr.CACHE_SAVINGS: -0.25}
    Writer(journal).record([call("a", 2.0, attributes=bound)])
    assert trace("costs").splitlines()[2].split()[-2:] == ["-$0.2500±", "$2.00+"]


@pytest.mark.parametrize(
    ("other", "cells"),
    [
        ({"cost": 1.0}, ["2,100", "60%", "$0.5000"]),
        ({}, ["2,100", "60%", "$0.5000+"]),
        ({"usage": Usage(cache_write=1000)}, ["2,050", "30%", "$0.5000±"]),
        ({"usage": None}, ["1,050+", "60%±", "$0.5000+"]),
        ({"cost": 1.0, "attributes": {attr.COST_STATUS: "upper_bound"}}, ["2,100", "60%+", "$0.5000+"]),
    ],
)
def test_tokens_cache_hits_and_savings_are_marked_when_they_are_only_bounds(journal, trace, other, cells):
    known = call("a", 2.0, attributes={attr.CACHE_SAVINGS: 0.5})
    Writer(journal).record([known, replace(call("a", **other), span_id="f" * 16)])
    (total,) = (
        line.split() for line in trace("costs", "--since", "2026-01-01").splitlines() if line.startswith("Total")
    )
    assert total[2:5] == cells
    assert cells[0] in trace("list").split()
