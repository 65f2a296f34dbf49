import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import yaml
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
from support.conversations import SYSTEM, TOOLS, conversation, cron, days_ago, definition
from support.replay import replay_into
from support.spans import model_span

LS = ("terminal", {"command": "ls"}, "notes.txt")
LOG = ("terminal", {"command": "cat log"}, json.dumps({"output": "a line of the log\n" * 2500}))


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


def advice(report, kind):
    return [each for each in report.advice if each.kind == kind]


def schedule(home, *jobs):
    (home / "cron").mkdir(exist_ok=True)
    (home / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}))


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
    spans = conversation("turn")
    bare = {name: value for name, value in spans[0].attributes.items() if not name.startswith("hermes.cost")}
    record([replace(spans[0], attributes=bare | unpriced), spans[1]])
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
    record(conversation("old", [LS], days=20), conversation("new", [LS]))
    report = context()
    (unused,) = report.advice
    assert (report.turns, context(since="30d").turns, context(session="session-old").turns) == (1, 2, 1)
    assert unused.saves_usd_per_month == pytest.approx(unused.saves_tokens_per_call * 2 * 2e-6 * 30 / 7, rel=0.01)
    assert unused.few_turns and "only 2 turns" in unused.saving


def test_a_toolset_counts_as_used_by_any_turn_of_its_platform(record, context):
    browsed = [("browser_click", {}, "ok")]
    record(conversation("a", browsed, days=20), conversation("b", [LS]))
    record(conversation("c", [LS], shared={attr.PLATFORM: "telegram"}))
    assert sorted((each.command, each.config) for each in context(tool="terminal").advice) == [
        ("hermes tools disable --platform cli file", {"platform_toolsets": {"cli": ["browser", "terminal"]}}),
        ("hermes tools disable --platform telegram browser file", {"platform_toolsets": {"telegram": ["terminal"]}}),
    ]


def test_a_toolset_that_a_job_used_before_the_period_stays_on(home, record, context):
    schedule(home, {"id": "job1", "enabled_toolsets": ["browser", "file", "terminal"]})
    record(conversation("monthly", [("browser_click", {}, "ok")], days=20, shared=cron("disk")))
    record(conversation("daily", [LS], shared=cron("disk")))
    (unused,) = advice(context(), "unused_toolsets")
    assert unused.title == "Turn off 1 toolset never used in the cron job disk"
    assert "browser" in unused.command and "browser" not in unused.evidence[0]


def test_a_toolset_that_a_job_with_no_run_in_the_period_used_stays_on(home, record, context):
    schedule(home, {"id": "job1"})
    record(conversation("monthly", [("browser_click", {}, "ok")], days=20, shared=cron("report", "job2")))
    record(conversation("daily", [LS], shared=cron("disk")))
    (unused,) = advice(context(), "unused_toolsets")
    assert (unused.config, unused.title) == (None, "Turn off 2 toolsets never used in the cron job disk")


def test_large_results_are_priced_for_a_month(record, context):
    record(conversation("turn", [LOG, LS], days=3, usage=Usage(20_000, 10)))
    (large,) = advice(context(), "large_results")
    assert large.saves_tokens_per_month == pytest.approx(large.saves_tokens_per_call * 3 * 30 / 3, rel=0.01)
    assert large.saves_usd_per_month == pytest.approx(large.saves_tokens_per_month * 2e-6, rel=0.01)


def test_a_period_without_calls_says_nothing_of_other_times(record, context):
    record(conversation("old", days=20))
    assert context().summary == "No model call with a count of tokens is in this period."


def test_advice_that_was_followed_is_not_given_again(home, record, context):
    record(conversation("turn", [LOG, LS], usage=Usage(20_000, 10)))
    config = {}
    for each in context().advice:
        config |= yaml.safe_load(each.config_yaml)
    assert config == {"tool_output": {"max_bytes": 10_000}, "platform_toolsets": {"cli": ["terminal"]}}
    configure(home, config)
    assert context().advice == []


def test_an_mcp_server_that_another_platform_uses_stays_on_there(home, record, context):
    configure(home, {"mcp_servers": {"my-wiki": {}, "maps": {}, "no": {}}})
    tools = [TOOLS[0], *map(definition, ("mcp__my_wiki__read", "mcp__maps__route", "mcp__no__ask"))]
    record(conversation("a", [LS, ("mcp__maps__route", {}, "ok")], tools=tools))
    both = [LS, ("mcp__maps__route", {}, "ok"), ("mcp__my_wiki__read", {}, "ok")]
    record(conversation("b", both, tools=tools, shared={attr.PLATFORM: "slack"}))
    (server,), (listed,) = advice(context(), "unused_mcp_server"), advice(context(), "unused_toolsets")
    assert yaml.safe_load(server.config_yaml) == {"mcp_servers": {"no": {"enabled": False}}}
    assert (listed.command, listed.config) == (None, {"platform_toolsets": {"cli": ["terminal", "maps", "no"]}})


def test_tools_that_are_only_listed_for_tool_search_count_for_their_source(home, record, context):
    configure(home, {"mcp_servers": {"my-wiki": {}, "maps": {}, "huge": {}}})
    listing = [
        "Deferred tool catalog:",
        "huge (900 tools — names not listed; discover via `tool_search`)",
        "maps tools (2):\nmcp__maps__route, mcp__maps__find",
        "my-wiki tools (2):\n- mcp__my_wiki__read: Read a page.\n- mcp__my_wiki__edit: Change a page.",
        "session_search tools (1):\n- session_search: Recall past conversations.",
        "todo tools (1):\n- todo: Track a task list.",
        "weather tools (1):\n- forecast: A plugin's tool, whose toolset is not known here.",
    ]
    search = {"type": "function", "function": {"name": "tool_search", "description": "\n".join(listing)}}
    record(conversation("a", [LS, ("todo", {}, "ok"), ("mcp__maps__route", {}, "ok")], tools=[TOOLS[0], search]))
    report = context()
    servers = [name for each in advice(report, "unused_mcp_server") for name in each.config["mcp_servers"]]
    assert servers == ["my-wiki", "huge"]
    (unused,) = advice(report, "unused_toolsets")
    assert unused.command.endswith("cli session_search")
    assert unused.config == {"platform_toolsets": {"cli": ["terminal", "todo"]}}


@pytest.mark.parametrize(("last", "advised"), [(LS, True), ((*LS[:2], "other.txt"), False)])
def test_a_cron_job_is_unchanging_only_if_its_tools_saw_the_same(home, record, context, last, advised):
    schedule(home, {"id": "job1"})
    record(*(conversation(n, [step], days=3 - n, shared=cron("disk")) for n, step in enumerate([LS, LS, last])))
    commands = [each.command for each in advice(context(), "unchanging_cron_job")]
    assert commands == ["hermes cron pause job1"] * advised
    schedule(home, {"id": "job1", "enabled": False})
    assert context().advice == []


def test_a_system_prompt_that_keeps_changing_is_named(record, context):
    session, written = {attr.SESSION_ID: "one"}, Usage(0, 10, cache_write=1000)
    record(
        *(conversation(n, system=f"{n} {SYSTEM}", days=1 - n / 1e4, shared=session, usage=written) for n in range(4))
    )
    (found,) = advice(context(), "cache_misses")
    assert found.evidence[0].startswith("The cache missed 3 times because the system prompt changed.")
    assert found.saves_usd_per_month == pytest.approx(3 * 1000 * (2.5 - 0.2) * 30 / 1e6, rel=0.03)


@pytest.mark.parametrize(("minutes", "advised"), [(10, True), (90, False)])
def test_a_longer_cache_is_advised_only_where_it_would_have_lasted(record, context, minutes, advised):
    options = {"shared": {attr.SESSION_ID: "one"}, "usage": Usage(0, 10, cache_write=1000), "model": "claude-x"}
    record(*(conversation(n, days=1 - n * minutes / 1440, **options) for n in range(4)))
    configs = [each.config for each in advice(context(), "cache_misses")]
    assert configs == [{"prompt_caching": {"cache_ttl": "1h"}}] * advised


def test_a_side_task_is_a_part_of_its_own(record, context):
    spans = conversation("turn")
    own = {attr.SIDE_TASK: "compression", attr.SESSION_ID: "session-turn"}
    record([*spans, model_span("side", Usage(777, 5), turn="turn", start_ns=days_ago(0.1), attributes=own)])
    assert parts(context())["side_task", "compression"].tokens == 777


def test_an_imported_turn_is_rebuilt_from_the_history(home, record, context, monkeypatch):
    with closing(sqlite3.connect(home / "state.db", isolation_level=None)) as state:
        state.execute("CREATE TABLE sessions (id, system_prompt)")
        state.execute("INSERT INTO sessions VALUES ('one', ?)", (SYSTEM,))
    monkeypatch.setattr(survey, "offered_tools", lambda home, platforms: {"cli": TOOLS})
    shared = {attr.SESSION_ID: "one", "hermes.imported": True}
    for number, steps in enumerate([[("terminal", {}, "word " * 1000)], []]):
        spans = conversation(number, steps, days=1 - number / 2, shared=shared, usage=Usage(5000, 10))
        record(
            [replace(s, content={k: v for k, v in s.content.items() if k not in ("messages", "tools")}) for s in spans]
        )
    report = context("last")
    assert parts(report)["tool_result", "terminal"].tokens == pytest.approx(1000, rel=0.1)  # of the turn before
    assert {("system", "instructions"), ("unknown", "not in Hermes's history")} <= set(parts(report))
    assert report.advice[0].command == "hermes tools disable --platform cli browser file"
    assert "Imported turns have no recorded requests" in report.notes[-1]


def test_the_command(record, trace):
    assert "`hermes trace import`" in trace("context")
    record(conversation("turn", [("evil\x1b[2J", {}, "text " * 500)]))
    printed = trace("context", "last")
    assert "2 model calls sent 2,000 prompt tokens, for $0.0040." in printed
    assert "Run: hermes tools disable --platform cli browser file terminal" in printed
    assert "evil\\x1b[2J" in printed
    assert "--since 90d looks further back" in trace("context", "--platform", "slack")
    assert "either" in trace("context", "last", "--since", "2d", code=2)
