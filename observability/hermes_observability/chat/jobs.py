"""The answer to `/trace jobs`, written for a phone."""

from collections.abc import Iterator
from typing import Any

from hermes_observability.api import Job, JournalReader, Unanswered
from hermes_observability.config.profile import Profile
from hermes_observability.health.watch.text import plain, sentences
from hermes_observability.hermes.cron_jobs import chat_name, is_home_channel

_LISTED = 20


def jobs_answer(profile: Profile, source: Any) -> str:
    """`source` is the gateway's, for the chat that asks, or None in a terminal. A chat sees only its own jobs."""
    try:
        with JournalReader(profile.home) as journal:
            jobs = journal.jobs()
    except Unanswered:
        return "Hermes's list of cron jobs cannot be read. See `hermes cron list`."
    if source is not None and not is_home_channel(source, profile.env):
        jobs = [job for job in jobs if chat_name(source) in job.entry.chats]
        if not jobs:
            return "No cron job was made in this chat or reports to it. The home channel sees all jobs."
    more = [f"And {len(jobs) - _LISTED} more: `hermes trace jobs`."] if jobs[_LISTED:] else []
    return "\n".join([*(line for job in jobs[:_LISTED] for line in _lines(job)), *more]) or "Hermes has no cron job."


def _lines(job: Job) -> Iterator[str]:
    yield f"{plain(job.name)}: {job.state} {job.strip}".rstrip()
    if told := " ".join(filter(None, [job.problem, job.unusual])):
        yield f"  {sentences(told)}" + (f" See `{job.command}`." if job.command else "")
