import shutil
from dataclasses import replace

import pytest

from hermes_observability.model.spans import Kind, Outcome
from support.backends import Html, Status
from support.commands import ago
from support.spans import make_span, score_span

NAME = "agent/regressions #1"
EXPORT = ("export", "--format", "langfuse-dataset", "--dataset", NAME)


@pytest.fixture
def turns(home, langfuse):
    home.configure(langfuse.env())
    outcomes = {"fine": Outcome.OK, "failed": Outcome.ERROR, "disliked": Outcome.OK}
    spans = {
        name: make_span(
            kind=Kind.TURN, turn=name, start_ns=ago(99), outcome=outcome, content={"input": name, "output": "No"}
        )
        for name, outcome in outcomes.items()
    }
    home.record([*spans.values(), replace(score_span(value=0.0, turn="disliked", start_ns=ago(99)), content={})])
    assert home.run("ship").code == 0
    return spans


def inputs(langfuse):
    return sorted(item["input"] for item in langfuse.items.values())


def test_failed_and_badly_scored_turns_become_items_once(home, langfuse, turns):
    ran = home.run(*EXPORT)
    assert (ran.code, ran.err, inputs(langfuse)) == (0, "", ["disliked", "failed"]) and "Added 2 items" in ran.out
    for item in langfuse.items.values():
        turn = turns[item["input"]]
        assert (item["datasetName"], item["sourceTraceId"], item["sourceObservationId"]) == (
            NAME,
            turn.trace_id,
            turn.id,
        )
        assert item["sourceTraceId"] in langfuse.traces() and item["metadata"]["answer"] == "No"
    before = len(langfuse.requests)
    again = home.run(*EXPORT, "--json")
    assert (again.code, again.json["added"], again.json["existing"]) == (0, 0, 2)
    assert {request.method for request in langfuse.requests[before:]} == {"GET"}
    assert home.run(*EXPORT[:-1], "another").code == 0 and len(langfuse.items) == 4


def test_items_that_were_archived_or_deleted_stay_so_until_the_dataset_is_made_anew(home, langfuse, turns):
    home.run(*EXPORT)
    archived, deleted = langfuse.items
    langfuse.items[archived]["status"] = "ARCHIVED"
    del langfuse.items[deleted]
    langfuse.rotate_keys()
    home.configure(langfuse.env())
    assert home.run(*EXPORT, "--json").json["added"] == 0
    assert [item["status"] for item in langfuse.items.values()] == ["ARCHIVED"]
    langfuse.datasets, langfuse.items = {}, {}
    assert home.run(*EXPORT, "--json").json["added"] == 2


def test_an_item_that_another_machine_added_is_left_as_it_is(home, langfuse, turns):
    home.run(*EXPORT)
    shutil.rmtree(home.data / "datasets")
    for item in langfuse.items.values():
        item["status"] = "ARCHIVED"
    assert home.run(*EXPORT, "--json").json["existing"] == 2
    assert {item["status"] for item in langfuse.items.values()} == {"ARCHIVED"}


@pytest.mark.parametrize(("flags", "taken"), [("--outcome ok", ["disliked", "fine"]), ("--score bad", ["disliked"])])
def test_filters_choose_the_turns(home, langfuse, turns, flags, taken):
    assert (home.run(*EXPORT, *flags.split()).code, inputs(langfuse)) == (0, taken)


def test_a_rate_limit_is_waited_out(home, langfuse, turns):
    langfuse.script(None, None, Status(429, retry_after=0.01))
    assert (home.run(*EXPORT).code, len(langfuse.items)) == (0, 2)


@pytest.mark.parametrize("fault", [Status(401), Status(404), Status(200), Html()], ids=str)
def test_a_server_that_takes_nothing_is_no_success(home, langfuse, turns, fault):
    langfuse.fault = fault
    ran = home.run(*EXPORT)
    assert ran.code == 1 and langfuse.url in ran.err and "Added 0 items" in ran.out


def test_a_trace_that_was_never_sent_is_pointed_out(home, langfuse):
    home.record([make_span(kind=Kind.TURN, start_ns=ago(9), outcome=Outcome.ERROR, content={"input": "Go"})])
    home.configure(langfuse.env())
    assert "ship --to langfuse" in " ".join(home.run(*EXPORT).err.split())


def test_no_prompt_goes_to_a_destination_that_gets_metadata_only(home, langfuse, turns):
    home.configure(langfuse.env() | {"HERMES_LANGFUSE_CAPTURE": "metadata"})
    ran = home.run(*EXPORT)
    assert (ran.code, langfuse.items) == (2, {}) and "metadata only" in ran.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (EXPORT[:3], "--dataset"),
        ((*EXPORT[:-1], "50% off"), "with % in its name"),
        ((*EXPORT[:-1], "agent/"), "as a folder"),
        ((*EXPORT[:-1], "<b>"), "HTML"),
        ((*EXPORT, "--to", "x"), "--to: langfuse"),
        (("export", "--format=atif", *EXPORT[3:]), "go with"),
    ],
)
def test_wrong_use(home, turns, flags, words):
    ran = home.run(*flags)
    assert ran.code == 2 and words in ran.err
