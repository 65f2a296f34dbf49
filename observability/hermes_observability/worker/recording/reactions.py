"""A thumbs up or down on the agent's reply, as a score of its turn.

Hermes names only the chat and the message that was reacted to. Telegram numbers the messages of a private chat in
order, so a turn's own are those just after its prompt. A reaction to any other message is left alone.
"""

from __future__ import annotations

from collections import deque

from hermes_observability.model import attributes as attr
from hermes_observability.model.events import ChatMessage, Reacted
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import SCORE_NAME, SCORES, Json, Kind, Outcome, Span
from hermes_observability.worker.recording.open_spans import Agent, OpenSpan, OpenTrace, TurnContext

_TURNS_KEPT = 1000


class Reactions:
    """The message that began each recent turn, by which a reaction finds its turn."""

    def __init__(self) -> None:
        self._turns: deque[tuple[ChatMessage, Agent]] = deque(maxlen=_TURNS_KEPT)

    def memory(self) -> Json:
        """What a later worker needs to score these turns."""
        return [
            [message.chat, message.number, agent.trace.trace_id, agent.trace.root_id, agent.trace.shared]
            + [agent.span.start_ns, agent.calls, agent.inherited]
            for message, agent in self._turns
        ]

    def recall(self, memory: Json, changes: list[Span]) -> None:
        for chat, number, trace_id, root_id, shared, start_ns, calls, inherited in memory:
            trace, span = (
                OpenTrace(trace_id, root_id, shared, changes),
                OpenSpan(root_id, None, Kind.TURN, "", start_ns),
            )
            agent = Agent(trace, span, "", start_ns, inherited=inherited, closed=True, calls=calls)
            self._turns.append((ChatMessage(chat, number), agent))

    def prompted(self, agent: Agent, message: ChatMessage) -> None:
        self._turns.appendleft((message, agent))

    def reacted(self, event: Reacted, context: TurnContext) -> None:
        if (agent := self._turn_of(event.message, context)) is None:
            return
        at = event.source.at
        score = agent.step(span_id(agent.span.span_id, "reaction", at), Kind.SCORE, f"score {SCORE_NAME}", at)
        score.note(attr.SCORE_NAME, SCORE_NAME)
        score.note(attr.SCORE_VALUE, SCORES[event.verdict])
        score.note(attr.SCORE_TURN_START, agent.span.start_ns // 10**6)
        agent.finish(score, at, Outcome.OK)

    def _turn_of(self, message: ChatMessage, context: TurnContext) -> Agent | None:
        for prompt, agent in self._turns:
            if prompt.chat == message.chat and prompt.number <= message.number:
                # Each model call may send a message. Beyond the first, it could also be a cron job's.
                distance = message.number - prompt.number
                own = distance == 1 or (1 < distance <= agent.calls and not context.cron_ran(agent.span.start_ns))
                return agent if own else None
        return None
