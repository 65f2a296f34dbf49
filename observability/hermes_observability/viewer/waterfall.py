"""A turn's spans as the rows of a waterfall. The browser draws only those in view."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import duration, money
from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.queries import Turn
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Kind, Span
from hermes_observability.viewer.rendering import as_text, compact, parsed

PHASES = {
    attr.TIME_MODEL: ("model", "Model"),
    attr.TIME_TOOLS: ("tool", "Tools"),
    attr.TIME_APPROVAL: ("approval", "Approval"),
    attr.TIME_RETRY_WAIT: ("retry_wait", "Retry waits"),
    attr.TIME_OTHER: ("other", "Other"),
}
_INPUTS = """SELECT span_id, json_object('input', json_extract(content, '$.input')) FROM spans
  WHERE turn = ? AND kind NOT IN ('model', 'turn') AND json_type(content, '$.input') IS NOT NULL"""
_OVERLAP_NS = 2_000_000  # Hermes gives tools' durations in whole milliseconds
_TELLING_ARGUMENTS = ("command", "query", "pattern", "url", "path", "goal", "name", "code")


class Row(NamedTuple):
    """The order of the fields is known to waterfall.js."""

    id: str
    depth: int
    kind: str
    state: str
    name: str
    note: str
    start: float  # milliseconds after the turn's start
    end: float
    length: str
    cost: str
    parallel: int  # on the first of some tools or subagents that ran side by side: how many; -1 on the others


class Share(NamedTuple):
    colour: str
    name: str
    seconds: float
    x: float
    width: float


def rows(spans: Sequence[Span], inputs: Mapping[str, Json], now_ns: int | None) -> list[Row]:
    """Each span after its parent. `now_ns` is None when no process is left to finish the open ones."""
    first = min(span.start_ns for span in spans)
    edge = now_ns or max(span.end_ns or span.start_ns for span in spans)
    unfinished, parallel = "running" if now_ns else "abandoned", _parallel(spans, edge)
    return [
        Row(
            span.span_id,
            depth,
            span.kind.value,
            span.outcome.value if span.outcome else unfinished,
            one_line(title(span), 80),
            _note(span, inputs.get(span.span_id)),
            round((span.start_ns - first) / 1e6, 2),
            round(((span.end_ns or edge) - first) / 1e6, 2),
            _length(span, now_ns),
            "" if (cost := span.cost_usd or span.number(attr.TOTAL_COST)) is None else money(cost),
            parallel.get(span.span_id, 0),
        )
        for depth, span in _in_order(spans)
    ]


def inputs_of(connection: sqlite3.Connection, turn: Turn) -> dict[str, Json]:
    """The arguments, goals and commands alone: requests and results are many times larger."""
    reader, inputs = ContentReader(), {}
    for span_id, reference in connection.execute(_INPUTS, (turn.id,)).fetchall():
        try:
            inputs[span_id] = reader.read(connection, turn.session_id, reference)["input"]
        except DAMAGED:
            inputs[span_id] = "unreadable"
    return inputs


def shares(root: Span | None) -> list[Share]:
    """Where a finished turn's time went."""
    spent = {name: seconds for name in PHASES if root and (seconds := root.number(name))}
    found, x = [], 0.0
    for name, seconds in spent.items():
        found.append(Share(*PHASES[name], seconds, x, 100 * seconds / sum(spent.values())))
        x += found[-1].width
    return found


def title(span: Span) -> str:
    match span.kind:
        case Kind.MODEL:
            return span.text(attr.REQUEST_MODEL) or span.name
        case Kind.TOOL:
            return span.text(attr.TOOL_NAME) or span.name
        case _:
            return span.kind.value.replace("_", " ").capitalize()


def _in_order(spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    known, children = {span.span_id for span in spans}, defaultdict[str | None, list[Span]](list)
    for span in reversed(spans):
        children[span.parent_id if span.parent_id in known else None].append(span)
    stack = [(0, span) for span in children[None]]
    while stack:
        depth, span = stack.pop()
        yield depth, span
        stack += [(depth + 1, child) for child in children.pop(span.span_id, ())]


def _parallel(spans: Sequence[Span], edge_ns: int) -> dict[str, int]:
    """Only finished tools count: an open one may be waiting for its turn."""
    marks: dict[str, int] = {}
    latest: dict[str | None, tuple[str, int]] = {}  # for each parent: the first span of its last group, and its end
    for span in spans:
        if span.kind is Kind.SUBAGENT or (span.kind is Kind.TOOL and span.end_ns):
            first, until = latest.get(span.parent_id, ("", 0))
            end = span.end_ns or edge_ns
            if min(until, end) - span.start_ns > _OVERLAP_NS:
                marks[first], marks[span.span_id] = marks.get(first, 1) + 1, -1
            else:
                first = span.span_id
            latest[span.parent_id] = first, max(until, end)
    return marks


def _length(span: Span, now_ns: int | None) -> str:
    if attr.APPROXIMATE in span.attributes or span.kind is Kind.SCORE:
        return ""
    end = span.end_ns or now_ns
    return duration(max(0, end - span.start_ns) / 1e9) if end else ""


def _note(span: Span, given: Json) -> str:
    parts: list[str | None]
    match span.kind:
        case Kind.MODEL:
            usage, attempt = span.usage, span.count(attr.ATTEMPT)
            parts = [
                (span.text(attr.SIDE_TASK) or "").replace("_", " "),
                f"attempt {attempt}" if attempt > 1 else None,
                str(span.count(attr.STATUS_CODE) or ""),
                span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE),
                f"{compact(usage.prompt)} in, {compact(usage.output)} out" if usage else None,
            ]
        case Kind.RETRY_WAIT:
            parts = [span.text(attr.FAILURE_REASON)]
        case Kind.SCORE:
            parts = ["good" if span.number(attr.SCORE_VALUE) else "bad", _gist(given)]
        case _:
            parts = [span.text(attr.APPROVAL_CHOICE), _gist(given)]
    return one_line(" · ".join(filter(None, parts)), 120)


def _gist(given: Json) -> str:
    value = parsed(given)
    if isinstance(value, dict) and isinstance(tasks := value.get("tasks"), list):  # of delegate_task
        value = " · ".join(as_text(task.get("goal", "") if isinstance(task, dict) else task) for task in tasks) or value
    if isinstance(value, dict):
        value = next((value[name] for name in _TELLING_ARGUMENTS if value.get(name)), value)
    if isinstance(value, dict):
        return ", ".join(f"{name}: {as_text(item)}" for name, item in value.items())
    return as_text(value) if value else ""
