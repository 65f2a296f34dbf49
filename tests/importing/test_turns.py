"""What an imported turn holds."""

import json
import sqlite3
from contextlib import closing

import pytest
from agent.tool_dispatch_helpers import make_tool_result_message

from hermes_observability.api import open_journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.reports.context.pieces import tools_asked
from support.hermes_history import MODEL, PRICES

KEY = "sk-ant-api03-" + "Zq8w" * 12


def imported(home):
    assert home.run("import").code == 0
    with open_journal(home.path) as journal:
        return [(turn, journal.trace(turn.id).spans) for turn in journal.turns(sort="oldest")]


def of_kind(spans, kind):
    return [span for span in spans if span.kind is kind]


def test_a_turn_has_its_steps_and_the_ledgers_totals_at_our_prices(home, history):
    history.turn("chat", "Is it green?", '{"output": "boom", "exit_code": 2, "error": null}')
    history.side_call("chat", "title_generation")
    history.turn("chat", [{"type": "text", "text": "And now?"}])
    (first, spans), (second, _) = imported(home)
    assert (first.prompt, first.answer, first.outcome, first.seconds) == ("Is it green?", "Done.", "ok", 3)
    assert (second.prompt, first.model_calls, second.model_calls) == ("And now?", 3, 2)
    (tool,) = of_kind(spans, Kind.TOOL)
    assert (tool.content["input"], tool.outcome, tool.count(attr.EXIT_CODE)) == ({"command": "make check"}, "error", 2)
    assert first.tokens + second.tokens == history.tokens() == 4100
    assert first.cost_usd + second.cost_usd == pytest.approx(4 * 0.0016 + 0.0001)
    assert all(call.attributes[attr.APPROXIMATE] for call in of_kind(spans, Kind.MODEL))


def test_every_report_says_that_the_figures_are_approximate(home, history):
    history.turn("chat", "Hello")
    assert imported(home)[0][0].imported
    for command in (["list"], ["show", "last"], ["explain", "last"]):
        ran = home.run(*command)
        assert "approximate" in ran.out + ran.err, command
    home.run("export", "--format", "sqlite", "-o", str(home.path / "out.db"))
    with closing(sqlite3.connect(home.path / "out.db")) as exported:
        assert exported.execute("SELECT imported FROM turns").fetchall() == [(1,)]


def test_a_switch_of_model_gives_each_turn_its_own(home, history):
    for model in (MODEL, "small-model", MODEL):
        history.turn("chat", f"Use {model}", model=model)
    assert [(turn.model, turn.model_calls) for turn, _ in imported(home)] == [
        (MODEL, 2),
        ("small-model", 2),
        (MODEL, 2),
    ]


def test_a_stated_charge_wins_over_a_list_price(home, history):
    home.configure()
    history.turn("chat", "Hello", actual_cost_usd=0.25)
    ((turn, spans),) = imported(home)
    assert (turn.cost_usd, {call.text(attr.COST_STATUS) for call in of_kind(spans, Kind.MODEL)}) == (0.5, {"billed"})


def test_totals_hold_where_only_the_sessions_row_has_them(home, history):
    history.turn("chat", "Hello")
    history.sql("DROP TABLE session_model_usage")
    history.sql("UPDATE schema_version SET version = 14")
    assert [(turn.tokens, turn.model_calls, turn.model) for turn, _ in imported(home)] == [(2000, 2, MODEL)]


def test_tokens_that_hermes_lacks_stay_unknown(home, history):
    history.say("chat", "user", "Hello")
    history.say("chat", "assistant", "Hi.", finish_reason="stop")
    ((turn, _),) = imported(home)
    assert (turn.model_calls, turn.tokens, turn.cost_usd, turn.price) == (1, None, None, "unknown")


@pytest.mark.parametrize("lost", ["id = 2", "1"])
def test_usage_outlives_messages_that_hermes_has_deleted(home, history, lost):
    history.turn("chat", "Hello")
    history.sql(f"DELETE FROM messages WHERE {lost}")
    assert [(turn.tokens, turn.model_calls) for turn, _ in imported(home)] == [(2000, 2)]


def test_a_prompt_without_an_answer_is_incomplete_and_a_nudge_is_no_turn(home, history):
    history.say("chat", "user", "First")
    history.say("chat", "user", "Second")
    history.reply("chat", "The first half")
    history.say("chat", "user", "[System: Your previous response was truncated by the output length limit.]")
    history.reply("chat", "and the rest.")
    history.say("chat", "assistant", "A cron job's report, mirrored into the chat.")
    found = [(turn.prompt, turn.outcome, turn.answer) for turn, _ in imported(home)]
    assert found == [("First", "incomplete", None), ("Second", "ok", "and the rest.")]
    assert [spans[0].text(attr.ERROR_TYPE) for _, spans in imported(home)] == ["no_answer_stored", None]


@pytest.mark.parametrize(
    ("notice", "outcome"),
    [
        ("Your request was not processed. Send it again if you still want me to carry it out.", "error"),
        ("This turn did not complete. Some actions may already have run; verify their effects.", "error"),
        ("Operation interrupted.", "cancelled"),
        ("", "cancelled"),
    ],
)
def test_a_notice_of_hermes_is_no_answer(home, history, notice, outcome):
    history.say("chat", "user", "Deploy it")
    history.say("chat", "assistant", notice)
    assert [(turn.outcome, turn.model_calls) for turn, _ in imported(home)] == [(outcome, 0)]


def test_notes_and_steering_start_no_turn(home, history):
    history.turn("chat", "First")
    history.say("chat", "user", "[System: The active model for this chat has changed to small-model.]")
    history.say("chat", "user", "[IMPORTANT: MCP servers have been reloaded. 3 tools available.]")
    history.say("chat", "user", "Second")
    history.say("chat", "tool", "found", tool_call_id=history.reply("chat", tool="search_files", arguments={}))
    history.now += 60
    history.say("chat", "user", "[Your active task list was preserved across context compression]")
    history.say("chat", "user", "[OUT-OF-BAND USER MESSAGE — a direct message from the user]\nOnly the docs.")
    history.reply("chat", "Only the docs, then.")
    found = [(turn.prompt, turn.outcome, turn.answer) for turn, _ in imported(home)]
    assert found == [("First", "ok", "Done."), ("Second", "ok", "Only the docs, then.")]


@pytest.mark.parametrize(
    ("tool", "result", "outcome"),
    [
        ("web_search", '{"error": "The search provider refused the key."}', "error"),
        ("web_search", '{"results": ["Error executing tool", "[Tool execution cancelled"]}', "ok"),
        ("mcp__crm__find", "Error executing tool 'mcp__crm__find': connection closed", "error"),
        ("read_file", '{"error": "File not found"}\n\n[Tool loop warning: repeated_failure; count=2]', "error"),
        ("read_file", "Error executing tool 'read_file': timed out after 420.0s", "timeout"),
        ("read_file", "Error: Invalid JSON arguments. Expecting value.", "error"),
        ("read_fiel", "Tool 'read_fiel' does not exist. Available tools: read_file", "error"),
        ("terminal", "[Tool execution cancelled — terminal was skipped. User interrupt]", "cancelled"),
        ("terminal", "[Orphan recovery: this tool may have executed before Hermes stopped.]", "incomplete"),
    ],
)
def test_a_tool_is_judged_through_what_hermes_adds_to_its_result(home, history, tool, result, outcome):
    history.say("chat", "user", "Look it up")
    call = history.reply("chat", tool=tool, arguments={})
    history.say("chat", "tool", make_tool_result_message(tool, result, call)["content"], tool_call_id=call)
    (span,) = of_kind(imported(home)[0][1], Kind.TOOL)
    assert (span.outcome, span.content["output"]) == (outcome, result)


FIND = {"name": "mcp__crm__find", "arguments": {"who": "Ada"}}


@pytest.mark.parametrize("arguments", [FIND, {"calls": [FIND]}, {"calls": json.dumps([FIND])}])
def test_a_call_through_the_bridge_has_the_name_of_the_tool_behind_it(home, history, arguments):
    history.say("chat", "user", "Look it up")
    call = history.reply("chat", tool="tool_call", arguments=arguments)
    history.say("chat", "tool", "Found.", tool_call_id=call)
    _, asking, span = imported(home)[0][1]
    assert (span.name, span.text(attr.MCP_SERVER)) == ("execute_tool mcp__crm__find", "crm")
    assert span.content["input"] == FIND["arguments"]
    assert tools_asked(asking.content["reply"]) == {call: FIND["name"]}


def test_a_repeated_prompt_is_a_new_turn_even_in_a_rewritten_transcript(home, history):
    for _ in range(3):
        history.turn("chat", "Go on")
    history.db.replace_messages("chat", [m | {"timestamp": None} for m in history.db.get_messages("chat")])
    history.end("chat", "cli_close")
    assert [(turn.prompt, turn.tool_calls) for turn, _ in imported(home)] == [("Go on", 1)] * 3


def test_a_branch_does_not_repeat_the_turns_that_it_copied(home, history):
    history.turn("chat", "Before")
    history.end("chat", "branched")
    history.start("branch", parent_session_id="chat")
    for copy in history.db.get_messages("chat"):
        columns = {name: copy[name] for name in ("tool_calls", "tool_call_id")}
        history.say("branch", copy["role"], copy["content"], **columns)
    history.turn("branch", "After")
    found = [(turn.session_id, turn.prompt, turn.tokens) for turn, _ in imported(home)]
    assert found == [("chat", "Before", 2000), ("branch", "After", 2000)]


def test_a_subagent_in_the_background_stays_under_the_call_that_started_it(home, history):
    for goal in ("Check the docs", "Check the tests"):
        history.say("chat", "user", f"Delegate: {goal}")
        call = history.reply("chat", tool="delegate_task", arguments={"goal": goal})
        history.say("chat", "tool", '{"status": "dispatched"}', tool_call_id=call)
        history.reply("chat", "Started.")
    history.start("child", "subagent", parent_session_id="chat")
    history.turn("child", "Check the docs")
    (first, spans), (second, _) = imported(home)
    (subagent,) = of_kind(spans, Kind.SUBAGENT)
    assert next(span.name for span in spans if span.id == subagent.parent_id) == "execute_tool delegate_task"
    assert (first.model_calls, second.model_calls, first.tokens + second.tokens) == (4, 2, 6000)


def test_a_cron_run_and_a_chat_keep_their_job_and_a_hashed_user(home, history):
    (home.path / "cron").mkdir()
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": [{"id": "a1", "name": "Backup"}]}))
    history.start("cron_a1_20260101_030000", "cron")
    history.turn("cron_a1_20260101_030000", "Back up")
    history.start("dm", "telegram", user_id="5551234")
    history.turn("dm", "Hello")
    (cron, _), (chat, _) = imported(home)
    assert (cron.kind, cron.cron_job, chat.platform) == ("cron", "Backup", "telegram")
    assert chat.user_id and "5551234" not in chat.user_id


@pytest.mark.parametrize(("capture", "kept"), [("full", True), ("metadata", False)])
def test_content_is_masked_or_left_out_as_the_settings_say(home, history, capture, kept):
    home.configure(capture=capture, prices=PRICES)
    history.say("chat", "user", f"Quokka, use {KEY}")
    call = history.reply("chat", KEY, tool="terminal", arguments={"command": f"echo {KEY}"})
    history.say("chat", "tool", json.dumps({"error": KEY}), tool_call_id=call)
    history.reply("chat", KEY)
    everything = repr(imported(home))
    assert (KEY[13:] in everything, "Quokka" in everything) == (False, kept)


def test_damaged_rows_cost_nothing_but_their_own_content(home, history):
    history.turn("chat", "Hello")
    history.sql("UPDATE messages SET content = CAST(x'ff41' AS TEXT), timestamp = 'soon' WHERE id = 1")
    history.sql("UPDATE messages SET tool_calls = '[{' WHERE id = 2")
    history.sql("UPDATE messages SET timestamp = 1e30, content = x'00ff' WHERE id = 4")
    assert sum(turn.tokens or 0 for turn, _ in imported(home)) == 2000
