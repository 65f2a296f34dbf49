"""What an agent's span says of the steps below it. Backends list a trace by its root alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from hermes_observability.model import attributes as attr
from hermes_observability.model.changes import kinds_of
from hermes_observability.model.spans import AttributeValue, Kind, Outcome, Span

#: Where steps overlap, the time goes to the first of these.
PHASES = {
    Kind.APPROVAL: attr.TIME_APPROVAL,
    Kind.TOOL: attr.TIME_TOOLS,
    Kind.RETRY_WAIT: attr.TIME_RETRY_WAIT,
    Kind.MODEL: attr.TIME_MODEL,
}


def summarise(agent: Span, finished: Iterable[Span]) -> dict[str, AttributeValue]:
    """The totals of a turn or subagent that has ended, from the finished spans of its turn."""
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in finished:
        children[span.parent_id].append(span)
    below = list(_below(agent, children, subagents=True))
    calls = [span for span in below if span.kind is Kind.MODEL]
    tools = [span for span in below if span.kind is Kind.TOOL]
    totals: dict[str, AttributeValue] = {
        attr.TOTAL_MODEL_CALLS: sum(span.count(attr.CALL_COUNT) or 1 for span in calls),
        attr.TOTAL_TOOL_CALLS: len(tools),
        attr.TOTAL_FAILURES: sum(bool(span.outcome and span.outcome.failed) for span in calls + tools),
    }
    if usages := [usage for span in calls if (usage := span.usage)]:
        totals[attr.TOTAL_TOKENS] = sum(usage.total for usage in usages)
    if costs := [cost for span in calls if (cost := span.cost_usd) is not None]:
        totals[attr.TOTAL_COST] = round(sum(costs), 12)
    totals |= {attr.TOTAL_CHANGES[kind]: count for kind, count in Counter(kinds_of(tools)).items()}
    loads = [span for span in tools if span.outcome is Outcome.OK and not kinds_of([span])]
    if skills := {*agent.texts(attr.SKILLS), *(skill for span in loads if (skill := span.text(attr.SKILL)))}:
        totals[attr.SKILLS] = sorted(skills)
    if any(call.untimed_call for call in calls):
        return totals
    return totals | _phases(agent, _below(agent, children, subagents=False))


def _below(top: Span, children: dict[str | None, list[Span]], *, subagents: bool) -> Iterator[Span]:
    for span in children.get(top.span_id, ()):
        if subagents or span.kind is not Kind.SUBAGENT:
            yield span
            yield from _below(span, children, subagents=subagents)


def _phases(agent: Span, steps: Iterable[Span]) -> dict[str, float]:
    first, last = agent.start_ns, agent.end_ns or agent.start_ns
    edges: list[tuple[int, int, Kind]] = []
    for step in steps:
        start, end = max(step.start_ns, first), min(step.end_ns or last, last)
        if step.kind in PHASES and start < end and attr.SIDE_TASK not in step.attributes:
            edges += [(start, 1, step.kind), (end, -1, step.kind)]
    running, spent = dict.fromkeys(PHASES, 0), dict.fromkeys(PHASES, 0)
    for (at, change, kind), (until, _, _) in pairwise(sorted(edges)):
        running[kind] += change
        if phase := next((kind for kind, count in running.items() if count), None):
            spent[phase] += until - at
    named = {PHASES[kind]: ns for kind, ns in spent.items()} | {attr.TIME_OTHER: last - first - sum(spent.values())}
    return {name: round(ns / 1e9, 6) for name, ns in named.items()}
