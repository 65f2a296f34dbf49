"""What `doctor`, `setup` and `watch` ask of Hermes. Only `load_afresh` and `run_hermes` can cause a write."""

from __future__ import annotations

import json
import re
import sqlite3
import subprocess
import sys
from collections.abc import Mapping, Sequence
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from hermes_observability.hermes.databases import STATE, connect
from hermes_observability.hermes.home import PLUGIN_NAME, Unanswered

_PLUGIN_MODULE = "hermes_observability.plugin"
_PATIENCE = 120  # seconds for a Hermes process to start on a busy machine
_LOAD = f"""
import json, sys
from hermes_cli import plugins
plugins.discover_plugins()
file = getattr(sys.modules.get({_PLUGIN_MODULE!r}), "__file__", None)
print("\\n" + json.dumps([plugins.get_plugin_manager().list_plugins(), file], default=str), file=sys.__stdout__)
"""
_HAS_LEDGER = "SELECT 1 FROM pragma_table_info('session_model_usage') WHERE name = 'task'"
_LEDGER_REPLIES = """SELECT source, max(last_seen) FROM session_model_usage JOIN sessions ON sessions.id = session_id
  WHERE task = '' AND last_seen IS NOT NULL AND source != 'subagent' GROUP BY source"""
# Messages are also stored without a turn: mirrored from cron, with no finish reason, or copied to a new branch.
_STORED_REPLIES = """SELECT source, max(timestamp) FROM (SELECT * FROM messages ORDER BY id DESC LIMIT 2000)
  JOIN sessions ON sessions.id = session_id
  WHERE role = 'assistant' AND finish_reason IS NOT NULL AND api_call_count > 0 AND source != 'subagent'
  GROUP BY source"""


@dataclass(frozen=True, slots=True)
class Loading:
    """What Hermes's plugin manager made of us."""

    loaded: bool
    source: str  # `entrypoint` for pip, `user` for a clone
    folder: Path | None
    hooks: int
    error: str


def hermes_version() -> str | None:
    """None where Hermes is not installed beside us."""
    try:
        import hermes_cli
    except ImportError:
        return None
    return str(getattr(hermes_cli, "__version__", "unknown"))


def offered_hooks() -> frozenset[str] | None:
    try:
        from hermes_cli.plugins import VALID_HOOKS
    except ImportError:
        return None
    return frozenset(VALID_HOOKS)


def clones(home: Path) -> list[Path]:
    """The copies that `hermes plugins install` made."""
    return sorted(path.parents[1] for path in home.glob("plugins/*/observability/hermes_observability"))


def clone_source(clone: Path) -> str:
    """The address that a copy was cloned from, without any password or token in it. `URL` if git does not say."""
    config = ConfigParser(interpolation=None, strict=False)
    with suppress(ConfigError, UnicodeError):
        config.read(clone / ".git" / "config", encoding="utf-8")
    return re.sub(r"^(https?://)[^/]*@", r"\1", config.get('remote "origin"', "url", fallback="URL"))


def installed_by_pip() -> bool:
    """Then every profile has the plugin."""
    return bool(entry_points(group="hermes_agent.plugins", name=PLUGIN_NAME))


def loaded_here() -> Loading | None:
    """Under `hermes trace`, this very process shows what Hermes loads."""
    manager = getattr(sys.modules.get("hermes_cli.plugins"), "get_plugin_manager", None)
    file = getattr(sys.modules.get(_PLUGIN_MODULE), "__file__", None)
    return _loading(manager().list_plugins(), file) if manager and file else None


def load_afresh(home: Path, env: Mapping[str, str]) -> Loading | None:
    """Has a new process load its plugins. None if Hermes finds no copy of ours."""
    done = run_python(home, env, "-c", _LOAD)
    answer = next((line for line in reversed(done.stdout.splitlines()) if line.startswith("[[")), None)
    if answer is None:
        raise Unanswered(f"Hermes's plugin manager ended with exit code {done.returncode}.")
    return _loading(*json.loads(answer))


def run_hermes(home: Path, env: Mapping[str, str], *arguments: str) -> str:
    """What the command printed. Hermes's exit code does not say whether it worked."""
    profile = ("--profile", "default") if (home / "active_profile").exists() else ()
    done = run_python(home, env, "-m", "hermes_cli.main", *profile, *arguments)
    return done.stdout + done.stderr


def last_replies(home: Path) -> dict[str, float]:
    """When a model last answered on each surface (`cli`, `tui`, `telegram` ...), by Hermes's own record."""
    path = (home / STATE).absolute()
    if not path.exists():
        return {}
    try:
        with closing(connect(path, 2, leave_no_file=True)) as connection:
            query = _LEDGER_REPLIES if connection.execute(_HAS_LEDGER).fetchall() else _STORED_REPLIES
            return {str(source): float(moment) for source, moment in connection.execute(query)}
    except (sqlite3.Error, ValueError) as error:
        raise Unanswered(f"{path} cannot be read: {error}.") from error


def _loading(plugins: Sequence[Mapping[str, Any]], file: str | None) -> Loading | None:
    ours = sorted((each for each in plugins if each["name"] == PLUGIN_NAME), key=lambda each: not each["enabled"])
    if not ours:
        return None
    entry, folder = ours[0], Path(file).parents[1] if file else None
    return Loading(bool(entry["enabled"]), entry["source"], folder, entry["hooks"], entry["error"] or "")


def run_python(home: Path, env: Mapping[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run Hermes's Python in a home, to its end. Raises Unanswered."""
    try:
        return subprocess.run(
            [sys.executable, "-P", *arguments],
            env={**env, "HERMES_HOME": str(home), "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired as error:
        raise Unanswered(f"Hermes did not finish in {_PATIENCE} s.") from error
    except (OSError, ValueError) as error:
        raise Unanswered(f"Hermes could not be started: {error}.") from error
