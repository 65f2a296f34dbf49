"""Cuts a request's system prompt, tools and messages into named pieces, each with an estimate of its tokens."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hermes_observability._util.json_text import parse
from hermes_observability.hermes.home import dig
from hermes_observability.hermes.system_prompt import LAST_LINES, MEMORY_START
from hermes_observability.hermes.tool_bridge import bridged_call, listed_groups
from hermes_observability.hermes.toolsets import Toolsets
from hermes_observability.model.spans import Json, Message
from hermes_observability.model.tokens import estimate, estimate_definition
from hermes_observability.privacy.cutting import original_length

#: The limit that advice proposes for one tool result.
RESULT_CHARS = 10_000
#: The `detail` of the piece of a result that lies past that limit.
EXCESS = "excess"
_MESSAGE_TOKENS = 4  # what a chat template puts around a message
_CALL_TOKENS = 8  # and around a tool call


class Piece(NamedTuple):
    """What some tokens are for. Pieces that differ only in `detail` are one part of the report."""

    kind: str
    name: str
    #: In a definition, the tool. In the system prompt, the toolset that brings the text. In a result, EXCESS.
    detail: str = ""


Sized = tuple[Piece, float]

NOT_CAPTURED = Piece("unknown", "not captured")
FIXED_NOT_CAPTURED = Piece("system", "with the tools' definitions")
NOT_IN_HISTORY = Piece("unknown", "not in Hermes's history")
REASONING = Piece("conversation", "reasoning")
INSTRUCTIONS = Piece("system", "instructions")
_CONTEXT_FILES = Piece("system", "context files")
_MEMORY = Piece("system", "memory")
# How Hermes's sections begin, and how they end. The last ones run until one of those after them begins.
_SKILLS_START = r"^## Skills\b(?=(?:(?!^#).){0,4000}?<available_skills>)"
_SECTIONS = {
    Piece("system", "skills", "skills"): rf"{_SKILLS_START}.*?</available_skills>(?:\s*Only proceed[^\n]*)?",
    _CONTEXT_FILES: rf"^# Project Context$.*?(?=^Workspace \(snapshot|{_SKILLS_START}|{MEMORY_START}|{LAST_LINES})",
    _MEMORY: rf"{MEMORY_START}.*?(?={LAST_LINES})",
    INSTRUCTIONS._replace(detail="memory"): r"You have persistent memory.*?(?=When the user references some|"
    r"After completing a complex task|\n\n)",
    INSTRUCTIONS._replace(detail="session_search"): r"When the user references something from a past[^.]*\.",
    INSTRUCTIONS._replace(detail="skills"): r"(?:After completing a complex task|^## Skill Safety Rule$).*?(?=\n\n)",
    INSTRUCTIONS._replace(detail="computer_use"): r"^# Computer Use\b.*?(?=^Host: |^# |^## Skills\b)",
}
# The letters with which they begin come first, since trying each pattern at each position is ten times slower.
_SECTION = re.compile(f"(?=[#═YWA])(?:{'|'.join(f'({pattern})' for pattern in _SECTIONS.values())})", re.M | re.S)
_PIECES = list(_SECTIONS)


class Text(NamedTuple):
    """The measures of a message's text."""

    tokens: float
    #: The share of it that a limit of RESULT_CHARS would cut, if it is a tool's result.
    excess: float = 0.0


def system_pieces(prompt: str) -> list[Sized]:
    """In their order in the prompt. What belongs to no known section is `instructions`."""
    pieces: list[Sized] = []
    position = 0
    for match in _SECTION.finditer(prompt):
        pieces.append((INSTRUCTIONS, estimate(prompt[position : match.start()])))
        pieces.append((_PIECES[(match.lastindex or 1) - 1], estimate(match[0])))
        position = match.end()
    return [*pieces, (INSTRUCTIONS, estimate(prompt[position:]) + _MESSAGE_TOKENS)]


def section_at(prompt: str, position: int) -> str:
    """The name of the system prompt's section at that position."""
    match = next((match for match in _SECTION.finditer(prompt) if match.start() <= position <= match.end()), None)
    return (_PIECES[(match.lastindex or 1) - 1] if match else INSTRUCTIONS).name


def tool_pieces(definitions: Sequence[Json], toolsets: Toolsets) -> dict[Piece, float]:
    """Where Hermes only lists tools in the description of `tool_search`, those lines count for their own source."""

    def source(tool: str) -> Piece:
        server = toolsets.server_of(tool)
        return Piece("mcp_server", server) if server else Piece("toolset", toolsets.toolset_of(tool))

    pieces = defaultdict[Piece, float](float)
    for definition in definitions:
        name = definition_name(definition)
        own = source(name)._replace(detail=name)
        pieces[own] += estimate_definition(definition)
        for label, tool, text in listed_groups(name, str(dig(definition, "function", "description"))):
            piece = Piece("mcp_server", label) if label in toolsets.servers else source(tool)
            pieces[own] -= (tokens := estimate_definition(text))
            # The estimate makes little of a run of signs, but each `__` in an MCP tool's name is a token.
            pieces[piece._replace(detail=name)] += tokens + text.count("__")
    return dict(pieces)


def definition_name(definition: object) -> str:
    function = definition.get("function") if isinstance(definition, dict) else None
    return str(function.get("name")) if isinstance(function, dict) else "unnamed"


def measure(text: str) -> Text:
    """A text that the journal cut counts at its full length."""
    grown = max(1.0, original_length(text) / max(1, len(text)))
    tokens = estimate(text) * grown
    if len(text) * grown <= RESULT_CHARS:
        return Text(tokens)
    # Hermes limits the output inside a result's JSON, before it is escaped.
    result = parse(text)
    inner = [len(value) for value in result.values() if isinstance(value, str)] if isinstance(result, dict) else []
    chars = max(inner) if inner and max(inner) > len(text) / 2 else len(text)
    return Text(tokens, max(0.0, 1 - RESULT_CHARS / (chars * grown)))


def message_pieces(message: Message, text: Text, asked: Mapping[str, str]) -> list[Sized]:
    """Of any message but the system prompt. `asked` has the tools of the last reply, by the ids of their calls."""
    tokens = text.tokens + _MESSAGE_TOKENS
    if message["role"] == "tool":
        piece = Piece("tool_result", asked.get(message.get("tool_call_id", "")) or message.get("name") or "unnamed")
        excess = text.tokens * text.excess
        return [(piece, tokens - excess), *([(piece._replace(detail=EXCESS), excess)] if excess else [])]
    if message["role"] != "assistant":
        return [(Piece("conversation", "user messages"), tokens)]
    for call in message.get("tool_calls", ()):
        tokens += estimate(f"{call['function']['name']} {call['function']['arguments']}") + _CALL_TOKENS
    pieces = [(Piece("conversation", "replies and tool calls"), tokens)]
    if reasoning := message.get("reasoning"):
        pieces.append((REASONING, estimate(reasoning)))
    return pieces


def tools_asked(message: Message) -> dict[str, str]:
    """The tools that a reply calls, by the ids of the calls. Newer Hermes reaches some through `tool_call`."""
    asked = {}
    for call in message.get("tool_calls", ()):
        name = call["function"]["name"]
        asked[call["id"]], _ = bridged_call(name, call["function"]["arguments"]) or (name, None)
    return asked
