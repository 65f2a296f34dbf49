"""A recorded model call as a request to send again."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hermes_observability.hermes.tool_bridge import listed_groups
from hermes_observability.hermes.toolsets import Toolsets
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Message, Span
from hermes_observability.model.tokens import estimate, estimate_definition

#: What recording leaves in place of a text or a file, and what a step then says.
_PLACEHOLDERS = {
    re.compile(r"\[masked:"): "A secret was masked.",
    re.compile(r"\[cut from \d"): "A long text was cut.",
    re.compile(r"\[(?:image|audio|video|document|file|application)\b[\w/.+-]*(?:, \d+ bytes|: \S+ )\]"): (
        "A picture or a file was dropped."
    ),
}
#: Providers refuse fields that they do not know, and reasoning is recorded without the signature that they ask for.
_SENT = ("role", "content", "tool_calls", "tool_call_id")


@dataclass(frozen=True)
class ReplayRequest:
    """What goes to the model."""

    messages: Sequence[Json]
    tools: Sequence[Json]
    tokens: int  # an estimate, by the count that the original's provider gave
    notes: Sequence[str]


class RequestMaker:
    """A maker of requests with some tools taken out, or with another system prompt. Subagents keep their prompts."""

    def __init__(self, toolsets: Toolsets, without: Collection[str] = (), system: str | None = None) -> None:
        self._toolsets, self._without, self._system = toolsets, set(without), system
        self._read: dict[str, tuple[float, list[str]]] = {}  # each request repeats the texts of the one before
        #: Every name that would have taken a tool out of the requests so far, and the toolsets and servers among them.
        self.names, self.groups = set[str](), set[str]()

    def of(self, call: Span) -> ReplayRequest:
        recorded, offered = call.content["messages"], call.content.get("tools", ())
        messages, tools = list(recorded), list(self._kept(offered))
        if self._system is not None and attr.SUBAGENT_ID not in call.attributes:
            rest = messages[1:] if messages[0]["role"] == "system" else messages
            messages = [{"role": "system", "content": self._system}, *rest]
        reply = call.content["reply"]
        notes = [note for text in _texts([*messages, reply]) for note in self._reading(text)[1]]
        if any(self._is_left_out(each["function"]["name"]) for each in reply.get("tool_calls", ())):
            notes.append("The original called a tool that is left out.")
        tokens = self._tokens(messages, tools)
        if call.usage:
            tokens *= call.usage.prompt / (self._tokens(recorded, offered) or 1)
        return ReplayRequest(list(map(_as_sent, messages)), tools, round(tokens), list(dict.fromkeys(notes)))

    def _kept(self, tools: Sequence[Json]) -> Iterator[Json]:
        for tool in tools:
            name, description = tool["function"]["name"], tool["function"].get("description", "")
            for label, first, listing in listed_groups(name, description):
                self.names.add(label)
                self.groups.add(label)
                if label in self._without or (first and self._is_left_out(first)):
                    description = description.replace(listing, "")
            if not self._is_left_out(name):
                yield {**tool, "function": {**tool["function"], "description": description}}

    def _is_left_out(self, tool: str) -> bool:
        group = self._toolsets.server_of(tool) or self._toolsets.toolset_of(tool)
        self.groups.add(group)
        self.names |= {tool, group}
        return bool({tool, group} & self._without)

    def _tokens(self, messages: Sequence[Message], tools: Sequence[Json]) -> float:
        return sum(self._reading(text)[0] for text in _texts(messages)) + sum(map(estimate_definition, tools))

    def _reading(self, text: str) -> tuple[float, list[str]]:
        """A text's tokens, and the notes that it calls for."""
        if text not in self._read:
            self._read[text] = estimate(text), [note for mark, note in _PLACEHOLDERS.items() if mark.search(text)]
        return self._read[text]


def _texts(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        yield message["content"] or ""
        yield from (call["function"]["arguments"] for call in message.get("tool_calls", ()))


def _as_sent(message: Message) -> Json:
    sent = {name: value for name, value in message.items() if name in _SENT}
    return sent if message["content"] or "tool_calls" in message else sent | {"content": ""}
