"""What Hermes loads. It imports little and starts nothing: most Hermes commands never run an agent."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hermes_observability import chat
from hermes_observability._util.guard import guarded
from hermes_observability.agent import hooks as callbacks
from hermes_observability.agent.live import BudgetGuard, Live
from hermes_observability.agent.trace_context import TraceContext
from hermes_observability.cli import main as cli
from hermes_observability.config import installed_files
from hermes_observability.hermes import hooks, stream_drops
from hermes_observability.hermes.home import current_home
from hermes_observability.hermes.loading import hermes_version, is_isolated, may_chat, propagated, raw_settings
from hermes_observability.hermes.log_notices import LogNotices

# One for the process, however often Hermes calls `register`: it loads plugins again, and once for each profile.
_live = Live()
_log_notices = LogNotices()


def register(ctx: Any) -> None:
    known, settings = hooks.known_hooks(), raw_settings()
    isolated = is_isolated()  # then middleware is given no call that it could pass on
    by_hook = isolated or str(settings.get("requests")).strip().lower() == "hook"
    in_call_path = hasattr(ctx, "register_middleware") and not by_hook
    wanted = [*hooks.HOOKS, *(() if in_call_path else [hooks.REQUEST_HOOK])]
    registered = [hook for hook in (*wanted, *hooks.SIDE_CALL_HOOKS, *hooks.NEWER_HOOKS) if hook in known]
    context = TraceContext(propagated(settings.get("propagate")))
    accept = context.watching(callbacks.with_extras(ctx, _live.accept_in_isolation if isolated else _live.accept))
    for hook in registered:
        ctx.register_hook(hook, callbacks.callback(hook, accept))
    if in_call_path:
        ctx.register_middleware(hooks.MIDDLEWARE, context.around_model(callbacks.middleware(_live.accept)))
        observe_tool = callbacks.tool_middleware(_live.accept)
        ctx.register_middleware(hooks.TOOL_MIDDLEWARE, context.around_tool(observe_tool, _live.accept))
    stream_drops.watch()
    _log_notices.watch(_live.accept, side_calls="post_auxiliary_call" not in known)
    _live.settings, _live.make_guard = settings, _budget_guard if in_call_path else None
    _live.details = {
        "hermes_version": hermes_version(),
        "hooks": registered,
        "missing_hooks": [hook for hook in wanted if hook not in known],
        "requests": "middleware" if in_call_path else "hook",
    }
    with guarded("registering its commands"):
        if not isolated:  # Hermes would skip it, with a warning at every start
            ctx.register_cli_command("trace", cli.SUMMARY, cli.configure, _run_command, description=cli.SUMMARY)
        chat.register(ctx, _live, command=may_chat())
    with guarded("refreshing its installed files"):
        installed_files.refresh(current_home())


def watch_report(home: Path, job: str = "watch") -> str:
    """What a cron job of ours prints: `watch`, or the `daily` or `weekly` digest. Its installed script calls this."""
    if job == "watch":
        from hermes_observability.health.watch.report import report

        return report(home)
    from hermes_observability.chat.digest import digest

    return digest(home, job).text()


def dashboard_router() -> object:
    """The FastAPI router of the tab in `hermes dashboard`. The tab's installed file calls this."""
    from hermes_observability.viewer.server import routes

    return routes(current_home(), "tab", all_profiles=True)


def _budget_guard(home: Path, shared: Mapping[str, object]) -> BudgetGuard:
    from hermes_observability.budget.guard import Guard

    return Guard(home, shared, side_calls_hooked="post_auxiliary_call" in _live.details["hooks"])


def _run_command(args: Any) -> None:
    raise SystemExit(cli.run(args))  # Hermes ignores what a command returns
