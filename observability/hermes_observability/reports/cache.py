"""When a provider's prompt cache missed, and why."""

from enum import StrEnum

from hermes_observability._util.prefix import common_prefix
from hermes_observability.model.spans import Span, Usage
from hermes_observability.reports.findings import Field, model_name

CACHE_LIFE_SECONDS = 300  # the shortest among the large providers
_LEAST_CACHED = 1024  # tokens; they cache no shorter prompt


class MissCause(StrEnum):
    """Why a call was not served what the call before it had cached."""

    MODEL = "model"
    TOOLS = "tools"
    SYSTEM_PROMPT = "system_prompt"
    HISTORY = "history"
    EXPIRY = "expiry"
    PROVIDER = "provider"
    UNKNOWN = "unknown"


def cached_tokens(usage: Usage) -> int:
    return usage.cache_read + usage.cache_write


def lost_tokens(before: Usage, after: Usage) -> int:
    """Tokens that the cache held and did not serve. Caches work in blocks, so a small dip is none."""
    expected, served = min(cached_tokens(before), after.prompt), after.cache_read
    return expected - served if served < expected / 2 else 0


def reusable_tokens(before: Span, after: Span) -> int:
    """Tokens that were sent a moment ago, and that a working cache would have served, but this one did not.

    Most providers do not report what they write to it, so a cache that never hits seems never to have held anything.
    """
    served = (after.usage or Usage()).cache_read
    expected = min((call.usage or Usage()).prompt for call in (before, after))
    fresh = seconds_between(before, after) < CACHE_LIFE_SECONDS
    return expected - served if fresh and expected >= _LEAST_CACHED and served < expected / 2 else 0


def spoils_cache(cause: MissCause, after: Span) -> bool:
    """Whether that change explains `reusable_tokens`. After a change to a message, the start would still be served."""
    return cause in (MissCause.TOOLS, MissCause.SYSTEM_PROMPT) or (
        cause is MissCause.HISTORY and bool(after.usage and after.usage.cache_read)
    )


def seconds_between(before: Span, after: Span) -> float:
    return (after.start_ns - (before.end_ns or before.start_ns)) / 1e9


def miss_cause(before: Span, after: Span, field: Field) -> MissCause:
    """The first thing that differs between two calls, in the order in which a cache reads them."""
    if model_name(before) != model_name(after):
        return MissCause.MODEL
    old_tools, new_tools = field(before, "tools"), field(after, "tools")
    if old_tools and new_tools and old_tools != new_tools:
        return MissCause.TOOLS
    old, new = field(before, "messages"), field(after, "messages")
    if old and new and (same := common_prefix(old, new)) < min(len(old), len(new)):
        return MissCause.SYSTEM_PROMPT if old[same]["role"] == "system" else MissCause.HISTORY
    if seconds_between(before, after) >= CACHE_LIFE_SECONDS:
        return MissCause.EXPIRY
    return MissCause.PROVIDER if old and new else MissCause.UNKNOWN
