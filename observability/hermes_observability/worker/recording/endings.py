"""When and how a turn has ended. Hermes fires no hook at the end of one that fails."""

from typing import NamedTuple

from hermes_observability.model import attributes as attr
from hermes_observability.model.events import TurnEnded, TurnStarted
from hermes_observability.model.spans import Outcome
from hermes_observability.worker.recording.open_spans import Agent

GRACE_SECONDS = 15  # after the last retry Hermes may wait 8 s, reconnect and try again, or turn to a fallback
OUTAGE_SECONDS = 120 + GRACE_SECONDS  # newer Hermes waits up to 120 s for a provider to come back, and starts over
FINALIZE_GRACE_SECONDS = 2  # an end hook on another thread may be just behind
SILENCE_SECONDS = 600
RETRY_SECONDS = 3600  # for Retry-After, and for Codex
WORK_SECONDS = 86_400  # for a model call, a tool or an approval

# Hermes compresses the conversation, which is a model call of its own, and tries again.
_MENDED_BY_COMPRESSION = {"context_overflow", "payload_too_large", "long_context_tier"}


class Ending(NamedTuple):
    """How a turn ended."""

    outcome: Outcome
    reason: str
    error: str | None = None  # redacted


def has_failed(agent: Agent) -> bool:
    return bool(agent.failure and agent.failure.final and agent.failure.reason not in _MENDED_BY_COMPRESSION)


def awaits_retry(agent: Agent) -> bool:
    return bool(agent.failure and not agent.failure.final and agent.failure.reason not in _MENDED_BY_COMPRESSION)


def is_stuck(agent: Agent) -> bool:
    """At a point where Hermes either tries again, or gives up without an end hook."""
    return bool(agent.failure or agent.attempt or agent.tools or agent.truncated) and not agent.working


def is_superseded(earlier: Agent, turn: TurnStarted) -> bool:
    """Whether the session's next turn shows that Hermes has left this one."""
    return (is_stuck(earlier) or earlier.with_codex) and not _may_overlap(earlier, turn)


def has_given_up(earlier: Agent, turn: TurnStarted) -> bool:
    """Whether the session's next turn shows that this one has failed for good."""
    waiting = earlier.failure and earlier.failure.outage and _may_overlap(earlier, turn)
    return has_failed(earlier) and not waiting


def _may_overlap(earlier: Agent, turn: TurnStarted) -> bool:
    kinds = turn.kind, earlier.trace.shared.get(attr.TURN_KIND)
    return "background_review" in kinds or turn.source.platform == "api_server"


def patience(agent: Agent) -> float:
    """How many seconds without an event mean that it is over."""
    if agent.working:
        return WORK_SECONDS
    if agent.finalized:
        return FINALIZE_GRACE_SECONDS
    if agent.failure and agent.failure.final and agent.failure.outage:
        return OUTAGE_SECONDS
    if has_failed(agent) or agent.answered or (agent.last_reply and not agent.announced):
        return GRACE_SECONDS
    return RETRY_SECONDS if awaits_retry(agent) or agent.with_codex else SILENCE_SECONDS


def reported(agent: Agent, event: TurnEnded, reason: str) -> Ending:
    if event.interrupted:
        return Ending(Outcome.CANCELLED, reason or "interrupted")
    if event.completed and event.reason == "no_answer":
        return Ending(Outcome.ERROR, reason)
    if (event.completed and not event.failed) or agent.answered == (Outcome.BLOCKED, "budget"):
        return _completed(agent)
    if failure := agent.failure:
        return Ending(failure.outcome, failure.reason, failure.error)
    if event.failed or not agent.answered:
        return Ending(Outcome.ERROR, reason or "no_answer")
    # Hermes answers, yet calls the turn not completed, when it has used up its model calls.
    return Ending(Outcome.INCOMPLETE, "max_turns" if reason in ("", "max_iterations_reached") else reason)


def inferred(agent: Agent, cause: str) -> Ending:
    """`cause` is why we look: `silence`, `process_exit`, `session_closed`, `superseded` or `evicted`."""
    if agent.answered or (agent.last_reply and not agent.announced):
        return _completed(agent)
    if agent.interrupted:
        return Ending(Outcome.CANCELLED, "interrupted")
    if (failure := agent.failure) and (cause == "silence" or not awaits_retry(agent)):
        return Ending(failure.outcome, failure.reason, failure.error)
    if agent.tools and not agent.working:
        return Ending(Outcome.ERROR, "invalid_arguments" if agent.tools[0].known else "unknown_tool")
    return Ending(Outcome.INCOMPLETE, "truncated" if agent.truncated else cause)


def _completed(agent: Agent) -> Ending:
    return Ending(*agent.answered) if agent.answered else Ending(Outcome.OK, "completed")
