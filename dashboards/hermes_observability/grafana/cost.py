"""Where the money goes."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana.panels import (
    COUNT,
    DOLLARS,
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
from hermes_observability.grafana.queries import PROMPT, RANGE, STEP, Window, filled
from hermes_observability.model import metrics as m
from hermes_observability.model.metrics import Label


def build() -> Dashboard:
    rows = {
        "Totals": _figures(),
        "Over time": _trends(),
        "Who spent it": [
            _cost_by("model", "Billed and estimated.", m.MODEL),
            _cost_by("platform", "Where the turn came from.", m.PLATFORM),
            _cost_by("cron job", "Subagents and side calls count for their job.", m.CRON_JOB, 'cron_job!=""'),
        ],
        "On what": [
            ranking(
                "Cost by subagent",
                "By the subagent's role, beside the rest.",
                DOLLARS,
                filled(RANGE.cost(m.SUBAGENT), m.SUBAGENT, "main agent"),
                m.SUBAGENT,
            ),
            _cost_by("side call", "Hermes's own calls, such as titles and compression.", m.SIDE_TASK, 'side_task!=""'),
            _cost_by("source", "Billed by the provider, or estimated from a price list.", m.COST_STATUS),
        ],
        "What to change": _levers(),
        "In detail": [_models(), _hosts()],
    }
    return board("cost", "Cost", "Where the money goes.", rows)


def _figures() -> list[Panel]:
    day, week = Window("1d", 86_400), Window("7d", 7 * 86_400)
    began = f"{week.last(m.JOURNAL_START)} >= time() - {week.seconds} - {m.YOUNG_SECONDS}"
    first = f"min({began} or on (journal) min_over_time({m.READ_AT.prometheus}{{{week.scope}}}[30d]))"
    days = f"clamp_max(clamp_min((time() - {first}) / 86400, 1), 7)"
    return [
        figure(
            "Cost",
            "Calls without a price add nothing, and a repricing counts when it is made.",
            DOLLARS,
            RANGE.cost(),
        ),
        figure("Last 24 hours", "Up to the end of the time range.", DOLLARS, day.cost()),
        figure(
            "Month, projected",
            "30 days at the daily mean of the last 7, or of as many as have data.",
            DOLLARS,
            f"30 * {week.cost()} / {days}",
        ),
        figure(
            "Cache savings",
            "What cache reads saved against the input price, less the premium for cache writes.",
            DOLLARS,
            _net_savings(),
        ),
        figure(
            "Cache hits",
            "The share of prompt tokens read from the cache.",
            SHARE,
            RANGE.share(m.TOKENS, where='type="cache_read"', of=PROMPT),
        ),
        unpriced_calls(),
    ]


def _trends() -> list[Panel]:
    tokens = STEP.total(m.TOKENS, m.TOKEN_TYPE)
    return [
        bars("Cost over time", "The cost in each interval, by model.", DOLLARS, STEP.cost(m.MODEL), m.MODEL),
        bars("Tokens by type", "The types do not overlap: `output` is without reasoning.", COUNT, tokens, m.TOKEN_TYPE),
    ]


def _levers() -> list[Panel]:
    return [
        ranking(
            "Fixed prompt overhead",
            "The share of prompt tokens that are the system prompt and tool schemas, estimated. "
            "On a host, `hermes trace context` says what to turn off.",
            SHARE,
            f"{RANGE.total(m.FIXED_TOKENS, m.MODEL)} / ({RANGE.total(m.TOKENS, m.MODEL, where=PROMPT)} > 0)",
            m.MODEL,
        ),
        ranking(
            "Fixed prompt tokens by platform",
            "Each platform, and cron, can have its own toolsets.",
            COUNT,
            RANGE.total(m.FIXED_TOKENS, m.PLATFORM),
            m.PLATFORM,
        ),
        ranking(
            "Models without a price",
            "Calls that every total leaves out. Give these models a price in the `prices` setting.",
            COUNT,
            RANGE.total(m.UNPRICED_CALLS, m.MODEL),
            m.MODEL,
        ),
    ]


def _cost_by(name: str, description: str, label: Label, where: str = "") -> Panel:
    return ranking(f"Cost by {name}", description, DOLLARS, RANGE.cost(label, where=where), label)


def _net_savings(*by: Label) -> str:
    saved, premium = (f"({RANGE.total(metric, *by)})" for metric in (m.CACHE_SAVINGS, m.CACHE_PREMIUM))
    return f"{saved} - {premium} or {saved} or -{premium}"


def _models() -> Panel:
    return grid(
        "Models",
        "Every model, also those without a price.",
        Column("Cost", DOLLARS, RANGE.cost(m.MODEL)),
        Column("Taken off by repricing", DOLLARS, RANGE.total(m.COST_LOWERED, m.MODEL)),
        Column("Calls", COUNT, RANGE.total(m.MODEL_CALLS, m.MODEL)),
        Column("Without a price", COUNT, RANGE.total(m.UNPRICED_CALLS, m.MODEL)),
        Column("Tokens", COUNT, RANGE.total(m.TOKENS, m.MODEL)),
        Column("Cache savings", DOLLARS, _net_savings(m.MODEL)),
    )


def _hosts() -> Panel:
    by_journal = RANGE.cost(m.JOURNAL), RANGE.total(m.TURNS, m.JOURNAL)
    cost, turns = (f"sum by (host, profile) ({RANGE.named(query)})" for query in by_journal)
    return grid(
        "Hosts and profiles",
        "A host that was renamed is under its latest name.",
        Column("Cost", DOLLARS, cost),
        Column("Turns", COUNT, turns),
        Column("Cost of a turn", DOLLARS, f"{cost} / ({turns} > 0)"),
    )
