"""The one span model that the journal stores and every destination reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, NotRequired, TypedDict

from hermes_observability._util.jsonable import Json as Json
from hermes_observability._util.times import local_datetime
from hermes_observability.model import attributes as attr

AttributeValue = str | bool | int | float | Sequence[str]
Attributes = Mapping[str, AttributeValue]
Capture = Literal["full", "metadata"]
#: The kind of a secret that is only a guess. It is masked and listed like any other, but is not counted or reported.
GUESS = "possible_secret"


class Kind(StrEnum):
    """What a span stands for."""

    TURN = "turn"
    SUBAGENT = "subagent"
    MODEL = "model"
    TOOL = "tool"
    APPROVAL = "approval"
    RETRY_WAIT = "retry_wait"
    SCORE = "score"
    CUSTOM = "custom"  # made by a plugin or a library, inside a tool


class Outcome(StrEnum):
    """How a span ended."""

    OK = "ok"
    ERROR = "error"
    TIMEOUT = "timeout"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"
    INCOMPLETE = "incomplete"

    @property
    def failed(self) -> bool:
        """Whether backends show it with an error status."""
        return self in (Outcome.ERROR, Outcome.TIMEOUT, Outcome.INCOMPLETE)


SCORE_NAME = "feedback"
SCORES = {"good": 1.0, "bad": 0.0}


def score_word(value: float | None) -> str | None:
    """A score as people give it: "good" or "bad"."""
    return None if value is None else next((word for word, known in SCORES.items() if known == value), f"{value:g}")


#: Imported times are those of Hermes's writes. Two that are closer than this were one write, and measure nothing.
SHORTEST_IMPORTED_NS = 50_000_000


def seconds_between(start_ns: int, end_ns: int | None, *, imported: bool) -> float | None:
    """The length of a turn or a step, or None if it has not ended or is not known."""
    if end_ns is None or (imported and end_ns - start_ns < SHORTEST_IMPORTED_NS):
        return None
    return (end_ns - start_ns) / 1e9


class Function(TypedDict):
    """The tool that a model asked for, with its arguments."""

    name: str
    arguments: str  # JSON text, as the model wrote it


class ToolCall(TypedDict):
    """A model's request for a tool, in the chat-completions format."""

    id: str
    type: Literal["function"]
    function: Function


class Message(TypedDict):
    """A message in the Chat Completions shape, whatever format it was sent in. Images are placeholders in the text."""

    role: str  # system, user, assistant or tool
    content: str | None
    reasoning: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    name: NotRequired[str]


class Content(TypedDict, total=False):
    """All that `capture: metadata` leaves out. Values are redacted, and shared between spans: never change one."""

    input: object  # turn: prompt; subagent: goal; tool: arguments; approval: command; score: comment
    output: object  # turn and subagent: the answer; tool: the result, usually JSON text
    error: str
    messages: Sequence[Message]  # model call: the request, with the system prompt first
    tools: Sequence[Json]  # model call: {"type": "function", "function": {"name", "description", "parameters"}}
    parameters: Mapping[str, Json]  # model call: the rest of the request
    reply: Message  # model call


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens of a model call. The first four do not overlap; `reasoning` is a part of `output`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def attributes(self) -> dict[str, AttributeValue]:
        parts = {
            attr.CACHE_READ_TOKENS: self.cache_read,
            attr.CACHE_WRITE_TOKENS: self.cache_write,
            attr.REASONING_TOKENS: self.reasoning,
        }
        return {attr.INPUT_TOKENS: self.prompt, attr.OUTPUT_TOKENS: self.output} | {k: v for k, v in parts.items() if v}


@dataclass(frozen=True, slots=True)
class Origin:
    """The process that recorded a turn, which need not be the one that sends it."""

    directory: str = ""  # its working directory; never sent
    resource: Attributes = field(default_factory=dict)  # service.name, host.name and the like
    process: str = field(default="", compare=False)  # its id in the journal


@dataclass(frozen=True, slots=True)
class Span:
    """One step of a turn: the turn itself, a model call, a tool call, a wait, a subagent or a score."""

    trace_id: str  # 32 hex digits; several turns share one only when they joined it through TRACEPARENT
    span_id: str  # 16 hex digits
    parent_id: str | None  # on a turn: None, or the caller's span from TRACEPARENT
    root_id: str  # the span id of its turn, and the id that users see
    kind: Kind
    name: str
    start_ns: int
    end_ns: int | None = None  # None while it runs
    outcome: Outcome | None = None
    attributes: Attributes = field(default_factory=dict)  # never content; see attributes.py
    content: Content = field(default_factory=lambda: Content())
    origin: Origin = Origin()

    @property
    def id(self) -> str:
        return self.span_id

    @property
    def start(self) -> datetime:
        return local_datetime(self.start_ns)

    @property
    def end(self) -> datetime | None:
        return None if self.end_ns is None else local_datetime(self.end_ns)

    @property
    def error(self) -> str | None:
        return self.content.get("error")

    @property
    def session_id(self) -> str:
        return self.text(attr.SESSION_ID) or ""

    @property
    def seconds(self) -> float | None:
        """None while it runs, and where imported history does not tell."""
        return seconds_between(self.start_ns, self.end_ns, imported=attr.IMPORTED in self.attributes)

    @property
    def untimed_call(self) -> bool:
        """Whether it is an imported model call of unknown length. Where its turn's time went is then unknown too."""
        is_call = self.kind is Kind.MODEL and attr.CALL_NUMBER in self.attributes
        return is_call and self.end_ns is not None and self.seconds is None

    @property
    def usage(self) -> Usage | None:
        """None where the provider gave none, and on all but model calls."""
        if attr.INPUT_TOKENS not in self.attributes:
            return None
        read, write = self.count(attr.CACHE_READ_TOKENS), self.count(attr.CACHE_WRITE_TOKENS)
        fresh = self.count(attr.INPUT_TOKENS) - read - write
        return Usage(fresh, self.count(attr.OUTPUT_TOKENS), read, write, self.count(attr.REASONING_TOKENS))

    @property
    def cost_usd(self) -> float | None:
        return self.number(attr.COST)

    def text(self, name: str) -> str | None:
        value = self.attributes.get(name)
        return value if isinstance(value, str) else None

    def texts(self, name: str) -> Sequence[str]:
        value = self.attributes.get(name)
        return value if isinstance(value, list | tuple) else ()

    def number(self, name: str) -> float | None:
        value = self.attributes.get(name)
        return value if isinstance(value, int | float) else None

    def count(self, name: str) -> int:
        return int(self.number(name) or 0)
