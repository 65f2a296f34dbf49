"""How the dashboards show numbers and the values of labels. A value that is not listed is shown as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from hermes_observability.model import metrics as m


class Unit(NamedTuple):
    """One of Grafana's units, and how to round it."""

    name: str
    decimals: int | None
    tiny: str = ""  # in place of an amount under 0.005, which would look like none


class Word(NamedTuple):
    """What the reader sees for a value, and the colour that it has in every panel."""

    text: str
    colour: str | None = None


DOLLARS = Unit("currencyUSD", 2, "<$0.01")
SHARE = Unit("percentunit", 0, "<1%")
COUNT = Unit("locale", 0)
TOKENS = Unit("sishort", None)
SECONDS = Unit("s", 1)
# On an axis, SECONDS would put ticks at 3.3 and 6.7 minutes.
AXIS_SECONDS, AXIS_MINUTES = Unit("suffix:s", 1), Unit("suffix:min", 1)
TIMES = Unit("suffix:×", 1)
BYTES = Unit("bytes", 0)
WHEN = Unit("dateTimeFromNow", None)  # of Unix milliseconds

GREY = "#8e8e9b"

# Grafana colours a series by a hash of its name, and some of those colours are nearly alike. So each well-known model
# has one of its own: a hue for its family, in these shades. A provider's prefix or a date leaves it the same model.
_SHADES = "", "dark-", "super-light-", "semi-dark-", "light-"
_FAMILIES = {
    "purple": ["opus-4.5", "opus-4.8", "opus-4.6", "opus-4.7", "opus-4.1"],
    "blue": ["sonnet-4.5", "sonnet-5", "sonnet-4.6", "sonnet-4", "haiku-4.5"],
    "green": ["gpt-5.5", "gpt-5.4", "gpt-5.3-codex", "gpt-5", "gpt-4o"],
    "yellow": ["gpt-5-mini", "gpt-5.4-mini", "gpt-5.4-nano", "gpt-5-nano", "gpt-4o-mini"],
    "orange": ["gemini-2.5-flash", "gemini-3.5-flash", "gemini-3-flash", "gemini-3.1-flash-lite"],
    "red": ["gemini-3.1-pro", "gemini-2.5-pro", "gemini-3-pro"],
}
MODEL_COLOURS = {
    rf"/^(.*\W)?{model.replace('.', '[.-]')}(-preview|-20[\d-]+)?$/": shade + hue
    for hue, models in _FAMILIES.items()
    for model, shade in zip(models, _SHADES, strict=False)
}

WORDS: Mapping[m.Label, Mapping[str, Word]] = {
    m.OUTCOME: {
        "ok": Word("Completed", "green"),
        "error": Word("Error", "red"),
        "timeout": Word("Timed out", "orange"),
        "incomplete": Word("Cut off", "purple"),
        "blocked": Word("Blocked", "yellow"),
        "cancelled": Word("Cancelled", GREY),
    },
    m.FLAG: {
        "unresolved_failure": Word("Failure left unresolved", "red"),
        "undelivered": Word("Answer not delivered", "orange"),
        "expectation_missed": Word("Expectation missed", "purple"),
        "loop": Word("Stuck in a loop", "yellow"),
        "fallback": Word("Fallback model answered", "blue"),
        "side_task_failed": Word("Housekeeping failed", GREY),
    },
    m.PHASE: {
        "model": Word("Models", "blue"),
        "tools": Word("Tools", "green"),
        "retry_wait": Word("Waiting to retry", "orange"),
        "approval": Word("Waiting for approval", "purple"),
        "other": Word("Hermes itself", GREY),
    },
    m.TOKEN_TYPE: {
        "cache_read": Word("Prompt, from cache", "green"),
        "cache_write": Word("Prompt, into cache", "yellow"),
        "input": Word("Prompt, uncached", "blue"),
        "output": Word("Reply", "orange"),
        "reasoning": Word("Reasoning", "purple"),
    },
    m.REASON: {
        "rate_limit": Word("Rate limit", "yellow"),
        "upstream_rate_limit": Word("Upstream rate limit", "dark-yellow"),
        "overloaded": Word("Overloaded", "purple"),
        "server_error": Word("Server error", "red"),
        "timeout": Word("Timed out", "orange"),
        "auth": Word("Key refused", "dark-red"),
        "billing": Word("Out of credit", "dark-purple"),
        "context_overflow": Word("Prompt too long", "blue"),
        "unknown": Word("Unknown", GREY),
    },
    m.PLATFORM: {
        "cli": Word("Terminal"),
        "cron": Word("Cron jobs"),
        "api_server": Word("API server"),
        "whatsapp": Word("WhatsApp"),
        **{name: Word(name.title()) for name in ("telegram", "discord", "slack", "signal", "matrix", "email")},
    },
    m.DESTINATION: {
        "langfuse": Word("Langfuse", "blue"),
        "tempo": Word("Tempo", "orange"),
        "phoenix": Word("Phoenix", "purple"),
        "relay": Word("NeMo Relay", "green"),
        "otlp": Word("OTLP", "yellow"),
        "journal": Word("Local journal"),
    },
    m.LIMIT: {
        "daily_usd": Word("Daily cost"),
        "monthly_usd": Word("Monthly cost"),
        "daily_tokens": Word("Daily tokens"),
        "monthly_tokens": Word("Monthly tokens"),
        "user_daily_usd": Word("A user's daily cost"),
        "user_daily_tokens": Word("A user's daily tokens"),
    },
    m.SUBAGENT: {"leaf": Word("Subagents"), "orchestrator": Word("Delegating subagents")},
    m.SIDE_TASK: {
        "title_generation": Word("Writing titles"),
        "compression": Word("Compressing history"),
        "vision": Word("Describing images"),
        "web_extract": Word("Summarising pages"),
        "approval": Word("Judging commands"),
    },
    m.CHOICE: {
        "once": Word("Allowed once"),
        "session": Word("Allowed for the session"),
        "always": Word("Allowed always"),
        "deny": Word("Denied"),
        "timeout": Word("Nobody answered"),
    },
}
