"""The worker's part in holding a budget: it tells the agent's guard of the spending that only the journal has."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from hermes_observability.agent.wire import STOPS, TURN_TOTALS
from hermes_observability.budget.tally import Tally, recorded_accounts
from hermes_observability.config.profile import Profile
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.spend import turn_totals
from hermes_observability.worker.connection import AgentConnection


class Budgets:
    """The worker's side of a budget. Does nothing without `budget.stop`."""

    def __init__(self, agent: AgentConnection) -> None:
        self._agent = agent
        self._profile: Profile | None = None
        self._tally: Tally | None = None
        self._totals: object = {}

    def follow(self, profile: Profile, journal: Journal, open_turns: Collection[str]) -> None:
        """After a commit."""
        if not profile.settings.budget.stop:
            return
        if profile is not self._profile:
            self._profile, self._calendar = profile, home_calendar(profile.home)
            self._agent.share(STOPS, True)
        if self._tally is None or self._tally.day != self._calendar.today():
            self._tally = Tally(profile.directory, self._calendar.today())
        with suppress(OSError, JournalError):  # the guard and the loop report those
            if (totals := turn_totals(journal, open_turns)) != self._totals:
                self._totals = totals
                self._agent.share(TURN_TOTALS, totals)
            self._tally.catch_up(recorded_accounts(profile, journal, self._calendar, self._tally.day))
