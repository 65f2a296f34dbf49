"""Housekeeping: what earlier processes left undone, new prices, retention and the search index."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import islice

from hermes_observability.config.profile import Profile
from hermes_observability.journal.copies import note_location, settle_inherited
from hermes_observability.journal.database import Journal
from hermes_observability.journal.effects import turns_with_unknown_changes
from hermes_observability.journal.losses import collect_notes
from hermes_observability.journal.processes import remove_dead_locks
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.retention import prune
from hermes_observability.journal.search_index import SMALL_BACKLOG, backlog, update_index
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.worker.periodic import Periodic
from hermes_observability.worker.recording.failed_runs import record_failed_runs
from hermes_observability.worker.recording.late_flags import BATCH, raise_late_flags
from hermes_observability.worker.recording.side_calls import Ledger


def catch_up(profile: Profile, journal: Journal, *, cron_runs: bool = True) -> int:
    """Close dead processes' spans, add the side calls that came too late for them, and count their losses.

    With `cron_runs` it records those that failed without a turn, and raises the flags that are learnt late.
    Gives the number of spans that it finished.
    """
    note_location(journal)
    settle_inherited(journal)
    closed = recover(journal)
    closed += record_failed_runs(profile, journal) if cron_runs else 0
    closed += raise_late_flags(profile, journal)
    if turns_with_unknown_changes(journal, TurnFilter(), 1):  # only an earlier version leaves any
        from hermes_observability.reports.changes import judge_stored_calls

        judge_stored_calls(journal, TurnFilter(), BATCH)
    collect_notes(journal)
    remove_dead_locks(journal)
    return closed + Ledger(profile, journal, profile.cleaner().label).collect_all()


def catch_up_on(profile: Profile) -> None:
    """`catch_up`, for a command that is about to read a profile's journal. Raises JournalError."""
    with Journal(profile.directory, patience=2) as journal:
        if journal.path.exists():
            catch_up(profile, journal)


class Upkeep(Periodic):
    """A thread for a little housekeeping every half minute. It calls `spans_finished` if there is more to send."""

    _SECONDS = 30.0
    _PRUNE_SECONDS = 60.0
    _INDEX_BATCHES = 5  # about a second: a long history is indexed bit by bit

    def __init__(self, profile: Profile, spans_finished: Callable[[], None]) -> None:
        super().__init__("upkeep", profile)
        #: Set once what earlier processes left has been closed.
        self.caught_up = threading.Event()
        self._spans_finished = spans_finished
        self._prune_at = 0.0

    def work(self, *, last: bool) -> float | None:
        try:
            if catch_up(self.profile, self.journal):
                self._spans_finished()
        finally:
            self.caught_up.set()
        if time.monotonic() >= self._prune_at:
            apply_new_prices(self.profile.home, self.profile.env, stopping=lambda: self.stopping)
            retention = self.profile.settings.retention
            prune(self.journal, retention.days, retention.megabytes, lambda: self.stopping)
            self._prune_at = time.monotonic() + self._PRUNE_SECONDS
        if backlog(self.journal) >= SMALL_BACKLOG:
            for _ in islice(update_index(self.journal), self._INDEX_BATCHES):
                if self.stopping:
                    break
        return None if self.finishing else self._SECONDS
