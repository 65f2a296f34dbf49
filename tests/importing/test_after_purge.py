"""What was purged never comes back with an import, and every token is counted once."""

import pytest

from hermes_observability.api import open_journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from support.hermes_history import DAY, MODEL
from support.spans import make_span, model_span


def after_import(home):
    """The prompts in the journal and the tokens in `costs`, which a second import leaves as they are."""
    seen = []
    for _ in range(2):
        assert home.run("import").code == 0
        with open_journal(home.path) as journal:
            seen.append(({turn.prompt for turn in journal.turns()}, journal.costs(since="90d").total.tokens))
    assert seen[0] == seen[1]
    return seen[0]


@pytest.fixture
def talks(history):
    history.turn("chat", "One")
    history.turn("chat", "Two", result='{"output": "the quokka lives here"}')
    history.now += 2 * DAY
    history.turn("chat", "Three")
    history.start("dm", "telegram", user_id="wombat")
    history.turn("dm", "Four")
    return history


@pytest.mark.parametrize("imported_before", [False, True])
@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ("--older-than 2d", "Three Four"),
        ("--session chat", "Four"),
        ("--containing Quokka", "One Three Four"),
        ("--user wombat", "One Two Three"),
        ("--containing Done. --older-than 2d", "Three Four"),
    ],
)
def test_only_the_sums_come_in(home, talks, choice, kept, imported_before):
    if imported_before:
        home.run("import")
    assert home.run("purge", *choice.split(), "--yes").code == 0
    assert after_import(home) == (set(kept.split()), talks.tokens())
    stored = b"".join(path.read_bytes() for path in home.data.glob("journal.db*"))
    assert b"wombat" not in stored and (b"quokka" in stored) == ("Two" in kept)


def test_purged_sums_stay_away_and_later_turns_of_the_session_come_in(home, talks):
    home.run("purge", "--older-than", "2d", "--sums", "--yes")
    prompts, tokens = after_import(home)
    talks.turn("chat", "Five")
    assert prompts == {"Three", "Four"} and tokens < talks.tokens() - 4000
    assert after_import(home) == ({"Three", "Four", "Five"}, tokens + 2000)


def test_a_turn_that_hermes_gives_a_later_time_stays_away(home, talks):
    home.run("purge", "--containing", "quokka", "--yes")
    talks.sql("UPDATE messages SET timestamp = timestamp + ?", 2 * DAY)
    assert "Two" not in after_import(home)[0]


def test_the_tokens_of_traced_turns_that_are_gone_are_not_shared_out_again(home, history):
    for prompt in ("Traced", "Missed", "Traced again", "Missed again"):
        where = {"turn": prompt, "start_ns": round(history.now * 1e9), "seconds": 5}
        history.turn("chat", prompt, input_tokens=100 if "Traced" in prompt else 25_000)
        history.now += 3600
        if "Traced" in prompt:
            where["attributes"] = {attr.SESSION_ID: "chat", attr.REQUEST_MODEL: MODEL, attr.CALL_COUNT: 2}
            call = model_span(usage=Usage(200, 200, 1600), **where)
            home.record([call, make_span(kind=Kind.TURN, content={"input": "only in the journal"}, **where)])
    assert home.run("purge", "--containing", "only in the journal", "--yes", "--json").json["turns"] == 2
    assert after_import(home) == ({"Missed", "Missed again"}, history.tokens())


def test_a_history_that_cannot_be_read_is_no_success(home):
    (home.path / "state.db").write_bytes(b"not a database" * 100)
    ran = home.run("purge", "--containing", "quokka", "--yes")
    assert (ran.code, "before you import" in ran.out) == (1, True)
