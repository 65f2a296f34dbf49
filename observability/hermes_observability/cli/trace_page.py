"""What `show` prints: a turn with its waterfall, or one span in full."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from hermes_observability._util.units import counted, duration, number
from hermes_observability.api import Changes
from hermes_observability.cli.screen import Line, clipped, local_time, outcome_part
from hermes_observability.cli.waterfall import id_digits, title, waterfall, why
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Kind, Message, Outcome, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.findings import grouped
from hermes_observability.reports.traces import Trace
from hermes_observability.reports.turns import APPROXIMATE

_LABEL = 8
_DROPPED = {
    "pressure": "the queue in memory was full",
    "unreadable": "it could not be read",
    "exit": "Hermes's exit could not wait for it",
    "retention": "the journal reached its size limit",
}


def trace_page(trace: Trace, width: int, changes: Changes | None = None) -> Iterator[Line]:
    turn = trace.turn
    yield [
        (f"Turn {turn.root_id}", "bold"),
        "  ",
        outcome_part(turn.state, "abandoned (left open)" if turn.state == "abandoned" else None),
        f"  {local_time(turn.start_ns)}",
        f"  scored {turn.score}" if turn.score else "",
    ]
    about = [turn.session_id, turn.platform, turn.kind if turn.kind != "user" else None, turn.cron_job]
    yield from _listed("Session", filter(None, dict.fromkeys([*about, turn.user_id and f"user {turn.user_id}"])), width)
    for label, text in (("Prompt", turn.prompt), ("Answer", turn.answer)):
        if text:
            yield _labelled(label, clipped(text, width - _LABEL))
    yield []
    yield from waterfall(trace, width)
    yield []
    yield from _listed("Time", _time(trace), width)
    yield from _listed("Tokens", _tokens(trace), width)
    yield from _listed("Cost", _cost(trace), width)
    yield from _failure(trace, width)
    for flag in trace.flags:
        yield [("Flag".ljust(_LABEL), "dim"), (flag.name, "red"), f": {flag.reason}"]
    if changes:
        yield from _changed(changes, turn.id, width)
    yield from _listed("Masked", _masked(trace), width)
    for reason, count in Counter(filter(None, (span.text(attr.DROPPED) for span in trace.spans))).items():
        yield _labelled("Content", f"missing from {counted(count, 'span')}: {_DROPPED.get(reason, reason)}")
    if turn.imported:
        yield _labelled("Source", APPROXIMATE)
    if trace.unreadable:
        yield _labelled("Missing", f"{counted(trace.unreadable, 'span')} that this version cannot read")
    if trace.abandoned:
        yield _labelled("Open", "Its process has died. `hermes trace ship` closes and sends it.")
    elif running := [span for span in trace.spans if span.end_ns is None]:
        yield _labelled("Running", clipped(title(running[-1]), width - _LABEL))
    for name, link in trace.links.items():
        yield _labelled("Link", link if len(trace.links) == 1 else f"{name}: {link}")


def _labelled(label: str, text: str) -> Line:
    return [(label.ljust(_LABEL), "dim"), text]


def _listed(label: str, items: Iterable[str], width: int) -> Iterator[Line]:
    """Breaks the line between items."""
    line = ""
    for item in items:
        if line and len(line) + len(item) + 3 > width - _LABEL:
            yield _labelled(label, line)
            label = line = ""
        line += f" · {item}" if line else item
    if line:
        yield _labelled(label, line)


def _time(trace: Trace) -> list[str]:
    phases = trace.phases()
    total = sum(phases.values())
    return [
        f"{name.replace('_', ' ')} {duration(seconds)} ({seconds / total:.0%})"
        for name, seconds in sorted(phases.items(), key=lambda phase: -phase[1])
        if seconds >= 0.0005
    ]


def _tokens(trace: Trace) -> Iterator[str]:
    if usages := [usage for span in trace.spans if (usage := span.usage)]:
        cached, reasoning = sum(u.cache_read for u in usages), sum(u.reasoning for u in usages)
        yield f"{number(sum(u.prompt for u in usages))} in" + (f" ({number(cached)} cached)" if cached else "")
        yield f"{number(sum(u.output for u in usages))} out" + (
            f" ({number(reasoning)} reasoning)" if reasoning else ""
        )
    if silent := [s for s in trace.spans if s.kind is Kind.MODEL and s.outcome is Outcome.OK and not s.usage]:
        yield f"{counted(len(silent), 'call')} gave no count"


def _cost(trace: Trace) -> Iterator[str]:
    """The parts of the price that the waterfall's first row has."""
    calls = grouped(trace.spans, lambda span: span.text(attr.COST_STATUS))
    for status in ("billed", "estimated", "lower_bound", "upper_bound"):
        if status in calls:
            yield f"{price(spend_of(calls[status]))} {status.replace('_', ' ')}"
    if included := spend_of(trace.spans).included_calls:
        yield f"{counted(included, 'call')} included in a plan"
    unknown = calls.get("unknown", ())
    if unpriced := spend_of([call for call in unknown if call.usage]).calls:
        yield f"{counted(unpriced, 'call')} with no price (set `prices`)"
    if silent := spend_of([*calls.get(None, ()), *(call for call in unknown if not call.usage)]).unpriced_calls:
        yield f"{counted(silent, 'call')} with no usage, which may still be billed"


def _failure(trace: Trace, width: int) -> Iterator[Line]:
    steps = [s for s in trace.spans if s.kind is not Kind.TURN and s.outcome not in (None, Outcome.OK)]
    if not steps:
        return
    span_id = steps[-1].span_id[: id_digits(trace.spans)]
    if trace.turn.outcome == Outcome.OK:
        yield _labelled("Failed", f"{counted(len(steps), 'step')}, marked ✗")
    else:
        yield _labelled("Failed", clipped(f"{title(steps[-1])}: {why(steps[-1])}", width - _LABEL))
    yield _labelled("", f"hermes trace show {trace.turn.root_id[:8]} --span {span_id}")


def _changed(changes: Changes, turn_id: str, width: int) -> Iterator[Line]:
    yield from _listed("Changed", changes.summary.split(", "), width)
    for change in changes.highlights:
        what = f"{change.kind} {''.join(f'[{mark}] ' for mark in change.marks)}"
        target = clipped(change.target or "", max(20, width - _LABEL - len(what + change.summary) - 2))
        yield _labelled("", clipped(f"{what}{target}: {change.summary}", width - _LABEL))
    yield _labelled("", f"hermes trace changes {turn_id[:8]}")


def _masked(trace: Trace) -> Iterator[str]:
    digits = id_digits(trace.spans)
    for span in trace.spans:
        for entry, count in Counter(span.texts(attr.MASKED)).items():
            kind, _, place = entry.partition("@")
            yield f"{kind}{f' ×{count}' if count > 1 else ''} in {place} of {span.span_id[:digits]}"


def span_page(span: Span) -> Iterator[Line]:
    """Nothing is cut, so that it can be piped to a pager."""
    yield [(f"Span {span.span_id}", "bold"), "  ", outcome_part(span.outcome), f"  {span.name}"]
    yield [f"{local_time(span.start_ns)} · {duration(span.seconds)} · in turn {span.root_id}"]
    yield []
    size = max(map(len, span.attributes), default=0) + 2
    for name, value in sorted(span.attributes.items()):
        yield [(name.ljust(size), "dim"), ", ".join(span.texts(name)) or str(value)]
    content: dict[str, Json] = dict(span.content)
    for name in ("parameters", "tools", "messages", "input", "reply", "output", "error"):
        if name == "messages":
            for position, message in enumerate(content.get(name, ()), 1):
                yield from _section(f"Message {position}: {message.get('role')}", _message(message))
        elif name in content:
            yield from _section(name.capitalize(), (_message if name == "reply" else _value)(content[name]))
    if not content:
        yield []
        yield [("No content is stored for this span.", "dim")]


def _section(heading: str, lines: Iterable[str]) -> Iterator[Line]:
    yield []
    yield [(heading, "bold")]
    yield from ([f"  {line}"] for line in lines)


def _message(message: Message) -> Iterator[str]:
    if reasoning := message.get("reasoning"):
        yield from _value(f"(reasoning) {reasoning}")
    if text := message.get("content"):
        yield from _value(text)
    for call in message.get("tool_calls", ()):
        yield from _value(f"→ {call['function']['name']} {call['function']['arguments']}")


def _value(value: object) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")
