"""The hooks of newer Hermes, and what it tells a plugin beside a hook's arguments. This runs on the agent's thread."""

from __future__ import annotations

from typing import Any

from hermes_observability.hermes.context import prompt_message
from hermes_observability.hermes.hooks import Accept, Arguments
from hermes_observability.hermes.loading import waits_out_outages

NEWER_HOOKS = ("on_human_input_request", "on_human_input_resolved", "on_skill_lifecycle", "gateway_platform_event")


def with_extras(ctx: Any, accept: Accept) -> Accept:
    """Adds to the hook calls that lack something, and leaves out those that say nothing of a turn."""
    outage_waits, cron_run = waits_out_outages(), getattr(ctx, "current_cron_execution", None)

    def extended(hook: str, at: int, arguments: Arguments) -> None:
        if hook == "pre_llm_call":
            if arguments.get("platform") == "telegram":
                arguments["_message"] = prompt_message()
            elif arguments.get("platform") == "cron" and cron_run:
                arguments["_cron_run"] = cron_run()
        elif hook == "api_request_error":
            arguments["_outage_waits"] = outage_waits
        elif hook == "on_skill_lifecycle" and arguments.get("action") != "loaded":
            return  # such as `hermes skills install`, which must not start a writer
        accept(hook, at, arguments)

    return extended
