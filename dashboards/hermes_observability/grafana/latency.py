"""Where does the time go, and which models and tools are slow or failing?"""

from __future__ import annotations

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana import shared
from hermes_observability.grafana.board import board
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, bars, grid, lines, tile, traces
from hermes_observability.grafana.queries import FAILED, RANGE, STEP, filled
from hermes_observability.grafana.wording import AXIS_MINUTES, AXIS_SECONDS, COUNT, SECONDS, SHARE, Word
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m

_OK = 'outcome="ok"'
_ESTIMATE = "It is estimated from histogram buckets."
_NOT_IN_TEMPO = "Tempo has none in this time range."


def build() -> Dashboard:
    slow = 'name = "invoke_agent hermes" && duration > 1m'
    return board(
        "latency",
        "Latency and tools",
        "Where does the time go, and which models and tools are slow or failing?",
        _tiles(),
        _turns(),
        [_models(), _tools()],
        _model_trends(),
        [_approvals(), _subagents()],
        folded=[
            traces("Slow turns", "The latest turns of over a minute.", slow, empty=_NOT_IN_TEMPO),
            traces("Failed steps", "The latest turns and steps that failed.", "status = error", empty=_NOT_IN_TEMPO),
        ],
    )


def _tiles() -> list[Panel]:
    median, p95 = (RANGE.quantile(rank, m.TURN_DURATION) for rank in (0.5, 0.95))
    first_token = RANGE.mean(m.GEN_AI_FIRST_CHUNK)
    models, tools = (RANGE.share(metric, where=FAILED) for metric in (m.MODEL_CALLS, m.TOOL_CALLS))
    waited = RANGE.count(m.PHASE_TIME, 'phase="retry_wait"')
    return [
        tile("Typical turn", f"Half of the turns were faster. {_ESTIMATE}", SECONDS, median, empty="No turns"),
        tile("Slow turn", f"95% of the turns were faster. {_ESTIMATE}", SECONDS, p95, empty="No turns"),
        tile("First token", "The mean wait for a streamed reply to begin.", SECONDS, first_token, empty="No streams"),
        tile("Lost to retries", "Time spent waiting to call a model again.", SECONDS, waited, empty=shared.NO_REPORTS),
        tile("Model failures", "The share of attempts that failed.", SHARE, models, empty="No calls", alarm=0.1),
        tile("Tool failures", "The share of tool calls that failed.", SHARE, tools, empty="No calls", alarm=0.25),
    ]


def _turns() -> list[Panel]:
    typical, slow = Word("Typical (median)", "blue"), Word("Slow (95th percentile)", "orange")
    median, p95 = (STEP.quantile(rank, m.TURN_DURATION) for rank in (0.5, 0.95))
    minutes = f"{STEP.total(m.PHASE_TIME, m.PHASE)} / 60"
    of_turns = f"How long turns took. {_ESTIMATE}"
    phases = "The parts add up to the length of the turns. A turn's time counts when it ends."
    return [
        bars("Where the time goes", phases, AXIS_MINUTES, minutes, m.PHASE, empty=shared.NO_TURNS),
        lines("Turn time", of_turns, AXIS_SECONDS, {typical: median, slow: p95}, empty=shared.NO_TURNS),
    ]


def _models() -> Panel:
    return grid(
        "Models",
        "How fast and how reliable each model is. Each attempt counts; the time is of those that succeeded.",
        [shared.MODEL],
        QueryColumn("Calls", COUNT, f"{RANGE.total(m.MODEL_CALLS, m.MODEL)} > 0"),
        QueryColumn("Failed", SHARE, RANGE.share(m.MODEL_CALLS, m.MODEL, where=FAILED), alarm=0.1),
        QueryColumn("Mean time", SECONDS, RANGE.mean(m.MODEL_DURATION, m.MODEL, where=_OK)),
        empty=shared.NO_CALLS,
    ).height(9)


def _tools() -> Panel:
    return grid(
        "Tools",
        "Which tools take the time.",
        [LabelColumn.of("Tool", m.TOOL, f"span.{attr.TOOL_NAME} = `{{tool}}`")],
        QueryColumn("Total time", SECONDS, f"{RANGE.total(m.TOOL_DURATION, m.TOOL, part='_sum')} > 0"),
        QueryColumn("Calls", COUNT, f"{RANGE.total(m.TOOL_CALLS, m.TOOL)} > 0"),
        QueryColumn("Failed", SHARE, RANGE.share(m.TOOL_CALLS, m.TOOL, where=FAILED), alarm=0.25),
        QueryColumn("Mean time", SECONDS, RANGE.mean(m.TOOL_DURATION, m.TOOL)),
        empty="No tool call was reported in this time range.",
    )


def _model_trends() -> list[Panel]:
    mean = STEP.mean(m.MODEL_DURATION, m.MODEL, where=_OK)
    return [
        bars(
            "Failed model calls",
            "When attempts failed, and why. A retry may have saved the turn.",
            COUNT,
            STEP.total(m.MODEL_CALLS, m.REASON, where=FAILED),
            m.REASON,
            empty="No failed model call was reported in this time range.",
        ),
        lines(
            "Model call time", "The mean of those that succeeded.", AXIS_SECONDS, {m.MODEL: mean}, empty=shared.NO_CALLS
        ),
    ]


def _approvals() -> Panel:
    return grid(
        "Approvals",
        "How requests to run a risky command were answered. The time spent waiting is in *Where the time goes*.",
        [LabelColumn.of("Answer", m.CHOICE, f"span.{attr.APPROVAL_CHOICE} = `{{choice}}`")],
        QueryColumn("Requests", COUNT, f"{filled(RANGE.total(m.APPROVALS, m.CHOICE), m.CHOICE)} > 0", bar=True),
        empty="No request for approval was reported in this time range.",
    ).height(6)


def _subagents() -> Panel:
    return grid(
        "Subagents",
        "How delegated work went.",
        [LabelColumn.of("Kind", m.SUBAGENT, f"span.{attr.SUBAGENT_ROLE} = `{{subagent}}`")],
        QueryColumn("Runs", COUNT, f"{RANGE.total(m.SUBAGENTS, m.SUBAGENT)} > 0"),
        QueryColumn("Failed", SHARE, RANGE.share(m.SUBAGENTS, m.SUBAGENT, where=FAILED), alarm=0.25),
        QueryColumn("Mean time", SECONDS, RANGE.mean(m.SUBAGENT_DURATION, m.SUBAGENT)),
        empty="No subagent was reported in this time range.",
    ).height(6)
