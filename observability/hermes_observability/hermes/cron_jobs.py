"""Hermes's cron jobs, from their file, since Hermes's own reader makes folders and repairs what it reads."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from hermes_observability.hermes.home import Unanswered, dig


@dataclass(frozen=True, slots=True)
class CronJob:
    """One entry of jobs.json. Times are Unix seconds."""

    id: str
    name: str
    script: str = ""
    active: bool = True
    deliver: str = "local"
    minutes: int | None = None  # between runs, where the schedule is an interval
    last_status: str | None = None  # ok or error; None before its first run
    due: float | None = None
    runs_agent: bool = True
    toolsets: Sequence[str] = ()  # its own list; with none it has that of the platform `cron`
    named: bool = False  # if not, `name` is the id or the start of the prompt, which is content
    last_run: float | None = None
    delivery_error: str = ""  # of its last run
    finished: bool = False  # it has run as often as it was meant to
    claimed: bool = False  # it runs once, and Hermes has begun that run
    chats: Collection[str] = ()  # where it was made and where it reports, each as `chat_name` gives it
    damage: str = ""  # why Hermes cannot run it, as a sentence
    prompt: str = ""  # content, and not masked: never to be shown or kept
    skills: Sequence[str] = ()
    model: str = ""  # its own, if it has one

    @property
    def undelivered(self) -> bool:
        return bool(self.delivery_error)


def cron_jobs(home: Path) -> list[CronJob]:
    """A damaged entry is among them, with `damage`. Raises Unanswered if the file as a whole cannot be read."""
    path = home / "cron" / "jobs.json"
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"), strict=False)
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError):
        stored = None
    if not isinstance(entries := stored.get("jobs") if isinstance(stored, dict) else stored, list):
        raise Unanswered(f"{path} is not a readable list of cron jobs.")
    return [_job(entry if isinstance(entry, dict) else {}, number) for number, entry in enumerate(entries, 1)]


def names_job(typed: str, job_id: str | None, name: str | None) -> bool:
    """Whether that is the job's id or name. As in Hermes's own commands, the case does not count."""
    return typed.strip().casefold() in (each.strip().casefold() for each in (job_id, name) if each)


def chat_name(source: Any) -> str:
    """A gateway's source of a message, as cron names a target."""
    return f"{source.platform.value}:{source.chat_id}"


def is_home_channel(source: Any, env: Mapping[str, str]) -> bool:
    """Whether it is the chat in which the owner typed /sethome."""
    names = (f"{source.platform.value.upper()}_HOME_{kind}" for kind in ("CHANNEL", "ROOM", "ADDRESS"))
    return any(env.get(name) == str(source.chat_id) for name in names)


def session_prefix(job_id: str) -> str:
    """How the session of each of a job's runs begins. The time of the run follows."""
    return f"cron_{job_id}_"


def _job(job: Mapping[str, object], number: int) -> CronJob:
    id, name, prompt = str(job.get("id") or f"entry-{number}"), str(job.get("name") or ""), str(job.get("prompt") or "")
    minutes, toolsets, status = dig(job, "schedule", "minutes"), job.get("enabled_toolsets"), job.get("last_status")
    deliver, origin = (
        str(job.get("deliver") or "local"),
        f"{dig(job, 'origin', 'platform')}:{dig(job, 'origin', 'chat_id')}",
    )
    skills = job.get("skills") or job.get("skill") or []
    return CronJob(
        id=id,
        name=name or id,
        script=str(job.get("script") or ""),
        active=bool(job.get("enabled", True)) and job.get("state") != "paused",
        deliver=deliver,
        minutes=minutes if isinstance(minutes, int) else None,
        last_status=None if not status else "ok" if status == "ok" or str(status).startswith("delivery") else "error",
        due=_moment(job.get("next_run_at")),
        runs_agent=not job.get("no_agent"),
        toolsets=tuple(map(str, toolsets)) if isinstance(toolsets, list) else (),
        named=name not in ("", prompt[:50].strip(), prompt.strip()[:50].strip()),
        last_run=_moment(job.get("last_run_at")),
        delivery_error=str(job.get("last_delivery_error") or ""),
        finished=job.get("state") == "completed",
        claimed=bool(job.get("run_claim")),
        chats={origin, *(":".join(target.strip().split(":")[:2]) for target in deliver.split(","))},
        damage=_damage(job),
        prompt=prompt,
        skills=tuple(map(str, skills)) if isinstance(skills, list) else (str(skills),),
        model=str(job.get("model") or ""),
    )


def _damage(job: Mapping[str, object]) -> str:
    if not job.get("id"):
        return "Its entry in cron/jobs.json is damaged: it has no id."
    if job.get("next_run_at") and _moment(job["next_run_at"]) is None:
        return "Its entry in cron/jobs.json is damaged: `next_run_at` is not a time."
    return "Hermes cannot work out its next run." if job.get("state") == "error" else ""


def _moment(typed: object) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        seconds = datetime.fromisoformat(str(typed)).timestamp()
        return seconds if 0 < seconds < 9e9 else None  # within what the journal's nanoseconds hold
    return None
