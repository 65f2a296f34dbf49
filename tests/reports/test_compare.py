import itertools
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.api import open_journal
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.retention import prune
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Rates, cost_attributes
from hermes_observability.model.spans import Outcome, Usage
from support.spans import model_span

DAY = 86_400 * 10**9
RATES = Rates(2, 16, 0.2, 2.5)
USAGE = Usage(6000, 500, cache_read=4000)
_keys = map(str, itertools.count())


def period(journal, days_ago, *, turns=4, calls=2, usage=USAGE, rates=RATES, model="one", shared=None):
    attributes = {attr.REQUEST_MODEL: model, **cost_attributes(usage, rates), **(shared or {})}
    start = time.time_ns() - days_ago * DAY
    for turn in itertools.islice(_keys, turns):
        spans = [model_span(next(_keys), usage, turn=turn, start_ns=start, attributes=attributes) for _ in range(calls)]
        Writer(journal).record(spans)


def compared(trace, *options):
    found = json.loads(trace("costs", "--compare", "--json", *options))
    assert sum(cause["cost_usd"] for cause in found["causes"]) == pytest.approx(found["difference_usd"], abs=1e-8)
    return found


@pytest.mark.parametrize(
    ("change", "title"),
    [
        ({"turns": 6}, "More turns"),
        ({"calls": 1}, "Fewer calls a turn"),
        ({"usage": Usage(12_000, 500, cache_read=8000)}, "Larger prompts"),
        ({"usage": Usage(6000, 900, cache_read=4000)}, "Longer replies"),
        ({"usage": Usage(10_000, 500)}, "Fewer cache hits"),
        ({"model": "two", "rates": Rates(1, 3, 0.1)}, "Cheaper models"),
        ({"rates": Rates(4, 20, 0.4)}, "Higher prices"),
        ({"rates": Rates(included=True)}, "Cheaper models"),
    ],
)
def test_one_change_has_one_cause(journal, trace, change, title):
    period(journal, 10)
    period(journal, 1, **change)
    Writer(journal).record([model_span("refused", outcome=Outcome.ERROR, start_ns=time.time_ns() - DAY)])
    assert [cause["title"] for cause in compared(trace)["causes"]] == [title]


def test_the_evidence_is_of_the_model_behind_a_cause_though_the_average_moved_the_other_way(journal, trace):
    period(journal, 10, usage=Usage(10_000))
    period(journal, 1, usage=Usage(12_000))
    for days_ago, turns in (10, 1), (1, 8):
        period(journal, days_ago, turns=turns, usage=Usage(100), model="small")
    evidence = {cause["title"]: cause["evidence"] for cause in compared(trace)["causes"]}
    assert evidence["Larger prompts"] == "one: 10,000 → 12,000 tokens a call"


def test_the_evidence_does_not_give_a_new_model_a_past(journal, trace):
    period(journal, 10, usage=Usage(10_000))
    period(journal, 1, usage=Usage(4000), model="two")
    assert compared(trace)["causes"][0]["evidence"].endswith("against the other models: 10,000 → 4,000 tokens a call")


SIDE = st.lists(
    st.fixed_dictionaries(
        {
            "turns": st.integers(1, 2),
            "calls": st.integers(1, 3),
            "usage": st.builds(Usage, *[st.integers(0, 9000)] * 4),
            "rates": st.sampled_from(
                [RATES, Rates(1, 1, 1, 1, 0.01), Rates(0, 0, 0, 0), Rates(), Rates(included=True)]
            ),
            "model": st.sampled_from("ab"),
        }
    ),
    max_size=3,
)


@settings(max_examples=40)
@given(SIDE, SIDE)
def test_the_causes_always_add_up(tmp_path_factory, before, now):
    home = tmp_path_factory.mktemp("compared")
    with Journal(data_directory(home)) as journal:
        for days_ago, parts in (10, before), (1, now):
            for part in parts:
                period(journal, days_ago, **part)
    with open_journal(home) as reader:
        found = reader.compare()
    assert sum(cause.cost_usd for cause in found.causes) == pytest.approx(found.difference_usd, abs=1e-8)
    assert found.summary


def test_it_names_who_is_behind_the_difference(journal, trace):
    job, ann = {attr.CRON_JOB_NAME: "news\x1b[2J"}, {attr.USER_ID: "ann", attr.SESSION_ID: "chat"}
    for days_ago, turns in (10, 1), (1, 5):
        period(journal, days_ago, turns=turns, shared=job | {attr.SESSION_ID: f"cron-{days_ago}"})
        period(journal, days_ago, shared=ann)
    lines = trace("costs", "--compare").splitlines()
    assert lines[3:10] == [
        "$0.3744 against $0.2080 in the period before: +$0.1664 (+80.0%). Mostly: more turns (+$0.1664).",
        "",
        "Why",
        "  More turns  +$0.1664  5 → 9",
        "",
        "Who",
        "  cron job news\\x1b[2J  +$0.1664  $0.0416 → $0.2080",
    ]
    assert lines[-1].endswith("well into the period before.")
    assert compared(trace, "--user", "ann")["difference_usd"] == 0


def test_a_period_that_retention_has_removed_is_compared_by_its_calls(journal, trace):
    period(journal, 40)
    period(journal, 1, turns=8)
    prune(journal, 30, 1000)
    found = compared(trace, "--since", "30d")
    assert ([cause["kind"] for cause in found["causes"]], found["movers"]) == (["calls"], [])
    assert (found["previous"]["turns"], "removed" in found["notes"][0]) == (None, True)


def test_without_a_journal_there_is_nothing_to_compare(trace):
    assert "No model call was recorded in the period before." in trace("costs", "--compare")
    assert "past" in trace("costs", "--compare", "--since", "2999-01-01", code=2)


@pytest.mark.parametrize(
    ("before", "now", "named"),
    [
        (dict.fromkeys("abc", 2), dict.fromkeys("defg", 2), []),
        (dict.fromkeys("abc", 2), {"d": 2, "e": 1, "runaway": 9}, ["runaway"]),
        ({"a": 2, "runaway": 9}, dict.fromkeys("de", 2), ["runaway"]),
        ({"a": 9, "chat": 1}, {"d": 9, "chat": 4}, ["chat"]),
    ],
)
def test_a_session_is_named_only_if_it_stands_out(journal, trace, before, now, named):
    for days_ago, sessions in (10, before), (1, now):
        for session, turns in sessions.items():
            period(journal, days_ago, turns=turns, shared={attr.SESSION_ID: session})
    assert [mover["name"] for mover in compared(trace)["movers"]] == named
