"""Finds the tool behind `tool_call`, through which Hermes can offer the tools of MCP servers and plugins."""

from hermes_observability._util.json_text import parse
from hermes_observability.model.spans import Json

BRIDGE = "tool_call"


def bridged_call(name: str, arguments: str) -> tuple[str, Json] | None:
    """The name and arguments of the one tool that a call reaches through the bridge. None for any other call."""
    call = parse(arguments) if name == BRIDGE else None
    if isinstance(call, dict) and "calls" in call:
        call = _decoded(call["calls"])
    if isinstance(call, list) and len(call) == 1:
        call = call[0]
    if isinstance(call, dict) and isinstance(inner := call.get("name"), str) and inner.strip():
        return inner.strip(), _decoded(call.get("arguments")) or {}
    return None


def _decoded(value: Json) -> Json:
    """Hermes also takes these as JSON text."""
    return parse(value) if isinstance(value, str) else value
