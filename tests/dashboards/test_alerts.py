"""Each alert firing and staying quiet, under `promtool test rules`. Samples are ten minutes apart."""

import subprocess

import pytest
import yaml

from hermes_observability.grafana.files import stack_directory
from support.environments import program

RULES = stack_directory() / "alerts.yaml"
ALERTS = {
    rule["alert"]: rule for g in yaml.safe_load(RULES.read_text())["groups"] for rule in g["rules"] if "alert" in rule
}
WHERE = {"host": "desk", "profile": "default", "journal": "j"}
JOB, TEMPO = {"cron_job": "digest"}, {"destination": "tempo", "outbox": "1"}


def series(name, values, **labels):
    pairs = ",".join(f'{key}="{value}"' for key, value in (WHERE | labels).items())
    return {"series": f"hermes_{name}{{{pairs}}}", "values": values}


def job(reports, due=None, **by_state):
    """A host that makes so many reports. Each state has the values that READ_AT had while the job was in it."""
    states = [series("cron_state_timestamp_seconds", values, state=name, **JOB) for name, values in by_state.items()]
    next_run = [series("cron_next_run_timestamp_seconds", due, **JOB)] if due else []
    return [*states, *next_run, *heartbeat(f"0+600x{reports - 1}")]


def flags(flag, values):
    return [series("flags_total", values, flag=flag, platform="telegram")]


def turns(**by_outcome):
    return [series("turns_total", values, outcome=outcome) for outcome, values in by_outcome.items()]


def tool_calls(**by_outcome):
    return [series("tool_calls_total", values, tool="browser", outcome=name) for name, values in by_outcome.items()]


def prompts(fixed, **by_type):
    tokens = [series("tokens_total", f"_ {count:.0f}", type=name) for name, count in by_type.items()]
    return [series("prompt_fixed_tokens_total", f"_ {fixed:.0f}"), *tokens]


def heartbeat(values):
    return [series("metrics_timestamp_seconds", values)]


# The alert, when, the series, and the labels and summary if it fires.
CASES = {
    "two short runs pass the budget": (
        "DailyBudgetExceeded",
        "5h",
        [series("cost_usd_total", "_ 12", model="a"), series("cost_usd_total", "_x9 9", model="b")],
        ({}, "The agents spent $21.00 in 24 hours."),
    ),
    "yesterday's spending does not count": (
        "DailyBudgetExceeded",
        "25h",
        [series("cost_usd_total", "500 _x100 519", model="a")],
        None,
    ),
    "repricing took the cost back": (
        "DailyBudgetExceeded",
        "5h",
        [series("cost_usd_total", "_ 60", model="a"), series("cost_lowered_usd_total", "_x9 58", model="a")],
        None,
    ),
    "a repricing hides no other model's cost": (
        "DailyBudgetExceeded",
        "5h",
        [series("cost_usd_total", "_ 21", model="b"), series("cost_lowered_usd_total", "_x9 58", model="a")],
        ({}, "The agents spent $21.00 in 24 hours."),
    ),
    "an old journal's first report": (
        "DailyBudgetExceeded",
        "5h",
        [series("cost_usd_total", "500 501", model="a"), series("journal_start_timestamp_seconds", "-999999+0x1")],
        None,
    ),
    "many turns fail": (
        "TurnsFailing",
        "1h",
        turns(ok="50 _x4 52", error="_x5 2", incomplete="_x5 1"),
        (WHERE, "3 turns failed in 30 minutes on desk (default)."),
    ),
    "a small share fails": ("TurnsFailing", "1h", turns(ok="0+10x6", error="0+1x6"), None),
    "turns are cancelled": ("TurnsFailing", "1h", turns(cancelled="_x5 9", error="_x5 2"), None),
    "retries pile up": (
        "RetryStorm",
        "55m",
        [series("retries_total", "5 _x4 25", model="a")],
        (WHERE | {"model": "a"}, "Calls to a were retried 20 times in 10 minutes on desk (default)."),
    ),
    "retries trickle": ("RetryStorm", "55m", [series("retries_total", "100+19x6", model="a")], None),
    "a first secret": (
        "SecretSeen",
        "1h",
        [series("secrets_masked_total", "_ _ 1", secret_kind="jwt")],
        (WHERE | {"secret_kind": "jwt"}, "A secret (jwt) passed through the agent on desk (default)."),
    ),
    "an old secret": ("SecretSeen", "2h", [series("secrets_masked_total", "1+0x12", secret_kind="jwt")], None),
    "a model has no price": (
        "CallsUnpriced",
        "5h",
        [series("unpriced_calls_total", "_ 4 _ 10", model="a")],
        (WHERE | {"model": "a"}, "10 calls to a had no price in 24 hours on desk (default)."),
    ),
    "a model was given a price": (
        "CallsUnpriced",
        "25h",
        [series("unpriced_calls_total", "50+0x150", model="a")],
        None,
    ),
    "prompts are mostly overhead": (
        "PromptOverheadHigh",
        "5h",
        prompts(fixed=8e6, input=1e6, cache_read=9e6, output=5e6),
        (WHERE, "The system prompt and tool schemas were 80% of all prompts on desk (default)."),
    ),
    "prompts are mostly conversation": ("PromptOverheadHigh", "5h", prompts(fixed=8e6, input=20e6), None),
    "a few short turns": ("PromptOverheadHigh", "5h", prompts(fixed=9e4, input=1e5), None),
    "a tool keeps failing": (
        "ErrorsRecurring",
        "1h",
        tool_calls(ok="_ _ 3", error="_ _ 6", timeout="_ _ 4"),
        (WHERE | {"tool": "browser"}, "The tool browser failed 10 times in an hour on desk (default)."),
    ),
    "a busy tool fails now and then": ("ErrorsRecurring", "1h", tool_calls(ok="_ _ 90", error="_ _ 12"), None),
    "a job fails now and then": (
        "CronRunsFailing",
        "5h",
        [series("turns_total", "_ 1 2 3", turn_kind="cron", outcome=outcome, **JOB) for outcome in ("ok", "error")],
        (WHERE | JOB, "Cron job digest on desk (default) failed 3 times in 24 hours."),
    ),
    "a job failed twice": (
        "CronRunsFailing",
        "5h",
        [series("turns_total", "_ 1 2", turn_kind="cron", outcome="error", **JOB), *turns(error="_ 9")],
        None,
    ),
    "a job starts failing": (
        "CronJobFailing",
        "1h",
        job(3, ok="0", failing="_ 600 1200"),
        (WHERE | JOB, "Cron job digest on desk (default) is failing."),
    ),
    "a job recovers": ("CronJobFailing", "1h", job(3, failing="0 600", ok="_ _ 1200"), None),
    "a failing job is removed": ("CronJobFailing", "1h", job(3, failing="0 600"), None),
    "a host says that a job is overdue": (
        "CronJobSilent",
        "1h",
        job(2, ok="0", overdue="_ 600"),
        (WHERE | JOB, "Cron job digest on desk (default) is overdue."),
    ),
    "the gateway stops before a job is due": (
        "CronJobSilent",
        "2h",
        job(2, "3600 3600", ok="0 600"),
        (WHERE | JOB, "Cron job digest on desk (default) is overdue."),
    ),
    "a daily job is not due": ("CronJobSilent", "3h", job(2, "86400 86400", ok="0 600"), None),
    "a job is paused": ("CronJobSilent", "3h", job(2, "3600", ok="0", paused="_ 600"), None),
    "a job had its last run": ("CronJobSilent", "3h", job(13, "600", ok="0+600x12"), None),
    "a host was retired long ago": ("CronJobSilent", "76h", job(2, "3600 3600", ok="0 600"), None),
    "an answer is not delivered": (
        "AnswerUndelivered",
        "30m",
        flags("undelivered", "_ 1"),
        (WHERE | {"platform": "telegram"}, "Answers not delivered on telegram in an hour on desk (default): 1."),
    ),
    "an answer was not delivered long ago": ("AnswerUndelivered", "2h", flags("undelivered", "1+0x12"), None),
    "another model answers": (
        "FallbackAnswered",
        "30m",
        flags("fallback", "_ 2"),
        (WHERE | {"flag": "fallback"}, "Turns that a fallback model answered in an hour on desk (default): 2."),
    ),
    "another flag is no fallback": ("FallbackAnswered", "30m", flags("loop", "_ 2"), None),
    "turns keep looping": (
        "TurnsFlagged",
        "30m",
        flags("loop", "_ 1 3"),
        (WHERE | {"flag": "loop"}, "3 turns were flagged loop in an hour on desk (default)."),
    ),
    "flags are few or have their own alert": (
        "TurnsFlagged",
        "30m",
        flags("loop", "_ 2") + flags("fallback", "_ 9"),
        None,
    ),
    "spans wait": (
        "ExportStalled",
        "30m",
        [series("export_lag_seconds", "0 600 1200", **TEMPO)],
        (WHERE | TEMPO, "Spans for tempo have waited 20m 0s on desk (default)."),
    ),
    "the backlog is sent": ("ExportStalled", "30m", [series("export_lag_seconds", "600 1200 0", **TEMPO)], None),
    "spans are refused": (
        "SpansLost",
        "30m",
        [series("losses_total", "_ 4", loss="rejected", **TEMPO)],
        (
            WHERE | {"destination": "tempo", "loss": "rejected"},
            "4 spans, hook calls or pieces of content were dropped on desk (default).",
        ),
    ),
    "the disk is full": (
        "SpansLost",
        "30m",
        [series("pending_losses", "0 7")],
        (WHERE, "7 spans, hook calls or pieces of content were dropped on desk (default)."),
    ),
    "an old loss": (
        "SpansLost",
        "2h",
        [series("losses_total", "4+0x12", loss="rejected", **TEMPO), series("pending_losses", "0+0x12")],
        None,
    ),
    "a steady host stops": (
        "MetricsSilent",
        "8h",
        heartbeat("0+600x42"),
        (WHERE, "desk (default) reported for six hours on end, and has stopped."),
    ),
    "a steady host goes on": ("MetricsSilent", "8h", heartbeat("0+600x48"), None),
    "a laptop is closed": ("MetricsSilent", "8h", heartbeat("0+600x12"), None),
}


@pytest.mark.parametrize("case", CASES)
def test_an_alert_fires_only_when_it_should(case, tmp_path):
    name, when, given, fires = CASES[case]
    rule, expected = ALERTS[f"Hermes{name}"], []
    if fires:
        notes = {"summary": fires[1], "description": rule["annotations"]["description"]}
        expected = [{"exp_labels": fires[0] | rule["labels"], "exp_annotations": notes}]
    test = {
        "interval": "10m",
        "input_series": given
        if name in ("MetricsSilent", "CronJobFailing", "CronJobSilent")
        else given + heartbeat("0+600x460"),
        "alert_rule_test": [{"eval_time": when, "alertname": rule["alert"], "exp_alerts": expected}],
    }
    every = "1h" if when.endswith("h") else "5m"
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [test]})
    )
    done = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_shown_firing_and_quiet():
    covered = {(f"Hermes{name}", bool(fires)) for name, _, _, fires in CASES.values()}
    assert covered == {(name, fires) for name in ALERTS for fires in (True, False)}
