"""The answers of the agent's tool. It only reads, and only the session that calls it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict

from hermes_observability._util.guard import guarded
from hermes_observability._util.terminal import one_line
from hermes_observability.api import JournalError, JournalReader, Turn
from hermes_observability.chat import LivePlugin, reports
from hermes_observability.chat.conversation import FLUSH_SECONDS, Conversation, current_profile, of_tool_call
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span
from hermes_observability.model.spend import spend_of

# What it returns goes into every later prompt.
LISTED_TURNS = 20
LISTED_STEPS = 60

UNKNOWN_ASKER = "It is not known for certain which conversation is asking, so nothing is shown."


class _Refused(Exception):
    """A call that gets no answer. Its text is for the model."""


def answer(arguments: object, hermes_session: str | None, live: LivePlugin) -> str:
    with guarded("answering the agent's tool"):
        try:
            result = _read(arguments if isinstance(arguments, Mapping) else {}, hermes_session, live)
        except _Refused as error:
            result = {"error": str(error)}
        except JournalError as error:
            result = {"error": f"The journal cannot be read ({error.reason}). `hermes trace doctor` says more."}
        return json.dumps(result, ensure_ascii=False)
    return json.dumps({"error": "The tool failed. Hermes's log has the cause."})


def _read(arguments: Mapping[str, object], hermes_session: str | None, live: LivePlugin) -> dict[str, object]:
    profile = current_profile()
    if not profile.settings.agent_tool:  # a gateway's other profiles get the tools of its first
        raise _Refused("The setting `agent_tool` is off in this profile.")
    live.flush(FLUSH_SECONDS)
    with JournalReader(profile.home, catch_up=False) as journal:
        if (conversation := of_tool_call(profile, journal, hermes_session)) is None:
            raise _Refused(UNKNOWN_ASKER)
        return _act(journal, conversation, arguments)


def _act(journal: JournalReader, conversation: Conversation, arguments: Mapping[str, object]) -> dict[str, object]:
    action, typed = arguments.get("action"), str(arguments.get("turn") or "last")
    if action == "context" and not arguments.get("turn"):
        return reports.context(journal.context(**conversation.filters))
    if action == "errors":
        return reports.errors(journal.errors(**conversation.filters), conversation.profile)
    if action == "list":
        return {"turns": list(map(_turn, conversation.turns(journal)[:LISTED_TURNS]))}
    if action == "costs":
        report = journal.costs("model", **conversation.filters)
        return {"total": report.total.figures(), "rows": [{"model": key, **s.figures()} for key, s in report.rows]}
    if action not in ("explain", "steps", "context", "diff"):
        raise _Refused("`action` must be list, explain, steps, costs, context, errors or diff.")
    turns = conversation.turns(journal)
    turn = _find(turns, typed)
    if action == "context":
        return reports.context(journal.context(turn.id))
    if action == "diff":
        earlier = [each for each in turns if each.start_ns < turn.start_ns]
        if not (other := arguments.get("other")) and not earlier:
            raise _Refused("This session has no turn before that one.")
        before = _find(turns, str(other)) if other else earlier[0]
        return reports.diff(journal.diff(before.id, turn.id))
    if action == "explain":
        found = journal.explain(turn.id)
        findings = [asdict(finding) | {"span_ids": finding.span_ids[:5]} for finding in found.findings[:20]]
        return {**_turn(turn), "summary": found.summary, "findings": findings}
    spans = [span for span in journal.trace(turn.id, content=False).spans if span.span_id != turn.root_id]
    steps = [_step(span, turn) for span in spans[-LISTED_STEPS:]]
    return {**_turn(turn), "earlier_steps_left_out": len(spans) - len(steps), "steps": steps}


def _find(turns: list[Turn], typed: str) -> Turn:
    if (typed := typed.strip().lower()) == "last":
        return next((turn for turn in turns if turn.end_ns is not None), turns[0])
    found = [turn for turn in turns if turn.root_id.startswith(typed)]
    if len(found) != 1:
        raise _Refused("That is not the id of one of this session's recent turns. The action `list` gives them.")
    return found[0]


def _turn(turn: Turn) -> dict[str, object]:
    return {
        "id": turn.root_id,
        "prompt": turn.prompt and one_line(turn.prompt, 100),
        "outcome": turn.state,
        "seconds": turn.seconds and round(turn.seconds, 2),
        "tokens": turn.tokens,
        "cost_usd": turn.cost_usd and round(turn.cost_usd, 6),
        "unpriced_calls": turn.unpriced_calls,
        **({"included_calls": turn.included_calls} if turn.included_calls else {}),
        **({"flags": turn.flags} if turn.flags else {}),
        **({"score": turn.score} if turn.score else {}),
    }


def _step(span: Span, turn: Turn) -> dict[str, object]:
    spend = spend_of([span])
    step = {
        "id": span.span_id,
        "parent": None if span.parent_id == turn.root_id else span.parent_id,
        "name": span.name,
        "side_task": span.text(attr.SIDE_TASK),
        "at": round((span.start_ns - turn.start_ns) / 1e9, 2),
        "seconds": span.seconds and round(span.seconds, 2),
        "outcome": span.outcome or "running",
        "error": span.text(attr.ERROR_TYPE),
        "tokens": span.usage and span.usage.total,
        "cost_usd": spend.cost_usd if spend.calls else None,
    }
    return {name: value for name, value in step.items() if value is not None}
