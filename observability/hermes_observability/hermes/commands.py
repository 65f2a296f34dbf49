"""Command lines for the user to run, which change one Hermes home."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from hermes_observability._util.install import hermes_python, managed_environment
from hermes_observability.hermes.home import profile_name


def hermes_command(home: Path, *words: str) -> str:
    """A `hermes` command line that acts on this home's profile."""
    profile = [] if profile_name(home) == "default" else ["-p", profile_name(home)]
    return shlex.join(["hermes", *profile, *words])


def set_toolsets_command(home: Path, job_id: str, toolsets: Sequence[str]) -> str:
    """`hermes cron edit` has no option for a job's toolsets, so the command calls the function behind it."""
    change = json.dumps({"enabled_toolsets": list(toolsets)})
    code = f"from cron.jobs import update_job; update_job({json.dumps(job_id)}, {change})"
    return in_home(home, [hermes_python(), "-c", code])


def in_home(home: Path, words: Sequence[str]) -> str:
    """A command line that starts a Python program of Hermes's environment in that home. On Windows, for PowerShell."""
    variables = {"HERMES_HOME": str(home)}
    if managed_environment():
        variables |= {"HERMES_DISABLE_LAZY_INSTALLS": "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    if os.name == "nt":
        settings = "".join(f"$env:{name}={_powershell(value)}; " for name, value in variables.items())
        return f"{settings}& {' '.join(map(_powershell, words))}"
    return "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items()) + shlex.join(words)


def _powershell(word: str) -> str:
    return "'" + word.replace("'", "''") + "'"
