import json
import time
import zlib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.journal import search_index
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.retention import prune, purge
from hermes_observability.journal.search_index import backlog, candidates, update_index
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from hermes_observability.model.words import parse_query
from hermes_observability.reports.search import LONGEST_QUERY, search
from support.spans import START_NS, hex_id, make_span, model_span


def turn(name, prompt, *steps, at=0, start_ns=START_NS, **shared):
    where = {"turn": name, "at": at, "start_ns": start_ns, "attributes": {attr.SESSION_ID: name, **shared}}
    tools = [make_span(number, content=content, **where) for number, content in enumerate(steps)]
    return [*tools, make_span(kind=Kind.TURN, content={"input": prompt}, **where)]


TURNS = {
    "trip": turn("trip", "Réservation à İstanbul, près de la Straße", at=1),
    "cjk": turn("cjk", "请帮我预订北京的酒店 そしてファイルを消して 🦀", at=2),
    "tool": turn(
        "tool",
        "Why is the build red?",
        {"input": {"command": "cat src/app/main.py"}, "output": json.dumps({"output": "one\nquokka é", "error": None})},
        {"output": "filler " * 5000 + "wombat", "error": "ECONNREFUSED on the gateway"},
        at=3,
    ),
    "job": turn("job", 'main.py of the app in src: NOT "red" OR build*', at=4, **{attr.CRON_JOB_NAME: "night-audit"}),
}
NAMES = {hex_id((name, "root")): name for name in [*TURNS, "new", "old"]}


def index(journal):
    return sum(update_index(journal))


def found(journal, query, **filters):
    return [NAMES[hit.turn] for hit in search(journal, query, TurnFilter(**filters))]


def stored_bytes(journal):
    with journal.exclusive() as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        packed = [zlib.decompress(words) for (words,) in connection.execute("SELECT words FROM indexed_turns")]
    return b"".join([*packed, *(path.read_bytes() for path in journal.directory.glob("journal.db*"))])


@pytest.fixture(params=["indexed", "not indexed"])
def journal(request, tmp_path):
    with Journal(tmp_path) as journal:
        Writer(journal).record([span for spans in TURNS.values() for span in spans])
        if request.param == "indexed":
            assert (index(journal), backlog(journal)) == (len(TURNS), 0)
        yield journal


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("reservation istanbul", ["trip"]),
        ("ISTANBUL strasse RÉSERV", ["trip"]),
        ("re\u0301servation ıstanbul", ["trip"]),
        ("istanbul quokka", []),
        ("stanbul", []),
        ("北京", ["cjk"]),
        ("酒店 预订", ["cjk"]),
        ("京北", []),
        ("ﾌｧｲﾙ", ["cjk"]),
        ("🦀", ["cjk"]),
        ("quokka e", ["tool"]),
        ("wombat", ["tool"]),
        ("econnrefused build quokka", ["tool"]),
        ("error", []),
        ("src/app/main.py", ["tool"]),
        ("main.py", ["job", "tool"]),
        ('"build red"', ["tool"]),
        ("“build red”", ["tool"]),
        ('"red build"', []),
        ('"buil"', []),
        ("night-audit", ["job"]),
        ("NOT red OR", ["job"]),
        ("quokka OR istanbul", []),
        ('build* "', ["job", "tool"]),
        ("text:quokka", []),
        ("NEAR(red build) ^ {a} -", []),
        ("* \0 '; --", []),
    ],
)
def test_what_a_query_finds(journal, query, expected):
    assert found(journal, query) == expected


def test_a_hit_names_the_step_and_shows_the_words_as_they_were_written(journal):
    (hit,) = search(journal, "wombat")
    assert (hit.span, hit.field) == (hex_id(("tool", 1)), "result")
    assert hit.snippet.startswith("…") and hit.snippet.endswith("filler wombat") and len(hit.snippet) < 100
    (hit,) = search(journal, "strasse istanbul")
    assert [text for text, matches in hit.marked("strasse istanbul") if matches] == ["İstanbul", "Straße"]
    assert "".join(text for text, _ in hit.marked("strasse")) == hit.snippet == TURNS["trip"][-1].content["input"]


def test_filters_apply(journal):
    assert found(journal, "build", cron_job="night-audit") == ["job"]


def test_a_long_query_is_refused(journal):
    with pytest.raises(ValueError, match="limit is 1,000"):
        search(journal, "a" * (LONGEST_QUERY + 1))


def test_a_step_that_ends_late_is_found_before_and_after_it_is_indexed(journal):
    reply = {"role": "assistant", "content": "A late numbat"}
    history = [{"role": "user", "content": "Earlier: echidna"}]
    Writer(journal).record([model_span(turn="trip", content={"reply": reply, "messages": history})])
    for _ in range(2):
        assert (found(journal, '"late numbat" istanbul'), found(journal, "echidna")) == (["trip"], [])
        index(journal)


def test_a_running_turn_is_found_and_indexed_once_it_ends(journal):
    (root,) = turn("new", "Feed the bilby", at=9)
    writer = Writer(journal, "process")
    writer.record([replace(root, end_ns=None, outcome=None)])
    index(journal)
    assert (found(journal, "bilby"), backlog(journal)) == (["new"], 1)
    writer.record([replace(root, outcome=Outcome.ERROR, content={"input": "Feed the bilby", "error": "No hay"})])
    assert (index(journal), found(journal, "bilby hay")) == (1, ["new"])


def test_a_turn_that_changes_while_it_is_indexed_is_indexed_again(journal, monkeypatch):
    index(journal)
    Writer(journal).record(turn("new", "Feed the bilby", at=9))
    entry = search_index._entry

    def overtaken(texts):
        with Journal(journal.directory) as other:
            Writer(other).record([make_span("late", turn="new", content={"output": "a numbat"})])
        return entry(texts)

    with monkeypatch.context() as patch:
        patch.setattr(search_index, "_entry", overtaken)
        index(journal)
    assert (found(journal, "numbat"), backlog(journal)) == (["new"], 1)
    assert (index(journal), found(journal, "numbat bilby")) == (1, ["new"])


def test_the_index_rules_out_turns_that_have_the_words_but_not_the_phrase(journal):
    index(journal)
    left = candidates(journal, parse_query("src/app/main.py"), TurnFilter())
    assert [NAMES[turn] for turn, *_ in left] == ["tool"]


@pytest.mark.parametrize("how", ["purged", "expired"])
def test_a_removed_turn_leaves_no_word_in_the_file(tmp_path, how):
    with Journal(tmp_path) as journal:
        Writer(journal).record(turn("old", "Where is the zqxjkvw?") + turn("new", "Where?", start_ns=time.time_ns()))
        index(journal)
        assert stored_bytes(journal).count(b"zqxjkvw") >= 3
        if how == "purged":
            purge(journal, TurnFilter(session="old"))
        else:
            prune(journal, 1, 1000)
        assert b"zqxjkvw" not in stored_bytes(journal)
        assert (found(journal, "where"), backlog(journal)) == (["new"], 0)


def test_a_turn_that_is_purged_while_it_is_being_indexed_stays_out(tmp_path, monkeypatch):
    entry = search_index._entry

    def purge_meanwhile(texts):
        made = entry(texts)
        with Journal(tmp_path) as other:
            purge(other, TurnFilter(session="old"))
        return made

    with Journal(tmp_path, patience=0) as journal:
        Writer(journal).record(turn("old", "Where is the zqxjkvw?"))
        monkeypatch.setattr(search_index, "_entry", purge_meanwhile)
        index(journal)
        assert b"zqxjkvw" not in stored_bytes(journal)


@settings(max_examples=60)
@given(st.text("ab é字/\n", min_size=1, max_size=120), st.data())
def test_any_run_of_a_texts_words_is_found_wherever_the_steps_of_indexing_fall(tmp_path_factory, text, data):
    words = text.split() or ["a"]
    first = data.draw(st.integers(0, len(words) - 1))
    query = '"' + " ".join(words[first : first + 3]) + '"'
    with Journal(tmp_path_factory.mktemp("journal")) as journal, pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_index, "_CHARS_A_STEP", data.draw(st.integers(1, 9)))
        Writer(journal).record(turn("new", " ".join(words)))
        index(journal)
        assert found(journal, query) == (["new"] if parse_query(query) else [])
