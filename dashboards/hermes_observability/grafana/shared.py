"""The panels and columns that stand on more than one dashboard."""

from __future__ import annotations

from grafana_foundation_sdk.builders import timeseries

from hermes_observability.grafana.panels import LabelColumn, Panel, as_of_now, bars, tile
from hermes_observability.grafana.queries import DAY, EVER, FROM, RANGE, STEP, Window, labelled
from hermes_observability.grafana.wording import COUNT, DOLLARS, TIMES
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m

UNUSUAL = 2  # times the usual cost

NO_REPORTS = "No reports"
NO_TURNS = "No turn was reported in this time range."
NO_COSTS = "No call with a price was reported in this time range."
NO_CALLS = "No model call was reported in this time range."

JOB = LabelColumn.of("Job", m.CRON_JOB, f"span.{attr.CRON_JOB_NAME} = `{{cron_job}}`")
MODEL = LabelColumn.of("Model", m.MODEL, f"span.{attr.REQUEST_MODEL} = `{{model}}`")
PLATFORM = LabelColumn.of("Platform", m.PLATFORM, f"span.{attr.PLATFORM} = `{{platform}}`")
PLACE = LabelColumn("Host", "place")


def cost() -> Panel:
    description = "What model calls cost in this time range, billed or estimated. A repricing counts when it is made."
    nothing = f"0 * max({RANGE.last(m.READ_AT)}) unless on () {RANGE.total(m.UNPRICED_CALLS)} > 0"
    return tile("Cost", description, DOLLARS, f"{RANGE.cost()} or ({nothing})", empty="Unknown")


def against_usual() -> Panel:
    before = Window("14d", 14 * DAY, end=FROM)
    usual = f"({before.cost()} > 0) / ({before.days_reported()} >= 1) * {RANGE.seconds} / {DAY}"
    description = "The cost, against as long a time at the mean of the 14 days before. It needs a day of earlier costs."
    query = f"{RANGE.cost()} / ({usual})"
    return tile("Against usual", description, TIMES, query, empty="No history", alarm=UNUSUAL, colour="orange")


def unpriced_calls() -> Panel:
    """It stands beside every total cost."""
    description = "The cost is too low by what these cost. Give their models a price in the `prices` setting."
    query = RANGE.count(m.UNPRICED_CALLS)
    return tile("Unpriced calls", description, COUNT, query, empty=NO_REPORTS, alarm=1, colour="orange")


def cost_by_model(title: str, description: str, *, totals: bool = True) -> timeseries.Panel:
    return bars(title, description, DOLLARS, STEP.cost(m.MODEL), m.MODEL, empty=NO_COSTS, totals=totals)


def count_jobs(title: str, description: str, jobs: str) -> Panel:
    query = f"count({jobs}) or 0 * count({EVER.jobs()})"
    return as_of_now(tile(title, description, COUNT, query, empty="No jobs", alarm=1))


def job_limits_worded(query: str) -> str:
    """Rewords the label `limit` where it holds a job's name, which no list of words can know."""
    for unit, word in ("usd", "cost"), ("tokens", "tokens"):
        query = labelled(query, "limit", f"$1: $2 {word}", "limit", f"jobs[.](.+)[.](daily|monthly)_{unit}")
    return query


def flags_over_time(where: str = "") -> Panel:
    return bars(
        "Flags",
        "Signs that the work did not get done, even in a turn that ended well. "
        "On the host, `hermes trace list --flagged` has the turns.",
        COUNT,
        STEP.total(m.FLAGS, m.FLAG, where=where),
        m.FLAG,
        empty="No flag was reported in this time range.",
    )
