"""What the assembler holds while a turn runs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, cast

from hermes_observability.hermes.actions import Action
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Event, Response, Route, SideCall, Source, TurnStarted
from hermes_observability.model.pricing import Rates, cost_attributes
from hermes_observability.model.spans import AttributeValue, Content, Json, Kind, Message, Outcome, Span, Usage
from hermes_observability.worker.recording.mixture import Advisers

if TYPE_CHECKING:
    from hermes_observability.config.settings import Expectations


class TurnContext(Protocol):
    """What the assembler must be told, as it knows neither Hermes nor the settings."""

    def describe(self, turn: TurnStarted) -> dict[str, AttributeValue]:
        """The attributes of a new turn, the shared ones among them."""

    def caller(self, turn: TurnStarted) -> tuple[str, str] | None:
        """The trace and span that this turn joins."""

    def rates(self, route: Route, response_model: str) -> Rates: ...

    def cost(self, route: Route, response: Response, at_ns: int, task: str = "") -> dict[str, AttributeValue]:
        """The cost attributes of a call that began then. `task` names a side task."""
        return cost_attributes(response.usage, self.rates(route, response.model), response.billed_usd)

    def side_usage(self, call: SideCall) -> Usage | None:
        """The tokens of a side call whose hook gave none."""
        return None

    def context_length(self, route: Route) -> int | None: ...

    def aggregator(self, preset: str) -> Route | None:
        """The model that answers for a mixture of agents."""

    def codex_route(self, turn: TurnStarted) -> Route | None:
        """The route of a turn that Hermes hands to Codex."""

    def codex_events(self, start: Source, route: Route, until_ns: int) -> list[Event]:
        """The rest of such a turn, once it has answered."""

    def expectations(self, turn: Span) -> Expectations | None:
        """What the owner of its cron job expects of a turn."""
        return None

    def is_fallback(self, model: str) -> bool:
        """Whether Hermes's config has it among the models to fall back on."""
        return False

    def cron_ran(self, since_ns: int) -> bool:
        """Whether a cron job may have run since then."""


@dataclass(slots=True, eq=False)
class OpenSpan:
    """A span that is still being assembled."""

    span_id: str
    parent_id: str | None
    kind: Kind
    name: str
    start_ns: int
    attributes: dict[str, AttributeValue] = field(default_factory=dict)
    content: dict[str, Json] = field(default_factory=dict)

    def note(self, name: str, value: AttributeValue | None) -> None:
        """What is unknown is left out."""
        if value is not None and value != "" and value != []:
            self.attributes[name] = value

    def extend(self, name: str, values: list[str]) -> None:
        self.note(name, list(dict.fromkeys([*cast(list[str], self.attributes.get(name, [])), *values])))


@dataclass(slots=True, eq=False)
class OpenTrace:
    """What the spans of one running turn share."""

    trace_id: str
    root_id: str
    shared: dict[str, AttributeValue]
    #: Where changed spans go; the same list for all traces.
    changes: list[Span]
    finished: list[Span] = field(default_factory=list)  # without content, for the agents' totals
    masked: set[str] = field(default_factory=set)  # the kinds of secret that have been noted
    open_agents: int = 0
    actions: dict[str, Action] = field(default_factory=dict)  # its tool calls by span id, until its flags are decided
    turn: Span | None = None  # without content, once it has ended
    flags: set[str] = field(default_factory=set)  # those raised so far


@dataclass(slots=True)
class OpenAttempt:
    """A model call that Hermes has not yet accepted or given up."""

    span: OpenSpan
    route: Route
    end_ns: int | None = None
    response: Response | None = None
    outcome: Outcome | None = None


@dataclass(slots=True)
class FailedAttempt:
    """The attempt that failed last, while no other has followed it."""

    end_ns: int
    outcome: Outcome
    reason: str
    error: str | None  # redacted
    final: bool
    outage: bool = False  # Hermes may wait for the provider, and start over


@dataclass(slots=True)
class AskedTool:
    """A tool call that the model has asked for, and that has not ended."""

    span: OpenSpan
    call_id: str
    name: str
    arguments: object
    known: bool  # whether the request offered it
    denied: bool = False

    @property
    def can_run(self) -> bool:
        return self.known and not isinstance(self.arguments, str)  # they stay text if they are not JSON


@dataclass(slots=True, eq=False)
class Agent:
    """A turn or a subagent. It is kept for a while after its span has closed, since steps can come late."""

    trace: OpenTrace
    span: OpenSpan
    session: str
    last_ns: int
    turn: str = ""
    task: str = ""
    inherited: dict[str, AttributeValue] = field(default_factory=dict)  # by its steps
    closed: bool = False
    announced: bool = True  # False where Hermes fired no hook at its start, and so will fire none at its end
    calls: int = 0
    attempts: int = 0
    offered: frozenset[str] = frozenset()
    attempt: OpenAttempt | None = None
    failure: FailedAttempt | None = None
    last_reply: Message | None = None  # if it asked for no tool
    tools: list[AskedTool] = field(default_factory=list)
    tools_done: set[tuple[str, str]] = field(default_factory=set)
    approvals: dict[str, OpenSpan] = field(default_factory=dict)
    answered: tuple[Outcome, str] | None = None  # the ending that its answer tells of
    answer: str | None = None  # raw, and only until it has closed
    truncated: bool = False  # the last reply was cut off, and Hermes has not asked for the rest
    interrupted: bool = False
    finalized: bool = False
    advisers: Advisers = field(default_factory=Advisers)
    codex: Route | None = None  # where Hermes's config hands turns to Codex
    tool_ids: set[str] = field(default_factory=set)  # the span ids that its tools have taken

    @property
    def with_codex(self) -> bool:
        """Whether Codex has the turn. Hermes may also take it back, and call the model itself."""
        return self.codex is not None and not self.calls

    @property
    def working(self) -> bool:
        waiting_for_model = self.attempt is not None and self.attempt.end_ns is None
        return waiting_for_model or bool(self.approvals) or any(tool.can_run for tool in self.tools)

    def saw(self, source: Source) -> None:
        self.last_ns = max(self.last_ns, source.at)
        self.task = source.task or self.task

    def step(self, span_id: str, kind: Kind, name: str, start_ns: int, parent: OpenSpan | None = None) -> OpenSpan:
        return OpenSpan(span_id, (parent or self.span).span_id, kind, name, start_ns, dict(self.inherited))

    def snapshot(self, span: OpenSpan, end_ns: int | None = None, outcome: Outcome | None = None) -> Span:
        trace, end_ns = self.trace, None if end_ns is None else max(end_ns, span.start_ns)
        ids = trace.trace_id, span.span_id, span.parent_id, trace.root_id
        attributes, content = trace.shared | span.attributes, cast(Content, dict(span.content))
        return Span(*ids, span.kind, span.name, span.start_ns, end_ns, outcome, attributes, content)

    def show(self, span: OpenSpan) -> None:
        """Record it as open, so that it is there if the process dies."""
        self.trace.changes.append(self.snapshot(span))

    def finish(self, span: OpenSpan, end_ns: int, outcome: Outcome, error_type: str = "") -> None:
        if outcome is not Outcome.OK:
            span.attributes.setdefault(attr.ERROR_TYPE, error_type or outcome.value)
        ended = self.snapshot(span, end_ns, outcome)
        self.trace.changes.append(ended)
        if self.trace.open_agents:
            self.trace.finished.append(replace(ended, content=Content()))
