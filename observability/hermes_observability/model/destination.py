"""What the delivery loop needs from a destination."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Capture, Span


class Verdict(StrEnum):
    """How one attempt to send ended."""

    DELIVERED = "delivered"
    RETRY = "retry"  # certainly not stored, and likely to work later
    BLOCKED = "blocked"  # keys, address, quota or a missing package: keep the data until somebody fixes it
    TOO_LARGE = "too_large"  # split the batch, then shrink the span
    REJECTED = "rejected"  # some span in it is refused: isolate it and count it
    IN_DOUBT = "in_doubt"  # sent, but not answered


@dataclass(frozen=True, slots=True)
class Result:
    """A verdict, with the cause and the fix that `status` and `doctor` show."""

    verdict: Verdict
    cause: str = ""  # names the status or the address; never holds a secret or content
    fix: str = ""
    retry_after: float | None = None  # seconds, as the backend asked
    refused: int = 0  # with DELIVERED: how many of the spans the backend says that it dropped
    server_error: bool = False  # the backend failed on this request, which an outage or a single span may cause


DELIVERED = Result(Verdict.DELIVERED)


class Destination:
    """One connection, used by one thread at a time. Methods report failure in their result."""

    #: Send a turn's spans together, once none of them is open.
    whole_turns = False
    #: Whether `arrived` can say what is there, so that a batch in doubt need not be sent twice.
    can_confirm = False
    #: Whether the backend only queues what it accepts, so that `listed` should be asked for it later.
    reads_back = False
    #: Whether `trace_link` tells one project from another, so that a backlog can follow a change of keys.
    link_names_project = False
    #: Whether each span should carry its turn's prompt version, and the skills and MCP servers in use by its end.
    wants_turn_labels = False
    #: The least time between two requests, in seconds, to stay within the backend's rate limit.
    pace = 0.0
    #: About how many bytes of content, before compression, one `send` should get.
    batch_bytes = 2_500_000
    #: Raised as a long `send` or `flush` gets on, so that `ship` keeps waiting for it.
    progress = 0
    #: Until when, by `time.monotonic`, a `send` pauses on purpose. The backend's answer is not overdue before that.
    paused_until = -math.inf

    def send(self, spans: Sequence[Span]) -> Result:
        """Make one attempt, with no retry. The spans are finished and already cut to this destination's view."""
        raise NotImplementedError

    def arrived(self, spans: Sequence[Span]) -> Collection[str] | Result:
        """The ids of those spans that the backend has, or why it cannot say now. Empty if it can never say."""
        return () if (listed := self.listed(spans)) is None else listed

    def listed(self, spans: Sequence[Span]) -> Collection[str] | Result | None:
        """As `arrived`, but None if the backend can never say."""
        return None

    def flush(self) -> Result:
        """Finish deferred work. Called when a session is finalized, after a quiet spell, and at exit."""
        return DELIVERED

    def trace_link(self) -> str | None:
        """The URL of a trace's page, with `{trace_id}` in it, or None if unknown. Asked after a delivery."""
        return None

    def close(self) -> None:
        """Free connections."""


@dataclass(frozen=True, slots=True)
class View:
    """How much of a span a destination sees."""

    capture: Capture = "full"
    max_chars: int = 12_000
    max_span_bytes: int = 128_000
    history: Literal["whole", "new"] = "whole"


@dataclass(frozen=True, slots=True)
class DestinationSpec:
    """A destination as settings or variables describe it. Making one imports no SDK and opens nothing."""

    name: str
    type: str
    address: str  # shown and stored, so without credentials
    project: str  # with the address, what makes two destinations the same; never a secret
    #: Opens it, given a private folder for its own state (not yet made). May raise `Unavailable`.
    connect: Callable[[Path], Destination] = field(repr=False, compare=False)
    view: View = View()
    sample_rate: float = 1.0
    signals: frozenset[str] = frozenset({"traces"})
    link: str = ""  # where people see a trace, with `{trace_id}` in it
    secrets: tuple[str, ...] = field(default=(), repr=False)  # its keys, to be masked by value
    options: object = field(default=None, repr=False)  # the type's own resolved options, comparable with ==


class Unavailable(Exception):
    """A destination cannot be opened. Its spans wait."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.result = Result(Verdict.BLOCKED, cause, fix)


@dataclass(frozen=True, slots=True)
class Found:
    """The destinations that some settings describe, and the mistakes in those settings."""

    specs: Sequence[DestinationSpec] = ()
    problems: Sequence[Problem] = ()


class DestinationType(Protocol):
    """The `config` module of a destination's package."""

    def from_settings(self, name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
        """One entry of the `destinations` setting."""

    def from_environment(self, env: Mapping[str, str]) -> Found:
        """What the variables alone describe."""

    def taken_by(self, spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
        """Which of these enabled Hermes plugins already sends to the same place, if any."""
