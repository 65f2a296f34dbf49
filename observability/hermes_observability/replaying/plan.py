"""What a replay would send where, and about what that costs. Planning sends nothing."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path

from hermes_observability._util.address import address
from hermes_observability._util.times import DAY_NS
from hermes_observability._util.units import counted, money
from hermes_observability.config.profile import Profile
from hermes_observability.hermes.home import PLUGIN_NAME, Unanswered
from hermes_observability.hermes.providers import ModelClient, check_clients, connect, enter_home, provider_names
from hermes_observability.hermes.toolsets import Toolsets
from hermes_observability.journal import spend
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter, TurnRow, find_turn, list_turns
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.messages import CUT_OFF
from hermes_observability.model.pricing import Rates, estimate
from hermes_observability.model.replay import ReplayCall, Trial, Workload
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Kind, Outcome, Span, Usage
from hermes_observability.pricing.names import is_own_server
from hermes_observability.pricing.pricer import Pricer, route_of
from hermes_observability.replaying.requests import ReplayRequest, RequestMaker
from hermes_observability.reports.filters import parse_filters, resolve

DEFAULT_MAX_USD = 0.5
DEFAULT_TURNS = 3
_LONGEST_PROMPT_BYTES = 4_000_000
_MONTH_DAYS = 30
_MOST_PASSED_OVER = 200


class ReplayRefused(Exception):
    """A replay that sent nothing. Its text says why."""


@dataclass(frozen=True)
class PlannedCall:
    """A request, and the model that is to get it."""

    attempt: ReplayCall
    original: Span
    request: ReplayRequest
    client: ModelClient
    rates: Rates

    @property
    def output_tokens(self) -> int:
        """Of the recorded reply."""
        return self.original.count(attr.OUTPUT_TOKENS)

    def price(self, prompt: int, output: int) -> Amount:
        """With nothing cached."""
        found = estimate(Usage(prompt, output), self.rates)
        return Amount(0.0 if self.rates.included else found.usd if found else None)

    @property
    def expected(self) -> Amount:
        return self.price(self.request.tokens, self.output_tokens)


@dataclass(frozen=True)
class ReplayPlan:
    """A replay that has not begun, for the user to agree to."""

    profile: Profile = field(repr=False)
    trial: Trial
    calls: Sequence[PlannedCall] = field(repr=False)
    workload: Workload
    max_usd: float
    passed_over: Mapping[str, str]  # later turns that cannot be replayed, with the reason
    absent: Sequence[str]  # names to leave out that no request has

    @property
    def expected(self) -> Amount:
        """About what it costs."""
        return Amount.sum(call.expected for call in self.calls)

    def sentences(self) -> Iterator[str]:
        """What would go to which provider, and about what that costs."""
        turns = counted(len({call.attempt.turn for call in self.calls}), "turn")
        yield f"This sends the prompts, history and tool results of {turns}. It runs no tool."
        for route in dict.fromkeys(call.client.route for call in self.calls):
            calls = [call for call in self.calls if call.client.route == route]
            cost = Amount.sum(call.expected for call in calls)
            price = "no known price, so --max-usd cannot count them" if cost.usd is None else f"about {cost}"
            size = f"{counted(len(calls), 'request')} with about {sum(call.request.tokens for call in calls):,} tokens"
            price = "in your subscription" if calls[0].rates.included else price
            yield f"  To {route.model} at {_place(route)}: {size}, {price}."
        if expected := self.expected.known_usd:
            early = ", which comes before the end" if expected > self.max_usd else ""
            yield f"It stops at {money(self.max_usd)} (--max-usd){early}."
        if any(call.client.uses_responses and call.expected.usd for call in self.calls):
            yield "Hermes sets no limit on a reply in this provider's API, so one very long reply could cost more."
        if self.absent:
            yield f"These requests have no {' or '.join(self.absent)} to leave out."
        for reason in dict.fromkeys(self.passed_over.values()):
            yield f"Passed over {counted(list(self.passed_over.values()).count(reason), 'turn')}: {reason}."


def plan_replay(
    profile: Profile,
    trial: Trial,
    *,
    turn: str | None,
    filters: Mapping[str, object],
    limit: int | None,
    baseline: bool,
    max_usd: float | None,
) -> ReplayPlan:
    """For one turn, for the latest `limit` that pass the filters, or else for the last. Raises ReplayRefused."""
    if turn and (filters or limit is not None):
        raise ReplayRefused("Give either a turn's id, or filters and a limit.")
    if trial == Trial() and not baseline:
        raise ReplayRefused("Say what to try: --model, --without or --system. --baseline alone asks the same model.")
    if (limit or 0) < 0 or not 0 <= (max_usd or 0) < math.inf:
        raise ReplayRefused("A limit of turns or of dollars is a number from 0 up.")
    system = None
    if trial.system:
        system, trial = _prompt_in(Path(trial.system).expanduser()), replace(trial, system=Path(trial.system).name)
    if not filters and limit is None:
        turn = turn or "last"
    with Journal(profile.directory, read_only=True) as journal, journal.read():
        where = resolve(journal, parse_filters(filters, profile.home))
        rows = [find_turn(journal, turn)] if turn else _latest(journal, where)
        originals, passed_over = _recorded_calls(journal, rows, DEFAULT_TURNS if limit is None else limit)
        workload = _workload(journal, originals, None if turn else where)
    toolsets = Toolsets(profile.config)
    changed, unchanged = RequestMaker(toolsets, trial.without, system), RequestMaker(toolsets)
    requests = [changed.of(call) for call in originals]
    absent = [name for name in trial.without if name not in changed.names]
    if absent and len(absent) == len(trial.without):
        offered = ", ".join(sorted(changed.groups)) or "no tools"
        raise ReplayRefused(f"These requests have no toolset, MCP server or tool {absent[0]}. They have {offered}.")
    trial = replace(trial, without=tuple(name for name in trial.without if name not in absent))
    try:
        enter_home(profile.home)
        check_clients()
    except Unanswered as error:
        raise ReplayRefused(str(error)) from error
    pricer = Pricer(profile)

    @cache
    def reach(recorded: Route, model: str | None, provider: str | None) -> tuple[ModelClient, Rates]:
        client = _client(profile, recorded, model or recorded.model, provider)
        return client, pricer.rates(client.route, usage=Usage(1, 1))

    def planned(call: Span, request: ReplayRequest, tried: Trial, *, is_baseline: bool) -> PlannedCall:
        attempt = ReplayCall(call.root_id, call.span_id, is_baseline, request.notes)
        return PlannedCall(attempt, call, request, *reach(route_of(call), tried.model, tried.provider))

    calls = [
        planned(call, request, trial, is_baseline=False) for call, request in zip(originals, requests, strict=True)
    ]
    if trial.model:  # Hermes may put another name in the place of one that the provider lacks
        trial = replace(trial, model=calls[0].client.route.model)
    if baseline and trial != Trial():
        calls += [planned(call, unchanged.of(call), Trial(), is_baseline=True) for call in originals]
    for call in calls:
        if call.expected.usd is None and (max_usd is not None or not is_own_server(call.client.route)):
            raise ReplayRefused(_without_price(call.client.route))
    limit_usd = DEFAULT_MAX_USD if max_usd is None else max_usd
    return ReplayPlan(profile, trial, calls, workload, limit_usd, passed_over, absent)


def _without_price(route: Route) -> str:
    own = " As this is your own server, you can also leave out --max-usd." if is_own_server(route) else ""
    return (
        f"No price is known for {route.model} at {_place(route)}, so --max-usd could not hold. Nothing was sent. "
        f"Check its name, or put its dollars for a million tokens in config.yaml, under plugins.entries.{PLUGIN_NAME}"
        f".settings, in this form: `prices: {{{json.dumps(route.model)}: {{input: 2, output: 10}}}}`. "
        f"For a free model, give 0.{own}"
    )


def _prompt_in(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LONGEST_PROMPT_BYTES + 1)
        if len(data) > _LONGEST_PROMPT_BYTES:
            raise ReplayRefused(f"{path} is larger than 4 MB, which no model takes as a prompt.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise ReplayRefused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ReplayRefused(f"{path} is not UTF-8. Save it as that.") from None
    if not text.strip():
        raise ReplayRefused(f"{path} is empty.")
    return text.replace("\r\n", "\n").strip()


def _latest(journal: Journal, where: TurnFilter) -> Iterator[TurnRow]:
    for offset in count(0, 50):
        if not (rows := list_turns(journal, where, limit=50, offset=offset)):
            return
        yield from rows


def _recorded_calls(journal: Journal, rows: Iterable[TurnRow], limit: int) -> tuple[list[Span], dict[str, str]]:
    """The calls of the first `limit` turns that can be replayed, and why others cannot.

    A turn's own calls come first, and then those of each subagent.
    """
    turns, reasons = list[list[Span]](), dict[str, str]()
    for row in rows:
        spans = SpanReader(journal).of_turn(row.root_id, content=True)
        answered = [span for span in spans if _is_step(span)]
        if row.end_ns is None:
            reasons[row.root_id] = "it has not ended"
        elif any(attr.IMPORTED in span.attributes for span in spans):
            reasons[row.root_id] = "it was imported, and Hermes's history does not have the requests"
        elif not answered:
            reasons[row.root_id] = "no model call in it was answered in full"
        elif calls := [call for call in answered if call.content.get("messages") and call.content.get("reply")]:
            began = {span.span_id: span.start_ns for span in spans if span.kind is Kind.SUBAGENT}
            turns.append(sorted(calls, key=lambda call: (began.get(call.parent_id or "", 0), call.start_ns)))
        else:
            reasons[row.root_id] = "its content was not kept, as with `capture: metadata` or a full journal"
        if 0 < limit == len(turns) or len(reasons) == _MOST_PASSED_OVER:
            break
    if not turns:
        refusals = (f"The turn {id} cannot be replayed: {reason}." for id, reason in reasons.items())
        raise ReplayRefused(next(refusals, "No recorded turn fits. `hermes trace list` shows the turns."))
    return [call for calls in turns for call in calls], reasons


def _is_step(span: Span) -> bool:
    """A reply that was cut off does not show what the original would have done."""
    answered = span.outcome is Outcome.OK and CUT_OFF.isdisjoint(span.texts(attr.FINISH_REASONS))
    return span.kind is Kind.MODEL and answered and attr.SIDE_TASK not in span.attributes


def _client(profile: Profile, recorded: Route, model: str, provider: str | None) -> ModelClient:
    """Without a provider, the one that had the original, so that content goes nowhere new unless the user says so."""
    if provider:
        try:
            return connect(provider, model)
        except Unanswered as error:
            raise ReplayRefused(str(error)) from error
    (host, port, _), on_that_host = address(recorded.base_url), []
    for name in provider_names(recorded.provider, profile.config):
        with suppress(Unanswered):
            client = connect(name, model)
            if address(client.route.base_url)[:2] == (host, port):
                return client
            if not host or address(client.route.base_url)[0] == host:
                on_that_host.append(client)
    if not on_that_host:
        raise ReplayRefused(f"Hermes can no longer use {_place(recorded)}. Run `hermes model`, or give --provider.")
    return on_that_host[0]


def _place(route: Route) -> str:
    host, port, _ = address(route.base_url)
    return f"{route.provider} ({host}{f':{port}' if port else ''})" if host else route.provider


def _workload(journal: Journal, originals: Sequence[Span], where: TurnFilter | None) -> Workload:
    """From the last 30 days of the turns that pass the filter, or else of the one turn's job or platform."""
    row, now_ns = find_turn(journal, originals[0].root_id), time.time_ns()
    if where is not None:
        name = "all turns" if where == TurnFilter() else "the turns that pass the filters"
    elif row.cron_job:
        name, where = f"the job {row.cron_job}", TurnFilter(cron_job=row.cron_job)
    else:
        name, where = f"{row.platform or 'such'} turns", TurnFilter(platform=row.platform, kind=row.kind)
    where = replace(where, since_ns=now_ns - _MONTH_DAYS * DAY_NS, until_ns=None)
    models = {call.text(attr.REQUEST_MODEL) for call in originals}
    sums = spend.sums(journal, ["spend.model", "side_task"], where)
    tokens = sum(each.tokens or 0 for (model, side_task), each in sums if model in models and not side_task)
    starts = sorted(turn.start_ns for turn in list_turns(journal, where)) or [now_ns]
    # Three daily runs span two days, and stand for three.
    covered_ns = (starts[-1] - starts[0]) * len(starts) / max(1, len(starts) - 1)
    days = max(1, covered_ns / DAY_NS, (now_ns - starts[0]) / DAY_NS)
    return Workload(name, tokens * _MONTH_DAYS / days)
