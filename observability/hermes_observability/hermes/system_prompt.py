"""Hermes's system prompt: where its sections begin, and a version that only an edit changes."""

import json
import re
from collections.abc import Sequence

from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import Json

MEMORY_START = r"^═{10,}\n(?:MEMORY|USER PROFILE)"
LAST_LINES = r"^Active Hermes profile: |^Conversation started: |\Z"

_PARAGRAPH = r".*?(?=\n\n|\Z)"
# What changes with the day, the model, the machine, the folder or the chat, and what the agent remembers.
_PASSING = (
    rf"{MEMORY_START}.*?(?={LAST_LINES}|^Timezone: )",
    rf"^(?:Conversation started|Timezone|Active Hermes profile|Python toolchain): {_PARAGRAPH}",
    rf"^(?:Host|Terminal backend): {_PARAGRAPH}",
    rf"^Workspace \(snapshot{_PARAGRAPH}",
    r"^## Current Session Context$.*?^\*For explicit targeting[^\n]*",
)
_PASSING_PART = re.compile("|".join(_PASSING), re.M | re.S)


def text_digest(prompt: str) -> str:
    """The same whatever the parts that differ from one session to the next, and however it is spaced."""
    return span_id(" ".join(_PASSING_PART.sub("", prompt).split()))


def tools_digest(definitions: Sequence[Json]) -> str:
    """The same in any order, as MCP servers connect in any."""
    return span_id(*sorted(json.dumps(tool, sort_keys=True, default=str) for tool in definitions))


def prompt_version(text: str, tools: str) -> str:
    """Eight hexadecimal digits, from the digests of the text and of the tools."""
    return span_id(text, tools)[:8]
