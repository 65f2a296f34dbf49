"""New keys for the same project."""

import pytest

from support.backends import Status
from support.commands import ago
from support.spans import TURN_COST, sample_turn


@pytest.fixture
def rotated(home, langfuse):
    """One turn was sent with the old keys, and one waits for them."""
    home.configure(langfuse.env())
    home.record(sample_turn("sent", ago(300)))
    assert home.run("ship").code == 0
    home.record(sample_turn("waiting", ago(200)))
    langfuse.rotate_keys()
    home.configure(langfuse.env())


def test_the_backlog_and_late_scores_follow_by_themselves(home, langfuse, rotated):
    assert "If only the keys have changed" in " ".join(home.run("status").out.split())
    assert home.run("ship").code == 0
    home.run("score", langfuse.spans[8].span_id, "bad")
    assert [each["waiting"] for each in home.run("status", "--json").json["destinations"]] == [1, 0]
    assert (home.run("ship").code, len(langfuse.spans), len(langfuse.scores)) == (0, 18, 1)


def test_history_is_not_sent_again(home, langfuse, rotated):
    ran = home.run("ship", "--to", "langfuse", "--since", "1h", "--json")
    assert (ran.code, ran.json["history"]["skipped_turns"]) == (0, 2)
    assert langfuse.total_cost() == pytest.approx(2 * TURN_COST)


def test_nor_when_the_project_cannot_be_told(home, langfuse, rotated):
    langfuse.script(Status(503))
    assert home.run("ship", "--to", "langfuse", "--since", "1h").code == 0
    assert langfuse.total_cost() == pytest.approx(2 * TURN_COST)


def test_what_the_old_keys_sent_is_verified_with_the_new(home, langfuse, rotated):
    assert home.run("ship", "--verify", "--since", "1h", "--json").json["verified"]["langfuse"]["checked"] == 9


def test_another_project_gets_no_backlog_unasked_and_all_history_when_asked(home, langfuse, rotated):
    langfuse.project_id, langfuse.spans = "project-2", []
    ran = home.run("ship")
    assert (ran.code, langfuse.spans) == (1, []) and "9 spans stranded" in ran.out
    assert (home.run("ship", "--to", "langfuse", "--since", "1h").code, len(langfuse.spans)) == (0, 18)
