"""Histories as real installations have them: damaged, doubled, shared, and with times that mean nothing."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hermes_observability.api import import_history, open_journal
from hermes_observability.journal.database import Journal
from hermes_observability.journal.periods import turns_started
from support.hermes_history import DAY, PRICES


def turns(home):
    with open_journal(home.path) as journal:
        return journal.turns(sort="oldest")


def imported(home):
    import_history(home.path)
    return turns(home)


def damage(history, tree, text=b""):
    """Zero the page of a table or an index that holds the text. Gives the file as it was."""
    history.close()
    history.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    sound, ((size,),) = history.path.read_bytes(), history.sql("PRAGMA page_size")
    pages = history.sql("SELECT pageno FROM dbstat WHERE name GLOB ? AND pagetype = 'leaf'", tree)
    data = bytearray(sound)
    for start in ((page - 1) * size for (page,) in pages):
        if text in sound[start : start + size]:
            data[start : start + size] = bytes(size)
    assert data != sound
    history.path.write_bytes(data)
    return sound


@pytest.mark.parametrize("lost", ["prompt", "answer"])
def test_a_damaged_page_costs_only_the_turn_on_it(home, history, lost):
    for name in ("one", "two", "three"):
        history.say("chat", "user", f"prompt {name}".ljust(3900))  # a page each
        history.reply("chat", f"answer {name}".ljust(3900))
    sound = damage(history, "messages", f"{lost} two".encode())
    ran = home.run("import")
    assert (ran.code, "damaged: 1 row could not be read" in ran.err) == (1, True)
    assert [(turn.prompt.strip(), turn.outcome) for turn in turns(home)] == [
        ("prompt one", "ok"),
        ("prompt three", "ok"),
    ]
    history.path.write_bytes(sound)
    assert home.run("import").code == 0
    assert (len(turns(home)), sum(turn.tokens or 0 for turn in turns(home))) == (3, 3000)


@pytest.mark.parametrize(
    ("tree", "text", "tokens", "unreadable"),
    [
        ("sessions", b"second.", [2000], 1),
        ("session_model_usage", b"", [None, None], 2),
        ("idx_messages_session*", b"", [2000, 2000], 0),
    ],
)
def test_damage_elsewhere_leaves_what_is_sound(home, history, tree, text, tokens, unreadable):
    history.turn("chat", "One")
    history.start("other", system_prompt="second." * 520)
    history.sql("UPDATE sessions SET system_prompt = ? WHERE id = 'chat'", "first." * 600)
    history.turn("other", "Two")
    damage(history, tree, text)
    assert import_history(home.path).unreadable_rows == unreadable
    assert [turn.tokens for turn in turns(home)] == tokens


@pytest.mark.parametrize(
    ("rows", "outcomes"),
    [
        ("70 - reply", ["ok"]),  # on receipt, and by the agent
        ("- - reply", ["ok"]),
        ("- reply 70", ["ok"]),  # by the agent, and by the gateway afterwards
        ("70 wait 70 reply", ["ok"]),
        ("70 -", ["incomplete"]),
        ("70 - reply 71 - reply", ["ok", "ok"]),
        ("70 71 reply", ["incomplete", "ok"]),  # sent again after a failure
        ("- wait - reply", ["incomplete", "ok"]),
        ("70 wait - reply", ["incomplete", "ok"]),
        ("- reply -", ["ok", "incomplete"]),
        ("- reply wait 70", ["ok", "incomplete"]),
        ("- reply 70 reply", ["ok", "ok"]),
    ],
)
def test_a_prompt_that_was_stored_twice_is_one_turn(home, history, rows, outcomes):
    """A number is the prompt with that id of the chat platform's, and a dash the prompt without one."""
    history.sql("DROP INDEX IF EXISTS idx_messages_platform_msg_id")
    for row in rows.split():
        if row == "reply":
            history.reply("chat", "Booked.")
        elif row == "wait":
            history.now += 60
        else:
            history.say("chat", "user", "Book a table.", platform_message_id=row.strip("-") or None)
    assert [turn.outcome for turn in imported(home)] == outcomes


@pytest.mark.parametrize("garbage", [2.1e-140, 1e6, 4e9, "soon"])
@pytest.mark.parametrize("row", [5, 8])
def test_a_garbage_time_makes_only_its_turns_length_unknown(home, history, row, garbage):
    began = history.now
    for prompt in ("One", "Two", "Three"):
        history.turn("chat", prompt)
    history.sql("UPDATE messages SET timestamp = ? WHERE id = ?", garbage, row)
    history.sql("UPDATE sessions SET started_at = ?", garbage)
    found = imported(home)
    assert [(turn.prompt, turn.seconds) for turn in found] == [("One", 3), ("Two", None), ("Three", 3)]
    assert began + 5 < found[1].start.timestamp() < began + 9


def test_a_session_without_a_start_begins_with_its_first_message(home, history):
    history.say("chat", "system", "Be brief.")
    history.side_call("chat", "title_generation")
    history.sql("UPDATE sessions SET started_at = 1e-9")
    assert imported(home)[0].start.timestamp() == pytest.approx(history.now, abs=0.01)


def test_a_turn_that_was_stored_at_its_end_has_no_time_in_any_report(home, history):
    history.turn("chat", "Timed")
    history.turn("chat", "Untimed")
    history.sql("UPDATE messages SET timestamp = ? + id * 0.03 WHERE id > 4", history.now)
    timed, untimed = imported(home)
    assert (timed.seconds, untimed.seconds, home.run("list", "--json").json[0]["seconds"]) == (3, None, None)
    shown = home.run("show", "last", "--json").json
    assert [(span["kind"], span["seconds"]) for span in shown["spans"]] == [
        (kind, None) for kind in ("turn", "model", "tool", "model")
    ]
    assert "How long the turn took is not known." in home.run("explain", "last").out
    page = home.path / "turn.html"
    for command in (["show", "last"], ["diff", timed.id, untimed.id], ["view", "last", "--out", str(page)]):
        ran = home.run(*command)
        assert (ran.code, " ms" in ran.out) == (0, False), command
    assert " ms<" not in page.read_text()
    with Journal(home.data, read_only=True) as journal:
        assert turns_started(journal, 0, time.time_ns()).milliseconds == [3000]


def test_where_only_the_prompt_was_stored_at_once_the_time_is_not_divided(home, history):
    history.turn("chat", "Hello")
    history.sql("UPDATE messages SET timestamp = ? + id * 0.001 WHERE id > 1", history.now + 60)
    assert imported(home)[0].seconds == pytest.approx(63, abs=0.01)
    assert "The turn took 1 min 3 s. " in home.run("explain", "last").out
    assert "\nTime " not in home.run("show", "last").out


THREAD = "agent:main:discord:group:room:t1"
ANN_AND_BOB = ["[Ann] Hi", "[Bob] Hello", '[Replying to: "[Bob] Hello"]\n\n[Ann] Bye']


@pytest.mark.parametrize(
    ("key", "name", "prompts", "users"),
    [
        (THREAD, "Ann", ANN_AND_BOB, ["17", None, "17"]),
        (THREAD, "Ann", ["[Bob] Hello"], [None]),
        (THREAD, "Ann", ["[Bob] Before\n\n[New message]\n[Ann] Hi"], ["17"]),
        (THREAD, "Ann", ["[Bob | Slack user <@U2>] Hello"], ["U2"]),
        (THREAD, None, ["[Ann] Hi", "[Ann] Bye"], ["17", "17"]),
        (None, None, ANN_AND_BOB, [None, None, None]),
        (None, None, ["[todo] Milk", "[done] Milk", "Hi", "Bye"], ["17"] * 4),
        (f"{THREAD}:17", "Ann", ["[todo] Milk", "[done] Milk"], ["17", "17"]),
        ("agent:main:discord:dm:5", "Ann", ["[todo] Milk", "[done] Milk"], ["17", "17"]),
    ],
)
def test_nobody_is_charged_for_another_in_a_shared_thread(home, history, key, name, prompts, users):
    home.configure(prices=PRICES, user_ids="plain")
    origin = json.dumps({"user_name": name})
    history.sql("UPDATE sessions SET source = 'discord', user_id = '17', session_key = ?, origin_json = ?", key, origin)
    for prompt in prompts:
        history.say("chat", "user", prompt)
        history.reply("chat", "Done.")
    assert [turn.user_id for turn in imported(home)] == users


def test_a_command_that_fails_three_times_is_one_kind_of_error(home, history):
    result = '{"output": "make: no rule", "exit_code": 2, "error": null}'
    for note in ("", "", "\n\n[Tool loop warning: same_tool_failure_warning; count=3; terminal has failed 3 times.]"):
        history.turn("chat", "Build", result + note)
    import_history(home.path)
    with open_journal(home.path) as journal:
        assert [(group.count, group.message) for group in journal.errors()] == [(3, "make: no rule")]


@pytest.fixture
def failed_run(home, history):
    """A cron run that made a model call and then met a 401, in the records that Hermes's own code keeps."""
    from cron import executions

    history.now = time.time() - DAY / 24
    times = [datetime.fromtimestamp(history.now + after, UTC).isoformat() for after in (-2, 9)]
    history.start(session := "cron_a1_20260101_030000", "cron")
    history.say(session, "user", "Back up")
    history.say(session, "tool", "{}", tool_call_id=history.reply(session, tool="terminal", arguments={}))
    history.end(session, "cron_complete")
    path = home.path / "cron" / "executions.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executions, "EXECUTIONS_FILE", path)
        run = executions.create_execution("a1", source="builtin")
        executions.finish_execution(run["id"], success=False, error="HTTP 401: Invalid API key")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE executions SET started_at = ?, finished_at = ?", times)


@pytest.mark.parametrize("listed_before", [False, True])
def test_a_cron_run_that_failed_is_one_turn_with_its_error_and_its_steps(home, failed_run, listed_before):
    if listed_before:
        assert len(home.run("list", "--json").json) == 1
    assert [import_history(home.path).turns for _ in range(2)] == [1, 0]
    (turn,) = home.run("list", "--json").json
    assert (turn["outcome"], turn["tokens"], turn["tool_calls"]) == ("error", 1000, 1)
    assert turn["prompt"] == (None if listed_before else "Back up")
    assert "HTTP 401" in home.run("show", "last").out
