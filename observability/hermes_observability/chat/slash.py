"""The answers to `/trace`. They are worked out on a thread of their own."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from hermes_observability._util.guard import guarded
from hermes_observability._util.terminal import one_line, plain, printable, sentences
from hermes_observability._util.units import duration
from hermes_observability.api import Filters, Job, JournalError, JournalReader, Turn, Unanswered, score_turn
from hermes_observability.chat import LivePlugin
from hermes_observability.chat.conversation import FLUSH_SECONDS, Conversation, current_profile, of_message, of_terminal
from hermes_observability.config.profile import Profile
from hermes_observability.health.summary import read_health
from hermes_observability.hermes.cron_jobs import chat_name, is_home_channel
from hermes_observability.model.spans import SCORES
from hermes_observability.reports.cost_text import cache_effect, caveats, sentence

USAGE = (
    "/trace: the last turn of this conversation\n"
    "/trace cost: what this conversation has cost\n"
    "/trace jobs: whether the cron jobs get their work done\n"
    "/trace good [comment] or /trace bad [comment]: score the last turn"
)
UNKNOWN_ASKER = (
    "There is nothing to show: this conversation has had no turn yet, or Hermes does not say who is asking here. "
    "In a terminal, `hermes trace list` shows recent turns."
)
NO_TURN = "No turn of this conversation has been recorded yet."
BROKEN = "The traces cannot be read. Whoever runs Hermes can see why with `hermes trace doctor`."

_WORDS = {
    "": "last",
    "last": "last",
    "cost": "cost",
    "costs": "cost",
    "jobs": "jobs",
    "job": "jobs",
    "good": "good",
    "bad": "bad",
}
_LISTED = 20


def answer(text: str, message: tuple[object, object] | None, live: LivePlugin) -> str:
    """`message` is the gateway and the message's source; None outside a gateway.

    It never raises, as the gateway would then go on to treat the text as some other command.
    """
    word, comment = [*text.split(maxsplit=1), "", ""][:2]
    action = _WORDS.get(word.lower().rstrip(".,:;!"))
    if action is None or (comment and action not in SCORES):
        return USAGE
    with guarded("answering /trace"):
        live.flush(FLUSH_SECONDS)
        try:
            if action == "jobs" and message is None:
                return jobs_answer(current_profile(), None)
            conversation = of_message(*message) if message else of_terminal(live.local_session())
            if conversation is None:
                return UNKNOWN_ASKER
            if action == "jobs" and message:
                return jobs_answer(conversation.profile, message[1])
            reply = _reply(conversation, action, comment, in_terminal=message is None)
        except JournalError as error:
            return BROKEN if message else str(error)
        if action in SCORES:
            live.ship_now()
        return reply
    return "/trace failed. Hermes's log has the cause."


def _reply(conversation: Conversation, action: str, comment: str, *, in_terminal: bool) -> str:
    profile = conversation.profile
    with JournalReader(profile.home, catch_up=False) as journal:
        if not (turns := conversation.turns(journal)):
            return NO_TURN
        if action == "last":
            return "\n".join([_last(journal, turns[0], in_terminal=in_terminal), *_trouble(profile, in_terminal)])
        if action == "cost":
            return _cost(journal, conversation, turns[0])
    return str(score_turn(profile, turns[0].id, action, comment))


def _last(journal: JournalReader, turn: Turn, *, in_terminal: bool) -> str:
    age = duration(max(1, (time.time_ns() - (turn.end_ns or turn.start_ns)) / 1e9))
    # A gateway attaches the files that a reply names, and others in a group read it: so it quotes no content.
    lines = journal.explain(turn.id, quoting=in_terminal).lines()
    links = [printable(f"{name}: {link}") for name, link in journal.trace(turn.id, content=False).links.items()]
    more = links or [f"In full: hermes trace show {turn.id}"]
    score = f", scored {turn.score}" if turn.score else ""
    return "\n".join([f"Turn {turn.id} ({turn.state}, {age} ago{score})", *lines, *more])


def _trouble(profile: Profile, in_terminal: bool) -> list[str]:
    """Causes hold paths and addresses, which are not for the others in a chat."""
    if not (failures := read_health(profile).failures):
        return []
    cause = f" {printable(f'{failures[0].name}: {failures[0].detail}')}" if in_terminal else ""
    return [f"Tracing has a problem.{cause} `hermes trace status` says how to fix it."]


def _cost(journal: JournalReader, conversation: Conversation, last: Turn) -> str:
    filters = conversation.filters | Filters(session=last.session_id)
    session, whole = journal.costs("model", **filters), journal.costs("model", **conversation.filters).total
    lines = [f"This session: {sentence(session.total)}."]
    if len(session.rows) > 1:
        lines += [f"- {one_line(model or 'unknown', 60)}: {sentence(spend)}" for model, spend in session.rows[:5]]
    if session.total.cache_savings_usd:
        lines.append(f"The prompt cache {cache_effect(session.total)}.")
    if whole.calls > session.total.calls:
        lines.append(f"With this chat's other sessions: {sentence(whole)}.")
    return "\n".join([*lines, *caveats(session.total, journal.unpriced_models(**filters))])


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
