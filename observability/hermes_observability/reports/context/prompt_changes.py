"""Names the part of a prompt that changed between two calls, and so broke the cache."""

from __future__ import annotations

from typing import NamedTuple

from hermes_observability._util.prefix import common_prefix
from hermes_observability._util.terminal import one_line
from hermes_observability.model.spans import Span
from hermes_observability.reports.cache import MissCause
from hermes_observability.reports.context.pieces import section_at
from hermes_observability.reports.findings import model_name
from hermes_observability.reports.prompts import ROLES, tool_change

_QUOTED = 70
_LEAD = 30  # of those, before the first difference


class PromptChange(NamedTuple):
    """A part of the prompt, and one example of how it changed."""

    part: str
    how: str


def prompt_change(cause: MissCause, before: Span, after: Span) -> PromptChange | None:
    """None where the cause is not a change."""
    if cause is MissCause.MODEL:
        return PromptChange("the model", f"from {model_name(before)} to {model_name(after)}")
    if cause is MissCause.TOOLS:
        return PromptChange(
            "the list of tools", f"where {tool_change(before.content['tools'], after.content['tools'])}"
        )
    if cause not in (MissCause.SYSTEM_PROMPT, MissCause.HISTORY):
        return None
    old, new = before.content["messages"], after.content["messages"]
    index = common_prefix(old, new)
    was, now = old[index]["content"] or "", new[index]["content"] or ""
    position = common_prefix(was, now)
    part = ROLES.get(old[index]["role"], "a message")
    if cause is MissCause.SYSTEM_PROMPT:
        part = f"the {section_at(max(was, now, key=len), position)} section of {part}"
    how = f"from “{_line_at(was, position)}” to “{_line_at(now, position)}”"
    return PromptChange(part, how if was != now else "in its tool calls or reasoning")


def _line_at(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _LEAD)
    line = text[start : start + 4 * _QUOTED].lstrip("\n").split("\n")[0]
    return one_line("…" * (start > line_start) + line.replace("`", "'"), _QUOTED)
