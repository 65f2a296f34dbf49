"""One period's cost against the period before, with the difference split into its causes.

A period's cost is turns x calls a turn x, for each model, its share of the calls x its price x the tokens of a call
less what the cache saved. A cause gets what changing that factor alone does, averaged over every order in which the
factors could change (its Shapley value). So the causes add up to the difference, and an unchanged factor gets zero.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import product
from math import comb
from pathlib import Path
from typing import NamedTuple

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import counted, money, signed_money
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal import spend as stored
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Attributes, Kind, Span
from hermes_observability.model.spend import PRICED, added
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.costs import Spend, added_by_key, unattributed_spend
from hermes_observability.reports.filters import BadFilter, parse_filters

#: A cause's kind -> what it is called when it raises the cost, and when it lowers it.
CAUSES = {
    "turns": ("More turns", "Fewer turns"),
    "calls_per_turn": ("More calls a turn", "Fewer calls a turn"),
    "calls": ("More calls", "Fewer calls"),  # in place of those two, where removed turns cannot be counted
    "prompt_size": ("Larger prompts", "Smaller prompts"),
    "reply_size": ("Longer replies", "Shorter replies"),
    "cache": ("Fewer cache hits", "More cache hits"),
    "model": ("More expensive models", "Cheaper models"),
    "price": ("Higher prices", "Lower prices"),
}
_DEFAULT_NS = 7 * 86_400 * 10**9
_QUARTER_NS = 900 * 10**9  # by which the time of the first call is known
_USUAL_REPLY_WEIGHT = 5.0  # a reply token's price in prompt tokens, where no recorded call shows it
_MOST_UNPRICED = 0.01  # of a period's tokens. With more, the dollars say nothing about why the cost changed.
_ROUNDING = 0.001  # of the larger period's cost. A smaller cause may come from sharing out whole tokens.
_MOVERS = 3  # of each kind
# A session is named if it explains this much of the difference, and of the larger period's cost.
_SESSION_OF_DIFFERENCE, _SESSION_OF_COST = 0.1, 0.02

_Model = tuple[str, str]  # its name, and `priced` or `included`


@dataclass(frozen=True, slots=True)
class Period:
    """One side of a comparison."""

    since: datetime
    until: datetime
    turns: int | None  # that called a model; None if some have been removed
    spend: Spend
    unpriced_tokens: int = 0
    unattributed_calls: int = 0  # of removed turns, which may or may not have passed the filters

    @property
    def cost(self) -> Amount:
        return self.spend.cost + Amount(None) if self.unattributed_calls else self.spend.cost

    @property
    def price(self) -> str:
        return str(self.cost) if self.unattributed_calls else price(self.spend)

    @property
    def unpriced_share(self) -> float:
        return self.unpriced_tokens / (self.spend.tokens or 1)

    @property
    def uncounted_share(self) -> float:
        """Of the calls, those whose tokens are not in `spend`."""
        missing = self.spend.calls_without_usage + self.unattributed_calls
        return missing / (self.spend.calls + self.unattributed_calls or 1)

    def json(self) -> dict[str, object]:
        times = {"since": self.since.isoformat(timespec="seconds"), "until": self.until.isoformat(timespec="seconds")}
        return {**times, "turns": self.turns, **self.spend.figures()}


@dataclass(frozen=True, slots=True)
class Cause:
    """A part of the difference."""

    kind: str  # a key of CAUSES
    cost_usd: float
    evidence: str  # such as "120 → 180 turns"

    @property
    def title(self) -> str:
        return CAUSES[self.kind][self.cost_usd < 0]


@dataclass(frozen=True, slots=True)
class Mover:
    """A cron job, user or session whose cost changed."""

    kind: str  # `cron_job`, `user` or `session`
    name: str
    previous_usd: float
    current_usd: float

    @property
    def difference_usd(self) -> float:
        return round(self.current_usd - self.previous_usd, 9)


@dataclass(frozen=True, slots=True)
class Comparison:
    """What `hermes trace costs --compare` shows. Where the dollars cannot be compared, the tokens are."""

    current: Period
    previous: Period
    difference: Amount  # unknown unless it is sure whether the cost rose or fell
    difference_tokens: int | None  # likewise
    explained: bool  # whether so little is unknown that the dollars can be split into causes and movers
    causes: Sequence[Cause]  # the largest first; they add up to `difference_usd`
    movers: Sequence[Mover]  # the largest first; a session's cost is also in its user's
    notes: Sequence[str]

    @property
    def difference_usd(self) -> float | None:
        return self.difference.usd

    @property
    def change(self) -> str:
        """Such as "+$4.00", "about -$1.00" or "at least $4.00 more". Empty where it is not known."""
        if (usd := self.difference.usd) is None:
            return ""
        if not self.explained:
            return f"at least {money(abs(usd))} {'more' if usd > 0 else 'less'}"
        return signed_money(usd) if self.difference.exact else f"about {signed_money(usd)}"

    @property
    def summary(self) -> str:
        """Such as "$12.00 against $8.00 in the period before: +$4.00 (+50.0%). Mostly: more turns (+$3.10)." """
        before, usd = self.previous.cost.usd, self.difference.usd
        if usd is None and not (self.previous.spend.calls or self.previous.unattributed_calls):
            return "The journal does not reach back to the period before, so there is nothing to compare with."
        both = f"{self.current.price} against {self.previous.price} in the period before"
        if usd is None or not self.explained:
            return f"{both}: {self.change or 'the difference is not known'}.{self._tokens()}"
        if not usd:
            return f"{both}: no change."
        share = f" ({usd / before:+,.1%})" if before else ""
        main = next((cause for cause in self.causes if cause.cost_usd * usd > 0), None)
        mostly = f" Mostly: {main.title.lower()} ({signed_money(main.cost_usd)})." if main else ""
        return f"{both}: {self.change}{share}.{mostly}"

    def _tokens(self) -> str:
        now, before = self.current.spend.tokens, self.previous.spend.tokens
        if self.difference_tokens is None or not before:
            return ""
        change = f"{self.difference_tokens / before:+,.1%}" if self.difference_tokens else "no change"
        return f" In tokens, {now:,} against {before:,}: {change}."

    def json(self) -> dict[str, object]:
        return {
            "current": self.current.json(),
            "previous": self.previous.json(),
            **self.difference.json("difference"),
            "difference_tokens": self.difference_tokens,
            "causes": [asdict(cause) | {"title": cause.title} for cause in self.causes],
            "movers": [asdict(mover) | {"difference_usd": mover.difference_usd} for mover in self.movers],
            "notes": list(self.notes),
        }


class _Sums(NamedTuple):
    """What one journal holds of one period."""

    rows: stored.Rows  # by model and cost status
    spenders: list[stored.Spender] | None  # None if turns have been removed
    reply_weights: dict[str, float]
    first_ns: int | None  # of the whole journal
    unattributed_calls: int


_EachJournal = Callable[[Callable[[Journal, TurnFilter], list[_Sums]], Mapping[str, object]], Mapping[str, list[_Sums]]]


class _Factors(NamedTuple):
    """The factors of one model's cost in one period."""

    share: float  # of the calls
    prompt: float  # tokens a call
    reply: float
    discount: float  # the share of the prompt's price that the cache saved
    price: tuple[float, float, float]  # of a prompt token, of a reply token, and of a call that has no tokens


def _periods(where: TurnFilter) -> list[tuple[int, int]]:
    """The period before, and the filter's own: by default, the last 7 days. They are equally long."""
    until = time.time_ns() if where.until_ns is None else where.until_ns
    since = max(0, until - _DEFAULT_NS) if where.since_ns is None else where.since_ns
    if since >= until:
        raise BadFilter("--since must be in the past.")
    return [(max(0, 2 * since - until), since), (since, until)]


def _read(journal: Journal, where: TurnFilter) -> _Sums:
    columns = ["spend.model", "cost_status"]
    with journal.read():
        rows, removed = stored.sums(journal, columns, where), stored.history(journal, columns, where)
        calls = {model: stored.last_priced_call(journal, model, where) for (model, _), _ in rows}
        spenders = None if removed else stored.spenders(journal, where)
    weights = {model: weight for model, call in calls.items() if (weight := _reply_weight(call))}
    return _Sums(
        rows + removed, spenders, weights, stored.first_call_ns(journal), unattributed_spend(journal, where).calls
    )


def compare(each_journal: _EachJournal, filters: Mapping[str, object], home: Path) -> Comparison:
    """The filters' period against the one before. `each_journal` is `JournalReader.each`."""
    limits, calendar = _periods(parse_filters(filters, home)), home_calendar(home)

    def read(journal: Journal, where: TurnFilter) -> list[_Sums]:
        return [_read(journal, replace(where, since_ns=since, until_ns=until)) for since, until in limits]

    found = each_journal(read, filters).values()
    sums = [_merged([both[side] for both in found]) for side in (0, 1)]
    counted_turns = all(each.spenders is not None for each in sums)
    previous, current = (
        Period(
            calendar.at(since),
            calendar.at(until),
            None if each.spenders is None else sum(spender.turns for spender in each.spenders),
            added(spend for _, spend in each.rows),
            sum(spend.tokens or 0 for (_, status), spend in each.rows if status == "unknown"),
            each.unattributed_calls,
        )
        for (since, until), each in zip(limits, sums, strict=True)
    )
    first_ns = sums[0].first_ns
    notes = list(_notes(previous, current, None if first_ns is None else calendar.at(first_ns)))
    if first_ns is None or not (previous.spend.calls or first_ns < limits[0][1] - _QUARTER_NS):
        return Comparison(current, previous, Amount(None), None, False, [], [], notes)
    uncounted = max(previous.uncounted_share, current.uncounted_share)
    unpriced = max(previous.unpriced_share, current.unpriced_share)
    before, now = previous.spend.tokens or 0, current.spend.tokens or 0
    tokens = now - before if stands_out(before, now, uncounted) else None
    difference = current.cost - previous.cost
    if unpriced > _MOST_UNPRICED or not stands_out(previous.cost.usd, current.cost.usd, uncounted + unpriced):
        rose = difference.known_usd > 0 and not difference.may_be_less
        fell = difference.known_usd < 0 and not difference.may_be_more
        return Comparison(current, previous, difference if rose or fell else Amount(None), tokens, False, [], [], notes)
    movers = _movers(sums[0].spenders or (), sums[1].spenders or ()) if counted_turns else []
    causes = _causes(sums, (previous.turns or 0, current.turns or 0) if counted_turns else None)
    return Comparison(current, previous, difference, tokens, True, causes, movers, notes)


def stands_out(before: float | None, now: float | None, missing: float) -> bool:
    """Whether two figures differ by clearly more than the share that either of them leaves out."""
    if before is None or now is None:
        return False
    return not missing or abs(now - before) > 2 * missing * max(before, now)


def _notes(previous: Period, current: Period, first_call: datetime | None) -> Iterator[str]:
    if previous.turns is None or current.turns is None:
        yield "Some of these turns have been removed, so who spent the money is not known."
    if removed := previous.unattributed_calls + current.unattributed_calls:
        yield f"The figures leave out {counted(removed, 'call')} of removed turns, which no filter on turns can choose."
    elif not previous.spend.calls:
        yield "No model call was recorded in the period before."
    elif first_call and first_call > previous.since + (previous.until - previous.since) / 10:
        yield f"The first recorded call was on {first_call:%Y-%m-%d}, well into the period before."
    if unpriced := previous.spend.unpriced_calls + current.spend.unpriced_calls:
        yield f"The dollars leave out {counted(unpriced, 'call')} without a price. `hermes trace costs` says which."


def _merged(journals: Sequence[_Sums]) -> _Sums:
    whole = all(each.spenders is not None for each in journals)
    return _Sums(
        [row for each in journals for row in each.rows],
        [spender for each in journals for spender in each.spenders or ()] if whole else None,
        {model: weight for each in journals for model, weight in each.reply_weights.items()},
        min((each.first_ns for each in journals if each.first_ns is not None), default=None),
        sum(each.unattributed_calls for each in journals),
    )


def _reply_weight(attributes: Attributes) -> float | None:
    """A reply token's price in uncached prompt tokens, from one call's costs."""
    call = Span("", "", None, "", Kind.MODEL, "", 0, attributes=attributes)
    parts = attr.COST_INPUT, attr.COST_CACHE_READ, attr.COST_CACHE_WRITE, attr.CACHE_SAVINGS
    if not ((usage := call.usage) and usage.output):
        return None
    if usage.input:
        rate = (call.number(attr.COST_INPUT) or 0) / usage.input
    else:  # what the prompt would have cost without a cache
        rate = sum(call.number(part) or 0 for part in parts) / (usage.prompt or 1)
    return (call.number(attr.COST_OUTPUT) or 0) / usage.output / rate if rate > 0 else None


def _causes(sums: Sequence[_Sums], turns: tuple[int, int] | None) -> list[Cause]:
    # An attempt without a status was not served, and counting it would make prompts look smaller.
    # One without a price would look like a cheaper model.
    sides = [
        added_by_key(
            ((model, "priced" if status in PRICED else status), spend)
            for (model, status), spend in rows
            if status not in ("", "unknown")
        )
        for rows, *_ in sums
    ]
    calls = [added(side.values()).calls for side in sides]
    volume: dict[str, Sequence[float]] = {"calls": calls}
    if turns:
        each = [count / in_turns if in_turns else 0 for count, in_turns in zip(calls, turns, strict=True)]
        volume = {"turns": turns, "calls_per_turn": [each[0] or each[1], each[1] or each[0]]}
    own = [_factors(side, sums[1 - n].reply_weights | sums[n].reply_weights) for n, side in enumerate(sides)]
    models = [_with_absent(own[n], own[1 - n]) for n in (0, 1)]
    kinds = [*volume, "model", "prompt_size", "reply_size", "cache", "price"]
    costs = {
        chosen: _cost(dict(zip(kinds, chosen, strict=True)), volume, models)
        for chosen in product((0, 1), repeat=len(kinds))
    }
    effects = {kind: usd for at, kind in enumerate(kinds) if (usd := round(_shapley(costs, at), 9))}
    effects = _without_rounding(effects, max(added(side.values()).known_cost for side in sides) * _ROUNDING)
    causes = [
        Cause(kind, usd, _count_change(kind, volume[kind]) if kind in volume else _evidence(kind, usd, sides, models))
        for kind, usd in effects.items()
    ]
    return sorted(causes, key=lambda cause: -abs(cause.cost_usd))


def _without_rounding(effects: dict[str, float], least_usd: float) -> dict[str, float]:
    """The largest effect takes over those too small to be real, so that all still add up."""
    if not (largest := max(effects, key=lambda kind: abs(effects[kind]), default=None)):
        return {}
    others = {kind: usd for kind, usd in effects.items() if kind != largest and abs(usd) >= least_usd}
    usd = round(sum(effects.values()) - sum(others.values()), 9)
    return others | {largest: usd} if usd else others


def _factors(side: Mapping[_Model, Spend], reply_weights: Mapping[str, float]) -> dict[_Model, _Factors]:
    found, calls = {}, sum(spend.calls for spend in side.values())
    for model, spend in side.items():
        weight = reply_weights.get(model[0], _USUAL_REPLY_WEIGHT)
        saved = spend.known_savings if spend.prompt_tokens else 0
        size = spend.prompt_tokens + weight * spend.output_tokens
        rate = (spend.known_cost + saved) / size if size else 0
        found[model] = _Factors(
            spend.calls / calls,
            spend.prompt_tokens / spend.calls,
            spend.output_tokens / spend.calls,
            saved / (rate * spend.prompt_tokens) if rate and saved else 0,
            (rate, rate * weight, 0 if size else spend.known_cost / spend.calls),
        )
    return found


def _with_absent(own: dict[_Model, _Factors], other: dict[_Model, _Factors]) -> dict[_Model, _Factors]:
    """A model that only the other period used keeps its price, and is taken to have had this period's usual call."""
    if not own:
        return other
    prompt = sum(each.share * each.prompt for each in own.values())
    reply = sum(each.share * each.reply for each in own.values())
    priced = [each for each in own.values() if each.price[0] and each.prompt]
    weight = sum(each.share * each.prompt for each in priced)
    discount = sum(each.share * each.prompt * each.discount for each in priced) / weight if weight else None
    absent = {
        model: _Factors(0, prompt, reply, each.discount if discount is None else discount, each.price)
        for model, each in other.items()
    }
    return absent | own


def _cost(
    side: Mapping[str, int], volume: Mapping[str, Sequence[float]], models: Sequence[Mapping[_Model, _Factors]]
) -> float:
    """The cost if each factor were that of the period that `side` names for it."""
    total = 0.0
    for model in models[0]:
        prompt_rate, reply_rate, fee = models[side["price"]][model].price
        prompt = models[side["prompt_size"]][model].prompt * (1 - models[side["cache"]][model].discount)
        call = prompt * prompt_rate + models[side["reply_size"]][model].reply * reply_rate + fee
        total += models[side["model"]][model].share * call
    for kind, counts in volume.items():
        total *= counts[side[kind]]
    return total


def _shapley(costs: Mapping[tuple[int, ...], float], at: int) -> float:
    steps = (
        (chosen, costs[*chosen[:at], 1, *chosen[at + 1 :]] - cost) for chosen, cost in costs.items() if not chosen[at]
    )
    return sum(step / (len(chosen) * comb(len(chosen) - 1, sum(chosen))) for chosen, step in steps)


def _count_change(kind: str, counts: Iterable[float]) -> str:
    return _change(counts, ",.1f" if kind == "calls_per_turn" else ",.0f")


def _change(values: Iterable[float], form: str) -> str:
    return " → ".join(format(value, form) for value in values)


def _evidence(
    kind: str, usd: float, sides: Sequence[Mapping[_Model, Spend]], models: Sequence[Mapping[_Model, _Factors]]
) -> str:
    """Of the model that did most to cause it. A figure over all models can move the other way as their mix shifts."""
    unchanged = dict.fromkeys(CAUSES, 0)

    def effect(model: _Model) -> float:
        before, now = (side[model] for side in models)
        if kind == "model":
            return now.share - before.share
        alone = [{model: each._replace(share=before.share + now.share)} for each in (before, now)]
        return usd * (_cost(unchanged | {kind: 1}, {}, alone) - _cost(unchanged, {}, alone))

    model = max(models[0], key=effect)
    factors, spends = [side[model] for side in models], [side.get(model) or added(side.values()) for side in sides]
    name = one_line(model[0], 44) + " (subscription)" * (model[1] == "included")
    prices = (f"{money(each.price[0] * 1e6)}/{money(each.price[1] * 1e6)}" for each in factors)
    hits = [each.cache_read_tokens / max(each.prompt_tokens, 1) for each in spends]
    change = {
        "prompt_size": f"{_change((each.prompt for each in factors), ',.0f')} tokens a call",
        "reply_size": f"{_change((each.reply for each in factors), ',.0f')} tokens a call",
        "cache": f"{_change(hits, '.0%' if abs(hits[0] - hits[1]) > 0.01 else '.2%')} of prompt tokens",
        "model": f"{_change((each.share for each in factors), '.0%')} of calls",
        "price": f"{' → '.join(prices)} a million prompt/reply tokens",
    }
    borrowed = kind in ("prompt_size", "reply_size", "cache") and not all(model in side for side in sides)
    return f"{name}{' against the other models' if borrowed else ''}: {change[kind]}"


def _movers(previous: Sequence[stored.Spender], current: Sequence[stored.Spender]) -> list[Mover]:
    before, now = _by_name(previous), _by_name(current)
    changes = sorted(
        ((now[key] - before[key], key) for key in before.keys() | now.keys()), key=lambda c: (-abs(c[0]), c[1])
    )
    totals = [sum(each.cost_usd for each in side) for side in (previous, current)]
    lower, higher = (before, now) if totals[1] >= totals[0] else (now, before)
    least = max(abs(totals[1] - totals[0]) * _SESSION_OF_DIFFERENCE, max(totals) * _SESSION_OF_COST)
    # Most sessions live in one period alone. Such a one explains only what it cost beyond any in the other period.
    usual = max((usd for key, usd in lower.items() if key[0] == "session" and not higher[key]), default=0)
    taken, movers = Counter[str](), []
    for difference, (kind, name) in changes:
        is_noise = kind == "session" and higher[kind, name] - (lower[kind, name] or usual) < least
        if round(difference, 9) and taken[kind] < _MOVERS and not is_noise:
            taken[kind] += 1
            movers.append(Mover(kind, name, round(before[kind, name], 9), round(now[kind, name], 9)))
    return movers


def _by_name(spenders: Iterable[stored.Spender]) -> defaultdict[tuple[str, str], float]:
    costs: defaultdict[tuple[str, str], float] = defaultdict(float)
    for session, user, cron_job, _, usd in spenders:
        costs[("cron_job", cron_job) if cron_job else ("session", session)] += usd
        if user:
            costs["user", user] += usd
    return costs
