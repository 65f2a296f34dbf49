"""Holds a home's limits inside the agent's process. It is imported only where the owner has set `budget.stop`.

It prices each reply itself, by the worker's rules, because a quick model could make many calls before the worker has
priced one. The worker adds what only it can see.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TypeVar

from hermes_observability._util.jsonable import field as member
from hermes_observability.agent.wire import TURN_TOTALS
from hermes_observability.budget.limits import Account, Limit, Used, applying, job_of, job_sessions, limits_of
from hermes_observability.budget.tally import Tally, recorded_accounts
from hermes_observability.config.settings import Settings, load_settings
from hermes_observability.config.stored_keys import stored_keys
from hermes_observability.config.user_ids import Identities
from hermes_observability.hermes import hooks
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import current_home, dig, plugin_entry
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.loading import loaded_config
from hermes_observability.hermes.state import LedgerRow, ledger_rows, main_routes
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.hermes.usage import canonical_usage, reply_billing, reply_usage, service_tier, stated_charge
from hermes_observability.journal import folder
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.model import attributes as attr
from hermes_observability.model.calendar import Calendar
from hermes_observability.model.events import AGGREGATOR
from hermes_observability.model.ids import span_id
from hermes_observability.model.route import Route
from hermes_observability.model.spans import AttributeValue, Usage
from hermes_observability.pricing.catalogue import Catalogue
from hermes_observability.pricing.names import side_route
from hermes_observability.pricing.pricer import Pricer

_T = TypeVar("_T")
_IDS_KEPT = 2000
# After one of these the worker has the agent's last reply, and Hermes has fetched the endpoint's prices.
_AFTER_A_REPLY = ("post_api_request", "api_request_error", hooks.MIDDLEWARE, "on_session_end")


@dataclass(frozen=True)
class _Profile:
    """As much of a home's profile as can be had without the imports that reading all of it needs."""

    home: Path
    directory: Path
    settings: Settings
    config: object
    env: Mapping[str, str]


@dataclass(eq=False)
class _Turn:
    """The count that a turn shares with its subagents."""

    root_id: str
    job: str = ""
    user: str = ""  # a pseudonym
    calls: Used = field(default_factory=Used)
    stopped: bool = False
    #: By session, what Hermes's ledger had for side calls when the turn first called from there.
    ledger_before: dict[str, Used] = field(default_factory=dict)

    def accounts(self) -> list[Account]:
        owners = ["", f"job {self.job}"] if self.job else [""]
        shared = [(period, owner) for owner in owners for period in ("day", "month")]
        return [*shared, ("day", f"user {self.user}")] if self.user else shared


@dataclass(eq=False)
class _Agent:
    """A turn or a subagent, and its last model call."""

    turn: _Turn
    stopped: bool = False  # we answered in that call's place
    sent_ns: int = 0
    tier: str = ""
    tally: Tally | None = None  # of the day on which the call began
    returned: Arguments | None = None  # until it is counted


class Guard:
    """The counter of one home's model calls, which says which must not be made. Any thread may call it."""

    def __init__(self, home: Path, shared: Mapping[str, object], *, side_calls_hooked: bool) -> None:
        self._profile = _Profile(home, folder.data_directory(home), Settings(), None, {})
        self._shared, self._side_calls_hooked = shared, side_calls_hooked
        self._catalogue = Catalogue(self._profile.directory, passive=True)
        self._pricer, self._calendar = Pricer(self._profile, self._catalogue), Calendar()
        self._limits: list[Limit] = []
        self._tally: Tally | None = None
        self._agents: dict[str, _Agent] = {}  # by turn
        self._latest: dict[str, _Turn] = {}  # by session
        self._parents: dict[str, _Turn] = {}  # by a subagent's session
        self._failed = False
        self._lock = threading.RLock()

    def note(self, hook: str, at: int, arguments: Arguments) -> str:
        """The hook that the worker is to hear of, or "" for none. A call that must not be made gets `_answer`."""
        with self._lock:
            try:
                return self._note(hook, at, arguments)
            except Exception:
                self._failed = True
                raise

    def _note(self, hook: str, at: int, arguments: Arguments) -> str:
        agent = self._agents.get(arguments.get("turn_id") or "")
        if agent and hook in _AFTER_A_REPLY:
            self._count_reply(agent, arguments)
        if hook in ("pre_llm_call", hooks.MIDDLEWARE):
            self._follow_settings(arguments)
            agent = agent or self._begin(arguments)
            return self._requested(agent, at, arguments) if hook == hooks.MIDDLEWARE else hook
        if hook == "subagent_start":
            parent = self._agents.get(arguments.get("parent_turn_id") or "")
            if turn := parent.turn if parent else self._latest.get(arguments.get("parent_session_id") or ""):
                _keep(self._parents, str(arguments.get("child_session_id")), turn)
        elif hook == "post_auxiliary_call":
            self._count_side_call(agent, at, arguments)
        elif agent and hook == hooks.RETURNED:
            agent.returned = arguments
        elif agent and agent.stopped and hook in ("post_api_request", "post_llm_call"):
            return ""  # Hermes takes our answer for the model's
        elif hook == "on_session_end":
            if not self._failed:
                folder.clear_budget_failure(self._profile.directory)
            self._failed = False
        return hook

    def _follow_settings(self, arguments: Arguments) -> None:
        profile = self._profile
        if "_env" in arguments:
            self._profile = profile = replace(profile, env=arguments["_env"])
        # A subagent's thread knows nothing of its profile.
        if current_home() != profile.home or (config := loaded_config()) is profile.config or config == profile.config:
            return
        settings, _ = load_settings(dig(plugin_entry(config), "settings"))
        self._profile = replace(profile, settings=settings, config=config)
        self._pricer, self._calendar = Pricer(self._profile, self._catalogue), home_calendar(profile.home)
        self._limits, self._tally = limits_of(settings.budget) if settings.budget.stop else [], None

    def _begin(self, given: Arguments) -> _Agent:
        session, prompt = str(given.get("session_id") or ""), given.get("user_message")
        last, turn_id = self._latest.get(session), str(given.get("turn_id") or "")
        prompt = prompt if isinstance(prompt, str) else ""
        if session in self._parents:
            turn = self._parents[session]
        elif last and last.stopped and hooks.is_continuation(prompt):
            turn = last  # or each would start again from nothing, with nobody asking
        else:
            typed = "user_message" in given and hooks.turn_kind(prompt, given) == "user"
            user = self._pseudonym(str(given.get("sender_id") or "")) or (last.user if last and not typed else "")
            jobs = job_sessions(self._profile.home, self._profile.settings.budget)
            turn = _Turn(span_id(turn_id), job_of(session, jobs), user)
        _keep(self._latest, session, turn)
        return _keep(self._agents, turn_id, _Agent(turn))

    def _pseudonym(self, sender: str) -> str:
        if not (sender and any(limit.per_user for limit in self._limits)):
            return ""
        profile = self._profile
        with suppress(OSError, UnicodeError):
            profile = replace(profile, env={**stored_keys(profile.home), **profile.env})
        identities = Identities(profile)
        return identities.pseudonym(identities.user(sender) or sender)

    def _requested(self, agent: _Agent, at: int, arguments: Arguments) -> str:
        agent.stopped, agent.tally = False, None
        if not self._limits:
            return hooks.MIDDLEWARE
        turn, request = agent.turn, arguments.get("request")
        agent.tally = tally = self._tally_of(self._calendar.at(at).date())
        agent.sent_ns, agent.tier = at, service_tier(request) if isinstance(request, dict) else ""
        with self._using_the_file():
            tally.read()
        side = self._side_calls(turn, str(arguments.get("session_id") or ""), at)
        totals = dig(self._shared, TURN_TOTALS, turn.root_id)
        recorded = Used(*totals) if isinstance(totals, list) else Used()
        for limit in applying(self._limits, turn.job, has_user=bool(turn.user)):
            if limit.period == "turn":
                used = turn.calls.plus(side).at_least(recorded)
            else:
                used = tally.used(limit.account(turn.user)).plus(side)
            if (spent := used.of(limit.unit)) >= (amount := round(limit.amount + tally.allowed(limit), 9)):
                agent.stopped = turn.stopped = True
                arguments.update(request=None, _answer=_answer(self._profile.home, limit, spent, amount))
                return hooks.STOPPED
        return hooks.MIDDLEWARE

    def _tally_of(self, day: date) -> Tally:
        """The journal is read once, for what was spent before the limits were set. Then the worker follows it."""
        if self._tally is None or self._tally.day != day:
            recorded = {}
            with suppress(JournalError), Journal(self._profile.directory, read_only=True, patience=0) as journal:
                recorded = recorded_accounts(self._profile, journal, self._calendar, day)
            self._tally = Tally(self._profile.directory, day)
            with self._using_the_file():
                self._tally.catch_up(recorded)
        return self._tally

    def _count_reply(self, agent: _Agent, later: Arguments) -> None:
        given, agent.returned = agent.returned, None
        if given is None or agent.tally is None:
            return
        reply, route = given.get("response"), _route(given)
        usage, billing = reply_usage(reply, route.api_mode) or canonical_usage(later.get("usage")), reply_billing(reply)
        cost = self._pricer.cost(
            route,
            usage,
            at_ns=agent.sent_ns,
            answered=str(member(reply, "model") or ""),
            billed_usd=stated_charge(reply),
            billing=replace(billing, service_tier=billing.service_tier or agent.tier),
        )
        self._count(agent.turn, agent.tally, _used(cost, usage))

    def _count_side_call(self, agent: _Agent | None, at: int, given: Arguments) -> None:
        task, usage = str(given.get("aux_task") or ""), canonical_usage(given.get("usage"))
        if not (self._limits and usage) or task == AGGREGATOR:  # that one is the turn's own call as well
            return
        turn = agent.turn if agent else self._latest.get(given.get("session_id") or "") or _Turn("")
        answered = str(given.get("response_model") or "")
        cost = self._pricer.cost(_route(given), usage, at_ns=at, answered=answered, task=task)
        self._count(turn, self._tally_of(self._calendar.at(at).date()), _used(cost, usage))

    def _count(self, turn: _Turn, tally: Tally, used: Used) -> None:
        turn.calls = turn.calls.plus(used)
        with self._using_the_file():
            tally.add_call(used, turn.accounts())

    def _side_calls(self, turn: _Turn, session: str, at: int) -> Used:
        """Those of the turn that reach no hook. The worker records them only when the turn has ended."""
        rows = None if self._side_calls_hooked else ledger_rows(self._profile.home, {session, *turn.ledger_before})
        if rows is None:
            return Used()
        now = dict.fromkeys([session, *turn.ledger_before], Used())
        for row in rows:
            now[row.session] = now[row.session].plus(self._of_ledger(row, at))
        total = Used()
        for each, used in now.items():
            total = total.plus(used.minus(turn.ledger_before.setdefault(each, used)))
        return total.at_least(Used())

    def _of_ledger(self, row: LedgerRow, at: int) -> Used:
        route = side_route(row.route, main_routes(self._profile.home, row.session))
        cost = self._pricer.cost(
            route,
            row.usage,
            at_ns=at,
            calls=row.calls,
            billed_usd=row.billed_usd or None,
            hermes_usd=row.estimated_usd,
            task=row.task,
        )
        return _used(cost, row.usage)

    @contextmanager
    def _using_the_file(self) -> Iterator[None]:
        """Without the file, what this process has counted still holds."""
        try:
            yield
        except OSError as error:
            self._failed = True
            folder.note_budget_failure(self._profile.directory, f"{error.filename or 'Its file'}: {error.strerror}.")


def _answer(home: Path, limit: Limit, spent: float, amount: float) -> str:
    """What the user reads in place of the model's reply."""
    whose = "this job's " if limit.job else "your " if limit.per_user else "the "
    when = {"turn": "in this turn", "day": "today", "month": "this month"}[limit.period]
    more = limit.amount / 10 if limit.period == "month" else limit.amount
    typed = f"{more or 1:.10g}" if limit.unit == "usd" else f"{max(more or 1e6, 1):.0f}"
    command = hermes_command(home, "trace", "budget", "--allow", typed, "--for", limit.name)
    again = {
        "turn": "The next message or run starts again from zero.",
        "day": "It starts again from zero at midnight.",
        "month": "It starts again from zero next month.",
    }[limit.period]
    if not limit.amount:
        again = "That limit allows no call."
    return (
        f"Stopped by the budget: {limit.shown(spent)} spent {when}, and {whose}limit is {limit.shown(amount)} "
        f"(`budget.{limit.name}`). The work is not finished. {again} "
        f"The owner can allow more for today, in a terminal: `{command}`"
    )


def _route(given: Arguments) -> Route:
    return Route(*(str(given.get(name) or "") for name in ("model", "provider", "base_url", "api_mode")))


def _used(cost: Mapping[str, AttributeValue], usage: Usage | None) -> Used:
    usd = cost.get(attr.COST)
    return Used(usd if isinstance(usd, int | float) else 0.0, usage.prompt + usage.output if usage else 0)


def _keep(known: dict[str, _T], key: str, value: _T) -> _T:
    known.pop(key, None)
    known[key] = value
    if len(known) > _IDS_KEPT:
        del known[next(iter(known))]
    return value
