"""Turns that Hermes hands to `codex app-server`.

Such a turn fires no hook after its start. When it ends, Hermes writes its messages to state.db, all at once and
without tokens, and they become the events that the hooks would have given.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hermes_observability.hermes.databases import query
from hermes_observability.hermes.home import dig
from hermes_observability.model import events
from hermes_observability.model.events import Event, Response, Route, Source
from hermes_observability.model.spans import Outcome

API_MODE = "codex_app_server"

_MESSAGES = """SELECT role, content, tool_calls, tool_call_id, timestamp FROM messages
  WHERE session_id = ? AND role IN ('assistant', 'tool') AND timestamp BETWEEN ? AND ? ORDER BY id"""
_EXIT_CODE = re.compile(r'(?:\[exit |\{"exit_code": )(-?\d{1,9})\b')
_NOTE = "[codex "  # how Hermes begins a message that stands for a plan or the like


def codex_route(config: object, model: str) -> Route | None:
    """The route of a turn, if Hermes's config hands turns to Codex."""
    modes = dig(config, "model", "openai_runtime"), dig(config, "model", "api_mode")
    if API_MODE not in (str(mode).strip().lower() for mode in modes):
        return None
    return Route(model, str(dig(config, "model", "provider") or ""), api_mode=API_MODE)


def codex_events(home: Path, start: Source, route: Route, until_ns: int) -> list[Event]:
    """The rest of the turn that began at `start`. Empty unless it has answered."""
    rows = query(home, _MESSAGES, [start.session, start.at / 1e9, until_ns / 1e9])
    if not rows:
        return []
    role, answer, tool_calls, _, ended = rows[-1]
    if role != "assistant" or tool_calls or not answer or answer.startswith(_NOTE):
        return []
    source = replace(start, at=int(ended * 1e9))
    asked = {call["id"]: call["function"] for row in rows for call in json.loads(row[2] or "[]")}
    tools = [_tool(source, row[3], asked[row[3]], row[1]) for row in rows if row[3] in asked]
    return [
        events.ReplyAccepted(source, API_MODE, route, Response({"content": answer}), (source.at - start.at) / 1e9),
        *tools,
        events.Answered(source, answer, Outcome.OK, "completed"),
        events.TurnEnded(source, completed=True, interrupted=False),
    ]


def _tool(source: Source, call_id: str, function: Mapping[str, str], result: str | None) -> Event:
    code = int(match[1]) if (match := _EXIT_CODE.match(result or "")) else None
    outcome, error_type = (Outcome.ERROR, "nonzero_exit") if code else (Outcome.OK, "")
    call = call_id, function["name"], json.loads(function["arguments"])
    return events.ToolEnded(source, API_MODE, *call, result, 0, outcome, error_type, exit_code=code)
