"""A journal with a writer and shippers on it, for tests of storage and delivery."""

import hashlib
import time
from dataclasses import replace

from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Destination, DestinationSpec, View
from hermes_observability.model.spans import Kind, Origin
from hermes_observability.testing.pipeline import FAST as FAST
from hermes_observability.testing.pipeline import Killed as Killed
from hermes_observability.testing.pipeline import Pipeline
from hermes_observability.testing.pipeline import balanced as balanced
from support.spans import TOOLS, make_span, model_span

Line = Pipeline


class Memory(Destination):
    """Keeps what it is sent, unless `answer(spans)` gives a result."""

    def __init__(self):
        self.spans, self.batches, self.answer = [], [], lambda spans: None

    def send(self, spans):
        self.batches.append(list(spans))
        if result := self.answer(spans):
            return result
        self.spans += spans
        return DELIVERED

    def arrived(self, spans):
        return ids(self.spans)

    def spec(self, name="memory", *, address=None, capture="full", **more):
        return DestinationSpec(name, "memory", address or name, "", lambda state: self, View(capture), **more)


def ids(spans):
    return {span.span_id for span in spans}


def opened(span):
    return replace(span, end_ns=None, outcome=None)


def stored(journal):
    """Every span with its content, in the order of recording."""
    with journal.read() as connection:
        return [span for _, span in SpanReader(journal).select(connection, "ORDER BY spans.id", (), content=True)]


def noise(seed, chars):
    return hashlib.shake_128(str(seed).encode()).hexdigest(chars // 2)


def conversation(calls, session="session-1", *, chars=400, days_ago=0.0):
    """A turn for each model call, whose request repeats all the messages before it. The oldest comes first."""
    start_ns, messages, spans = time.time_ns() - int(days_ago * 86_400e9) - calls * 10**9, [], []
    for number in range(calls):
        prompt = {"role": "user", "content": noise((session, number), chars)}
        reply = {"role": "assistant", "content": noise((session, number, "reply"), chars)}
        where = {"turn": (session, number), "start_ns": start_ns, "at": number}
        where["attributes"] = {attr.SESSION_ID: session}
        spans += [
            model_span(content={"messages": [*messages, prompt], "tools": TOOLS, "reply": reply}, **where),
            make_span(kind=Kind.TURN, content={"input": prompt["content"], "output": reply["content"]}, **where),
        ]
        messages += [prompt, reply]
    return spans


def same(spans):
    """For comparing with what was recorded: the origin comes from the process, not from the span."""
    return [replace(span, origin=Origin()) for span in spans]
