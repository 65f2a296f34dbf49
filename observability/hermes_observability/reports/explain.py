"""Why a turn was slow, costly or wrong, from its spans alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import counted, duration
from hermes_observability.journal.database import Journal
from hermes_observability.journal.fields import FieldReader
from hermes_observability.journal.processes import abandoned_turns
from hermes_observability.journal.prompt_use import previous_call
from hermes_observability.journal.queries import TurnRow
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports import failures, prompts
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.critical_path import Stretch, critical_path
from hermes_observability.reports.findings import Evidence, Field, Finding, finding, grouped, listed
from hermes_observability.reports.turns import APPROXIMATE

SLOW_SECONDS = 30.0
COSTLY_USD = 0.50
COSTLY_TOKENS = 500_000  # stands in where no call has a price
MOST_OF_A_KIND = 3
_WITHOUT_CONTENT = "No content was kept, so it is not known whether calls were repeated."


@dataclass(frozen=True, slots=True)
class Explanation:
    """A turn in a sentence, what stands out in it, and the steps that it waited for."""

    summary: str
    findings: Sequence[Finding]  # the gravest first; none for a healthy turn
    critical_path: Sequence[Stretch]

    def lines(self) -> list[str]:
        return [self.summary, *([f"- {found.text}" for found in self.findings] or ["Nothing stands out."])]


def explain(
    spans: Sequence[Span],
    previous: Span | None = None,
    field: Field = lambda span, name: span.content.get(name),
    *,
    quoting: bool = True,
) -> Explanation:
    """`spans` are one turn's. `previous` is the last model call of the turn before, for the cache.

    Without `quoting`, no text repeats recorded content.
    """
    turn = Evidence(spans, previous, field, quoting=quoting)
    path = critical_path(turn)
    findings = [
        *_few(failures.endings(turn)),
        *failures.flags(turn),
        *_slow(turn, path),
        *_costly(turn),
        *_few(failures.retries(turn)),
        *failures.approvals(turn),
        *_few(failures.repeated_tools(turn)),
        *_few(failures.failed_tools(turn)),
        *failures.cut_replies(turn),
    ]
    if any(attr.IMPORTED in span.attributes for span in spans):  # no call's own tokens are known
        return Explanation(one_line(f"{_time(turn, path)} {_work(turn)} {APPROXIMATE}", 800), findings, path)
    findings += [*prompts.cache_misses(turn), *prompts.growth(turn), *prompts.full_context(turn)]
    findings += prompts.compressions(turn)
    return Explanation(one_line(f"{_time(turn, path)} {_work(turn)}", 800), findings, path)


def explain_turn(journal: Journal, turn: TurnRow, *, quoting: bool = True) -> Explanation:
    reader = SpanReader(journal)
    with journal.read() as connection:
        spans = reader.of_turn(turn.root_id)
        field = FieldReader(connection).field
        found = explain(spans, previous_call(journal, turn), field, quoting=quoting)
        if turn.tool_calls and not (turn.imported or any(field(span, "input") is not None for span in spans)):
            found = replace(found, summary=f"{found.summary} {_WITHOUT_CONTENT}")
    open_spans = [span for span in spans if span.end_ns is None]
    if open_spans and any(root_id == turn.root_id for root_id, _ in abandoned_turns(journal)):
        died = finding("failed", "The Hermes process died before the turn was done.", reversed(open_spans))
        return replace(found, findings=[died, *found.findings])
    return found


def _few(findings: Iterable[Finding]) -> list[Finding]:
    """Of many, those with the most spans, and a count of the others. A turn's own failure always stays."""
    found = list(findings)
    if len(found) <= MOST_OF_A_KIND + 1:
        return found
    found.sort(key=lambda one: (one.kind != "failed", -len(one.span_ids)))
    rest = found[MOST_OF_A_KIND:]
    spans = tuple(span_id for one in rest for span_id in one.span_ids)
    return [*found[:MOST_OF_A_KIND], Finding(rest[0].kind, f"There are {len(rest):,} more like these.", spans)]


def _time(turn: Evidence, path: Sequence[Stretch]) -> str:
    if turn.root is None or turn.root.end_ns is None:
        return "The turn has not ended."
    if (whole := turn.root.seconds) is None:
        return "How long the turn took is not known."
    main = [f"{duration(part.seconds)} on {part.name}" for part in path[:4] if part.seconds >= whole / 20]
    verb = "took" if turn.root.outcome is Outcome.OK else "stopped after"
    return f"The turn {verb} {duration(whole)}{f': {listed(main)}' if main else ''}."


def _work(turn: Evidence) -> str:
    calls = turn.of(Kind.MODEL)
    steps = [counted(_count(turn.calls), "model call"), counted(len(turn.of(Kind.TOOL)), "tool call")]
    if side := _count(calls) - _count(turn.calls):
        steps.append(counted(side, "side call"))
    text = f"It made {listed(steps)}"
    if turn.usages:
        least = "at least " if spend_of(calls).calls_without_usage else ""
        text += f", with {least}{counted(_tokens(turn, calls), 'token')}"
    spend = spend_of(map(_with_status, calls))
    if spend.priced_calls:
        rest = f" and {counted(spend.unpriced_calls, 'call')} without a price" if spend.unpriced_calls else ""
        return f"{text}, for {price(spend)}{rest}."
    if spend.unpriced_calls:
        return f"{text}. Its cost is unknown."
    return f"{text}. Its cost is included in a subscription." if spend.included_calls else f"{text}."


def _slow(turn: Evidence, path: Sequence[Stretch]) -> Iterator[Finding]:
    if (whole := sum(part.seconds for part in path)) < SLOW_SECONDS:
        return
    top, spans = path[0], {span.span_id: span for span in turn.spans}
    longest = spans[top.span_ids[0]]
    text = f"{top.seconds / whole:.0%} of the time went on {top.name}."
    if longest.kind is Kind.MODEL and attr.SIDE_TASK not in longest.attributes:
        wrote = f" and wrote {counted(longest.usage.output, 'token')}" if longest.usage else ""
        text += f" The longest was {turn.call_name(longest)}, which took {duration(longest.seconds)}{wrote}."
    elif longest.kind is Kind.TOOL:
        arguments = turn.quote(failures.arguments_of(turn, longest), ": {}")
        text += f" Its longest call took {duration(longest.seconds)}{arguments}."
    yield finding("slow", text, map(spans.__getitem__, top.span_ids))


def _costly(turn: Evidence) -> Iterator[Finding]:
    calls = turn.of(Kind.MODEL)
    measure: Callable[[Sequence[Span]], float] = _cost if _cost(calls) else partial(_tokens, turn)
    cost = "known cost" if spend_of(map(_with_status, calls)).unpriced_calls else "cost"
    limit, noun = (COSTLY_USD, cost) if measure is _cost else (COSTLY_TOKENS, "tokens")
    if (whole := measure(calls)) < limit:
        return
    groups = grouped(calls, lambda call: _spender(turn, call))
    name = max(groups, key=lambda name: measure(groups[name]))
    top = groups[name]
    usages = [usage for call in top if (usage := turn.usages.get(call.span_id))]
    text = f"{measure(top) / whole:.0%} of the {noun} went on {counted(_count(top), 'call')} {name}"
    if prompt := sum(usage.prompt for usage in usages):
        cached, output = sum(usage.cache_read for usage in usages), sum(usage.output for usage in usages)
        text += f": {prompt:,} prompt tokens, {cached / prompt:.0%} of them cached, and {output:,} output tokens"
    yield finding("costly", f"{text}.", sorted(top, key=lambda call: -measure([call])))


def _spender(turn: Evidence, call: Span) -> str:
    if task := call.text(attr.SIDE_TASK):
        return f"for Hermes's {task}"
    return "by subagents" if turn.within(call) else "by the main agent"


def _with_status(call: Span) -> Span:
    """A span that a caller of `explain` has made may have a cost and no status."""
    if call.cost_usd is None or attr.COST_STATUS in call.attributes:
        return call
    return replace(call, attributes={**call.attributes, attr.COST_STATUS: "estimated"})


def _count(calls: Sequence[Span]) -> int:
    return sum(call.count(attr.CALL_COUNT) or 1 for call in calls)


def _cost(calls: Sequence[Span]) -> float:
    return sum(call.cost_usd or 0 for call in calls)


def _tokens(turn: Evidence, calls: Sequence[Span]) -> int:
    return sum(usage.total for call in calls if (usage := turn.usages.get(call.span_id)))
