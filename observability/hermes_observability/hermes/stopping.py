"""Ending a turn in the model's place, which only a budget with `stop: true` does."""

from __future__ import annotations

import os
from collections.abc import Mapping
from types import SimpleNamespace as Part

from hermes_observability._util.guard import guarded
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.stream_drops import calling_agent

_NO_GOAL = ("cron", "subagent")


def may_stop(settings: Mapping[str, object]) -> bool:
    """Whether the unchecked settings may have `budget.stop` on. Whoever acts on it checks them first."""
    budget = next((value for key, value in settings.items() if str(key).strip().lower() == "budget"), None)
    entries = budget.items() if isinstance(budget, Mapping) else ()
    return any(str(key).strip().lower() == "stop" and value for key, value in entries)


def is_agents_shell() -> bool:
    """Whether an agent's tool has started this process."""
    return bool(os.environ.get("HERMES_SESSION_ID") or os.environ.get("HERMES_SESSION_KEY"))


def answer_in_place(text: str, context: Arguments) -> object:
    """Inside the middleware: what to return, so that Hermes ends the turn with that text."""
    with guarded("showing the budget's answer"):
        _stream(text)
    if context.get("platform") not in _NO_GOAL:
        with guarded("pausing a goal"):
            _pause_goal(str(context.get("session_id") or ""))
    return _reply(text, context)


def _reply(text: str, context: Arguments) -> object:
    common = {"id": "budget", "model": context.get("model"), "usage": None}
    if context.get("api_mode") == "anthropic_messages":
        return Part(**common, role="assistant", stop_reason="end_turn", content=[Part(type="text", text=text)])
    if context.get("api_mode") == "codex_responses":
        content = [Part(type="output_text", text=text)]
        # With an id, Hermes would send the item back as one that the provider had made.
        item = Part(type="message", role="assistant", status="completed", id=None, content=content)
        return Part(**common, status="completed", output_text=text, output=[item])
    message = Part(role="assistant", content=text, tool_calls=None)
    return Part(**common, choices=[Part(index=0, finish_reason="stop", message=message)])


def _stream(text: str) -> None:
    """A client that streams is sent nothing but the stream."""
    if send := getattr(calling_agent(), "_fire_stream_delta", None):
        send(text)


def _pause_goal(session: str) -> None:
    """As `/goal pause` does. Hermes would go on asking its judge about our answer, which costs money too."""
    from hermes_cli.goals import GoalManager
    from hermes_cli.plugins import get_plugin_manager

    repl = getattr(get_plugin_manager(), "_cli_ref", None)  # it keeps its goal in memory
    goal = repl._get_goal_manager() if repl is not None and repl.session_id == session else GoalManager(session)
    if goal is not None and goal.is_active():
        goal.pause("stopped by the budget")
