"""One span, opened. Of a model call's request it shows what the call before did not have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hermes_observability._util.prefix import common_prefix
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn, SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Message, Span

MESSAGES = 30
_CALL = f"""spans.kind = 'model' AND json_extract(attributes, '$."{attr.SIDE_TASK}"') IS NULL"""
# A retry repeats the attempt that failed, so beside that one it would have nothing new to show.
_SAME_AGENT = f"""WHERE root_id = ? AND parent_id = ? AND spans.start_ns < ? AND {_CALL}
  AND spans.outcome IS NOT 'error' ORDER BY spans.start_ns DESC LIMIT 1"""
_EARLIER_TURN = f"""WHERE turns.id = (SELECT id FROM turns WHERE session_id = ? AND root_id != ? AND start_ns < ?
    AND model_calls > 0 AND kind IS NOT 'background_review' ORDER BY start_ns DESC LIMIT 1)
  AND parent_id = root_id AND {_CALL} ORDER BY spans.start_ns DESC LIMIT 1"""
_DROPPED = {
    "pressure": "Its content was left out, because the queue in memory was full.",
    "unreadable": "Some of its content was left out, because it could not be read or masked.",
    "retention": "Its content was removed to keep the journal within `retention.megabytes`.",
}
_PRICES = (
    ("Input", "input", attr.COST_INPUT),
    ("Cache read", "cache_read", attr.COST_CACHE_READ),
    ("Cache write", "cache_write", attr.COST_CACHE_WRITE),
    ("Output", "output", attr.COST_OUTPUT),
)


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    previous: Span | None  # the call that it is compared with
    shared: int  # how many of its first messages that call had too
    rewritten: int  # how many of that call's messages were then changed or removed
    same_tools: bool


def find_span(reader: SpanReader, root_id: str, span_id: str) -> Span:
    if span := reader.one(root_id, span_id):
        return span
    raise NoSuchTurn(f"The turn {root_id} has no span {span_id}.")


def detail(journal: Journal, reader: SpanReader, span: Span, among: Collection[str] | None = None) -> dict[str, object]:
    """`among` limits the turns in which the previous call is looked for."""
    usage, dropped = span.usage, span.text(attr.DROPPED)
    return {
        "span": span,
        "request": _request(journal, reader, span, among) if span.kind is Kind.MODEL else None,
        "prices": [(name, getattr(usage, part), span.number(cost)) for name, part, cost in _PRICES] if usage else [],
        "dropped": dropped and _DROPPED.get(dropped, f"Its content was left out: {dropped}."),
    }


def _request(journal: Journal, reader: SpanReader, span: Span, among: Collection[str] | None) -> Request:
    messages = span.content.get("messages", ())
    previous = _previous(journal, reader, span) if messages and attr.SIDE_TASK not in span.attributes else None
    if not previous or "messages" not in previous.content or not (among is None or previous.root_id in among):
        return Request(messages, None, 0, 0, False)
    before = previous.content["messages"]
    shared = common_prefix(before, messages)
    same_tools = previous.content.get("tools") == span.content.get("tools")
    return Request(messages, previous, shared, len(before) - shared, same_tools)


def _previous(journal: Journal, reader: SpanReader, span: Span) -> Span | None:
    with journal.read() as connection:
        found = list(
            reader.select(connection, _SAME_AGENT, (span.root_id, span.parent_id, span.start_ns), content=True)
        )
        if not found and span.parent_id == span.root_id:
            before = span.session_id, span.root_id, span.start_ns
            found = list(reader.select(connection, _EARLIER_TURN, before, content=True))
    return found[0][1] if found else None
