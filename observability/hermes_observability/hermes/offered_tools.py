"""The tools that Hermes offers today, which stand in for those of requests that were not recorded."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from hermes_observability._util.file_permissions import open_fitted
from hermes_observability._util.guard import log
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.inspection import run_python
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import Json

# In a process of its own, because Hermes binds its tools and plugins to one home when it imports them.
_ASK = """
import gc, json, os, sys
gc.disable()  # the work is nearly all imports, which make no garbage
from hermes_cli.config import load_config
from hermes_cli.tools_config import _get_platform_tools
from model_tools import get_tool_definitions
config = load_config()
never = {"cron": {"cronjob", "messaging", "clarify"}}  # the scheduler takes these from every job
lists = {name: sorted(set(_get_platform_tools(config, name)) - never.get(name, set())) for name in sys.argv[1:]}
tools = {name: get_tool_definitions(toolsets, quiet_mode=True) for name, toolsets in lists.items()}
print("\\n" + json.dumps(tools), flush=True)
os._exit(0)  # an orderly end would take a tenth of the time again
"""
_KEPT_SECONDS = 86_400  # a tool also comes and goes with the programs that are installed


def offered_tools(home: Path, platforms: Collection[str], kept_in: Path) -> dict[str, list[Json]]:
    """By platform, without the tools of MCP servers, which are not started. Empty if Hermes cannot tell.

    Asking takes as long as Hermes needs to start, so the answer is kept in a file until the setup changes.
    """
    setup = _setup_digest(home)
    known: dict[str, list[Json]] = {}
    with suppress(OSError, ValueError, KeyError):
        if time.time() - kept_in.stat().st_mtime < _KEPT_SECONDS:
            known = json.loads(kept_in.read_bytes())[setup]
    if known.keys() >= set(platforms):
        return known
    # As in a chat or a gateway: only there does Hermes offer `cronjob`, its largest definition.
    env = {**os.environ, "HERMES_DISABLE_LAZY_INSTALLS": "1", "HERMES_INTERACTIVE": "1"}
    try:
        known = json.loads(run_python(home, env, "-c", _ASK, *{*known, *platforms}).stdout.splitlines()[-1])
    except (Unanswered, ValueError, IndexError) as error:
        log.debug("Hermes did not list its tools: %r", error)
        return {}
    with suppress(OSError), open(kept_in, "w", encoding="utf-8", opener=open_fitted) as file:
        json.dump({setup: known}, file)
    return dict(known)


def _setup_digest(home: Path) -> str:
    """It changes with the settings, the keys, the plugins and Hermes itself."""
    hermes = find_spec("toolsets")
    paths = [home / "config.yaml", home / ".env", home / "plugins", Path(hermes and hermes.origin or home)]
    return span_id(*((str(path), path.stat().st_mtime_ns) for path in paths if path.exists()))
