"""Finds an agent that repeats itself: the same call with the same result, and nothing new in between."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from hermes_observability.reports.flags.work import ToolStep

LOOP_CALLS = 4
_POLLS = 10  # an agent that waits between its calls is polling, up to this many
# Times, lengths of time and ids differ even where nothing has happened. Other numbers may tell of progress.
_INCIDENTAL = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d|\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?|\b\d{10,}(?:\.\d+)?|\b(?=[a-f-]*\d)[\da-f-]{8,}\b|0x[\da-f]+"
    r"|\b\d+(?:\.\d+)? ?(?:[mµn]?s|sec|seconds?|m|min|minutes?)(?![a-z])"
    r"|(?:pid|attempt|try|retry|time|duration|elapsed|seconds|request.?id|trace.?id|session.?id)\w*+\W{1,5}[\w.-]+",
    re.I,
)


def longest_loop(steps: Sequence[ToolStep], *, current: bool = False) -> list[ToolStep]:
    """The repeated calls, or none. With `current`, only of a loop that nothing new has followed."""
    by_agent: defaultdict[str | None, list[ToolStep]] = defaultdict(list)
    for step in steps:
        if step.action.call is not None:
            by_agent[step.span.parent_id].append(step)
    return max((_loop(own, current) for own in by_agent.values()), key=len, default=[])


def _loop(steps: Sequence[ToolStep], current: bool) -> list[ToolStep]:
    counts = Counter(step.action.call for step in steps)
    if max(counts.values()) < LOOP_CALLS:
        return []
    results: dict[int | None, str] = {}  # the latest of each call
    seen: set[tuple[int | None, str]] = set()
    stretches: list[list[ToolStep]] = [[]]  # each begins with something new
    outcomes: dict[str, str] = {}
    for step in steps:
        call = step.action.call
        if not (step.action.same_again and call in results):
            results[call] = _essence(step) if counts[call] > 1 else ""
        outcomes[step.span.id] = results[call]
        if (call, results[call]) not in seen and not _only_sleeps(step):
            stretches.append([])
        seen.add((call, results[call]))
        stretches[-1].append(step)
    found: list[ToolStep] = []
    for stretch in stretches[-1:] if current else stretches:
        repeated = Counter(step.action.call for step in stretch if not _only_sleeps(step))
        for call, count in repeated.items():
            if count < LOOP_CALLS - 1:
                continue
            last = next(step for step in reversed(stretch) if step.action.call == call)
            if outcomes[last.span.id] != results[call]:
                continue  # what it waited for came about
            same = [step for step in steps if step.action.call == call and outcomes[step.span.id] == results[call]]
            # In a cycle of several calls, the first round lies before the stretch.
            alike = same[max(0, same.index(last) - count) : same.index(last) + 1]
            polls = any(map(_waits, stretch))
            if len(alike) >= (_POLLS if polls else LOOP_CALLS) and not (current and last.action.role == "wait"):
                found = max(found, alike, key=len)
    return found


def _essence(step: ToolStep) -> str:
    result = _INCIDENTAL.sub("", step.action.result)
    return re.sub(r"\d+", "", result) if step.failed else result


def _only_sleeps(step: ToolStep) -> bool:
    return "sleep" in step.action.command and all(part.program in ("sleep", "echo") for part in step.parts)


def _waits(step: ToolStep) -> bool:
    return step.action.role == "wait" or bool(re.search(r"\bsleep\b", step.action.command + step.action.text))
