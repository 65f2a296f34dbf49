"""The turns and subagents that events can belong to, bounded in number."""

from __future__ import annotations

from hermes_observability.model.events import Source
from hermes_observability.model.spans import Kind
from hermes_observability.worker.recording.open_spans import Agent

MOST_OPEN = 1000
_CLOSED_KEPT = 300


class OpenTurns:
    """The index of turns and subagents by Hermes's ids."""

    def __init__(self) -> None:
        #: Those with a span open, the one that has been quiet longest first.
        self.open: dict[Agent, None] = {}
        self._closed: dict[Agent, None] = {}
        self._by_turn: dict[str, Agent] = {}
        self._by_session: dict[str, Agent] = {}  # the latest

    def find(self, source: Source) -> Agent | None:
        if source.turn:
            if agent := self._by_turn.get(source.turn):
                return agent
            child = self.subagent(source.session)
            if child and not child.turn:  # its first event
                child.turn, self._by_turn[source.turn] = source.turn, child
                return child
            return None
        if source.task and (agent := next((a for a in reversed(self.open) if a.task == source.task), None)):
            return agent
        return self.latest(source.session)

    def latest(self, session: str) -> Agent | None:
        return self._by_session.get(session)

    def subagent(self, session: str) -> Agent | None:
        agent = self.latest(session)
        return agent if agent and agent.span.kind is Kind.SUBAGENT else None

    def of_session(self, session: str) -> list[Agent]:
        """Its open turns."""
        return [agent for agent in self.open if agent.session == session and agent.span.kind is Kind.TURN]

    def add(self, agent: Agent) -> None:
        if agent.turn:
            self._by_turn[agent.turn] = agent
        if agent.session:
            self._by_session[agent.session] = agent
        self.touch(agent)

    def rename(self, agent: Agent, session: str) -> None:
        if self._by_session.get(agent.session) is agent:
            del self._by_session[agent.session]
        agent.session, self._by_session[session] = session, agent

    def touch(self, agent: Agent) -> None:
        self._closed.pop(agent, None)
        self.open.pop(agent, None)
        self.open[agent] = None

    def retire(self, agent: Agent) -> None:
        self.open.pop(agent, None)
        self._closed[agent] = None
        if len(self._closed) > _CLOSED_KEPT:
            oldest = next(iter(self._closed))
            del self._closed[oldest]
            for index, key in (self._by_turn, oldest.turn), (self._by_session, oldest.session):
                if index.get(key) is oldest:
                    del index[key]
