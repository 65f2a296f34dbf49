"""Is anything broken, what did it cost, and is that unusual?"""

from __future__ import annotations

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana import shared
from hermes_observability.grafana.attention import needs_attention
from hermes_observability.grafana.board import board
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, as_of_now, bars, grid, tile
from hermes_observability.grafana.queries import EVER, FAILED, RANGE, STEP
from hermes_observability.grafana.wording import COUNT, SHARE
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m


def build() -> Dashboard:
    of_days = "The last two weeks, to see what is usual. The last bar is today so far."
    by_day = shared.cost_by_model("Cost by day", of_days, totals=False)  # they would not be those of the tile above
    turns = STEP.total(m.TURNS, m.OUTCOME)
    return board(
        "overview",
        "Overview",
        "Is anything broken, what did it cost, and is that unusual?",
        [*_trouble(), shared.cost(), shared.against_usual(), shared.unpriced_calls()],
        [needs_attention(), as_of_now(by_day.interval("1d"), "now-13d/d")],
        [
            bars("Turns", "When turns ended, and how.", COUNT, turns, m.OUTCOME, empty=shared.NO_TURNS),
            shared.cost_by_model("Cost over time", "When the money of this time range was spent, by model."),
        ],
        [shared.flags_over_time(), _failing_tools()],
    )


def _trouble() -> list[Panel]:
    failed = "Turns that ended in an error or a time-out, or whose process died."
    flags = "Signs that the work did not get done, such as a failed command that nothing made good."
    jobs = f"{EVER.jobs('failing')} or {EVER.overdue_jobs()}"
    return [
        shared.count_jobs("Jobs in trouble", "Cron jobs that are failing or overdue now.", jobs),
        tile("Failed turns", failed, COUNT, RANGE.count(m.TURNS, FAILED), empty=shared.NO_REPORTS, alarm=1),
        tile("Flags raised", flags, COUNT, RANGE.count(m.FLAGS), empty=shared.NO_REPORTS, alarm=1, colour="orange"),
    ]


def _failing_tools() -> Panel:
    failed = f"({RANGE.total(m.TOOL_CALLS, m.TOOL, where=FAILED)} > 0)"
    return grid(
        "Failing tools",
        "Errors and time-outs, also those that the agent got past. "
        "On the host, `hermes trace errors` groups them by their message.",
        [LabelColumn.of("Tool", m.TOOL, f"span.{attr.TOOL_NAME} = `{{tool}}` && status = error")],
        QueryColumn("Failures", COUNT, failed, bar=True),
        QueryColumn("Of its calls", SHARE, f"{failed} / {RANGE.total(m.TOOL_CALLS, m.TOOL)}", alarm=0.5),
        empty="No failed tool call was reported in this time range.",
    )
