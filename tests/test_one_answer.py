"""Every surface is asked the same questions about the same journal, and must give the same answers."""

import html
import json
import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from hermes_state import SessionDB

from hermes_observability.api import open_journal
from hermes_observability.chat import slash, tool
from hermes_observability.cli.main import COMMANDS
from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.viewer.pages import page_at
from support.backends import Status
from support.commands import ago
from support.delivery import opened
from support.spans import hex_id, make_span, model_span, sample_turn, score_span

TURN = hex_id(("turn", "root"))


def viewed(home, address):
    status, page = page_at(home.path, address)
    assert status == 200, page
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def live(session="session-1"):
    return SimpleNamespace(flush=lambda seconds: True, local_session=lambda: session)


def asked_by_the_agent(home, action, session="session-1"):
    """The tool answers only during a turn."""
    home.configure(agent_tool=True)
    process = home.record([opened(make_span(kind=Kind.TURN, turn="asking", start_ns=ago(900)))])
    try:
        return json.loads(tool.answer({"action": action}, session, live()))
    finally:
        process.leave()


def call(key, usd=None, status="estimated", usage=Usage(100, 10), **fields):  # noqa: B008
    cost = {attr.COST_STATUS: status} | ({} if usd is None else {attr.COST: usd}) if status else {}
    return model_span(key, usage, attributes=cost | fields.pop("attributes", {}), start_ns=ago(60), **fields)


def turn(**fields):
    return make_span(kind=Kind.TURN, seconds=2, start_ns=ago(60), content={"input": "Do it"}, **fields)


#: The spans of a turn in the order in which they end, and its price, dollars and tokens.
MONEY = {
    "subscription": (lambda: [call("a", 0.0, "included"), turn()], "included", None, 110),
    "no price": (lambda: [call("a", None, "unknown"), turn()], "unknown", None, 110),
    "interrupted call": (
        lambda: [call("a", 0.25), call("b", None, None, None, at=1, outcome=Outcome.CANCELLED), turn()],
        "$0.2500+",
        0.25,
        110,
    ),
    "background subagent": (
        lambda: [
            call("a", 0.006),
            turn(attributes={attr.TOTAL_COST: 0.006, attr.TOTAL_TOKENS: 110}),
            call("late", 0.5046, parent="helper", at=10),
            make_span("helper", Kind.SUBAGENT, at=1, seconds=20, start_ns=ago(60)),
        ],
        "$0.5106",
        0.5106,
        220,
    ),
}


@pytest.mark.parametrize(("spans", "price", "usd", "tokens"), MONEY.values(), ids=MONEY)
def test_what_a_turn_cost(home, tmp_path, spans, price, usd, tokens):
    for span in spans():
        home.record([span])
    texts = {line: home.run(*line.split()).out for line in ("list", "show", "explain", "costs")}
    texts |= {f"/trace {word}": slash.answer(word, None, live()) for word in ("", "cost")}
    texts |= {page: viewed(home, page) for page in ("/", "/turns", "/session?id=session-1", f"/trace/{TURN}")}
    says_it = re.compile(rf"{re.escape(price)}(?![\d+])")
    assert [name for name, text in texts.items() if not says_it.search(text)] == []
    # The overview has days without a call, and `costs` the cache's savings.
    assert [name for name, text in texts.items() if re.search(r"\$0\.00\b", text) and name not in ("/", "costs")] == []

    home.run("export", "--format", "sqlite", "-o", str(tmp_path / "out.db"))
    with open_journal() as journal, closing(sqlite3.connect(tmp_path / "out.db")) as exported:
        exported.row_factory = sqlite3.Row
        figures = {
            "list": home.run("list", "--json").json[0],
            "show": home.run("show", "--json").json["turn"],
            "costs": home.run("costs", "--json").json["total"],
            "API turn": journal.turn().json(),
            "API session": journal.session("session-1").total.figures(),
            "API costs": journal.costs().total.figures(),
            "exported turns": exported.execute("SELECT * FROM turns").fetchone(),
            "exported spans": exported.execute(
                "SELECT sum(cost_usd) cost_usd, sum(tokens) tokens FROM spans"
            ).fetchone(),
            "tool list": asked_by_the_agent(home, "list")["turns"][0],
            "tool costs": asked_by_the_agent(home, "costs")["total"],
        }
    answers = {name: (found["cost_usd"], found["tokens"]) for name, found in figures.items()}
    assert answers == dict.fromkeys(figures, (pytest.approx(usd), tokens))


def test_how_a_turn_was_scored(home):
    home.record([call("a", 0.1), turn(), score_span(value=0.0, comment="Wrong", start_ns=ago(100))])
    texts = {line: home.run(line).out for line in ("list", "show", "explain")}
    texts |= {page: viewed(home, page) for page in ("/turns", "/session?id=session-1", f"/trace/{TURN}")}
    texts |= {"/trace": slash.answer("", None, live()), "tool": str(asked_by_the_agent(home, "list"))}
    assert [name for name, text in texts.items() if not re.search(r"\bbad\b", text, re.I)] == []


def test_a_turn_whose_process_died_is_abandoned(home):
    home.record([opened(turn())]).leave()
    texts = {line: home.run(line).out for line in ("list", "show", "explain")}
    texts |= {"/turns": viewed(home, "/turns"), "/trace": slash.answer("", None, live())}
    assert [name for name, text in texts.items() if "abandoned" not in text.lower()] == []


def test_a_session_is_found_by_the_id_that_compression_gave_it(home, tmp_path):
    with closing(SessionDB(home.path / "state.db")) as sessions:
        sessions.create_session("session-1", "cli")
        sessions.end_session("session-1", "compression")
        sessions.create_session("renamed", "cli", parent_session_id="session-1")
    home.record([call("a", 0.25), turn()])
    texts = {line: home.run(*line.split(), "--session", "renamed").out for line in ("list", "costs")}
    texts |= {page: viewed(home, page) for page in ("/session?id=renamed", "/turns?session=renamed")}
    texts["/trace cost"] = slash.answer("cost", None, live("renamed"))
    with open_journal() as journal:
        texts["API"] = journal.session("renamed").turns[0].price
    assert [name for name, text in texts.items() if "$0.2500" not in text] == []
    assert home.run("export", "--format", "sqlite", "-o", str(tmp_path / "a"), "--session", "renamed").code == 0
    assert asked_by_the_agent(home, "costs", "renamed")["total"]["cost_usd"] == 0.25
    assert home.run("purge", "--session", "renamed", "--yes").code == 0
    assert home.run("list", "--json").json == []


@pytest.mark.parametrize("reason", ["length", "max_tokens", "max_output_tokens", "incomplete"])
def test_a_reply_was_cut_off_in_any_providers_words(home, reason):
    home.record([call("a", 0.1, attributes={attr.FINISH_REASONS: [reason]}), turn()])
    for text in (home.run("explain").out, slash.answer("", None, live()), viewed(home, f"/trace/{TURN}")):
        assert "was cut off at the limit of output tokens" in text


def change(home, statement, *parameters):
    with Journal(home.data) as journal, journal.write() as connection:
        connection.execute(statement, parameters)


def refused(home, sink):
    home.record(sample_turn("later", ago(5)))
    sink.fault = Status(401)
    home.run("ship", "--timeout", "2")


def flush_failed(home, sink):
    failure = "unflushed = 2, failing_since_ns = ?, error_cause = 'No room.', error_fix = 'Make some.'"
    change(home, f"UPDATE outboxes SET {failure}", ago(400))


def never_answered(home, sink):
    home.record(sample_turn("later", ago(5)))
    change(home, "UPDATE outboxes SET attempt_ns = ?", ago(400))


def push_refused(home, sink):
    sink.fault = Status(401)
    home.run("ship", "--timeout", "2")


@pytest.mark.parametrize("trouble", [None, refused, flush_failed, never_answered, push_refused])
def test_whether_a_destination_works(home, sink, trouble):
    home.configure(destinations={"tempo": sink.settings(signals=["traces", "metrics"])})
    home.record(sample_turn(start_ns=ago(10)))
    assert home.run("ship").code == 0
    if trouble:
        trouble(home, sink)
    doctor = [check for check in home.run("doctor", "--read-only", "--json").json["checks"] if "tempo" in check["name"]]
    with open_journal() as journal:
        works = {
            "API": journal.health().ok,
            "status": home.run("status").code == 0,
            "doctor": all(check["status"] != "FAILED" for check in doctor),
            "watch": "tempo" not in home.run("watch", "--dry-run").out,
            "viewer": "Up to date" in viewed(home, "/"),
            "/trace": "Tracing has a problem" not in slash.answer("", None, live()),
        }
    if trouble is not push_refused:  # the gauge is about spans
        samples = home.run("metrics", "--json").json["samples"]
        works["metrics"] = [sample["value"] for sample in samples if sample["name"] == "hermes_export_failing"] == [0]
    assert works == dict.fromkeys(works, trouble is None)


def options(home, command):
    return home.run(command, "--help").out


def test_a_limit_of_0_means_all(home):
    limited = {name for name in COMMANDS if "--limit" in options(home, name)}
    assert limited >= {"list", "search", "costs", "errors", "secrets"}
    for day in range(2):
        masked = {attr.MASKED: ["jwt@input"], attr.TOOL_NAME: f"tool{day}"}
        where = {"turn": day, "start_ns": ago(60 + day * 2 * 86_400)}
        home.record([*sample_turn(**where), make_span("x", outcome=Outcome.ERROR, attributes=masked, **where)])
    for name in limited - {"changes", "replay"}:  # these need other turns, and have their own tests
        words = [name, "file"] if name == "search" else [name]
        one, every, many = (home.run(*words, "--limit", limit) for limit in ("1", "0", "1000"))
        assert (every.code, every.out, every.out != one.out) == (0, many.out, True), name
        assert home.run(*words, "--limit", "-1").code == 2, name


BY_ID = ["show {}", "explain {}", "context {}", "diff {} last", "score {} good", "export --format atof {}"]
REPORTS = ["list", "search word", "costs", "errors", "context", "secrets"]


def codes(home, lines, turn="last"):
    return {line: home.run(*line.format(turn).split()).code for line in lines}


def test_exit_codes(home):
    assert codes(home, REPORTS) == dict.fromkeys(REPORTS, 0)
    assert codes(home, BY_ID) == dict.fromkeys(BY_ID, 2)
    home.record(sample_turn())
    for wrong in ("ffff", "not-an-id"):
        assert codes(home, BY_ID, wrong) == dict.fromkeys(BY_ID, 2)
    for times, code in (("--since 1h", 0), ("--since soon", 2), ("--since 1h --until 2h", 2)):
        lines = [f"{line} {times}" for line in REPORTS]
        assert codes(home, lines) == dict.fromkeys(lines, code)
    for path in home.data.glob("journal.db*"):
        path.write_bytes(b"not a database" * 500)
    readers = [*REPORTS, *BY_ID[:4], "status", "metrics --json"]
    assert codes(home, readers) == dict.fromkeys(readers, 1)
