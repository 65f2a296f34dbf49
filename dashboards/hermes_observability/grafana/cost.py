"""Where does the money go?"""

from __future__ import annotations

from grafana_foundation_sdk.builders.dashboard import Dashboard

from hermes_observability.grafana import shared
from hermes_observability.grafana.board import board
from hermes_observability.grafana.panels import LabelColumn, Panel, QueryColumn, as_of_now, bars, grid, tile
from hermes_observability.grafana.queries import DAY, OF_JOBS, PROMPT, RANGE, STEP, Window, labelled, placed
from hermes_observability.grafana.wording import COUNT, DOLLARS, SHARE, TOKENS, WORDS
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m


def build() -> Dashboard:
    tokens = STEP.total(m.TOKENS, m.TOKEN_TYPE)
    of_tokens = "What kind of tokens were used, and when. The kinds do not overlap."
    return board(
        "cost",
        "Cost",
        "Where does the money go?",
        [shared.cost(), shared.against_usual(), *_tiles(), shared.unpriced_calls()],
        [shared.cost_by_model("Cost over time", "When the money was spent, by model.")],
        [_models()],
        [_platforms(), _jobs(), _work()],
        [bars("Tokens over time", of_tokens, TOKENS, tokens, m.TOKEN_TYPE, empty=shared.NO_CALLS), _hosts()],
        [_budgets()],
        span="7d",
    )


def _tiles() -> list[Panel]:
    week = Window("7d", 7 * DAY)
    month = f"30 * {week.cost()} / clamp_min({week.days_reported()}, 1)"
    of_month = "30 days at the daily mean of the last 7, or of as many as have data."
    saved = "What reading from the cache saved against the usual price, less the surcharge for writing to it."
    tokens = "Prompt and reply tokens, cached ones included."
    return [
        as_of_now(tile("Month at this rate", of_month, DOLLARS, month, empty="Unknown")),
        tile("Saved by caching", saved, DOLLARS, _net_savings(), empty="Unknown"),
        tile("Tokens", tokens, TOKENS, RANGE.count(m.TOKENS), empty=shared.NO_REPORTS),
    ]


def _budgets() -> Panel:
    def of(metric: m.Metric, unit: str = "") -> str:
        current = f"{RANGE.latest(metric)} and on (journal, limit) {RANGE.standing_limits()}"
        chosen = f" and on (journal, limit) {RANGE.last(m.BUDGET_RESET, f'limit=~{unit}')}" if unit else ""
        return shared.job_limits_worded(f"max by (place, limit) ({placed(f'({current}{chosen})')})")

    dollars, tokens = '".*_usd"', '".*_tokens"'
    allowed = of(m.BUDGET_LIMIT)
    used = f"{of(m.BUDGET_SPENT)} / ({allowed} > 0) or 1 + ({allowed} == 0)"  # a limit of 0 is spent from the start
    budgets = grid(
        "Budgets",
        "What is spent of each limit for a day or month, as each host last reported. It is orange from 80%.",
        [LabelColumn.of("Limit", m.LIMIT), shared.PLACE],
        QueryColumn("Used", SHARE, used, alarm=0.8, colour="orange"),
        QueryColumn("Spent", DOLLARS, of(m.BUDGET_SPENT, dollars)),
        QueryColumn("Allowed", DOLLARS, of(m.BUDGET_LIMIT, dollars)),
        QueryColumn("Tokens", TOKENS, of(m.BUDGET_SPENT, tokens)),
        QueryColumn("Tokens allowed", TOKENS, of(m.BUDGET_LIMIT, tokens)),
        empty="No limit was reported. To choose some, run: hermes trace budget",
    )
    return as_of_now(budgets.height(7))


def _net_savings(*by: m.Label) -> str:
    saved, premium = (f"({RANGE.total(metric, *by)})" for metric in (m.CACHE_SAVINGS, m.CACHE_PREMIUM))
    return f"({saved} - {premium} or {saved} or -{premium})"


def _models() -> Panel:
    prompt = f"({RANGE.total(m.TOKENS, m.MODEL, where=PROMPT)} > 0)"
    billed = RANGE.share(m.COST, m.MODEL, where='cost_status="billed"')
    return grid(
        "Models",
        "What each model cost, and why. *Billed* is the part that the provider stated; the rest is estimated. "
        "*Fixed prompt* is the share of prompts that was the system prompt and the tools' definitions: "
        "on the host, `hermes trace context` says what to turn off.",
        [shared.MODEL],
        QueryColumn("Cost", DOLLARS, f"{RANGE.cost(m.MODEL)} != 0", bar=True),
        QueryColumn("Billed", SHARE, billed),
        QueryColumn("Calls", COUNT, f"{RANGE.total(m.MODEL_CALLS, m.MODEL)} > 0"),
        QueryColumn("Unpriced", COUNT, f"{RANGE.total(m.UNPRICED_CALLS, m.MODEL)} > 0", alarm=1, colour="orange"),
        QueryColumn("Tokens", TOKENS, f"{RANGE.total(m.TOKENS, m.MODEL)} > 0"),
        QueryColumn("From cache", SHARE, RANGE.share(m.TOKENS, m.MODEL, where='type="cache_read"', of=PROMPT)),
        QueryColumn("Fixed prompt", SHARE, f"{RANGE.total(m.FIXED_TOKENS, m.MODEL)} / {prompt}"),
        empty=shared.NO_CALLS,
    )


def _ranking(title: str, description: str, name: LabelColumn, query: str, empty: str = shared.NO_COSTS) -> Panel:
    return grid(title, description, [name], QueryColumn("Cost", DOLLARS, f"{query} != 0", bar=True), empty=empty)


def _platforms() -> Panel:
    return _ranking("By platform", "Where the turns came from.", shared.PLATFORM, RANGE.cost(m.PLATFORM))


def _jobs() -> Panel:
    query, empty = RANGE.cost(m.CRON_JOB, where=OF_JOBS), "No job's cost was reported in this time range."
    return _ranking("By cron job", "Subagents count for the job that started them.", shared.JOB, query, empty)


def _work() -> Panel:
    query = labelled(RANGE.cost(m.SUBAGENT, m.SIDE_TASK), "work", "Main agent")
    query = labelled(query, "spans", f"span.{attr.COST} > 0")
    for label, attribute in (m.SUBAGENT, attr.SUBAGENT_ROLE), (m.SIDE_TASK, attr.SIDE_TASK):
        for name, text in {"work": "$1", "spans": f"span.{attribute} = `$1`"}.items():
            query = labelled(query, name, text, label.prometheus, "(.+)")
    work = LabelColumn("Work", "work", {**WORDS[m.SUBAGENT], **WORDS[m.SIDE_TASK]}, "{spans}")
    description = "The agent itself, its subagents, and the calls that Hermes makes for its own housekeeping."
    return _ranking("By kind of work", description, work, f"sum by (work, spans) ({query})")


def _hosts() -> Panel:
    by_journal = RANGE.cost(m.JOURNAL), RANGE.total(m.TURNS, m.JOURNAL)
    cost, turns = (f"sum by (place, host) ({placed(RANGE.named(query))})" for query in by_journal)
    return grid(
        "By host",
        "Each host, and each profile but the default. A host that was renamed is under its latest name.",
        [shared.PLACE._replace(spans="resource.host.name = `{host}`")],
        QueryColumn("Cost", DOLLARS, cost, bar=True),
        QueryColumn("Turns", COUNT, turns),
        QueryColumn("Cost of a turn", DOLLARS, f"{cost} / ({turns} > 0)"),
        empty=shared.NO_TURNS,
    )
