"""When Hermes renames something that we lean on, `doctor` says so, and no figure is silently lower."""

import re
import sqlite3
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest

from hermes_observability import hermes
from hermes_observability.api import import_history, open_journal
from hermes_observability.health import internals as checks
from hermes_observability.hermes.databases import STATE
from hermes_observability.hermes.inspection import last_replies
from hermes_observability.hermes.internals import CODE, TABLES
from hermes_observability.hermes.probes import Names, Phrases, columns_of
from hermes_observability.hermes.state import first_session, ledger_rows, main_routes
from support.hermes_history import PRICES, HermesHistory

IN_STATE = [each for each in TABLES if each.file == STATE and each.since_schema <= 22]


@pytest.fixture
def history(home):
    home.configure(prices=PRICES)
    with closing(HermesHistory(home.path)) as history:
        history.start("chat", user_id="17")
        history.turn("chat", "One")
        history.side_call("chat", "title_generation")
        history.turn("chat", "Two")
    return history


def rename(history, table, old, new=None):
    history.sql(f"ALTER TABLE {table} RENAME {old} TO {new or old + '_v2'}")


def totals(home):
    with open_journal(home.path) as journal:
        return [(turn.tokens, turn.cost_usd) for turn in journal.turns()]


def doctor(home, name):
    return [check for check in home.run("doctor", "--read-only", "--json").json["checks"] if check["name"] == name]


def test_this_hermes_passes_every_probe(home, history):
    found = doctor(home, checks.TABLES_CHECK) + doctor(home, checks.CODE_CHECK)
    assert [check["status"] for check in found] == ["OK", "OK"], found


def test_the_list_has_every_column_that_we_read(home, history):
    def read():
        found = import_history(home.path, dry_run=True), last_replies(home.path), first_session(home.path, "chat")
        return *found, ledger_rows(home.path), main_routes(home.path, "chat")

    before = read()
    with closing(sqlite3.connect(history.path)) as database:
        for table in {each.table for each in IN_STATE}:
            listed = {name for each in IN_STATE if each.table == table for name in each.names.split()}
            for column in columns_of(database, table) - listed:
                database.execute(f"ALTER TABLE {table} RENAME {column} TO {column}_v2")
    assert read() == before and before[0].tokens == 4100


def test_the_list_has_every_module_of_hermes_that_we_use():
    theirs = {name for name, owners in metadata.packages_distributions().items() if "hermes-agent" in owners}
    used = set()
    for path in Path(hermes.__file__).parents[1].rglob("*.py"):
        source = path.read_text()
        used |= set(re.findall(r'sys\.modules\.get\("([\w.]+)"', source))
        for module, names in re.findall(r"^ *from ([\w.]+) import ([\w, ]+)", source, re.M):
            below = [f"{module}.{name.split()[0]}" for name in names.split(",") if name.strip()]
            used |= set(below) if module in ("agent", "hermes_cli", "gateway", "cron", "tools") else {module}
    listed = {each.module for each in CODE if isinstance(each, Names)}
    assert {module for module in used if module.partition(".")[0] in theirs} - listed == set()


@pytest.mark.parametrize(
    ("table", "column"),
    [("session_model_usage", "input_tokens"), ("session_model_usage", "session_id"), ("sessions", "output_tokens")],
)
def test_a_renamed_column_of_usage_makes_tokens_unknown_until_it_can_be_read(home, history, table, column):
    rename(history, table, column)
    ran = home.run("import", "--json")
    assert (ran.code, ran.json["tokens"], ran.json["cost_usd"], totals(home)) == (1, None, None, [(None, None)] * 2)
    (check,) = doctor(home, checks.TABLES_CHECK)
    assert (check["status"], f"{table}.{column}" in check["detail"], column in ran.err) == ("FAILED", True, True)
    rename(history, table, f"{column}_v2", column)
    again = import_history(home.path)
    assert (again.tokens, again.turns, again.model_calls) == (4100, 0, 2)  # a sum for each task


def test_side_calls_are_still_counted_when_their_tokens_cannot_be_read(home, history):
    rename(history, "session_model_usage", "output_tokens")
    assert [(row.calls, row.usage.total) for row in ledger_rows(home.path)] == [(1, 0)]


def test_nothing_is_imported_from_messages_that_cannot_be_divided_into_turns(home, history):
    rename(history, "messages", "role")
    ran = home.run("import")
    assert (ran.code, "messages.role" in ran.err, home.data.exists()) == (1, True, False)


@pytest.mark.parametrize(("version", "status"), [(14, "OK"), (22, "FAILED"), (None, "FAILED")])
def test_a_table_is_missed_only_in_a_file_that_should_have_it(home, history, version, status):
    history.sql("DROP TABLE session_model_usage")
    history.sql(f"UPDATE schema_version SET version = {version}" if version else "DROP TABLE schema_version")
    assert next(checks.check_tables(home.path)).status == status


def test_tables_that_cannot_be_read_are_not_called_sound(home):
    (home.path / STATE).write_bytes(b"not a database" * 99)
    assert [check.status for check in checks.check_tables(home.path)] == ["UNKNOWN"]


def test_a_name_counts_only_at_the_top_of_its_module_and_a_phrase_only_whole(tmp_path):
    (tmp_path / "a.py").write_text("from b import moved\nkept_v2 = 1  # was kept\ndef f():\n    from b import hidden\n")
    assert Names("a", "moved kept hidden", "").missing(tmp_path) == ["a.kept", "a.hidden"]
    assert Names("b", "moved", "").missing(tmp_path) == ["the module b"]
    assert Phrases("*.py", ("def f", "import move"), "").missing(tmp_path) == ["`import move`"]


@pytest.mark.parametrize(
    ("version", "until", "status"),
    [("0.16.0", "", "OK"), ("0.19.2", "0.19", "FAILED"), ("0.20.0", "0.19", "OK"), ("0.0.0", "", "FAILED")],
)
def test_a_name_is_missed_only_in_a_hermes_that_should_have_it(monkeypatch, version, until, status):
    monkeypatch.setattr(checks, "CODE", [Names("hermes_logging", "_gone", "lines are lost", "0.19", until)])
    monkeypatch.setattr(checks, "hermes_version", lambda: version)
    (check,) = checks.check_code()
    assert (check.status, "hermes_logging._gone, so lines are lost" in check.detail) == (status, status == "FAILED")
