"""What the scripted model says.

A script maps a marker to a list of replies. A request takes the next reply of the marker found in its newest
user message that holds any marker, so a subagent gets its own replies when its goal is a marker. The last
reply of a list repeats.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MODEL_NAME = "scripted-model"

Json = dict[str, Any]


@dataclass(frozen=True)
class Usage:
    """The tokens of a reply. `prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`."""

    prompt: int = 1000
    completion: int = 50
    cached: int = 600
    reasoning: int = 20
    cache_write: int = 0
    cost: float | None = None  # dollars, as the provider billed them

    def billed(self) -> Json:
        return {} if self.cost is None else {"cost": self.cost}


@dataclass(frozen=True)
class Reply:
    """One answer of the scripted model, or one failure."""

    text: str | None = None
    tools: Sequence[tuple[str, Mapping[str, object]]] = ()
    reasoning: str | None = None
    usage: Usage | None = Usage()
    status: int = 200  # anything else is sent as an error whose message is `text`
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0  # seconds before the first byte
    chunk_delay: float = 0.0  # seconds between the events of a stream
    finish_reason: str | None = None  # in Chat Completions' words; by default "tool_calls" or "stop"


Script = Mapping[str, Sequence[Reply]]


@dataclass(frozen=True)
class Exchange:
    """A request that the model received, and its reply."""

    number: int
    time: float
    route: str  # the marker that chose the reply
    api_mode: str
    request: Json
    headers: dict[str, str]
    reply: Reply

    @property
    def model(self) -> str:
        return str(self.request.get("model", MODEL_NAME))


def say(text: str, **options: Any) -> Reply:
    return Reply(text=text, **options)


def call(tool: str, /, **arguments: object) -> Reply:
    return Reply(tools=[(tool, arguments)])


def fail(status: int, message: str = "scripted failure", **options: Any) -> Reply:
    return Reply(text=message, status=status, **options)


def pieces(text: str | None, size: int = 16) -> list[str]:
    """`text` as a stream delivers it."""
    return [text[start : start + size] for start in range(0, len(text), size)] if text else []
