"""A span as one destination may see it. Sizes are UTF-8 bytes of text, before JSON escapes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, cast

from hermes_observability._util.json_text import dump
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import View
from hermes_observability.model.spans import Content, Json, Kind, Message, Span, ToolCall
from hermes_observability.privacy.cutting import CUT_KEY, cut_text, cut_value, fair_share, marker

_MESSAGE_BYTES = 40  # its keys and its role
_CALL_BYTES = 80
_NOTE_BYTES = _MESSAGE_BYTES + 45
_LEAST_CHARS = 60  # room for a marker
_BRIEF_DESCRIPTION = 200


def apply_view(span: Span, view: View) -> Span:
    """The same object when nothing has to go."""
    if span.kind is Kind.CUSTOM and view.capture != "full":
        span = replace(span, name=neutral_name(span.text(attr.CUSTOM_SCOPE) or "", span.text(attr.CUSTOM_KIND) or ""))
    if not span.content:
        return span
    if view.capture != "full":
        return replace(span, content=Content())
    before = cast(dict[str, Any], span.content)
    after = _fit(before, view, select(span, view))
    cut = [name for name in before if after.get(name) is not before[name]]
    if not cut:
        return span
    listed = list(dict.fromkeys([*span.texts(attr.CUT), *cut]))
    return replace(span, content=cast(Content, after), attributes={**span.attributes, attr.CUT: listed})


def neutral_name(scope: str, kind: str) -> str:
    """What a span of a plugin or a library is called without content. Its own name may be a query or an address."""
    return f"{scope} {kind}".strip() or "custom"


def content_bytes(span: Span) -> int:
    return sum(_field_bytes(name, value) for name, value in span.content.items())


def _fit(content: dict[str, Any], view: View, selection: Selection) -> dict[str, Any]:
    wanted = {name: value for name, value in content.items() if name != "tools" or selection.tools}
    messages, tools = wanted.get("messages") or (), wanted.get("tools") or ()
    fitted = {name: _cut_field(name, value, view.max_chars) for name, value in wanted.items()}
    sizes = {name: _field_bytes(name, value) for name, value in fitted.items() if name not in ("messages", "tools")}
    if not messages and not tools and sum(sizes.values()) <= view.max_span_bytes:
        return fitted
    tools_bytes = _tools(tools).bytes
    room = view.max_span_bytes - sum(sizes.values())
    history = _FittedHistory(messages, selection, view.max_chars)
    notes = history.note_bytes
    history.extend(room - tools_bytes)
    if not history.complete or history.bytes + history.note_bytes + tools_bytes > room:
        # The fields and the essential messages come first, then the tools' names, then the rest of the history.
        reserve = min(tools_bytes, view.max_span_bytes // 8)
        share = fair_share([*sizes.values(), *history.essential_sizes], view.max_span_bytes - reserve - notes)
        for name in (name for name, size in sizes.items() if size > share):
            fitted[name] = _squeeze(name, content[name], share, view.max_chars)
        room = view.max_span_bytes - sum(_field_bytes(name, fitted[name]) for name in sizes) - notes
        history = _FittedHistory(messages, selection, view.max_chars, share)
        if tools:
            fitted["tools"], tools_bytes = _tools(tools).within(min(room - history.bytes, view.max_span_bytes // 2))
            history.extend(room - tools_bytes)
            fitted["tools"], tools_bytes = _tools(tools).within(room - history.bytes)
        history.extend(room - tools_bytes)
    if messages:
        fitted["messages"] = history.messages()
    return fitted


class _FittedHistory:
    """The essential messages, and then as many of the newest as are wanted and there is room for."""

    def __init__(
        self, messages: Sequence[Message], selection: Selection, max_chars: int, most_bytes: int | None = None
    ) -> None:
        self._all, self._oldest, self._max_chars = messages, selection.oldest, max_chars
        self._next = len(messages) - 1
        self._kept = {position: _cut_message(messages[position], max_chars) for position in selection.essential}
        for position, message in self._kept.items():
            if most_bytes is not None and _message_bytes(message) > most_bytes:
                self._kept[position] = _squeeze("reply", messages[position], most_bytes, max_chars)
        self.essential_sizes = [_message_bytes(message) for message in self._kept.values()]
        self.bytes = sum(self.essential_sizes)

    @property
    def complete(self) -> bool:
        return self._next < self._oldest

    @property
    def note_bytes(self) -> int:
        """Each run of messages that is left out gets a note."""
        return _NOTE_BYTES * sum(position > 0 and position - 1 not in self._kept for position in self._kept)

    def extend(self, room: int) -> None:
        while not self.complete:
            if self._next not in self._kept:
                message = self._all[self._next]
                size = _message_bytes(message)
                if size > self._max_chars:
                    message = _cut_message(message, self._max_chars)
                    size = _message_bytes(message)
                if self.bytes + size > room:
                    return
                self._kept[self._next] = message
                self.bytes += size
            self._next -= 1

    def messages(self) -> Sequence[Message]:
        if all(self._kept.get(position) is message for position, message in enumerate(self._all)):
            return self._all
        messages: list[Message] = []
        for before, position in pairwise([-1, *sorted(self._kept)]):
            if left_out := position - before - 1:
                messages.append({"role": "system", "content": f"[{left_out} of {len(self._all)} messages left out]"})
            messages.append(self._kept[position])
        return messages


class _Tools:
    """Tool definitions with their sizes and shorter forms. Equal only to a wrapper of the same object."""

    def __init__(self, tools: Sequence[Json]) -> None:
        self._tools = tools

    def __hash__(self) -> int:
        return id(self._tools)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Tools) and other._tools is self._tools

    @cached_property
    def bytes(self) -> int:
        return _text_bytes(dump(self._tools)) if self._tools else 0

    @cached_property
    def _shorter(self) -> list[tuple[list[Json], int]]:
        forms = [[_brief(tool, chars) for tool in self._tools] for chars in (_BRIEF_DESCRIPTION, 0)]
        return [(form, _text_bytes(dump(form))) for form in forms]

    def within(self, room: int) -> tuple[Sequence[Json], int]:
        if self.bytes <= room:
            return self._tools, self.bytes
        for form, size in self._shorter:
            if size <= room:
                return form, size
        names = self._shorter[-1][0]
        while names and (size := _text_bytes(dump(names))) > room:
            names = names[: max(len(names) * room // size, 0)]
        return names, size if names else 0


@lru_cache(maxsize=16)
def _remembered(tools: _Tools) -> _Tools:
    return tools


def _tools(tools: Sequence[Json]) -> _Tools:
    """Every model call of a turn shares one object, and measuring it takes longer than all the rest."""
    return _remembered(_Tools(tools)) if tools else _Tools(tools)


def _brief(tool: object, description_chars: int) -> Json:
    function = tool.get("function") if isinstance(tool, dict) else None
    if not isinstance(function, dict):
        return cut_value(tool, _BRIEF_DESCRIPTION)
    description = f"{str(function.get('description', ''))[:description_chars]}{marker(len(dump(tool)))}"
    return {
        "type": "function",
        "function": {"name": function.get("name"), "description": description, "parameters": {}},
    }


def _cut_field(name: str, value: Json, limit: int) -> Json:
    if name in ("messages", "tools") or value is None:
        return value
    return _cut_message(value, limit) if name == "reply" else cut_value(value, limit)


def _cut_message(message: Message, limit: int) -> Message:
    content, reasoning, calls = message["content"], message.get("reasoning", ""), message.get("tool_calls", ())
    long_calls = any(len(call["function"]["arguments"]) > limit for call in calls)
    if len(content or "") <= limit and len(reasoning) <= limit and not long_calls:
        return message
    cut = message.copy()
    cut["content"] = content and _cut_text(content, limit)
    if reasoning:
        cut["reasoning"] = _cut_text(reasoning, limit)
    if long_calls:
        cut["tool_calls"] = [_cut_call(call, limit) for call in calls]
    return cut


def _cut_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else _cut_again(text, limit)


# A long result is in the history of every later call, and cutting JSON means parsing it.
_cut_again = lru_cache(maxsize=32)(cut_text)


def _cut_call(call: ToolCall, limit: int) -> ToolCall:
    function = call["function"]
    return {**call, "function": {"name": function["name"], "arguments": _cut_text(function["arguments"], limit)}}


def _squeeze(name: str, value: Json, most_bytes: int, limit: int) -> Json:
    """Cuts a field or a message to a size in bytes."""
    while True:
        cut = _cut_field(name, value, limit)
        size = _field_bytes(name, cut)
        if size <= most_bytes:
            return cut
        if limit <= _LEAST_CHARS:
            note = marker(len(value if isinstance(value, str) else dump(value)))
            if name == "reply":
                return {"role": value["role"][:20], "content": note}
            return {CUT_KEY: note} if isinstance(value, dict) else note
        limit = max(min(limit, size) * most_bytes // size - 1, _LEAST_CHARS)


def _field_bytes(name: str, value: Json) -> int:
    if isinstance(value, str):
        return _text_bytes(value)
    if not value:
        return 0
    if name == "messages":
        return sum(map(_message_bytes, value))
    if name == "tools":
        return _tools(value).bytes
    return _message_bytes(value) if name == "reply" else _text_bytes(dump(value))


def _message_bytes(message: Message) -> int:
    content = message["content"] or ""
    size = _MESSAGE_BYTES + (len(content) if content.isascii() else _text_bytes(content))
    if len(message) > 2:
        size += _text_bytes(message.get("reasoning", "") + message.get("tool_call_id", "") + message.get("name", ""))
        for call in message.get("tool_calls", ()):
            size += _CALL_BYTES + _text_bytes(call["id"] + call["function"]["name"] + call["function"]["arguments"])
    return size


def _text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


@dataclass(frozen=True, slots=True)
class Selection:
    """Positions in a request's messages."""

    essential: Sequence[int]  # the system prompt, the user's message and the newest message
    oldest: int  # the others are wanted from here on
    tools: bool


def select(span: Span, view: View) -> Selection:
    messages = span.content.get("messages") or ()
    call = span.count(attr.CALL_NUMBER)
    oldest, system, tools = 0, True, True
    if view.history == "new" and attr.SIDE_TASK not in span.attributes:
        first = call <= 1 and span.count(attr.ATTEMPT) <= 1
        # The last reply is new to the request, unless it ended the turn before.
        oldest = _last(messages, "assistant", len(messages)) + (call <= 1)
        changed = span.number(attr.CHANGED_FROM)
        oldest = max(0, oldest if changed is None else min(oldest, int(changed)))
        system = first or changed == 0
        tools = first or attr.TOOLS_CHANGED in span.attributes
    essential = {len(messages) - 1, _last(messages, "user", len(messages)), _prompt(messages, call)}
    if messages and messages[0]["role"] == "system":
        essential |= {0} if system else set()
        oldest = max(oldest, 1)
    return Selection(sorted(essential - {-1}), oldest, tools)


def _prompt(messages: Sequence[Message], call: int) -> int:
    """The message that began the turn. Later ones in the user's role can be Hermes's own, such as "go on"."""
    position = len(messages)
    for _ in range(min(call - 1, len(messages))):
        position = _last(messages, "assistant", position)
    return _last(messages, "user", position)


def _last(messages: Sequence[Message], role: str, before: int) -> int:
    return next((position for position in range(before - 1, -1, -1) if messages[position]["role"] == role), -1)
