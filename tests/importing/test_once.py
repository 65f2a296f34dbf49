"""An import doubles nothing, sends nothing, and says what it left out."""

import time
from contextlib import closing

import pytest

from hermes_observability.api import import_history, open_journal
from hermes_observability.importing import importer, storing
from hermes_observability.journal.database import Journal
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.retention import prune
from hermes_observability.journal.search_index import backlog
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.hermes_history import DAY, PRICES
from support.spans import make_span


def totals(home):
    with open_journal(home.path) as journal:
        turns = journal.turns()
    return len(turns), sum(turn.tokens or 0 for turn in turns)


@pytest.fixture
def three_turns(history):
    for prompt in ("One", "Two " * 5000, "Three"):
        history.turn("chat", prompt)
        history.now += DAY - 60
    history.side_call("chat", "compression")
    return history


def test_a_second_run_adds_only_what_is_new(home, three_turns):
    assert home.run("import", "--json").json["turns"] == 3
    again = home.run("import")
    assert again.out == "Nothing new to import.\nLeft out 3 turns already in the journal.\n"
    three_turns.turn("chat", "One")
    assert (import_history(home.path).turns, totals(home)) == (1, (4, three_turns.tokens()))
    three_turns.side_call("chat", "title_generation")
    assert [import_history(home.path).tokens for _ in range(2)] == [100, 0]
    assert totals(home) == (4, three_turns.tokens())


def test_since_leaves_the_earlier_turns_their_share(home, three_turns):
    first = home.run("import", "--json", "--since", "36h").json
    assert (first["turns"], first["earlier_turns"], first["tokens"] < 3000) == (1, 2, True)
    home.run("import")
    assert totals(home) == (3, three_turns.tokens())


def test_an_interrupted_run_goes_on_where_it_stopped(home, three_turns, monkeypatch):
    def write_then_stop(journal, spans, write=storing.record_imported):
        write(journal, spans)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(importer, "_SPANS_A_WRITE", 1)
        patch.setattr(storing, "record_imported", write_then_stop)
        stopped = home.run("import")
    assert (stopped.code, "Run it again" in stopped.err, totals(home)[0]) == (130, True, 1)
    home.run("import")
    assert totals(home) == (3, three_turns.tokens())


@pytest.mark.parametrize(("killed", "stored_here"), [(False, 0), (True, 3)])
def test_a_second_process_stores_a_long_import_and_its_death_loses_nothing(
    home, three_turns, monkeypatch, killed, stored_here
):
    def start(*args, start=storing.start_module, **more):
        process = start(*args, **more)
        if killed:
            process.kill()
        return process

    def write(journal, spans, write=storing.record_imported):
        batches.append(write(journal, spans))

    batches = []
    monkeypatch.setattr(importer, "_LONG_MESSAGES", 1)
    monkeypatch.setattr(importer, "_SPANS_A_WRITE", 1)
    monkeypatch.setattr(storing, "start_module", start)
    monkeypatch.setattr(storing, "record_imported", write)
    assert (home.run("import").code, totals(home), len(batches)) == (0, (3, three_turns.tokens()), stored_here)
    with Journal(home.data) as journal:
        assert backlog(journal) == 0


def test_a_dry_run_tells_the_same_and_writes_nothing(home, three_turns):
    before = three_turns.path.read_bytes()
    dry = home.run("import", "--dry-run", "--json").json
    assert not (home.data / "journal.db").exists()
    assert dry | {"dry_run": False} == home.run("import", "--json").json
    assert (dry["tokens"], three_turns.path.read_bytes()) == (three_turns.tokens(), before)


def test_only_the_turn_that_was_traced_is_left_out_though_others_are_a_second_away(home, history):
    began = history.now
    for prompt in ("One", "Two", "Three"):
        history.turn("chat", prompt)
    own = {"attributes": {attr.SESSION_ID: "chat"}, "start_ns": round((began + 5) * 1e9), "seconds": 3}
    home.record([make_span(kind=Kind.TURN, **own)])
    result = import_history(home.path)
    assert (result.turns, result.present_turns, result.tool_calls) == (2, 1, 2)


def test_a_purged_turn_does_not_come_back(home, three_turns):
    home.run("import")
    assert home.run("purge", "--older-than", "60h", "--yes").code == 0
    left = totals(home)
    assert (home.run("import", "--json").json["removed_turns"], totals(home), left[0]) == (1, left, 2)


def test_retention_counts_from_the_import(home, three_turns):
    home.run("import")
    with Journal(home.data) as journal:
        prune(journal, 0.5, 1000)
        assert totals(home)[0] == 3
        prune(journal, 1e-9, 1000)
        assert totals(home)[0] == 0


def test_a_turn_that_may_still_run_waits_for_its_answer(home, history):
    history.turn("chat", "One")
    history.now = time.time() - 30
    history.say("chat", "user", "Two")
    call = history.reply("chat", tool="terminal", arguments={})
    assert "1 turn in a session that is still at work" in home.run("import").out
    history.say("chat", "tool", "{}", tool_call_id=call)
    history.reply("chat", "Done.")
    home.run("import")
    assert totals(home) == (2, history.tokens())


def test_a_session_with_a_turn_open_in_the_journal_waits(home, three_turns):
    own = {"attributes": {attr.SESSION_ID: "chat"}, "start_ns": time.time_ns(), "end_ns": None, "outcome": None}
    process = home.record([make_span(kind=Kind.TURN, **own)])
    assert (import_history(home.path).running_turns, totals(home)[0]) == (3, 1)
    process.leave()


def test_nothing_is_sent_or_counted_in_the_metrics_until_ship_is_asked(home, three_turns, sink):
    home.configure(prices=PRICES, destinations={"backend": {"type": "otlp", "endpoint": sink.url}})
    spans = home.run("import", "--json").json["spans"]
    assert (home.run("ship").code, sink.spans) == (0, [])
    assert "house-model" not in home.run("metrics", "--json").out
    assert (home.run("ship", "--to", "backend", "--since", "7d").code, len(sink.spans)) == (0, spans)


def test_two_imports_at_once_are_refused(home, three_turns):
    import_history(home.path, since="1m")
    with closing(FileLock(home.data / "locks" / "import")) as lock:
        assert lock.acquire()
        ran = home.run("import")
    assert (ran.code, "Another import" in ran.err, totals(home)[0]) == (1, True, 0)


@pytest.mark.parametrize(("data", "code", "said"), [(None, 0, "no history"), (b"not a database" * 99, 1, "not a data")])
def test_a_missing_or_broken_history_is_named(home, data, code, said):
    if data:
        (home.path / "state.db").write_bytes(data)
    ran = home.run("import")
    assert (ran.code, said in ran.out + ran.err, "state.db" in ran.out + ran.err) == (code, True, True)
    assert not home.data.exists()


def test_an_empty_list_offers_it(home):
    assert "hermes trace import" in home.run("list").err
