"""Which toolset or MCP server a tool belongs to, and where config.yaml chooses them."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

from hermes_observability.hermes.home import dig

#: Stands for the toolset of a tool that Hermes does not list here, such as a plugin's outside Hermes's process.
OTHER = "other"
#: In a list of toolsets: no MCP server. A list that names none gets them all.
NO_MCP = "no_mcp"
# Hermes adds these by itself, whatever a platform's list says.
_AUTOMATIC = frozenset({OTHER, "kanban", "project", "context_engine", "feishu_doc", "feishu_drive"})
#: What people choose Hermes for, and what its skills and its questions rest on. The tools of the user's app accounts
#: need `connections` although they are not in it, so its use does not show.
ESSENTIAL = frozenset({"memory", "skills", "session_search", "clarify", "terminal", "connections"})
_LISTS = {"tui": "cli", "acp": "", "subagent": ""}


def list_name(platform: str) -> str:
    """The key of `platform_toolsets` that a platform reads; "" if its tools are fixed."""
    return _LISTS.get(platform, platform)


def _from_hermes(module: str, name: str) -> Mapping[str, Any]:
    try:
        return dict(getattr(import_module(module), name))
    except (ImportError, AttributeError):
        return {}


def _registry() -> Any:
    return getattr(sys.modules.get("tools.registry"), "registry", None)


class Toolsets:
    """Hermes's toolsets, and the MCP servers of one config.yaml."""

    def __init__(self, config: object) -> None:
        self._config = config
        servers = dig(config, "mcp_servers")
        named = servers if isinstance(servers, Mapping) else {}
        self._prefixes = {str(name): re.sub(r"\W", "_", str(name), flags=re.A) for name in named}
        #: Those that are enabled.
        self.servers = [str(name) for name, server in named.items() if dig(server, "enabled") is not False]

    def server_of(self, tool: str) -> str | None:
        """By its name in config.yaml, which a tool's name holds with `_` for other signs."""
        if not tool.startswith("mcp_"):
            return None
        fitting = [name for name, safe in self._prefixes.items() if tool.startswith((f"mcp__{safe}__", f"mcp_{safe}_"))]
        return max(fitting, key=len, default=tool.split("__")[1] if tool.startswith("mcp__") else None)

    def toolset_of(self, tool: str) -> str:
        if tool in self._built_in:
            return self._built_in[tool]
        registry = _registry()
        return str(registry and registry.get_toolset_for_tool(tool) or OTHER)

    def exists(self, name: str) -> bool:
        """Whether a list may hold that name. A plugin's toolset is known only in Hermes's process."""
        registry = _registry()
        plugins = registry.get_registered_toolset_names() if registry else ()
        return name in (NO_MCP, *self._definitions, *self._prefixes, *plugins)

    def tools_of(self, toolset: str) -> set[str]:
        """Of a built-in toolset or bundle, with those that it includes."""
        if toolset in ("all", "*"):
            return set(self._built_in)
        definition = self._definitions.get(toolset, {})
        return set(definition.get("tools", ())).union(*map(self.tools_of, definition.get("includes", ())))

    def can_disable(self, toolset: str) -> bool:
        return toolset not in _AUTOMATIC

    def from_plugin(self, toolset: str) -> bool:
        return toolset not in self._built_in.values()

    def listed(self, name: str, key: str = "platform_toolsets") -> list[str] | None:
        """One of config.yaml's lists of toolsets. None where Hermes's default holds."""
        listed = dig(self._config, key, name)
        return list(map(str, listed)) if isinstance(listed, list) else None

    def named_in_a_list(self, server: str) -> bool:
        lists = dig(self._config, "platform_toolsets")
        return isinstance(lists, Mapping) and any(server in (self.listed(name) or ()) for name in lists)

    def has_command(self, name: str) -> bool:
        """Whether `hermes tools disable --platform` takes that name."""
        return name in _from_hermes("hermes_cli.platforms", "PLATFORMS")

    def is_bundle(self, name: str) -> bool:
        """Whether a name in a list stands for several toolsets."""
        toolset = self._definitions.get(name, {})
        bundled = toolset.get("includes") or toolset.get("posture") or (toolset and name.startswith("hermes-"))
        return bool(bundled) or name in ("all", "*")

    @cached_property
    def _definitions(self) -> Mapping[str, Any]:
        return _from_hermes("toolsets", "TOOLSETS")

    @cached_property
    def _built_in(self) -> dict[str, str]:
        """A tool that several toolsets list belongs to the first."""
        plain = [(name, toolset) for name, toolset in self._definitions.items() if not self.is_bundle(name)]
        return {tool: name for name, toolset in reversed(plain) for tool in toolset.get("tools", ())}
