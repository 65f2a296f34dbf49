"""What `context` reports: the parts of the prompts, and advice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime

from hermes_observability._util.units import counted
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Json
from hermes_observability.reports.context.advice import BEST, ENOUGH_TURNS, Advice, TotalSaving, ranked, total

#: The kinds of part, with their headings.
KINDS = {
    "system": "System prompt",
    "toolset": "Tool definitions",
    "mcp_server": "MCP servers' definitions",
    "conversation": "Conversation",
    "tool_result": "Tool results, each time they were sent",
    "side_task": "Hermes's side tasks",
    "unknown": "Not known",
}
#: What every call sends, whatever was asked.
FIXED_KINDS = ("system", "toolset", "mcp_server")


@dataclass(frozen=True, slots=True)
class Part:
    """Prompt tokens that served one purpose, counted each time that they were sent."""

    kind: str  # a key of KINDS
    name: str
    tokens: int
    cost: Amount
    tools: Mapping[str, int] = field(default_factory=dict)  # of a toolset or MCP server: the tokens of each tool

    @property
    def cost_usd(self) -> float | None:
        return self.cost.usd

    def json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "cost"} | self.cost.json("cost")


@dataclass(frozen=True, slots=True)
class CallParts:
    """One model call's prompt tokens, by kind of part."""

    span_id: str
    prompt_tokens: int
    tokens: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Context:
    """Where the prompt tokens of a turn or a period went. The parts add up to what the providers reported."""

    turn: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    turns: int = 0
    turns_read: int = 0  # fewer than `turns` where the split comes from a sample
    calls: int = 0
    side_calls: int = 0  # of `calls`
    prompt_tokens: int = 0
    unpriced_calls: int = 0  # not in `cost_usd`
    parts: Sequence[Part] = ()  # the largest first
    advice: Sequence[Advice] = ()  # what costs the user nothing first, then the largest saving
    notes: Sequence[str] = ()  # what is estimated, and what cannot be known
    by_call: Sequence[CallParts] = ()  # only for a turn
    lacks_requests: bool = False  # some were not kept, so advice may be missing

    @property
    def cost(self) -> Amount:
        """Of the prompts alone."""
        return Amount.sum(part.cost for part in self.parts) if self.parts else Amount(None)

    @property
    def cost_usd(self) -> float | None:
        return self.cost.usd

    @property
    def best_advice(self) -> Sequence[Advice]:
        return self.advice[:BEST]

    @property
    def total_saving(self) -> TotalSaving:
        """Of `best_advice`."""
        return total(self.best_advice)

    @property
    def without_advice(self) -> str:
        """What to say where there is none."""
        if self.lacks_requests:
            return "Whether anything could be saved is not known, because requests were not kept."
        if self.turns < ENOUGH_TURNS:
            return f"Nothing to change was found. Advice that takes something away waits for {ENOUGH_TURNS} turns."
        return "Nothing to change was found."

    @property
    def fixed_tokens(self) -> int:
        """The system prompt and the tools' definitions."""
        return sum(part.tokens for part in self.parts if part.kind in FIXED_KINDS)

    @property
    def average_prompt(self) -> int | None:
        """The tokens of an agent's call."""
        return self.per_call(sum(part.tokens for part in self.parts if part.kind != "side_task"))

    def per_call(self, tokens: int, kind: str = "") -> int | None:
        """What a part of that kind adds to an agent's average call. Side tasks have prompts of their own."""
        calls = self.calls - self.side_calls
        return round(tokens / calls) if calls and kind != "side_task" else None

    @property
    def summary(self) -> str:
        if not self.prompt_tokens:
            return f"No model call with a count of tokens is in this {'turn' if self.turn else 'period'}."
        turns = "" if self.turn else f" in {counted(self.turns, 'turn')}"
        cost = f", for {self.cost}" if self.cost_usd is not None else ""
        text = f"{counted(self.calls, 'model call')}{turns} sent {counted(self.prompt_tokens, 'prompt token')}{cost}."
        if not self.fixed_tokens:
            return text
        share = f"{self.fixed_tokens / self.prompt_tokens:.0%}"
        least = "About " if any(part.kind == "unknown" for part in self.parts) else ""
        return f"{text} {least}{share} of them were the system prompt and tool definitions, which every call repeats."

    def json(self) -> dict[str, object]:
        """As `hermes trace context --json` prints it."""
        times = {"since": self.since, "until": self.until}
        return asdict(self) | {
            **{name: when and when.isoformat(timespec="seconds") for name, when in times.items()},
            **self.cost.json("cost"),
            "parts": [part.json() for part in self.parts],
            "fixed_tokens": self.fixed_tokens,
            "estimated": True,
            "advice": [each.json() for each in self.advice],
            "total_saving": asdict(self.total_saving),
        }


def merged(reports: Sequence[Context]) -> Context:
    """One report from those of several profiles."""
    reports = [report for report in reports if report.prompt_tokens]
    if len(reports) < 2:
        return reports[0] if reports else Context()
    parts: dict[tuple[str, str], Part] = {}
    for part in (part for report in reports for part in report.parts):
        known = parts.get((part.kind, part.name), Part(part.kind, part.name, 0, part.cost))
        tools = dict(Counter(known.tools) + Counter(part.tools))
        cost = known.cost + part.cost if known.tokens else part.cost
        parts[part.kind, part.name] = Part(part.kind, part.name, known.tokens + part.tokens, cost, tools)
    counts = ("turns", "turns_read", "calls", "side_calls", "prompt_tokens", "unpriced_calls")
    sums: dict[str, Json] = {name: sum(getattr(report, name) for report in reports) for name in counts}
    return Context(
        **sums,
        lacks_requests=any(report.lacks_requests for report in reports),
        parts=sorted(parts.values(), key=lambda part: -part.tokens),
        advice=ranked([each for report in reports for each in report.advice]),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
    )
