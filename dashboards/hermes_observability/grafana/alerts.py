"""The Prometheus alert rules."""

from __future__ import annotations

from hermes_observability.grafana.queries import DAY, FAILED, LOOKBACK, PROMPT, RUN, STALLED_SECONDS, Window
from hermes_observability.model import metrics as m

DAILY_BUDGET_USD = 20
FAILED_TURNS, FAILED_SHARE = 3, 0.25  # both, in 30 minutes
STORM_RETRIES = 20  # in 10 minutes
UNPRICED_CALLS = 10  # in 24 hours
FIXED_TOKENS, FIXED_SHARE = 5_000_000, 0.75  # both, in 24 hours
TOOL_FAILURES, TOOL_FAILED_SHARE = 10, 0.5  # both, in an hour
FAILED_CRON_RUNS = 3  # in 24 hours
FLAGGED_TURNS = 3  # with one flag, in an hour
FORGOTTEN_DAYS = 3  # a host that was retired looks the same as one that is down

_BUDGET = "hermes:daily_budget:usd"
_WHERE = "{{ $labels.host }} ({{ $labels.profile }})"
_JOB = f"Cron job {{{{ $labels.cron_job }}}} on {_WHERE}"

Rule = dict[str, object]


def rules() -> dict[str, object]:
    budget: Rule = {"record": _BUDGET, "expr": f"vector({DAILY_BUDGET_USD})"}
    agent = [budget, *_agent(), *_flags(), *_waste()]
    groups = {"hermes-agent": agent, "hermes-cron": _cron(), "hermes-telemetry": _telemetry()}
    return {"groups": [{"name": name, "interval": "1m", "rules": some} for name, some in groups.items()]}


def _last(length: str) -> Window:
    return Window(length, int(length[:-1]) * {"m": 60, "h": 3600, "d": DAY}[length[-1]], LOOKBACK, scope="")


def _alert(name: str, query: str, summary: str, action: str, severity: str = "warning") -> Rule:
    notes = {"summary": summary, "description": action}
    return {"alert": f"Hermes{name}", "expr": query, "labels": {"severity": severity}, "annotations": notes}


def _agent() -> list[Rule]:
    turns, retries, secrets = _last("30m"), _last("10m"), _last("1h")
    failed = turns.total(m.TURNS, m.JOURNAL, where=FAILED)
    # What repricing takes off may be weeks old, so it must not hide the spending of another model or host.
    spent = f"sum({_last('1d').cost(m.JOURNAL, m.MODEL)} > 0)"
    return [
        _alert(
            "DailyBudgetExceeded",
            f"{spent} > on () {_BUDGET}",
            'The agents spent ${{ printf "%.2f" $value }} in 24 hours.',
            "Find the model, job or host on the Cost dashboard, then run `hermes trace costs` there. "
            f"The budget is the rule {_BUDGET}.",
        ),
        _alert(
            "TurnsFailing",
            turns.named(
                f"{failed} >= {FAILED_TURNS} and {failed} > {FAILED_SHARE} * {turns.total(m.TURNS, m.JOURNAL)}"
            ),
            f"{{{{ $value }}}} turns failed in 30 minutes on {_WHERE}.",
            "Run `hermes trace list` there, then `hermes trace explain` on a failed turn.",
            "critical",
        ),
        _alert(
            "RetryStorm",
            retries.named(f"{retries.total(m.RETRIES, m.JOURNAL, m.MODEL)} >= {STORM_RETRIES}"),
            f"Calls to {{{{ $labels.model }}}} were retried {{{{ $value }}}} times in 10 minutes on {_WHERE}.",
            "See the reason on the Latency and tools dashboard. Check the provider's status and your quota, "
            "or give Hermes a fallback model.",
        ),
        _alert(
            "SecretSeen",
            secrets.named(f"{secrets.total(m.SECRETS_MASKED, m.JOURNAL, m.SECRET_KIND)} > 0"),
            f"A secret ({{{{ $labels.secret_kind }}}}) passed through the agent on {_WHERE}.",
            "It is masked in traces, but the model's provider may have had it. "
            "Run `hermes trace secrets` there to see where, and rotate it.",
        ),
    ]


def _flags() -> list[Rule]:
    hour = _last("1h")

    def raised(flags: str, least: int, by: m.Label) -> str:
        return hour.named(f"{hour.total(m.FLAGS, m.JOURNAL, by, where=flags)} >= {least}")

    action = "Find them with `hermes trace list --flagged` there, and see why with `hermes trace explain`."
    return [
        _alert(
            "AnswerUndelivered",
            raised('flag="undelivered"', 1, m.PLATFORM),
            f"Answers not delivered on {{{{ $labels.platform }}}} in an hour on {_WHERE}: {{{{ $value }}}}.",
            action,
        ),
        _alert(
            "FallbackAnswered",
            raised('flag="fallback"', 1, m.FLAG),
            f"Turns that a fallback model answered in an hour on {_WHERE}: {{{{ $value }}}}.",
            f"The chosen model is failing, and the other may cost more or do worse. {action}",
            "info",
        ),
        _alert(
            "TurnsFlagged",
            raised('flag!~"undelivered|fallback"', FLAGGED_TURNS, m.FLAG),
            f"{{{{ $value }}}} turns were flagged {{{{ $labels.flag }}}} in an hour on {_WHERE}.",
            action,
        ),
    ]


def _waste() -> list[Rule]:
    hour, day, tool = _last("1h"), _last("1d"), (m.JOURNAL, m.TOOL)
    failed, calls = hour.total(m.TOOL_CALLS, *tool, where=FAILED), hour.total(m.TOOL_CALLS, *tool)
    fixed, prompts = day.total(m.FIXED_TOKENS, m.JOURNAL), day.total(m.TOKENS, m.JOURNAL, where=PROMPT)
    return [
        _alert(
            "CallsUnpriced",
            day.named(f"{day.total(m.UNPRICED_CALLS, m.JOURNAL, m.MODEL)} >= {UNPRICED_CALLS}"),
            f"{{{{ $value }}}} calls to {{{{ $labels.model }}}} had no price in 24 hours on {_WHERE}.",
            "Every total and the budget leave them out. Give the model a price in the `prices` setting there.",
        ),
        _alert(
            "PromptOverheadHigh",
            day.named(f"({fixed} >= {FIXED_TOKENS}) / {prompts} > {FIXED_SHARE}"),
            f"The system prompt and tool schemas were {{{{ humanizePercentage $value }}}} of all prompts on {_WHERE}.",
            "Run `hermes trace context` there to see which toolsets to turn off, and what that saves.",
            "info",
        ),
        _alert(
            "ErrorsRecurring",
            hour.named(f"{failed} >= {TOOL_FAILURES} and {failed} > {TOOL_FAILED_SHARE} * {calls}"),
            f"The tool {{{{ $labels.tool }}}} failed {{{{ $value }}}} times in an hour on {_WHERE}.",
            "Run `hermes trace errors --since 1h` there for the message, what it wasted and an example.",
        ),
    ]


def _cron() -> list[Rule]:
    ever, lately, day = _last(LOOKBACK), _last(f"{FORGOTTEN_DAYS}d"), _last("1d")
    failed = day.total(m.TURNS, m.JOURNAL, m.CRON_JOB, where=f"{RUN}, {FAILED}")
    return [
        _alert(
            "CronJobFailing",
            lately.named(lately.jobs("failing")),
            f"{_JOB} is failing.",
            "Its last run failed, left a failure unresolved, missed an expectation or was not delivered. "
            "Run `hermes trace jobs` there to see which.",
        ),
        _alert(
            "CronRunsFailing",
            day.named(f"{failed} >= {FAILED_CRON_RUNS}"),
            f"{_JOB} failed {{{{ $value }}}} times in 24 hours.",
            "Its last run may have succeeded. Run `hermes trace errors --since 1d` there to see what the others share.",
        ),
        _alert(
            "CronJobSilent",
            ever.named(f"{lately.jobs('overdue')} or {ever.missed_runs()} < {lately.seconds}"),
            f"{_JOB} is overdue.",
            "Run `hermes trace jobs` and `hermes cron status` there: jobs run only while the gateway does.",
        ),
    ]


def _telemetry() -> list[Rule]:
    hour = _last("1h")
    lost = hour.named(f"{hour.total(m.LOSSES, m.JOURNAL, m.DESTINATION, m.LOSS)} > 0")
    return [
        _alert(
            "ExportStalled",
            f"{hour.latest(m.LAG)} > {STALLED_SECONDS}",
            f"Spans for {{{{ $labels.destination }}}} have waited {{{{ humanizeDuration $value }}}} on {_WHERE}.",
            "They are safe in the journal until retention ends. Run `hermes trace doctor` there, fix what it "
            "names, then `hermes trace ship`.",
        ),
        _alert(
            "SpansLost",
            f"{lost} or {hour.latest(m.PENDING_LOSSES)} > 0",
            f"{{{{ $value }}}} spans, hook calls or pieces of content were dropped on {_WHERE}.",
            "Run `hermes trace status` there for the reason. Check the disk's free space and the `retention` setting.",
        ),
        _alert(
            "MetricsSilent",
            _last("1d").gone_silent(),
            f"{_WHERE} reported for six hours on end, and has stopped.",
            "No other alert can speak for it now. If Hermes should be running there, run `hermes trace doctor`.",
            "info",
        ),
    ]
