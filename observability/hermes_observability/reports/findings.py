"""A finding, and the view of a turn that the checks share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hermes_observability._util.terminal import one_line
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Kind, Span
from hermes_observability.reports.steps import step_numbers

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)
#: Gives one field of a span's content, or None.
Field = Callable[[Span, str], Json]


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that stands out in a turn.

    Its `kind` is a flag's name, or one of: failed, subagent_failed, tool_failed, slow, costly, retries, approval,
    repeated_tool, reply_cut, cache_miss, prompt_growth, context and compression.
    """

    kind: str
    text: str  # one line, without control characters
    span_ids: tuple[str, ...]  # the step to look at comes first


def finding(kind: str, text: str, spans: Iterable[Span]) -> Finding:
    return Finding(kind, one_line(text, 800), tuple(span.span_id for span in spans))


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: defaultdict[_Key, list[_Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def seconds_in(spans: Iterable[Span]) -> float:
    return sum(span.seconds or 0 for span in spans)


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def tool_name(span: Span) -> str:
    return span.text(attr.TOOL_NAME) or span.name


def model_name(span: Span) -> str:
    return span.text(attr.REQUEST_MODEL) or "the model"


def failure_code(span: Span) -> str:
    """Such as "exit code 2" or "HTTP 429 rate_limit"."""
    if exit_code := span.count(attr.EXIT_CODE):
        return f"exit code {exit_code}"
    status = span.count(attr.STATUS_CODE)
    reason = span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE) or ""
    return f"{f'HTTP {status}' if status else ''} {reason}".strip()


class Evidence:
    """The spans of one turn, in order of their start."""

    def __init__(self, spans: Sequence[Span], previous: Span | None, field: Field, *, quoting: bool) -> None:
        self.spans = sorted(spans, key=lambda span: span.start_ns)
        self.previous, self.field, self._quoting = previous, field, quoting
        self._kinds = grouped(self.spans, lambda span: span.kind)
        self.root = next((span for span in self.spans if span.kind is Kind.TURN), None)
        self._children = grouped(self.spans, lambda span: span.parent_id)
        # Hermes's side calls have approximate times, and no request to compare.
        self.calls = [span for span in self.of(Kind.MODEL) if attr.SIDE_TASK not in span.attributes]
        self._numbers = step_numbers(self.spans)
        self._subagents = {span.span_id for span in self.of(Kind.SUBAGENT)}
        self.calls_by_agent = grouped(self.calls, lambda span: span.parent_id)
        #: By span id, of the calls that gave one.
        self.usages = {call.span_id: usage for call in self.of(Kind.MODEL) if (usage := call.usage)}

    def of(self, kind: Kind) -> list[Span]:
        return self._kinds.get(kind, [])

    def children(self, span: Span) -> Sequence[Span]:
        return self._children.get(span.span_id, ())

    def subagent_name(self, span_id: str) -> str:
        return "the subagent" if len(self._subagents) == 1 else f"subagent {self._numbers[span_id]}"

    def within(self, span: Span) -> str:
        return f" in {self.subagent_name(span.parent_id)}" if span.parent_id in self._subagents else ""

    def call_name(self, call: Span) -> str:
        return f"model call {self._numbers[call.span_id]}{self.within(call)}"

    def quote(self, text: object, form: str = ": “{}”", width: int = 140) -> str:
        """Recorded content, set into `form`; nothing where there is none, or the reader is not to see it."""
        return form.format(one_line(str(text), width)) if text and self._quoting else ""
