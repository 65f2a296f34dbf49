import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from support.commands import ago
from support.spans import MODEL, TURN_COST, TURN_TOKENS, hex_id, make_span, sample_turn

SAMPLE, CRON, RUNNING = (hex_id((name, "root")) for name in ("sample", "cron", "running"))


@pytest.fixture
def filled(home):
    nightly = {attr.SESSION_ID: "nightly", attr.PLATFORM: "cron", attr.TURN_KIND: "cron", attr.CRON_JOB_NAME: "Backup"}
    chat = {attr.SESSION_ID: "chat", attr.PLATFORM: "telegram", attr.USER_ID: "u1", attr.CONVERSATION: "c1"}
    failed = {"outcome": Outcome.TIMEOUT, "attributes": nightly, "content": {"input": "Check the ÉTÉ archive"}}
    running = {"end_ns": None, "outcome": None, "attributes": chat}
    home.record([make_span(kind=Kind.TURN, turn="cron", start_ns=ago(3 * 86_400), **failed)])
    home.record(sample_turn("sample", ago(7200)))
    process = home.record([make_span(kind=Kind.TURN, turn="running", start_ns=ago(60), **running)])
    yield home
    process.leave()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [RUNNING, SAMPLE, CRON]),
        ("--since 1h", [RUNNING]),
        ("--since 1d --until 1h", [SAMPLE]),
        ("--session nightly", [CRON]),
        ("--outcome failed", [CRON]),
        ("--outcome OK", [SAMPLE]),
        ("--outcome running", [RUNNING]),
        ("--kind cron", [CRON]),
        ("--platform telegram", [RUNNING]),
        ("--tool terminal", [SAMPLE]),
        (f"--model {MODEL}", [SAMPLE]),
        ("--text été", [CRON]),
        ("--text %", []),
        ("--text \udcff", []),
        ("--user u1", [RUNNING]),
        ("--cron-job Backup", [CRON]),
        ("--conversation c1", [RUNNING]),
        ("--platform cron --outcome ok", []),
        ("-n 2", [RUNNING, SAMPLE]),
        ("--limit 0", [RUNNING, SAMPLE, CRON]),
    ],
    ids=ascii,
)
def test_filters(filled, options, expected):
    assert [turn["id"] for turn in filled.run("list", "--json", *options.split()).json] == expected


def test_a_row_has_the_sums_and_leaves_the_unknown_blank(filled):
    _, running, sample, cron = (re.split(r"  +", line) for line in filled.run("list").out.splitlines())
    assert sample[2:] == ["ok 1✗", "7.0 s", "2,500", "$0.0530+", "List the files: ファイル 🦀"]
    assert running[2:] == ["running", "–", "–", "–"]
    assert cron[2:] == ["timeout", "1.0 s", "–", "–", "[Backup] Check the ÉTÉ archive"]
    turn = filled.run("list", "--json").json[1]
    assert (turn["tokens"], turn["cost_usd"], turn["seconds"]) == (TURN_TOKENS, pytest.approx(TURN_COST), 7)


def test_says_when_the_limit_hides_turns(filled):
    assert "raise --limit" in filled.run("list", "-n", "2").err
    assert filled.run("list", "-n", "3").err == ""


def test_without_a_journal_it_gives_a_hint_and_makes_nothing(home):
    ran = home.run("list", "--json")
    assert (ran.code, ran.json, home.data.exists()) == (0, [], False)
    assert "enable the plugin" in ran.err


@pytest.mark.parametrize(
    "options", ["-n -1", "-n " + "9" * 30, "--outcome fine", "--since soon", "--since 1h --until 2h"]
)
def test_wrong_use_names_the_option(filled, options):
    ran = filled.run("list", *options.split())
    assert (ran.code, ran.out) == (2, "")
    assert options.split()[0] in ran.err.splitlines()[-1]


def test_on_a_terminal_rows_fit_and_a_prompt_stays_text(home):
    home.record([make_span(kind=Kind.TURN, content={"input": "\x1b[2J[red]" + "日本語" * 40})])
    shown = home.on_terminal("list").out
    plain = re.sub(r"\x1b\[[\d;]*m", "", shown)
    assert shown != plain
    assert "\x1b" not in plain
    assert "\\x1b[2J[red]日本" in plain
    assert 78 <= max(map(cell_len, plain.splitlines())) <= 80


@pytest.mark.parametrize("command", ["list", "show"])
def test_imports_nothing_heavy(filled, command):
    program = f"import sys; from hermes_observability.cli.main import main; main([{command!r}]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert f"hermes_observability.cli.commands.{command}" in modules
    assert not {"pydantic", "yaml", "httpx", "opentelemetry", "rich.console"} & set(modules)
