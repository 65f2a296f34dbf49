"""How long the delivery loop waits, in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    """The waits of the delivery loop, in seconds."""

    first_back_off: float = 0.5
    longest_back_off: float = 30.0
    longest_blocked: float = 60.0
    longest_retry_after: float = 3600.0
    settle: float = 60.0  # for a backend's ingestion, before a span that it does not list is sent again
    between_questions: float = 4.0  # Langfuse's free plan allows 30 a minute
    longest_doubt: float = 3600.0  # at a backend that takes spans, but forbids asking what arrived
    longest_suspicion: float = 3600.0  # of a span that makes the backend fail, before it may be dropped
    between_read_backs: float = 60.0  # in the background, which must leave the rate limit to others
    resend_after: float = 300.0  # for a span that was accepted; Langfuse itself retries a batch for three minutes
