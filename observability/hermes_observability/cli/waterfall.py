"""A turn's steps as a tree beside a time line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hermes_observability._util.jsonable import as_text
from hermes_observability._util.units import UNKNOWN, duration, number
from hermes_observability.cli.screen import Line, Part, clipped, outcome_part, padded
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import error_line
from hermes_observability.model.scores import score_text
from hermes_observability.model.spans import Kind, Outcome, Span, seconds_between
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.traces import Trace

_BARS = {
    Kind.TURN: ("━", ""),
    Kind.SUBAGENT: ("━", "magenta"),
    Kind.MODEL: ("■", "blue"),
    Kind.TOOL: ("■", "green"),
    Kind.APPROVAL: ("┄", "yellow"),
    Kind.RETRY_WAIT: ("┄", "yellow"),
    Kind.SCORE: (" ", ""),
    Kind.CUSTOM: ("■", "cyan"),
}
_TELLING_ARGUMENTS = ("command", "path", "query", "pattern", "url", "name", "goal", "code")
_HEADINGS = ("TIME", "TOKENS", "COST")


@dataclass(frozen=True, slots=True)
class _Row:
    """A span at its place in the tree."""

    span: Span
    branch: str  # drawn before its name
    below: str  # drawn before the lines under it


def waterfall(trace: Trace, width: int) -> Iterator[Line]:
    rows = list(_tree(trace.spans))
    figures = [_figures(trace, row.span) for row in rows]
    sizes = [max(map(len, column)) for column in zip(_HEADINGS, *figures, strict=True)]
    digits = id_digits(trace.spans)
    room = width - digits - 2 - sum(size + 2 for size in sizes)
    names = min(room * 3 // 5, max(len(row.branch + _mark(row.span) + " ".join(_name(row.span))) for row in rows) + 1)
    cells, axis = room - names, _axis(trace)

    def right(texts: Sequence[str]) -> str:
        return "".join(text.rjust(size + 2) for text, size in zip(texts, sizes, strict=True))

    end = duration(seconds_between(*axis, imported=trace.turn.imported))
    scale = padded("0", cells - len(end)) + end
    yield [(f"{'ID':{digits}} {padded('STEP', names)} {scale}{right(_HEADINGS)}", "dim")]
    for row, texts in zip(rows, figures, strict=True):
        span = row.span
        bar = _bar(trace.so_far(span), span.end_ns is None, axis, cells)
        yield [(span.span_id[:digits], "dim"), " ", *_label(row, names), " ", bar, right(texts)]
        if span.outcome not in (None, Outcome.OK):
            lead = " " * (digits + 1) + row.below
            yield [(lead, "dim"), outcome_part(span.outcome, clipped(why(span), width - len(lead)))]


def id_digits(spans: Sequence[Span]) -> int:
    return next((n for n in range(4, 16) if len({span.span_id[:n] for span in spans}) == len(spans)), 16)


def title(span: Span) -> str:
    return " ".join(_name(span)).strip()


def why(span: Span) -> str:
    """What went wrong: the fixed names first, which `capture: metadata` keeps too."""
    names = [span.outcome if span.outcome is not Outcome.ERROR else None]
    names_given = map(span.text, (attr.FAILURE_REASON, attr.ERROR_TYPE, attr.END_REASON))
    facts = [*names, next(filter(None, names_given), None)]
    if status := span.count(attr.STATUS_CODE):
        facts.append(f"HTTP {status}")
    if code := span.count(attr.EXIT_CODE):
        facts.append(f"exit {code}")
    said = ", ".join(dict.fromkeys(filter(None, facts))) or "error"
    output = span.content.get("output") if span.kind is Kind.TOOL else None
    detail = span.error or error_line(None, output) or output
    return f"{said}: {as_text(detail)}" if detail else said


def _tree(spans: Sequence[Span]) -> Iterator[_Row]:
    known = {span.span_id for span in spans}
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent_id if span.parent_id in known and span.kind is not Kind.TURN else None].append(span)

    def walk(span: Span, branch: str, trunk: str) -> Iterator[_Row]:
        below = children[span.span_id]
        yield _Row(span, branch, trunk + ("│ " if below else "  "))
        for child in below:
            last = child is below[-1]
            yield from walk(child, trunk + ("└ " if last else "├ "), trunk + ("  " if last else "│ "))

    for top in children[None]:
        yield from walk(top, "", "")


def _name(span: Span) -> tuple[str, str]:
    """What it is, and what tells it from its like."""
    given = span.content.get("input")
    match span.kind:
        case Kind.MODEL:
            return span.text(attr.SIDE_TASK) or "chat", span.text(attr.REQUEST_MODEL) or ""
        case Kind.TOOL:
            arguments = given if isinstance(given, Mapping) else {}
            telling = (arguments.get(name) for name in (*_TELLING_ARGUMENTS, *arguments))
            return span.text(attr.TOOL_NAME) or span.name, next((v for v in telling if v and isinstance(v, str)), "")
        case Kind.SUBAGENT:
            return "subagent", as_text(given or "")
        case Kind.APPROVAL:
            name = span.name if attr.INPUT_KIND in span.attributes else "approval"
            return name, span.text(attr.APPROVAL_CHOICE) or ""
        case Kind.CUSTOM:
            return span.name, ""
        case Kind.SCORE if attr.SCORE_FLAG in span.attributes:
            return span.name, ""
        case Kind.SCORE:
            return f"score {score_text(span)}", as_text(given or "")
    return span.kind.replace("_", " "), ""


def _mark(span: Span) -> str:
    return "" if span.outcome is Outcome.OK else "▸ " if span.outcome is None else "✗ "


def _label(row: _Row, width: int) -> Line:
    branch, (name, detail) = row.branch[-(width // 2) :], _name(row.span)
    name = clipped(_mark(row.span) + name, width - len(branch))
    rest = len(padded(branch + name, width)) - len(branch + name)
    detail = f" {clipped(detail, rest - 1)}" if detail and rest > 4 else ""
    shown = name if row.span.outcome is Outcome.OK else outcome_part(row.span.outcome, name)
    return [(branch, "dim"), shown, (padded(detail, rest), "dim")]


def _axis(trace: Trace) -> tuple[int, int]:
    """A score or a side call may come much later, and would squeeze the turn into one cell."""
    timed = [span for span in trace.spans if span.kind is not Kind.SCORE and attr.SIDE_TASK not in span.attributes]
    spans = [trace.so_far(span) for span in timed or trace.spans]
    start = min(span.start_ns for span in spans)
    return start, max(start + 1, *(span.end_ns or 0 for span in spans))


def _bar(span: Span, is_open: bool, axis: tuple[int, int], cells: int) -> Part:
    start, end = (
        (min(max(ns or 0, axis[0]), axis[1]) - axis[0]) * cells / (axis[1] - axis[0])
        for ns in (span.start_ns, span.end_ns)
    )
    glyph, style = _BARS[span.kind]
    first = min(round(start), cells - 1)
    bar = glyph * max(1, round(end) - first)
    if is_open:
        bar = bar[:-1] + "▸"
    elif span.kind is not Kind.SCORE and end - start < 0.3:
        bar = "›" if span.start_ns > axis[1] else "|"
    return padded(" " * first + bar, cells), "red" if span.outcome and span.outcome.failed else style


def _figures(trace: Trace, span: Span) -> tuple[str, str, str]:
    seconds = trace.so_far(span).seconds
    about = "~" if seconds is not None and span.attributes.get(attr.APPROXIMATE) else ""
    time = f"{duration(seconds)}+" if span.end_ns is None else about + duration(seconds)
    if span.kind not in (Kind.TURN, Kind.SUBAGENT, Kind.MODEL):
        return "" if span.kind is Kind.SCORE else time, "", ""
    spend = trace.spend(span)
    return (time, number(spend.tokens) + spend.tokens_mark, price(spend)) if spend.calls else (time, UNKNOWN, UNKNOWN)
