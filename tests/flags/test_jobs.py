"""`hermes trace jobs`, and the flags that are learnt late, on every surface."""

import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hermes_observability.chat.slash import jobs_answer
from hermes_observability.config.profile import load_profile
from hermes_observability.health.watch.job import SCRIPT
from hermes_observability.health.watch.report import report
from hermes_observability.journal.database import Journal
from hermes_observability.journal.flags import unjudged_turns
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from hermes_observability.viewer.pages import page_at
from hermes_observability.worker.recording import late_flags
from support.commands import COMMAND, ago
from support.health_fixtures import _no_second_process  # noqa: F401
from support.hook_calls import Bench
from support.spans import make_span, sample_turn

HOUR = 3600


def iso(seconds_ago):
    return datetime.fromtimestamp(time.time() - seconds_ago, UTC).isoformat()


def set_jobs(home, *entries):
    usual = {"prompt": "Do it.", "next_run_at": iso(-HOUR)}
    jobs = [usual | {"id": entry["name"]} | entry if isinstance(entry, dict) else entry for entry in entries]
    (home.path / "cron").mkdir(exist_ok=True)
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}))


def run(home, job, hours_ago, *, code=0, answer="Backup completed successfully", seconds=1, settings=None):
    """One run through the real recorder."""
    bench = Bench(home.path, settings)
    home.configure(**settings or {})
    bench.now = ago(hours_ago * HOUR)
    session = f"cron_{job}_{datetime.fromtimestamp(bench.now / 1e9):%Y%m%d_%H%M%S}"
    turn, given = bench.turn(session, platform="cron").start("Back up."), {"command": "rsync -a /data nas:/b"}
    turn.request().reply(tools=[("1", "terminal", given)])
    bench.now += int(seconds * 1e9)
    turn.tool("1", "terminal", given, json.dumps({"output": "nas is full" * bool(code), "exit_code": code}))
    turn.answer(answer)
    bench.recorder.commit()
    bench.recorder.close()


def metrics():
    return subprocess.check_output([*COMMAND, "metrics"], text=True)


def states(home):
    return {job["name"]: job["state"] for job in home.run("jobs", "--json").json}


@pytest.fixture
def failing_backup(home):
    set_jobs(home, {"name": "backup", "origin": {"platform": "telegram", "chat_id": 7}}, {"name": "digest"})
    run(home, "backup", 20)
    for hours in 3, 2, 1:
        run(home, "backup", hours, code=23)
    run(home, "digest", 1)


@pytest.mark.usefixtures("failing_backup")
def test_a_backup_that_fails_and_says_all_is_well_shows_everywhere(home):
    ran = home.run("jobs", "--json")
    backup, digest = ran.json
    last = backup["runs"][-1]
    assert (ran.code, backup["state"], digest["state"], last["outcome"]) == (1, "failing", "ok", "ok")
    assert (backup["last_good_run"], backup["since"]) == (backup["runs"][0], backup["runs"][1]["start"])
    reason = "rsync failed with exit code 23, and nothing later made it good."
    assert "✓✗✗✗" in (line := home.run("jobs").out.splitlines()[1]) and reason in line
    assert [turn["flags"] for turn in home.run("list", "--flagged", "--json").json] == [["unresolved_failure"]] * 3
    assert home.run("list", "--flag", "loop", "--json").json == []
    assert len(home.run("search", "--flagged", "rsync", "--json").json) == 3
    explained = home.run("explain", last["turn"]).out
    assert f"See step {backup['step'][:8]}" in explained and "nas is full" in explained
    assert reason in home.run("show", last["turn"]).out
    assert backup["last_good_run"]["turn"][:8] in home.run("diff", last["turn"]).out
    assert f"/trace/{last['turn']}?span={backup['step']}" in page_at(home.path, "/jobs")[1]
    assert reason in page_at(home.path, "/")[1].partition('class="board"')[0]
    assert "Compare with the last good run" in page_at(home.path, f"/trace/{last['turn']}")[1]
    series = dict(line.rsplit(" ", 1) for line in metrics().splitlines() if 'job="backup"' in line)
    (flags,), (good,), (state,) = (
        [name for name in series if name.startswith(f"hermes_{start}")]
        for start in ("flags_total", "cron_last_success", "cron_state")
    )
    assert float(series[flags]) == 3 and 'state="failing"' in state
    assert float(series[good]) == pytest.approx(time.time() - 20 * HOUR, abs=600)


@pytest.mark.usefixtures("failing_backup")
def test_a_chat_sees_its_own_jobs_and_the_home_channel_all(home):
    def seen(chat):
        source = SimpleNamespace(platform=SimpleNamespace(value="telegram"), chat_id=chat)
        said = jobs_answer(load_profile(home.path, {"TELEGRAM_HOME_CHANNEL": "1"}), source)
        return [name for name in ("backup: failing", "digest: ok") if name in said]

    assert (seen("1"), seen("7"), seen("9")) == (["backup: failing", "digest: ok"], ["backup: failing"], [])


@pytest.mark.usefixtures("failing_backup")
def test_the_watch_speaks_once_each_way_and_a_run_by_hand_leaves_the_news(home):
    set_jobs(home, {"name": "backup"}, {"name": "watch", "script": SCRIPT, "no_agent": True})
    assert "FAILED cron job backup" in home.run("watch").out
    said = report(home.path)
    assert "rsync failed with exit code 23" in said and "Failing since" in said and said.count("`hermes ") == 1
    run(home, "backup", 0.5, code=12)
    assert report(home.path) == ""
    run(home, "backup", 0.1)
    assert report(home.path).splitlines()[1:] == ["- FIXED cron job backup (backup): Its last run went well."]
    assert report(home.path) == ""


def test_the_watch_tells_of_a_bad_run_of_a_job_that_is_gone(home):
    run(home, "once", 1, code=23)
    assert "SEEN 1 bad run of cron job once. rsync failed" in report(home.path)
    assert report(home.path) == ""


def test_each_state_and_one_damaged_job_hides_no_other(home):
    set_jobs(
        home,
        {"name": "new"},
        {"name": "paused", "state": "paused", "last_status": "error"},
        {"name": "done", "state": "completed", "enabled": False, "next_run_at": None, "last_status": "ok"},
        {"name": "late", "next_run_at": iso(HOUR)},
        {"name": "never", "next_run_at": None},
        {"name": "edited", "next_run_at": "tomorrow morning"},
        "not a job",
        {"name": "failed", "last_status": "error", "last_run_at": iso(60)},
        {"name": "unsent", "last_status": "ok", "last_delivery_error": "403"},
    )
    overdue = dict.fromkeys(["late", "never", "edited", "entry-7"], "overdue")
    failing = dict.fromkeys(["failed", "unsent"], "failing")
    assert states(home) == {"new": "new", "paused": "paused", "done": "ok", **overdue, **failing}
    assert page_at(home.path, "/jobs")[1].count('class="badge overdue"') == 4
    (home.path / "cron" / "jobs.json").write_text("{")
    ran = home.run("jobs")
    assert ran.code == 1 and "not a readable list" in ran.err


@pytest.mark.parametrize(
    ("expected", "problem"),
    [
        ({"must_succeed": "terminal", "answer_matches": "^Backup", "max_seconds": 60}, None),
        ({"must_succeed": "terminal, send_message"}, "send_message had to succeed, and was not called."),
        ({"answer_matches": r"\d+ files"}, "The answer does not match the job's pattern."),
        ({"max_seconds": 10}, "It took 30.1 s, and may take 10.0 s."),
    ],
)
def test_expectations_hold_without_content_too(home, expected, problem):
    set_jobs(home, {"name": "Nightly backup", "id": "a1"})
    run(home, "a1", 1, seconds=30, settings={"capture": "metadata", "jobs": {"nightly backup": expected}})
    (job,) = home.run("jobs", "--json").json
    assert (job["problem"], job["runs"][0]["flags"]) == (problem, ["expectation_missed"] * bool(problem))


def test_an_expectation_of_a_job_that_does_not_exist_gets_a_message(home):
    set_jobs(home, {"name": "backup"})
    home.configure(jobs={"bakcup": {"max_seconds": 5}})
    for said in home.run("jobs").err, home.run("status").out, report(home.path):
        assert "No cron job has this name" in " ".join(said.split())


@pytest.mark.parametrize(
    ("expected", "said"),
    [
        ({"max_second": 5}, "max_seconds"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"answer_matches": "done ("}, "not a regular expression"),
        ({"must_succeed": [{"terminal": 1}]}, "must_succeed"),
    ],
)
def test_jobs_tells_of_a_mistyped_expectation(home, expected, said):
    set_jobs(home, {"name": "backup"})
    home.configure(jobs={"backup": expected})
    assert said in home.run("jobs").err


def test_a_run_far_from_the_usual_is_pointed_out(home):
    set_jobs(home, {"name": "digest"})
    for hours in range(5, 0, -1):
        run(home, "digest", hours, seconds=300 if hours == 1 else 10)
    ran = home.run("jobs")
    assert ran.code == 0 and "Its last run took 5 min 0 s, against the usual 10.1 s." in ran.out


def test_an_answer_that_cron_did_not_deliver_is_flagged_and_sent_on(home, langfuse):
    set_jobs(home, {"name": "digest"})
    home.configure(langfuse.env())
    shared = {attr.SESSION_ID: "cron_digest_20260101_000000", attr.TURN_KIND: "cron", attr.CRON_JOB_ID: "digest"}
    home.record([make_span(kind=Kind.TURN, start_ns=ago(60), attributes=shared)])
    home.run("ship")
    set_jobs(home, {"name": "digest", "last_status": "ok", "last_run_at": iso(55), "last_delivery_error": "No chat"})
    assert states(home) == {"digest": "failing"}
    assert "not delivered by cron. Hermes got “No chat”." in home.run("explain").out
    home.run("ship")
    assert [score["body"]["name"] for score in langfuse.scores.values()] == ["undelivered"]


def test_an_answer_that_a_platform_refused_is_flagged_on_its_own_turn(home, monkeypatch):
    bench = Bench(home.path)
    for chat in "kim", "lee":
        monkeypatch.setattr("hermes_observability.agent.hooks.asker_key", lambda chat=chat: chat)
        bench.turn(chat, platform="telegram").start().answer()
    bench.recorder.commit()
    with closing(sqlite3.connect(home.path / "state.db", isolation_level=None)) as state:
        columns = "obligation_id, session_key, state, created_at, updated_at, last_error"
        state.execute(f"CREATE TABLE delivery_obligations ({columns})")
        for row in ("1", "kim", "failed"), ("2", "lee", "delivered"):
            state.execute(
                "INSERT INTO delivery_obligations VALUES (?, ?, ?, ?, ?, '403')", (*row, *[time.time() + 9] * 2)
            )
    assert "SEEN 1 undelivered answer. The answer was not delivered to telegram." in report(home.path)
    assert report(home.path) == ""
    assert {turn["session_id"]: turn["flags"] for turn in home.run("list", "--json").json} == {
        "kim": ["undelivered"],
        "lee": [],
    }


def test_turns_that_were_never_judged_get_their_flags_and_lose_them_with_a_purge(home):
    def old_turn(name, command):
        where = {"turn": name, "start_ns": ago(48 * HOUR)}
        own = {"attributes": {attr.TOOL_NAME: "terminal"}, "content": {"input": {"command": command}}}
        return [make_span(outcome=Outcome.ERROR, **own, **where), make_span(kind=Kind.TURN, **where)]

    home.record([span for number in range(150) for span in old_turn(number, "ls x" if number % 3 else "git push")])
    assert len(home.run("list", "--flagged", "--json", "-n", "0").json) == 50
    assert "hermes_flags_total" not in metrics()
    assert home.run("purge", "--older-than", "1d", "--yes").code == 0
    with Journal(home.data) as journal, journal.read() as connection:
        assert connection.execute("SELECT count(*) FROM flags").fetchone() == (0,)


def test_only_a_scheduled_watch_sends_the_heartbeat_and_its_failure_is_told(home):
    with Pings() as pings:
        home.configure(watch={"heartbeat_url": f"{pings.url}/ping/canary?status=up"})
        assert (home.run("watch", "--dry-run").out, pings.paths) == ("", [])
        assert (report(home.path), pings.paths) == ("", ["/ping/canary?status=up"])
        pings.status = 404
        said = report(home.path)
    assert "FAILED heartbeat" in said and "answered 404" in said and "canary" not in said


class Pings(ThreadingHTTPServer):
    """Stands in for Healthchecks."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(self.server.status)
            self.end_headers()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.paths, self.status, self.url = [], 200, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.mark.usefixtures("failing_backup")
def test_with_no_command_it_names_what_needs_attention_once(home):
    run(home, "gone", 2, code=23)
    run(home, "gone", 30, code=23)
    (other,) = home.run("list", "--flagged", "--since", "24h", "--session", _session_of(home, "gone"), "--json").json
    ran = home.run()
    assert (ran.code, ran.out.count("backup is failing: "), ran.out.count("unresolved_failure")) == (0, 1, 1)
    assert f"explain {other['id'][:8]}" in ran.out and "digest" not in ran.out


def _session_of(home, job):
    return next(turn["session_id"] for turn in home.run("list", "--json").json if job in turn["session_id"])


def test_with_no_command_it_leads_on_and_is_never_falsely_green(home):
    empty = home.run().out
    assert "trace import" in empty and "attention" not in empty
    run(home, "digest", 1)
    assert "2 model calls" in (out := home.run().out) and "Nothing needs attention." in out
    (home.data / "journal.db").write_bytes(b"not a database" * 1000)
    assert "cannot be read" in (out := home.run().out) and "Needs attention" in out


def test_flags_of_a_period_do_not_wait_for_all_earlier_turns_to_be_judged(home, monkeypatch):
    monkeypatch.setattr(late_flags, "BATCH", 1)
    for day in range(9, -1, -1):
        home.record(sample_turn(day, ago((day + 0.5) * 24 * HOUR)))
    home.run("list", "--flagged", "--since", "3d")
    with Journal(home.data) as journal:
        assert len(unjudged_turns(journal, TurnFilter())) == 7
