"""The context page: where the prompt tokens of a period or of one turn went, and what to change."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from hermes_observability.api import JournalReader
from hermes_observability.model.amount import Amount
from hermes_observability.reports.context.report import KINDS, Context, Part
from hermes_observability.viewer.charts import Chart, Column, groups
from hermes_observability.viewer.jumps import jump_notes
from hermes_observability.viewer.rendering import address, compact
from hermes_observability.viewer.waterfall import step_names

_COLOURS = {
    "system": "c0",
    "toolset": "c3",
    "mcp_server": "c5",
    "conversation": "c4",
    "tool_result": "c1",
    "side_task": "c2",
}


class Section(NamedTuple):
    """The parts of one kind, and their sums."""

    name: str
    colour: str
    tokens: int
    cost: Amount
    parts: Sequence[Part]


def period_context(journals: JournalReader, filters: dict[str, Any], *, read_all: bool) -> dict[str, object]:
    report = journals.context(read_all=read_all, **filters)
    return {"report": report, "sections": _sections(report), "turn": None}


def turn_context(journals: JournalReader, typed: str) -> dict[str, object]:
    trace = journals.trace(typed, content=False)
    report, names = journals.context(trace.turn.id), step_names(trace.spans)
    agents = {span.span_id: span.parent_id for span in trace.spans if span.parent_id != span.root_id}
    calls, columns, growth, shown = report.by_call, [], {}, []
    latest: dict[str | None, int] = {}  # by agent
    for call in calls:
        growth[call.span_id] = call.prompt_tokens - latest.get(agents.get(call.span_id), 0)
        latest[agents.get(call.span_id)] = call.prompt_tokens
    for group in groups(len(calls)):  # as tall as its largest call, and named for the one at which that agent grew most
        largest = max((calls[index] for index in group), key=lambda call: call.prompt_tokens)
        own = (calls[index] for index in group if agents.get(calls[index].span_id) == agents.get(largest.span_id))
        shown.append((max(own, key=lambda call: growth[call.span_id]), largest))
    with journals.details(trace.turn.id) as details:
        grown = {call.span_id: growth[call.span_id] for call, _ in shown}
        jumps = jump_notes(grown, partial(details.largest_addition, trace.turn.id))
    for call, largest in shown:
        label, note = names.get(call.span_id, "").replace("Model call", "Call"), ""
        if agent := agents.get(call.span_id):
            label, note = names.get(agent, "Subagent"), label.lower()
        note = ", ".join(filter(None, [note, jumps.get(call.span_id)]))
        values = {KINDS[kind]: tokens for kind, tokens in largest.tokens.items() if tokens}
        columns.append(Column(label, address(f"/trace/{trace.turn.id}", span=call.span_id), values, note))
    sections = _sections(report)
    chart = Chart(columns, {section.name: section.colour for section in sections}, compact)
    return {"report": report, "sections": sections, "turn": trace.turn, "chart": chart}


def _sections(report: Context) -> list[Section]:
    """In the order in which they stand in a prompt."""
    found = []
    for kind, name in KINDS.items():
        if parts := [part for part in report.parts if part.kind == kind]:
            cost = Amount.sum(part.cost for part in parts)
            tokens = sum(part.tokens for part in parts)
            found.append(Section(name, _COLOURS.get(kind, "other"), tokens, cost, parts))
    return found
