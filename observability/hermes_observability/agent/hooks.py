"""What runs on the agent's thread: read the clock, add what only this thread knows, and hand the call over."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from hermes_observability._util.guard import report
from hermes_observability._util.jsonable import field, to_plain
from hermes_observability.hermes import stream_drops
from hermes_observability.hermes.context import asker_key, prompt_message
from hermes_observability.hermes.home import scoped_environment, secret_scope
from hermes_observability.hermes.hooks import MIDDLEWARE, RAISED, RETURNED, SCRIPT_TOOL, Accept, Arguments
from hermes_observability.hermes.loading import waits_out_outages
from hermes_observability.hermes.stopping import answer_in_place

_UNUSED = ("conversation_history", "middleware_trace", "original_request", "original_args", "tool_call_history")
#: What is read of a reply, in any provider's format or in Hermes's own. One of them also repeats the whole request.
_OF_A_REPLY = (
    *("id", "model", "usage", "service_tier", "stop_reason", "incomplete_details", "choices", "output", "output_text"),
    *("content", "tool_calls", "refusal", "reasoning", "reasoning_content", "reasoning_details", "provider_data"),
)


def callback(hook: str, accept: Accept) -> Callable[..., None]:
    def observe(**arguments: Any) -> None:
        _note(accept, hook, arguments)

    return observe


def middleware(accept: Accept) -> Callable[..., Any]:
    """Notes each model call, and passes it on unchanged, unless a budget's guard has answered it."""

    def observe(request: Any, next_call: Callable[[], Any], **context: Any) -> Any:
        context.pop("original_request", None)
        _note(accept, MIDDLEWARE, noted := {**context, "request": request})
        if "_answer" in noted:
            return answer_in_place(noted["_answer"], context)
        streams = stream_drops.stream_counter()
        try:
            response = next_call()
        except BaseException as error:
            _note(accept, RAISED, {**context, "error": _described(_unwrapped(error)), "_streams": streams()})
            raise
        _note(accept, RETURNED, {**context, "response": response, "_streams": streams()})
        return response

    return observe


def tool_middleware(accept: Accept) -> Callable[..., Any]:
    """Notes the tools that a script calls, which have no id and from Hermes 0.20 reach no hook."""

    def observe(next_call: Callable[[], Any], **context: Any) -> Any:
        began = time.monotonic()
        try:
            context["result"] = next_call()
            return context["result"]
        except BaseException as error:
            context["error"] = _described(_unwrapped(error))
            raise
        finally:
            if not context.get("tool_call_id"):
                _note(accept, SCRIPT_TOOL, {**context, "duration_ms": (time.monotonic() - began) * 1000})

    return observe


def _note(accept: Accept, hook: str, arguments: Arguments) -> None:
    try:
        accept(hook, time.time_ns(), arguments)
    except Exception:
        report(f"noting {hook}")


def _unwrapped(error: BaseException) -> BaseException:
    """The real error in the wrapper that `next_call` raises.

    Unwrapping it, Hermes overwrites the real error's __context__ with the wrapper, and its retry logic follows that
    chain to find an HTTP status. This keeps the chain whole.
    """
    original = error.__dict__.get("original") if isinstance(error, Exception) else None
    if not isinstance(original, BaseException):
        return error
    error.__cause__ = original.__context__
    return original


def with_extras(ctx: Any, accept: Accept) -> Accept:
    """Adds what Hermes tells a plugin beside a hook's arguments, and leaves out the calls that concern no turn."""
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
            return  # such as `hermes skills install`, which must not start a worker
        accept(hook, at, arguments)

    return extended


def prepare(hook: str, arguments: Arguments) -> None:
    """Make the arguments fit for another process: without what is not read, and with what only this one knows."""
    for name in _UNUSED:
        arguments.pop(name, None)
    if hook == MIDDLEWARE:
        if isinstance(arguments["request"], dict):
            arguments["request"] = dict(arguments["request"])  # it will be shortened
    elif hook == RETURNED:
        arguments["response"] = _reply(arguments.get("response"))
    elif hook == "post_api_request":
        arguments.pop("response", None)  # a shortened copy of assistant_message
        arguments["assistant_message"] = _reply(arguments.get("assistant_message"))
    elif hook == "api_request_error":
        arguments.pop("request", None)
    elif hook == "pre_llm_call":
        # These come from context variables, which only the hook's own thread can read.
        arguments |= {"_asker": asker_key(), "_thread": threading.current_thread().name}
        if arguments.get("platform") != "subagent":
            arguments["_env"] = scoped_environment(secret_scope())
    if hook in (RETURNED, RAISED, "api_request_error") and (drops := stream_drops.recent()):
        arguments["_drops"] = drops


def _reply(reply: object) -> Arguments | None:
    if reply is None:
        return None
    plain: Arguments = to_plain({name: value for name in _OF_A_REPLY if (value := field(reply, name)) is not None})
    return plain


def _described(error: BaseException) -> Arguments:
    """Not the error itself, whose traceback would keep the agent's frames alive."""
    try:
        message, status = str(error), getattr(error, "status_code", None)
    except Exception:
        message, status = "", None
    return {"type": type(error).__name__, "message": message, "status_code": status}
