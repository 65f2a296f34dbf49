"""`score --pull`, and what then uses the scores."""

from dataclasses import replace

import pytest

from hermes_observability.api import open_journal
from hermes_observability.model import attributes as attr
from support.backends import Html, Status
from support.commands import ago
from support.spans import sample_turn, score_span


@pytest.fixture
def roots(home, langfuse):
    home.configure(langfuse.env())
    turns = [sample_turn(name, ago(600)) for name in "abc"]
    home.record([span for turn in turns for span in turn])
    assert home.run("ship").code == 0
    return [turn[-1] for turn in turns]


def pull(home):
    (result,) = home.run("score", "--pull", "--json").json
    return result


def chosen(home, roots, condition):
    with open_journal(home.path) as journal:
        found = {turn.id for turn in journal.turns(score=condition)}
    return "".join(name for name, root in zip("abc", roots, strict=True) if root.id in found)


@pytest.mark.parametrize("version", [(3, 150), (4, 16)], ids=str)
def test_scores_of_each_type_arrive_once_and_choose_turns(home, langfuse, roots, version):
    a, b, c = ({"traceId": root.trace_id} for root in roots)
    langfuse.version, langfuse.page_size = version, 2
    langfuse.give_score("1", "EVAL", name="Helpfulness", value=0.25, comment="Too short", **a)
    langfuse.give_score("2", "EVAL", name="Helpfulness", value=1, observationId=roots[1].id, **b)
    langfuse.give_score("3", name="toxic", value=True, dataType="BOOLEAN", **b)
    langfuse.give_score("4", name="review", value="Bad", dataType="CATEGORICAL", **c)
    langfuse.give_score("5", name="note", value="Ask first", dataType="TEXT", **c)
    langfuse.give_score("6", name="tone", value=1, sessionId="session-1")
    langfuse.give_score("7", name="tone", value=1, traceId="f" * 32)
    first = pull(home)
    assert (first["new"], first["unmatched"], first["names"]["Helpfulness"], pull(home)["new"]) == (5, 2, 2, 0)
    expected = {"helpfulness<0.5": "a", "Helpfulness >= .25": "ab", "toxic=true": "b", "toxic=1": "b", "tone>0": ""}
    expected |= {"review=bad": "c", "bad": "c", "good": "", "none": "ab"}  # a 1 under another name is no verdict
    assert {condition: chosen(home, roots, condition) for condition in expected} == expected
    assert "score Helpfulness 0.25" in home.run("show", roots[0].id).out
    assert [home.run("search", words, "--json").out.count('"comment"') for words in ("short", "Ask first")] == [1, 1]
    assert "Helpfulness 0.25" in home.run("list").out
    home.run("export", "--format", "langfuse-dataset", "--dataset", "weak", "--score", "helpfulness<0.5")
    assert [item["metadata"]["scores"] for item in langfuse.items.values()] == [{"Helpfulness": 0.25}]


def test_ours_never_come_back_and_theirs_never_go_out(home, langfuse, roots, sink):
    flag = {attr.SCORE_NAME: "loop", attr.SCORE_FLAG: "loop", attr.SCORE_VALUE: 1.0}
    home.record([replace(score_span(turn="a", start_ns=ago(600)), attributes=flag)])
    home.run("score", roots[0].id, "bad")
    home.run("ship")
    langfuse.give_score(f"{roots[1].trace_id}-{'a' * 16}", "API", name="feedback", value=1, traceId=roots[1].trace_id)
    langfuse.give_score("theirs", name="tone", value=1, traceId=roots[0].trace_id)
    assert pull(home)["names"] == {"tone": 1}
    assert home.run("status", "--json").json["destinations"][0]["waiting"] == 0
    home.configure(langfuse.env(), destinations={"other": sink.settings()})
    for name in ("langfuse", "other"):
        assert home.run("ship", "--to", name, "--since", "1h", "--again").code == 0
    assert (len(langfuse.scores), len(sink.named("score")), sink.named("score tone")) == (4, 1, [])
    home.run("score", roots[0].id, "good")
    assert home.run("ship", "--to", "langfuse", "--json").json["destinations"][0]["sent"] == 1


def test_the_latest_counts_wherever_it_was_given(home, langfuse, roots):
    def given_there(value):
        langfuse.give_score("1", name="feedback", value=value, traceId=roots[0].trace_id)

    given_there(1)
    home.run("score", roots[0].id, "bad")
    assert (pull(home)["new"], chosen(home, roots, "bad")) == (1, "a")
    given_there(1)
    assert (pull(home)["new"], chosen(home, roots, "good")) == (1, "a")


def test_what_is_deleted_or_edited_there_goes_here_too(home, langfuse, roots):
    home.run("score", roots[2].id, "good")
    for id, root in zip("12", roots, strict=False):
        langfuse.give_score(id, name="feedback", value=0, comment=f"Sloppy{id} " * 40, traceId=root.trace_id)
    assert (pull(home)["removed"], chosen(home, roots, "bad")) == (0, "ab")
    del langfuse.scores["1"]
    langfuse.give_score("2", comment="Careless")
    assert (pull(home)["removed"], pull(home)["removed"]) == (2, 0)
    assert [chosen(home, roots, verdict) for verdict in ("none", "bad", "good")] == ["a", "b", "c"]
    found = [home.run("search", word, "--json").out.count('"comment"') for word in ("Sloppy1", "Sloppy2", "Careless")]
    assert found == [0, 0, 1]


def test_only_a_whole_list_from_the_same_project_removes_a_score(home, langfuse, roots):
    langfuse.give_score("1", name="feedback", value=0, traceId=roots[0].trace_id)
    pull(home)
    langfuse.scores.clear()
    assert home.run("score", "--pull", "--since", "1h").code == 0
    langfuse.script(None, Status(500))
    assert home.run("score", "--pull").code == 1
    own, langfuse.project_id = langfuse.project_id, "another"
    assert (pull(home)["removed"], chosen(home, roots, "bad")) == (0, "a")
    langfuse.project_id = own
    assert "removed here: 1 score" in home.run("score", "--pull").out


@pytest.mark.parametrize(("capture", "kept"), [("full", True), ("metadata", False)])
def test_a_comment_is_content(home, langfuse, roots, capture, kept):
    home.configure(langfuse.env(), capture=capture)
    secret, where = langfuse.secret_key, {"traceId": roots[0].trace_id}
    langfuse.give_score("1", name="leak", value=secret, dataType="CATEGORICAL", comment=f"It said {secret}", **where)
    assert pull(home)["new"] == 1
    with open_journal(home.path) as journal:
        shown = repr([(span.attributes, span.content) for span in journal.trace(roots[0].id).spans])
    assert secret not in shown and ("It said" in shown) == kept


@pytest.mark.parametrize("fault", [Status(401), Status(404), Status(200), Html()], ids=str)
def test_a_failure_is_named(home, langfuse, roots, fault):
    langfuse.fault = fault
    ran = home.run("score", "--pull")
    assert ran.code == 1 and langfuse.url in ran.err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("score", "good or bad"),
        ("score last good --pull", "good or bad"),
        ("score --pull --since soon", "not a time"),
        ("list --score tone<rude", "NAME=LABEL"),
        ("list --score tone", "NAME=LABEL"),
    ],
)
def test_wrong_use(home, roots, command, words):
    ran = home.run(*command.split())
    assert ran.code == 2 and words in ran.err
