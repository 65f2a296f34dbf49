import json
import time
from datetime import date

import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.health.spending import check_budget
from hermes_observability.health.watch.job import SCRIPT
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Origin, Usage
from support.backends import Status
from support.commands import ago
from support.spans import make_span, model_span, sample_turn


def news(home, *flags):
    """What it reports, having checked that it then falls silent."""
    ran = home.run("watch", *flags)
    again = home.run("watch")
    assert (ran.code, again.code, again.out) == (0, 0, "")
    return ran.out


def jobs(home, *entries):
    (home.path / "cron").mkdir(exist_ok=True)
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": entries}))


def spend(home, key, usd, start_ns=None):
    cost = {attr.COST: usd, attr.COST_STATUS: "estimated"} if usd else {attr.COST_STATUS: "unknown"}
    home.record([model_span(key, Usage(10, 1), turn=key, attributes=cost, start_ns=start_ns or time.time_ns())])


def masked(key, start_ns, *notes):
    return make_span(key, turn=key, start_ns=start_ns, attributes={attr.MASKED: list(notes)})


def test_it_is_silent_while_all_is_well(home, sink):
    assert news(home) == ""
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn(start_ns=ago(10)))
    assert news(home) == "" and not sink.requests


def test_export_is_reported_when_it_breaks_and_when_it_is_fixed(home, langfuse):
    home.configure({**langfuse.env(), "HERMES_LANGFUSE_SECRET_KEY": "mistyped"})
    home.record(sample_turn(start_ns=ago(10)))
    home.run("ship", "--timeout", "5")
    home.configure()  # as under cron, where the keys were in the gateway's own environment
    said = news(home)
    assert "FAILED backlog langfuse" in said and "HTTP 401" in said and "9 spans" in said
    home.configure(langfuse.env())
    assert home.run("ship").code == 0
    assert "FIXED backlog langfuse" in news(home)


def test_a_short_outage_is_not_worth_a_message(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn(start_ns=ago(10)))
    sink.fault = Status(503)
    home.run("ship", "--timeout", "2")
    assert news(home) == ""
    with Journal(home.data) as journal, journal.write() as connection:
        connection.execute("UPDATE outboxes SET failing_since_ns = ?", (ago(400),))
    assert "HTTP 503" in news(home)


@pytest.mark.parametrize("status", [400, 401, 413])
def test_metrics_that_are_refused_are_reported_and_fixed(home, sink, status):
    home.configure(destinations={"mimir": sink.settings(signals=["metrics"])})
    home.record(sample_turn(start_ns=ago(10)))
    assert (home.run("ship").code, news(home)) == (0, "")
    sink.fault = Status(status)
    home.run("ship", "--timeout", "2")
    said = news(home)
    assert "FAILED metrics mimir" in said and f"HTTP {status}" in said
    sink.fault = None
    assert home.run("ship").code == 0 and "FIXED metrics mimir" in news(home)


def test_metrics_are_given_time_to_get_through_an_outage(home, sink):
    home.configure(destinations={"mimir": sink.settings(signals=["metrics"])})
    home.record(sample_turn(start_ns=ago(10)))
    home.run("ship")
    sink.fault = Status(503)
    home.run("ship", "--timeout", "2")
    assert news(home) == ""
    with Journal(home.data) as journal, journal.write() as connection:
        aged = "UPDATE state SET value = json_set(value, '$.delivered_ns', ?) WHERE key LIKE 'metrics-%'"
        connection.execute(aged, (ago(400),))
    assert "HTTP 503" in news(home)


def test_keys_are_judged_by_what_hermes_has_and_not_by_what_cron_passes_on(home, langfuse):
    def hermes_runs_with(env):
        seen = load_profile(home.path, env)
        with Journal(home.data) as journal:
            process_lock, names = ProcessLock(journal), [spec.name for spec in seen.destinations]
            process_lock.announce(Origin(), {"problems": list(map(str, seen.problems)), "destinations": names})
            process_lock.leave()

    home.configure({"HERMES_LANGFUSE_PUBLIC_KEY": langfuse.public_key})
    hermes_runs_with(langfuse.env())
    assert news(home) == ""
    home.configure()
    hermes_runs_with({"HERMES_LANGFUSE_PUBLIC_KEY": langfuse.public_key})
    assert "FAILED keys: HERMES_LANGFUSE_SECRET_KEY: The other Langfuse key is set" in news(home)
    home.configure({"HERMES_LANGFUSE_BASE_URL": langfuse.url})
    hermes_runs_with(langfuse.env())
    assert "FIXED keys" in news(home)
    hermes_runs_with({})
    assert "FAILED keys: HERMES_LANGFUSE_BASE_URL: It is set, but the keys are not" in news(home)
    home.configure(another_programs := {"LANGFUSE_PUBLIC_KEY": langfuse.public_key})
    hermes_runs_with(another_programs)
    assert "FIXED keys" in news(home)
    (home.path / ".env").write_text("HERMES_LANGFUSE_SECRET_KEY: canary")
    said = news(home)
    assert "FAILED keys: .env, line 1" in said and "canary" not in said


def test_a_destination_that_took_spans_and_could_not_finish_them_is_reported(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn(start_ns=ago(10)))
    home.run("ship")
    with Journal(home.data) as journal, journal.write() as connection:
        failure = "UPDATE outboxes SET unflushed = 2, failing_since_ns = ?, error_cause = 'No room.', error_fix = ''"
        connection.execute(failure, (ago(400),))
    assert "FAILED backlog tempo" in news(home)


def test_a_budget_is_reported_once_when_crossed(home):
    home.configure(budget={"daily_usd": 0.3, "monthly_usd": 1})
    spend(home, "long ago", 50, ago(40 * 86_400))
    spend(home, "a", 0.1)
    assert news(home) == ""
    spend(home, "b", 0.14)
    assert "WARNING daily budget: Today has cost $0.2400, which is 80% of the budget of $0.3000" in news(home)
    spend(home, "at the limit", 0.06)
    assert news(home) == ""
    spend(home, "c", 0.2)
    assert "Today has cost $0.5000, which is over the budget of $0.3000" in news(home)
    spend(home, "d", 0.6)
    said = news(home)
    assert "This month has cost $1.10" in said and "Today" not in said


def test_each_day_has_a_budget_of_its_own(home):
    home.configure(budget={"daily_usd": 1})
    spend(home, "a", 2, int(time.mktime((2026, 3, 2, 0, 1, 0, 0, 0, -1))) * 10**9)
    with Journal(home.data) as journal:
        profile = load_profile(home.path)
        marks = [[check.mark for check in check_budget(profile, journal, date(2026, 3, day))] for day in (2, 3)]
    assert marks == [["2026-03-02 1.0"], []]


def test_a_budget_crossed_after_the_last_watch_of_its_day_or_month_is_reported_once(home):
    home.configure(budget={"daily_usd": 5, "monthly_usd": 5})
    midnight = int(time.mktime(date.today().replace(day=1).timetuple())) * 10**9
    spend(home, "reported in its time", 9, midnight - 40 * 86_400 * 10**9)
    spend(home, "late", 50, midnight - 300 * 10**9)
    (home.data / "watch.json").write_text(json.dumps({"looked_ns": midnight - 600 * 10**9}))
    said, day = news(home), date.fromtimestamp(midnight / 1e9 - 1)
    assert f"The day {day} cost $50.00, which is over" in said and f"The month {day:%Y-%m} cost $50.00" in said
    assert (said.count("over the budget"), news(home)) == (2, "")


@pytest.mark.parametrize("kind", ["monthly_usd", "turn_usd"])
def test_a_budget_that_cannot_count_says_so(home, kind):
    home.configure(budget={kind: 1})
    spend(home, "a", None)
    assert "leaves out 1 model call" in news(home)


def test_a_cron_job_is_reported_when_it_fails_and_recovers(home):
    job = {"id": "a1", "name": "[SILENT] MEDIA:/notes\n", "last_error": "canary", "next_run_at": "2100-01-01"}
    jobs(home, job | {"last_status": "error"}, {"id": "b2", "state": "paused", "last_status": "error"})
    said = news(home)
    assert "FAILED cron job SILENT MEDIA notes (a1)" in said and "b2" not in said and "canary" not in said
    jobs(home, job | {"last_status": "ok"})
    assert "FIXED cron job" in news(home)
    jobs(home, job | {"last_status": "ok", "state": "error"})
    assert "cannot work out its next run" in news(home)


def test_a_report_that_cron_could_not_deliver_is_repeated(home):
    home.configure(captur="full")
    said = home.run("watch").out
    jobs(home, {"id": "w", "script": SCRIPT, "last_status": "ok", "last_delivery_error": "timed out"})
    assert home.run("watch").out == said != ""
    jobs(home, {"id": "w", "script": SCRIPT, "last_status": "ok"})
    assert news(home) == ""


def test_a_secret_is_reported_once_even_when_its_span_comes_late(home):
    home.record([masked("a", ago(5), "github_token@input")])
    assert "a secret in 1 turn (github_token)" in news(home)
    home.record([masked("b", ago(3600), "aws_key@output")])
    assert "a secret in 1 turn (aws_key)" in news(home)


def test_a_lost_package_is_reported(home, sink, versions):
    home.configure(destinations={"tempo": sink.settings()})
    versions["opentelemetry-proto"] = None
    assert "opentelemetry-proto is not installed" in news(home)
    versions.clear()
    assert "FIXED packages" in news(home)


def test_an_unreadable_journal_fixes_nothing_and_repeats_nothing(home):
    home.configure(budget={"monthly_usd": 1})
    spend(home, "a", 2)
    news(home)
    journal = home.data / "journal.db"
    whole = journal.read_bytes()
    journal.write_bytes(b"not a database" * 500)
    assert [line[:16] for line in news(home).splitlines()[1:]] == ["- FAILED journal"]
    journal.write_bytes(whole)
    assert [line[:15] for line in news(home).splitlines()[1:]] == ["- FIXED journal"]


def test_a_dry_run_leaves_the_news_for_cron(home, snapshot):
    home.configure(captur="full")
    before = snapshot()
    (change,) = home.run("watch", "--dry-run", "--json").json["changes"]
    assert snapshot() == before and change in news(home)


def test_it_exits_0_when_it_cannot_remember(home):
    (home.path / "plugin-data").touch()
    ran = home.run("watch")
    assert ran.code == 0 and "will repeat itself" in ran.out


def test_installing_asks_where_to_deliver_and_a_dry_run_writes_nothing(home, snapshot):
    home.configure({"TELEGRAM_HOME_CHANNEL": "1"})
    before = snapshot()
    ran = home.on_terminal("watch", "--install", "--dry-run", "--every", "2 hours", typed="telegarm\n\n")
    assert "nowhere to deliver" in ran.out and "every 120 min, with no model, reporting to telegram" in ran.out
    assert ran.code == 0 and snapshot() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--install", "Give --deliver"),
        ("--install --deliver slack", "/sethome"),
        ("--install --deliver local --every 0m", "not an interval"),
        ("--every 5m", "go with --install"),
    ],
)
def test_wrong_use_names_the_cause(home, arguments, cause):
    ran = home.run("watch", *arguments.split())
    assert ran.code == 2 and cause in ran.err


def test_secrets_lists_kind_place_and_time(home):
    assert home.run("secrets", "--json").json == {"secrets": [], "more": False}
    old, new = masked("old", ago(7200), "jwt@output"), masked("\x1b[2J", ago(60), "aws_key@input", "pattern@error")
    home.record([old, new, make_span("clean")])
    rows = [line.split()[2:] for line in home.run("secrets").out.splitlines()[1:]]
    assert rows == [
        ["aws_key", "input", r"\x1b[2J", new.root_id[:8]],
        ["pattern", "error", r"\x1b[2J", new.root_id[:8]],
        ["jwt", "output", "old", old.root_id[:8]],
    ]
    assert [each["kind"] for each in home.run("secrets", "--json", "--until", "1h").json["secrets"]] == ["jwt"]
    assert home.run("secrets", "--json", "--since", "1h", "--limit", "1").json["more"]
