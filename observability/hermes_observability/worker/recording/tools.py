"""Tools, and their waits for an approval or an answer. A tool's span is opened by the reply that asks for it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial

from hermes_observability._util.guard import guarded
from hermes_observability.hermes.actions import read_action
from hermes_observability.hermes.effects import change_kinds
from hermes_observability.hermes.tool_results import ToolVerdict
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import (
    ApprovalAnswered,
    ApprovalAsked,
    CustomSpanEnded,
    InputAnswered,
    InputAsked,
    Source,
    ToolEnded,
)
from hermes_observability.model.ids import span_id, tool_span_id
from hermes_observability.model.spans import Kind, Outcome, ToolCall
from hermes_observability.privacy.views import neutral_name
from hermes_observability.worker.recording.content import ContentRecorder
from hermes_observability.worker.recording.open_spans import Agent, AskedTool, OpenSpan

_SKILL_TOOLS = ("skill_view", "skill_manage")
_ASKING_TOOLS = {"sudo": "terminal"}  # any other kind of question has its tool's name


class Tools:
    """The assembler's part for tool calls."""

    def __init__(self, content: ContentRecorder) -> None:
        self._content = content
        self._made = 0

    def asked(self, agent: Agent, calls: Sequence[ToolCall], source: Source, request_id: str = "") -> None:
        if len(agent.tools_done) > 1000:
            agent.tools_done.clear()
            agent.tool_ids.clear()
        for call in calls:
            name, arguments = call["function"]["name"], parsed_arguments(call["function"]["arguments"])
            span = self._span(agent, call["id"], name, arguments, source)
            _identify(agent, span, request_id, call["id"])
            known = not agent.offered or name in agent.offered
            agent.tools.append(AskedTool(span, call["id"], name, arguments, known))
            agent.show(span)

    def ended(self, agent: Agent, event: ToolEnded) -> None:
        source, key = event.source, (event.request_id, event.call_id)
        start_ns, asked = source.at - int(event.seconds * 1e9), self._take(agent, event)
        if asked:
            span = asked.span
            span.start_ns = max(start_ns, span.start_ns)
            if (event.name, event.arguments) != (asked.name, asked.arguments) and not source.bare:
                self._describe(agent, span, event.name, event.arguments, source)  # Hermes repaired the call
        elif event.call_id and key in agent.tools_done:
            return  # a worker that had timed out, reporting again
        else:
            # Tools that a script calls come with no ids.
            script = None if event.call_id else self.running(agent, "execute_code")
            span = self._span(agent, event.call_id, event.name, event.arguments, source, script)
            span.start_ns = start_ns
            _identify(agent, span, event.request_id, event.call_id)  # as when Hermes splits a batch into calls
        agent.tools_done.add(key)
        if approval := agent.approvals.pop(event.call_id, None):
            outcome = Outcome.CANCELLED if event.outcome is Outcome.CANCELLED else Outcome.INCOMPLETE
            agent.finish(approval, source.at, outcome)
        span.note(attr.EXIT_CODE, event.exit_code)
        if agent.trace.open_agents and not source.bare:
            agent.trace.actions[span.span_id] = read_action(event.name, event.arguments, event.result)
        self._content.put(agent, span, "output", event.result, bare=source.bare)
        self._content.put(agent, span, "error", event.error, bare=source.bare)
        if asked and asked.denied and event.outcome is Outcome.ERROR:
            verdict = ToolVerdict(Outcome.BLOCKED, "approval_denied")
        else:
            verdict = ToolVerdict(event.outcome, self._content.label(event.error_type), exit_code=event.exit_code)
        unapproved = approval and event.outcome is not Outcome.OK
        arguments = asked.arguments if asked and event.arguments is None else event.arguments
        _note_changes(
            span, event.name, arguments, event.result, ToolVerdict(Outcome.BLOCKED) if unapproved else verdict
        )
        agent.finish(span, source.at, verdict.outcome, verdict.error_type)

    def approval_asked(self, agent: Agent, event: ApprovalAsked) -> None:
        if earlier := agent.approvals.pop(event.call_id, None):
            # Hermes reports no answer when its reviewer hands the question to a person.
            escalated = earlier.attributes.get(attr.APPROVAL_SURFACE) == "smart"
            earlier.note(attr.APPROVAL_CHOICE, "smart_escalate" if escalated else None)
            agent.finish(earlier, event.source.at, Outcome.OK if escalated else Outcome.INCOMPLETE)
        agent.approvals[event.call_id] = span = self._approval(agent, event)
        agent.show(span)

    def approval_answered(self, agent: Agent, event: ApprovalAnswered) -> None:
        span = agent.approvals.pop(event.call_id, None) or self._approval(agent, event)
        span.note(attr.APPROVAL_CHOICE, self._content.label(event.choice))
        span.note(attr.APPROVAL_DECIDED_BY, self._content.label(event.decided_by))
        if tool := self._approving(agent, event):
            tool.denied = event.outcome is not Outcome.OK
        agent.finish(span, event.source.at, event.outcome)

    def input_asked(self, agent: Agent, event: InputAsked) -> None:
        """A wait for a person, so a span of the same kind as an approval."""
        source, name = event.source, _ASKING_TOOLS.get(event.kind, event.kind)
        tool = self.running(agent, name)
        span = agent.step(self._id(agent, event.id, source), Kind.APPROVAL, "input wait", source.at, tool)
        span.note(attr.INPUT_KIND, self._content.label(event.kind))
        span.note(attr.APPROVAL_TOOL, self._content.label(name) if tool else None)
        self._content.put(agent, span, "input", event.prompt, bare=source.bare)
        agent.approvals[event.id] = span
        agent.show(span)

    def input_answered(self, agent: Agent, event: InputAnswered) -> None:
        if span := agent.approvals.pop(event.id, None):
            span.note(attr.APPROVAL_CHOICE, self._content.label(event.choice))
            agent.finish(span, event.source.at, event.outcome)

    def custom_span(self, agent: Agent, event: CustomSpanEnded) -> None:
        """Its name and attributes are content, since they may hold anything. Tokens in them thus do not count twice."""
        label, bare = self._content.label, event.source.bare
        title = self._content.name(agent, event.name) or neutral_name(label(event.scope), event.kind)
        span = agent.step(event.id, Kind.CUSTOM, title, event.start_ns)
        # As in `_take`: where the provider gave no id, Hermes has made one up.
        unnamed = (tool.span.span_id for tool in agent.tools if not tool.call_id and tool.name == event.tool)
        span.parent_id = event.parent_id or next(unnamed, tool_span_id(agent.turn, event.request_id, event.call_id))
        span.attributes |= {attr.CUSTOM_SCOPE: label(event.scope), attr.CUSTOM_KIND: event.kind}
        for name, value in ("input", event.attributes), ("output", event.events), ("error", event.error):
            self._content.put(agent, span, name, value, bare=bare)
        agent.finish(span, event.end_ns, Outcome.ERROR if event.failed else Outcome.OK)

    def running(self, agent: Agent, name: str) -> OpenSpan | None:
        """Calls that must not overlap run in the order asked for, so the first that is open is the one."""
        return next((tool.span for tool in agent.tools if tool.name == name), None)

    def close(self, agent: Agent, at: int | None, outcome: Outcome, error_type: str) -> None:
        """End what is still open: at that time, or with None as never having begun."""
        for span in agent.approvals.values():
            agent.finish(span, at or agent.last_ns, outcome, error_type)
        for tool in agent.tools:
            # Commands run one at a time, so only the first call can have begun one.
            began = at and tool is agent.tools[0] and tool.can_run and not agent.approvals
            verdict = ToolVerdict(outcome, error_type) if began else ToolVerdict(Outcome.BLOCKED)
            _note_changes(tool.span, tool.name, tool.arguments, None, verdict)
            if tool.known:
                agent.finish(tool.span, at or tool.span.start_ns, outcome, error_type)
            else:
                agent.finish(tool.span, tool.span.start_ns, Outcome.ERROR, "unknown_tool")
        agent.tools, agent.approvals = [], {}

    def _take(self, agent: Agent, event: ToolEnded) -> AskedTool | None:
        # Some providers give no ids, and Hermes makes them up. Others give one id to several calls.
        fitting = [tool for tool in agent.tools if tool.call_id == event.call_id] if event.call_id else []
        if not fitting and event.request_id:
            fitting = [tool for tool in agent.tools if not tool.call_id and tool.name == event.name]
        if not fitting:
            return None
        asked = next((t for t in fitting if (t.name, t.arguments) == (event.name, event.arguments)), fitting[0])
        agent.tools = [tool for tool in agent.tools if tool is not asked]
        return asked

    def _span(
        self, agent: Agent, call_id: str, name: str, arguments: object, source: Source, parent: OpenSpan | None = None
    ) -> OpenSpan:
        span = agent.step(self._id(agent, call_id, source), Kind.TOOL, "", source.at, parent)
        span.note(attr.TOOL_CALL_ID, self._content.label(call_id))
        span.note(attr.CALL_NUMBER, agent.calls or None)
        self._describe(agent, span, name, arguments, source)
        return span

    def _describe(self, agent: Agent, span: OpenSpan, name: str, arguments: object, source: Source) -> None:
        label = partial(self._content.chosen_label, agent)
        span.name = f"execute_tool {label(name)}".strip()
        span.attributes |= tool_attributes(name, arguments, label)
        self._content.put(agent, span, "input", arguments, bare=source.bare)

    def _approval(self, agent: Agent, event: ApprovalAsked) -> OpenSpan:
        tool, source = self._approving(agent, event), event.source
        identity = self._id(agent, event.call_id, source)
        span = agent.step(identity, Kind.APPROVAL, "approval", source.at, tool.span if tool else None)
        span.note(attr.APPROVAL_TOOL, self._content.label(tool.name) if tool else None)
        span.note(attr.APPROVAL_RULE, self._content.label(event.rule))
        span.note(attr.APPROVAL_SURFACE, self._content.label(event.surface))
        self._content.put(agent, span, "input", event.command, bare=source.bare)
        return span

    def _approving(self, agent: Agent, event: ApprovalAsked) -> AskedTool | None:
        return next((tool for tool in agent.tools if tool.call_id == event.call_id or not event.call_id), None)

    def _id(self, agent: Agent, call_id: str, source: Source) -> str:
        self._made += 1
        return span_id(agent.span.span_id, call_id, source.at, self._made)


def tool_attributes(name: str, arguments: object, label: Callable[[str], str]) -> dict[str, str]:
    """The tool that a call names, with its MCP server or the skill that it reads."""
    name = label(name)
    found = {attr.TOOL_NAME: name, attr.MCP_SERVER: name.split("__")[1] if name.startswith("mcp__") else ""}
    if name in _SKILL_TOOLS and isinstance(arguments, dict) and isinstance(skill := arguments.get("name"), str):
        found[attr.SKILL] = label(skill)
    return {key: value for key, value in found.items() if value}


def parsed_arguments(arguments: str) -> object:
    """They stay text if they are not JSON."""
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments


def _note_changes(span: OpenSpan, name: str, arguments: object, result: object, verdict: ToolVerdict) -> None:
    with guarded("finding what a call changed"):
        span.note(attr.CHANGE_KINDS, change_kinds(name, arguments, result, verdict))


def _identify(agent: Agent, span: OpenSpan, request_id: str, call_id: str) -> None:
    """Gives it an id that the tool's own thread can work out, unless the provider gave several calls the same one."""
    identity = tool_span_id(agent.turn, request_id, call_id)
    if agent.turn and call_id and identity not in agent.tool_ids:
        span.span_id = identity
        agent.tool_ids.add(identity)
