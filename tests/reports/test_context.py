import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_observability.api import open_journal
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from hermes_observability.model.tokens import apportion, estimate, estimate_definition
from hermes_observability.reports.context import survey, text
from hermes_observability.reports.context.pieces import system_pieces
from support.big_journal import fill
from support.conversations import SYSTEM, TOOLS, conversation, days_ago, several
from support.replay import replay_into
from support.spans import model_span

LS = ("terminal", {"command": "ls"}, "notes.txt")


@pytest.fixture
def record(journal):
    return lambda *turns: Writer(journal).record([span for turn in turns for span in turn])


@pytest.fixture
def context(home):
    def read(*args, **filters):
        with open_journal(home) as journal:
            return journal.context(*args, **filters)

    return read


def configure(home, config):
    (home / "config.yaml").write_text(json.dumps(config))


def parts(report):
    return {(part.kind, part.name): part for part in report.parts}


@given(st.integers(0, 10**12), st.lists(st.floats(0, 1e9), min_size=1, max_size=30))
def test_shares_add_up_exactly(total, shares):
    rounded = apportion(total, dict(enumerate(shares)))
    assert sum(rounded.values()) == total
    assert min(rounded.values()) >= 0


def test_the_parts_of_real_turns_add_up_to_what_was_reported(home, context):
    replay_into(home, "demo", "anthropic_messages", "responses", "compression_rotation", "mcp_tool", "retry_429")
    report = context(since="2020-01-01")
    with open_journal(home) as journal:
        reported = journal.costs().total.prompt_tokens
    assert sum(part.tokens for part in report.parts) == report.prompt_tokens == reported
    assert {("toolset", "file"), ("mcp_server", "city_weather"), ("tool_result", "terminal")} <= set(parts(report))
    assert all(sum(part.tools.values()) == part.tokens for part in report.parts if part.tools)


@pytest.mark.parametrize("skills_first", [True, False])  # as up to Hermes 0.19, and from 0.20
def test_the_system_prompt_is_split_by_section(skills_first):
    skills = "## Skills (mandatory)\nRead them.\n<available_skills>\n- deploy\n</available_skills>"
    files = "# Project Context\n\n## AGENTS.md\n" + "Run the tests first. " * 100
    memory = f"{'═' * 46}\nMEMORY (your personal notes)\n{'═' * 46}\n" + "The user likes tea. " * 50
    sizes, both = {}, (skills, files) if skills_first else (files, skills)
    for piece, tokens in system_pieces("\n\n".join([SYSTEM, *both, memory, "Conversation started: today"])):
        sizes[piece.name] = sizes.get(piece.name, 0) + tokens
    assert sorted(sizes, key=sizes.get) == ["skills", "memory", "instructions", "context files"]


def test_a_side_task_does_not_thin_out_the_tokens_a_call(record, context):
    def tokens_a_call():
        return {line[:20]: line.split()[-3] for line, heading in text.table(context(), 0) if heading}

    record(conversation("turn", [LS]))
    before = tokens_a_call()
    record([model_span("title", Usage(200), start_ns=days_ago(1), attributes={attr.SIDE_TASK: "title_generation"})])
    assert sorted(tokens_a_call().values()) == sorted([*before.values(), "–"])


def test_a_result_counts_each_time_that_it_is_sent(record, context):
    spans = conversation("turn", [("read_file", {"path": "a"}, "word " * 2000), LS, LS])
    record(spans)
    report = context("last")
    by_call = [call.tokens.get("tool_result", 0) for call in report.by_call]
    assert by_call[0] == 0 < min(by_call[1:])
    assert [call.span_id for call in report.by_call] == [span.span_id for span in spans if span.kind is Kind.MODEL]
    assert sum(part.tokens for part in report.parts if part.kind == "tool_result") == pytest.approx(sum(by_call), abs=3)


def counted(spans, *usages):
    """With these usages for its calls, and the attributes that the recorder gives them."""
    usages, fixed = iter(usages), round(estimate(SYSTEM) + sum(map(estimate_definition, TOOLS)))
    for span in spans:
        if span.kind is Kind.MODEL:
            own = {attr.FIXED_TOKENS: fixed, attr.MESSAGE_COUNT: len(span.content["messages"])}
            span = replace(span, attributes=span.attributes | own | next(usages).attributes())
        yield span


def test_a_result_gets_the_tokens_by_which_the_prompt_grew_less_hidden_reasoning(record, context):
    spans = conversation("turn", [("terminal", {}, "1234567890" * 200), ("read_file", {}, "word " * 400)])
    record(counted(spans, Usage(1000), Usage(1900, 600, reasoning=500), Usage(2850)))
    found = parts(context("last"))
    assert found["tool_result", "terminal"].tokens == pytest.approx(2 * 900, rel=0.02)  # half of its estimate
    assert found["conversation", "reasoning"].tokens == pytest.approx(500, rel=0.2)


def test_a_session_that_began_with_a_few_words_tells_the_size_of_the_fixed_prompt(record, context):
    record(counted(conversation("short", prompt="Hi", days=2), Usage(1000)))
    record(counted(conversation("long", prompt="请检查备份任务。" * 100), Usage(2200)))
    assert parts(context("last"))["conversation", "user messages"].tokens == pytest.approx(1200, rel=0.02)


def test_the_cache_pays_for_the_start_of_the_prompt(record, context):
    record(conversation("turn", prompt="Tell me about it. " * 300, usage=Usage(400, 10, cache_read=600)))
    report = context()
    found = parts(report)
    assert report.cost_usd == pytest.approx((400 * 2 + 600 * 0.2) / 1e6)
    assert found["toolset", "browser"].cost_usd == pytest.approx(found["toolset", "browser"].tokens * 0.2e-6, rel=0.01)
    assert found["conversation", "user messages"].cost_usd > found["conversation", "user messages"].tokens * 1e-6


def test_without_prices_no_dollars_are_shown(record, context):
    unpriced = {attr.COST_STATUS: "unknown"}
    for call, turn in several("turn"):
        bare = {name: value for name, value in call.attributes.items() if not name.startswith("hermes.cost")}
        record([replace(call, attributes=bare | unpriced), turn])
    report = context()
    assert {report.cost_usd, report.advice[0].saves_usd_per_month, *(part.cost_usd for part in report.parts)} == {None}
    assert "tokens a month" in report.advice[0].saving
    record(conversation("priced"))
    report = context()
    assert {part.json()["cost_bound"] for part in report.parts} == {report.json()["cost_bound"]} == {"at_least"}
    assert "+ a month" in report.advice[0].saving


def test_under_metadata_it_says_what_it_cannot_know(home, record, trace):
    configure(home, {"plugins": {"entries": {"hermes-observability": {"settings": {"capture": "metadata"}}}}})
    record(conversation("turn", [LS], content=False))
    report = json.loads(trace("context", "--json"))
    assert [(part["kind"], part["tokens"]) for part in report["parts"]] == [("unknown", 2000)]
    assert report["advice"] == []
    assert "`capture: metadata` keeps no requests" in report["notes"][-1]
    assert "Whether anything could be saved is not known" in trace("context")


def test_under_metadata_the_fixed_prompt_is_still_known(home, context, trace):
    configure(home, {"plugins": {"entries": {"hermes-observability": {"settings": {"capture": "metadata"}}}}})
    replay_into(home, "one_tool")
    report = context("last")
    assert 0 < report.fixed_tokens < report.prompt_tokens
    (counted,) = [line for line in trace("metrics").splitlines() if line.startswith("hermes_prompt_fixed_tokens_total")]
    assert float(counted.split()[-1]) == report.fixed_tokens


def test_a_sample_keeps_the_totals_and_comes_close_to_the_whole(journal, context):
    fill(journal.directory, 6000, days=6)
    sampled, whole = context(), context(read_all=True)
    assert sampled.turns_read < 230 < whole.turns_read == whole.turns
    assert sum(part.tokens for part in sampled.parts) == sampled.prompt_tokens == whole.prompt_tokens
    assert any("sample" in note for note in sampled.notes)
    for key, part in parts(whole).items():
        assert parts(sampled)[key].tokens == pytest.approx(part.tokens, abs=whole.prompt_tokens * 0.03)


def test_the_default_is_the_last_week_and_the_month_follows_its_rate(record, context):
    record(*several("old", [LS], days=20), conversation("new", [LS]))
    report = context()
    (unused,) = report.advice
    assert (report.turns, context(since="30d").turns, context(session="session-old 0").turns) == (1, 21, 1)
    assert unused.saves_usd_per_month == pytest.approx(unused.saves_tokens_per_call * 2 * 2e-6 * 30 / 7, rel=0.01)


def test_a_period_without_calls_says_nothing_of_other_times(record, context):
    record(conversation("old", days=20))
    assert context().summary == "No model call with a count of tokens is in this period."


def test_a_side_task_is_a_part_of_its_own(record, context):
    spans = conversation("turn")
    own = {attr.SIDE_TASK: "compression", attr.SESSION_ID: "session-turn"}
    record([*spans, model_span("side", Usage(777, 5), turn="turn", start_ns=days_ago(0.1), attributes=own)])
    assert parts(context())["side_task", "compression"].tokens == 777


def test_an_imported_turn_is_rebuilt_from_the_history(home, record, context, monkeypatch):
    with closing(sqlite3.connect(home / "state.db", isolation_level=None)) as state:
        state.execute("CREATE TABLE sessions (id, system_prompt)")
        state.execute("INSERT INTO sessions VALUES ('one', ?)", (SYSTEM,))
    monkeypatch.setattr(survey, "offered_tools", lambda *_: {"cli": TOOLS})
    shared = {attr.SESSION_ID: "one", "hermes.imported": True}
    for number, steps in enumerate([*[[]] * 18, [("terminal", {}, "word " * 1000)], []]):
        spans = conversation(number, steps, days=1 - number / 20, shared=shared, usage=Usage(5000, 10))
        record(
            [replace(s, content={k: v for k, v in s.content.items() if k not in ("messages", "tools")}) for s in spans]
        )
    report = context("last")
    assert parts(report)["tool_result", "terminal"].tokens == pytest.approx(1000, rel=0.1)  # of the turn before
    assert {("system", "instructions"), ("unknown", "not in Hermes's history")} <= set(parts(report))
    (unused,) = report.advice
    assert unused.command.endswith("tools disable --platform cli browser file") and unused.replay is None
    assert "Imported turns have no recorded requests" in report.notes[-1]


def test_the_command(record, trace):
    assert "`hermes trace import`" in trace("context")
    record(conversation("turn", [("evil\x1b[2J", {}, "text " * 500)]))
    printed = trace("context", "last")
    assert "2 model calls sent 2,000 prompt tokens, for $0.0040." in printed
    assert "Advice that takes something away waits for 20 turns." in printed
    assert "evil\\x1b[2J" in printed
    assert "--since 90d looks further back" in trace("context", "--platform", "slack")
    assert "either" in trace("context", "last", "--since", "2d", code=2)
