"""The chain of steps that a turn's length consists of: shorten any other, and the turn takes just as long."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span
from hermes_observability.reports.findings import Evidence, tool_name

_OWN_WORK = "Hermes's own work"
_WAITS = {Kind.RETRY_WAIT: "waiting to retry", Kind.APPROVAL: "waiting for approval"}


@dataclass(frozen=True, slots=True)
class Stretch:
    """All the time that the path spends in one sort of step."""

    name: str
    seconds: float
    span_ids: tuple[str, ...]  # the longest first
    kind: Kind = Kind.TURN  # of those steps; Hermes's own work counts as the turn's


def critical_path(turn: Evidence) -> list[Stretch]:
    """The longest first. They add up to the length of the turn. Empty if that, or a call's, is not known."""
    if turn.root is None or turn.root.end_ns is None or any(span.untimed_call for span in turn.spans):
        return []
    groups: dict[tuple[str, Kind], dict[str, int]] = {}
    for span, ns in _walk(turn, turn.root, turn.root.start_ns, turn.root.end_ns):
        kind = Kind.TURN if span.kind is Kind.SUBAGENT else span.kind
        group = groups.setdefault((_name(turn, span), kind), {})
        group[span.span_id] = group.get(span.span_id, 0) + ns
    stretches = [
        Stretch(name, sum(group.values()) / 1e9, tuple(sorted(group, key=group.__getitem__, reverse=True)), kind)
        for (name, kind), group in groups.items()
    ]
    return sorted((stretch for stretch in stretches if stretch.seconds > 0), key=lambda stretch: -stretch.seconds)


def _walk(turn: Evidence, span: Span, first: int, last: int) -> Iterator[tuple[Span, int]]:
    """Backwards from `last`, always into the child that ended latest. What no child covers is the span's own."""
    for child in sorted(filter(lambda child: _awaited(span, child), turn.children(span)), key=_end, reverse=True):
        start, end = max(child.start_ns, first), min(_end(child), last)
        if start < end:
            yield span, last - end
            yield from _walk(turn, child, start, end)
            last = start
    yield span, last - first


def _awaited(parent: Span, child: Span) -> bool:
    if child.end_ns is None or child.kind in (Kind.SCORE, Kind.CUSTOM):
        return False
    if attr.APPROXIMATE in child.attributes and attr.SIDE_TASK in child.attributes:  # only its usage is known
        return False
    # A tool's start is worked out from its duration, so a subagent that it waited for may seem to outlast it a little.
    slack = (_end(child) - child.start_ns) // 10
    return child.kind is not Kind.SUBAGENT or _end(child) <= _end(parent) + slack


def _end(span: Span) -> int:
    return span.end_ns or span.start_ns


def _name(turn: Evidence, span: Span) -> str:
    if task := span.text(attr.SIDE_TASK):
        return f"Hermes's {task}"
    if span.kind in (Kind.MODEL, Kind.TOOL):
        return ("the model" if span.kind is Kind.MODEL else tool_name(span)) + turn.within(span)
    if attr.INPUT_KIND in span.attributes:
        return "waiting for input"
    return _WAITS.get(span.kind, _OWN_WORK)
