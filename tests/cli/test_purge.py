import sqlite3
import zlib
from contextlib import closing

import pytest
from hermes_state import SessionDB

from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.commands import ago
from support.spans import hex_id, make_span, model_span


def turn(name, session, days):
    """Its mark is in short text, which is stored as it is, and in long text, which is compressed."""
    where = {"turn": name, "start_ns": ago(days * 86_400), "attributes": {attr.SESSION_ID: session}}
    mark = f"private-{name}"
    return [
        model_span(content={"messages": [{"role": "user", "content": mark}]}, **where),
        make_span(content={"input": {"path": mark}, "output": f"{mark} " * 2000}, **where),
        make_span(kind=Kind.TURN, content={"input": mark, "output": mark}, **where),
    ]


def on_disk(home):
    return b"".join(path.read_bytes() for path in home.data.rglob("*") if path.is_file())


def left(home):
    return {found["prompt"].removeprefix("private-") for found in home.run("list", "--json").json}


@pytest.fixture
def filled(home):
    for name, session, days in (("old", "a", 10), ("new", "a", 1), ("other", "b", 5)):
        home.record(turn(name, session, days))
    return home


def test_a_session_leaves_no_byte_in_any_file_though_hermes_has_the_journal_open(home):
    with Journal(home.data) as hermes:
        hermes.opening()
        home.record(turn("gone", "a", 1))
        home.record(turn("kept", "b", 1))
        with hermes.read() as connection:
            blobs = [data for (data,) in connection.execute("SELECT data FROM content WHERE typeof(data) = 'blob'")]
        (packed,) = [blob for blob in blobs if b"private-gone" in zlib.decompress(blob)]
        staged = home.data / "destinations" / "1" / "staged" / "a" / f"{hex_id(('gone', 'root'))}-1.json"
        staged.parent.mkdir(parents=True)
        staged.write_text("private-gone")
        assert b"private-gone" in on_disk(home)
        assert packed in on_disk(home)
        ran = home.run("purge", "--session", "a", "--yes")
        assert (ran.code, ran.out.splitlines()[0]) == (0, "Removed 1 turn.")
        assert b"private-gone" not in on_disk(home)
        assert packed not in on_disk(home)
        assert b"private-kept" in on_disk(home)


def test_by_age_it_warns_that_later_turns_repeat_the_history(filled):
    report = filled.run("purge", "--older-than", "3d", "--yes", "--json").json
    assert (report["turns"], report["continuing_sessions"], left(filled)) == (2, ["a"], {"new"})


def test_a_dry_run_removes_nothing(filled):
    assert filled.run("purge", "--session", "a", "--dry-run").out.startswith("Would remove 2 turns.")
    assert len(left(filled)) == 3


@pytest.mark.parametrize("args", [["--yes"], ["--session", " ", "--yes"], ["--session", "a"]])
def test_without_a_choice_or_a_yes_it_refuses(filled, args):
    assert filled.run("purge", *args).code == 2
    assert len(left(filled)) == 3


@pytest.mark.parametrize(("typed", "code", "kept"), [("\n", 1, {"old", "new", "other"}), ("Yes\n", 0, {"other"})])
def test_on_a_terminal_it_asks(filled, typed, code, kept):
    ran = filled.on_terminal("purge", "--session", "a", typed=typed)
    assert "Remove 2 turns of 1 session" in ran.out
    assert (ran.code, left(filled)) == (code, kept)


def test_a_reader_holds_up_the_wipe_which_a_second_run_finishes(filled):
    with closing(sqlite3.connect(filled.data / "journal.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM turns").fetchall()
        ran = filled.run("purge", "--session", "b", "--yes")
        assert ran.code == 1
        assert "could not be wiped yet" in ran.out
        reader.rollback()
        assert filled.run("purge", "--session", "b", "--yes").code == 0
        assert b"private-other" not in on_disk(filled)


def test_says_what_keeps_a_copy_and_what_will_not_be_sent(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(turn("sent", "a", 2))
    assert home.run("ship").code == 0
    home.record(turn("unsent", "a", 1))
    (aside := home.data / "journal.corrupt-1.db").touch()
    out = home.run("purge", "--session", "a", "--yes").out
    for text in ("3 spans still waited", "stays where it went: tempo", str(aside)):
        assert text in out
    assert home.run("status", "--json").json["destinations"][0]["lost"] == {"purged": 3}


def test_without_a_journal_it_makes_none(home):
    assert home.run("purge", "--session", "a").out == "No turn fits.\n"
    assert not home.data.exists()


def test_a_session_is_also_found_by_the_id_that_compression_gave_it(filled):
    with closing(SessionDB(filled.path / "state.db")) as sessions:
        sessions.create_session("a", "cli")
        sessions.end_session("a", "compression")
        sessions.create_session("renamed", "cli", parent_session_id="a")
    assert len(filled.run("list", "--session", "renamed", "--json").json) == 2
    filled.run("purge", "--session", "renamed", "--yes")
    assert left(filled) == {"other"}


def test_an_age_that_may_mean_months_is_not_taken_for_minutes(filled):
    ran = filled.run("purge", "--older-than", "3M", "--yes")
    assert (ran.code, "months" in ran.err, len(left(filled))) == (2, True, 3)
