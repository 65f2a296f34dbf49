"""Can the telemetry itself be trusted?"""

from __future__ import annotations

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana import shared
from hermes_observability.grafana.board import board
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, bars, grid, lines, tile
from hermes_observability.grafana.queries import EVER, RANGE, STALLED_SECONDS, STEP, placed
from hermes_observability.grafana.wording import BYTES, COUNT, SECONDS, WHEN, Word
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.problems import LOSS_REASONS

_DESTINATION = LabelColumn.of("Destination", m.DESTINATION)._replace(width=180)
_NO_DESTINATION = "No destination for traces was reported in this time range."


def build() -> Dashboard:
    return board(
        "health",
        "Telemetry health",
        "Can the telemetry itself be trusted?",
        _tiles(),
        [_destinations()],
        _trends(),
        [_hosts(), _secrets()],
        [_losses()],
    )


def _tiles() -> list[Panel]:
    waiting, failing = (f"sum({RANGE.latest(metric)})" for metric in (m.BACKLOG, m.FAILING))
    lag = f"max({RANGE.latest(m.LAG)})"
    lost = f"({RANGE.count(m.LOSSES)}) + sum({RANGE.latest(m.PENDING_LOSSES)})"
    of_reports = "The newest of any host. Metrics are pushed only while Hermes runs."
    of_failing = "Destinations whose last attempt failed. On the host, `hermes trace doctor` says why."
    of_lag = "The age of the oldest span that is first in line."
    of_lost = "Spans, hook calls or content dropped in this time range, or noted while a journal could not be written."
    of_secrets = "Masked in this time range. On the host, `hermes trace secrets` says where."
    return [
        tile("Last report", of_reports, WHEN, f"1000 * max({EVER.reporters()})", empty=shared.NO_REPORTS),
        tile("Cannot send", of_failing, COUNT, failing, empty="Not set up", alarm=1),
        tile("Spans waiting", "Safe in a journal, and not yet sent.", COUNT, waiting, empty="Not set up"),
        tile("Longest wait", of_lag, SECONDS, lag, empty="Not set up", alarm=STALLED_SECONDS),
        tile("Lost", of_lost, COUNT, lost, empty=shared.NO_REPORTS, alarm=1),
        tile("Secrets seen", of_secrets, COUNT, RANGE.count(m.SECRETS_MASKED), empty=shared.NO_REPORTS, alarm=1),
    ]


def _destinations() -> Panel:
    def counted(metric: m.Metric) -> str:
        return placed(RANGE.named(RANGE.total(metric, m.JOURNAL, m.DESTINATION, m.OUTBOX)))

    states = {"0": Word("Sending", "green"), "1": Word("Failing", "red")}
    return grid(
        "Destinations",
        "Each as its host last reported it. What was sent and sampled out is for this time range.",
        [_DESTINATION, shared.PLACE._replace(width=260)],
        QueryColumn("State", COUNT, placed(RANGE.latest(m.FAILING)), words=states),
        QueryColumn("Spans waiting", COUNT, placed(RANGE.latest(m.BACKLOG))),
        QueryColumn("Longest wait", SECONDS, placed(RANGE.latest(m.LAG)), alarm=STALLED_SECONDS),
        QueryColumn("Spans sent", COUNT, counted(m.DELIVERED)),
        QueryColumn("Sampled out", COUNT, counted(m.SAMPLED_OUT)),
        empty=_NO_DESTINATION,
    ).height(6)


def _trends() -> list[Panel]:
    sent = STEP.total(m.DELIVERED, m.DESTINATION)
    backlog = f"sum by (destination) ({STEP.peak(m.BACKLOG, m.JOURNAL, m.DESTINATION, m.OUTBOX)})"
    nothing_sent = "No span was reported as sent in this time range."
    return [
        bars("Spans sent", "When each destination took spans.", COUNT, sent, m.DESTINATION, empty=nothing_sent),
        lines("Backlog", "The most spans that waited.", COUNT, {m.DESTINATION: backlog}, empty=_NO_DESTINATION),
    ]


def _hosts() -> Panel:
    return grid(
        "Hosts",
        "Every journal that reported within the longest silence.",
        [shared.PLACE._replace(spans="resource.host.name = `{host}`")],
        QueryColumn("Last report", WHEN, placed(f"1000 * {EVER.reporters()}")),
        QueryColumn("Journal size", BYTES, placed(EVER.latest(m.JOURNAL_SIZE))),
        empty="No host has reported. On each, add metrics to the signals of an OTLP destination.",
    ).height(6)


def _secrets() -> Panel:
    return grid(
        "Secrets by kind",
        "They are masked in traces, but the model's provider may have had them.",
        [LabelColumn.of("Kind", m.SECRET_KIND, f"span.{attr.MASKED} =~ `{{secret_kind}}@.*`")],
        QueryColumn("Times", COUNT, f"{RANGE.total(m.SECRETS_MASKED, m.SECRET_KIND)} > 0", bar=True),
        empty="No secret was reported in this time range.",
    ).height(6)


def _losses() -> Panel:
    words = {reason: Word(text[0].upper() + text[1:].replace("`", "")) for reason, text in LOSS_REASONS.items()}
    return grid(
        "Losses",
        "What had to be dropped, and why. On the host, `hermes trace status` says more.",
        [LabelColumn("What", m.LOSS.name, words), _DESTINATION],
        QueryColumn("Lost", COUNT, f"{RANGE.total(m.LOSSES, m.LOSS, m.DESTINATION)} > 0"),
        empty="No loss was reported in this time range.",
    ).height(5)
