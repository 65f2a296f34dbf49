import io
import json
import sqlite3
import sys
import zlib
from contextlib import closing
from dataclasses import replace

import pytest
from hermes_state import SessionDB

from hermes_observability.config.profile import load_profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.health.watch.report import STATE_FILE
from hermes_observability.journal.database import Journal
from hermes_observability.journal.search_index import update_index
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.commands import ago
from support.delivery import conversation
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


def told(name, **fields):
    """A turn of its own session, with one tool call that has these fields."""
    where = {"turn": name, "start_ns": ago(60)}
    attributes = {attr.SESSION_ID: name, **fields.pop("attributes", {})}
    root = make_span(kind=Kind.TURN, content={"input": f"private-{name}"}, attributes=attributes, **where)
    return [make_span(attributes=attributes, **fields, **where), root]


def unpacked(home):
    with Journal(home.data, read_only=True) as journal, journal.read() as connection:
        blobs = connection.execute("SELECT data FROM content WHERE typeof(data) = 'blob'").fetchall()
    return on_disk(home) + b"".join(zlib.decompress(blob) for (blob,) in blobs)


def test_a_text_goes_from_wherever_it_is_in_any_case_and_however_json_has_escaped_it(home, monkeypatch):
    text = 'Zoë "quokka" \\ Smith'
    holders = {
        "short": {"content": {"output": text}},
        "compressed": {"content": {"output": "word " * 500 + text.upper()}},
        "argument": {"content": {"input": {"query": [text]}}},
        "escaped": {"content": {"output": json.dumps({"output": json.dumps({"name": text})})}},
        "attribute": {"attributes": {attr.ERROR_TYPE: text}},
        "shared": {"attributes": {attr.CRON_JOB_NAME: text}},
    }
    for name, fields in holders.items():
        home.record(told(name, **fields))
    home.record(told("kept", content={"output": "Zoë Smith"}))
    with Journal(home.data) as journal:
        list(update_index(journal))
    (home.data / "journal.corrupt-1.db-wal").write_text(text)
    (home.data / STATE_FILE).write_text(json.dumps({"said": [text]}))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{text}\r\n".encode("utf-8-sig"))))
    ran = home.run("purge", "--containing", "-", "--yes")
    assert (ran.code, left(home)) == (0, {"kept"})
    assert b"quokka" not in unpacked(home).lower() and "quokka" not in ran.out + ran.err


def test_later_turns_whose_history_repeats_a_text_go_too_and_only_their_destinations_are_named(home, sink, langfuse):
    home.configure(langfuse.env())
    home.record(turn("elsewhere", "b", 1))
    home.configure(destinations={"tempo": sink.settings()})
    home.record(spans := conversation(4))
    home.run("ship")
    home.configure(langfuse.env())
    home.run("ship")
    text = spans[3].content["output"][100:120]
    report = home.run("purge", "--containing", text, "--yes", "--json").json
    assert (report["turns"], report["destinations_with_copies"]) == (3, ["tempo"])
    assert left(home) == {"elsewhere", spans[1].content["input"]} and text.encode() not in unpacked(home)


def test_digits_are_not_found_in_a_count_and_a_file_that_keeps_the_text_is_named(home):
    home.record(told("kept", attributes={attr.EXIT_CODE: 918273}))
    (audit := home.data / "audit.jsonl").write_text("The code is 918273.")
    ran = home.run("purge", "--containing", "918273", "--yes")
    assert (ran.code, left(home), f"also in {audit}" in ran.out) == (1, {"kept"}, True)
    assert [home.run("purge", "--containing", typed, "--yes").code for typed in ("", " e ")] == [2, 2]


@pytest.mark.parametrize("typed", ["plain", "hashed"])
def test_a_user_goes_by_either_id_with_what_others_turns_repeat_of_them(home, typed):
    ids = {"plain": "4711", "hashed": Identities(load_profile(home.path)).user("4711"), "other": "someone"}
    thread = [("before", "other", 9), ("asked", "hashed", 8), ("after", "other", 7)]
    for name, session, user, days in [*((n, "thread", u, d) for n, u, d in thread), ("earlier", "dm", "plain", 20)]:
        spans = turn(name, session, days)
        home.record([replace(span, attributes={**span.attributes, attr.USER_ID: ids[user]}) for span in spans])
    assert (home.run("purge", "--user", ids[typed], "--yes").code, left(home)) == (0, {"before"})
    assert ids["hashed"].encode() not in on_disk(home)


@pytest.mark.parametrize(
    ("args", "kept"), [(["--user", "4711"], False), (["--containing", "budget"], False), (["--user", "ann"], True)]
)
def test_the_watchs_notes_go_if_they_name_the_user_or_have_the_text(filled, args, kept):
    hashed = Identities(load_profile(filled.path)).user("4711")
    (notes := filled.data / STATE_FILE).write_text(f'{{"budget": "2026-03-01 5.0 {hashed}"}}')
    assert (filled.run("purge", *args, "--yes").code, notes.exists()) == (0, kept)
