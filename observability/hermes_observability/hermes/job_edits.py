"""Changes a cron job where `hermes cron edit` has no option, through Hermes's own store and under its lock."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.inspection import run_python

# In a process of its own, because Hermes binds its store of jobs to one home when it imports it.
_UPDATE = """
import json, sys
from cron.jobs import update_job
for job in sys.argv[2:]:
    update_job(job, json.loads(sys.argv[1])) or sys.exit(f"it has no job {job}")
"""


def edit_jobs(
    home: Path, env: Mapping[str, str], ids: Sequence[str], toolsets: Sequence[str] | None, model: str | None
) -> None:
    """None leaves a setting as it is, and an empty one gives the jobs Hermes's default. Raises Unanswered."""
    wanted = {"enabled_toolsets": toolsets, "model": model}
    changes = {field: value or None for field, value in wanted.items() if value is not None}
    done = run_python(home, env, "-c", _UPDATE, json.dumps(changes), *ids)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"it ended with exit code {done.returncode}"
        raise Unanswered(f"Hermes did not make the change: {reason}")
