"""Whether the telemetry itself can be trusted."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana.alerts import STALLED_SECONDS
from hermes_observability.grafana.panels import (
    AGE,
    BYTES,
    COUNT,
    SECONDS,
    Column,
    Panel,
    bars,
    board,
    figure,
    grid,
    lines,
    ranking,
)
from hermes_observability.grafana.queries import EVER, RANGE, STEP
from hermes_observability.model import metrics as m


def build() -> Dashboard:
    rows = {
        "As last reported": _figures(),
        "Over time": _trends(),
        "In detail": _tables(),
        "Lost and masked": _losses(),
    }
    return board("health", "Telemetry health", "Whether the telemetry itself can be trusted.", rows)


def _figures() -> list[Panel]:
    return [
        figure(
            "Last report, ago",
            "The newest of any host. Metrics are pushed only while Hermes runs.",
            AGE,
            f"time() - max({EVER.reporters()})",
        ),
        figure("Spans waiting", "Safe in a journal, and not yet sent.", COUNT, f"sum({RANGE.latest(m.BACKLOG)})"),
        figure(
            "Longest wait",
            "The age of the oldest span that is first in line.",
            SECONDS,
            f"max({RANGE.latest(m.LAG)})",
            alarm=STALLED_SECONDS,
        ),
        figure(
            "Failing destinations",
            "`hermes trace doctor` on the host says why.",
            COUNT,
            f"sum({RANGE.latest(m.FAILING)})",
            alarm=1,
        ),
        figure(
            "Lost",
            "Spans, hook calls or content dropped in this time range, or noted while a journal could not be written.",
            COUNT,
            f"({RANGE.count(m.LOSSES)}) + sum({RANGE.latest(m.PENDING_LOSSES)})",
            alarm=1,
        ),
        figure(
            "Secrets masked",
            "In this time range. `hermes trace secrets` on the host says where.",
            COUNT,
            RANGE.count(m.SECRETS_MASKED),
            alarm=1,
        ),
    ]


def _trends() -> list[Panel]:
    delivered = STEP.total(m.DELIVERED, m.DESTINATION)
    backlog = f"sum by (destination) ({STEP.peak(m.BACKLOG, m.JOURNAL, m.DESTINATION, m.OUTBOX)})"
    lag = STEP.peak(m.LAG, m.DESTINATION)
    return [
        bars("Spans delivered", "In each interval, by destination.", COUNT, delivered, m.DESTINATION),
        lines("Backlog", "The most spans waiting in each interval.", COUNT, {"{{destination}}": backlog}),
        lines("Lag", "The longest wait in each interval.", SECONDS, {"{{destination}}": lag}),
    ]


def _tables() -> list[Panel]:
    outbox = m.JOURNAL, m.DESTINATION, m.OUTBOX
    return [
        grid(
            "Destinations",
            "Deliveries and sampling are for this time range.",
            Column("Waiting", COUNT, RANGE.latest(m.BACKLOG)),
            Column("Lag", SECONDS, RANGE.latest(m.LAG)),
            Column("Failing", "bool_yes_no", RANGE.latest(m.FAILING)),
            Column("Delivered", COUNT, RANGE.named(RANGE.total(m.DELIVERED, *outbox))),
            Column("Sampled out", COUNT, RANGE.named(RANGE.total(m.SAMPLED_OUT, *outbox))),
        ),
        grid(
            "Journals",
            "Every journal that reported within the longest silence.",
            Column("Last report, ago", AGE, f"time() - {EVER.reporters()}"),
            Column("Size", BYTES, EVER.latest(m.JOURNAL_SIZE)),
        ),
    ]


def _losses() -> list[Panel]:
    secrets = RANGE.total(m.SECRETS_MASKED, m.SECRET_KIND)
    return [
        ranking("Losses", "`hermes trace status` explains each reason.", COUNT, RANGE.total(m.LOSSES, m.LOSS), m.LOSS),
        ranking(
            "Secrets by kind", "Masked in traces, but the model may have seen them.", COUNT, secrets, m.SECRET_KIND
        ),
    ]
