"""Each check is made to fail. `loaded` fails in test_real_hermes.py."""

import json
import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from hermes_observability._util.version import VERSION
from hermes_observability.health import installation
from hermes_observability.health.watch import job
from hermes_observability.hermes import inspection
from hermes_observability.journal.database import Journal
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.processes import ProcessLock
from support.backends import Html, Partial, Redirect, Status
from support.certificates import Certificates
from support.commands import ago
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import GrpcSink, OtlpSink
from support.spans import sample_turn


def verdicts(home, *flags):
    ran = home.run("doctor", "--json", *flags)
    found = {}
    for check in ran.json["checks"]:
        found.setdefault(check["name"], []).append(f"{check['status']} {check['detail']} {check['fix']}")
    assert ran.code == any(check["status"] == "FAILED" for check in ran.json["checks"])
    assert all(check["fix"] for check in ran.json["checks"] if check["status"] == "FAILED")
    return {name: "\n".join(lines) for name, lines in found.items()}


def assert_says(verdict, status, *words):
    assert verdict.startswith(status) and all(word in verdict for word in words), verdict


def hermes_answered(home, seconds_ago, source="cli", finish_reason="stop", calls=1):
    """As a Hermes without a ledger stores it. test_real_hermes.py has the ledger."""
    with closing(sqlite3.connect(home.path / "state.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS sessions (id, source, api_call_count)")
        database.execute("CREATE TABLE IF NOT EXISTS messages (id, session_id, role, timestamp, finish_reason)")
        database.execute("INSERT INTO sessions VALUES (?, ?, ?)", (source, source, calls))
        row = source, time.time() - seconds_ago, finish_reason
        database.execute("INSERT INTO messages VALUES (1, ?, 'assistant', ?, ?)", row)


def sql(home, statement, *parameters):
    with Journal(home.data) as journal, journal.write() as connection:
        connection.execute(statement, parameters)


def test_a_working_home_passes_every_check(home, langfuse):
    home.configure(langfuse.env())
    home.record(sample_turn(start_ns=ago(10)))
    assert home.run("ship").code == 0
    found = verdicts(home, "--send-test")
    assert [verdict for verdict in found.values() if not verdict.startswith("OK")] == []
    assert 'the project "Sample project"' in found["destination langfuse"]
    assert_says(found["test trace langfuse"], "OK", langfuse.link(langfuse.spans[-1].trace_id), "read back")


def test_a_new_home_is_unknown_rather_than_green(home):
    found = verdicts(home)
    assert_says(found["last hook"], "UNKNOWN", "No hook")
    assert_says(found["journal"], "UNKNOWN")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("plugins: {enabled: []}", "not enabled"),
        ("plugins: {enabled: [hermes-observability], disabled: [hermes-observability]}", "not enabled"),
        ("plugins: {enabled: hermes-observability}", "not a list"),
        ("plugins:\n\tenabled: []", "cannot be read"),
    ],
)
def test_enabled_fails(home, config, cause):
    (home.path / "config.yaml").write_text(config)
    assert_says(verdicts(home)["plugin"], "FAILED", cause)


def test_a_key_that_is_there_twice_fails_the_settings_and_leaves_the_plugin_enabled(home):
    (home.path / "config.yaml").write_text("plugins: {enabled: [hermes-observability]}\n" * 2)
    found = verdicts(home)
    assert_says(found["plugin"], "OK")
    assert_says(found["settings"], "FAILED", "lines 1 and 2")


def test_safe_mode_fails(home):
    home.configure({"HERMES_SAFE_MODE": "True"})
    assert_says(verdicts(home)["plugin"], "FAILED", "HERMES_SAFE_MODE")


def test_hermes_fails_when_old_or_short_of_a_hook(home, monkeypatch):
    monkeypatch.setattr(inspection, "offered_hooks", lambda: installation.NEEDED_HOOKS - {"post_tool_call"})
    assert_says(verdicts(home)["hermes"], "FAILED", "post_tool_call")
    monkeypatch.setattr(inspection, "hermes_version", lambda: "0.15.2")
    assert_says(verdicts(home)["hermes"], "FAILED", "0.15.2 is older")


@pytest.mark.parametrize(("version", "cause"), [(None, "is not installed"), ("2.0.1", "below 2"), ("1.9", "1.39")])
def test_a_package_lost_or_replaced_is_named(home, sink, versions, version, cause):
    versions["opentelemetry-proto"] = version
    assert_says(verdicts(home)["packages"], "OK")  # nothing needs it yet
    home.configure(sink.env())
    assert_says(verdicts(home)["packages"], "FAILED", "opentelemetry-proto", cause, "install")


def test_a_package_that_does_not_import_fails(home, sink, monkeypatch):
    home.configure(sink.env())
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.trace.v1.trace_pb2", None)
    assert_says(verdicts(home, "--read-only")["packages"], "FAILED", "cannot be imported")


def test_a_mistyped_setting_fails(home):
    home.configure(captur="metadata")
    assert_says(verdicts(home)["settings"], "FAILED", "Did you mean `capture`")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("HERMES_LANGFUSE_PUBLIC_KEY=pk", "HERMES_LANGFUSE_SECRET_KEY"),
        ("HERMES_LANGFUSE_BASE_URL=http://127.0.0.1:9", "the keys are not"),
        ("A=1\n\nHERMES_LANGFUSE_SECRET_KEY: canary", "line 3"),
        ('HERMES_LANGFUSE_SECRET_KEY="canary', "close any quote"),
        ("\ufeffHERMES_LANGFUSE_SECRET_KEY=canary\nHERMES_LANGFUSE_PUBLIC_KEY=pk\n", "byte order mark"),
        ("hermes_langfuse_secret_key=canary", "Did you mean HERMES_LANGFUSE_SECRET_KEY"),
        ("HERMES_LANGFUSE_HOST=http://127.0.0.1:9", "Did you mean HERMES_LANGFUSE_BASE_URL"),
    ],
)
def test_half_set_keys_fail(home, lines, cause):
    (home.path / ".env").write_text(lines)
    assert_says(verdicts(home, "--read-only")["keys"], "FAILED", cause)
    assert "canary" not in home.run("doctor", "--read-only").out


def test_a_named_variable_that_is_not_set_fails(home, sink):
    home.configure(destinations={"tempo": sink.settings(headers_env="TEMPO_HEADERS")})
    assert_says(verdicts(home)["keys"], "FAILED", "TEMPO_HEADERS is not set")
    assert not sink.requests


@pytest.mark.parametrize("path", ["", "/", "/api/public/otel", "/api/public/otel/v1/traces"])
def test_variables_as_people_type_them_work(home, langfuse, path):
    lines = [
        "# Langfuse",
        f"export HERMES_LANGFUSE_PUBLIC_KEY = '{langfuse.public_key}'",
        f'HERMES_LANGFUSE_SECRET_KEY=" {langfuse.secret_key} " # production',
        f"HERMES_LANGFUSE_BASE_URL={langfuse.url}{path} ",
    ]
    (home.path / ".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    found = verdicts(home)
    assert found["keys"].startswith("OK") and found["destination langfuse"].startswith("OK")


def test_it_claims_nothing_of_the_public_key_and_links_to_the_list_of_turns(home, langfuse):
    home.configure({**langfuse.env(), "HERMES_LANGFUSE_PUBLIC_KEY": "mistyped"})
    link = f"{langfuse.url}/project/project-1/traces?filter=isRootObservation%3Bboolean%3B%3B%3D%3Btrue"
    assert_says(verdicts(home)["destination langfuse"], "OK", "does not check the public key", link)
    assert link in home.run("doctor").out


def test_a_placeholder_key_fails_and_a_working_key_needs_no_prefix(home, langfuse):
    home.configure({**langfuse.env(), "HERMES_LANGFUSE_SECRET_KEY": "your-key-here"})
    assert_says(verdicts(home)["destination langfuse"], "FAILED", "HTTP 401", langfuse.url)
    langfuse.public_key, langfuse.secret_key = "filled-in", "by-a-proxy"
    home.configure(langfuse.env())
    assert_says(verdicts(home)["destination langfuse"], "OK")


@pytest.mark.parametrize(
    ("fault", "cause"), [(Status(404), "404"), (Status(503), "503"), (Redirect(), "302"), (Html(), "a web page")]
)
def test_a_destination_fails_with_its_status(home, sink, fault, cause):
    home.configure(sink.env())
    sink.fault = fault
    assert_says(verdicts(home)["destination otlp"], "FAILED", cause, sink.url)


@pytest.mark.parametrize("kind", [OtlpSink, GrpcSink])
def test_a_destination_that_is_down_fails_with_its_address(home, kind):
    with kind() as backend:
        home.configure(destinations={"tempo": backend.settings()})
        assert_says(verdicts(home)["destination tempo"], "OK")
        backend.refuse()
        assert_says(verdicts(home)["destination tempo"], "FAILED", backend.url.partition("//")[2])


def test_metrics_are_tried_apart_from_traces(home, sink):
    home.configure(destinations={"both": sink.settings(signals=["traces", "metrics"])})
    sink.script(Partial(0), Status(404))
    assert_says(verdicts(home)["destination both"], "FAILED", "/v1/metrics", "404")


def test_metrics_fail_where_an_empty_push_passes_and_the_real_one_did_not(home, sink):
    home.configure(destinations={"mimir": sink.settings(signals=["metrics"])})
    home.record(sample_turn(start_ns=ago(10)))
    assert_says(verdicts(home)["metrics mimir"], "UNKNOWN", "No push")
    sink.fault = Status(413)
    home.run("ship", "--timeout", "2")
    sink.fault = None
    found = verdicts(home)
    assert_says(found["destination mimir"], "OK")
    assert_says(found["metrics mimir"], "FAILED", "413")
    home.run("ship")
    assert_says(verdicts(home)["metrics mimir"], "OK")


def test_a_private_ca_fails_until_it_is_named(home, tmp_path):
    with LangfuseStandIn(tls=(certificates := Certificates(tmp_path))) as backend:
        home.configure(backend.keys(), destinations={"own": backend.settings()})
        assert_says(verdicts(home)["destination own"], "FAILED", "certificate")
        home.configure(backend.keys(), destinations={"own": backend.settings(certificate=str(certificates.authority))})
        assert_says(verdicts(home)["destination own"], "OK")


def test_a_backend_that_refuses_empty_requests_is_unknown(home, sink):
    home.configure(destinations={"strict": sink.settings()})
    sink.script(Status(400))
    found = verdicts(home, "--send-test")
    assert_says(found["destination strict"], "UNKNOWN", "400")
    assert_says(found["test trace strict"], "UNKNOWN", sink.spans[0].trace_id, "cannot be read back")


def test_a_test_trace_that_never_shows_fails(home, langfuse):
    home.configure(langfuse.env())
    langfuse.ingestion_delay = 3600
    assert_says(verdicts(home, "--send-test", "--wait", "0")["test trace langfuse"], "FAILED", "not there")


def test_a_test_trace_that_is_dropped_in_part_fails(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    sink.script(Partial(0), Partial(1))
    assert_says(verdicts(home, "--send-test")["test trace tempo"], "FAILED", "dropped 1")


def on_disk(folder):
    return {
        "audit": {"type": "file", "path": str(folder / "audit.jsonl")},
        "atif": {"type": "relay", "atif": {"directory": str(folder / "atif")}},
        "atof": {"type": "relay", "atof": {"directory": str(folder / "atof")}},
    }


def test_files_are_read_back(home, tmp_path):
    home.configure(destinations=on_disk(tmp_path))
    found = verdicts(home, "--send-test")
    for name in on_disk(tmp_path):
        assert_says(found[f"test trace {name}"], "OK", "read back")


def test_files_that_cannot_be_written_fail(home, tmp_path):
    (tmp_path / "taken").touch()
    home.configure(destinations=on_disk(tmp_path / "taken"))
    found = verdicts(home)
    for name in on_disk(tmp_path):
        assert_says(found[f"destination {name}"], "FAILED", "cannot be written")


def test_a_test_trace_never_overwrites_events(home, tmp_path):
    (events := tmp_path / "hermes-atof.jsonl").write_text("{}\n")
    home.configure(destinations={"atof": {"type": "relay", "atof": {"directory": str(tmp_path), "mode": "overwrite"}}})
    assert_says(verdicts(home, "--send-test")["test trace atof"], "UNKNOWN", "overwrite")
    assert events.read_text() == "{}\n"


def test_a_second_tracer_fails(home, langfuse, sink):
    home.configure(langfuse.env() | sink.env())
    enabled = ["hermes-observability", "observability/langfuse", "hermes_otel"]
    (home.path / "config.yaml").write_text(json.dumps({"plugins": {"enabled": enabled}}))
    found = verdicts(home)
    assert_says(found["other tracers"], "FAILED", "disable observability/langfuse", "UNKNOWN The plugin hermes_otel")
    assert_says(found["settings"], "OK")


def test_a_corrupt_journal_fails_and_is_left_alone(home):
    home.data.mkdir(parents=True, mode=0o700)
    (home.data / "journal.db").write_bytes(b"not a database" * 500)
    assert_says(verdicts(home)["journal"], "FAILED", "corrupt")
    assert [path.name for path in home.data.iterdir()] == ["journal.db"]


def test_a_journal_that_is_too_new_shared_or_out_of_room_fails(home, monkeypatch):
    home.record(sample_turn())
    sql(home, "UPDATE format SET needs = 99")
    assert_says(verdicts(home)["journal"], "FAILED", "newer")
    home.data.chmod(0o755)
    (home.data / "journal.db").chmod(0o644)
    assert_says(verdicts(home)["journal"], "FAILED", "Other users")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_000_000))
    assert_says(verdicts(home)["journal"], "FAILED", "1 MB left")


def test_a_journal_that_cannot_be_made_fails(home):
    (home.path / "plugin-data").touch()
    assert_says(verdicts(home)["journal"], "FAILED", "cannot be written")


def test_a_backlog_fails_when_old_refused_or_stranded(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn(start_ns=ago(3600)))
    assert_says(verdicts(home)["backlog tempo"], "FAILED", "9 spans", "nothing is sending")
    sink.fault = Status(401)
    home.run("ship", "--timeout", "5")
    assert_says(verdicts(home)["backlog tempo"], "FAILED", "HTTP 401")
    home.configure()
    assert_says(verdicts(home)["backlog tempo"], "FAILED", "no longer a destination")


def test_a_loss_fails_for_a_day(home):
    with Journal(home.data) as journal, journal.write() as connection:
        count_loss(connection, JOURNAL, "events_dropped", 7)
    assert_says(verdicts(home)["losses"], "FAILED", "queue in memory was full, 7 in all")
    sql(home, "UPDATE losses SET last_ns = ?", ago(90_000))
    assert_says(verdicts(home)["losses"], "OK")


def test_the_last_hook_fails_once_hermes_answers_without_one(home):
    home.record(sample_turn(start_ns=ago(3600)))
    sql(home, "UPDATE processes SET seen_ns = ?, details = ?", ago(3593), '{"hermes_version": "0.18.2"}')
    hermes_answered(home, 3594)
    hermes_answered(home, 60, "telegram", finish_reason=None)  # mirrored from cron
    hermes_answered(home, 60, "slack", calls=0)  # copied by /branch
    assert_says(verdicts(home)["last hook"], "OK")
    hermes_answered(home, 60, "tui")
    assert_says(verdicts(home)["last hook"], "FAILED", "silent", "on tui", "from 0.18.2 to")


def test_a_surface_without_turns_is_named_while_another_is_traced(home):
    home.record([*sample_turn("old", ago(3600)), *sample_turn("new", ago(10))])
    hermes_answered(home, 1800, "tui")
    hermes_answered(home, 4, "cli")
    assert_says(verdicts(home)["last hook"], "UNKNOWN", "on tui")


@pytest.mark.parametrize(
    ("details", "cause"),
    [({"version": "0.0.1"}, "version 0.0.1"), ({"version": VERSION, "destinations": []}, "does not send to otlp")],
)
def test_a_running_process_that_is_out_of_date_fails(home, sink, details, cause):
    home.configure(sink.env())
    with Journal(home.data) as journal:
        process_lock = ProcessLock(journal)
        process_lock.announce(sample_turn()[0].origin, details)
    assert_says(verdicts(home)["running"], "FAILED", cause, str(os.getpid()))
    process_lock.leave()
    assert "running" not in verdicts(home)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ({"next_run_at": "2026-01-01T00:00:00+00:00"}, "only while the gateway"),
        ({"last_delivery_error": "no such chat"}, "did not reach"),
        ({"last_status": "error"}, "last run failed"),
    ],
)
def test_a_watch_that_does_not_work_fails(home, stored, cause):
    for folder in ("cron", "scripts"):
        (home.path / folder).mkdir()
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": [{"id": "1", "script": job.SCRIPT} | stored]}))
    assert_says(verdicts(home)["watch"], "FAILED", "is gone")
    job.script_path(home.path).touch()
    assert_says(verdicts(home)["watch"], "FAILED", cause)


def test_read_only_writes_and_sends_nothing(home, langfuse, snapshot):
    home.configure(langfuse.env(), destinations=on_disk(home.path / "out"))
    home.record(sample_turn(start_ns=ago(10)))
    hermes_answered(home, 5)
    with closing(sqlite3.connect(home.path / "state.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    before = snapshot()
    found = verdicts(home, "--read-only")
    assert snapshot() == before and not langfuse.requests
    assert found["loaded"].startswith("UNKNOWN") and found["destination langfuse"].startswith("UNKNOWN")
    assert home.run("doctor", "--read-only", "--send-test").code == 2


def test_a_backends_text_cannot_steer_the_terminal(home, langfuse):
    langfuse.project = "\x1b[2J\nOK       forged"
    home.configure(langfuse.env())
    assert r"\x1b[2J\nOK       forged" in home.run("doctor").out
