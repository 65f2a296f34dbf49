"""Advice: Hermes's side tasks, such as titles and compression, on an expensive model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from hermes_observability._util.units import counted, money
from hermes_observability.hermes.home import dig
from hermes_observability.journal.prompt_use import ScopeSpend
from hermes_observability.reports.context.advice import Advice, Saving, joined
from hermes_observability.reports.context.cheaper_models import cheaper_model
from hermes_observability.reports.context.survey import Survey

_LEAST_SHARE = 0.01  # of all spending
_SUMMARIES = "A smaller model may leave more out of what it finds or summarizes."
#: The tasks, and what a smaller model puts at risk in each.
_TASKS = {
    "title_generation": "",
    "approval": "A smaller model then judges whether a command is safe to run, so choose one that you trust with that.",
    "compression": "A smaller model may summarize the history less well, and its context window must hold it.",
    "vision": "A smaller model may see less in an image, and it must accept images.",
    "web_extract": _SUMMARIES,
    "session_search": _SUMMARIES,
    "skills_hub": _SUMMARIES,
    "memory_query_rewrite": _SUMMARIES,
}


def advise(found: Survey) -> Iterator[Advice]:
    if items := list(_tasks(found)):
        yield joined(items, "Run Hermes's side tasks on a cheaper model")


def _tasks(found: Survey) -> Iterator[Advice]:
    groups = defaultdict[tuple[str, str, str], list[ScopeSpend]](list)
    for spend in found.spends:
        if spend.side_task in _TASKS and not spend.unpriced_calls:
            groups[spend.side_task, spend.model, spend.provider].append(spend)
    whole = sum(spend.cost_usd for spend in found.spends)
    for (task, model, provider), spends in groups.items():
        cost, calls = sum(spend.cost_usd for spend in spends), sum(spend.calls for spend in spends)
        changed_since = dig(found.profile.config, "auxiliary", task, "model") not in (None, "", model)
        if changed_since or cost <= whole * _LEAST_SHARE or not (cheaper := cheaper_model(found, provider, spends)):
            continue
        yield Advice(
            kind="expensive_side_task",
            title=f"Run Hermes's {task} on {cheaper.model}",
            evidence=[
                f"{counted(calls, 'call')} for {task} on {model} cost {money(cost)}. "
                f"On {cheaper.model}, that is {money(cheaper.usd)}."
            ],
            saves_tokens_per_call=0,
            savings=[Saving(("", task), (cost - cheaper.usd) * found.monthly)],
            turns=sum(len(found.rows.get(spend.scope, ())) for spend in spends),
            loses=_TASKS[task],
            command=found.command("config", "set", f"auxiliary.{task}.model", cheaper.model),
            config={"auxiliary": {task: {"model": cheaper.model}}},
        )
