"""Makes the report of `context`, for a turn or a period."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from hermes_observability._util.times import DAY_NS
from hermes_observability._util.units import counted
from hermes_observability.hermes.home import profile_name
from hermes_observability.journal import prompt_use
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter, TurnRow
from hermes_observability.model.amount import Amount
from hermes_observability.model.tokens import apportion
from hermes_observability.reports.context import cache_advice, cron_advice, result_advice, side_advice, toolset_advice
from hermes_observability.reports.context.advice import ranked
from hermes_observability.reports.context.pieces import NOT_CAPTURED, Piece
from hermes_observability.reports.context.report import Context, Part
from hermes_observability.reports.context.request import token_prices
from hermes_observability.reports.context.sample import SAMPLE
from hermes_observability.reports.context.survey import Progress, Survey, survey
from hermes_observability.reports.filters import DEFAULT_DAYS

_MONTH_DAYS = 30
_ADVISERS = (toolset_advice, result_advice, cache_advice, cron_advice, side_advice)


def period_context(
    journal: Journal, where: TurnFilter, *, read_all: bool = False, progress: Progress | None = None
) -> Context:
    """Of many turns a sample is read, unless `read_all`. The totals always cover all of them."""
    found = survey(journal, where, 0 if read_all else SAMPLE, progress, by_call=False)
    found.monthly = _MONTH_DAYS / _days(journal, where)
    return _report(found)


def turn_context(journal: Journal, turn: TurnRow) -> Context:
    """Savings a month are at the rate of the turn's platform or job in the week up to it."""
    found = survey(journal, TurnFilter(id=turn.root_id), 0, None, by_call=True)
    until_ns = turn.start_ns + 1
    week = TurnFilter(until_ns - DEFAULT_DAYS * DAY_NS, until_ns, platform=turn.platform, cron_job=turn.cron_job)
    calls = sum(spend.calls for spend in prompt_use.spend_by_scope(journal, week))
    found.monthly = calls / (sum(spend.calls for spend in found.spends) or 1) * _MONTH_DAYS / _days(journal, week)
    return replace(_report(found), turn=turn.root_id, by_call=found.by_call)


def _days(journal: Journal, where: TurnFilter) -> float:
    """The part of the period that the journal covers. Less than a day counts as a day, so a burst is not the rate."""
    start_ns = max(where.since_ns or 0, prompt_use.first_turn_ns(journal) or 0)
    return max(1.0, (min(where.until_ns or time.time_ns(), time.time_ns()) - start_ns) / DAY_NS)


def _report(found: Survey) -> Context:
    prompt_tokens = sum(spend.usage.prompt for spend in found.spends)
    parts = _parts(found, prompt_tokens)
    partial = any(spend.unpriced_calls for spend in found.spends if not spend.side_task)
    advice = [each for adviser in _ADVISERS for each in adviser.advise(found)]
    report = Context(
        turns=sum(map(len, found.rows.values())),
        turns_read=sum(tally.turns for tally in found.tallies.values()),
        calls=sum(spend.calls for spend in found.spends),
        side_calls=sum(spend.calls for spend in found.spends if spend.side_task),
        prompt_tokens=prompt_tokens,
        lacks_requests=any(NOT_CAPTURED in tally.tokens for tally in found.tallies.values()),
        unpriced_calls=sum(spend.unpriced_calls for spend in found.spends),
        parts=parts,
        advice=ranked([replace(each, profile=profile_name(found.home), may_save_more=partial) for each in advice]),
    )
    return replace(report, notes=list(_notes(found, report)) if prompt_tokens else [])


def _parts(found: Survey, prompt_tokens: int) -> list[Part]:
    """Side tasks keep their reported tokens exactly. The agents' calls share the rest."""
    shares, usd = defaultdict[Piece, float](float), defaultdict[tuple[str, str], float](float)
    for tally in found.tallies.values():
        for piece, share in tally.tokens.items():
            shares[piece] += share
            usd[piece.kind, piece.name] += tally.usd[piece]
    side = defaultdict[Piece, int](int)
    for spend in (spend for spend in found.spends if spend.side_task):
        side[Piece("side_task", spend.side_task)] += spend.usage.prompt
        usd["side_task", spend.side_task] += token_prices(spend.usage, spend.cost_usd, {}).of(spend.usage)
    details = defaultdict[tuple[str, str], dict[str, int]](dict)
    for piece, tokens in (apportion(prompt_tokens - sum(side.values()), shares) | side).items():
        if tokens:
            details[piece.kind, piece.name][piece.detail] = tokens
    parts = []
    for (kind, name), detail in details.items():
        task = name if kind == "side_task" else ""
        whole = Amount.sum(spend.cost for spend in found.spends if spend.side_task == task)
        cost = replace(whole, usd=round(usd[kind, name], 9)) if whole.exact or usd[kind, name] else Amount(None)
        tools = dict(sorted(detail.items(), key=lambda item: -item[1])) if kind in ("toolset", "mcp_server") else {}
        parts.append(Part(kind, name, sum(detail.values()), cost, tools))
    return sorted(parts, key=lambda part: (-part.tokens, part.kind, part.name))


def _notes(found: Survey, report: Context) -> Iterator[str]:
    yield "The total is what the providers reported. The split is an estimate, and its dollars allow for the cache."
    if report.turns_read < report.turns:
        yield f"The split comes from a sample of {report.turns_read:,} turns. --all reads all {report.turns:,}."
    if report.unpriced_calls:
        yield f"The dollars leave out {counted(report.unpriced_calls, 'call')} without a price or in a subscription."
    if report.lacks_requests:
        metadata = found.profile.settings.capture == "metadata"
        why = "`capture: metadata` keeps no requests" if metadata else "Some requests were not kept"
        yield f"{why}, so their parts, unused tools, large results and the causes of cache misses cannot be known."
    if any(tally.imported_turns for tally in found.tallies.values()):
        yield (
            "Imported turns have no recorded requests, and their tokens for each call are approximate. Their split is "
            "rebuilt from Hermes's history, with today's tools in place of those that were sent. Cache misses and MCP "
            "servers' definitions are known only for turns recorded from now on."
        )
