"""Groups Hermes's sessions into conversations: a session, its continuations after compression, and its subagents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hermes_observability.hermes.history import History, HistorySnapshot, StoredSession
from hermes_observability.importing.outline import AgentRun, ToolUse
from hermes_observability.importing.transcript import read_runs

_DEEPEST = 20  # subagents below this become conversations of their own


@dataclass(slots=True, eq=False)
class PastConversation:
    """The sessions of one agent, in order, and those of the subagents that it started."""

    line: list[StoredSession]
    depth: int = 0
    subagents: list[PastConversation] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.line[0].id

    def sessions(self) -> Iterator[StoredSession]:
        yield from self.line
        for subagent in self.subagents:
            yield from subagent.sessions()


def conversations(sessions: Iterable[StoredSession]) -> list[PastConversation]:
    """Newest first."""
    known = {session.id: session for session in sessions}
    found, holding = list[PastConversation](), dict[str, PastConversation]()
    for session in sorted(known.values(), key=lambda session: session.start):
        above = holding.get(session.parent)
        if above and _continues(session, known[session.parent]):
            own = above
            own.line.append(session)
        elif above and above.depth < _DEEPEST and _is_subagent(session, known[session.parent]):
            above.subagents.append(own := PastConversation([session], above.depth + 1))
        else:
            found.append(own := PastConversation([session]))
        holding[session.id] = own
    return found[::-1]


def _continues(session: StoredSession, parent: StoredSession) -> bool:
    same_agent = session.delegated <= parent.delegated and not session.forked
    return same_agent and parent.end_reason == "compression" and session.start >= (parent.end or 0) - 1


def _is_subagent(session: StoredSession, parent: StoredSession) -> bool:
    return session.delegated or (not session.forked and (parent.end is None or session.start < parent.end - 1))


def read_turns(history: History, conversation: PastConversation, snapshot: HistorySnapshot) -> list[AgentRun]:
    """Its turns in order, with their subagents. One that has only usage or subagents left gets one empty turn."""
    first, line = conversation.line[0], {session.id: session for session in conversation.line}
    messages = (message for name in line for message in history.messages(snapshot.messages[name]))
    branched = first.parent and not conversation.depth
    inherited = history.snapshot([first.parent]).messages[first.parent] if branched else []
    runs = read_runs(messages, line, history.messages(inherited))
    if not runs and (conversation.subagents or any(row.session in line for row, _ in snapshot.usage or ())):
        runs = [AgentRun(first, "", None, first.start, first.start)]
    _name_users(runs)
    delegations: defaultdict[str | None, list[tuple[ToolUse, AgentRun]]] = defaultdict(list)
    for run in runs:
        for tool in (tool for call in run.calls for tool in call.tools if tool.goals):
            for goal in (None, *tool.goals):
                delegations[goal].append((tool, run))
    for subagent in conversation.subagents:
        if parts := read_turns(history, subagent, snapshot):
            child = _joined(parts)
            _adopt(child, delegations[child.digest] or delegations[None], runs)
    return runs


def _name_users(runs: list[AgentRun]) -> None:
    """Hermes keeps one user for a session, though several may share it. A turn of any other has no known user."""
    names = [run.sender[0] for run in runs if run.sender[0]]
    named, several = 2 * len(names) > len(runs), len(set(names)) > 1
    for run in runs:
        session, (name, id) = run.session, run.sender
        if not (named and session.user and session.may_be_shared):
            run.user = session.user or runs[0].session.user
        elif id:
            run.user = id
        elif name == session.user_name or not (several or session.user_name):
            run.user = session.user


def _adopt(child: AgentRun, delegations: list[tuple[ToolUse, AgentRun]], runs: list[AgentRun]) -> None:
    """Put a subagent under the nearest of the calls that may have started it, or else under the nearest turn."""
    at = child.session.start
    if delegations:
        tool, parent = min(delegations, key=lambda pair: abs(pair[0].start - at))
        parent.subagents.append((tool, child))
    else:
        min(runs, key=lambda run: run.distance(at)).subagents.append((None, child))


def _joined(parts: list[AgentRun]) -> AgentRun:
    """A subagent that was sent a second message is still one subagent."""
    whole = parts[0]
    for part in parts[1:]:
        whole.calls += part.calls
        whole.subagents += part.subagents
        whole.end, whole.answer, whole.out_of_calls = max(whole.end, part.end), part.answer, part.out_of_calls
    return whole
