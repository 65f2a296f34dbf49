"""Advice: a cron job whose runs never differ."""

from __future__ import annotations

from collections.abc import Iterator

from hermes_observability.hermes.commands import hermes_command
from hermes_observability.journal.prompt_use import different_runs
from hermes_observability.reports.context.report import Advice
from hermes_observability.reports.context.survey import Survey

_LEAST_RUNS = 3
_RUNS_COMPARED = 500


def advise(found: Survey) -> Iterator[Advice]:
    jobs = found.jobs
    for scope, tally in found.tallies.items():
        runs = found.rows[scope][-_RUNS_COMPARED:]
        if not tally.offer or (job := jobs.get(tally.offer.job_id or "")) is None or len(runs) < _LEAST_RUNS:
            continue
        if different_runs(found.journal, runs):
            continue
        spends = [spend for spend in found.spends if spend.scope == scope]
        tokens = sum(spend.usage.prompt for spend in spends)
        yield Advice(
            kind="unchanging_cron_job",
            title=f"Pause the cron job {scope.cron_job}, whose runs never differ",
            evidence=[
                f"Its last {len(runs):,} runs made the same tool calls, got the same results and gave the same answer.",
                "If it watches for something rare, a script can do that without a model: see "
                "`hermes cron edit --script FILE --no-agent`.",
            ],
            saves_tokens_per_call=round(tokens / sum(spend.calls for spend in spends)),
            saves_tokens_per_month=round(tokens * found.monthly),
            saves_usd_per_month=round(sum(spend.cost_usd for spend in spends) * found.monthly, 6) or None,
            turns=len(runs),
            command=hermes_command(found.home, "cron", "pause", job.id),
            example=tally.offer.turn.root_id,
        )
