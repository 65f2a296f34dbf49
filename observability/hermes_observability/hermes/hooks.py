"""Hermes's hooks: their names, and which of their arguments are content."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from hermes_observability._util.jsonable import field

Arguments = dict[str, Any]
Accept = Callable[[str, int, Arguments], None]

# Never pre_tool_call: on newer Hermes, a callback there that is slow or overlaps another blocks the user's tool.
HOOKS = (
    "on_session_start",
    "pre_llm_call",
    "post_api_request",
    "api_request_error",
    "post_tool_call",
    "pre_approval_request",
    "post_approval_response",
    "subagent_start",
    "subagent_stop",
    "post_llm_call",
    "on_session_end",
    "on_session_finalize",
    "on_session_reset",
)
SIDE_CALL_HOOKS = ("pre_auxiliary_call", "post_auxiliary_call")
NEWER_HOOKS = ("on_human_input_request", "on_human_input_resolved", "on_skill_lifecycle", "gateway_platform_event")
REQUEST_HOOK = "pre_api_request"
MIDDLEWARE, RETURNED, RAISED = "llm_execution", "llm_execution:return", "llm_execution:raise"
STOPPED = "llm_execution:stop"  # a budget has answered in the model's place
TOOL_MIDDLEWARE, SCRIPT_TOOL = "tool_execution", "tool_execution:return"
CUSTOM_SPAN = "custom_span"

_CONTENT = (
    *("user_message", "assistant_response", "result", "child_goal", "child_summary", "command", "prompt", "args"),
    *("request", "request_messages", "system_prompt", "response", "error", "error_message"),
)
_REVIEW = re.compile(
    r"Review the conversation above and (consider saving to memory|update the skill|update two things)"
)


def known_hooks() -> frozenset[str]:
    """Hermes logs a warning for a hook that it does not have."""
    try:
        from hermes_cli.plugins import VALID_HOOKS
    except ImportError:
        return frozenset((*HOOKS, REQUEST_HOOK))
    return frozenset(VALID_HOOKS)


def turn_kind(prompt: str, given: Arguments) -> str:
    """From the arguments of `pre_llm_call`."""
    if given.get("_thread") == "bg-review" or _REVIEW.match(prompt):
        return "background_review"
    if prompt.startswith("[ASYNC DELEGATION"):
        return "delegation_result"
    return "cron" if given.get("platform") == "cron" else "user"


def is_continuation(prompt: str) -> bool:
    """Whether Hermes itself has begun the turn, to carry on the work of an earlier one."""
    return prompt.startswith(("[ASYNC DELEGATION", "[Continuing toward your standing goal"))


def strip(arguments: Arguments) -> None:
    """Drop the content of a call's plain arguments, and keep the structure."""
    result, error, reply = arguments.get("result"), arguments.get("error"), arguments.get("assistant_message")
    usage = field(arguments.get("response"), "usage")
    arguments.pop("_repeats", None)
    arguments.update({name: None for name in _CONTENT if name in arguments}, _bare=True)
    if isinstance(result, str):
        arguments["result"] = result[-300:]  # never recorded, but it has the exit code
    if isinstance(error, Mapping):
        arguments["error"] = {**error, "message": ""}
    if advisers := arguments.get("moa_references"):
        arguments["moa_references"] = [{**adviser, "output": None} for adviser in advisers]
    if usage is not None:
        arguments["response"] = {"usage": usage}
    if reply is not None:
        calls = [{"id": call.get("id"), "name": call.get("name")} for call in reply.get("tool_calls") or ()]
        arguments["assistant_message"] = {"content": None, "tool_calls": [call | {"arguments": ""} for call in calls]}
