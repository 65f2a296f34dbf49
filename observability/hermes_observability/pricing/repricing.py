"""Applies today's knowledge of prices to recorded calls. A charge that a provider stated never changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.config.profile import Profile
from hermes_observability.journal import repricing as stored
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.repricing import CostChange, StoredSpan
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import COST_ATTRIBUTES, STANDARD, Billing, Rates, cost_attributes, estimate
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Attributes, Kind, Span
from hermes_observability.model.spend import Spend, added, spend_of
from hermes_observability.pricing.pricer import Pricer, is_plausible, own_rates

_TURNS_A_STEP = 100  # a step holds the write lock
_TURNS_TRIED = 10  # at each end of a route's unpriced turns, to tell whether it has a price now


@dataclass(slots=True)
class Repriced:
    """The calls whose cost changed, by model: their sums before and after."""

    models: dict[str, tuple[Spend, Spend]] = field(default_factory=dict)

    @property
    def before(self) -> Spend:
        return added(before for before, _ in self.models.values())

    @property
    def after(self) -> Spend:
        return added(after for _, after in self.models.values())

    def add(self, changes: Sequence[CostChange]) -> None:
        for old, new in changes:
            if new.kind is Kind.MODEL:
                before, after = self.models.get(model := new.text(attr.REQUEST_MODEL) or "", (Spend(), Spend()))
                self.models[model] = added([before, spend_of([old.span])]), added([after, spend_of([new])])


def reprice_profiles(profiles: Sequence[Profile], where: TurnFilter, *, dry_run: bool, progress: Progress) -> Repriced:
    result = Repriced()
    for profile in profiles:
        with Journal(profile.directory, read_only=dry_run) as journal:
            if journal.path.exists():
                for changes in reprice(profile, journal, where, dry_run=dry_run, progress=progress):
                    result.add(changes)
    return result


def reprice(
    profile: Profile, journal: Journal, where: TurnFilter, *, dry_run: bool = False, progress: Progress = no_progress
) -> Iterator[list[CostChange]]:
    """Work out again the cost of the calls that began within the filter's times. It yields each step's changes."""
    since, until = where.period
    turns = stored.estimated_turns(journal, since, until)
    with progress("Working out costs" if dry_run else "Repricing", len(turns)) as advance:
        for changes in _changes(profile, journal, turns, lambda call: since <= call.start_ns < until, advance):
            yield changes if dry_run else stored.apply(journal, changes)
    with journal.read() if dry_run else journal.write():
        changes = _history_changes(profile, stored.removed_calls(journal, since, until))
        if not dry_run:
            stored.apply_to_history(journal, changes)
    yield changes


def price_unpriced(
    profile: Profile, journal: Journal, writer: Journal, progress: Progress, stopping: Callable[[], bool]
) -> None:
    """Give a cost to the calls that had none and now have a price. With none of those, `writer` is not opened."""
    for model, provider in stored.unpriced_routes(journal):
        turns = stored.unpriced_turns(journal, model, provider)
        if any(_changes(profile, journal, turns[:_TURNS_TRIED] + turns[-_TURNS_TRIED:], _is_unpriced)):
            with progress("Applying a new price", len(turns)) as advance:
                for changes in _changes(profile, journal, turns, _is_unpriced, advance):
                    if stopping():
                        return
                    stored.apply(writer, changes)

    def of_history(read: Journal) -> list[CostChange]:
        return _history_changes(profile, filter(_is_unpriced, stored.removed_calls(read)))

    if profile.settings.prices and of_history(journal):
        with writer.write():
            stored.apply_to_history(writer, of_history(writer))


def _history_changes(profile: Profile, sums: Iterable[Span]) -> list[CostChange]:
    """The history keeps no address or service tier, so only the user's own price is sure to hold."""
    changes = []
    for old in sums:
        if (rates := own_rates(profile, old.text(attr.REQUEST_MODEL) or "")) and not _may_have_cost(old, rates):
            cost = cost_attributes(old.usage, rates, None, old.count(attr.CALL_COUNT))
            changes.append(CostChange(StoredSpan(0, 0, old, ""), _with_cost(old, cost)))
    return changes


def _may_have_cost(calls: Span, rates: Rates) -> bool:
    """Whether these rates can give the cost of a sum, which hides each call's tier and its cache's lifetime."""
    if not (usage := calls.usage) or calls.cost_usd is None:
        return False
    tiers = [rates, *(tier for above, tier in rates.tiers if usage.prompt > above)]
    lifetimes = STANDARD, Billing(cache_write_1h=usage.cache_write)
    estimates = (estimate(usage, each, calls.count(attr.CALL_COUNT), hour) for each in tiers for hour in lifetimes)
    costs = [found.usd for found in estimates if found]
    if calls.text(attr.COST_STATUS) == "lower_bound":
        costs = costs[:1]
    return min(costs) - 1e-9 <= calls.cost_usd <= max(costs) + 1e-9


def _with_cost(call: Span, cost: Attributes) -> Span:
    kept = {name: value for name, value in call.attributes.items() if name not in COST_ATTRIBUTES}
    return replace(call, attributes={**kept, **cost})


def _is_unpriced(call: Span) -> bool:
    return call.text(attr.COST_STATUS) == "unknown"


def _changes(
    profile: Profile,
    journal: Journal,
    turns: Sequence[int],
    chosen: Callable[[Span], bool],
    advance: Callable[[int], None] = lambda _: None,
) -> Iterator[list[CostChange]]:
    """In steps, none of them empty."""
    pricer = Pricer(profile)
    for start in range(0, len(turns), _TURNS_A_STEP):
        some = turns[start : start + _TURNS_A_STEP]
        steps = stored.read_steps(journal, some).values()
        if changes := [change for turn in steps for change in _turn_changes(pricer, turn, chosen)]:
            yield changes
        advance(len(some))


def _turn_changes(pricer: Pricer, steps: Sequence[StoredSpan], chosen: Callable[[Span], bool]) -> list[CostChange]:
    calls = (step for step in steps if step.span.kind is Kind.MODEL and step.span.usage and chosen(step.span))
    changes = [CostChange(step, new) for step in calls if (new := _repriced(pricer, step.span)) != step.span]
    if not changes:
        return []
    now = {step.row: step.span for step in steps} | {old.row: new for old, new in changes}
    for step in steps:
        if (agent := step.span).kind in (Kind.TURN, Kind.SUBAGENT):  # its total covers what had ended when it did
            ended = (span for span in now.values() if (span.end_ns or 0) <= (agent.end_ns or 0))
            if (total := summarise(agent, ended).get(attr.TOTAL_COST)) != agent.attributes.get(attr.TOTAL_COST):
                others = {name: value for name, value in agent.attributes.items() if name != attr.TOTAL_COST}
                attributes = others if total is None else others | {attr.TOTAL_COST: total}
                changes.append(CostChange(step, replace(agent, attributes=attributes)))
    return changes


def _repriced(pricer: Pricer, call: Span) -> Span:
    status, source = call.text(attr.COST_STATUS), call.text(attr.COST_SOURCE)
    if status == "billed" or (source == "provider" and status != "included"):
        return call
    cost = pricer.cost_of(call)
    if cost.get(attr.COST_SOURCE) != "user" and source != "user":
        # An endpoint's list and Hermes's estimates were known when the call was made, and may be out of reach now.
        lost = cost[attr.COST_STATUS] == "unknown" or source in ("endpoint", "provider")
        if lost and is_plausible(call.cost_usd or 0, call.usage):
            return call
    if attr.IMPORTED in call.attributes and cost.get(attr.COST_SOURCE) == source:
        # Its cost is a share of its session's, which alone showed whether a call could have been a long one.
        amounts = ((cost.get(name, 0), call.number(name) or 0) for name in (attr.COST, attr.LIST_COST))
        if all(isinstance(new, int | float) and math.isclose(new, old, abs_tol=1e-9) for new, old in amounts):
            return call
    return _with_cost(call, cost)
