"""What the pages say, without a browser."""

import html
import json
import math
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from urllib.parse import urlencode

import pytest

from hermes_observability.api import open_journal
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import leave_note
from hermes_observability.journal.queries import find_turn
from hermes_observability.journal.search_index import backlog
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.reports.turns import APPROXIMATE
from hermes_observability.viewer.overview import overview_page
from hermes_observability.viewer.pages import page_at
from hermes_observability.viewer.waterfall import Row
from support import big_journal
from support.commands import Home, ago
from support.hermes_history import HermesHistory
from support.recordings import FOLDER
from support.replay import recorded, replay_into
from support.spans import make_span, model_span, sample_turn

TEMPO = {"tempo": {"type": "otlp", "endpoint": "http://127.0.0.1:4318"}}


def text_at(home, address, status=200):
    found, page = page_at(home, address)
    assert found == status, page
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def span_text(home, span):
    return text_at(home, f"/span/{span.root_id}/{span.span_id}")


def listed(home, query):
    return re.findall(r'href="#/trace/(\w+)[^"]*" data-row', page_at(home, f"/turns?{query}")[1])


def rows_of(home, turn):
    return json.loads(html.unescape(re.search(r"data-rows>(.*?)</div>", page_at(home, f"/trace/{turn}")[1])[1]))


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    home = tmp_path_factory.mktemp("month")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(big_journal, "WRITTEN", 1000)
        big_journal.fill(data_directory(home), 3000)
    return home


def test_the_generator_copies_whole_turns_with_their_content(month):
    spans = recorded(month)
    ids = {(span.root_id, span.span_id) for span in spans}
    assert 3000 <= len(spans) < 3600
    assert all(span.kind is Kind.TURN or (span.root_id, span.parent_id) in ids for span in spans)
    assert all(span.content["messages"] for span in spans if span.kind is Kind.MODEL)


@pytest.mark.parametrize(("span", "hours"), [("24h", 24), ("7d", 7 * 24), ("30d", 30 * 24)])
def test_the_overview_agrees_with_the_spans_and_with_costs(month, span, hours):
    with open_journal(month) as journal:
        now = journal.turn("last").end
        shown = overview_page(journal, span, round(now.timestamp() * 1e9))
        turns = journal.turns(since=now - timedelta(hours=hours))
        steps = [step for turn in turns for step in journal.trace(turn.id, content=False).spans]
        reported = journal.costs(by="model", since=now - timedelta(hours=hours))
    total, lengths = shown["total"], sorted(turn.seconds for turn in turns)
    assert (total.turns, total.failed_turns) == (len(turns), sum(turn.outcome == "error" for turn in turns))
    assert {name: spend.cost_usd for name, spend in total.by_model.items()} == pytest.approx(
        {model: spend.cost_usd for model, spend in reported.rows}
    )
    assert total.cache_hits == reported.total.cache_read_tokens / reported.total.prompt_tokens
    assert total.latency(0.95) == pytest.approx(lengths[math.ceil(0.95 * len(lengths)) - 1], abs=0.001)
    assert [turn.cost_usd for turn in shown["costliest"]] == sorted(
        (t.cost_usd for t in turns if t.cost_usd), reverse=True
    )[:5]
    assert {tool.name: tool.failures for tool in shown["tools"]} == Counter(
        step.text(attr.TOOL_NAME) for step in steps if step.kind is Kind.TOOL and step.outcome.failed
    )


def test_paging_shows_each_turn_once(month):
    every = [span.root_id for span in recorded(month) if span.kind is Kind.TURN]
    pages = [listed(month, f"page={page}") for page in range(1, len(every) // 50 + 2)]
    assert [turn for page in pages for turn in page] == every[::-1]


def test_search_finds_ids_and_takes_its_text_as_it_is(month):
    turn = recorded(month)[0]
    assert listed(month, f"q={turn.root_id[:8].upper()}") == listed(month, f"q=+{turn.trace_id}+") == [turn.root_id]
    assert turn.root_id in listed(month, f"q={turn.session_id}")
    assert listed(month, "q=%25") == listed(month, "q='+OR+1--+nowhere") == []


@pytest.mark.parametrize(
    ("typed", "found"), [("a_b 50%", ["50% of a_b"]), ("ファイル", ["2^8 ファイル"]), ("GRÖSSE", ["Größe"]), ("no", [])]
)
def test_search_finds_what_the_terminal_finds(typed, found):
    home, prompts = Home(), ["50% of a_b", "500 of axb", "2^8 ファイル", "Größe"]
    for index, prompt in enumerate(prompts):
        turn = sample_turn(prompt, ago(100 * index))
        home.record([replace(s, content={"input": prompt}) for s in turn if s.kind is Kind.TURN])
    hits = home.run("search", *typed.split(), "--json").json
    assert [hit["snippet"] for hit in hits] == found
    assert listed(home.path, urlencode({"q": typed})) == [hit["turn"] for hit in hits]


def test_a_search_indexes_what_no_agent_has(month):
    listed(month, "q=nowhere")
    with Journal(data_directory(month), read_only=True) as journal:
        assert backlog(journal) == 0


def test_search_results_have_pages_and_can_be_sorted(month):
    with open_journal(month) as journal:
        turns = [journal.turn(hit.turn) for hit in journal.search("terminal")]
    assert len(turns) > 100
    assert listed(month, "q=terminal&page=2") == [turn.id for turn in turns[50:100]]
    turns.sort(key=lambda turn: -turn.cost_usd)
    assert listed(month, "q=terminal&sort=cost&page=2") == [turn.id for turn in turns[50:100]]


@pytest.mark.parametrize(
    ("address", "status", "says"),
    [
        ("/turns?page=0", 400, "page=0 is not a whole number"),
        (f"/turns?page={'9' * 30}", 400, "is not a whole number"),
        ("/turns?since=soon", 400, "since: 'soon' is not a time"),
        (f"/turns?q={'x' * 2000}", 400, "The limit is 1,000"),
        ("/turns?outcome=fine", 400, "outcome: invalid choice"),
        ("/turns?since=2026-01-02&until=2026-01-02", 200, "This period is empty"),
        ("/@work/turns", 400, "--all-profiles"),
        ("/turns?sort=size", 400, "Use one of: newest, cost, duration"),
        ("/?range=1y", 400, "Use one of: 24h, 7d, 30d"),
        ("/nowhere", 400, "There is no page /nowhere"),
        ("/trace/xyz", 404, "is not a turn's id"),
        ("/span/last/b", 404, "has no span b"),
        ("/session?id=none", 404, "no turn of the session none"),
        ("/turns?since=1970-01-01&until=9999-12-30", 200, "Prompt and answer"),
    ],
)
def test_an_edited_address_gets_a_page_or_its_cause(month, address, status, says):
    assert says in text_at(month, address, status)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.jsonl")))
def test_every_page_of_a_real_run_can_be_shown(tmp_path, name):
    replay_into(tmp_path, name)
    spans = recorded(tmp_path)
    for span in spans:
        assert span.span_id in span_text(tmp_path, span)
    for turn in (span for span in spans if span.kind is Kind.TURN):
        ours = {span.span_id for span in spans if span.root_id == turn.root_id}
        assert sorted(row[0] for row in rows_of(tmp_path, turn.root_id)) == sorted(ours)
        assert turn.root_id in page_at(tmp_path, f"/session?id={turn.session_id}")[1]


def test_compression_shows_as_a_changed_history(tmp_path):
    replay_into(tmp_path, "compression_in_place")
    calls = [span for span in recorded(tmp_path) if span.kind is Kind.MODEL]
    assert ["The history changed" in span_text(tmp_path, call) for call in calls[-2:]] == [False, True]


def test_a_retry_shows_what_it_answers(tmp_path):
    replay_into(tmp_path, "demo")
    retry = next(span for span in recorded(tmp_path) if span.count(attr.ATTEMPT) == 2)
    assert re.search("3 of 5 messages .*Imports are twice as fast", span_text(tmp_path, retry))


def test_a_delegation_is_named_by_its_goals(tmp_path):
    replay_into(tmp_path, "nested_orchestrator")
    assert "Inspect file a. · Inspect file b." in [row[5] for row in rows_of(tmp_path, "last")]


def test_a_span_shows_reasoning_usage_and_what_was_withheld():
    home, spans = Home(), sample_turn()
    notes = {attr.MASKED: ["github_token@output"], attr.CUT: ["output"]}
    withheld = make_span(attributes=notes, content={"output": "key [masked:github_token] \x1b[31m"})
    home.record([*spans, withheld])
    assert "Reasoning I should look. Calls terminal command ls" in span_text(home.path, spans[2])
    assert "Tokens 300 600 100 50 1,050 Cost $0.0100 $0.0030 – $0.0200 $0.0330" in span_text(home.path, spans[2])
    assert "Masked: github_token in output Cut: output" in span_text(home.path, withheld)
    assert (
        r"<mark>[masked:github_token]</mark> \x1b"
        in page_at(home.path, f"/span/{withheld.root_id}/{withheld.span_id}")[1]
    )


@pytest.mark.parametrize(
    "text", ["[" * n + "]" * n for n in (900, 930, 960, 50_000)] + ['{"a": "\\ud800"}', "{half"], ids=len
)
def test_odd_json_from_a_tool_can_be_shown(text):
    home, span = Home(), make_span(content={"input": text, "output": text})
    home.record([span])
    assert b"Arguments" in span_text(home.path, span).encode()
    assert b"Waterfall" in page_at(home.path, "/trace/last")[1].encode()


def test_an_unknown_price_is_never_shown_as_zero():
    home, where = Home(), {"start_ns": ago(60)}
    call = model_span(usage=Usage(10, 5), attributes={attr.COST_STATUS: "unknown"}, **where)
    home.record([call, make_span(kind=Kind.TURN, **where)])
    assert re.search("Spend unknown .* 1 call without a price", text_at(home.path, "/"))
    assert "Cost unknown" in text_at(home.path, "/trace/last")


def test_a_turn_whose_process_has_gone_is_not_shown_as_running():
    home = Home()
    process = home.record([replace(make_span(kind=Kind.TURN, start_ns=ago(60)), end_ns=None, outcome=None)])
    assert "1 running now" in text_at(home.path, "/")
    process.leave()
    assert "running now" not in text_at(home.path, "/")
    assert "Abandoned" in text_at(home.path, "/trace/last")
    assert (len(listed(home.path, "outcome=running")), len(listed(home.path, "outcome=abandoned"))) == (0, 1)


def test_a_filter_on_failed_steps_looks_at_the_tool_that_it_names():
    home = Home()
    failed = make_span("a", attributes={attr.TOOL_NAME: "patch"}, outcome=Outcome.ERROR)
    home.record([failed, make_span("b", attributes={attr.TOOL_NAME: "terminal"}), make_span(kind=Kind.TURN)])
    assert listed(home.path, "outcome=failed_step&tool=patch") == [failed.root_id]
    assert listed(home.path, "outcome=failed_step&tool=terminal") == listed(home.path, "outcome=failed") == []


DELIVERED = "DELETE FROM waiting; UPDATE outboxes SET delivered = 9, delivered_ns = 1;"


@pytest.mark.parametrize(
    ("age", "change", "says"),
    [
        (-3600, "", "tempo otlp Waiting"),
        (3600, "", "tempo otlp Behind 0 spans delivered. 9 spans waiting"),
        (3600, DELIVERED, "tempo otlp Up to date 9 spans delivered"),
        (3600, f"{DELIVERED} INSERT INTO losses VALUES (1, 'rejected', 2, 1)", "tempo otlp Some were lost"),
        (3600, "UPDATE outboxes SET failing_since_ns = 1, error_cause = 'HTTP 401.'", "tempo otlp Failing HTTP 401."),
        (3600, "UPDATE outboxes SET address = 'http://old'", "Nothing sent yet tempo otlp Not in use here"),
    ],
)
def test_a_destination_is_green_only_when_all_has_arrived(age, change, says):
    home = Home()
    home.configure(destinations=TEMPO)
    home.record(sample_turn(start_ns=ago(age)))
    with Journal(home.data) as journal, journal.write() as connection:
        for statement in change.split(";"):
            connection.execute(statement)
    assert says in text_at(home.path, "/")
    assert ("badge good" in page_at(home.path, "/")[1]) == ("Up to date" in says)


def test_the_overview_shows_lost_recordings_and_wrong_settings():
    home = Home()
    home.record(sample_turn())
    home.configure(capture="everything")
    leave_note(home.data, {"unwritten": 3})
    assert re.search(r"capture Needs fixing .* could not be written: 3\.", text_at(home.path, "/"))


def test_the_overview_shows_spending_against_each_limit(midday):
    home = Home()
    cost = {attr.COST: 4.0, attr.COST_STATUS: "estimated"}
    home.record([model_span("call", Usage(10, 1), attributes=cost, start_ns=ago(5))])
    home.configure(budget={"daily_usd": 4, "monthly_usd": 50})
    assert "Today daily_usd $4.00 of $4.00, spent This month monthly_usd $4.00 of $50.00" in text_at(home.path, "/")


def test_without_a_journal_the_page_says_what_to_do_and_makes_nothing(tmp_path):
    assert re.search("hermes plugins enable hermes-observability.*hermes trace import", text_at(tmp_path, "/"))
    assert list(tmp_path.iterdir()) == []


def test_a_corrupt_journal_is_reported_and_left_alone():
    home = Home()
    home.data.mkdir(parents=True)
    (home.data / "journal.db").write_text("not a database " * 100)
    assert "is corrupt" in text_at(home.path, "/", 503)
    assert (home.data / "journal.db").read_text().startswith("not a database")


def test_reading_and_recording_do_not_wait_for_each_other(monkeypatch):
    home = Home()
    home.record(sample_turn("first"))
    with Journal(home.data) as journal, journal.write():
        assert len(listed(home.path, "")) == 1

    def record_in_the_middle(*arguments):
        home.record([make_span("late", turn="first")])
        return find_turn(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("hermes_observability.reports.traces.find_turn", record_in_the_middle)
        assert len(rows_of(home.path, "last")) == 9
    assert len(rows_of(home.path, "last")) == 10


def test_an_imported_turn_says_that_it_is_approximate():
    home = Home()
    with closing(HermesHistory(home.path)) as history:
        history.start("old")
        history.turn("old", "Tidy up")
    assert home.run("import").code == 0
    assert "cli · imported" in text_at(home.path, "/turns")
    for address in ("/turns", "/trace/last", "/session?id=old"):
        assert text_at(home.path, address).count(APPROXIMATE) == 1, address
    assert "2.0 s on the model and 1.0 s on terminal" in text_at(home.path, "/trace/last")
    assert [Row(*row).length for row in rows_of(home.path, "last")] == ["3.0 s", "~1.0 s", "1.0 s", "~1.0 s"]
