"""The watch as a job of Hermes's cron."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from hermes_observability._util.times import age
from hermes_observability.config.files import Refused, replace_file
from hermes_observability.config.installed_files import WATCH_SOURCE
from hermes_observability.config.profile import Profile
from hermes_observability.config.questions import Questions, say
from hermes_observability.config.settings import variable
from hermes_observability.health.checks import Check, ago, failed, ok, unknown
from hermes_observability.hermes.cron_jobs import CronJob, cron_jobs
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.inspection import run_hermes

JOB_NAME = "hermes-observability watch"
SCRIPT = "hermes_observability_watch.py"
#: By period: the schedule, and the same in words.
DIGESTS = {"daily": ("0 9 * * *", "every day at 9:00"), "weekly": ("0 9 * * 1", "on Mondays at 9:00")}
_OVERDUE = 600  # seconds; the gateway looks for due jobs every minute
_HOME_CHANNEL = re.compile(r"([A-Z_]+)_HOME_(?:CHANNEL|ROOM|ADDRESS)")
_AGAIN = "Run `hermes trace watch --install` again."


def script_path(home: Path, script: str = SCRIPT) -> Path:
    return home / "scripts" / script


def digest_name(period: str) -> str:
    return f"hermes-observability {period} digest"


def digest_script(period: str) -> str:
    return f"hermes_observability_{period}.py"


def is_watch(job: CronJob) -> bool:
    return Path(job.script).name == SCRIPT


def watch_job(home: Path, script: str = SCRIPT) -> CronJob | None:
    return next((job for job in cron_jobs(home) if Path(job.script).name == script), None)


def home_channels(env: Mapping[str, str]) -> list[str]:
    """The platforms on which cron has a chat to write to."""
    return sorted(
        {match[1].lower() for name in env if (match := _HOME_CHANNEL.fullmatch(name)) and variable(env, name)}
    )


def choose_delivery(typed: str | None, old: CronJob | None, env: Mapping[str, str], questions: Questions) -> str:
    if typed:
        return _delivery(typed, env)
    channels = home_channels(env)
    if questions.interactive:
        say(f"Reports can go to {', '.join([*channels, 'PLATFORM:CHAT_ID'])}, or stay in a file with `local`.")
    suggested = (channels or ["local"])[0] if questions.interactive else ""
    return questions.text("Deliver to", "--deliver", old.deliver if old else suggested, partial(_delivery, env=env))


def _delivery(typed: str, env: Mapping[str, str]) -> str:
    """Hermes takes any text as a target, and fails only when there is something to deliver."""
    channels, targets = home_channels(env), []
    for part in typed.strip().strip("\"'").split(","):
        platform, colon, chat = (piece.strip() for piece in part.partition(":"))
        platform = platform.lower()
        known = ("local", *channels, *(("all", "origin") if channels else ()))
        if not (re.fullmatch(r"\w+", platform) and chat if colon else platform in known):
            raise Refused(
                f"Cron has nowhere to deliver for {part.strip()!r}. Give {', '.join(known)} or PLATFORM:CHAT_ID, "
                "or first type /sethome in the chat that you want."
            )
        targets.append(platform + colon + chat)
    return ",".join(targets)


def install(profile: Profile, deliver: str, minutes: int) -> str:
    """Makes the job, or brings the one there is up to date. Gives what Hermes said."""
    return _install(profile, JOB_NAME, SCRIPT, f"every {minutes}m", deliver, minutes)


def install_digest(profile: Profile, deliver: str, period: str) -> str:
    """Likewise for the daily or the weekly digest, which is a job of its own."""
    return _install(profile, digest_name(period), digest_script(period), DIGESTS[period][0], deliver, None)


def _install(profile: Profile, name: str, script: str, schedule: str, deliver: str, minutes: int | None) -> str:
    home = profile.home
    replace_file(script_path(home, script), WATCH_SOURCE.read_bytes())
    if job := watch_job(home, script):
        said = run_hermes(home, profile.env, "cron", "edit", job.id, "--schedule", schedule, f"--deliver={deliver}")
        if not job.active:
            said += run_hermes(home, profile.env, "cron", "resume", job.id)
    else:
        options = ("--name", name, "--no-agent", "--script", script, f"--deliver={deliver}")
        said = run_hermes(home, profile.env, "cron", "create", schedule, *options)
    job = watch_job(home, script)
    if job is None or (job.active, job.deliver, job.minutes) != (True, deliver, minutes):
        raise Unanswered(f"Hermes did not make the job. It said:\n{said.strip()}")
    return said


def check_watch(home: Path) -> Check:
    name = "watch"
    try:
        job = watch_job(home)
    except Unanswered as error:
        return unknown(name, str(error), "See `hermes cron list`.")
    if job is None:
        return ok(name, "It is not installed, which is optional.", "`hermes trace watch --install` adds it.")
    if not script_path(home).exists():
        return failed(name, f"{script_path(home)} is gone.", _AGAIN)
    if not job.active:
        return unknown(name, "Its job is paused.", f"Run `hermes cron resume {job.id}`.")
    if job.due is not None and age(job.due * 1e9) > _OVERDUE:
        cause = f"Its job was due {ago(job.due * 1e9)}. Cron runs only while the gateway does."
        return failed(name, cause, "See `hermes cron status`.")
    if job.undelivered:
        return failed(name, f"Its last report did not reach {job.deliver}.", "`hermes cron list` has the error.")
    if job.last_status == "error" or script_path(home).with_suffix(".broken").exists():
        return failed(name, "Its last run failed.", "Run `hermes trace watch --dry-run` to see why.")
    if job.last_status is None:
        return unknown(name, "Its job has not run yet.", f"`hermes cron run {job.id}` runs it now.")
    return ok(name, f"The job {job.id} runs, and reports to {job.deliver}.")
