"""Decides a turn's flags, for live, imported and stored turns alike. Only `undelivered` is learnt elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from hermes_observability._util.units import counted
from hermes_observability.hermes.actions import Action, read_action
from hermes_observability.model import attributes as attr
from hermes_observability.model.flags import (
    EXPECTATION_MISSED,
    FALLBACK,
    LOOP,
    SIDE_TASK_FAILED,
    UNRESOLVED_FAILURE,
    Flag,
    too_long,
)
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.reports.findings import Field, failure_code, grouped, listed, model_name, tool_name
from hermes_observability.reports.flags.loops import longest_loop
from hermes_observability.reports.flags.unresolved import unresolved
from hermes_observability.reports.flags.work import ToolStep

if TYPE_CHECKING:
    from hermes_observability.config.settings import Expectations

_FAILED = (Outcome.ERROR, Outcome.TIMEOUT)
_ENDED: Mapping[Outcome | None, str] = {Outcome.TIMEOUT: "timed out", Outcome.BLOCKED: "was blocked"}
_SEARCHED_CHARS = 20_000  # of an answer


def decide(
    turn: Span,
    spans: Iterable[Span],
    actions: Mapping[str, Action],
    expected: Expectations | None = None,
    answer: str | None = None,
) -> list[Flag]:
    """The flags of a turn that has ended, the gravest first. `actions` are its tool calls, by their spans' ids.

    `answer` is only matched against what the owner of a job expects, and is None where it is not known.
    """
    ended = sorted((span for span in spans if span.end_ns is not None), key=lambda span: span.end_ns or 0)
    steps, calls = steps_of(ended, actions), [span for span in ended if span.kind is Kind.MODEL]
    flags = [
        None if turn.outcome is Outcome.CANCELLED else _unresolved(steps, ended),
        _missed(turn, steps, expected, answer) if expected else None,
        loop_flag(steps),
        _fallback(turn, calls),
        _side_task(calls),
    ]
    return [flag for flag in flags if flag]


def steps_of(spans: Iterable[Span], actions: Mapping[str, Action]) -> list[ToolStep]:
    tools = (span for span in spans if span.kind is Kind.TOOL and span.outcome)
    return [ToolStep(span, actions.get(span.id) or read_action(tool_name(span), None, None)) for span in tools]


def stored_actions(spans: Iterable[Span], field: Field) -> dict[str, Action]:
    """From recorded content. Where there is none, a call is known by its tool alone."""
    tools = (span for span in spans if span.kind is Kind.TOOL and span.outcome)
    return {span.id: read_action(tool_name(span), field(span, "input"), field(span, "output")) for span in tools}


def loop_flag(steps: Sequence[ToolStep], *, current: bool = False) -> Flag | None:
    if not (loop := longest_loop(steps, current=current)):
        return None
    reason = f"It called {tool_name(loop[0].span)} {len(loop):,} times with the same arguments and result."
    return Flag(LOOP, reason, [step.span.id for step in loop])


def _unresolved(steps: Sequence[ToolStep], spans: Sequence[Span]) -> Flag | None:
    found = [(step.span, work.label if step.action.command else "") for step, work in unresolved(steps)]
    # What a subagent was to do is known only in words, so any later work of its parent may have taken its place.
    taken_over = (step for step in steps if step.action.role != "send" and step.action.tool not in ("todo", "memory"))
    last_success = max((step.span.start_ns for step in taken_over if step.succeeded), default=0)
    subagents = (span for span in spans if span.kind is Kind.SUBAGENT and span.outcome in _FAILED)
    found += [(span, "A subagent") for span in subagents if (span.end_ns or 0) > last_success]
    if not found:
        return None
    span, label = found[0]
    name = label or ("A command" if tool_name(span) == "terminal" else tool_name(span))
    code = f" with exit code {span.count(attr.EXIT_CODE)}" if span.count(attr.EXIT_CODE) else ""
    where = " in a subagent" if span.kind is Kind.TOOL and attr.SUBAGENT_ID in span.attributes else ""
    reason = f"{name} {_ENDED.get(span.outcome, f'failed{code}')}{where}, and nothing later made it good."
    if others := len(found) - 1:
        reason += f" The same goes for {counted(others, 'other step')}."
    return Flag(UNRESOLVED_FAILURE, reason, [span.id for span, _ in found])


def _missed(turn: Span, steps: Sequence[ToolStep], expected: Expectations, answer: str | None) -> Flag | None:
    reasons, evidence = [], list[str]()
    for tool in expected.must_succeed:
        calls = [step for step in steps if tool_name(step.span) == tool]
        if not any(step.succeeded for step in calls):
            reasons.append(f"{tool} had to succeed, and {'did not' if calls else 'was not called'}.")
            evidence += [step.span.id for step in calls]
    pattern = expected.answer_matches
    if pattern and answer is not None and not re.search(pattern, answer[:_SEARCHED_CHARS], re.M):
        reasons.append("The answer does not match the job's pattern.")
    if overran := too_long(turn.seconds or 0, expected.max_seconds):
        reasons.append(overran)
    return Flag(EXPECTATION_MISSED, " ".join(reasons), evidence) if reasons else None


def _fallback(turn: Span, calls: Sequence[Span]) -> Flag | None:
    own = [call for call in calls if attr.SIDE_TASK not in call.attributes]
    for attempts in grouped(own, lambda call: call.parent_id).values():
        for at, failed in enumerate(attempts):
            later = attempts[at + 1 :] if failed.outcome in _FAILED or _was_empty(failed) else ()
            answered = next((call for call in later if call.outcome is Outcome.OK), None)
            if answered and _route(answered) != _route(failed):
                same = model_name(answered) == model_name(failed)
                new, old = (" at ".join(_route(call)[: 1 + same]) for call in (answered, failed))
                why = f"failed ({failure_code(failed)})" if failed.outcome in _FAILED else "gave an empty reply"
                return Flag(FALLBACK, f"{new} answered in place of {old}, which {why}.", [failed.id, answered.id])
    answered = next((call for call in own if call.outcome is Outcome.OK), None)
    if answered and attr.ON_FALLBACK in turn.attributes:
        reason = f"{model_name(answered)} answered in place of the chosen model, which Hermes could not use."
        return Flag(FALLBACK, reason, [answered.id])
    return None


def _was_empty(call: Span) -> bool:
    """Within an agent, only a fallback changes the model after a reply that asked for no tool."""
    return call.outcome is Outcome.OK and "stop" in call.texts(attr.FINISH_REASONS)


def _route(call: Span) -> tuple[str, str]:
    return model_name(call), call.text(attr.PROVIDER) or ""


def _side_task(calls: Sequence[Span]) -> Flag | None:
    """A call that went through at the next try with the same model is no failure."""
    side = (call for call in calls if attr.SIDE_TASK in call.attributes)
    tries = grouped(side, lambda call: (call.text(attr.SIDE_TASK), model_name(call)))
    return side_task_flag([each[-1] for each in tries.values() if each[-1].outcome in _FAILED])


def side_task_flag(failed: Sequence[Span]) -> Flag | None:
    if not failed:
        return None
    tasks = listed(list(dict.fromkeys((call.text(attr.SIDE_TASK) or "").replace("_", " ") for call in failed)))
    reason = f"Hermes's own call for {tasks} failed ({failure_code(failed[0])})."
    return Flag(SIDE_TASK_FAILED, reason, [call.id for call in failed])
