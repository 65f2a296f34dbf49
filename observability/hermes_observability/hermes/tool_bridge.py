"""Finds the tool behind `tool_call`, through which Hermes can offer the tools of MCP servers and plugins."""

import re

from hermes_observability._util.json_text import parse
from hermes_observability.model.spans import Json

BRIDGE = "tool_call"
_SEARCH = "tool_search"
#: They are in no toolset. Hermes adds them to any list.
BRIDGE_TOOLS = frozenset({BRIDGE, _SEARCH, "tool_describe"})
# One toolset's or server's part of the list: a line for each tool, their names alone, or only their number.
_GROUP = re.compile(
    r"^(\S+) (?:tools \(\d+\):\n(?:- ([\w-]+).*(?:\n- .*)*|([\w-]+).*)|\(\d+ tools\W+names not listed.*)", re.M
)


def listed_groups(name: str, description: str) -> list[tuple[str, str, str]]:
    """The groups of tools that a definition lists in place of their own: the label, the first tool or "", the text."""
    groups = _GROUP.finditer(description) if name == _SEARCH else ()
    return [(group[1], group[2] or group[3] or "", group[0]) for group in groups]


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


def _decoded(value: object) -> Json:
    """Hermes also takes these as JSON text."""
    return parse(value) if isinstance(value, str) else value
