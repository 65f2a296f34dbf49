"""Every attribute that a span carries in the journal. The reference page is generated from here.

None of them holds content. What is unknown is left out, never zero or empty.
"""

from typing import NamedTuple


class Attribute(NamedTuple):
    """An attribute's entry in the reference."""

    name: str
    type: str
    group: str
    description: str


CATALOGUE: list[Attribute] = []


class _Group:
    """A section of the reference. Calling it declares an attribute there."""

    def __init__(self, title: str) -> None:
        self.title = title

    def __call__(self, name: str, type: str, description: str) -> str:
        CATALOGUE.append(Attribute(name, type, self.title, description))
        return name


_shared = _Group("Every span, from its turn")
SESSION_ID = _shared("session.id", "string", "The conversation. It stays the same when compression renames it.")
USER_ID = _shared("user.id", "string", "Who asked; hashed unless `user_ids` says otherwise.")
PLATFORM = _shared("hermes.platform", "string", "Where the turn came from: `cli`, `cron`, `telegram` and so on.")
PROFILE = _shared("hermes.profile", "string", "The Hermes profile.")
ENVIRONMENT = _shared("deployment.environment.name", "string", "The `environment` setting.")
RELEASE = _shared("hermes.release", "string", "The `release` setting.")
TAGS = _shared("hermes.tags", "string[]", "The `tags` setting.")
TURN_KIND = _shared(
    "hermes.turn.kind",
    "string",
    "`user`, `cron`, `delegation_result`, `background_review`, or `other` for a step outside any turn.",
)
CRON_JOB_ID = _shared("hermes.cron.job.id", "string", "The cron job that started the turn.")
CRON_JOB_NAME = _shared("hermes.cron.job.name", "string", "Its name.")
CRON_RUN_ID = _shared("hermes.cron.execution.id", "string", "Hermes's id for this run of the job.")
KANBAN_BOARD = _shared("hermes.kanban.board", "string", "On a kanban worker's turns: the board.")
KANBAN_TASK = _shared("hermes.kanban.task.id", "string", "The task that the worker was started for.")
KANBAN_RUN = _shared("hermes.kanban.run.id", "string", "The run of that task; each new attempt has its own.")
IMPORTED = _shared("hermes.imported", "boolean", "Made from Hermes's history, so its times and tokens are approximate.")
SHARED = frozenset(attribute.name for attribute in CATALOGUE)

_any = _Group("Any span")
ERROR_TYPE = _any("error.type", "string", "A short, fixed name for what went wrong, on a span that is not ok.")
SUBAGENT_ID = _any("hermes.subagent.id", "string", "On a subagent and its steps: Hermes's id for it.")
SUBAGENT_ROLE = _any("hermes.subagent.role", "string", "On a subagent and its steps: `leaf` or `orchestrator`.")
RAW_SESSION_ID = _any("hermes.session.id", "string", "Hermes's own session id, where it differs from `session.id`.")
MASKED = _any("hermes.masked", "string[]", "One `kind@place` for each secret masked in what is new in this span.")
CUT = _any("hermes.content.cut", "string[]", "The content fields that were shortened.")
DROPPED = _any(
    "hermes.content.dropped", "string", "Why it is missing: `pressure`, `exit`, `unreadable` or `retention`."
)

_agent = _Group("Turns and subagents")
TURN_ID = _agent("hermes.turn.id", "string", "Hermes's id for the turn.")
CONVERSATION = _agent("hermes.conversation.key", "string", "A keyed hash of the gateway's session key: one chat.")
END_REASON = _agent(
    "hermes.end_reason",
    "string",
    "Why it ended: `completed`; a provider's failure, such as `auth` or `rate_limit`; `max_turns`, `truncated` or"
    " `budget` at a limit; `unknown_tool` or `invalid_arguments` after an unusable tool call; `no_answer` or"
    " `guardrail_halt` if Hermes ended it; `process_exit`, `process_died`, `session_closed` or `superseded` if it was"
    " still open then; `silence` or `evicted` if we closed it.",
)
CRON_TRIGGER = _agent("hermes.cron.trigger", "string", "What ran the job: `builtin` for its schedule, or `direct`.")
CRON_SCHEDULED_AT = _agent("hermes.cron.scheduled_at", "string", "When the run was due, in ISO 8601.")
FLAGS = _agent("hermes.flags", "string[]", "On a turn: the flags known when it ended. Later ones are only scores.")
ON_FALLBACK = _agent("hermes.on_fallback", "boolean", "The turn began on a fallback model, not on the chosen one.")
SKILLS = _agent("hermes.skills", "string[]", "The skills that it loaded.")
TOTAL_MODEL_CALLS = _agent("hermes.total.model_calls", "int", "Model attempts below it that had ended when it did.")
TOTAL_TOOL_CALLS = _agent("hermes.total.tool_calls", "int", "Tool calls, likewise.")
TOTAL_FAILURES = _agent("hermes.total.failures", "int", "Model attempts and tool calls that failed, likewise.")
TOTAL_FLAGS = _agent("hermes.total.flags", "int", "On a turn that was judged as it ended: how many flags it had then.")
TOTAL_TOKENS = _agent("hermes.total.tokens", "int", "Tokens, likewise.")
TOTAL_COST = _agent("hermes.total.cost_usd", "double", "The cost of the calls that have a price, likewise.")
TOTAL_CHANGES = {
    kind: _agent(f"hermes.total.changes.{kind}", "int", f"Changes of the kind `{kind}`, likewise. Absent for none.")
    for kind in ("memory", "skill", "cron", "file", "message", "command", "tool")
}
TIME_MODEL = _agent(
    "hermes.time.model_seconds", "double", "Time in its own model calls. The five add up to its length."
)
TIME_TOOLS = _agent("hermes.time.tools_seconds", "double", "Time with a tool running and no approval pending.")
TIME_RETRY_WAIT = _agent("hermes.time.retry_wait_seconds", "double", "Time between a failed attempt and the next.")
TIME_APPROVAL = _agent("hermes.time.approval_seconds", "double", "Time waiting for an approval.")
TIME_OTHER = _agent("hermes.time.other_seconds", "double", "The rest: Hermes's own work, such as compression.")

_model = _Group("Model calls")
PROVIDER = _model("gen_ai.provider.name", "string", "The provider, as Hermes names it; on OTLP, as GenAI does.")
REQUEST_MODEL = _model("gen_ai.request.model", "string", "The model asked for. Also on turns and retry waits.")
RESPONSE_MODEL = _model("gen_ai.response.model", "string", "The model that answered.")
RESPONSE_ID = _model("gen_ai.response.id", "string", "The provider's id for the reply.")
FINISH_REASONS = _model("gen_ai.response.finish_reasons", "string[]", "Why the model stopped.")
FIRST_CHUNK = _model("gen_ai.response.time_to_first_chunk", "double", "Seconds to the first token, where Hermes says.")
MAX_TOKENS = _model("gen_ai.request.max_tokens", "int", "A request parameter.")
TEMPERATURE = _model("gen_ai.request.temperature", "double", "A request parameter.")
TOP_P = _model("gen_ai.request.top_p", "double", "A request parameter.")
REASONING_LEVEL = _model("gen_ai.request.reasoning.level", "string", "The reasoning effort asked for.")
SERVER_ADDRESS = _model("server.address", "string", "The provider's host.")
SERVER_PORT = _model("server.port", "int", "The provider's port.")
STATUS_CODE = _model("http.response.status_code", "int", "The HTTP status of a failed attempt.")
API_MODE = _model("hermes.api_mode", "string", "`chat_completions`, `anthropic_messages`, `codex_responses` ...")
CALL_NUMBER = _model(
    "hermes.call.number", "int", "Which call of its agent this is, from 1. Also on the tools it asked for."
)
ATTEMPT = _model("hermes.call.attempt", "int", "Which attempt at that call this is, from 1.")
FAILURE_REASON = _model("hermes.failure_reason", "string", "Such as `rate_limit` or `auth`. Also on retry waits.")
MESSAGE_COUNT = _model("hermes.request.message_count", "int", "Messages in the request.")
FIXED_TOKENS = _model(
    "hermes.request.fixed_tokens", "int", "An estimate of the tokens in the system prompt and the tools' definitions."
)
PROMPT_VERSION = _model(
    "hermes.prompt.version", "string", "A hash of the system prompt and tools, without what always changes."
)
MCP_SERVERS = _model("hermes.mcp.servers", "string[]", "In Langfuse: the MCP servers its turn had asked for by then.")
CHANGED_FROM = _model(
    "hermes.request.changed_from", "int", "The first message, from 0, that was rewritten since its agent's last call."
)
TOOLS_CHANGED = _model("hermes.request.tools_changed", "boolean", "The tools differ from its agent's last call.")
CONTEXT_LENGTH = _model("hermes.context_length", "int", "The model's context window, where Hermes knows it.")
INPUT_TOKENS = _model("gen_ai.usage.input_tokens", "int", "Prompt tokens, cached ones included.")
OUTPUT_TOKENS = _model("gen_ai.usage.output_tokens", "int", "Reply tokens, reasoning included.")
CACHE_READ_TOKENS = _model("gen_ai.usage.cache_read.input_tokens", "int", "Prompt tokens read from the cache.")
CACHE_WRITE_TOKENS = _model("gen_ai.usage.cache_creation.input_tokens", "int", "Prompt tokens written to the cache.")
REASONING_TOKENS = _model("gen_ai.usage.reasoning.output_tokens", "int", "Reply tokens spent on reasoning.")
CACHE_WRITE_1H_TOKENS = _model("hermes.usage.cache_write_1h_tokens", "int", "Of those written, those kept for an hour.")
WEB_SEARCHES = _model("hermes.usage.web_searches", "int", "Web searches that the provider ran and bills.")
USAGE_INCOMPLETE = _model("hermes.usage.incomplete", "boolean", "The provider served more than the usage counts.")
CACHE_UNKNOWN = _model("hermes.usage.cache_unknown", "boolean", "Some of the prompt may have come from the cache.")
SERVICE_TIER = _model("hermes.service_tier", "string", "The provider's service tier, such as `priority` or `flex`.")
REGION = _model("hermes.region", "string", "Where the provider says that it ran the model.")
COST_STATUS = _model(
    "hermes.cost.status", "string", "`billed`, `estimated`, `lower_bound`, `upper_bound`, `included` or `unknown`."
)
COST_SOURCE = _model(
    "hermes.cost.source", "string", "Whose price it is: `user`, `provider`, `endpoint`, `genai-prices` or `hermes`."
)
COST = _model("hermes.cost.total_usd", "double", "What the call cost. Absent when included or unknown.")
LIST_COST = _model("hermes.cost.list_usd", "double", "What a call under a subscription would have cost at list price.")
STATED_COST = _model("hermes.cost.stated_usd", "double", "The provider's own charge, where your price replaced it.")
COST_INPUT = _model("hermes.cost.input_usd", "double", "The part of the cost for uncached prompt tokens.")
COST_OUTPUT = _model("hermes.cost.output_usd", "double", "The part for reply tokens.")
COST_CACHE_READ = _model("hermes.cost.cache_read_usd", "double", "The part for cache reads.")
COST_CACHE_WRITE = _model("hermes.cost.cache_write_usd", "double", "The part for cache writes.")
CACHE_SAVINGS = _model(
    "hermes.cost.cache_savings_usd",
    "double",
    "What cache reads saved, less the premium for writes. It can be negative.",
)
CACHE_PREMIUM = _model("hermes.cost.cache_premium_usd", "double", "What cache writes cost above the input price.")
SIDE_TASK = _model("hermes.side_task", "string", "On Hermes's own calls: `title_generation`, `compression` ...")
MIXTURE = _model("hermes.mixture.preset", "string", "On the aggregator of a mixture of agents: the preset.")
CALL_COUNT = _model("hermes.call.count", "int", "On a span from Hermes's ledger: how many calls it stands for.")
APPROXIMATE = _model("hermes.approximate", "boolean", "Made from Hermes's records, so its times are approximate.")

_tool = _Group("Tools")
TOOL_NAME = _tool("gen_ai.tool.name", "string", "The tool.")
TOOL_CALL_ID = _tool("gen_ai.tool.call.id", "string", "The provider's id for the call.")
EXIT_CODE = _tool("process.exit.code", "int", "The exit code of a shell command.")
MCP_SERVER = _tool("hermes.mcp.server", "string", "The MCP server that has the tool.")
SKILL = _tool("hermes.skill.name", "string", "The skill that the call loaded or changed.")
CHANGE_KINDS = _tool("hermes.change.kinds", "string[]", "The kind of each change that the call made, or `none`.")

_approval = _Group("Approvals and waits for input")
INPUT_KIND = _approval("hermes.input.kind", "string", "On an `input wait`: what Hermes asked for, such as `clarify`.")
APPROVAL_TOOL = _approval("hermes.approval.tool", "string", "The tool that asked.")
APPROVAL_RULE = _approval("hermes.approval.rule", "string", "The rule that the command matched.")
APPROVAL_SURFACE = _approval("hermes.approval.surface", "string", "Where it was asked: `cli`, `gateway` or `smart`.")
APPROVAL_CHOICE = _approval("hermes.approval.choice", "string", "The answer, such as `once`, `deny` or `timeout`.")
APPROVAL_DECIDED_BY = _approval("hermes.approval.decided_by", "string", "Who decided, where Hermes says.")

_custom = _Group("Spans of plugins and libraries")
CUSTOM_SCOPE = _custom("hermes.custom.scope", "string", "The OpenTelemetry instrumentation scope that made the span.")
CUSTOM_KIND = _custom("hermes.custom.kind", "string", "Its OpenTelemetry span kind, such as `client`.")

_score = _Group("Scores")
SCORE_TURN_START = _score("hermes.score.turn_start_ms", "int", "When the scored turn began, in Unix milliseconds.")
SCORE_NAME = _score("hermes.score.name", "string", "What is scored.")
SCORE_VALUE = _score("hermes.score.value", "double", "1 for good, 0 for bad. For a flag, 1.")
SCORE_LABEL = _score("hermes.score.label", "string", "A pulled score's category, or `true` or `false`.")
SCORE_SOURCE = _score("hermes.score.source", "string", "Who gave a pulled score: `annotation`, `eval` or `api`.")
SCORE_PROJECT = _score("hermes.score.project", "string", "The address of the project that a pulled score came from.")
SCORE_FLAG = _score("hermes.score.flag", "string", "On a score that raises a flag on its turn: the flag.")
SCORE_STEPS = _score("hermes.score.steps", "string[]", "The ids of the spans that are a flag's evidence.")
SCORE_REASON = _score("hermes.score.reason", "string", "Why the flag was raised, in a sentence without content.")
