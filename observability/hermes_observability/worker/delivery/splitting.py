"""Finds what a backend objects to in a batch, and gets the rest through.

A backend that refuses everything is set up wrongly, and the spans are not to blame. So a span is dropped only when
it is refused alone, twice, in a round in which the backend takes another. An empty request would prove nothing:
some backends take one unread.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from hermes_observability._util.guard import report
from hermes_observability.journal.outbox import Item
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Result, Verdict, View
from hermes_observability.model.spans import Content
from hermes_observability.privacy.views import apply_view, content_bytes

Part = list[Item]  # never split: a single span, or a whole turn
Batch = list[Part]

_SPAN_BYTES = 1000  # about what a span takes without content
_REFUSALS = (Verdict.REJECTED, Verdict.TOO_LARGE)
_KEPT = "It took no other span either, so all are kept."


@dataclass
class Round:
    """The delivery of one batch."""

    view: View
    send: Callable[[Sequence[Item]], Result]
    drop: Callable[[Part, Result], None]
    newest: Callable[[], Batch]
    stopping: Callable[[], bool]
    took_some: bool = False
    _suspects: list[tuple[Part, Result]] = field(default_factory=list)
    _most_suspects: int = 4
    _tried_alone: set[int] = field(default_factory=set)

    def deliver(self, batch: Batch) -> Result | None:
        """The failure that ended it, if any."""
        pending = [batch]
        while pending and not self.stopping():
            if not (batch := self._untried(pending.pop())):
                continue
            result = self._offer(batch)
            if result.verdict is Verdict.DELIVERED:
                failure = self._judge()
            elif result.verdict not in _REFUSALS:
                failure = result
            elif len(batch) > 1:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                continue
            elif len(self._suspects) >= self._most_suspects or not (pending or self.took_some):
                failure = self._try_others([part for some in pending for part in some])
            else:
                continue
            if failure:
                return failure
        return self._judge() if self.took_some else None

    def offer(self, batch: Batch) -> Result:
        """One attempt, whatever came before. A single part that is too large is shrunk."""
        result = self.send([item for part in batch for item in part]) if len(batch) > 1 else self._alone(batch[0])
        self.took_some |= result.verdict is Verdict.DELIVERED
        return result

    def _untried(self, batch: Batch) -> Batch:
        return [part for part in batch if part[0].row not in self._tried_alone]

    def _offer(self, batch: Batch) -> Result:
        result = self.offer(batch)
        if len(batch) == 1:
            self._tried_alone.add(batch[0][0].row)
            if result.verdict in _REFUSALS:
                self._suspects.append((batch[0], result))
        return result

    def _try_others(self, rest: Batch) -> Result | None:
        """The newest span is the least likely to share a fault with the oldest."""
        for part in [*self.newest(), *random.sample(rest, min(2, len(rest)))]:
            if self.stopping():
                return None
            if self._untried([part]):
                result = self._offer([part])
                if result.verdict is Verdict.DELIVERED:
                    self._most_suspects *= 8  # or a long run of bad spans would need as many good ones
                    return self._judge()
                if result.verdict not in _REFUSALS:
                    return result
        refusal = self._suspects[0][1]
        return replace(refusal, verdict=Verdict.BLOCKED, fix=f"{_KEPT} {refusal.fix}")

    def _judge(self) -> Result | None:
        """Each gets a second try, as the backend may only just have been fixed."""
        while self._suspects and not self.stopping():
            part, _ = self._suspects.pop(0)
            result = self._alone(part)
            if result.verdict in _REFUSALS:
                self.drop(part, result)
            elif result.verdict is not Verdict.DELIVERED:
                return result
        return None

    def _alone(self, part: Part) -> Result:
        result = self.send(part)
        budget = max(content_bytes(item.span) for item in part)
        while result.verdict is Verdict.TOO_LARGE and budget and not self.stopping():
            budget = budget // 4 if budget >= 4 * _SPAN_BYTES else 0
            smaller = viewed(part, replace(self.view, max_span_bytes=budget)) if budget else list(map(_bare, part))
            result = self.send(smaller)
        return result


def viewed(items: Iterable[Item], view: View) -> Part:
    return [_viewed(item, view) for item in items]


def size(items: Iterable[Item]) -> int:
    return sum(content_bytes(item.span) + _SPAN_BYTES for item in items)


def _viewed(item: Item, view: View) -> Item:
    try:
        return Item(item.row, apply_view(item.span, view))
    except Exception:  # or this one span would hold up all the others
        report("cutting a span's content")
        attributes = {**item.span.attributes, attr.DROPPED: "unreadable"}
        return Item(item.row, replace(item.span, attributes=attributes, content=Content()))


def _bare(item: Item) -> Item:
    if not item.span.content:
        return item
    attributes = {**item.span.attributes, attr.CUT: list(item.span.content)}
    return Item(item.row, replace(item.span, attributes=attributes, content=Content()))
