"""`/trace`, the skill and the agent's tool. Hermes imports this at its start, so the rest is imported at first use."""

from __future__ import annotations

from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

TOOL = "own_traces"
TOOLSET = "observability"
SKILL = "traces"

_SCHEMA = {
    "name": TOOL,
    "description": (
        "Read the traces of this session: its turns, what they cost, and why one was slow, costly or failed. "
        "It changes nothing, and shows no other conversation."
    ),
    "parameters": {
        "type": "object",
        "properties": {
            "action": {
                "type": "string",
                "enum": ["list", "explain", "steps", "costs", "context", "errors", "diff"],
                "description": (
                    "list: recent turns. explain: findings for a turn. steps: its calls. costs: by model. context: "
                    "where prompt tokens went, and what would save some. errors: failures by kind. diff: how a turn "
                    "differs from an earlier one."
                ),
            },
            "turn": {
                "type": "string",
                "description": "An id from list. By default the last turn that has ended; for context, the session.",
            },
            "other": {"type": "string", "description": "For diff: the earlier turn. By default, the one before."},
        },
        "required": ["action"],
    },
}
_YES = ("true", "yes", "on", "y", "t", "1")  # as the settings read a flag


class LivePlugin(Protocol):
    """What the plugin knows of this process."""

    def flush(self, timeout: float) -> object: ...
    def ship_now(self) -> object: ...
    def local_session(self) -> str | None: ...
    def setting(self, name: str) -> object: ...


class Chat:
    """The handlers of `/trace` and of the agent's tool.

    Hermes does not tell a slash command who typed it, so the message is noted as the gateway takes it in.
    """

    def __init__(self, live: LivePlugin) -> None:
        self._live, self._on_gateway = live, False
        self._message: ContextVar[tuple[object, object, object] | None] = ContextVar("trace_message", default=None)

    def note_message(self, event: object = None, gateway: object = None, **_: object) -> None:
        """Runs on the gateway's event loop, for every message."""
        self._on_gateway = True
        self._message.set((_task(), gateway, getattr(event, "source", None)))

    async def command(self, text: str = "") -> str:
        import asyncio

        noted = self._message.get()
        # A task inherits the variables of the one that made it, which may have been handling someone else's message.
        message = noted[1:] if noted and noted[0] is _task() else (None, None)
        self._message.set(None)
        return await asyncio.to_thread(self._answer, text, message if self._on_gateway else None)

    def tool(self, arguments: object, session_id: str | None = None, task_id: str | None = None, **_: object) -> str:
        from hermes_observability.chat.tool import answer

        # Hermes 0.16 names only the task, which in the REPL and on a gateway is the session.
        return answer(arguments, session_id or task_id, self._live)

    def _answer(self, text: str, message: tuple[object, object] | None) -> str:
        from hermes_observability.chat.slash import answer

        return answer(text, message, self._live)


def register(ctx: Any, live: LivePlugin, *, command: bool = True) -> None:
    chat = Chat(live)
    if command and hasattr(ctx, "register_command"):
        ctx.register_hook("pre_gateway_dispatch", chat.note_message)
        description = "Show the last turn's trace, this conversation's cost or the cron jobs, or score the turn"
        ctx.register_command("trace", chat.command, description=description, args_hint="[cost|jobs|good|bad] [comment]")
    if hasattr(ctx, "register_skill"):
        description = "Find out what Hermes's turns cost, and why one was slow or failed"
        ctx.register_skill(SKILL, Path(__file__).with_name("SKILL.md"), description=description)
    if str(live.setting("agent_tool")).strip().lower() in _YES:
        ctx.register_tool(name=TOOL, toolset=TOOLSET, schema=_SCHEMA, handler=chat.tool)


def _task() -> object:
    """The running task. Outside one, a value that equals no other."""
    import asyncio

    try:
        return asyncio.current_task() or object()
    except RuntimeError:
        return object()
