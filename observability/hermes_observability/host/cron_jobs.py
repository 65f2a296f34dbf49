"""Hermes's cron jobs, and the commands that change one."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hermes_observability.host.home import profile_name


class CronJob(NamedTuple):
    """A job that is still scheduled and that runs the agent."""

    id: str
    toolsets: list[str] | None  # its own list; None where it has the platform's


def active_jobs(home: Path) -> dict[str, CronJob]:
    """By id. Empty where Hermes's file is missing or in another form."""
    try:
        jobs = json.loads((home / "cron" / "jobs.json").read_bytes())["jobs"]
        active = (job for job in jobs if job.get("enabled", True) and not job.get("no_agent"))
        return {job["id"]: CronJob(job["id"], job.get("enabled_toolsets") or None) for job in active}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def hermes_command(home: Path, *words: str) -> str:
    """A `hermes` command line that acts on this home's profile."""
    profile = [] if profile_name(home) == "default" else ["-p", profile_name(home)]
    return shlex.join(["hermes", *profile, *words])


def set_toolsets_command(home: Path, job: CronJob, toolsets: Sequence[str]) -> str:
    """`hermes cron edit` has no option for this, so the command calls the function behind it."""
    change = json.dumps({"enabled_toolsets": list(toolsets)})
    code = f"from cron.jobs import update_job; update_job({json.dumps(job.id)}, {change})"
    return f"HERMES_HOME={shlex.quote(str(home))} {shlex.join([sys.executable, '-c', code])}"
