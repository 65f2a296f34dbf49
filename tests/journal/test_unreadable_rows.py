"""A row that cannot be read costs that row alone. Only SQLite's own verdict sets a journal aside."""

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.journal.retention import prune
from hermes_observability.model.spans import Kind
from support.commands import ago
from support.delivery import opened
from support.spans import hex_id, make_span, model_span, sample_turn

DAMAGES = {
    "unknown kind": "kind = 'hologram'",
    "unknown outcome": "outcome = 'splendid'",
    "broken JSON": "attributes = '{'",
    "JSON of another shape": "attributes = '[1]'",
    "bad bytes": "attributes = CAST(x'ff' AS TEXT)",
    "text for a time": "start_ns = 'noon'",
}
ROOT, BAD = hex_id(("b", "root")), hex_id(("b", "answers"))


def damage(home, change, span=BAD):
    with Journal(home.data) as journal, journal.write() as connection:
        assert connection.execute(f"UPDATE spans SET {change} WHERE span_id = ?", (span,)).rowcount == 1


@pytest.fixture
def spans(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    spans = [span for name, age in zip("abc", (90, 60, 30), strict=True) for span in sample_turn(name, ago(age))]
    home.record(spans)
    return spans


@pytest.mark.parametrize("change", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("in_doubt", [False, True])
def test_the_others_are_sent_and_the_loss_is_counted(home, sink, spans, change, in_doubt):
    damage(home, change)
    with Journal(home.data) as journal, journal.write() as connection:
        connection.execute("UPDATE waiting SET sent_ns = 1 WHERE ?", (in_doubt,))
    home.run("ship")
    status = home.run("status", "--json").json
    assert sink.ids() == {span.span_id for span in spans} - {BAD}
    assert (status["destinations"][0]["lost"], status["destinations"][0]["waiting"]) == ({"unreadable": 1}, 0)
    assert (status["journal"]["turns"], status["journal"]["set_aside"], status["ok"]) == (3, [], False)


@pytest.mark.parametrize("change", [*DAMAGES.values(), "content = '{'"], ids=[*DAMAGES, "broken content"])
def test_every_reader_goes_on(home, spans, change, tmp_path):
    damage(home, change)
    commands = ["list", f"show {ROOT}", f"explain {ROOT}", "explain", "costs", "search file", "context", "secrets"]
    commands += ["metrics --json", "errors", f"diff {ROOT} last", f"score {ROOT} good", "status"]
    commands += [f"export --format {format} -o {tmp_path / format}" for format in ("otlp-json", "sqlite")]
    assert {line: ran.err for line in commands if (ran := home.run(*line.split())).code} == {}
    with Journal(home.data) as journal:
        prune(journal, 30, 0.001)
        assert not journal.set_aside_files()


def test_show_and_export_say_what_they_left_out(home, spans):
    damage(home, DAMAGES["unknown kind"])
    assert "1 span that this version cannot read" in home.run("show", ROOT).out
    assert home.run("show", ROOT, "--json").json["unreadable_spans"] == 1
    assert "cannot be read: 1 span" in home.run("export", "--format", "sqlite", "-o", str(home.path / "a.db")).err


@pytest.mark.parametrize("bad", [ROOT, BAD])
def test_one_that_a_dead_process_left_open_does_not_keep_its_turn_open(home, bad):
    home.record([opened(make_span(kind=Kind.TURN, turn="b")), opened(model_span("answers", turn="b"))]).leave()
    damage(home, DAMAGES["unknown kind"], bad)
    home.run("ship")
    status = home.run("status", "--json").json
    assert (status["recording_losses"], status["journal"]["abandoned_turns"]) == ({"unreadable": 1}, [])
    assert [turn["outcome"] for turn in home.run("list", "--json").json] == ["incomplete"]
