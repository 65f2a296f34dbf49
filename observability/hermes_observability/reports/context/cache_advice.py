"""Advice: whatever keeps breaking the provider's prompt cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hermes_observability._util.units import counted, money
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import dig
from hermes_observability.reports.cache import Cause
from hermes_observability.reports.context.report import Advice
from hermes_observability.reports.context.survey import Survey
from hermes_observability.reports.context.tally import Misses

_REPEATS = 2
# Hermes has no setting for these, so the command shows what changed.
_CHANGES = {
    Cause.SYSTEM_PROMPT: (
        "Keep the system prompt the same within a session",
        "the system prompt changed. Look for a plugin, hook or context file that puts changing text into it.",
    ),
    Cause.TOOLS: (
        "Keep the tools the same within a session",
        "the tools changed. Look for an MCP server that reconnects or changes its list.",
    ),
    Cause.MODEL: (
        "Keep to one model within a session",
        "the model changed, by a fallback or by /model. Each model has a cache of its own.",
    ),
    Cause.HISTORY: (
        "Keep earlier messages as they were sent",
        "an earlier message changed. Look for a plugin or memory provider that adds to a message for one turn only.",
    ),
}


def advise(found: Survey) -> Iterator[Advice]:
    tallies = list(found.tallies.values())
    for cause, (title, why) in _CHANGES.items():
        misses = _added([tally.misses[cause] for tally in tallies if cause in tally.misses])
        if misses and round(misses.count) >= _REPEATS:
            command = hermes_command(found.home, "trace", "explain", misses.example)
            yield replace(_advice(found, title, misses, why, 0), command=command)
    expired = _added([tally.soon_expired for tally in tallies if tally.soon_expired])
    extra_usd = max(0.0, sum(tally.hour_cache_extra_usd for tally in tallies))
    short = dig(found.profile.config, "prompt_caching", "cache_ttl") != "1h"
    if short and expired and round(expired.count) >= _REPEATS and expired.usd > extra_usd:
        why = f"it expired in a pause of 5 to 60 minutes. The other writes would have cost {money(extra_usd)} more."
        yield replace(
            _advice(found, "Keep the prompt cache for an hour", expired, why, extra_usd),
            command=hermes_command(found.home, "config", "set", "prompt_caching.cache_ttl", "1h"),
            config={"prompt_caching": {"cache_ttl": "1h"}},
        )


def _added(all_misses: Sequence[Misses]) -> Misses | None:
    if not all_misses:
        return None
    count, tokens, usd = map(sum, zip(*((each.count, each.tokens, each.usd) for each in all_misses), strict=True))
    example = max(all_misses, key=lambda each: each.tokens).example
    return Misses(example, count, tokens, usd, {turn for each in all_misses for turn in each.turns})


def _advice(found: Survey, title: str, misses: Misses, why: str, extra_usd: float) -> Advice:
    paid = f", for {money(misses.usd)} more" if misses.usd else ""
    return Advice(
        kind="cache_misses",
        title=title,
        evidence=[
            f"The cache missed {counted(round(misses.count), 'time')} because {why}",
            f"{counted(round(misses.tokens), 'token')} that it had held were paid in full{paid}.",
        ],
        saves_tokens_per_call=0,
        saves_tokens_per_month=0,
        saves_usd_per_month=round((misses.usd - extra_usd) * found.monthly, 6) or None,
        turns=len(misses.turns),
        example=misses.example,
    )
