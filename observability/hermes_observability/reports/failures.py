"""What went wrong in a turn, and what it waited for."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from hermes_observability._util.units import counted, duration
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import error_line
from hermes_observability.model.flags import LOOP, UNRESOLVED_FAILURE, flags_in
from hermes_observability.model.messages import CUT_OFF
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.reports.findings import (
    Evidence,
    Finding,
    failure_code,
    finding,
    grouped,
    listed,
    seconds_in,
    times,
    tool_name,
)
from hermes_observability.reports.steps import gist

REPEATS = 3
APPROVAL_SECONDS = 5.0

_REASONS = {
    "max_turns": "it reached Hermes's limit of model calls, and the cost of its closing summary is reported nowhere",
    "process_died": "the Hermes process died",
    "process_exit": "Hermes exited before it was done",
    "truncated": "the model's replies kept being cut off at their token limit",
    "guardrail_halt": "Hermes's guardrail stopped a tool that made no progress",
    "invalid_arguments": "the model kept calling a tool with arguments that are not JSON",
    "superseded": "the session's next turn began while it was still open",
}
_ENDINGS = {
    Outcome.ERROR: "failed",
    Outcome.TIMEOUT: "timed out",
    Outcome.BLOCKED: "was blocked",
    Outcome.CANCELLED: "was interrupted",
    Outcome.INCOMPLETE: "did not finish",
}
_REFUSALS = ("deny", "timeout")
_SORTED = json.JSONEncoder(sort_keys=True, ensure_ascii=False)


def flags(turn: Evidence) -> Iterator[Finding]:
    """Each flag's reason, with what its first step ran and printed. A finding's kind is the flag's name."""
    spans = {span.span_id: span for span in turn.spans}
    raising = {span.text(attr.SCORE_FLAG): span for span in turn.of(Kind.SCORE)}
    for flag in flags_in(turn.spans):
        steps = [spans[id] for id in flag.steps if id in spans] or [raising[flag.name]]
        step, text = steps[0], f"{flag.name}: {flag.reason}"
        if step.kind in (Kind.TOOL, Kind.MODEL):
            given = turn.quote(gist(turn.field(step, "input")), " “{}”", 100)
            text += f" See step {step.span_id[:8]}, {tool_name(step)}{given}"
            printed = error_line(turn.field(step, "error"), turn.field(step, "output"))
            text += f"{turn.quote(printed, ', which gave “{}”')}."
        yield finding(flag.name, text + turn.quote(turn.field(raising[flag.name], "input"), " Hermes got “{}”."), steps)


def endings(turn: Evidence) -> Iterator[Finding]:
    for agent in [*turn.of(Kind.TURN), *turn.of(Kind.SUBAGENT)]:
        if agent.outcome is None or agent.outcome is Outcome.OK:
            continue
        name = "The turn" if agent.kind is Kind.TURN else turn.subagent_name(agent.span_id).capitalize()
        causes, last = [], _last_step(turn, agent)
        if (reason := agent.text(attr.END_REASON)) in _REASONS:
            causes.append(_REASONS[reason])
        if last and last.outcome is not Outcome.OK:
            step = turn.call_name(last) if last.kind is Kind.MODEL else tool_name(last)
            causes.append(f"its last step, {step}, {_ending(last)}{_commands(turn, [last])}{_cause(turn, last)}")
        told = "; ".join(causes) or (reason or "Hermes gave no reason").replace("_", " ")
        kind = "failed" if agent.kind is Kind.TURN else "subagent_failed"
        yield finding(kind, f"{name} {_ending(agent)}: {told}.", [last, agent] if last else [agent])


def retries(turn: Evidence) -> Iterator[Finding]:
    waits = grouped(turn.of(Kind.RETRY_WAIT), lambda wait: wait.parent_id)
    for agent, calls in turn.calls_by_agent.items():
        # The last attempt was not retried; if it failed, that is how its agent ended.
        failed = [call for call in calls[:-1] if call.outcome in (Outcome.ERROR, Outcome.TIMEOUT)]
        if not failed:
            continue
        waited = waits.get(agent, [])
        reasons = ", ".join(dict.fromkeys(filter(None, map(failure_code, failed))))
        text = f"{counted(len(failed), 'attempt')} at the model{turn.within(failed[0])} failed"
        text += f"{f' ({reasons})' if reasons else ''} and Hermes tried again. That took "
        text += f"{duration(seconds_in([*failed, *waited]))}, of which {duration(seconds_in(waited))} was waiting."
        yield finding("retries", text, [*failed, *waited])


def approvals(turn: Evidence) -> Iterator[Finding]:
    asked = [span for span in turn.of(Kind.APPROVAL) if attr.INPUT_KIND not in span.attributes]
    refused = [span for span in asked if (span.text(attr.APPROVAL_CHOICE) or "").endswith(_REFUSALS)]
    pending = [span for span in asked if span.end_ns is None]
    if pending:
        command = turn.quote(turn.field(pending[0], "input"))
        yield finding("approval", f"An approval is still waiting for its answer{command}.", pending)
    elif refused or seconds_in(asked) >= APPROVAL_SECONDS:
        text = f"{counted(len(asked), 'approval')} took {duration(seconds_in(asked))}"
        if refused:
            text += f", and {len(refused)} {'was' if len(refused) == 1 else 'were'} denied or not answered in time"
        longest = max(refused or asked, key=lambda span: span.seconds or 0)
        others = [span for span in asked if span is not longest]
        named = turn.quote(turn.field(longest, "input"), ", among them “{}”" if others else ": “{}”")
        yield finding("approval", f"{text}{named}.", [longest, *others])


def failed_tools(turn: Evidence) -> Iterator[Finding]:
    troubled = (Outcome.ERROR, Outcome.TIMEOUT, Outcome.BLOCKED)
    failed = [span for span in turn.of(Kind.TOOL) if span.outcome in troubled]
    told = set(_flagged_steps(turn, UNRESOLVED_FAILURE)[:1])  # the flag's own finding quotes it
    alike = grouped(failed, lambda span: (tool_name(span), _ending(span), _cause(turn, span)))
    for (name, ending, cause), spans in alike.items():
        if {span.span_id for span in spans} != told:
            yield finding("tool_failed", f"{name} {ending} {times(len(spans))}{_commands(turn, spans)}{cause}.", spans)


def repeated_tools(turn: Evidence) -> Iterator[Finding]:
    """Those that are no loop, but may be waste."""
    looping = set(_flagged_steps(turn, LOOP))
    # Arguments that were cut or masked may only look the same.
    known = [span for span in turn.of(Kind.TOOL) if not _input_altered(span)]
    groups = grouped(known, lambda span: (span.parent_id, tool_name(span), arguments_of(turn, span)))
    for (_, name, arguments), spans in groups.items():
        if arguments and len(spans) >= REPEATS and not {span.span_id for span in spans} & looping:
            result = turn.field(spans[0], "output")
            same = result is not None and all(turn.field(span, "output") == result for span in spans[1:])
            text = f"{name} was called {times(len(spans))}{turn.within(spans[0])} with the same arguments"
            text += f"{', and gave the same result each time' if same else ''}{turn.quote(arguments, ': {}')}."
            yield finding("repeated_tool", text, spans)


def cut_replies(turn: Evidence) -> Iterator[Finding]:
    if cut := [call for call in turn.calls if CUT_OFF.intersection(call.texts(attr.FINISH_REASONS))]:
        names = listed([*map(turn.call_name, cut[:3]), *([f"{len(cut) - 3} more"] if cut[3:] else [])])
        yield finding("reply_cut", f"The reply to {names} was cut off at the limit of output tokens.", cut)


def _flagged_steps(turn: Evidence, name: str) -> Sequence[str]:
    return next((flag.steps for flag in flags_in(turn.of(Kind.SCORE)) if flag.name == name), ())


def _last_step(turn: Evidence, agent: Span) -> Span | None:
    steps = [span for span in turn.children(agent) if span.kind in (Kind.MODEL, Kind.TOOL)]
    return next((span for span in reversed(steps) if attr.SIDE_TASK not in span.attributes), None)


def _ending(span: Span) -> str:
    return _ENDINGS[span.outcome or Outcome.INCOMPLETE]


def _cause(turn: Evidence, span: Span) -> str:
    code = "" if span.outcome in (Outcome.CANCELLED, Outcome.INCOMPLETE) else failure_code(span)
    return f"{f' ({code})' if code else ''}{turn.quote(turn.field(span, 'error'))}"


def _commands(turn: Evidence, spans: Sequence[Span]) -> str:
    """The shell commands that these tool calls ran, where they ran any."""
    given = (turn.field(span, "input") for span in spans)
    quoted = (turn.quote(each.get("command"), "“{}”", 60) for each in given if isinstance(each, dict))
    commands = list(dict.fromkeys(filter(None, quoted)))
    shown = [*commands[:2], counted(len(commands) - 2, "other command")] if commands[3:] else commands
    return f" running {listed(shown)}" if commands else ""


def arguments_of(turn: Evidence, span: Span) -> str:
    return "" if (arguments := turn.field(span, "input")) is None else _SORTED.encode(arguments)


def _input_altered(span: Span) -> bool:
    return "@input" in "".join(span.texts(attr.MASKED)) or "input" in span.texts(attr.CUT)
