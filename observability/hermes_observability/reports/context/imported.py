"""Rebuilds the requests of imported turns, which Hermes's history does not keep, from what it does keep."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from hermes_observability.hermes.state import system_prompts
from hermes_observability.journal.database import Journal
from hermes_observability.journal.prompt_use import RequestReader, earlier_turns
from hermes_observability.journal.queries import TurnRow
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Content, Json, Kind, Message, Span
from hermes_observability.reports.context.pieces import Piece, Sized
from hermes_observability.reports.context.request import Measured, Measurer
from hermes_observability.reports.filters import home_of

_EARLIER_TURNS = 200
_PROMPTS_AT_ONCE = 256
_STRIDE = 4


class RebuiltRequests:
    """A request is the session's system prompt, today's tools, and the earlier turns that its tokens have room for."""

    def __init__(self, journal: Journal, measurer: Measurer, sessions: Sequence[str], one_in: float) -> None:
        """`sessions` are those of the turns that will be asked for, in that order: one in so many of the period's.

        Where those are a thin sample, the turns before them are sampled too, or nearly all would be read after all.
        """
        self._stride = _STRIDE if one_in > _STRIDE else 1
        self._journal, self._measurer = journal, measurer
        self._reader, self._requests = SpanReader(journal), RequestReader(journal)
        self._sessions = list(dict.fromkeys(sessions))
        self._prompts: dict[str, str] = {}
        self._turns: dict[int, list[Sized]] = {}

    def calls(self, turn: TurnRow, tools: Callable[[], Sequence[Json]]) -> Iterator[Span]:
        """The turn's answered calls, each with `messages` and `tools` if the turn has content."""
        spans = self._reader.of_turn(turn.root_id, content=True)
        for agent in (span for span in spans if span.kind in (Kind.TURN, Kind.SUBAGENT)):
            start: list[Message] | None = None
            said = _messages(agent.content)
            for step in _steps(agent, spans):
                if step.kind is Kind.MODEL and step.usage and step.usage.prompt:
                    request = Content()
                    if said and "reply" in step.content:  # else it stands for calls whose messages Hermes has lost
                        start = self._start(turn, agent, step, tools(), said) if start is None else start
                        request = Content(messages=[*start, *said], tools=tools())
                    yield replace(step, content=request)
                said = said and [*said, *_messages(step.content, step.text(attr.TOOL_NAME) or "")]

    def _start(
        self, turn: TurnRow, agent: Span, call: Span, tools: Sequence[Json], said: Sequence[Message]
    ) -> list[Message]:
        prompt = self._system_prompt(turn, agent.text(attr.RAW_SESSION_ID) or agent.session_id)
        system: list[Message] = [{"role": "system", "content": prompt}] if prompt else []
        if agent.kind is not Kind.TURN:
            return system
        room = call.count(attr.INPUT_TOKENS) / (call.count(attr.CALL_COUNT) or 1)
        room -= _tokens(self._measure([*system, *said])) + sum(self._measurer.tools(tools).values())
        earlier = defaultdict[Piece, float](float)
        rows = earlier_turns(self._journal, turn, _EARLIER_TURNS)[::-1]
        for index in reversed(range(len(rows))):
            # The first turn is often unlike the others, so it stands only for itself.
            pieces = self._turn(turn.session_id, rows[index and index - (index - 1) % self._stride])
            if room < (size := _tokens(pieces)) / 2:
                break
            room -= size
            for piece, tokens in pieces:
                earlier[piece] += tokens
        return [*system, Measured(role="user", content=None, pieces=list(earlier.items()))]

    def _system_prompt(self, turn: TurnRow, session: str) -> str:
        """Opening state.db costs more than reading it, so the prompts of the next sessions are read too."""
        if session not in self._prompts:
            wanted = [session]
            if turn.session_id not in self._prompts:
                first = self._sessions.index(turn.session_id)
                wanted += self._sessions[max(0, first - _PROMPTS_AT_ONCE // 4) : first + _PROMPTS_AT_ONCE]
                self._prompts.clear()
            self._prompts |= system_prompts(home_of(self._journal), wanted)
        return self._prompts[session]

    def _turn(self, session: str, row: int) -> list[Sized]:
        if row not in self._turns:
            said = self._requests.said(session, row)
            self._turns[row] = self._measure([each for tool, content in said for each in _messages(content, tool)])
        return self._turns[row]

    def _measure(self, messages: Sequence[Message]) -> list[Sized]:
        return [sized for message in messages for sized in self._measurer.message(message, {})]


def _steps(agent: Span, spans: Sequence[Span]) -> list[Span]:
    own = (span for span in spans if span.parent_id == agent.span_id and attr.SIDE_TASK not in span.attributes)
    return [span for span in own if span.kind in (Kind.MODEL, Kind.TOOL)]


def _messages(content: Content, tool: str = "") -> list[Message]:
    """What a step added to its conversation: a reply, that tool's result, or else a prompt."""
    if reply := content.get("reply"):
        return [reply]
    value = content.get("output" if tool else "input")
    if value is None:
        return []
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return [{"role": "tool", "content": text, "name": tool} if tool else {"role": "user", "content": text}]


def _tokens(pieces: Collection[Sized]) -> float:
    return sum(tokens for _, tokens in pieces)
