import json
import os
import stat
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hermes_state import SessionDB

from hermes_observability.cli.commands import export as command
from hermes_observability.cli.main import main
from hermes_observability.demo.home import plugin_settings
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Origin
from support.spans import START_NS, TURN_TOKENS, make_span, sample_turn
from support.trajectories import atif_tokens, atof_tokens, read_atif, read_atof, said, valid_atif

DAY = 86_400 * 10**9


@pytest.fixture
def home():
    """Three turns a day apart, from 21 September 2026, in the sessions a, b and a."""
    home = Path(os.environ["HERMES_HOME"])
    with Journal(data_directory(home)) as journal:
        for day, session in enumerate("aba"):
            spans = sample_turn(f"turn-{day}", START_NS + day * DAY)
            Writer(journal).record([replace(s, attributes={**s.attributes, attr.SESSION_ID: session}) for s in spans])
    return home


@pytest.fixture
def export(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(["export", *line.split()]), *capsys.readouterr())


def test_a_session_is_printed_as_one_trajectory(home, export):
    code, out, _ = export("--format atif --session last")
    document = valid_atif(out)
    assert (code, document["session_id"], len(said(document, "user"))) == (0, "a", 2)
    assert atif_tokens(document) == 2 * TURN_TOKENS


def test_a_session_is_found_under_the_id_that_compression_gave_it(home, export):
    with closing(SessionDB(home / "state.db")) as sessions:
        sessions.create_session("a", "cli")
        sessions.end_session("a", "compression")
        sessions.create_session("renamed", "cli", parent_session_id="a")
    assert atif_tokens(valid_atif(export("--format atif --session renamed")[1])) == 2 * TURN_TOKENS


def test_a_file_that_is_taken_for_a_folder_is_explained(home, export):
    Path("run.txt").write_text("mine")
    code, _, message = export("--format atif -o run.txt --force")
    assert (code, "ends in .json" in message, Path("run.txt").read_text()) == (2, True, "mine")


def test_a_folder_gets_a_file_for_each_session_and_never_loses_a_turn(home, export, monkeypatch):
    monkeypatch.setattr(command, "_SPANS_AT_ONCE", 1)
    report = json.loads(export("--format atif -o runs --json")[1])
    assert report == {"format": "atif", "turns": 3, "files": ["runs/hermes-atif-a.json", "runs/hermes-atif-b.json"]}
    before = Path("runs/hermes-atif-a.json").read_bytes()
    assert export("--format atif -o runs last --capture metadata")[1] == "Wrote 1 turn to runs/hermes-atif-a.json\n"
    assert Path("runs/hermes-atif-a.json").read_bytes() == before
    assert [atif_tokens(read_atif(Path(file))) for file in report["files"]] == [2 * TURN_TOKENS, TURN_TOKENS]


def test_a_time_range_goes_to_a_private_file_that_only_force_replaces(home, export):
    path = Path("events.jsonl")
    assert export("--format atof --since 2026-09-22T00:00Z -o events.jsonl")[0] == 0
    assert export("--format atof -o events.jsonl")[::2] == (2, "events.jsonl exists. Add --force to replace it.\n")
    assert (atof_tokens(read_atof(path)), stat.S_IMODE(path.stat().st_mode)) == (2 * TURN_TOKENS, 0o600)
    export("--format atof --until 2026-09-22T00:00Z -o events.jsonl --force")
    assert atof_tokens(read_atof(path)) == TURN_TOKENS


def test_otlp_json_needs_no_relay_and_the_others_name_it(home, export, monkeypatch):
    monkeypatch.setattr("hermes_observability.relay.runner.find_spec", lambda name: None)
    requests = [json.loads(line) for line in export("--format otlp-json --session a")[1].splitlines()]
    spans = requests[0]["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert (len(requests), {span["spanId"] for span in spans}) == (2, {span.span_id for span in sample_turn("turn-0")})
    code, _, error = export("--format atof -o events.jsonl")
    assert (code, "nemo-relay is not installed" in error, sys.executable in error) == (1, True, True)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("format", ["atif", "atof", "otlp-json"])
def test_metadata_capture_leaves_out_content_recorded_before(home, export, format):
    assert "notes.txt" in export(f"--format {format} last")[1]
    assert "notes.txt" not in export(f"--format {format} last --capture metadata")[1]
    (home / "config.yaml").write_text(yaml.safe_dump(plugin_settings({"capture": "metadata"})))
    code, out, _ = export(f"--format {format} last --capture full")
    assert (code, "sample-model" in out, "notes.txt" in out) == (0, True, False)


def test_a_running_turn_is_left_out_until_its_process_dies(home, export):
    with Journal(data_directory(home)) as journal:
        process = ProcessLock(journal)
        process.announce(Origin(), {})
        Writer(journal, process.id).record([make_span(kind=Kind.TURN, end_ns=None, outcome=None)])
        code, out, error = export("--format otlp-json")
    assert (code, len(out.splitlines()), error) == (0, 3, "Left out, since still running: 1 turn.\n")
    process.leave()
    assert export("--format otlp-json")[1].count("\n") == 4


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("--format atif -o all.json", 2, "holds one session"),
        ("--format atif --session nobody -o runs", 1, "No finished turn matches"),
        ("--format atof -o .", 2, "is not a file"),
        ("--format atof -o new/", 2, "is not a file"),
        ("--format atof --since 1h --until 2h", 2, "must be earlier"),
        ("--format atof last --session a", 2, "either a turn"),
        ("--format atof --json", 2, "--output"),
    ],
)
def test_what_cannot_be_done_is_explained_and_writes_nothing(home, export, line, code, words):
    result = export(line)
    assert (result[0], result[1], words in result[2], list(Path().iterdir())) == (code, "", True, [])


def test_a_home_without_a_journal_stays_without(export):
    assert export("--format atif")[0] == 1
    assert not data_directory(Path(os.environ["HERMES_HOME"])).exists()
