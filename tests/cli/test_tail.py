import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.reports.filters import parse_filters
from hermes_observability.reports.tail import Tail
from support import drivers
from support.commands import COMMAND, ago
from support.delivery import opened
from support.scenarios import SCENARIOS
from support.spans import make_span, many_spans, model_span, sample_turn


@pytest.fixture
def tail(home):
    """Starts following, and gives a function that returns the steps since its last call."""
    with Journal(home.data, read_only=True) as journal:

        def start(**filters):
            following = Tail(journal, parse_filters(filters, home.path))
            return lambda: [(step.event, step.span.name) for step in following.poll()]

        yield start


def test_it_gives_each_step_once_and_nothing_from_before(home, tail):
    home.record(sample_turn("before"))
    news, tool = tail(), make_span("slow", start_ns=ago(5))
    assert news() == []
    process = home.record([opened(tool), make_span("quick", start_ns=ago(2))])
    assert (news(), news()) == ([("start", "slow"), ("end", "quick")], [])
    home.record([tool])
    assert (news(), news()) == ([("end", "slow")], [])
    process.leave()


def test_it_begins_with_what_is_running_and_not_with_what_a_dead_process_left(home, tail):
    home.record([opened(make_span("dead", turn="a"))]).leave()
    process = home.record([opened(make_span("running", turn="b")), opened(make_span("new", start_ns=ago(-60)))])
    assert tail()() == [("start", "running")]
    process.leave()


def test_a_turn_that_passes_the_filter_late_brings_its_earlier_steps(home, tail):
    news = tail(outcome="failed")
    home.record([make_span("first", turn="a"), *sample_turn("fine")])
    assert news() == []
    home.record([make_span(kind=Kind.TURN, turn="a", seconds=5, outcome=Outcome.ERROR)])
    assert news() == [("end", "first"), ("end", "invoke_agent hermes")]


def test_since_begins_in_the_past_and_misses_nothing_of_a_long_history(home, tail):
    home.record(many_spans(10, prefix="old", start_ns=ago(7200)))
    home.record(many_spans(2500, chars=2, start_ns=ago(60)))
    news = tail(since="1h")
    assert sorted(int(name) for _, name in news() + news() + news()) == list(range(2500))


def test_it_follows_a_journal_that_is_made_or_replaced_meanwhile(home, tail):
    news = tail()
    assert (news(), home.data.exists()) == ([], False)
    home.record([make_span("one"), make_span("two", at=1)])
    assert news() == [("end", "one"), ("end", "two")]
    shutil.move(home.data, home.data.with_name("kept"))
    home.record([make_span("three")])
    assert news() == [("end", "three")]


def test_history_that_is_being_imported_is_not_news(home, tail):
    news = tail()
    home.record([make_span(attributes={attr.IMPORTED: True})])
    assert news() == []


def following(*options, env=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A suite that was started in the background ignores SIGINT, and so would its children.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = subprocess.Popen([*COMMAND, "tail", *options], env=env, **pipes)
    finally:
        signal.signal(signal.SIGINT, before)
    assert "Waiting" in process.stderr.readline()
    return process


def test_the_command_prints_text_as_text_and_ends_on_ctrl_c(home):
    cost = {attr.COST: 0.5, attr.COST_STATUS: "estimated"}
    failed = make_span("tool", at=1, outcome=Outcome.ERROR, content={"input": {"command": "ls\x1b[2J"}, "error": "no"})
    with following() as process:
        try:
            home.record(
                [
                    model_span(usage=Usage(1000, 50), attributes=cost),
                    replace(failed, attributes={**failed.attributes, attr.TOOL_NAME: "terminal"}),
                    make_span(kind=Kind.TURN, seconds=2, content={"input": "Tidy up"}),
                ]
            )
            lines = [process.stdout.readline()[20:].rstrip() for _ in range(4)]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert lines == [
        "✓ chat sample-model  1.0 s  1,050 tokens  $0.5000",
        r"✗ terminal ls\x1b[2J  1.0 s",
        "  error: no",
        "✓ turn Tidy up  2.0 s  1,050 tokens  $0.5000",
    ]


@pytest.mark.slow
def test_it_shows_a_real_turn_of_another_process():
    with SCENARIOS["one_tool"].sandbox() as box, following("--json", env={**os.environ, **box.env}) as process:
        try:
            drivers.oneshot(box)
            ended = []
            while "turn" not in [step["kind"] for step in ended]:
                step = json.loads(process.stdout.readline())
                ended += [step] if step["event"] == "end" and attr.SIDE_TASK not in step["attributes"] else []
        finally:
            process.terminate()
    assert [step["kind"] for step in ended] == ["model", "tool", "model", "turn"]
    assert (ended[1]["input"], ended[0]["tokens"]) == ({"command": "echo hello"}, 1050)
    assert {step["turn"] for step in ended} == {ended[-1]["id"]}
