"""Advice: Hermes's side tasks, such as titles and compression, on an expensive model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hermes_observability._util.units import counted, money
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import dig
from hermes_observability.journal.prompt_use import ScopeSpend, models_used
from hermes_observability.model.events import Route
from hermes_observability.model.pricing import estimate
from hermes_observability.reports.context.report import Advice
from hermes_observability.reports.context.survey import Survey

_LEAST_SHARE = 0.01  # of all spending
_MOST_COST = 0.5  # of what the task costs now
_SMALL_MODELS = {
    "anthropic": "claude-haiku-4-5",
    "openai": "gpt-5-mini",
    "openai-api": "gpt-5-mini",
    "gemini": "gemini-2.5-flash",
    "openrouter": "google/gemini-2.5-flash",
}
# What the other model must be able to do.
_TASKS = {
    "title_generation": "",
    "approval": "It judges whether a command is safe to run, so choose a model that you trust with that.",
    "compression": "Its context window must hold the history that it is to summarize.",
    "vision": "It must accept images.",
    "web_extract": "",
    "session_search": "",
    "skills_hub": "",
    "memory_query_rewrite": "",
}


def advise(found: Survey) -> Iterator[Advice]:
    groups = defaultdict[tuple[str, str, str], list[ScopeSpend]](list)
    for spend in found.spends:
        if spend.side_task in _TASKS and not spend.unpriced_calls:
            groups[spend.side_task, spend.model, spend.provider].append(spend)
    whole = sum(spend.cost_usd for spend in found.spends)
    for (task, model, provider), spends in groups.items():
        cost, calls = sum(spend.cost_usd for spend in spends), sum(spend.calls for spend in spends)
        changed_since = dig(found.profile.config, "auxiliary", task, "model") not in (None, "", model)
        if changed_since or cost <= whole * _LEAST_SHARE:
            continue
        cheaper, other = min(_alternatives(found, provider, spends), default=(cost, model))
        if cheaper > cost * _MOST_COST:
            continue
        evidence = f"{counted(calls, 'call')} on {model} cost {money(cost)}. On {other}, that is {money(cheaper)}."
        yield Advice(
            kind="expensive_side_task",
            title=f"Run Hermes's {task} on {other}",
            evidence=[evidence, *filter(None, [_TASKS[task]])],
            saves_tokens_per_call=0,
            saves_tokens_per_month=0,
            saves_usd_per_month=round((cost - cheaper) * found.monthly, 6),
            turns=sum(len(found.rows.get(spend.scope, ())) for spend in spends),
            command=hermes_command(found.home, "config", "set", f"auxiliary.{task}.model", other),
            config={"auxiliary": {task: {"model": other}}},
        )


def _alternatives(found: Survey, provider: str, spends: Sequence[ScopeSpend]) -> Iterator[tuple[float, str]]:
    """The same tokens' cost on the provider's small model, and on its models that the user has used or priced."""
    from hermes_observability.pricing.pricer import Pricer  # slow to import

    url = ""
    if provider in ("", "auto"):  # a side task that follows the main model names none
        provider, url = (str(dig(found.profile.config, "model", key) or "") for key in ("provider", "base_url"))
    own = found.profile.settings.prices if provider.startswith("custom") else {}
    pricer = Pricer(found.profile)
    for model in {*models_used(found.journal, provider), *own, *filter(None, [_SMALL_MODELS.get(provider)])}:
        rates = pricer.rates(Route(model, provider, url))
        costs = [estimate(spend.usage, rates, spend.calls) for spend in spends]
        if all(costs) and not rates.included:
            yield sum(cost.usd for cost in costs if cost), model
