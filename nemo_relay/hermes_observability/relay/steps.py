"""Converts finished spans to parts of ATIF trajectories, one for each agent of a turn.

Relay makes the agent's steps. It leaves out the system prompt and the reasoning, and makes up a user's message where
a request shows none, so those come from the spans.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from hermes_observability._util.json_text import dump, parse
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Verdict
from hermes_observability.model.spans import Json, Kind, Message, Outcome, Span, ToolCall
from hermes_observability.relay.events import AGENTS, Node, by_turn, metadata, model_node, node, own_session, tool_node
from hermes_observability.relay.runner import Failed, Relay
from hermes_observability.relay.trajectory import TrajectoryPart

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CALLS_AT_ONCE = 50  # Relay's exporter holds several copies of all that it is given


@dataclass(frozen=True, slots=True)
class Converted:
    """What one batch held of one turn."""

    spans: Sequence[Span]
    parts: list[TrajectoryPart]


@dataclass(slots=True)
class _Asked:
    """A tool call as the reply has it, and the span that ran it."""

    id: str
    name: str
    arguments: Json
    span: Span | None


@dataclass(slots=True)
class _AgentSpans:
    """The spans of a turn's main agent, or of one subagent."""

    id: str
    spans: list[Span] = field(default_factory=list)
    calls: list[tuple[Span, list[_Asked]]] = field(default_factory=list)


def convert(relay: Relay, spans: Sequence[Span]) -> list[Converted]:
    turns = [(turn, _agents(turn)) for turn in by_turn(spans)]
    pieces = [
        replace(agent, calls=agent.calls[start : start + _CALLS_AT_ONCE])
        for _, agents in turns
        for agent in agents
        for start in range(0, len(agent.calls), _CALLS_AT_ONCE)
    ]
    made: dict[str, list[Node]] = defaultdict(list)
    if pieces:
        with relay.spooled({"format": "atif"}, (["tree", _tree(piece)] for piece in pieces)) as lines:
            for piece, line in zip(pieces, lines, strict=True):
                made[piece.id] += json.loads(line)
    return [Converted(turn, [_part(agent, made[agent.id]) for agent in agents]) for turn, agents in turns]


def _agents(turn: Sequence[Span]) -> list[_AgentSpans]:
    known = {span.span_id: span for span in turn}
    agents: dict[str, _AgentSpans] = {}
    for span in turn:
        owner = _owner(span, known)
        agents.setdefault(owner, _AgentSpans(owner)).spans.append(span)
    for agent in agents.values():
        tools = [span for span in agent.spans if span.kind is Kind.TOOL and span.parent_id == agent.id]
        for call in filter(_answered, agent.spans):
            agent.calls.append((call, _asked(call, tools)))
    return list(agents.values())


def _owner(span: Span, known: dict[str, Span]) -> str:
    while span.kind not in AGENTS and span.parent_id in known:
        span = known[span.parent_id]
    if span.kind in AGENTS:
        return span.span_id
    # It came after its agent had been converted.
    in_subagent = attr.SUBAGENT_ID in span.attributes and span.kind in (Kind.MODEL, Kind.TOOL, Kind.RETRY_WAIT)
    return (in_subagent and span.parent_id) or span.root_id


def _answered(span: Span) -> bool:
    if span.kind is not Kind.MODEL or attr.SIDE_TASK in span.attributes:
        return False
    return span.outcome is Outcome.OK or span.usage is not None or "reply" in span.content


def _asked(call: Span, tools: list[Span]) -> list[_Asked]:
    """Takes the call's own out of `tools`. Some providers use the same call id again in a later reply."""
    number, reply = call.number(attr.CALL_NUMBER), call.content.get("reply")
    asked = []
    for wanted in reply.get("tool_calls", ()) if reply else ():
        same = [t for t in tools if t.text(attr.TOOL_CALL_ID) == wanted["id"] and t.start_ns >= call.start_ns]
        if span := next((tool for tool in same if tool.number(attr.CALL_NUMBER) in (number, None)), None):
            tools.remove(span)
        asked.append(_Asked(wanted["id"], wanted["function"]["name"], _arguments(wanted), span))
    for span in [tool for tool in tools if number is not None and tool.number(attr.CALL_NUMBER) == number]:
        tools.remove(span)
        given, name = span.content.get("input"), span.text(attr.TOOL_NAME) or "tool"
        asked.append(_Asked(span.text(attr.TOOL_CALL_ID) or "", name, given if isinstance(given, dict) else {}, span))
    seen: set[str] = set()
    for position, each in enumerate(asked):
        each.id = each.id if each.id and each.id not in seen else f"{call.span_id}-{position}"
        seen.add(each.id)
    return asked


def _arguments(call: ToolCall) -> Json:
    """ATIF wants an object, whatever the model wrote."""
    text = call["function"]["arguments"]
    value = parse(text)
    return value if isinstance(value, dict) else {"raw": text} if text.strip() else {}


def _tree(agent: _AgentSpans) -> Node:
    children = []
    for call, asked in agent.calls:
        reply = Message(role="assistant", content=call.content["reply"]["content"] if "reply" in call.content else "")
        reply["tool_calls"] = [
            {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": "{}"}} for each in asked
        ]
        children.append(model_node(call, reply, {}))
        children += [
            tool_node(each.span, call_id=each.id, input={}, output=_result(each.span)) for each in asked if each.span
        ]
    times = {"start": min(child["start"] for child in children), "end": max(child["end"] for child in children)}
    blank: Node = {"id": agent.id, "metadata": {}, "status": {}, "input": None, "output": None}
    return node(agent.spans[0], "agent", "hermes", children=children, **times, **blank)


def _result(tool: Span) -> str:
    return _text(tool.content.get("output", tool.content.get("error")))


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else dump(value)


def _part(agent: _AgentSpans, relayed: list[Node]) -> TrajectoryPart:
    first = agent.spans[0]
    own = next((span for span in agent.spans if span.span_id == agent.id), None)
    made = {step["extra"]["ancestry"]["function_id"]: step for step in relayed if step["source"] == "agent"}
    if any(call.span_id not in made for call, _ in agent.calls):
        raise Failed(Verdict.BLOCKED, "This nemo-relay leaves model calls out of its ATIF.", "Please report this.")
    in_steps = {span.span_id for call, asked in agent.calls for span in (call, *(a.span for a in asked)) if span}
    requests = [span for span in agent.spans if span.kind is Kind.MODEL and attr.SIDE_TASK not in span.attributes]
    # Hermes's hidden review is a fork: the conversation never sees it.
    apart = agent.id != first.root_id or first.text(attr.TURN_KIND) == "background_review"
    return TrajectoryPart(
        trajectory_id=agent.id if apart else "",
        session_id=own_session(own or first),
        model=next((model for span in agent.spans if (model := span.text(attr.REQUEST_MODEL))), ""),
        tools=list(next((span.content["tools"] for span in requests if "tools" in span.content), ())),
        steps=list(_steps(agent, own, requests, made)),
        turns=[_record(own)] if own else [],
        events=[_record(span) for span in agent.spans if span is not own and span.span_id not in in_steps],
    )


def _steps(agent: _AgentSpans, own: Span | None, requests: list[Span], made: dict[str, Node]) -> Iterator[Node]:
    system, user = _prompts(requests[0]) if requests else ("", None)
    if own:
        if system:
            yield _step(agent.id, own, "system", system, own.start_ns)
        yield _step(agent.id, own, "user", user or _text(own.content.get("input")), own.start_ns)
    for call, asked in agent.calls:
        now_system, now_user = _prompts(call)
        if now_system and now_system != system:
            yield _step(agent.id, call, "system", now_system, call.start_ns)
        if now_user and now_user != user:  # as when Hermes asks the model to go on
            yield _step(agent.id, call, "user", now_user, call.start_ns)
        system, user = now_system or system, now_user
        yield _agent_step(agent.id, call, asked, made[call.span_id])
    # When it runs out of steps, Hermes gets its answer through a call that no hook shows.
    if own and own.content.get("output") and (not agent.calls or agent.calls[-1][1]):
        yield _step(agent.id, own, "agent", _text(own.content["output"]), own.end_ns or own.start_ns)


def _prompts(call: Span) -> tuple[str, str | None]:
    """The system prompt, and the user's message if the request ends with one."""
    messages = call.content.get("messages") or ()
    system = messages[0]["content"] if messages and messages[0]["role"] == "system" else ""
    return system or "", messages[-1]["content"] if messages and messages[-1]["role"] == "user" else None


def _step(turn: str, span: Span, source: str, message: str, at_ns: int) -> Node:
    ours = {"key": f"{span.span_id}-{source}", "turn": turn}
    return {"source": source, "timestamp": timestamp(at_ns), "message": message, "extra": {"hermes": ours}}


def _agent_step(turn: str, call: Span, asked: list[_Asked], relayed: Node) -> Node:
    reply = call.content.get("reply") or Message(role="assistant", content="")
    ours = _step(turn, call, "agent", reply["content"] or "", call.end_ns or call.start_ns)
    ours["extra"]["hermes"]["metadata"] = metadata(call)
    ours["extra"] |= {key: value for key, value in relayed["extra"].items() if not key.startswith("llm_")}
    known = {"reasoning_content": reply.get("reasoning"), "reasoning_effort": call.text(attr.REASONING_LEVEL)}
    step: Node = relayed | ours | {key: value for key, value in known.items() if value}
    arguments = {each.id: each.arguments for each in asked}
    for made in step.get("tool_calls", ()):
        made["arguments"] = arguments.get(made["tool_call_id"], {})
    return step


def _record(span: Span) -> Node:
    """For what ATIF has no step for."""
    left_out = ("messages", "tools", "parameters", *(("input", "output") if span.kind in AGENTS else ()))
    content = {key: value for key, value in span.content.items() if key not in left_out}
    when = {"timestamp": timestamp(span.start_ns), "seconds": span.seconds}
    return {"id": span.span_id, "kind": span.kind.value, **when, "metadata": metadata(span), **content}


def timestamp(nanoseconds: int) -> str:
    """Of a fixed width, so that text sorts as time does."""
    return (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).isoformat(timespec="microseconds")
