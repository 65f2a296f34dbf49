"""Divides Hermes's stored messages into turns.

Compression and /branch store earlier messages a second time, and nothing marks those as copies.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, pairwise

from hermes_observability.hermes.history import (
    NOTES,
    NUDGES,
    OUT_OF_CALLS,
    SUMMARIES,
    UNREADABLE,
    StoredMessage,
    StoredSession,
)
from hermes_observability.importing.outline import AgentRun, ImportedCall, ToolUse
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import SHORTEST_IMPORTED_NS, ToolCall

_ONE_WRITE = 5e-6  # seconds; Hermes stamps the rows of one write a microsecond apart
_NUDGE_SECONDS = 5
_DOUBLE_SECONDS = 15  # between two writers storing one prompt; someone who sends it again takes longer
_TOOLS_CHARS = 30_000  # about the size of the default tools' definitions, which state.db lacks


def read_runs(
    messages: Iterable[StoredMessage], sessions: Mapping[str, StoredSession], inherited: Iterable[StoredMessage] = ()
) -> list[AgentRun]:
    """The turns in a line of sessions. `inherited` are the messages of the session that it branched from."""
    runs = _divided(messages, sessions, inherited)
    repeats: Counter[str] = Counter()
    for run in runs:
        run.repeat = repeats[run.digest] = repeats[run.digest] + 1
    runs = [run for run in _without_doubles(runs) if not run.damaged]
    for run in runs:
        if not run.timed or _stored_at_once(run):
            _forget_times(run)
    return runs


def _divided(
    messages: Iterable[StoredMessage], sessions: Mapping[str, StoredSession], inherited: Iterable[StoredMessage]
) -> list[AgentRun]:
    runs, history_chars, was_copy, after_gap = list[AgentRun](), 0, False, False
    for message, is_copy in _marking_copies(messages, inherited):
        if message is UNREADABLE:
            after_gap = True
            if runs and runs[-1].answer is None:
                runs[-1].damaged = True
            continue
        if is_copy and not was_copy:
            history_chars = 0  # the copies replace all that came before
        if not is_copy:
            session = sessions[message.session]
            _add(runs, session, message, _TOOLS_CHARS + session.system_chars + history_chars)
            if after_gap and runs and runs[-1].prompt is None:
                runs[-1].damaged = True
        history_chars, was_copy = history_chars + _chars(message), is_copy
    return runs


def _without_doubles(runs: list[AgentRun]) -> list[AgentRun]:
    """Some gateways store a prompt that the agent stores too, before its turn or after it."""
    doubles = set[AgentRun]()
    for first, second in pairwise(runs):
        if first.digest == second.digest and first not in doubles and _one_prompt(first, second):
            doubles.add(second if first.calls else first)
    return [run for run in runs if run not in doubles]


def _one_prompt(first: AgentRun, second: AgentRun) -> bool:
    """Whether two prompts in a row, with the same words, are one message."""
    soon = second.start - first.end < _DOUBLE_SECONDS
    if first.platform_id and second.platform_id:
        return first.platform_id == second.platform_id and not (first.calls and second.calls)
    if first.calls:
        return soon and bool(second.platform_id) and not second.calls
    return soon or (bool(first.platform_id) and _stored_at_once(second))


def _stored_at_once(run: AgentRun) -> bool:
    """Older Hermes stored all of a turn at its end, and any Hermes does when it rewrites a transcript."""
    steps = sum(1 + len(call.tools) for call in run.calls)
    return run.end - run.start < steps * SHORTEST_IMPORTED_NS / 1e9


def _forget_times(run: AgentRun) -> None:
    """Only its end is known. Its steps get no length, which reads as unknown, and keep their order."""
    run.start = at = run.end
    for call in run.calls:
        call.start = call.end = at = at + _ONE_WRITE
        for tool in call.tools:
            tool.start = tool.end = at = at + _ONE_WRITE


def _add(runs: list[AgentRun], session: StoredSession, message: StoredMessage, prompt_chars: int) -> None:
    run, role = runs[-1] if runs else None, message.body["role"]
    at = message.at or max(session.start, run.end if run else 0)
    if role == "user" and message.text.startswith(NOTES):
        return
    is_nudge = role == "user" and message.text.startswith(NUDGES)
    if is_nudge and run and (run.answer is None or at - run.end < _NUDGE_SECONDS):
        run.answer, run.out_of_calls = None, message.text.startswith(OUT_OF_CALLS)
    elif role == "user" and not message.overheard:
        runs.append(run := AgentRun(session, _digest(message.text), message.id, at, at, timed=message.at is not None))
        run.sender, run.platform_id = message.sender, message.platform_id
    elif role == "tool" and run and run.calls:
        waiting = [tool for tool in run.calls[-1].tools if tool.result is None]
        if tool := next((tool for tool in waiting if tool.id in ("", message.body.get("tool_call_id"))), None):
            tool.result = message.id
            tool.end = run.end = max(run.end, at)
    elif role == "assistant":
        if run is None or run.answer is not None:
            if not message.finish_reason:
                return  # put into the chat from elsewhere, such as a cron job's report
            runs.append(run := AgentRun(session, _digest(message.text), None, at, at))
        end = max(run.end, at)
        asked = message.body.get("tool_calls", [])
        tools = [ToolUse(call["id"], call["function"]["name"], end, end, _goals(call)) for call in asked]
        sizes = prompt_chars, _chars(message) + len(message.body.get("reasoning", ""))
        run.calls.append(ImportedCall(session.id, message.id, run.end, end, bool(message.finish_reason), *sizes, tools))
        run.end, run.answer = end, None if tools else message.id
        run.timed &= message.at is not None


def _marking_copies(
    messages: Iterable[StoredMessage], inherited: Iterable[StoredMessage]
) -> Iterator[tuple[StoredMessage, bool]]:
    """A message that was seen before is a copy if it kept its time, was written in bulk, or opens a new session.

    Summaries count as copies. Anywhere else, the same words are someone saying them again.
    """
    seen, timed, in_this_write = set(map(_fingerprint, inherited)), set[int](), set[int]()
    session, opening, joined_before = "", False, False
    for message, after in pairwise(chain(messages, [None])):
        assert message is not None
        if message is UNREADABLE:
            yield message, False
            continue
        if message.session != session:
            session, opening = message.session, True
        mark = _fingerprint(message)
        joined = after is not None and 0 < (after.at or 0) - (message.at or 0) < _ONE_WRITE
        is_summary = message.body["role"] != "tool" and message.text.lstrip().startswith(SUMMARIES)
        is_copy = mark in seen and (opening or joined or joined_before or hash((mark, message.at)) in timed)
        is_copy |= is_summary and "tool_calls" not in message.body
        yield message, is_copy
        opening, joined_before = opening and is_copy, joined
        timed.add(hash((mark, message.at)))
        in_this_write.add(mark)
        if not joined:  # where Hermes rewrote a whole transcript, a repeat within it is no copy
            seen |= in_this_write
            in_this_write.clear()


def _fingerprint(message: StoredMessage) -> int:
    """Compression shortens the arguments and results that it copies, but keeps their ids."""
    body = message.body
    ids = [(call["id"], call["function"]["name"]) for call in body.get("tool_calls", [])]
    return hash((body["role"], tuple(ids) or body.get("tool_call_id") or message.text))


def _chars(message: StoredMessage) -> int:
    return len(message.text) + sum(len(call["function"]["arguments"]) for call in message.body.get("tool_calls", []))


def _digest(text: str) -> str:
    return span_id(text.strip()[:2000])


def _goals(call: ToolCall) -> tuple[str, ...]:
    with suppress(ValueError, RecursionError, TypeError, AttributeError):
        if call["function"]["name"] == "delegate_task":
            arguments = json.loads(call["function"]["arguments"])
            return tuple(_digest(task.get("goal", "")) for task in arguments.get("tasks") or [arguments])
    return ()
