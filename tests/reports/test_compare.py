import itertools
import json
import time
from contextlib import closing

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
from support.hermes_history import PRICES, HermesHistory
from support.replay import configure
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
    explained = found.difference_usd if found.explained else 0
    assert sum(cause.cost_usd for cause in found.causes) == pytest.approx(explained, abs=1e-8)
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


def test_a_users_share_is_that_of_all_their_sessions(journal, trace):
    for days_ago, session, turns in (10, "a", 1), (10, "b", 2), (1, "c", 3), (1, "d", 4):
        period(journal, days_ago, turns=turns, shared={attr.USER_ID: "ann", attr.SESSION_ID: session})
    (ann,) = (mover for mover in compared(trace)["movers"] if mover["kind"] == "user")
    assert (ann["previous_usd"], ann["current_usd"]) == pytest.approx((3 * 0.0416, 7 * 0.0416))


NO_PRICE, NO_USAGE = {"model": "local", "rates": Rates()}, {"usage": None}
ONE, TWO, TEN = ({"turns": turns} for turns in (1, 2, 10))


@pytest.mark.parametrize(
    ("before", "now", "usd", "said"),
    [
        ([TEN], [ONE, {"turns": 9, **NO_PRICE}], None, "not known. In tokens, 210,000 against 210,000: no change."),
        ([ONE, {"turns": 9, **NO_PRICE}], [TWO], None, "not known. In tokens, 42,000 against 210,000: -80.0%."),
        ([NO_PRICE], [NO_PRICE, NO_PRICE], None, "not known. In tokens, 168,000 against 84,000: +100.0%."),
        ([TEN], [ONE, {"turns": 9, **NO_USAGE}], None, "the difference is not known."),
        ([ONE], [TWO, NO_PRICE], 0.0416, "at least $0.0416 more. In tokens, 126,000 against 21,000: +500.0%."),
        ([TWO, NO_PRICE], [ONE], -0.0416, "at least $0.0416 less. In tokens, 21,000 against 126,000: -83.3%."),
        ([], [ONE], None, "so there is nothing to compare with."),
    ],
)
def test_no_change_is_claimed_that_cannot_be_known(home, journal, before, now, usd, said):
    for days_ago, parts in (10, before), (1, now):
        for part in parts:
            period(journal, days_ago, **part)
    with open_journal(home) as reader:
        found = reader.compare()
    assert found.summary.endswith(said)
    assert (found.json()["difference_usd"], found.causes, found.movers) == (usd, [], [])


def test_one_interrupted_call_does_not_hide_a_clear_change(journal, trace):
    period(journal, 10, turns=10)
    period(journal, 1, turns=5)
    period(journal, 1, turns=1, calls=1, usage=None)
    assert ": about -$0.2080 (-50.0%). Mostly: fewer turns" in trace("costs", "--compare")


def test_removed_turns_that_a_filter_cannot_choose_do_not_count_as_nothing(journal, trace):
    for days_ago in 40, 1:
        period(journal, days_ago, shared={attr.USER_ID: "ann"})
    prune(journal, 30, 1000)
    said = trace("costs", "--compare", "--since", "30d", "--user", "ann")
    assert "against $0.00+ in the period before: the difference is not known." in said
    assert "Not shown: $0.1664 for 8 calls" in trace("costs", "--user", "ann")


def test_more_of_the_same_imported_turns_have_one_cause(home, trace):
    configure(home, {"prices": PRICES})
    with closing(HermesHistory(home)) as history:
        for days_ago, turns in (10, 10), (3, 12):
            history.now = time.time() - days_ago * 86_400
            history.start(session := f"chat-{turns}")
            for _ in range(turns):
                history.turn(session, "Check the disk.")
    trace("import")
    assert [(cause["title"], cause["evidence"]) for cause in compared(trace)["causes"]] == [("More turns", "10 → 12")]
    with open_journal(home) as reader:
        calls = [span for span in reader.trace().spans if span.usage]
    saved = [call.usage.cache_read * (2 - 0.5) / 1e6 for call in calls]
    assert [call.number(attr.CACHE_SAVINGS) for call in calls] == pytest.approx(saved)
