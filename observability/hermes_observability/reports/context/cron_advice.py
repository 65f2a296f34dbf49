"""Advice: a cheaper way to run a cron job whose runs never differ. A healthy alert never does, so none is paused."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hermes_observability._util.units import counted, money
from hermes_observability.hermes.cron_jobs import CronJob
from hermes_observability.journal.prompt_use import Scope, different_runs
from hermes_observability.reports.context.advice import ENOUGH_TURNS, Advice, Saving, joined
from hermes_observability.reports.context.cheaper_models import cheaper_model
from hermes_observability.reports.context.survey import Survey
from hermes_observability.reports.context.tally import Offer

_LEAST_RUNS = 3  # in the period
_RUNS_COMPARED = 500


def advise(found: Survey) -> Iterator[Advice]:
    items: list[Advice] = []
    for scope, tally in found.tallies.items():
        runs = found.rows[scope][-_RUNS_COMPARED:]
        job = tally.offer and found.jobs.get(tally.offer.job_id or "")
        if not (tally.offer and job and job.active) or len(runs) < _LEAST_RUNS:
            continue
        if found.used[scope].turns >= ENOUGH_TURNS and not different_runs(found.journal, runs):
            items += _job_advice(found, scope, job, tally.offer, len(runs))
    if items:
        yield joined(items, f"Run {counted(len(items), 'steady cron job')} for less")


def _job_advice(found: Survey, scope: Scope, job: CronJob, offer: Offer, runs: int) -> Iterator[Advice]:
    """A cheaper model where one is known, since a command can set that. A script is for the user to write."""
    spend, name = found.agents[scope], scope.cron_job
    if job.model not in ("", offer.model):  # it was changed since
        return
    steady = f"The last {runs:,} runs of {name} had the same tool calls, results and answer."
    with_script = Advice(
        kind="unchanging_cron_job",
        title=f"Let a script do the routine check of the cron job {name}",
        evidence=[
            steady,
            'A script that prints `{"wakeAgent": false}` while all is well skips the model, and wakes it otherwise.',
            f"Write it in the profile's scripts folder, then add it with "
            f"`{found.command('cron', 'edit', job.id, '--script', 'FILE')}`.",
        ],
        saves_tokens_per_call=round(spend.usage.prompt / spend.calls),
        savings=[Saving(scope, spend.cost_usd * found.monthly, spend.usage.prompt * found.monthly, replaces=1)],
        turns=found.used[scope].turns,
        loses="The job then notices only what its script checks, and sends nothing while all is well.",
        command=found.command("trace", "show", offer.turn.root_id),
        example=offer.turn.root_id,
    )
    cheaper = cheaper_model(found, offer.provider, [spend])
    if cheaper and cheaper.model == offer.model:  # the advice was followed within the period
        return
    if cheaper:
        saved = spend.cost_usd - cheaper.usd
        yield replace(
            with_script,
            title=f"Run the cron job {name} on {cheaper.model}",
            evidence=[steady, f"It cost {money(spend.cost_usd)}. On {cheaper.model}, that is {money(cheaper.usd)}."],
            saves_tokens_per_call=0,
            savings=[Saving(scope, saved * found.monthly, replaces=saved / spend.cost_usd)],
            loses="A smaller model may cope less well on the day when something is wrong.",
            command=found.command("trace", "tune", job.id, "--model", cheaper.model),
            replay=found.replay([scope], "--model", cheaper.model),
        )
    elif not job.script:
        yield with_script
