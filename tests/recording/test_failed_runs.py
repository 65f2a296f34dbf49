"""Cron runs that fail before any hook fires."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.viewer.pages import page_at
from hermes_observability.worker.recording.failed_runs import record_failed_runs_of
from support.drivers import TASK
from support.otlp_sink import OtlpSink
from support.replay import outline, recorded
from support.scenarios import SCENARIOS
from support.spans import sample_turn

NO_PROCESS = 2**22 + 1


def ran(home, id, status="failed", *, job="job1", ago=60, error="Script exited with code 3", pid=NO_PROCESS):
    (home.path / "cron").mkdir(exist_ok=True)
    end = datetime.now(UTC) - timedelta(seconds=ago)
    times = [moment.isoformat() for moment in (end - timedelta(seconds=2), end)]
    with closing(sqlite3.connect(home.path / "cron" / "executions.db")) as connection, connection:
        columns = "id, job_id, source, pid, status, claimed_at, started_at, finished_at, error"
        connection.execute(f"CREATE TABLE IF NOT EXISTS executions ({columns})")
        row = id, job, "builtin", pid, status, times[0], *times, error
        connection.execute("INSERT INTO executions VALUES (?,?,?,?,?,?,?,?,?)", row)


def metric(home, wanted):
    with Journal(home.data, read_only=True) as journal:
        return [total.value for total in take_snapshot(journal, "default").totals if total.metric is wanted]


def test_each_failure_is_recorded_once_and_a_purged_one_stays_gone(home):
    ran(home, "long ago", ago=3 * 86_400)
    ran(home, "fine", "completed", job="job2")
    ran(home, "failed", error="No key: DB_PASSWORD=q7ZkP2mVx9")
    ran(home, "died", "unknown", ago=30)
    ran(home, "its turn may still be queued", ago=0, pid=os.getpid())
    for _ in range(2):
        record_failed_runs_of(home.path)
    failed, died = recorded(home.path)
    assert (failed.outcome, failed.seconds, died.outcome) == ("error", 2, "incomplete")
    assert failed.content == {"error": "No key: DB_PASSWORD=[masked:password]"}
    assert metric(home, m.TURNS) == [1, 1]
    assert home.run("purge", "--session", failed.session_id, "--yes").code == 0
    record_failed_runs_of(home.path)
    assert recorded(home.path) == [died]


def test_a_later_success_ends_the_alert_and_the_watch_still_tells_of_the_failure(home):
    home.configure(capture="metadata")
    ran(home, "failed")
    record_failed_runs_of(home.path)
    assert metric(home, m.CRON_LAST_RUN) and not metric(home, m.CRON_LAST_SUCCESS)
    ran(home, "fine", "completed", ago=20)
    assert "SEEN 1 failed run of cron job job1" in home.run("watch").out
    assert "cron job" not in home.run("watch").out
    assert metric(home, m.CRON_LAST_RUN) == metric(home, m.CRON_LAST_SUCCESS)
    assert [span.content for span in recorded(home.path)] == [{}]


def test_it_goes_where_turns_go_and_not_to_a_destination_of_one_shell(home, sink, monkeypatch):
    home.configure(destinations={"usual": sink.settings()})
    home.record(sample_turn())
    ran(home, "failed")
    with OtlpSink() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        assert home.run("ship").code == 0
    assert ([span.attributes.get(attr.CRON_RUN_ID) for span in sink.spans].count("failed"), other.spans) == (1, [])


def test_nothing_is_recorded_while_the_plugin_is_disabled(home):
    (home.path / "config.yaml").write_text("{}")
    ran(home, "failed")
    record_failed_runs_of(home.path)
    assert not home.data.exists()


@pytest.mark.slow
def test_real_runs_show_in_the_list_and_the_viewer_and_one_with_a_turn_only_once():
    with SCENARIOS["provider_rejects_401"].sandbox() as box:
        (box.home / "scripts").mkdir(exist_ok=True)
        (box.home / "scripts" / "backup.py").write_text("raise SystemExit('The disk is not mounted')")
        box.run("cron", "create", "every 1h", "--no-agent", "--script", "backup.py", "--name", "backup")
        box.run("cron", "create", "every 1h", TASK, "--name", "asking")
        for job in json.loads((box.home / "cron" / "jobs.json").read_text())["jobs"][::-1]:
            box.run("cron", "run", job["id"])
        assert "backup" in box.hermes_trace("list").stdout
        asking, backup = (span for span in recorded(box.home) if span.kind == "turn")
        assert (asking.text(attr.ERROR_TYPE), outline([backup])) == (
            "auth",
            "invoke_agent hermes: cron error (cron_run_failed)\n",
        )
        assert "Script exited with code 1" in box.hermes_trace("show", backup.root_id).stdout
        assert "The disk is not mounted" in str(page_at(box.home, f"/trace/{backup.root_id}"))
