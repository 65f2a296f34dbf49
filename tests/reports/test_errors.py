import json

import pytest

from hermes_observability.api import open_journal
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import error_line, fold
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.reports.overview import read_overview
from support.conversations import conversation, days_ago
from support.replay import replay_into
from support.spans import make_span, model_span, sample_turn


def failing(turn, *errors, **options):
    return conversation(turn, [("read_file", {}, "{}", error) for error in errors], **options)


@pytest.fixture
def errors(home, journal):
    def read(*turns, **filters):
        Writer(journal).record([span for turn in turns for span in turn])
        with open_journal(home) as reader:
            return reader.errors(**filters)

    return read


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("File not found: /srv/app/a.txt", "File not found: README.md"),
        ("File not found: src/x", r"File not found: C:\Users\me\b.txt"),
        ("cannot access '/tmp/my notes': No such file", "cannot access 'notes.txt': No such file"),
        ("Timed out after 30s", "Timed out after 1.5s"),
        ("Used 29,500 of 30000 tokens. Retry in 1m30s.", "Used 7 of 80000 tokens. Retry in 250ms."),
        ("Request req_01AbC9 failed", "Request req_XkQzPwLmNa failed"),
        ("No job 550e8400-e29b-41d4-a716-446655440000", "No job 3fa85f64"),
        ("GET https://a.example/x?id=1 failed", "GET http://127.0.0.1:9/y failed"),
        ("Connection to 10.0.0.7:5432 lost at 2026-12-24T09:30:00Z", "Connection to 10.1.2.3:80 lost at 09:31"),
    ],
)
def test_paths_numbers_and_ids_are_folded(one, other):
    assert fold(one) == fold(other)


def test_words_are_not_folded():
    assert fold("Permission denied: /etc/x (I/O error 5).") == "Permission denied: <path> (I/O error <n>)."
    assert fold("No module named 'yaml'") != fold("No module named 'numpy'")


def test_the_telling_line_of_a_traceback_or_a_command_is_its_last():
    assert error_line('Traceback (most recent call last):\n  File "a"\nKeyError: 1\n') == "KeyError: 1"
    assert error_line(None, json.dumps({"output": "building\nmake: no rule\n", "exit_code": 2})) == "make: no rule"


def test_groups_come_most_frequent_first_with_their_trend(errors):
    old = [failing("a", "Disk 1 is full", "Locked by 7", "Locked by 8", days=9), failing("b", "Gone", days=20)]
    recent = [failing("c", *(f"Disk {n} is full" for n in range(3)), "Locked by 9", "Locked by 2", days=2)]
    found = errors(*old, *recent, failing("d", "Disk 9 is full", "File not found: a.txt"))
    assert [(each.message, each.count, each.turns, each.previous_count, each.trend) for each in found] == [
        ("Disk <n> is full", 4, 2, 1, "rising"),
        ("Locked by <n>", 2, 1, 2, "steady"),
        ("File not found: <path>", 1, 1, 0, "new"),
    ]
    disk = found[0]
    assert (disk.last_seen - disk.first_seen).days == 8
    assert (disk.example_message, sorted(disk.by_day.values())) == ("Disk 9 is full", [1, 3])
    assert (disk.wasted_seconds, disk.wasted_usd) == (4, pytest.approx(4 * 0.0021))  # one more model call each


def test_a_failed_attempt_wastes_its_wait_and_a_failed_turn_all_that_it_cost(errors):
    turns = sample_turn(start_ns=days_ago(1)), conversation("lost", [("terminal", {}, "")], outcome=Outcome.INCOMPLETE)
    found = {each.title: (each.source, each.wasted_seconds, each.wasted_usd) for each in errors(*turns)}
    assert found == {"sample-model: HTTP 429 rate_limit": ("provider", 2, 0), "turn: incomplete": ("turn", 3, 0.0042)}


def test_the_failures_of_real_turns(home, trace):
    replay_into(home, "failing_tool", "provider_down_500", "blocked_tool")
    groups = json.loads(trace("errors", "--since", "2020-01-01", "--json"))
    assert (groups[0]["source"], groups[0]["type"], groups[0]["count"]) == ("provider", "HTTP 500 server_error", 3)
    assert {"exit code 3", "unknown_tool", "server_error"} <= {group["type"] for group in groups}
    assert not any("block" in group["type"] for group in groups)
    assert groups[0]["example"]["turn"] in trace("show", groups[0]["example"]["turn"])


def test_the_command(home, errors, trace, capsys):
    assert "`hermes trace import`" in trace("errors")
    errors(conversation("fine"))
    assert (trace("errors"), trace("errors", "--json")) == ("Nothing failed in the last 7 days.\n", "[]\n")
    (group,) = errors(failing("bad", "Oh \x1b[2J no"))
    printed = trace("errors")
    assert "1          read_file: tool_error" in printed
    assert "Oh \\x1b[2J no" in printed
    assert f"hermes trace show {group.example_turn}" in printed


def test_without_content_failures_are_grouped_by_type(errors):
    (group,) = errors(failing("bare", "One thing", "Another", content=False))
    assert (group.title, group.message, group.count) == ("read_file: tool_error", "", 2)


@pytest.mark.parametrize(
    ("days", "past"),
    [(2, ("unknown", None, True)), (8, ("unknown", None, True)), (12, ("new", 0, True)), (15, ("new", 0, False))],
)
def test_an_error_is_new_only_if_the_journal_reaches_back_far_enough(errors, trace, days, past):
    (group,) = errors(conversation("fine", days=days), failing("bad", "Gone"))
    assert (group.trend, group.previous_count, group.previous_is_partial) == past
    assert ("too little of the period before" in trace("errors")) == (group.trend == "unknown")


@pytest.mark.parametrize("kind", [Kind.TOOL, Kind.MODEL, Kind.TURN, Kind.SUBAGENT])
def test_what_a_failure_without_a_price_wasted_is_not_left_out_silently(errors, trace, kind):
    def failure(turn, cost):
        where, failed = {"turn": turn, "start_ns": days_ago(1)}, {"outcome": Outcome.ERROR}
        call = model_span("call", Usage(100), attributes=cost, **where, **(failed if kind is Kind.MODEL else {}))
        total = {attr.TOTAL_COST: cost[attr.COST]} if attr.COST in cost else {}
        return [call] if kind is Kind.MODEL else [call, make_span("step", kind, attributes=total, **where, **failed)]

    (group,) = errors(failure("a", {attr.COST_STATUS: "unknown"}))
    assert (group.wasted_usd, "and an unknown cost" in trace("errors")) == (None, True)
    (group,) = errors(failure("b", {attr.COST_STATUS: "estimated", attr.COST: 2}))
    assert (group.json()["wasted_usd"], group.json()["wasted_bound"]) == (2, "at_least")
    assert "and $2.00+" in trace("errors")


def test_a_killed_turn_has_ended_and_failed_before_anything_closes_it(home, journal):
    where, still_open = {"turn": "killed", "start_ns": days_ago(3)}, {"end_ns": None, "outcome": None}
    paid = model_span("paid", Usage(100), attributes={attr.COST_STATUS: "estimated", attr.COST: 2}, **where)
    spans = [make_span(kind=Kind.TURN, **where, **still_open), paid, make_span("hung", at=1, **where, **still_open)]
    Writer(journal, "dead").record(spans)

    def seen():
        with open_journal(home) as reader:
            (activity,) = read_overview(journal, None, [0, 2**62]).activities
            return (
                [turn.failed for turn in reader.turns(outcome="failed")],
                [len(reader.turns(active_since=since)) for since in ("4d", "2d")],
                activity.failed_turns,
                sorted((group.source, group.type, group.id, str(group.wasted)) for group in reader.errors()),
            )

    before = seen()
    assert before[:3] == ([True], [1, 0], 1)
    assert [group[:2] for group in before[3]] == [("tool", "process_died"), ("turn", "process_died")]
    assert recover(journal) == 2
    assert seen() == before
