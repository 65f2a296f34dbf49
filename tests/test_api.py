"""The Python API, and the examples in its docs."""

import inspect
import re
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from hermes_observability.api import BadFilter, JournalReader, NoSuchTurn, open_journal
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.retention import prune
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.commands import Home, ago
from support.environments import ROOT
from support.replay import calls_of, replay_into
from support.spans import TURN_COST, hex_id, make_span, model_span, sample_turn, score_span


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def replay_recent(home, *names):
    for name in names:
        replay_into(home.path, name, shift_ns=time.time_ns() - 600 * 10**9 - calls_of(name)[0][0][0][1])


READING = [example for example in examples("python.md", "python") if "open_journal" in example]


@pytest.mark.parametrize("example", READING, ids=range(len(READING)))
def test_the_examples_run_and_print_something(home, capsys, example):
    (home.path / "config.yaml").unlink()
    replay_recent(home, "provider_rejects_401", "one_tool")
    exec(example, {})
    printed = capsys.readouterr().out
    assert printed.strip() and "None" not in printed


def test_the_docs_name_every_public_method():
    source, _ = inspect.getsource(JournalReader).split("is not part of the public API")
    public = set(re.findall(r"^    def ([a-z]\w*)", source, re.MULTILINE)) - {"close"}
    page = (ROOT / "docs" / "python.md").read_text()
    assert "turns" in public
    assert {name for name in public if f"`{name}(" not in page} == set()


def test_the_sql_in_the_docs_runs_on_an_export(home, tmp_path):
    replay_recent(home, "one_tool")
    home.run("export", "--format", "sqlite", "-o", str(tmp_path / "traces.db"))
    with closing(sqlite3.connect(tmp_path / "traces.db")) as database:
        assert [database.execute(query).fetchone()[:2] for query in examples("terminal.md", "sql")] == [("terminal", 1)]


def priced_turn(name, usd, tokens, seconds, age):
    where, cost = {"turn": name, "start_ns": ago(age)}, {attr.COST: usd, attr.COST_STATUS: "estimated"}
    call = model_span(usage=Usage(tokens), attributes=cost, **where)
    return [call, make_span(kind=Kind.TURN, seconds=seconds, content={"input": name}, **where)]


@pytest.fixture
def three(home):
    home.record(priced_turn("costly", 2.0, 10, 5, 7200) + priced_turn("slow", 0.5, 20, 90, 600))
    home.record(priced_turn("large", 0.1, 999, 1, 60))
    home.record([score_span("first", 1.0, turn="slow")])
    home.record([score_span("second", 0.0, turn="slow"), score_span(turn="large")])
    return home


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"sort": "cost"}, "costly slow large"),
        ({"sort": "time"}, "slow costly large"),
        ({"sort": "tokens", "limit": 2}, "large slow"),
        ({"min_cost": "$0.50"}, "slow costly"),
        ({"min_time": "1m"}, "slow"),
        ({"score": "bad"}, "slow"),
        ({"score": "good"}, "large"),
        ({"score": "none"}, "costly"),
    ],
    ids=str,
)
def test_keywords_and_flags_choose_the_same_turns_with_the_same_fields(three, keywords, expected):
    flags = [word for name, value in keywords.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    listed = three.run("list", "--json", *flags).json
    with open_journal(three.path) as journal:
        turns = journal.turns(**keywords)
    assert [turn.prompt for turn in turns] == expected.split()
    assert [turn.json() for turn in turns] == listed
    assert all(hasattr(turns[0], name) for name in listed[0])


@pytest.mark.parametrize("since", [timedelta(hours=1), datetime.now(UTC) - timedelta(hours=1), "1 hour ago"], ids=type)
def test_a_time_may_be_pythons_own(three, since):
    with open_journal() as journal:
        assert [turn.prompt for turn in journal.turns(since=since, tool=None)] == ["large", "slow"]


def test_a_cron_turn_is_listed_by_its_jobs_prompt(home):
    replay_recent(home, "cron")
    assert home.run("list", "--json").json[0]["prompt"] == "Please do the task."
    assert "cron · cron" not in home.run("show").out


def test_wrong_use_raises_an_error_that_names_it(three, tmp_path):
    with open_journal() as journal:
        for call, error, words in [
            (lambda: journal.turns(sinse="1d"), BadFilter, "no filter 'sinse'"),
            (lambda: journal.turns(min_cost="0,5"), BadFilter, "min_cost"),
            (lambda: journal.tail(outcome="fine"), BadFilter, "outcome"),
            (lambda: journal.costs(by="colour"), BadFilter, "colour"),
            (lambda: journal.trace("ffff"), NoSuchTurn, "ffff"),
            (lambda: open_journal(tmp_path / "nowhere"), FileNotFoundError, "nowhere"),
        ]:
            with pytest.raises(error, match=words):
                call()


def test_an_open_reader_makes_nothing_and_sees_later_turns(home):
    with open_journal() as journal:
        assert (journal.turns(), journal.costs().total.calls, home.data.exists()) == ([], 0, False)
        home.record(sample_turn())
        assert journal.turn().cost_usd == pytest.approx(TURN_COST)


@pytest.fixture
def profiles(home, monkeypatch):
    """The default profile has one turn, `work` a later one with a failure and a secret, and `idle` is not traced."""
    home.record(priced_turn("at home", 1.0, 10, 1, 600))
    for name in ("idle", "work"):
        (home.path / "profiles" / name).mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setenv("HERMES_HOME", str(home.path / "profiles" / "work"))
        work = Home()
    attributes = {attr.MASKED: ["jwt@input"], attr.TOOL_NAME: "deploy"}
    step = make_span("deploy", turn="at work", start_ns=ago(60), outcome=Outcome.ERROR, attributes=attributes)
    work.record([step, *priced_turn("at work", 2.0, 10, 1, 60)])
    return work


WORK = hex_id(("at work", "root"))


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("list", "at work"),
        (f"show {WORK}", "at work"),
        (f"explain {WORK}", "deploy"),
        ("search work", WORK[:8]),
        ("costs", "$3.00"),
        ("errors", "deploy"),
        ("secrets", "jwt"),
        ("status", "Profile work"),
        ("export --format sqlite --force -o OUT", "2 turns"),
    ],
)
def test_all_profiles(home, profiles, tmp_path, line, says):
    words = line.replace("OUT", str(tmp_path / "out.db")).split()
    every = home.run(*words, "--all-profiles")
    assert (every.code, says in every.out, says in home.run(*words).out) == (0, True, False)


def test_costs_by_profile_and_paging_across_profiles(home, profiles):
    rows = home.run("costs", "--by", "profile", "--json").json["rows"]
    assert [(row["profile"], row["cost_usd"]) for row in rows] == [("work", 2), ("default", 1)]
    with open_journal(profiles.path, all_profiles=True) as journal:
        assert [turn.profile for turn in journal.turns(limit=1, offset=1)] == ["default"]


def test_a_cloned_profile_adds_only_its_own_turns(home, profiles, monkeypatch):
    profiles.record([replace(span, attributes={**span.attributes, attr.PROFILE: "work"}) for span in sample_turn()])
    before = home.run("costs", "--by", "profile", "--json").json["rows"]
    monkeypatch.setenv("HERMES_HOME", str(shutil.copytree(profiles.path, profiles.path.with_name("a-clone"))))
    clone = Home()
    assert clone.run("costs", "--by", "profile", "--json").json["rows"] == before

    clone.record(priced_turn("in the clone", 4.0, 10, 1, 30))
    profiles.record(priced_turn("later at work", 8.0, 10, 1, 20))
    with open_journal(home.path, all_profiles=True) as journal:
        for by in ("day", "session"):
            assert journal.costs(by).total.cost_usd == pytest.approx(15 + TURN_COST)
        assert [turn.prompt for turn in journal.turns() if turn.profile == "a-clone"] == ["in the clone"]
        assert [hit.profile for hit in journal.search("deploy")] == ["work"]
    assert len(clone.run("list", "--json").json) == 3


@pytest.mark.parametrize("order", ["original first", "clone first"])
@pytest.mark.parametrize("clone", ["untouched", "in use", "opened by an older version"])
def test_a_clones_spend_counts_once_also_after_the_shared_turns_expire(home, monkeypatch, order, clone):
    def expire(each, days=30):
        with Journal(each.data) as journal:
            prune(journal, days, 1000)

    def total():
        with open_journal(home.path, all_profiles=True) as journal:
            return journal.costs(since="90d").total.cost_usd

    home.record(priced_turn("gone before", 1.0, 10, 1, 50 * 86_400) + priced_turn("shared", 2.0, 10, 1, 31 * 86_400))
    expire(home, 40)
    shutil.copytree(home.data, data_directory(home.path / "profiles" / "a-clone"))
    monkeypatch.setenv("HERMES_HOME", str(home.path / "profiles" / "a-clone"))
    copy, spent = Home(), 3
    if clone == "in use":  # within the same quarter of an hour
        copy.record(priced_turn("its own", 4.0, 10, 1, 31 * 86_400))
        home.record(priced_turn("the original's own", 8.0, 10, 1, 31 * 86_400))
        spent += 12
    elif clone != "untouched":
        expire(copy, 90)
        with Journal(copy.data) as journal:
            journal.set_state("copied", None)
    seen = [total()]
    for each in (home, copy) if order == "original first" else (copy, home):
        expire(each)
        seen.append(total())
    assert seen == [spent] * 3


def test_status_judges_each_profile_by_its_own_variables(home, profiles, sink, monkeypatch):
    home.configure(sink.env())
    for name, value in sink.env().items():  # as `hermes` loads them
        monkeypatch.setenv(name, value)
    profiles.configure(captrue="full")
    ran = home.run("status", "--all-profiles", "--json")
    found = {name: (each["ok"], len(each["destinations"])) for name, each in ran.json["profiles"].items()}
    assert (ran.code, found) == (1, {"default": (True, 1), "work": (False, 0)})
