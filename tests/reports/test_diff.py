import json

import pytest

from hermes_observability.api import open_journal
from hermes_observability.journal.writer import Writer
from hermes_observability.model.spans import Outcome
from support.big_journal import add_long_turn
from support.conversations import SYSTEM, TOOLS, conversation, cron
from support.replay import replay_into

LS = ("terminal", {"command": "ls"}, "a.txt")
READ = ("read_file", {"path": "a.txt"}, "fine")
BROKEN = ("read_file", {"path": "a.txt"}, "{}", "Permission denied")


@pytest.fixture
def record(journal):
    def write(spans):
        Writer(journal).record(spans)
        return spans[-1].root_id

    return write


@pytest.fixture
def diff(home):
    def read(*ids):
        with open_journal(home) as journal:
            return journal.diff(*ids)

    return read


def marks(found):
    return [((pair.b or pair.a).label, *pair.differs) for pair in found.steps]


def test_equal_turns_do_not_part(record, diff):
    one, other = (conversation(n, [LS, READ], system=f"{SYSTEM}\nConversation started: day {n}") for n in (1, 2))
    found = diff(record(one), record(other))
    assert (found.parts_at, found.changes, found.summary) == (None, [], "The turns took the same steps.")


def test_an_added_step_leaves_the_later_ones_paired(record, diff):
    extra = ("terminal", {"command": "pwd"}, "/")
    found = diff(record(conversation("a", [LS, READ])), record(conversation("b", [LS, extra, BROKEN])))
    assert marks(found) == [
        ("model call 1",),
        ("terminal ls",),
        ("model call 2", "only_b"),
        ("terminal pwd", "only_b"),
        ("model call 3",),
        ("read_file a.txt", "outcome", "result"),
        ("model call 4",),
    ]
    assert (found.parts_at, found.steps[5].b.result) == (2, "Permission denied")


def test_a_call_with_other_arguments_is_the_same_step(record, diff):
    found = diff(
        record(conversation("a", [LS])), record(conversation("b", [("terminal", {"command": "ls -a"}, "a.txt")]))
    )
    assert found.summary == "The turns part at step 2: terminal ls -a differs in its arguments."


def test_what_the_turns_were_given_is_compared(record, diff):
    other = conversation("b", prompt="Check the RAM.", system=f"{SYSTEM}Be brief.", tools=TOOLS[:2], model="other")
    changes = {each.what: (each.a, each.b) for each in diff(record(conversation("a")), record(other)).changes}
    assert changes.pop("system prompt")[1].endswith("reporting it. Be brief.")
    assert changes == {
        "prompt": ("Check the disk.", "Check the RAM."),
        "tools offered": ("3 tools, with browser_click", "2 tools"),
        "model": ("sample-model", "other"),
    }


def test_a_cron_run_is_compared_with_its_jobs_last_good_run(record, diff, trace):
    first = record(conversation("first", [READ], days=5, shared=cron("disk")))
    good = record(conversation("good", [READ], days=4, shared=cron("disk")))
    record(conversation("stumbled", [BROKEN], days=3, shared=cron("disk")))
    record(conversation("other job", [READ], days=2, shared=cron("mail")))
    bad = record(conversation("bad", [BROKEN], days=1, shared=cron("disk"), outcome=Outcome.ERROR))
    record(conversation("later", [READ], days=0.5, shared=cron("disk")))
    assert (diff(bad).a.id, diff(bad).b.id) == (good, bad)
    assert "B error: Permission denied" in trace("diff", bad)
    assert "no good run of disk" in trace("diff", first, code=2)
    assert "not a run of a cron job" in trace("diff", record(conversation("chat")), code=2)


def test_what_was_not_recorded_is_no_difference(record, diff):
    found = diff(record(conversation("a", [LS])), record(conversation("b", [LS], content=False)))
    assert (found.parts_at, found.changes) == (None, [])
    assert found.notes[0].startswith("B has no content")
    assert found.summary.endswith("Whether with the same arguments and results is unknown.")
    longer = diff(found.b.id, record(conversation("c", [LS, READ], content=False)))
    assert " or before: " in longer.summary


def test_real_turns(home, trace):
    replay_into(home, "plain_answer", "retry_429", "subagent_one")
    with open_journal(home) as journal:
        plain, retried, delegated = sorted(journal.turns(), key=lambda turn: turn.model_calls)
    steps = json.loads(trace("diff", plain.id, retried.id, "--json"))["steps"]
    assert [(step["b"]["outcome"], step["differs"]) for step in steps][-2:] == [("error", ["only_b"]), ("ok", [])]
    assert "subagent 1" in trace("diff", plain.id, delegated.id)


def test_every_step_of_long_turns_is_there_once(journal, diff):
    found = diff(*(add_long_turn(journal.directory, 600, seed=seed) for seed in (1, 2)))
    for side, turn in (("a", found.a), ("b", found.b)):
        ids = [step.span_id for pair in found.steps if (step := getattr(pair, side))]
        assert len(ids) == len(set(ids)) == turn.model_calls + turn.tool_calls
