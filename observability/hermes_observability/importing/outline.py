"""The outline of an imported turn: its steps, their times and their sizes. Content is read later, by message id."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from hermes_observability.hermes.history import StoredSession
from hermes_observability.model.events import Route
from hermes_observability.model.spans import AttributeValue, Usage


@dataclass(frozen=True, slots=True)
class LedgerShare:
    """A part of one row of Hermes's ledger, with its cost."""

    session: str
    task: str
    route: Route
    at: float
    calls: int
    usage: Usage
    cost: dict[str, AttributeValue]


@dataclass(slots=True, eq=False)
class ToolUse:
    """A tool call that a reply asked for. Times are Unix seconds."""

    id: str
    name: str
    start: float
    end: float
    goals: tuple[str, ...]  # that it delegated, as digests
    result: int | None = None


@dataclass(slots=True, eq=False)
class ImportedCall:
    """A model call, known by its reply."""

    session: str
    reply: int
    start: float
    end: float
    finished: bool  # the provider gave a finish reason, so these are not Hermes's own words
    prompt_chars: int
    reply_chars: int
    tools: list[ToolUse]
    share: LedgerShare | None = None


@dataclass(slots=True, eq=False)
class AgentRun:
    """A turn, or all that a subagent did."""

    session: StoredSession
    digest: str  # of its prompt
    prompt: int | None
    start: float
    end: float
    calls: list[ImportedCall] = field(default_factory=list)
    answer: int | None = None
    out_of_calls: bool = False
    subagents: list[tuple[ToolUse | None, AgentRun]] = field(default_factory=list)
    #: Usage that belongs to none of its replies, such as side tasks.
    sums: list[LedgerShare] = field(default_factory=list)
    repeat: int = 1  # how many of the conversation's stored prompts, up to its own, have this digest
    sender: tuple[str, str] = ("", "")  # the name and the id that its prompt begins with
    platform_id: str = ""  # of its prompt
    timed: bool = True  # its prompt and its replies have a time
    damaged: bool = False  # some of its messages cannot be read
    error: str = ""  # of a cron run, from Hermes's records of those
    user: str = ""  # who sent its prompt, if that is known

    def with_subagents(self) -> Iterator[AgentRun]:
        yield self
        for _, subagent in self.subagents:
            yield from subagent.with_subagents()

    def message_ids(self) -> list[int]:
        """Of the messages that its spans show, in rising order."""
        ids = {id for each in self.with_subagents() for id in (each.prompt, *(call.reply for call in each.calls))}
        ids |= {tool.result for each in self.with_subagents() for call in each.calls for tool in call.tools}
        return sorted(id for id in ids if id is not None)

    def distance(self, at: float) -> float:
        """Seconds from that time to the nearest moment of this run."""
        return max(self.start - at, at - self.end, 0)
