"""What `context` reports: the parts of the prompts, and advice."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime

from hermes_observability._util.units import counted
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Json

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
#: Advice that rests on fewer turns than this says so.
ENOUGH_TURNS = 20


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
class Advice:
    """A change that would save tokens or money. Where it has both `command` and `config`, either makes it."""

    kind: str
    title: str
    evidence: Sequence[str]
    saves_tokens_per_call: int  # 0 where the same tokens only cost less
    saves_tokens_per_month: int
    saves_usd_per_month: float | None  # at the present rate of calls; None where they have no price
    turns: int  # that it rests on
    command: str | None = None
    config: Mapping[str, Json] | None = None  # to merge into Hermes's config.yaml
    example: str | None = None  # a turn that shows it
    profile: str = "default"
    may_save_more: bool = False  # its dollars leave out calls without a price

    @property
    def few_turns(self) -> bool:
        return self.turns < ENOUGH_TURNS

    @property
    def saving(self) -> str:
        """As a sentence."""
        saved = [f"{counted(self.saves_tokens_per_call, 'token')} a call"] if self.saves_tokens_per_call else []
        if self.saves_usd_per_month is not None:
            saved.append(f"about {Amount(self.saves_usd_per_month, self.may_save_more)} a month at the present rate")
        elif self.saves_tokens_per_month:
            saved.append(f"about {counted(self.saves_tokens_per_month, 'token')} a month at the present rate")
        doubt = f" This rests on only {counted(self.turns, 'turn')}." if self.few_turns else ""
        return f"{'Saves ' + ', '.join(saved) if saved else 'The saving is unknown without prices'}.{doubt}"

    @property
    def config_yaml(self) -> str | None:
        return "\n".join(_yaml(self.config, "")) if self.config else None

    def json(self) -> dict[str, object]:
        return asdict(self) | {"few_turns": self.few_turns}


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
    advice: Sequence[Advice] = ()  # the largest saving first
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
    def without_advice(self) -> str:
        """What to say where there is none."""
        if self.lacks_requests:
            return "Whether anything could be saved is not known, because requests were not kept."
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
        }


def by_saving(advice: Sequence[Advice]) -> list[Advice]:
    return sorted(advice, key=lambda each: (-(each.saves_usd_per_month or 0), -each.saves_tokens_per_month))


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
        advice=by_saving([each for report in reports for each in report.advice]),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
    )


def _yaml(mapping: Mapping[str, Json], indent: str) -> Iterator[str]:
    """Block style, with values as JSON, which is YAML too."""
    for key, value in mapping.items():
        plain = re.fullmatch(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w-]*", key, re.I | re.A)
        name = key if plain else json.dumps(key)
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _yaml(value, f"{indent}  ")
        else:
            yield f"{indent}{name}: {json.dumps(value)}"
