import pytest

from hermes_observability.api import open_journal
from hermes_observability.journal.database import Journal
from hermes_observability.journal.search_index import SMALL_BACKLOG, backlog
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.commands import ago
from support.spans import hex_id, make_span

TRIP, BUILD = (hex_id((name, "root")) for name in ("trip", "build"))


def turn(name, prompt, seconds_ago, platform="cli", result="done"):
    where = {"turn": name, "start_ns": ago(seconds_ago), "attributes": {attr.SESSION_ID: name, attr.PLATFORM: platform}}
    return [
        make_span(content={"output": result}, **where),
        make_span(kind=Kind.TURN, content={"input": prompt}, **where),
    ]


@pytest.fixture
def filled(home):
    home.record(turn("trip", "Réservation à İstanbul for the red team", 7200, "telegram"))
    home.record(turn("build", "Why is the team's build red?", 60, result="\x1b[31mcannot open src/app/main.py\x1b]0;"))
    return home


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["istanbul", "RESERVATION"], [TRIP]),
        (["red", "team"], [BUILD, TRIP]),
        (["red team"], [TRIP]),  # as the shell hands on "red team"
        (['"red team" reservation'], [TRIP]),
        (["src/app/main.py"], [BUILD]),
        (["red", "--platform", "telegram"], [TRIP]),
        (["red", "--since", "1h"], [BUILD]),
        (["red", "-n", "1"], [BUILD]),
        (["red", "NOT", "istanbul"], []),
        (['red"', "\udcff"], [BUILD, TRIP]),
    ],
    ids=ascii,
)
def test_finds_the_turns_that_list_names(filled, words, expected):
    ran = filled.run("search", "--json", *words)
    assert (ran.code, [hit["turn"] for hit in ran.json]) == (0, expected)


def test_a_hit_leads_to_its_step_and_the_api_gives_the_same(filled):
    (hit,) = filled.run("search", "--json", "cannot", "open").json
    with open_journal(filled.path) as journal:
        assert [each.json() for each in journal.search("cannot open")] == [hit]
        assert "cannot open src/app/main.py" in journal.span(hit["turn"], hit["span"]).content["output"]
    assert (hit["field"], "cannot open" in hit["snippet"]) == ("result", True)


def test_a_hit_shows_its_turns_score(filled):
    filled.run("score", TRIP, "bad")
    assert [hit["score"] for hit in filled.run("search", "--json", "red").json] == [None, "bad"]
    assert filled.run("search", "red").out.count("scored bad") == 1


def test_a_snippet_stays_text(filled):
    out = filled.run("search", "open").out
    assert BUILD[:8] in out and "cannot open" in out and "\x1b" not in out


@pytest.mark.parametrize(
    ("word", "code", "said"),
    [(" ", 2, "empty"), ("x" * 1001, 2, "limit is 1,000"), ("*?", 0, "Punctuation"), ("zebra", 0, "No turn has")],
    ids=["empty", "long", "punctuation", "absent"],
)
def test_says_why_there_is_nothing(filled, word, code, said):
    ran = filled.run("search", word)
    assert (ran.code, ran.out, said in ran.err) == (code, "", True)


def test_without_a_journal_it_makes_nothing(home):
    assert (home.run("search", "--json", "word").json, home.data.exists()) == ([], False)


def test_indexes_a_history_that_no_agent_has(home):
    home.record([span for number in range(SMALL_BACKLOG) for span in turn(f"t{number}", f"item{number}x", 60)])
    assert len(home.run("search", "--json", "item7x").json) == 1
    with Journal(home.data, read_only=True) as journal:
        assert backlog(journal) == 0
