"""Where the time goes, and which tools are slow or failing."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana.panels import (
    COUNT,
    SECONDS,
    SHARE,
    Column,
    Panel,
    bars,
    board,
    grid,
    lines,
    ranking,
    traces,
)
from hermes_observability.grafana.queries import FAILED, RANGE, STEP
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m

_OK = 'outcome="ok"'
_THIS_TOOL = f"span.{attr.TOOL_NAME} = `{{}}`"


def build() -> Dashboard:
    rows: dict[str, list[Panel]] = {
        "Where the time goes": _phases(),
        "Models": _models(),
        "Tools": _tools(),
        "Waiting": _waits(),
        "Traces in Tempo": [
            traces("Slow turns", "Turns of over a minute.", 'name = "invoke_agent hermes" && duration > 1m'),
            traces("Failed steps", "Turns, model calls and tools that failed.", "status = error"),
        ],
    }
    return board("latency", "Latency and tools", "Where the time goes, and which tools are slow or failing.", rows)


def _phases() -> list[Panel]:
    ranks = {"median": STEP.quantile(0.5, m.TURN_DURATION), "p95": STEP.quantile(0.95, m.TURN_DURATION)}
    return [
        ranking(
            "Time by phase",
            "The phases add up to the turns' length. `other` is Hermes's own work.",
            SECONDS,
            RANGE.total(m.PHASE_TIME, m.PHASE),
            m.PHASE,
        ),
        bars(
            "Phases over time",
            "A turn's time counts when it ends.",
            SECONDS,
            STEP.total(m.PHASE_TIME, m.PHASE),
            m.PHASE,
        ),
        lines("Turn time", "Estimated from histogram buckets.", SECONDS, ranks),
    ]


def _models() -> list[Panel]:
    slow = {"{{model}}": STEP.quantile(0.95, m.MODEL_DURATION, m.MODEL, where=_OK)}
    return [
        lines("Model call time, p95", "Of calls that succeeded; estimated from histogram buckets.", SECONDS, slow),
        grid(
            "Model calls",
            "Each attempt counts. The times are of those that succeeded.",
            Column("Calls", COUNT, RANGE.total(m.MODEL_CALLS, m.MODEL)),
            Column("Failed", SHARE, RANGE.share(m.MODEL_CALLS, m.MODEL, where=FAILED)),
            Column("Retries", COUNT, RANGE.total(m.RETRIES, m.MODEL)),
            Column("Mean time", SECONDS, RANGE.mean(m.MODEL_DURATION, m.MODEL, where=_OK)),
        ),
    ]


def _tools() -> list[Panel]:
    return [
        ranking(
            "Slowest tools",
            "The mean time of a call. Click a bar for its traces.",
            SECONDS,
            RANGE.mean(m.TOOL_DURATION, m.TOOL),
            m.TOOL,
            spans=_THIS_TOOL,
        ),
        ranking(
            "Most failing tools",
            "Errors and time-outs. Click a bar for its traces.",
            COUNT,
            RANGE.total(m.TOOL_CALLS, m.TOOL, where=FAILED),
            m.TOOL,
            spans=f"{_THIS_TOOL} && status = error",
        ),
        grid(
            "All tools",
            "The p95 is estimated from histogram buckets.",
            Column("Total time", SECONDS, RANGE.total(m.TOOL_DURATION, m.TOOL, part="_sum")),
            Column("Calls", COUNT, RANGE.total(m.TOOL_CALLS, m.TOOL)),
            Column("Failed", SHARE, RANGE.share(m.TOOL_CALLS, m.TOOL, where=FAILED)),
            Column("p95", SECONDS, RANGE.quantile(0.95, m.TOOL_DURATION, m.TOOL)),
        ),
    ]


def _waits() -> list[Panel]:
    return [
        bars("Retries", "Waits after a failed attempt, by reason.", COUNT, STEP.total(m.RETRIES, m.REASON), m.REASON),
        grid(
            "Approvals",
            "How requests for approval ended, and how long the agent waited.",
            Column("Requests", COUNT, RANGE.total(m.APPROVALS, m.OUTCOME)),
            Column("Mean wait", SECONDS, RANGE.mean(m.APPROVAL_DURATION, m.OUTCOME)),
        ),
        ranking(
            "Subagent time", "The mean, by role.", SECONDS, RANGE.mean(m.SUBAGENT_DURATION, m.SUBAGENT), m.SUBAGENT
        ),
    ]
