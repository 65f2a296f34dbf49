"""All that we lean on in Hermes and that it does not promise to keep: tables, columns, names and phrases.

`doctor` probes each entry. Code that starts to use such a thing adds it here, with what users lose if it goes.
"""

from __future__ import annotations

from dataclasses import replace

from hermes_observability.hermes.databases import EXECUTIONS
from hermes_observability.hermes.probes import Columns, Names, Phrases

ROUTE = "model billing_provider billing_base_url billing_mode"
AMOUNTS = """api_call_count estimated_cost_usd actual_cost_usd
  input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens"""

#: Without these, history cannot be divided into turns.
TRANSCRIPT = (
    Columns(
        "sessions",
        "id source parent_session_id started_at ended_at end_reason model_config",
        "`import` cannot run, and a session that compression renames counts as two",
    ),
    Columns(
        "messages",
        "id session_id timestamp finish_reason observed role content tool_calls tool_call_id",
        "`import` cannot run, and turns that Codex runs have no steps",
    ),
)
LEDGER = Columns(
    "session_model_usage",
    f"session_id task first_seen last_seen {ROUTE} {AMOUNTS}",
    "the tokens and cost of imported turns, and of side calls that reach no hook, are unknown",
    since_schema=22,
)
#: Without these, not even the number of side calls can be read.
LEDGER_CALLS = replace(LEDGER, names=f"session_id task last_seen {ROUTE} api_call_count")
USAGE = (LEDGER, Columns("sessions", f"{ROUTE} {AMOUNTS}", "the tokens and cost of imported turns are unknown"))

TABLES = (
    *TRANSCRIPT,
    *USAGE,
    Columns("sessions", "user_id system_prompt message_count", "imported turns lack their user or system prompt"),
    Columns("sessions", "session_key origin_json", "imported turns lack their chat or user", since_schema=22),
    Columns("sessions", "system_prompt_hash", "imported turns lack their system prompt", since_schema=31),
    Columns("system_prompts", "hash prompt", "imported turns lack their system prompt", since_schema=31),
    Columns("messages", "tool_name reasoning platform_message_id", "imported turns lack some details"),
    Columns(
        "executions",
        "id job_id source pid status claimed_at started_at finished_at error",
        "cron runs that fail before the agent starts are not seen",
        file=EXECUTIONS,
    ),
)

_PRICES = "Hermes's own prices are not used, so some costs are unknown or come from the price list"
_TOOL_ADVICE = "`context` cannot tell which toolset a tool belongs to, or how to turn it off"
_PAST_TOOLS = "`context` cannot measure the tools of imported turns"
_FAILED_SIDE_CALL = "a side call that failed may be missing from its turn"
_GOAL = "a `/goal` may go on asking after a budget has stopped its turn"
_AGENT = "run_agent.py agent/*.py"

CODE: tuple[Names | Phrases, ...] = (
    Names("hermes_constants", "get_hermes_home", "turns may be stored under the wrong profile"),
    Names("hermes_cli.config", "load_config", "the plugin cannot load"),
    Names("hermes_cli.env_loader", "load_hermes_dotenv", "a .env file that is not UTF-8 cannot be read"),
    Phrases("hermes_cli/auth*.py", ('"auth.json"',), "Hermes's own tokens are masked only by their shape or name"),
    Names("hermes_cli.plugins", "VALID_HOOKS", "the hooks of newer Hermes are not used"),
    Names("hermes_cli.plugins", "discover_plugins get_plugin_manager", "`doctor` cannot ask what Hermes loads"),
    Names("hermes_cli.main", "main", "`demo` and `watch --install` cannot start Hermes"),
    Names(
        "agent.secret_scope",
        "current_secret_scope is_multiplex_active",
        "a gateway with several profiles may send with the wrong profile's keys",
        since="0.19",
    ),
    Names("hermes_logging", "_queued_file_handlers", "our last lines may be missing from Hermes's log", since="0.19"),
    Names(
        "gateway.session_context",
        "_SESSION_KEY _SESSION_CHAT_ID _SESSION_MESSAGE_ID",
        "a turn may not be tied to its chat, so `/trace` and reactions may not find it",
    ),
    Phrases(
        "gateway/delivery_ledger.py",
        ("delivery_obligations", "obligation_id", "session_key", "created_at", "updated_at", "last_error", '"failed"'),
        "an answer that a platform refused gets no flag",
        since="0.19",
    ),
    Phrases(
        "agent/*.py",
        ("on %s (%s), trying fallback", "Failed to generate context summary", "Title generation failed"),
        "side calls that fail may go unnoticed",
    ),
    Phrases("cron/jobs.py", ("last_delivery_error", "last_run_at"), "`jobs` misses answers that were not delivered"),
    Phrases("gateway/run*.py", ("def _session_key_for_source",), "`/trace` finds no turns in a gateway"),
    Phrases(
        "gateway/run*.py",
        ("def _resolve_profile_home_for_source", "def _normalize_source_for_session_key"),
        "`/trace` finds no turns in some chats",
        since="0.19",
    ),
    Names("agent.usage_pricing", "resolve_billing_route _lookup_official_docs_pricing", _PRICES),
    Phrases(
        "agent/usage_pricing.py",
        ("input_cost_per_million", "output_cost_per_million", "request_cost", "subscription_included"),
        _PRICES,
    ),
    Names("agent.usage_pricing", "normalize_usage", "tokens are unknown in a format that only Hermes can read"),
    Names(
        "agent.model_metadata",
        "_model_metadata_cache _endpoint_model_metadata_cache",
        "the prices and context windows that an endpoint lists are not used",
    ),
    Names("hermes_cli.models", "_PROVIDER_MODELS OPENROUTER_MODELS", "`doctor` cannot say which models have a price"),
    Names("hermes_cli.auth", "PROVIDER_REGISTRY", "`doctor` cannot say which models have a price"),
    Phrases(
        f"hermes_cli/middleware.py {_AGENT}",
        ("def _run_execution_chain", "terminal_call", "_stream_writer_token"),
        "a stream that broke and was asked for again may go unnoticed, with the tokens that it cost",
        since="0.19",
    ),
    Names("agent.aux_accounting", "get_accounting_context", _FAILED_SIDE_CALL, since="0.19", until="0.19"),
    Names("hermes_logging", "_session_context", _FAILED_SIDE_CALL, until="0.19"),
    Names("hermes_cli.goals", "GoalManager", _GOAL),
    Phrases("cli.py hermes_cli/cli*.py", ("def _get_goal_manager", "._cli_ref = self"), _GOAL),
    Phrases("hermes_cli/goals.py", ("[Continuing toward your standing goal",), _GOAL),
    Phrases(_AGENT, ("def _fire_stream_delta",), "a client that streams may not show why a budget stopped its turn"),
    Names(
        "agent.auxiliary_client",
        "resolve_provider_client _build_call_kwargs auxiliary_max_tokens_param CodexAuxiliaryClient",
        "`replay` cannot call a model",
    ),
    Names("hermes_cli.runtime_provider", "resolve_runtime_provider", "`replay` cannot find a provider"),
    Names("toolsets", "TOOLSETS", _TOOL_ADVICE),
    Names("tools.registry", "registry", _TOOL_ADVICE),
    Names("hermes_cli.platforms", "PLATFORMS", _TOOL_ADVICE),
    Names("cron.jobs", "update_job", "`tune` cannot change a cron job"),
    Names("hermes_cli.tools_config", "_get_platform_tools", _PAST_TOOLS),
    Names("model_tools", "get_tool_definitions", _PAST_TOOLS),
    Phrases(
        "cron/jobs.py",
        ('"jobs.json"', '"next_run_at"', '"last_status"', '"last_delivery_error"', '"enabled_toolsets"'),
        "cron jobs lose their names, and the watch cannot tell how they fare",
    ),
    Phrases(
        _AGENT,
        ("[CONTEXT COMPACTION", "maximum number of tool-calling iterations", "Operation interrupted", "Tool loop"),
        "`import` takes some of Hermes's own notes for prompts, answers or results",
    ),
    Phrases(_AGENT, ("Review the conversation above",), "Hermes's background reviews count as users' turns"),
    Phrases("tools/*.py", ("[ASYNC DELEGATION",), "the results of subagents count as users' prompts", since="0.19"),
    Phrases("cron/*.py", ("You are running as a scheduled cron job",), "a cron job's prompt has Hermes's preamble"),
)
