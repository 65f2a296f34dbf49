"""The three places that Relay's output can go."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

ATOF_FILENAME = "hermes-atof.jsonl"
ATIF_TEMPLATE = "hermes-atif-{session_id}.json"
AGENT_NAME = "Hermes Agent"
UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class AtofTarget:
    """An ATOF file."""

    path: Path
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class AtifTarget:
    """A folder of ATIF files, and the names that they and their agents get."""

    directory: Path
    template: str = ATIF_TEMPLATE
    agent_name: str = AGENT_NAME
    agent_version: str = UNKNOWN
    model_name: str = UNKNOWN
    subagents_alone: bool = False

    def filename(self, session_id: str) -> str:
        return self.template.replace("{session_id}", file_safe(session_id))


@dataclass(frozen=True, slots=True)
class PluginsTarget:
    """A plugins.toml, whose exporters get the turns."""

    path: Path


Target = AtofTarget | AtifTarget | PluginsTarget


def file_safe(session_id: str) -> str:
    """One harmless part of a file's name, different for each id. Clients of the gateway choose their own ids."""
    name = quote(session_id, safe="", errors="surrogatepass") or "%"
    if name[0] in ".~" or name[-1] == ".":
        name = name.replace(".", "%2E").replace("~", "%7E")
    return name if len(name) <= 120 else f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
