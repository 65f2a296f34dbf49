import json
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.imports import record_imported
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.commands import ago
from support.spans import TURN_COST, TURN_TOKENS, hex_id, make_span, sample_turn, score_span

LONG = "'); DROP TABLE turns; -- 🦀\0" + "x" * 5000


@pytest.fixture
def export(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home.record([*sample_turn("a", ago(7200)), score_span(turn="a")])
    home.record([make_span(kind=Kind.TURN, turn="b", start_ns=ago(60), content={"input": LONG})])
    return lambda line="-o out.db": home.run("export", "--format", "sqlite", *line.split())


def query(statement):
    with closing(sqlite3.connect("out.db")) as database:
        return database.execute(statement).fetchall()


def test_the_tables_add_up_to_what_costs_says(home, export):
    assert export().out == "Wrote 2 turns to out.db\n"
    total = home.run("costs", "--json").json["total"]
    assert (total["tokens"], total["cost_usd"]) == (TURN_TOKENS, pytest.approx(TURN_COST))
    for table in ("turns", "spans"):
        assert query(f"SELECT sum(tokens), sum(cost_usd) FROM {table}") == [(TURN_TOKENS, pytest.approx(TURN_COST))]
    assert query("SELECT name FROM sqlite_master WHERE type = 'table'") == [("turns",), ("spans",)]
    assert ([path.name for path in Path().iterdir()], stat.S_IMODE(Path("out.db").stat().st_mode)) == (
        ["out.db"],
        0o600,
    )


def test_rows_have_whole_texts_times_that_sqlite_reads_and_null_for_the_unknown(export):
    export()
    assert query("SELECT id, score, tokens, unpriced_calls, prompt FROM turns ORDER BY start_time") == [
        (hex_id(("a", "root")), "good", TURN_TOKENS, 1, "List the files: ファイル 🦀"),
        (hex_id(("b", "root")), None, None, 0, LONG),
    ]
    assert query("SELECT round((julianday(end_time) - julianday(start_time)) * 86400) FROM turns") == [(7,), (1,)]
    ((arguments, result, score),) = query(
        "SELECT input, output, score FROM spans JOIN turns ON turns.id = turn_id WHERE tool = 'terminal'"
    )
    assert (json.loads(arguments), json.loads(result), score) == ({"command": "ls"}, {"output": "notes.txt"}, "good")
    assert query("SELECT error, json_extract(attributes, '$.\"error.type\"') FROM spans WHERE outcome = 'error'") == [
        ("Too many requests", "rate_limit")
    ]


def test_it_takes_the_filters_of_list_and_replaces_a_file_only_when_forced(export):
    export()
    assert export().code == 2
    assert export("-o out.db --force --min-cost 0.01 --json").json == {
        "format": "sqlite",
        "turns": 1,
        "files": ["out.db"],
    }
    assert query("SELECT count(DISTINCT turn_id) FROM spans") == [(1,)]


def test_metadata_leaves_no_content_in_the_file(export):
    export("-o out.db --capture metadata")
    written = Path("out.db").read_bytes()
    assert b"sample-model" in written
    assert not [text for text in (b"List the files", b"notes.txt", b"Too many", b"Right first") if text in written]


def test_wrong_places_are_explained(home, export):
    Path("file").touch()
    assert (export("").code, "--output" in export("").err) == (2, True)
    assert (export("-o file/out.db").code, "cannot be written" in export("-o file/out.db").err) == (1, True)
    assert export(f"-o {home.data}/journal.db --force").code == 2
    assert len(home.run("list", "--json").json) == 2


def test_an_imported_turn_of_unknown_length_has_no_seconds(home, export):
    turn = make_span(kind=Kind.TURN, turn="c", start_ns=ago(30), seconds=0, attributes={attr.IMPORTED: True})
    with Journal(data_directory(home.path)) as journal:
        record_imported(journal, [turn])
    export()
    unknown = "SELECT spans.seconds FROM turns JOIN spans USING (id) WHERE turns.seconds IS NULL"
    assert query(unknown) == [(None,)]
