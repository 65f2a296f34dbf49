"""What the agents cost, how much they do, and what is failing."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana.panels import (
    AGE,
    COUNT,
    DOLLARS,
    SECONDS,
    SHARE,
    Column,
    Panel,
    bars,
    board,
    figure,
    grid,
    ranking,
    unpriced_calls,
)
from hermes_observability.grafana.queries import EVER, FAILED, FAILED_RUN, RANGE, STEP
from hermes_observability.model import metrics as m


def build() -> Dashboard:
    rows = {"In this time range": _figures(), "Over time": _trends(), "What is failing": _failures()}
    rows |= {"What keeps failing": _recurring(), "Cron": [_cron()]}
    return board("overview", "Overview", "What the agents cost, how much they do, and what is failing.", rows)


def _figures() -> list[Panel]:
    return [
        figure("Cost", "Billed and estimated. Calls without a price add nothing.", DOLLARS, RANGE.cost()),
        unpriced_calls(),
        figure("Turns", "Turns that ended, whatever their outcome.", COUNT, RANGE.count(m.TURNS)),
        figure(
            "Failed turns",
            "The share that ended in an error or a time-out, or whose process died.",
            SHARE,
            RANGE.share(m.TURNS, where=FAILED),
            alarm=0.1,
        ),
        figure("Turn time, p95", "Estimated from histogram buckets.", SECONDS, RANGE.quantile(0.95, m.TURN_DURATION)),
        figure("Tokens", "Prompt and reply tokens, cached ones included.", COUNT, RANGE.total(m.TOKENS)),
    ]


def _trends() -> list[Panel]:
    return [
        bars(
            "Turns by outcome", "Turns that ended in each interval.", COUNT, STEP.total(m.TURNS, m.OUTCOME), m.OUTCOME
        ),
        bars("Cost over time", "The cost in each interval, by model.", DOLLARS, STEP.cost(m.MODEL), m.MODEL),
        ranking("Turns by platform", "Where turns came from.", COUNT, RANGE.total(m.TURNS, m.PLATFORM), m.PLATFORM),
    ]


def _failures() -> list[Panel]:
    return [
        ranking(
            "Failed model calls",
            "Attempts that failed, by reason. A retry may have saved the turn.",
            COUNT,
            RANGE.total(m.MODEL_CALLS, m.REASON, where=FAILED),
            m.REASON,
        ),
        ranking(
            "Failed tool calls",
            "Errors and time-outs, by tool.",
            COUNT,
            RANGE.total(m.TOOL_CALLS, m.TOOL, where=FAILED),
            m.TOOL,
        ),
        ranking("Subagents", "Those that ended, by outcome.", COUNT, RANGE.total(m.SUBAGENTS, m.OUTCOME), m.OUTCOME),
    ]


def _recurring() -> list[Panel]:
    on_each = RANGE.total(m.TOOL_CALLS, m.JOURNAL, m.TOOL, where=FAILED)
    recurring = f"({RANGE.total(m.TOOL_CALLS, m.TOOL, where=FAILED)}) > 1"
    return [
        grid(
            "Recurring errors",
            "Tools that failed more than once. On a host, `hermes trace errors` groups them by their message.",
            Column("Failures", COUNT, recurring),
            Column("Of its calls", SHARE, f"({recurring}) / {RANGE.total(m.TOOL_CALLS, m.TOOL)}"),
            Column("Hermes homes", COUNT, f"count by (tool) ({on_each} > 0) and ({recurring})"),
        ),
        bars(
            "Failed cron runs",
            "Runs that failed in each interval, by job.",
            COUNT,
            STEP.total(m.TURNS, m.CRON_JOB, where=FAILED_RUN),
            m.CRON_JOB,
        ),
    ]


def _cron() -> Panel:
    job, is_job = (m.JOURNAL, m.CRON_JOB), 'cron_job!=""'
    runs = RANGE.total(m.TURNS, *job, where=is_job)
    return grid(
        "Cron jobs",
        "Counts and cost are for this time range. A job that runs a script without the agent is not seen.",
        Column("Last success, ago", AGE, EVER.named(f"time() - {EVER.peak(m.CRON_LAST_SUCCESS, *job)}")),
        Column("Last run, ago", AGE, EVER.named(f"time() - {EVER.peak(m.CRON_LAST_RUN, *job)}")),
        Column("Runs", COUNT, EVER.named(runs)),
        Column("Failed", COUNT, EVER.named(f"{RANGE.total(m.TURNS, *job, where=f'{is_job}, {FAILED}')} or 0 * {runs}")),
        Column("Mean time", SECONDS, EVER.named(f"{RANGE.total(m.PHASE_TIME, *job, where=is_job)} / ({runs} > 0)")),
        Column("Cost", DOLLARS, EVER.named(RANGE.cost(*job, where=is_job))),
    )
