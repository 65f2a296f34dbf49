"""What made a turn's prompts expensive: a cache that stopped hitting, a sudden growth, a context near its limit."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from hermes_observability._util.prefix import common_prefix
from hermes_observability._util.units import duration, money
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Kind, Message, Span, Usage
from hermes_observability.reports.cache import (
    MissCause,
    cached_tokens,
    lost_tokens,
    miss_cause,
    reusable_tokens,
    seconds_between,
    spoils_cache,
)
from hermes_observability.reports.findings import Evidence, Finding, finding, listed, model_name, times, tool_name

CONTEXT_SHARE = 0.8
GROWTH_TOKENS = 20_000
_PAIRS_COMPARED = 3

ROLES = {"system": "the system prompt", "user": "a user message", "assistant": "a reply", "tool": "a tool result"}


def cache_misses(turn: Evidence) -> Iterator[Finding]:
    pairs = _successive(turn, across_turns=True)
    misses = [(before, after) for before, after in pairs if lost_tokens(_usage(turn, before), _usage(turn, after))]
    if not misses:
        yield from _never_cached(turn)
        return
    before, after = misses[0]
    usage = _usage(turn, after)
    text = f"The prompt cache stopped hitting at {turn.call_name(after)}: it served {usage.cache_read:,} of "
    text += f"{usage.prompt:,} prompt tokens, where {cached_tokens(_usage(turn, before)):,} had been cached"
    if extra := _price_of_miss(turn, before, after):
        text += f", at an extra cost of about {money(extra)}"
    text += f". {_why_missed(turn, before, after)}"
    if len(misses) > 1:
        text += f" It stopped {times(len(misses))} in all."
    yield finding("cache_miss", text, [call for _, call in misses])


def _never_cached(turn: Evidence) -> Iterator[Finding]:
    """Comparing requests is slow, and a prompt that keeps changing does so from the start."""
    for before, after in islice(_successive(turn, across_turns=True), _PAIRS_COMPARED):
        if (tokens := reusable_tokens(before, after)) and spoils_cache(miss_cause(before, after, turn.field), after):
            text = f"No prompt cache could serve {turn.call_name(after)} the {tokens:,} tokens that it sent again."
            yield finding("cache_miss", f"{text} {_why_missed(turn, before, after)}", [after])
            return


def growth(turn: Evidence) -> Iterator[Finding]:
    steps = [(_usage(turn, b).prompt - _usage(turn, a).total, a, b) for a, b in _successive(turn, across_turns=False)]
    if not steps:
        return
    grown, before, after = max(steps, key=lambda step: step[0])
    tools = [
        span
        for span in turn.of(Kind.TOOL)
        if span.parent_id == after.parent_id and before.start_ns < (span.end_ns or 0) <= after.start_ns
    ]
    if grown >= GROWTH_TOKENS and tools:
        names = listed(list(dict.fromkeys(map(tool_name, tools))))
        text = f"The prompt grew by {grown:,} tokens at {turn.call_name(after)}, after {names} ran."
        yield finding("prompt_growth", f"{text} Later calls send them again, until Hermes compresses.", [after, *tools])


def full_context(turn: Evidence) -> Iterator[Finding]:
    def share(call: Span) -> float:
        return _usage(turn, call).prompt / call.count(attr.CONTEXT_LENGTH)

    known = [call for call in turn.calls if call.span_id in turn.usages and call.count(attr.CONTEXT_LENGTH) > 0]
    if known and share(call := max(known, key=share)) >= CONTEXT_SHARE:
        text = f"The context was {share(call):.0%} full at {turn.call_name(call)}: "
        yield finding(
            "context", f"{text}{_usage(turn, call).prompt:,} of {call.count(attr.CONTEXT_LENGTH):,} tokens.", [call]
        )


def compressions(turn: Evidence) -> Iterator[Finding]:
    summaries = [span for span in turn.of(Kind.MODEL) if span.text(attr.SIDE_TASK) == "compression"]
    shrunk = [
        (before, after)
        for before, after in _successive(turn, across_turns=False)
        if 0 < after.count(attr.MESSAGE_COUNT) < before.count(attr.MESSAGE_COUNT)
    ]
    if shrunk:
        before, after = shrunk[0]
        text = f"Hermes compressed the history before {turn.call_name(after)}, from "
        text += f"{before.count(attr.MESSAGE_COUNT)} messages to {after.count(attr.MESSAGE_COUNT)}"
        text += f", and {times(len(shrunk))} in all." if len(shrunk) > 1 else "."
        yield finding("compression", text, [*(call for _, call in shrunk), *summaries])
    elif summaries:
        yield finding("compression", "Hermes compressed the history.", summaries)


def _successive(turn: Evidence, *, across_turns: bool) -> Iterator[tuple[Span, Span]]:
    """Each answered call with the one that the same agent made before it."""
    for agent, calls in turn.calls_by_agent.items():
        earlier = [turn.previous] if across_turns and turn.previous and agent == calls[0].root_id else []
        answered = [call for call in calls if call.span_id in turn.usages]
        yield from pairwise([*(call for call in earlier if call.usage), *answered])


def _usage(turn: Evidence, call: Span) -> Usage:
    return turn.usages.get(call.span_id) or call.usage or Usage()


def _price_of_miss(turn: Evidence, before: Span, after: Span) -> float | None:
    read, saved = _usage(turn, before).cache_read, before.number(attr.CACHE_SAVINGS)
    if not read or not saved or model_name(before) != model_name(after):
        return None
    return lost_tokens(_usage(turn, before), _usage(turn, after)) * saved / read


def _why_missed(turn: Evidence, before: Span, after: Span) -> str:
    match miss_cause(before, after, turn.field):
        case MissCause.MODEL:
            return f"The model changed from {model_name(before)} to {model_name(after)}."
        case MissCause.TOOLS:
            return f"The tools changed: {tool_change(turn.field(before, 'tools'), turn.field(after, 'tools'))}."
        case MissCause.SYSTEM_PROMPT | MissCause.HISTORY:
            old, new = turn.field(before, "messages"), turn.field(after, "messages")
            same = common_prefix(old, new)
            return _message_change(turn, same + 1, old[same], new[same])
        case MissCause.EXPIRY:
            gap = duration(seconds_between(before, after))
            return f"{gap} had passed since the call before, so the cache had probably expired."
        case MissCause.PROVIDER:
            return "No earlier message differs as recorded, so the cause is probably the provider's."
    return "The requests were not captured, so what changed is unknown."


def tool_change(old: Sequence[Json], new: Sequence[Json]) -> str:
    def by_name(tools: Sequence[Json]) -> dict[str, Json]:
        return {tool["function"]["name"]: tool for tool in tools if isinstance(tool, dict) and "function" in tool}

    was, now = by_name(old), by_name(new)
    changes = [f"{name} was added" for name in now if name not in was]
    changes += [f"{name} was removed" for name in was if name not in now]
    changes += [f"{name} was redefined" for name in now if name in was and now[name] != was[name]]
    return listed([*changes[:3], *([f"{len(changes) - 3} more"] if changes[3:] else [])]) or "they are in another order"


def _message_change(turn: Evidence, position: int, old: Message, new: Message) -> str:
    was, now = old["content"] or "", new["content"] or ""
    if was == now:
        was, now = json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
    start = max(0, common_prefix(was, now) - 20)
    lead = "…" if start else ""
    change = turn.quote(lead + was[start:], " from “{}”", 60) + turn.quote(lead + now[start:], " to “{}”", 60)
    return f"Message {position}, {ROLES.get(old['role'], 'a message')}, changed{change}."
