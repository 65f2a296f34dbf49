"""A turn's spans as the rows of a waterfall. The browser draws only those in view."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hermes_observability._util.json_text import parse
from hermes_observability._util.terminal import one_line, printable
from hermes_observability._util.units import duration
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import error_line
from hermes_observability.model.scores import score_text
from hermes_observability.model.spans import Json, Kind, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.costs import Spend
from hermes_observability.reports.critical_path import Stretch
from hermes_observability.reports.steps import gist, step_numbers
from hermes_observability.viewer.rendering import compact
from hermes_observability.viewer.text import as_text, excerpt, parsed

_SEARCHED = 4000  # characters of each field that "Find a step" looks in
_SHARES_NAMED = 5
_OVERLAP_NS = 2_000_000  # Hermes gives tools' durations in whole milliseconds


class Row(NamedTuple):
    """One line of the waterfall. waterfall.js knows the order of the fields."""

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
    text: str = ""  # what else it can be found by


class Share(NamedTuple):
    """A piece of the bar that shows where a turn's time went."""

    colour: str
    name: str
    seconds: float
    x: float
    width: float


def rows(
    spans: Sequence[Span],
    inputs: Mapping[str, Json],
    now_ns: int | None,
    *,
    spend: Callable[[Span], Spend] = lambda span: spend_of([span]),
) -> list[Row]:
    """Each span after its parent. `now_ns` is None when no process is left to finish the open ones."""
    first = min(span.start_ns for span in spans)
    edge = now_ns or max(span.end_ns or span.start_ns for span in spans)
    unfinished, parallel, names = "running" if now_ns else "abandoned", _parallel(spans, edge), step_names(spans)
    parents = {span.parent_id for span in spans}
    return [
        Row(
            span.span_id,
            depth,
            span.kind.value,
            span.outcome.value if span.outcome else unfinished,
            one_line(names.get(span.span_id) or title(span), 80),
            _note(span, inputs.get(span.span_id)),
            round((span.start_ns - first) / 1e6, 2),
            round(((span.end_ns or edge) - first) / 1e6, 2),
            _length(span, now_ns),
            _cost(spend(span)) if span.kind is Kind.MODEL or span.span_id in parents else "",
            parallel.get(span.span_id, 0),
            _searched(span),
        )
        for depth, span in _in_order(spans)
    ]


def time_shares(path: Sequence[Stretch]) -> list[Share]:
    """The critical path as a bar, so that it tells the same story as the findings beside it."""
    named = path if len(path) <= _SHARES_NAMED + 1 else path[:_SHARES_NAMED]
    parts = [("other" if part.kind is Kind.TURN else part.kind.value, part.name, part.seconds) for part in named]
    if rest := path[len(named) :]:
        parts.append(("turn", f"{len(rest)} other kinds of step", sum(part.seconds for part in rest)))
    found: list[Share] = []
    x, whole = 0.0, sum(part.seconds for part in path)
    for colour, name, seconds in parts:
        if same := sum(share.colour.split()[0] == colour for share in found):
            colour += " lighter" if same == 1 else " lightest"
        found.append(Share(colour, name, seconds, x, 100 * seconds / whole))
        x += found[-1].width
    return found


def title(span: Span) -> str:
    match span.kind:
        case Kind.MODEL:
            return span.text(attr.REQUEST_MODEL) or span.name
        case Kind.TOOL:
            return span.text(attr.TOOL_NAME) or span.name
        case Kind.CUSTOM:
            return span.name
        case Kind.SCORE if attr.SCORE_FLAG in span.attributes:
            return span.name.replace("_", " ").capitalize()
        case Kind.APPROVAL if attr.INPUT_KIND in span.attributes:
            return span.name.capitalize()
        case _:
            return span.kind.value.replace("_", " ").capitalize()


def step_names(spans: Sequence[Span]) -> dict[str, str]:
    """Model calls and subagents go by the numbers that findings give them."""
    numbers, several = step_numbers(spans), sum(span.kind is Kind.SUBAGENT for span in spans) > 1
    names = {}
    for span in spans:
        if task := span.text(attr.SIDE_TASK):
            names[span.span_id] = task.replace("_", " ").capitalize()
        elif span.span_id in numbers and (span.kind is Kind.MODEL or several):
            names[span.span_id] = f"{'Model call' if span.kind is Kind.MODEL else 'Subagent'} {numbers[span.span_id]}"
    return names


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


def _cost(spend: Spend) -> str:
    return price(spend) if spend.calls > spend.failed_calls or spend.known_cost else ""


def _length(span: Span, now_ns: int | None) -> str:
    end, about = span.end_ns or now_ns, "~" if attr.APPROXIMATE in span.attributes else ""
    if not end or span.kind is Kind.SCORE or (about and attr.SIDE_TASK in span.attributes):
        return ""
    if span.end_ns and span.seconds is None:
        return duration(None)
    return about + duration(max(0, end - span.start_ns) / 1e9)


def _note(span: Span, given: object) -> str:
    parts: list[str | None]
    match span.kind:
        case Kind.MODEL:
            usage, attempt = span.usage, span.count(attr.ATTEMPT)
            parts = [
                f"attempt {attempt}" if attempt > 1 else None,
                str(span.count(attr.STATUS_CODE) or ""),
                span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE),
                f"{compact(usage.prompt)} in, {compact(usage.output)} out" if usage else None,
                title(span),
            ]
        case Kind.RETRY_WAIT:
            parts = [span.text(attr.FAILURE_REASON)]
        case Kind.SCORE:
            parts = [span.text(attr.SCORE_REASON) or score_text(span), gist(given)]
        case _:
            called = gist(parse(given) or given if span.kind is Kind.TOOL and isinstance(given, str) else given)
            parts = [span.text(attr.INPUT_KIND), span.text(attr.APPROVAL_CHOICE), called]
            if span.outcome and span.outcome.failed:
                error = error_line(span.error, span.content.get("output")) or _reason(span)
                parts = [excerpt(error, 70), called]
    return excerpt(" · ".join(filter(None, parts)), 120)


def _reason(span: Span) -> str:
    return (span.text(attr.ERROR_TYPE) or span.text(attr.END_REASON) or "").replace("_", " ")


def _searched(span: Span) -> str:
    """Its input, its error and, if it went wrong, its result. JSON's escapes would hide a path or a quotation."""
    values = [span.text(attr.ERROR_TYPE), *(span.content.get(name) for name in ("input", "error", "output"))]
    if span.kind is Kind.MODEL:  # its note is not searched, as that has token counts
        values += [title(span), span.text(attr.FAILURE_REASON), str(span.count(attr.STATUS_CODE) or "")]
    if not any(values):
        return ""
    texts = []
    for value in map(parsed, filter(None, values)):
        texts += [as_text(item) for item in value.values()] if isinstance(value, dict) else [as_text(value)]
    ends = (text if len(text) <= _SEARCHED else f"{text[: _SEARCHED // 2]} {text[-_SEARCHED // 2 :]}" for text in texts)
    return printable(" ".join(" ".join(ends).split()))
