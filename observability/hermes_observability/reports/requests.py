"""How requests to the model follow one another: what each adds to the one before, and where the history was cut."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability._util.prefix import common_prefix
from hermes_observability.journal.calls import Call, calls_of_session, calls_of_turn, calls_of_turn_before
from hermes_observability.journal.database import Journal
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Message, Outcome, Span


@dataclass(frozen=True)
class ComparedRequest:
    """A model call's messages, compared with those of the same agent's previous call."""

    messages: Sequence[Message]
    previous: Span | None  # the call that it is compared with
    shared: int  # how many of its first messages that call had too
    rewritten: int  # how many of that call's messages were then changed or removed
    same_tools: bool


class RequestComparer:
    """A comparer of requests with the ones before them. Given a turn's calls in order, it reads each only once.

    `among` limits the turns in which the previous call is looked for.
    """

    def __init__(self, journal: Journal, reader: SpanReader, among: Collection[str] | None = None) -> None:
        self._journal, self._reader, self._among = journal, reader, among
        self._previous: dict[str, dict[str, Call]] = {}
        self._latest: dict[str | None, Span] = {}  # by agent

    def of(self, call: Span) -> ComparedRequest:
        messages = call.content.get("messages", ())
        previous = self._before(call) if messages else None
        if call.outcome is not Outcome.ERROR and attr.SIDE_TASK not in call.attributes:  # or it is no call's previous
            self._latest[call.parent_id] = call
        if not previous or "messages" not in previous.content:
            return ComparedRequest(messages, None, 0, 0, False)
        before = previous.content["messages"]
        shared = common_prefix(before, messages)
        same_tools = previous.content.get("tools") == call.content.get("tools")
        return ComparedRequest(messages, previous, shared, len(before) - shared, same_tools)

    def _before(self, call: Span) -> Span | None:
        if call.root_id not in self._previous:
            self._previous, self._latest = {call.root_id: _previous_calls(self._journal, call.root_id)}, {}
        found = self._previous[call.root_id].get(call.span_id)
        if not found or not (self._among is None or found.root_id in self._among):
            return None
        latest = self._latest.get(call.parent_id)
        return latest if latest and latest.span_id == found.span_id else self._reader.one(found.root_id, found.span_id)


def _previous_calls(journal: Journal, root_id: str) -> dict[str, Call]:
    """By span id. A retry repeats the attempt that failed, so beside that one it would have nothing new to show."""
    earlier = [call for call in calls_of_turn_before(journal, root_id) if not call.side_task]
    latest: dict[str | None, Call] = {root_id: earlier[-1]} if earlier else {}
    previous = {}
    for call in calls_of_turn(journal, root_id):
        if not call.side_task and call.parent_id in latest:
            previous[call.span_id] = latest[call.parent_id]
        if not call.side_task and call.outcome != Outcome.ERROR:
            latest[call.parent_id] = call
    return previous


class RequestSize(NamedTuple):
    """The size of one of the main agent's requests."""

    turn: str
    span: str
    tokens: int
    cached_tokens: int
    cut: str | None  # "compressed" or "shortened" (as by /undo) if the history was cut since the request before


def request_sizes(journal: Journal, session_id: str) -> list[RequestSize]:
    """Of each request in a session whose usage is known, in order."""
    calls = calls_of_session(journal, session_id)
    summarised = {call.root_id for call in calls if call.side_task == "compression"}
    answered = [call for call in calls if call.prompt_tokens and not call.side_task]
    return [
        RequestSize(
            call.root_id,
            call.span_id,
            call.prompt_tokens or 0,
            call.cached_tokens or 0,
            before and _cut(before, call, summarised),
        )
        for before, call in zip([None, *answered], answered, strict=False)
    ]


def _cut(before: Call, after: Call, summarised: Collection[str]) -> str | None:
    """Within a turn only compression shortens the history. Between turns the user can too."""
    shorter = 0 < (after.messages or 0) < (before.messages or 0)
    smaller = (after.prompt_tokens or 0) < (before.prompt_tokens or 0)
    if after.hermes_session not in (None, before.hermes_session) or (shorter and before.root_id == after.root_id):
        return "compressed"
    if (shorter and before.root_id in summarised) or ((shorter or smaller) and after.root_id in summarised):
        return "compressed"
    return "shortened" if shorter else None
