"""The day's count, in a file that every agent of a home adds to and reads before each model call.

The journal is too late for that: a worker needs a second to start and to commit. Lines are only ever appended, so
nobody takes a lock. There are three kinds:

    ["call", usd, tokens, [account, ...]]    an agent has made a call
    ["other", usd, tokens, [account]]        what the account has besides those calls; the highest figure holds
    ["allow", amount, limit]                 the owner has allowed more

Since `other` never falls, a purge of the journal takes nothing off the count.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.budget.limits import Account, Limit, Used, job_sessions, limits_of
from hermes_observability.config.settings import Configured
from hermes_observability.config.user_ids import Identities
from hermes_observability.journal import spend
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.calendar import Calendar, first_day, next_first_day
from hermes_observability.model.spend import Spend, added

_ROUNDING_USD = 1e-6


class Recorded(NamedTuple):
    """What the journal has for one account."""

    spend: Spend
    user: str = ""  # the id that the journal has

    @property
    def used(self) -> Used:
        return Used(self.spend.cost.known_usd, self.spend.tokens or 0)


class Tally:
    """One day's file, as far as it has been read. Reading and writing raise OSError."""

    def __init__(self, directory: Path, day: date) -> None:
        self.day, self.path = day, directory / "budget" / f"{day}.jsonl"
        self._forget()

    def used(self, account: Account) -> Used:
        return self._calls.get(account, Used()).plus(self._other.get(account, Used()))

    def accounts(self) -> set[Account]:
        return {*self._calls, *self._other}

    def allowed(self, limit: Limit) -> float:
        """What the owner has allowed beyond that limit."""
        return self._allowed.get(limit.name, 0)

    def read(self) -> None:
        """Take in what has been added since."""
        try:
            with self.path.open("rb") as file:
                if os.fstat(file.fileno()).st_size < self._offset:
                    self._forget()
                file.seek(self._offset)
                lines, end, _unfinished = file.read().rpartition(b"\n")
        except FileNotFoundError:
            if self._offset:
                self._forget()
            return
        self._offset += len(lines) + len(end)
        for line in filter(None, lines.split(b"\n")):
            with suppress(ValueError, TypeError):  # cut short by a full disk; the journal makes up for it
                self._take(*json.loads(line))

    def add_call(self, used: Used, accounts: Iterable[Account]) -> None:
        self._append([["call", *used, list(accounts)]])

    def allow(self, amounts: Mapping[str, float]) -> None:
        """By the limits' names."""
        self._append([["allow", amount, name] for name, amount in amounts.items()])

    def catch_up(self, recorded: Mapping[Account, Recorded], *, write: bool = True) -> None:
        """Add what no agent has counted today: the month's earlier days, and the calls that only the journal has.

        `recorded` must be read first. An agent counts a call before its worker hears of it, so none then counts twice.
        """
        earlier = sorted(path for path in self.path.parent.glob("*.jsonl") if path.name < self.path.name)
        carried = self._month_until(earlier[-1]) if earlier else {}
        self.read()
        lines = []
        for account in {*recorded, *carried}:
            missed = recorded[account].used.minus(self._calls.get(account, Used())) if account in recorded else Used()
            other, known = missed.at_least(carried.get(account, Used())), self._other.get(account, Used())
            if other.usd > known.usd + _ROUNDING_USD or other.tokens > known.tokens:
                lines.append(["other", *other, [account]])
        for line in lines:
            self._take(*line)
        if write:
            self._append(lines)
            for path in earlier:
                path.unlink(missing_ok=True)

    def _month_until(self, path: Path) -> dict[Account, Used]:
        if path.name[:7] != self.path.name[:7]:
            return {}
        earlier = Tally(path.parents[1], self.day)
        earlier.path = path
        earlier.read()
        return {account: earlier.used(account) for account in earlier.accounts() if account[0] == "month"}

    def _append(self, lines: list[Any]) -> None:
        if not lines:
            return
        try:
            make_folder(self.path.parent)
            with open(self.path, "ab", opener=open_fitted) as file:
                file.write("".join(f"\n{json.dumps(line)}\n" for line in lines).encode())
        except OSError:
            for line in lines:  # so that this process, at least, still knows
                self._take(*line)
            raise

    def _take(self, kind: Any, *values: Any) -> None:
        if kind == "allow":
            amount, name = values
            self._allowed[name] += amount
            return
        usd, tokens, accounts = values
        for period, owner in accounts:
            if kind == "call":
                self._calls[period, owner] = self._calls[period, owner].plus(Used(usd, tokens))
            elif kind == "other":
                self._other[period, owner] = self._other[period, owner].at_least(Used(usd, tokens))

    def _forget(self) -> None:
        self._offset = 0
        self._calls, self._other = defaultdict[Account, Used](Used), defaultdict[Account, Used](Used)
        self._allowed = defaultdict[str, float](float)


def recorded_accounts(profile: Configured, journal: Journal, calendar: Calendar, day: date) -> dict[Account, Recorded]:
    """That day and its month, for everybody, and for the jobs and users that have a limit."""
    budget, found = profile.settings.budget, dict[Account, Recorded]()
    sessions, limits = job_sessions(profile.home, budget), limits_of(budget)
    try:
        with journal.read():
            for period in ("day", "month"):
                since, until = (calendar.ns(edge(period, day)) for edge in (first_day, next_first_day))
                where = TurnFilter(since_ns=since, until_ns=until)
                rows = *spend.sums(journal, ["provider"], where), *spend.history(journal, ["provider"], where)
                found[period, ""] = Recorded(added(each for _, each in rows))
                for limit in (limit for limit in limits if limit.period == period):
                    if limit.job:
                        found[limit.account()] = Recorded(spend.of_sessions(journal, sessions[limit.job], where))
                    elif limit.per_user:
                        pseudonym = Identities(profile).pseudonym
                        users = spend.by_user(journal, where).items()
                        found |= {limit.account(pseudonym(user)): Recorded(each, user) for user, each in users}
    except JournalError as error:
        if error.reason != "missing":
            raise
    return found
