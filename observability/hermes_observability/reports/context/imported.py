"""Rebuilds the requests of imported turns, which Hermes's history does not keep, from what it does keep."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hermes_observability.hermes.past_requests import system_prompt
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader, TurnFilter, TurnRow, list_turns
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Content, Json, Kind, Message, Span
from hermes_observability.model.tokens import estimate
from hermes_observability.reports.context.request import Measurer
from hermes_observability.reports.filters import home_of

_EARLIER_TURNS = 200


class RebuiltRequests:
    """A request is the session's system prompt, today's tools, and the earlier turns that its tokens have room for."""

    def __init__(self, journal: Journal, measurer: Measurer) -> None:
        self._journal, self._reader, self._measurer = journal, SpanReader(journal), measurer
        self._turns: dict[str, tuple[list[Message], float]] = {}

    def calls(self, turn: TurnRow, tools: Callable[[], Sequence[Json]]) -> Iterator[Span]:
        """The turn's answered calls, each with `messages` and `tools` if the turn has content."""
        spans = self._reader.of_turn(turn.root_id, content=True)
        for agent in (span for span in spans if span.kind in (Kind.TURN, Kind.SUBAGENT)):
            start: list[Message] | None = None
            said = _messages(agent)
            for step in _steps(agent, spans):
                if step.kind is Kind.MODEL and step.usage and step.usage.prompt:
                    request = Content()
                    if said and "reply" in step.content:  # else it stands for calls whose messages Hermes has lost
                        start = self._start(turn, agent, step, tools(), said) if start is None else start
                        request = Content(messages=[*start, *said], tools=tools())
                    yield replace(step, content=request)
                said = said and [*said, *_messages(step)]

    def _start(
        self, turn: TurnRow, agent: Span, call: Span, tools: Sequence[Json], said: Sequence[Message]
    ) -> list[Message]:
        prompt = system_prompt(home_of(self._journal), agent.text(attr.RAW_SESSION_ID) or agent.session_id)
        system: list[Message] = [{"role": "system", "content": prompt}] if prompt else []
        if agent.kind is not Kind.TURN:
            return system
        room = call.count(attr.INPUT_TOKENS) / (call.count(attr.CALL_COUNT) or 1)
        room -= _tokens([*system, *said]) + sum(self._measurer.tools(tools).values())
        earlier: list[Message] = []
        where = TurnFilter(session=turn.session_id, until_ns=turn.start_ns)
        for row in list_turns(self._journal, where, limit=_EARLIER_TURNS):
            messages, tokens = self._turn(row)
            if room < tokens / 2:
                break
            earlier[:0], room = messages, room - tokens
        return [*system, *earlier]

    def _turn(self, turn: TurnRow) -> tuple[list[Message], float]:
        if turn.root_id not in self._turns:
            if len(self._turns) > 2 * _EARLIER_TURNS:
                self._turns.clear()
            spans = self._reader.of_turn(turn.root_id, content=True)
            said = [step for root in spans if root.kind is Kind.TURN for step in (root, *_steps(root, spans))]
            messages = [message for step in said for message in _messages(step)]
            self._turns[turn.root_id] = messages, _tokens(messages)
        return self._turns[turn.root_id]


def _steps(agent: Span, spans: Sequence[Span]) -> list[Span]:
    own = (span for span in spans if span.parent_id == agent.span_id and attr.SIDE_TASK not in span.attributes)
    return [span for span in own if span.kind in (Kind.MODEL, Kind.TOOL)]


def _messages(span: Span) -> list[Message]:
    """What a span added to its conversation."""
    if span.kind is Kind.MODEL:
        return [reply] if (reply := span.content.get("reply")) else []
    value = span.content.get("output" if span.kind is Kind.TOOL else "input")
    if value is None:
        return []
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if span.kind is Kind.TOOL:
        return [{"role": "tool", "content": text, "name": span.text(attr.TOOL_NAME) or ""}]
    return [{"role": "user", "content": text}]


def _tokens(messages: Sequence[Message]) -> float:
    return sum(estimate(f"{message['content'] or ''}{message.get('tool_calls', '')}") for message in messages)
