"""All SQL on the journal's file is in `journal/`, so that its format can change without a search."""

import ast
import re

from support.environments import ROOT

SOURCES = sorted(ROOT.glob("*/hermes_observability/**/*.py"))
#: These read Hermes's state.db, which is not our file.
STATE_DB = ("hermes",)
SQL = re.compile(
    r"\b(SELECT\b.+\bFROM|INSERT( OR \w+)? INTO|REPLACE INTO|DELETE FROM|UPDATE \w+ SET|PRAGMA|(ORDER|GROUP) BY)\b"
    r"|^\s*(SELECT|WHERE|JOIN) ",
    re.DOTALL,
)


def sql_in(source):
    """The lines with a statement or a clause in a string, a call of `execute`, or an import of sqlite3."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) if SQL.search(text):
                found.add(node.lineno)
            case ast.Attribute(attr="execute" | "executemany" | "executescript"):
                found.add(node.lineno)
            case ast.alias(name="sqlite3") | ast.ImportFrom(module="sqlite3"):
                found.add(node.lineno)
    return sorted(found)


def package(path):
    return path.parts[len(ROOT.parts) + 2]


def test_no_other_package_holds_sql():
    others = [path for path in SOURCES if package(path) not in ("journal", *STATE_DB)]
    found = {str(path.relative_to(ROOT)): sql_in(path.read_text()) for path in others}
    assert len(found) > 200
    assert {name: lines for name, lines in found.items() if lines} == {}


def test_the_readers_of_state_db_do_not_open_the_journal():
    readers = [path for path in SOURCES if package(path) in STATE_DB]
    assert readers and [path.name for path in readers if "journal.db" in path.read_text()] == []


def test_the_search_for_sql_finds_each_form():
    source = 'import sqlite3\nq = f"SELECT {a} FROM b"\nc.execute(q)\nw = "WHERE id = ?"\nt = "Select one from it"'
    assert sql_in(source) == [1, 2, 3, 4]
