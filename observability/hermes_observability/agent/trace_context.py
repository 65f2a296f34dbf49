"""Trace context on the agent's own threads: the tool that is running, and the `traceparent` of outgoing calls.

Spans are assembled later, in the worker. A call cannot wait for that, so its ids are worked out here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from hermes_observability._util.guard import guarded
from hermes_observability.hermes.hooks import Accept, Arguments, turn_kind
from hermes_observability.model import ids

Middleware = Callable[..., Any]

#: Their clients take `extra_headers`. Bedrock's would raise.
_TAKE_HEADERS = ("chat_completions", "anthropic_messages", "codex_responses")
_MCP_TOOLS = ("mcp_", "tool_call")  # the second is the bridge through which newer Hermes reaches them
_IDS_KEPT = 5000


@dataclass(slots=True)
class RunningTool:
    """A tool call that is under way, and where to report what happens inside it."""

    accept: Accept
    ids: Arguments  # session_id, turn_id, api_request_id, tool_call_id and tool_name
    running: bool = True  # a thread that the tool started may keep this after the tool has returned


RUNNING_TOOL: ContextVar[RunningTool | None] = ContextVar("hermes_observability.running_tool", default=None)


class TraceContext:
    """A wrapper for our hooks and middleware that passes the trace's ids on. Without `targets` it changes no call."""

    def __init__(self, targets: Collection[str]) -> None:
        self._targets = targets
        self._traces: dict[str, str] = {}  # by a turn's id, or a subagent's session, where it is not the turn's own

    def watching(self, accept: Accept) -> Accept:
        def watch(hook: str, at: int, arguments: Arguments) -> None:
            with guarded("following a trace"):
                self._follow(hook, arguments)
            accept(hook, at, arguments)

        return watch if self._targets else accept

    def around_model(self, observe: Middleware) -> Middleware:
        def propagate(request: Any, next_call: Callable[..., Any], **context: Any) -> Any:
            sent, span = request, os.urandom(8).hex()
            with guarded("adding a traceparent"):
                if _takes_header(request, context):
                    header = {"traceparent": _traceparent(self._trace(context), span)}
                    sent = {**request, "extra_headers": {**(request.get("extra_headers") or {}), **header}}
            return observe(request=request, next_call=lambda: next_call(sent), _span_id=span, **context)

        return propagate if "model" in self._targets else observe

    def around_tool(self, observe: Middleware, accept: Accept) -> Middleware:
        def track(**context: Any) -> Any:
            if not (context.get("tool_call_id") and context.get("turn_id")):  # a script's, or inside another tool
                return observe(**context)
            names = "session_id", "turn_id", "api_request_id", "tool_call_id", "tool_name"
            tool = RunningTool(accept, {name: context.get(name) or "" for name in names})
            token = RUNNING_TOOL.set(tool)
            try:
                if "mcp" not in self._targets or not str(context.get("tool_name")).startswith(_MCP_TOOLS):
                    return observe(**context)
                with self._as_current_span(tool.ids):
                    return observe(**context)
            finally:
                tool.running = False
                RUNNING_TOOL.reset(token)

        return track

    @contextmanager
    def _as_current_span(self, tool: Arguments) -> Iterator[None]:
        """The MCP client copies OpenTelemetry's current context into its request."""
        with ExitStack() as stack:
            with guarded("adding a traceparent"):
                from opentelemetry import context
                from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

                span = ids.tool_span_id(tool["turn_id"], tool["api_request_id"], tool["tool_call_id"])
                carrier = {"traceparent": _traceparent(self._trace(tool), span)}
                current = TraceContextTextMapPropagator().extract(carrier, context.get_current())
                stack.callback(context.detach, context.attach(current))
            yield

    def _follow(self, hook: str, given: Arguments) -> None:
        if hook == "subagent_start":
            parent = {"turn_id": given.get("parent_turn_id"), "session_id": given.get("parent_session_id")}
            self._remember(given.get("child_session_id"), self._trace(parent))
        elif hook == "pre_llm_call":
            self._remember(given.get("turn_id"), self._traces.get(str(given.get("session_id"))) or _caller(given))

    def _trace(self, given: Arguments) -> str:
        turn, session = str(given.get("turn_id")), str(given.get("session_id"))
        return self._traces.get(turn) or self._traces.get(session) or ids.trace_id(turn)

    def _remember(self, key: object, trace: str | None) -> None:
        if key and trace:
            self._traces[str(key)] = trace
            if len(self._traces) > _IDS_KEPT:
                self._traces.pop(next(iter(self._traces)), None)


def _caller(given: Arguments) -> str | None:
    """The trace that a new turn joins through TRACEPARENT."""
    caller, prompt = ids.parse_traceparent(os.environ.get("TRACEPARENT", "")), given.get("user_message")
    kind = turn_kind(prompt if isinstance(prompt, str) else "", given)
    return caller[0] if caller and ids.joins_caller(given.get("platform"), kind) else None


def _takes_header(request: Any, context: Arguments) -> bool:
    """A `traceparent` that is there already stays."""
    return (
        context.get("api_mode") in _TAKE_HEADERS
        and str(context.get("base_url")).lower().startswith("http")
        and bool(context.get("turn_id"))
        and isinstance(request, dict)
        and not any(str(name).lower() == "traceparent" for name in request.get("extra_headers") or ())
    )


def _traceparent(trace: str, span: str) -> str:
    return f"00-{trace}-{span}-01"
