"""Every metric. The totals, both exporters, the dashboards and the reference page are made from here.

The journal stores a metric by its name and a histogram's bucket by its place: to change bounds, add a metric.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

#: Stands for every value past a label's limit.
OVERFLOW = "_other"
#: What a journal older than this holds when it first reports is history, not news.
YOUNG_SECONDS = 3600


class Label(NamedTuple):
    """A label of metrics."""

    name: str
    limit: int | None  # how many values one journal admits; None where we choose them all
    description: str

    @property
    def prometheus(self) -> str:
        return self.name.replace(".", "_")


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    """A metric's name, type and labels."""

    name: str  # over OTLP
    type: Literal["counter", "histogram", "gauge"]
    unit: str  # Prometheus adds nothing to the name for a unit in braces
    labels: tuple[Label, ...]
    description: str
    bounds: tuple[float, ...] = ()

    @property
    def prometheus(self) -> str:
        """What the standard translation makes of the name, so that pushed and scraped series agree."""
        unit = {"s": "_seconds", "By": "_bytes"}.get(self.unit, "")
        return self.name.replace(".", "_") + unit + ("_total" if self.type == "counter" else "")


HOST = Label("host", None, "The machine: `host.name` of the last process that recorded.")
PROFILE = Label("profile", None, "The Hermes profile.")
JOURNAL = Label("journal", None, "A random id of the journal. A new journal starts new series, so none ever falls.")
#: On every series, beside its metric's own.
IDENTITY = (HOST, PROFILE, JOURNAL)

PLATFORM = Label("platform", 30, "Where the turn came from: `cli`, `cron`, `telegram` and so on.")
TURN_KIND = Label("turn_kind", 10, "`user`, `cron`, `delegation_result` or `background_review`.")
CRON_JOB = Label("cron_job", 100, "The cron job's name, or else its id.")
JOB_STATE = Label("state", None, "As in `hermes trace jobs`: `ok`, `failing`, `overdue`, `paused` or `new`.")
OUTCOME = Label("outcome", None, "`ok`, `error`, `timeout`, `blocked`, `cancelled` or `incomplete`.")
FLAG = Label("flag", None, "What went wrong in a turn, such as `unresolved_failure` or `undelivered`.")
PHASE = Label("phase", None, "`model`, `tools`, `retry_wait`, `approval` or `other`.")
MODEL = Label("model", 50, "The model asked for.")
PROVIDER = Label("provider", 20, "The provider, as Hermes names it.")
REASON = Label("reason", 40, "Why an attempt failed, such as `rate_limit`.")
TOKEN_TYPE = Label("type", None, "`input`, `cache_read`, `cache_write`, `output` or `reasoning`. They do not overlap.")
COST_STATUS = Label("cost_status", 10, "`billed`, `estimated`, `lower_bound` or `upper_bound`.")
SUBAGENT = Label("subagent", 10, "The subagent's role: `leaf` or `orchestrator`.")
SIDE_TASK = Label("side_task", 20, "On Hermes's own calls: `title_generation`, `compression` and so on.")
TOOL = Label("tool", 200, "The tool.")
CHOICE = Label("choice", 20, "The answer to an approval, such as `once`, `deny` or `timeout`.")
SECRET_KIND = Label("secret_kind", 60, "The rule that found the secret.")
LIMIT = Label("limit", None, "Its key below `budget`, such as `daily_usd`. The end of the key is the unit.")
DESTINATION = Label("destination", None, "The destination's name, or `journal` for what was lost before any.")
OUTBOX = Label("outbox", None, "A number that tells apart destinations that have had the same name.")
LOSS = Label("loss", None, "What was lost and why, as `hermes trace status` explains it.")
GEN_AI_OPERATION = Label("gen_ai.operation.name", None, "`chat`.")
GEN_AI_PROVIDER = Label("gen_ai.provider.name", PROVIDER.limit, "As `provider`.")
GEN_AI_MODEL = Label("gen_ai.request.model", MODEL.limit, "As `model`.")
GEN_AI_TOKEN_TYPE = Label("gen_ai.token.type", None, "`input`, with cached tokens, or `output`, with reasoning.")
ERROR_TYPE = Label("error.type", 40, "What went wrong, on a call that was not ok.")

CATALOGUE: list[Metric] = []

_STEP_SECONDS = (0.05, 0.25, 1, 2.5, 5, 10, 20, 40, 90, 180, 600)
_AGENT_SECONDS = (1, 2.5, 5, 10, 20, 40, 90, 180, 300, 600, 1200, 3600)
_GEN_AI_SECONDS = tuple(round(0.01 * 2**power, 2) for power in range(14))
_GEN_AI_TOKENS = tuple(4**power for power in range(14))
_GEN_AI = (GEN_AI_OPERATION, GEN_AI_PROVIDER, GEN_AI_MODEL)


def _listed(metric: Metric) -> Metric:
    CATALOGUE.append(metric)
    return metric


def _counter(name: str, unit: str, description: str, *labels: Label) -> Metric:
    return _listed(Metric(name, "counter", unit, labels, description))


def _gauge(name: str, unit: str, description: str, *labels: Label) -> Metric:
    return _listed(Metric(name, "gauge", unit, labels, description))


def _histogram(name: str, unit: str, bounds: tuple[float, ...], description: str, *labels: Label) -> Metric:
    return _listed(Metric(name, "histogram", unit, labels, description, bounds))


TURNS = _counter("hermes.turns", "{turn}", "Turns that ended.", PLATFORM, TURN_KIND, CRON_JOB, OUTCOME)
FLAGS = _counter("hermes.flags", "{flag}", "Flags raised on turns, each once for a turn.", FLAG, PLATFORM, CRON_JOB)
TURN_DURATION = _histogram("hermes.turn.duration", "s", _AGENT_SECONDS, "How long turns took.", PLATFORM, OUTCOME)
PHASE_TIME = _counter(
    "hermes.phase.time", "s", "Where turns spent their time. The phases add up to it.", PLATFORM, CRON_JOB, PHASE
)

MODEL_CALLS = _counter(
    "hermes.model.calls", "{call}", "Attempts at a model call, side calls included.", MODEL, PROVIDER, OUTCOME, REASON
)
MODEL_DURATION = _histogram(
    "hermes.model.call.duration", "s", _STEP_SECONDS, "How long attempts took, where that is known.", MODEL, OUTCOME
)
RETRIES = _counter("hermes.retries", "{retry}", "Waits after a failed attempt.", MODEL, REASON, OUTCOME)
RETRY_DURATION = _histogram("hermes.retry.duration", "s", _STEP_SECONDS, "How long those waits took.", REASON)
TOKENS = _counter("hermes.tokens", "{token}", "Tokens. The types add up to the total.", MODEL, PROVIDER, TOKEN_TYPE)
FIXED_TOKENS = _counter(
    "hermes.prompt.fixed_tokens",
    "{token}",
    "An estimate of the prompt tokens that were the system prompt and the tools' definitions.",
    *(PLATFORM, CRON_JOB, MODEL),
)
COST = _counter(
    "hermes.cost.usd",
    "{USD}",
    "What model calls cost, in dollars. Calls without a price add nothing.",
    *(MODEL, PROVIDER, PLATFORM, CRON_JOB, SUBAGENT, SIDE_TASK, COST_STATUS),
)
COST_LOWERED = _counter(
    "hermes.cost.lowered.usd",
    "{USD}",
    "What repricing took off earlier costs. A counter cannot go down, so subtract this from the cost.",
    *COST.labels,
)
LIST_COST = _counter(
    "hermes.list.cost.usd", "{USD}", "What calls under a subscription would have cost at list price.", MODEL, PROVIDER
)
CACHE_PREMIUM = _counter(
    "hermes.cache.premium.usd",
    "{USD}",
    "What cache writes cost above the input price. Subtract it from the savings.",
    *(MODEL, PROVIDER),
)
CACHE_SAVINGS = _counter(
    "hermes.cache.savings.usd", "{USD}", "What cache reads saved against the input price, in dollars.", MODEL, PROVIDER
)
UNPRICED_CALLS = _counter(
    "hermes.unpriced.calls", "{call}", "Model calls that had no price when made.", MODEL, PROVIDER
)

TOOL_CALLS = _counter("hermes.tool.calls", "{call}", "Tool calls.", TOOL, OUTCOME)
TOOL_DURATION = _histogram("hermes.tool.duration", "s", _STEP_SECONDS, "How long tool calls took.", TOOL)
SUBAGENTS = _counter("hermes.subagents", "{subagent}", "Subagents that ended.", SUBAGENT, OUTCOME)
SUBAGENT_DURATION = _histogram("hermes.subagent.duration", "s", _AGENT_SECONDS, "How long subagents ran.", SUBAGENT)
APPROVALS = _counter("hermes.approvals", "{approval}", "Requests for approval.", TOOL, CHOICE, OUTCOME)
APPROVAL_DURATION = _histogram("hermes.approval.duration", "s", _STEP_SECONDS, "How long they waited.", OUTCOME)
SECRETS_MASKED = _counter("hermes.secrets.masked", "{secret}", "Secrets masked in content.", SECRET_KIND)

BUDGET_LIMIT = _gauge(
    "hermes.budget.limit", "{amount}", "A limit for a day or month, with what the owner has allowed beyond it.", LIMIT
)
BUDGET_SPENT = _gauge(
    "hermes.budget.spent", "{amount}", "What counts against it. Of a limit for each user, the highest spending.", LIMIT
)
BUDGET_RESET = _gauge("hermes.budget.reset.timestamp", "s", "When that spending starts again from zero.", LIMIT)

CRON_LAST_RUN = _gauge("hermes.cron.last_run.timestamp", "s", "When a cron job's last turn ended.", CRON_JOB)
CRON_LAST_SUCCESS = _gauge(
    "hermes.cron.last_success.timestamp", "s", "When a cron job's last good run ended.", CRON_JOB
)
CRON_NEXT_RUN = _gauge("hermes.cron.next_run.timestamp", "s", "When a cron job is next due, unless paused.", CRON_JOB)
CRON_STATE = _gauge(
    "hermes.cron.state.timestamp",
    "s",
    "When a cron job was seen in this state. It is still in it while this equals `hermes.metrics.timestamp`.",
    *(CRON_JOB, JOB_STATE),
)
CRON_GAP = _gauge(
    "hermes.cron.gap",
    "s",
    "The longest recent gap between two runs of a cron job. It shrinks by a tenth of the time that passes.",
    CRON_JOB,
)

GEN_AI_DURATION = _histogram(
    "gen_ai.client.operation.duration", "s", _GEN_AI_SECONDS, "How long model calls took.", *_GEN_AI, ERROR_TYPE
)
GEN_AI_FIRST_CHUNK = _histogram(
    "gen_ai.client.operation.time_to_first_chunk", "s", _GEN_AI_SECONDS, "The wait for the first token.", *_GEN_AI
)
GEN_AI_TOKENS = _histogram(
    "gen_ai.client.token.usage", "{token}", _GEN_AI_TOKENS, "Tokens of each model call.", *_GEN_AI, GEN_AI_TOKEN_TYPE
)

_OUTBOX = (DESTINATION, OUTBOX)
DELIVERED = _counter("hermes.export.delivered", "{span}", "Spans that a destination took.", *_OUTBOX)
SAMPLED_OUT = _counter("hermes.export.sampled_out", "{span}", "Spans that `sample_rate` left out.", *_OUTBOX)
BACKLOG = _gauge("hermes.export.backlog", "{span}", "Spans that wait for a destination.", *_OUTBOX)
LAG = _gauge("hermes.export.lag", "s", "The age of the span that is first in line, or 0.", *_OUTBOX)
FAILING = _gauge("hermes.export.failing", "{destination}", "1 if the last attempt to send spans failed.", *_OUTBOX)
LOSSES = _counter("hermes.losses", "{item}", "Spans, hook calls or content that had to be dropped.", *_OUTBOX, LOSS)
PENDING_LOSSES = _gauge(
    "hermes.pending_losses", "{item}", "Losses noted while the journal could not be written, and not yet in it."
)
JOURNAL_SIZE = _gauge("hermes.journal.size", "By", "The size of the journal's file.")
JOURNAL_START = _gauge("hermes.journal.start.timestamp", "s", "When the journal, and so every counter, began.")
READ_AT = _gauge("hermes.metrics.timestamp", "s", "When these values were read from the journal.")
