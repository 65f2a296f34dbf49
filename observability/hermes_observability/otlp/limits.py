"""Keeps attribute values within a backend's limit. The backend would cut them anywhere, which breaks JSON."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import View
from hermes_observability.model.spans import AttributeValue, Content, Span
from hermes_observability.otlp import attributes as wire
from hermes_observability.otlp.attributes import GenAiMapping, Mapped
from hermes_observability.privacy.cutting import cut_text
from hermes_observability.privacy.views import apply_view

#: Attributes with a schema of their own, and the content field that each is made from.
_STRUCTURED = {
    wire.SYSTEM_INSTRUCTIONS: "messages",
    wire.INPUT_MESSAGES: "messages",
    wire.OUTPUT_MESSAGES: "reply",
    wire.TOOL_DEFINITIONS: "tools",
}
_LEAST_BUDGET = 200
_LEAST_MARKED = 60  # room for the mark of a cut


class LimitedMapping(GenAiMapping):
    """The GenAI mapping, with no text longer than `most_bytes`, if that is given."""

    def __init__(self, most_bytes: int | None) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def __call__(self, span: Span) -> Mapped:
        mapped, limit = super().__call__(span), self._most_bytes
        if limit is None:
            return mapped
        attributes, cut = dict(mapped.attributes), list(span.texts(attr.CUT))
        for name, value in mapped.attributes.items():
            if isinstance(value, str) and _size(value) > limit:
                attributes[name] = _cut(self._remade(span, name, limit) if name in _STRUCTURED else value, limit)
                cut.append(_STRUCTURED.get(name, name))
        if cut:
            attributes[attr.CUT] = list(dict.fromkeys(cut))
        return replace(mapped, attributes={name: _cut_items(value, limit) for name, value in attributes.items()})

    def _remade(self, span: Span, name: str, limit: int) -> str:
        """From a smaller view of its field, so that it keeps its schema, the user's message and the newest."""
        field, budget = _STRUCTURED[name], limit
        value = dict(span.content)[field]
        if field == "messages":
            messages = span.content["messages"]
            start = wire.instruction_count(messages)
            value = messages[:start] if name == wire.SYSTEM_INSTRUCTIONS else messages[start:]
        alone = replace(span, content=cast(Content, {field: value}))
        while True:
            smaller = apply_view(alone, View(max_chars=budget, max_span_bytes=budget))
            text = str(super().__call__(smaller).attributes.get(name, "[]"))
            if _size(text) <= limit or budget <= _LEAST_BUDGET:
                return text
            budget = min(budget * limit // _size(text), budget * 9 // 10)


def _cut_items(value: AttributeValue, limit: int) -> AttributeValue:
    return [_cut(item, limit) for item in value] if isinstance(value, list | tuple) else value


def _cut(text: str, limit: int) -> str:
    cut, chars = text, limit
    while _size(cut) > limit:
        if chars < _LEAST_MARKED:
            return text[:limit].encode()[:limit].decode(errors="ignore")
        cut = cut_text(text, chars)
        chars = min(chars * limit // _size(cut), chars - 1)
    return cut


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
