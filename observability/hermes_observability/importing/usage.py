"""Shares out what Hermes's ledger has, and the journal lacks, among the calls of imported turns.

The ledger has exact totals for each session, model and task, but nothing for one call. So each call gets a part by
the size of its prompt and its reply, and the parts add up to the totals.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import accumulate, pairwise

from hermes_observability.hermes.state import LedgerRow
from hermes_observability.importing.outline import AgentRun, ImportedCall, LedgerShare
from hermes_observability.journal.imports import Counted
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import AttributeValue, Usage
from hermes_observability.pricing.names import side_route
from hermes_observability.pricing.pricer import Pricer

_COST_PARTS = {
    attr.COST_INPUT: "input",
    attr.COST_OUTPUT: "output",
    attr.COST_CACHE_READ: "cache_read",
    attr.COST_CACHE_WRITE: "cache_write",
}


@dataclass(slots=True)
class Remainder:
    """What the journal lacks of one row of the ledger."""

    row: LedgerRow
    first_seen: float | None
    left: list[int]  # calls, then the fields of Usage

    def distance(self, at: float) -> float:
        return max((self.first_seen or 0) - at, at - (self.row.last_seen or math.inf), 0)


def remainders(ledger: Sequence[tuple[LedgerRow, float | None]], counted: Sequence[Counted]) -> list[Remainder]:
    """What is counted comes off its own row, or else off another of its task: the two may name a model differently."""
    mains = defaultdict(list)
    for row, _ in reversed(ledger):
        if not row.task:
            mains[row.session].append(row.route)
    routed = ((replace(row, route=side_route(row.route, mains[row.session])), at) for row, at in reversed(ledger))
    rows = [Remainder(row, first_seen, [row.calls, *astuple(row.usage)]) for row, first_seen in routed]
    amounts = [(each, [each.calls, *astuple(each.usage)]) for each in counted]
    for fields in (3, 2, 1):
        by_key = defaultdict(list)
        for rest in rows:
            by_key[(rest.row.task, rest.row.session, rest.row.route.model)[:fields]].append(rest)
        for each, amount in amounts:
            for rest in by_key[(each.task, each.session, each.model)[:fields]]:
                for place, (has, wants) in enumerate(zip(rest.left, amount, strict=True)):
                    rest.left[place], amount[place] = has - min(has, wants), wants - min(has, wants)
    return [rest for rest in rows if any(rest.left)]


def share_out(rests: Sequence[Remainder], turns: Sequence[AgentRun], pricer: Pricer) -> None:
    """Give these turns' calls their shares. What has no call to go to becomes a sum under the nearest run."""
    runs = [run for turn in turns for run in turn.with_subagents()]
    free, runs_of = defaultdict[str, list[ImportedCall]](list), defaultdict[str, dict[AgentRun, None]](dict)
    for run in runs:
        runs_of[run.session.id][run] = None
        for call in run.calls:
            free[call.session].append(call)
            runs_of[call.session][run] = None
    # After a switch of model a session has several rows. Those with the fewest calls choose first.
    ordered = sorted(rests, key=lambda rest: rest.left[0] or math.inf)
    last = {rest.row.session: rest for rest in ordered if not rest.row.task}
    for rest in ordered:
        session = rest.row.session
        calls = [] if rest.row.task else _take(free[session], rest, all_the_rest=last[session] is rest)
        near = list(runs_of[session]) or runs
        whole = _priced(rest, rest.row.last_seen or near[-1].end, pricer)
        if calls:
            for call, share in zip(calls, _split(whole, calls), strict=True):
                call.share = share
        else:
            begun = [run for run in near if run.start <= whole.at] or near
            min(begun, key=lambda run: run.distance(whole.at)).sums.append(whole)


def _take(free: list[ImportedCall], rest: Remainder, *, all_the_rest: bool) -> list[ImportedCall]:
    """Remove and give the calls that a row stands for. The ledger's count can be short: it misses a cut-off reply."""
    wanted = rest.left[0]
    if all_the_rest:
        wanted = max(wanted, sum(call.finished or bool(call.tools) for call in free)) if wanted else len(free)
    taken = set(sorted(free, key=lambda call: (not call.finished, rest.distance(call.end)))[:wanted])
    calls = [call for call in free if call in taken]
    free[:] = [call for call in free if call not in taken]
    return calls


def _priced(rest: Remainder, at: float, pricer: Pricer) -> LedgerShare:
    row, calls, usage = rest.row, rest.left[0], Usage(*rest.left[1:])
    part = usage.total / row.usage.total if row.usage.total else calls / (row.calls or 1)
    cost = pricer.cost(
        row.route,
        usage if usage.total else None,
        at_ns=round(at * 1e9),
        calls=calls or 2,  # a sum of some calls, which must not be taken for one long prompt
        billed_usd=row.billed_usd * part or None,
        hermes_usd=row.estimated_usd * part,
        task=row.task,
    )
    return LedgerShare(row.session, row.task, row.route, at, max(calls, 1), usage, cost)


def _split(whole: LedgerShare, calls: Sequence[ImportedCall]) -> Iterator[LedgerShare]:
    """Where Hermes has lost some replies, such as by /undo, the others stand for them too."""
    prompts, usage = [call.prompt_chars for call in calls], whole.usage
    outputs = _parts(usage.output, [call.reply_chars + 1 for call in calls])
    counts = _parts(max(whole.calls, len(calls)), [1] * len(calls))
    fresh, read, written = (_parts(tokens, prompts) for tokens in (usage.input, usage.cache_read, usage.cache_write))
    for count, *tokens in zip(counts, fresh, outputs, read, written, _parts(usage.reasoning, outputs), strict=True):
        part = Usage(*tokens)
        yield replace(whole, calls=count, usage=part, cost=_cost_of(part, whole, 1 / len(calls)))


def _cost_of(part: Usage, whole: LedgerShare, even: float) -> dict[str, AttributeValue]:
    """Each kind of token keeps its rate. Any other amount follows the money, or failing that the tokens."""
    amounts = {name: value for name, value in whole.cost.items() if isinstance(value, float)}
    parts = {
        name: amounts[name] * getattr(part, kind) / (getattr(whole.usage, kind) or 1)
        for name, kind in _COST_PARTS.items()
        if name in amounts
    }
    if money := sum(amounts[name] for name in parts):
        fraction = sum(parts.values()) / money
    else:
        fraction = part.total / whole.usage.total if whole.usage.total else even
    if attr.CACHE_SAVINGS in amounts:  # net of the premium: reads earned the one, and writes paid the other
        premium = amounts.get(attr.CACHE_PREMIUM, 0.0)
        saved = (amounts[attr.CACHE_SAVINGS] + premium) * part.cache_read / (whole.usage.cache_read or 1)
        parts[attr.CACHE_PREMIUM] = premium * part.cache_write / (whole.usage.cache_write or 1)
        parts[attr.CACHE_SAVINGS] = saved - parts[attr.CACHE_PREMIUM]
    cost = whole.cost | {name: parts.get(name, usd * fraction) for name, usd in amounts.items()}
    return cost | ({attr.CACHE_WRITE_1H_TOKENS: part.cache_write} if attr.CACHE_WRITE_1H_TOKENS in cost else {})


def _parts(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in that proportion, which add up to the total."""
    weights = weights if any(weights) else [1] * len(weights)
    whole = sum(weights)
    return [b - a for a, b in pairwise(total * running // whole for running in accumulate(weights, initial=0))]
