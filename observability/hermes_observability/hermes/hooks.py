"""What runs on the agent's thread: read the clock, copy only what Hermes may change, and hand it over."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from hermes_observability._util.guard import report
from hermes_observability._util.prefix import common_prefix
from hermes_observability.hermes.context import asker_key
from hermes_observability.hermes.home import secret_scope
from hermes_observability.hermes.stream_drops import stream_counter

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
REQUEST_HOOK = "pre_api_request"
MIDDLEWARE, RETURNED, RAISED = "llm_execution", "llm_execution:return", "llm_execution:raise"
TOOL_MIDDLEWARE, SCRIPT_TOOL = "tool_execution", "tool_execution:return"
CUSTOM_SPAN = "custom_span"

_UNUSED = ("conversation_history", "middleware_trace", "original_request", "original_args", "tool_call_history")
_TEXTS = ("user_message", "assistant_response", "result", "child_goal", "child_summary", "command", "prompt")
_CONTENT = (*_TEXTS, "args", "request", "request_messages", "system_prompt", "response", "error", "error_message")
_CALL_BYTES = 1500
_MESSAGE_BYTES = 300  # Hermes makes a new dict for each message of each request; the text is shared
_POINTER_BYTES = 8


def known_hooks() -> frozenset[str]:
    """Hermes logs a warning for a hook that it does not have."""
    try:
        from hermes_cli.plugins import VALID_HOOKS
    except ImportError:
        return frozenset((*HOOKS, REQUEST_HOOK))
    return frozenset(VALID_HOOKS)


def callback(hook: str, accept: Accept) -> Callable[..., None]:
    def observe(**arguments: Any) -> None:
        _note(accept, hook, arguments)

    return observe


def middleware(accept: Accept) -> Callable[..., Any]:
    """Notes each model call, and passes it on unchanged."""

    def observe(request: Any, next_call: Callable[[], Any], **context: Any) -> Any:
        context.pop("original_request", None)
        _note(accept, MIDDLEWARE, {**context, "request": request})
        streams = stream_counter()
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


def snapshot(hook: str, arguments: Arguments) -> int:
    """Make the arguments safe to read later on another thread. About how many bytes they keep alive."""
    for name in _UNUSED:
        arguments.pop(name, None)
    size = _CALL_BYTES
    if hook == MIDDLEWARE:
        if isinstance(arguments["request"], dict):
            request = arguments["request"] = dict(arguments["request"])
            size += _copy_messages(request, "messages" if "messages" in request else "input")
    elif hook in ("post_tool_call", SCRIPT_TOOL, CUSTOM_SPAN):
        if isinstance(arguments.get("args"), dict):
            arguments["args"] = dict(arguments["args"])
            size += sum(len(value) for value in arguments["args"].values() if type(value) is str)
    elif hook == "post_api_request":
        arguments.pop("response", None)  # a shortened copy of assistant_message
        if getattr(reply := arguments.get("assistant_message"), "tool_calls", None):
            arguments["assistant_message"] = copy.copy(reply)  # Hermes takes out the calls that it will not run
        size += arguments.get("assistant_content_chars") or 0
    elif hook == "pre_llm_call":
        # These are context variables, which only the hook's own thread can read.
        arguments |= {"_asker": asker_key(), "_scope": secret_scope(), "_thread": threading.current_thread().name}
    elif hook == "api_request_error":
        arguments.pop("request", None)
    elif "request_messages" in arguments:
        size += 50_000 + _copy_messages(arguments, "request_messages")
    for name in _TEXTS:
        if name in arguments and isinstance(text := arguments[name], str | bytes):
            size += len(text)
    return size


def share_history(arguments: Arguments, histories: dict[object, list[object]]) -> int:
    """Make a request use the messages that its session's last one has too. About how many bytes that frees."""
    request, session = arguments["request"], arguments.get("session_id")
    messages = request.get("messages", request.get("input")) if isinstance(request, dict) else None
    if not isinstance(messages, list) or not messages:
        return 0
    earlier, histories[session] = histories.get(session, []), messages
    shared = common_prefix(earlier, messages)
    messages[:shared] = earlier[:shared]
    return (_MESSAGE_BYTES - _POINTER_BYTES) * shared


def strip(arguments: Arguments) -> int:
    """Drop the content and keep the structure. The size, as for `snapshot`."""
    result, error, reply = arguments.get("result"), arguments.get("error"), arguments.get("assistant_message")
    usage = getattr(arguments.get("response"), "usage", None)
    arguments.update({name: None for name in _CONTENT if name in arguments}, _bare=True)
    if isinstance(result, str):
        arguments["result"] = result[-300:]  # never recorded, but it has the exit code
    if isinstance(error, Mapping):
        arguments["error"] = {**error, "message": ""}
    if advisers := arguments.get("moa_references"):
        arguments["moa_references"] = [{**adviser, "output": None} for adviser in advisers]
    if usage is not None:
        arguments["response"] = SimpleNamespace(usage=usage)
    if reply is not None:
        calls = [SimpleNamespace(id=c.id, name=c.name, arguments="") for c in getattr(reply, "tool_calls", None) or ()]
        arguments["assistant_message"] = SimpleNamespace(content=None, tool_calls=calls)
    return _CALL_BYTES


def _copy_messages(holder: Arguments, key: str) -> int:
    """Hermes appends to the list, and rewrites the system prompt in place when it turns to a fallback provider."""
    if not isinstance(holder.get(key), list) or not holder[key]:
        return 0
    messages = holder[key] = holder[key].copy()
    if isinstance(messages[0], dict):
        messages[0] = dict(messages[0])
    return _MESSAGE_BYTES * len(messages)


def _described(error: BaseException) -> Arguments:
    """Not the error itself, whose traceback would keep the agent's frames alive."""
    try:
        message, status = str(error), getattr(error, "status_code", None)
    except Exception:
        message, status = "", None
    return {"type": type(error).__name__, "message": message, "status_code": status}
