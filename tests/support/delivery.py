"""A journal with a writer and shippers on it, for tests of storage and delivery."""

import hashlib
import time
from dataclasses import replace

from hermes_observability.delivery.shipper import Shipper, Timing
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.journal.queries import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Destination, DestinationSpec, View
from hermes_observability.model.spans import Kind, Origin
from support.spans import TOOLS, make_span, model_span

FAST = Timing(first_back_off=0.005, longest_back_off=0.02, longest_blocked=0.02, settle=0.3, between_questions=0.01)


class Killed(BaseException):
    """Stands for the death of the process: nothing in the product catches it."""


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


def balanced(journal):
    """The books of every outbox, after checking that they add up."""
    found = delivery_stats(journal)
    for entry in found:
        assert entry.recorded == entry.delivered + entry.waiting + entry.sampled_out + sum(entry.lost.values()), entry
    return found


class Line:
    """One destination on one journal. Each shipper has its own connection, as in a process of its own."""

    def __init__(self, directory, spec, timing=FAST):
        self.journal, self.spec, self.timing = Journal(directory), spec, timing
        self.outboxes = bind(self.journal, [spec])
        (self.id,) = self.outboxes
        self._shippers = []
        self.shipper = self.new_shipper()

    def new_shipper(self, spec=None, timing=None):
        outbox = Outbox(Journal(self.journal.directory), self.id)
        self._shippers.append(Shipper(outbox, spec or self.spec, timing or self.timing))
        return self._shippers[-1]

    def record(self, spans):
        Writer(self.journal).record(spans, self.outboxes)
        return spans

    @property
    def books(self):
        return next(entry for entry in balanced(self.journal) if entry.id == self.id)

    def run_until(self, condition, shipper=None):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.books
            (shipper or self.shipper).step()
            time.sleep(0.002)

    def drain(self, shipper=None):
        self.run_until(lambda: not self.books.waiting, shipper)
        (shipper or self.shipper).flush()
        return self.books

    def close(self):
        balanced(self.journal)
        for shipper in self._shippers:
            shipper.close()
            shipper.outbox.journal.close()
        self.journal.close()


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
