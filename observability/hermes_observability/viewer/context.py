"""The context page: where the prompt tokens of a period or of one turn went, and what to change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes_observability.api import JournalReader
from hermes_observability.reports.context.report import KINDS, Context, Part
from hermes_observability.viewer.charts import Chart, Column, groups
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
    cost_usd: float | None
    parts: Sequence[Part]


def period_context(journals: JournalReader, filters: dict[str, Any], *, read_all: bool) -> dict[str, object]:
    report = journals.context(read_all=read_all, **filters)
    return {"report": report, "sections": _sections(report), "turn": None}


def turn_context(journals: JournalReader, typed: str) -> dict[str, object]:
    trace = journals.trace(typed, content=False)
    report, names = journals.context(trace.turn.id), step_names(trace.spans)
    agents = {span.span_id: span.parent_id for span in trace.spans if span.parent_id != span.root_id}
    calls, columns = report.by_call, []
    for group in groups(len(calls)):
        call = max((calls[index] for index in group), key=lambda call: call.prompt_tokens)
        label, note = names.get(call.span_id, "").replace("Model call", "Call"), ""
        if agent := agents.get(call.span_id):
            label, note = names.get(agent, "Subagent"), label.lower()
        values = {KINDS[kind]: tokens for kind, tokens in call.tokens.items() if tokens}
        columns.append(Column(label, address(f"/trace/{trace.turn.id}", span=call.span_id), values, note))
    sections = _sections(report)
    chart = Chart(columns, {section.name: section.colour for section in sections}, compact)
    return {"report": report, "sections": sections, "turn": trace.turn, "chart": chart}


def _sections(report: Context) -> list[Section]:
    """In the order in which they stand in a prompt."""
    found = []
    for kind, name in KINDS.items():
        if parts := [part for part in report.parts if part.kind == kind]:
            costs = [part.cost_usd for part in parts if part.cost_usd is not None]
            tokens = sum(part.tokens for part in parts)
            found.append(Section(name, _COLOURS.get(kind, "other"), tokens, sum(costs) if costs else None, parts))
    return found
