"""What a replay tries, and what came of each request that it sent again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hermes_observability.model.spans import Span


class Match(StrEnum):
    """How a reply compares with the recorded one."""

    SAME = "same"
    OTHER_ARGUMENTS = "other_arguments"
    OTHER_TOOL = "other_tool"
    INVALID_CALL = "invalid_call"
    ANSWERED_EARLY = "answered_early"
    WENT_ON = "went_on"
    EMPTY = "empty"
    FAILED = "failed"
    NOT_SENT = "not_sent"

    @property
    def compared(self) -> bool:
        """Whether there was a reply to compare."""
        return self not in (Match.FAILED, Match.NOT_SENT)

    @property
    def differs(self) -> bool:
        return self.compared and self is not Match.SAME

    @property
    def label(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True, slots=True)
class Trial:
    """What a replay changes in the recorded requests."""

    model: str | None = None  # None keeps each call's own
    provider: str | None = None  # likewise
    without: Sequence[str] = ()  # toolsets, MCP servers or tools
    system: str | None = None  # the file that has the system prompt

    def __str__(self) -> str:
        parts = [
            self.model or "the same model",
            self.provider and f"at {self.provider}",
            self.without and f"without {', '.join(self.without)}",
            self.system and f"with the prompt in {self.system}",
        ]
        return " ".join(str(part) for part in parts if part)


@dataclass(frozen=True, slots=True)
class Workload:
    """The turns that the replayed ones stand for, and the tokens that their models take in a month."""

    name: str
    tokens_a_month: float


@dataclass(frozen=True, slots=True)
class ReplayCall:
    """One recorded model call, asked again."""

    turn: str
    original: str  # the span id of the recorded call
    baseline: bool  # it goes unchanged to the original model
    notes: Sequence[str] = ()  # how its request falls short of the one that the original model saw
    match: Match = Match.NOT_SENT
    call: Span | None = None  # the new model call, which is a part of no turn
    cached_usd: float | None = None  # its cost with as much of the prompt cached as the original had
