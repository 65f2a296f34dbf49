"""A made-up week before the demo's turn, since advice that takes a tool away needs more than one turn to rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hermes_observability.demo.script import MODEL_NAME
from hermes_observability.demo.turn import PRICES
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import span_id, trace_id
from hermes_observability.model.pricing import Rates, cost_attributes
from hermes_observability.model.spans import Content, Kind, Message, Outcome, Span, Usage

_DAYS = 6
_CHAT = (
    ("Suggest a name for release 2.{0}.", "How about Swift Import {0}?"),
    ("Say that in one line for the changelog.", "2.{0}: imports are faster."),
    ("And in German?", "2.{0}: Importe sind schneller."),
    ("Thank you, that is all.", "You are welcome."),
)
TURNS = _DAYS * len(_CHAT)
_MINUTE_NS = 60 * 10**9
_SHARED = (attr.PLATFORM, attr.TURN_KIND, attr.TAGS, attr.PROVIDER, attr.REQUEST_MODEL)


def add_history(home: Path, turn: str) -> None:
    """Store them in the journal that holds the demo's turn. They are queued for no destination."""
    with Journal(data_directory(home)) as journal:
        Writer(journal).record(list(_earlier_turns(SpanReader(journal).of_turn(turn, content=True))))


def _earlier_turns(real: Sequence[Span]) -> Iterator[Span]:
    """A short chat a day, with the system prompt and tools of the real turn, which is given with its content.

    Its system prompt ends with the time of day, as a plugin might have it, so the provider's cache never hits.
    """
    first = next(span for span in real if span.kind is Kind.MODEL and span.usage and span.content.get("tools"))
    root = next(span for span in real if span.kind is Kind.TURN)
    prices = PRICES[MODEL_NAME]
    rates = Rates(prices["input"], prices["output"], prices["cache_read"], prices["cache_write"])
    for day in range(_DAYS):
        shared = {name: first.attributes[name] for name in _SHARED if name in first.attributes}
        shared[attr.SESSION_ID] = f"made-up-{day + 1}"
        said: list[Message] = []
        for minute, texts in enumerate(_CHAT):
            prompt, answer = (text.format(day + 1) for text in texts)
            system = f"{first.content['messages'][0]['content']}\n\nThe time is 09:{minute:02}."
            reply: Message = {"role": "assistant", "content": answer}
            said.append({"role": "user", "content": prompt})
            start_ns = root.start_ns - ((_DAYS - day) * 24 * 60 - minute) * _MINUTE_NS
            own = span_id(root.span_id, day, minute)
            turn = replace(
                root,
                trace_id=trace_id(root.span_id, day, minute),
                span_id=own,
                root_id=own,
                start_ns=start_ns,
                end_ns=start_ns + _MINUTE_NS // 30,
                outcome=Outcome.OK,
                attributes=shared,
                content=Content(input=prompt, output=answer),
            )
            usage = Usage(first.count(attr.INPUT_TOKENS) + 30 * minute, 15)
            messages: list[Message] = [{"role": "system", "content": system}, *said]
            yield replace(
                turn,
                span_id=span_id(own),
                parent_id=own,
                kind=Kind.MODEL,
                name=first.name,
                attributes=shared | usage.attributes() | cost_attributes(usage, rates) | {attr.CALL_NUMBER: 1},
                content=Content(messages=messages, tools=first.content["tools"], reply=reply),
            )
            yield turn
            said.append(reply)
