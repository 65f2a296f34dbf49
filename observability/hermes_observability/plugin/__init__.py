"""What Hermes loads. It imports little and starts no thread: most Hermes commands never run an agent."""

from __future__ import annotations

from typing import Any

from hermes_observability import chat
from hermes_observability._util.guard import guarded
from hermes_observability.cli import main as cli
from hermes_observability.host import hooks
from hermes_observability.host.loading import hermes_version, may_chat, raw_settings
from hermes_observability.plugin.live import Live

# One for the process, however often Hermes calls `register`: it loads plugins again, and once for each profile.
_live = Live()


def register(ctx: Any) -> None:
    known, settings = hooks.known_hooks(), raw_settings()
    in_call_path = hasattr(ctx, "register_middleware") and str(settings.get("requests")).strip().lower() != "hook"
    wanted = [*hooks.HOOKS, *(() if in_call_path else [hooks.REQUEST_HOOK])]
    registered = [hook for hook in (*wanted, *hooks.SIDE_CALL_HOOKS) if hook in known]
    for hook in registered:
        ctx.register_hook(hook, hooks.callback(hook, _live.accept))
    if in_call_path:
        ctx.register_middleware(hooks.MIDDLEWARE, hooks.middleware(_live.accept))
    _live.settings = settings
    _live.details = {
        "hermes_version": hermes_version(),
        "hooks": registered,
        "missing_hooks": [hook for hook in wanted if hook not in known],
        "requests": "middleware" if in_call_path else "hook",
    }
    with guarded("registering its commands"):
        ctx.register_cli_command("trace", cli.SUMMARY, cli.configure, _run_command, description=cli.SUMMARY)
        chat.register(ctx, _live, command=may_chat())


def _run_command(args: Any) -> None:
    raise SystemExit(cli.run(args))  # Hermes ignores what a command returns
