import json
from dataclasses import replace

from hermes_observability.demo.home import plugin_settings
from hermes_observability.journal.queries import find_turn
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.spans import sample_turn


def scores(journal):
    spans = SpanReader(journal).of_turn(find_turn(journal, "last").root_id, content=True)
    return [span for span in spans if span.kind is Kind.SCORE]


def test_a_score_hangs_under_its_turn_and_changes_nothing_in_it(journal, trace):
    Writer(journal).record(sample_turn())
    turn, explained = find_turn(journal, "last"), trace("explain")
    assert "stays in the journal" in trace("score", turn.root_id[:6], "Bad", "wrong", "file")
    trace("score", "last", "good")
    first, second = scores(journal)
    assert (first.parent_id, first.trace_id, first.session_id) == (turn.root_id, turn.trace_id, turn.session_id)
    assert [(s.number(attr.SCORE_VALUE), s.content) for s in (first, second)] == [(0, {"input": "wrong file"}), (1, {})]
    assert find_turn(journal, "last") == replace(turn, score=1)
    assert trace("explain") == explained.replace("(ok)", "(ok, scored good)")


def test_a_secret_in_a_comment_is_masked(home, journal, trace):
    secret = "correct-horse" + "-battery"
    (home / ".env").write_text(f"SHOP_PASSWORD={secret}\n")
    Writer(journal).record(sample_turn())
    printed = trace("score", "last", "bad", f"it printed {secret} again", "--json")
    (score,) = scores(journal)
    assert score.content["input"].startswith("it printed ")
    assert secret not in printed + score.content["input"]
    assert [note.partition("@")[2] for note in score.texts(attr.MASKED)] == ["input"]


def test_under_capture_metadata_no_comment_is_kept_and_the_user_is_told(home, journal, trace):
    (home / "config.yaml").write_text(json.dumps(plugin_settings({"capture": "metadata"})))
    Writer(journal).record(sample_turn())
    assert "The comment was not kept" in trace("score", "last", "bad", "private words")
    assert [score.content for score in scores(journal)] == [{}]
