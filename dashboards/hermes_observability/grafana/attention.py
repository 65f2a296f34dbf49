"""The Overview's list of what is broken."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from grafana_foundation_sdk.builders import common

from hermes_observability.grafana import shared
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, as_of_now, grid
from hermes_observability.grafana.queries import EVER, FAILED, LAST_DAY, labelled, linkable, placed
from hermes_observability.grafana.wording import COUNT, WORDS, Word
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m

# The filters are applied once, to all rows. Repeated, they would make the query too long for VictoriaMetrics.
_DAY, _EVER = replace(LAST_DAY, scope=""), replace(EVER, scope="")


class AttentionRow(NamedTuple):
    """One kind of row."""

    name: Word
    query: str  # by journal, and by `which`; its value is how often it happened, or 0 for a state
    which: m.Label | None = None
    spans: str = "true"  # TraceQL for the row's link, with `$1` for the value of `which`


def _problems() -> list[AttentionRow]:
    """The gravest first."""
    job = f"span.{attr.CRON_JOB_NAME} = `$1`"
    failed_turn = f"span.{attr.PLATFORM} = `$1` && name = `invoke_agent hermes` && status = error"
    flagged, masked = f"span.{attr.SCORE_FLAG} = `$1`", f"span.{attr.MASKED} =~ `$1@.*`"
    unsent = f"max by (journal, destination) ({_DAY.latest(m.FAILING)} > 0)"
    noted = labelled(f"max by (journal) ({_DAY.latest(m.PENDING_LOSSES)} > 0)", m.DESTINATION.name, "journal")
    reached = f"{_EVER.latest(m.BUDGET_SPENT)} >= {_EVER.latest(m.BUDGET_LIMIT)} and {_EVER.standing_limits()}"
    spent = shared.job_limits_worded(f"0 * max by (journal, limit) ({reached})")
    return [
        AttentionRow(Word("Stopped reporting", "red"), f"0 * max by (journal) ({_DAY.gone_silent()})"),
        AttentionRow(Word("Job failing", "red"), f"0 * {_EVER.jobs('failing')}", m.CRON_JOB, job),
        AttentionRow(Word("Job overdue", "red"), f"0 * {_EVER.overdue_jobs()}", m.CRON_JOB, job),
        AttentionRow(Word("Cannot send traces", "red"), f"0 * {unsent}", m.DESTINATION),
        AttentionRow(Word("Turns failed", "red"), _times(m.TURNS, m.PLATFORM, FAILED), m.PLATFORM, failed_turn),
        AttentionRow(Word("Budget spent", "orange"), spent, m.LIMIT),
        AttentionRow(Word("Turns flagged", "orange"), _times(m.FLAGS, m.FLAG), m.FLAG, flagged),
        AttentionRow(Word("Secret seen", "orange"), _times(m.SECRETS_MASKED, m.SECRET_KIND), m.SECRET_KIND, masked),
        AttentionRow(Word("Telemetry lost", "orange"), f"{_times(m.LOSSES, m.DESTINATION)} or {noted}", m.DESTINATION),
    ]


def _times(metric: m.Metric, which: m.Label, where: str = "") -> str:
    return f"{_DAY.total(metric, m.JOURNAL, which, where=where)} > 0"


def needs_attention() -> Panel:
    # The label `problem` is a rank, which the table sorts by and shows as a name.
    problems = {f"{rank:02}": problem for rank, problem in enumerate(_problems(), 1)}
    rows = " or ".join(_rows(rank, problem) for rank, problem in problems.items())
    found = linkable(f"sum by (problem, which, spans, place, host) ({placed(EVER.named(rows))})", "spans")
    # An empty list must never mean that nothing was heard.
    nobody = AttentionRow(Word("No reports", "red"), labelled(f"0 * absent({LAST_DAY.last(m.READ_AT)})", "host", "-"))
    names = {rank: problem.name for rank, problem in (problems | {"00": nobody}).items()}
    which = {**WORDS[m.FLAG], **WORDS[m.PLATFORM], **WORDS[m.DESTINATION], **WORDS[m.LIMIT]}
    which["host"] = Word("Run hermes trace doctor")
    panel = grid(
        "Needs attention",
        "What is wrong now, and what went wrong in the last 24 hours. "
        "On the host, `hermes trace jobs`, `list --flagged` and `doctor` say more.",
        [
            LabelColumn("Problem", "problem", names, width=160, coloured=True),
            LabelColumn("Which", "which", which, "{spans} && resource.host.name = `{host}`"),
            shared.PLACE._replace(width=150),
        ],
        QueryColumn("Times", COUNT, f"{found} or {_rows('00', nobody)}", words={"0": Word("now")}),
        empty="Nothing was reported that needs attention.",
    )
    return as_of_now(panel.sort_by([common.TableSortByFieldState().display_name("Problem")]).height(10))


def _rows(rank: str, problem: AttentionRow) -> str:
    query, source = problem.query, problem.which.prometheus if problem.which else ""
    for name, text in {"problem": rank, "which": "$1" if source else "host", "spans": problem.spans}.items():
        query = labelled(query, name, text, source)
    return query
