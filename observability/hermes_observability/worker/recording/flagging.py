"""Raises a live turn's flags when it ends, while its raw arguments and results are still at hand."""

from __future__ import annotations

from dataclasses import replace

from hermes_observability._util.guard import guarded
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import TurnStarted
from hermes_observability.model.flags import FALLBACK, Flag, flag_attributes
from hermes_observability.model.spans import Content, Kind, Outcome, Span
from hermes_observability.reports.flags.rules import decide, side_task_flag
from hermes_observability.worker.recording.open_spans import Agent, OpenTrace, TurnContext

_FALLBACK_NS = 60 * 10**9  # from Hermes's choice of a fallback to the turn that it is for
_STAYS_NS = 3600 * 10**9  # how long Hermes may keep a session on a fallback, rather than its user


def begins_on_fallback(turn: TurnStarted, before: Agent | None, fell_back_ns: int, context: TurnContext) -> bool:
    """`before` is its session's last turn, and `fell_back_ns` is when Hermes last began a session on a fallback."""
    if not context.is_fallback(turn.model):
        return False
    ended = before and before.trace.turn
    if before and ended and FALLBACK in before.trace.flags and ended.text(attr.REQUEST_MODEL) == turn.model:
        return turn.source.at - before.last_ns < _STAYS_NS
    return turn.source.at - fell_back_ns < _FALLBACK_NS


def judge_turn(agent: Agent, end_ns: int, outcome: Outcome, context: TurnContext) -> list[Flag]:
    """Call it just before the turn's own span is finished, and pass the result to `raise_flags` just after."""
    trace, turn = agent.trace, agent.snapshot(agent.span, end_ns, outcome)
    trace.turn, flags = replace(turn, content=Content()), []
    with guarded("deciding a turn's flags"):
        # A subagent in the background may yet make its failures good.
        done = {None, *(span.text(attr.SUBAGENT_ID) for span in trace.finished if span.kind is Kind.SUBAGENT)}
        settled = [span for span in trace.finished if span.text(attr.SUBAGENT_ID) in done]
        flags = decide(turn, settled, trace.actions, context.expectations(turn), agent.answer)
        agent.span.attributes |= flag_attributes(flags)
    return flags


def judge_again(trace: OpenTrace) -> list[Flag]:
    """Once the last subagent that outlasted its turn has ended."""
    with guarded("deciding a turn's flags"):
        return decide(trace.turn, trace.finished, trace.actions) if trace.turn else []
    return []


def judge_late_call(call: Span) -> list[Flag]:
    """A side call, such as the one for a title, can fail after its turn has ended."""
    flag = side_task_flag([call]) if call.outcome and call.outcome.failed else None
    return [flag] if flag else []


def raise_flags(trace: OpenTrace, flags: list[Flag]) -> None:
    """Each is raised once."""
    if trace.turn:
        trace.changes.extend(flag.span(trace.turn) for flag in flags if flag.name not in trace.flags)
        trace.flags.update(flag.name for flag in flags)
