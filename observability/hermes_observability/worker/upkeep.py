"""Housekeeping: what earlier processes left undone, new prices, retention and the search index."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import islice

from hermes_observability.config.profile import Profile
from hermes_observability.journal.retention import prune
from hermes_observability.journal.search_index import SMALL_BACKLOG, backlog, update_index
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.worker.periodic import Periodic
from hermes_observability.worker.recording.catch_up import catch_up


class Upkeep(Periodic):
    """Does a little of it every half minute. It calls `spans_finished` when there is something new to send."""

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
        return self._SECONDS
