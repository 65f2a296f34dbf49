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
from hermes_observability.journal.schema import MIGRATIONS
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
        ("stanbul", ["trip"]),
        ("bul", []),
        ('"stanbul"', []),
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


def finds(directory, query, prompt="", *steps):
    """Whether a turn is found. The index must not change the answer."""
    with Journal(directory) as journal:
        Writer(journal).record(turn("new", prompt, *steps))
        before = found(journal, query)
        index(journal)
        assert found(journal, query) == before
    return bool(before)


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("فاتورة", "أين الفاتورة؟", True),
        ("بيت", "والبيت", True),
        ("كتاب", "كِتَـاب", True),
        ("חשבונית", "איפה החשבונית", True),
        ("ספר", "בַּסֵּפֶר", True),
        ("rechnung", "Die Stromrechnungen", True),
        ("rechnung.pdf", "cat Stromrechnung.pdf", True),
        ("kapitän", "Donaudampfschifffahrtsgesellschaftskapitän", True),
        ("refused", "ConnectionRefusedError", True),
        ("port", "the report", False),
        ("12345", "9912345", False),
        ("कल", "किला कहाँ है", False),
        ("काम", "कम पैसे", False),
        ("किला", "किला कहाँ है", True),
        ("பல", "பால்", False),
        ("バス", "パスワード", False),
        ("スーハ", "スーパー", False),
        ("ﾊﾟｽ", "パスワード", True),
        ("ข้าว", "ขาวมาก", False),
        ("ไม", "ไม่ใช่", False),
        ("ข้าว", "กินข้าวแล้ว", True),
        ("мои", "мой дом", False),
        ("мой", "мои\u0306 дом", True),
        ("елка", "Ёлка", True),
        ("서울", "서울에서", True),
        ("❤", "❤\ufe0f", True),
    ],
)
def test_words_are_found_inside_others_and_told_apart_by_their_marks(tmp_path, query, text, expected):
    assert finds(tmp_path, query, text) is expected


@pytest.mark.parametrize(
    ("query", "printed"),
    [
        ("Störung", json.dumps({"status": "Störung"})),
        ("Владивосток", "200 OK\n" + json.dumps(json.dumps(["Владивосток"]))),
        ("fox 🦀", json.dumps("one\nfox\t🦀")),
        ('"red"', json.dumps("\x1b[31mred")),
        ("Störung", repr("Störung".encode())),
        ("Störung", ascii("Störung")),
        ("Störung.txt", r'?? "St\303\266rung.txt"'),
        ("new tab", r"C:\new\tab \ud800"),
    ],
)
def test_what_a_command_printed_with_escapes_is_found(tmp_path, query, printed):
    assert finds(tmp_path, query, "", {"output": json.dumps({"output": printed})})


@pytest.mark.parametrize(("query", "expected"), [("report", False), ("backup quokka numbat", True)])
def test_a_cron_run_is_found_by_its_own_words_and_not_by_those_of_hermes(tmp_path, query, expected):
    message = (
        '[IMPORTANT: The user has invoked the "numbat" skill, so report as it says.]\n\n'
        "[IMPORTANT: You are running as a scheduled cron job. With nothing to report, say [SILENT] alone.]\n\n"
        "## Script Error\nThe script failed. Report this to the user.\n\n```\nno quokka\n```\n\nCheck the backup."
    )
    assert finds(tmp_path, query, message) is expected


def test_the_part_of_a_word_that_matches_is_marked(tmp_path):
    with Journal(tmp_path) as journal:
        Writer(journal).record(turn("new", "Große Stromrechnungen"))
        (hit,) = search(journal, "rechnung")
    assert hit.marked("rechnung") == [("Große Strom", False), ("rechnung", True), ("en", False)]


def test_an_index_of_format_2_is_not_trusted_and_an_older_version_cannot_add_to_it(tmp_path):
    with Journal(tmp_path, migrations=MIGRATIONS[:2]) as older:
        Writer(older).record(turn("old", "किला"))
        with older.write() as connection:
            connection.execute(search_index._CREATE)
            connection.execute("INSERT INTO words (rowid, text) VALUES (1, 'कल')")
            connection.execute("INSERT INTO indexed_turns VALUES (1, x'00', ?)", (zlib.compress("कल".encode()),))
            connection.execute("DELETE FROM unindexed")
        with Journal(tmp_path, read_only=True) as reader:
            assert found(reader, "किला") == ["old"]
        with Journal(tmp_path) as journal:
            assert backlog(journal) == 1
            with older.write() as connection:
                assert connection.execute("DELETE FROM unindexed").rowcount == 0
            assert (index(journal), backlog(journal), found(journal, "किला")) == (1, 0, ["old"])
            assert list(candidates(journal, parse_query("कल"), TurnFilter())) == []


@settings(max_examples=60)
@given(st.lists(st.text("abé字/كि", min_size=1, max_size=9), min_size=1, max_size=12), st.data())
def test_the_index_never_changes_what_is_found(tmp_path_factory, words, data):
    text, first = " ".join(words), data.draw(st.integers(0, len(words) - 1))
    phrase = '"' + " ".join(words[first : first + 3]) + '"'
    assert finds(tmp_path_factory.mktemp("journal"), phrase, text) is bool(parse_query(phrase))
    part = text[data.draw(st.integers(0, len(text))) :][: data.draw(st.integers(1, 12))]
    finds(tmp_path_factory.mktemp("journal"), part.replace(" ", "/"), text)
