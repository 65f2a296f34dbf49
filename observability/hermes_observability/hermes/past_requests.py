"""What can be known of requests that were not recorded: their system prompt, and the tools that are sent today."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from pathlib import Path

from hermes_observability._util.guard import log
from hermes_observability.hermes.databases import query
from hermes_observability.hermes.home import config_source
from hermes_observability.hermes.inspection import Unanswered, run_python
from hermes_observability.model.spans import Json

# In a process of its own, because Hermes binds its tools and plugins to one home when it imports them.
_ASK = """
import json, sys
from hermes_cli.config import load_config
from hermes_cli.tools_config import _get_platform_tools
from model_tools import get_tool_definitions
config = load_config()
never = {"cron": {"cronjob", "messaging", "clarify"}}  # the scheduler takes these from every job
lists = {name: sorted(set(_get_platform_tools(config, name)) - never.get(name, set())) for name in sys.argv[1:]}
print("\\n" + json.dumps({name: get_tool_definitions(toolsets, quiet_mode=True) for name, toolsets in lists.items()}))
"""
_SYSTEM_PROMPTS = (
    "SELECT system_prompt FROM sessions WHERE id = ? AND system_prompt IS NOT NULL",
    "SELECT prompt FROM sessions JOIN system_prompts ON hash = system_prompt_hash WHERE id = ?",  # in newer Hermes
)


def system_prompt(home: Path, session: str) -> str:
    """As Hermes last stored it for a session. It is not masked, so it may be measured but never shown or kept."""
    return next((str(rows[0][0]) for select in _SYSTEM_PROMPTS if (rows := query(home, select, [session]))), "")


def offered_tools(home: Path, platforms: tuple[str, ...]) -> dict[str, list[Json]]:
    """By platform, without the tools of MCP servers, which are not started. Empty if Hermes cannot tell.

    The first call for a config.yaml takes about as long as Hermes needs to start.
    """
    try:
        return _ask(home, platforms, config_source(home))
    except (Unanswered, ValueError, IndexError) as error:
        log.debug("Hermes did not list its tools: %r", error)
        return {}


@lru_cache(maxsize=8)
def _ask(home: Path, platforms: tuple[str, ...], _config: bytes) -> dict[str, list[Json]]:
    # As in a chat or a gateway: only there does Hermes offer `cronjob`, its largest definition.
    env = {**os.environ, "HERMES_DISABLE_LAZY_INSTALLS": "1", "HERMES_INTERACTIVE": "1"}
    done = run_python(home, env, "-c", _ASK, *platforms)
    return dict(json.loads(done.stdout.splitlines()[-1]))
