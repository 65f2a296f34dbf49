"""Advice: whatever keeps breaking the provider's prompt cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from hermes_observability._util.units import counted, money
from hermes_observability.hermes.home import dig
from hermes_observability.journal.prompt_use import Scope
from hermes_observability.reports.cache import MissCause
from hermes_observability.reports.context.advice import Advice, Saving, joined
from hermes_observability.reports.context.survey import Survey
from hermes_observability.reports.context.tally import Misses

_REPEATS = 2
# Hermes has no setting for these, so the command shows what changed.
_CHANGES = {
    MissCause.SYSTEM_PROMPT: (
        "Keep the system prompt the same within a session",
        "Look for a plugin, hook or context file that puts this there.",
    ),
    MissCause.TOOLS: (
        "Keep the tools the same within a session",
        "Look for an MCP server that reconnects or changes its list.",
    ),
    MissCause.MODEL: (
        "Keep to one model within a session",
        "A fallback or /model does that, and each model has a cache of its own.",
    ),
    MissCause.HISTORY: (
        "Keep earlier messages as they were sent",
        "Look for a plugin or memory provider that adds to a message for one turn only.",
    ),
}


def advise(found: Survey) -> Iterator[Advice]:
    if items := [*_changing(found), *_never_hitting(found), *_expiring(found)]:
        yield joined(items, "Let the prompt cache hit more often")


def _changing(found: Survey) -> Iterator[Advice]:
    for cause, (title, hint) in _CHANGES.items():
        misses = {scope: tally.misses[cause] for scope, tally in found.tallies.items() if cause in tally.misses}
        if _count(misses) >= _REPEATS:
            changes = [change for each in misses.values() for change in each.changes]
            ((part, _),) = Counter(change.part for change in changes).most_common(1)
            how = [change.how for change in changes if change.part == part][-1]
            advice = _advice(found, title, misses, f"because {part} changed, for example {how}.", hint)
            yield replace(advice, command=found.command("trace", "explain", str(advice.example)))


def _never_hitting(found: Survey) -> Iterator[Advice]:
    misses = {
        scope: tally.uncached
        for scope, tally in found.tallies.items()
        if tally.uncached and not found.agents[scope].usage.cache_read
    }
    if _count(misses) >= _REPEATS:
        why = "although the prompt began as it had a moment before, and it never hit."
        hint = "Ask whether your provider or proxy caches this model's prompts, and reports it."
        advice = _advice(found, "Find out why the prompt cache never hits", misses, why, hint)
        yield replace(advice, command=found.command("trace", "show", str(advice.example)))


def _expiring(found: Survey) -> Iterator[Advice]:
    misses = {scope: tally.soon_expired for scope, tally in found.tallies.items() if tally.soon_expired}
    extra_usd = max(0.0, sum(tally.hour_cache_extra_usd for tally in found.tallies.values()))
    usd = sum(each.usd for each in misses.values())
    short = dig(found.profile.config, "prompt_caching", "cache_ttl") != "1h"
    if short and _count(misses) >= _REPEATS and usd > extra_usd:
        why = "because it expired in a pause of 5 to 60 minutes."
        extra = f"With an hour, the other writes would have cost {money(extra_usd)} more."
        advice = _advice(found, "Keep the prompt cache for an hour", misses, why, extra)
        yield replace(
            advice,
            savings=[saving._replace(usd=saving.usd * (1 - extra_usd / usd)) for saving in advice.savings],
            command=found.command("config", "set", "prompt_caching.cache_ttl", "1h"),
            config={"prompt_caching": {"cache_ttl": "1h"}},
        )


def _count(misses: Mapping[Scope, Misses]) -> int:
    return round(sum(each.count for each in misses.values()))


def _advice(found: Survey, title: str, misses: Mapping[Scope, Misses], why: str, hint: str) -> Advice:
    tokens, usd = sum(each.tokens for each in misses.values()), sum(each.usd for each in misses.values())
    paid = f", for {money(usd)} more" if usd else ""
    return Advice(
        kind="cache_misses",
        title=title,
        evidence=[
            f"The cache missed {counted(_count(misses), 'time')} {why}",
            f"{counted(round(tokens), 'token')} that it could have served were paid in full{paid}.",
            hint,
        ],
        saves_tokens_per_call=0,
        savings=[Saving(scope, each.usd * found.monthly) for scope, each in misses.items()],
        turns=sum(len(each.turns) for each in misses.values()),
        example=max(misses.values(), key=lambda each: each.tokens).example,
    )
