"""Did the cron jobs get their work done?"""

from __future__ import annotations

from grafana_foundation_sdk.builders.dashboard import Dashboard, FieldColor
from grafana_foundation_sdk.models.dashboard import FieldColorModeId

from hermes_observability.grafana import shared
from hermes_observability.grafana.board import board
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, as_of_now, bars, grid, tile
from hermes_observability.grafana.queries import EVER, FAILED, OF_JOBS, RANGE, RUN, STEP, placed
from hermes_observability.grafana.wording import COUNT, DOLLARS, GREY, SECONDS, WHEN, Word
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m

_NO_RUNS = "No run of a cron job was reported in this time range."
_JOB = m.JOURNAL, m.CRON_JOB
_STATES = {  # the gravest last
    "paused": Word("Paused", GREY),
    "new": Word("New", "blue"),
    "ok": Word("OK", "green"),
    "overdue": Word("Overdue", "red"),
    "failing": Word("Failing", "red"),
}


def build() -> Dashboard:
    return board(
        "jobs",
        "Jobs",
        "Did the cron jobs get their work done?",
        _tiles(),
        [_states()],
        [shared.flags_over_time(OF_JOBS), _what_went_wrong()],
        [_runs()],
        [_spending()],
        span="7d",
    )


def _tiles() -> list[Panel]:
    failing = "Jobs whose last run failed, left a failure unresolved, missed an expectation or was not delivered."
    overdue = "Jobs that should have run by now. They run only while the gateway does."
    failed = "Runs that ended in an error or a time-out, or whose process died."
    cost = "What the jobs cost in this time range, with their subagents."
    unpriced = "Calls of any turn that had no price. The cost leaves them out."
    return [
        shared.count_jobs("Failing", failing, EVER.jobs("failing")),
        shared.count_jobs("Overdue", overdue, EVER.overdue_jobs()),
        tile("Runs", "Runs that ended in this time range.", COUNT, RANGE.count(m.TURNS, RUN), empty=shared.NO_REPORTS),
        tile("Failed runs", failed, COUNT, RANGE.count(m.TURNS, f"{RUN}, {FAILED}"), empty=shared.NO_REPORTS, alarm=1),
        tile("Cost", cost, DOLLARS, RANGE.cost(where=OF_JOBS), empty="No costs"),
        shared.unpriced_calls().title("Unpriced, any turn").description(unpriced),
    ]


def _spending() -> Panel:
    spent = STEP.cost(m.CRON_JOB, where=OF_JOBS)
    panel = bars("Cost over time", "When the jobs spent their money.", DOLLARS, spent, m.CRON_JOB, empty=_NO_RUNS)
    # No other graph is split by job, so this one can take Grafana's most distinct colours.
    return panel.color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))


def _row(by_job: str) -> str:
    return placed(EVER.named(by_job))


def _states() -> Panel:
    def when(metric: m.Metric, states: str = ".+") -> str:
        return _row(f"1000 * {EVER.peak(metric, *_JOB)} and {EVER.jobs(states)}")

    jobs = {state: EVER.overdue_jobs() if state == "overdue" else EVER.jobs(state) for state in _STATES}
    ranked = " or ".join(reversed([f"0 * {query} + {rank}" for rank, query in enumerate(jobs.values())]))
    panel = grid(
        "Jobs now",
        "Each job as its host last reported it. On the host, `hermes trace jobs` says what is wrong.",
        [shared.JOB._replace(width=340), shared.PLACE._replace(width=200)],
        QueryColumn(
            "State", COUNT, _row(ranked), words={str(rank): word for rank, word in enumerate(_STATES.values())}
        ),
        QueryColumn("Last run", WHEN, when(m.CRON_LAST_RUN)),
        QueryColumn("Last good run", WHEN, when(m.CRON_LAST_SUCCESS)),
        QueryColumn("Next run", WHEN, when(m.CRON_NEXT_RUN, "ok|new|overdue|failing")),
        empty="No host has reported a cron job.",
    )
    return as_of_now(panel.height(9))


def _what_went_wrong() -> Panel:
    spans = f"span.{attr.CRON_JOB_NAME} = `{{cron_job}}` && span.{attr.SCORE_FLAG} = `{{flag}}`"
    return grid(
        "Flagged runs",
        "Which job had which flag. On the host, `hermes trace explain` gives the step.",
        [shared.JOB, LabelColumn.of("Flag", m.FLAG, spans)],
        QueryColumn("Runs", COUNT, f"{RANGE.total(m.FLAGS, m.CRON_JOB, m.FLAG, where=OF_JOBS)} > 0"),
        empty="No flag was reported for a job in this time range.",
    )


def _runs() -> Panel:
    runs = f"({RANGE.total(m.TURNS, *_JOB, where=RUN)} > 0)"
    cost = f"({RANGE.cost(*_JOB, where=OF_JOBS)} and {runs})"
    return grid(
        "Runs by job",
        "What each job took in this time range. A job that only runs a script has no runs here.",
        [shared.JOB, shared.PLACE._replace(width=200)],
        QueryColumn("Cost", DOLLARS, _row(cost), bar=True),
        QueryColumn("Runs", COUNT, _row(runs)),
        QueryColumn("Failed", COUNT, _row(f"{RANGE.total(m.TURNS, *_JOB, where=f'{RUN}, {FAILED}')} > 0"), alarm=1),
        QueryColumn("Cost of a run", DOLLARS, _row(f"{cost} / {runs}")),
        QueryColumn("Mean time", SECONDS, _row(f"{RANGE.total(m.PHASE_TIME, *_JOB, where=OF_JOBS)} / {runs}")),
        empty=_NO_RUNS,
    )
