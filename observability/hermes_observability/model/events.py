"""What happens in an agent, in our own terms. Content is still raw here, and an id that is not known is ""."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hermes_observability.model.ids import joins_caller
from hermes_observability.model.pricing import STANDARD, Billing
from hermes_observability.model.route import Route as Route
from hermes_observability.model.spans import Outcome, Usage

#: The side tasks of a mixture of agents.
ADVISER, AGGREGATOR = "moa_reference", "moa_aggregator"
#: The side task that describes an image.
VISION = "vision"


@dataclass(slots=True)
class Source:
    """When an event happened, and to whom."""

    at: int
    session: str = ""
    turn: str = ""
    task: str = ""
    platform: str = ""
    bare: bool = False  # its content was dropped under pressure


@dataclass(slots=True)
class Request:
    """What was sent to a model."""

    messages: Sequence[object] = ()  # in the provider's own format
    system: object = None
    tools: object = None
    parameters: Mapping[str, object] = field(default_factory=dict)


@dataclass(slots=True)
class Response:
    """What a model sent back."""

    reply: object = None
    usage: Usage | None = None
    id: str = ""
    model: str = ""
    finish_reason: str = ""
    billed_usd: float | None = None
    billing: Billing = STANDARD


@dataclass(frozen=True, slots=True)
class CronRun:
    """One execution of a cron job."""

    id: str = ""
    trigger: str = ""
    scheduled_at: str = ""


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """A message in a chat whose messages are numbered in order."""

    chat: str
    number: int


@dataclass(slots=True)
class Event:
    """Something that happened in an agent."""

    source: Source


@dataclass(slots=True)
class TurnStarted(Event):
    """The start of a turn."""

    prompt: object = None
    model: str = ""
    user: str = ""
    conversation: str = ""
    kind: str = "user"
    skills: Sequence[str] = ()
    cron_run: CronRun = CronRun()
    message: ChatMessage | None = None  # that began it

    @property
    def joins_caller(self) -> bool:
        return joins_caller(self.source.platform, self.kind)


@dataclass(slots=True)
class RequestSent(Event):
    """The start of an attempt at a model call."""

    id: str
    route: Route
    request: Request
    span_id: str = ""  # where the request has already named its span to the provider


@dataclass(slots=True)
class ResponseReceived(Event):
    """The provider's own reply. Hermes may yet discard it, as when it is truncated."""

    response: Response
    streams: int = 0  # that the call opened, if known; all but the last broke


@dataclass(slots=True)
class RequestRaised(Event):
    """An exception from the provider's client, as the middleware saw it."""

    error_type: str
    message: str
    status: int | None
    interrupted: bool
    streams: int = 0  # that the call opened, if known


@dataclass(slots=True)
class ReplyAccepted(Event):
    """A model's reply that Hermes has taken."""

    id: str
    route: Route
    response: Response
    seconds: float = 0.0  # by Hermes's clock, which includes earlier attempts
    first_chunk_ns: int | None = None
    context_length: int | None = None
    advisers: Sequence[SideCall] = ()  # in a mixture of agents, those that were asked last


@dataclass(slots=True)
class RequestFailed(Event):
    """An attempt that Hermes counts as failed."""

    id: str
    route: Route
    error_type: str
    message: str
    status: int | None
    reason: str
    final: bool  # no retry remains, though a fallback provider may follow
    seconds: float = 0.0
    outage: bool = False  # Hermes may wait for the provider, and start over


@dataclass(slots=True)
class SideCall(Event):
    """A finished call that Hermes made for itself, such as for a title."""

    task: str
    route: Route
    seconds: float
    request: Request | None
    response: Response
    error_type: str = ""
    error: str = ""


@dataclass(slots=True)
class ToolEnded(Event):
    """The end of a tool call."""

    request_id: str
    call_id: str
    name: str
    arguments: object
    result: object
    seconds: float
    outcome: Outcome
    error_type: str = ""
    error: str = ""
    exit_code: int | None = None


@dataclass(slots=True)
class ApprovalAsked(Event):
    """The start of a wait for an approval."""

    call_id: str
    command: object
    rule: str
    surface: str


@dataclass(slots=True)
class ApprovalAnswered(ApprovalAsked):
    """The end of a wait for an approval."""

    choice: str
    decided_by: str
    outcome: Outcome


@dataclass(slots=True)
class InputAsked(Event):
    """A tool waits for a person to type something, such as an answer or a password."""

    id: str
    kind: str
    prompt: object


@dataclass(slots=True)
class InputAnswered(InputAsked):
    """The end of that wait. `choice` says how, and never what was typed."""

    choice: str
    outcome: Outcome


@dataclass(slots=True)
class Reacted(Event):
    """A thumbs up or down on a message."""

    message: ChatMessage
    verdict: str  # good or bad


@dataclass(slots=True)
class SubagentStarted(Event):
    """The start of a subagent. Its source is the parent."""

    child_session: str
    child_id: str
    role: str
    goal: object


@dataclass(slots=True)
class SubagentStopped(Event):
    """The end of a subagent. Its source is the child."""

    outcome: Outcome
    status: str
    summary: object


@dataclass(slots=True)
class Answered(Event):
    """A turn's final answer."""

    answer: object
    outcome: Outcome  # not ok where the words are Hermes's own, in place of the model's
    reason: str


@dataclass(slots=True)
class TurnEnded(Event):
    """The end of a turn."""

    completed: bool
    interrupted: bool
    failed: bool = False
    reason: str = ""


@dataclass(slots=True)
class FellBack(Event):
    """A turn's start on a fallback, because Hermes could not get the chosen provider's credentials."""


@dataclass(slots=True)
class SessionClosed(Event):
    """The end of a session."""


@dataclass(slots=True)
class CustomSpanEnded(Event):
    """A span that a plugin or a library made with OpenTelemetry, while a tool ran."""

    request_id: str
    call_id: str
    tool: str
    id: str
    parent_id: str  # empty directly below the tool
    name: str
    scope: str
    kind: str
    start_ns: int
    end_ns: int
    failed: bool
    attributes: object
    events: object
    error: str
