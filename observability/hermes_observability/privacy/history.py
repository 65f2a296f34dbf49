"""Which messages of a model request a destination wants, and which it must get whatever else is cut."""

from collections.abc import Sequence
from dataclasses import dataclass

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import View
from hermes_observability.model.spans import Message, Span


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
