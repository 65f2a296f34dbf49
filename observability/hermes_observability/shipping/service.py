"""`ship --follow`: delivery as a service."""

from __future__ import annotations

import math
import signal
import time
from pathlib import Path

from hermes_observability._util.progress import Say
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.retention import prune
from hermes_observability.shipping.delivery import pusher
from hermes_observability.worker.delivery.drain import Lane, Limits, wind_up
from hermes_observability.worker.upkeep import catch_up

_READ_EVERY = 2.0  # the settings, and what dead processes left
_PRUNE_EVERY = 300.0
_GRACE = 5.0  # well within the 10 s after which container runtimes kill


class Service:
    """The loop of `ship --follow`. It keeps a lane for each destination, as the settings change."""

    def __init__(self, home: Path, say: Say) -> None:
        self._home, self._say = home, say
        self._lanes: list[Lane] = []
        self._said: list[str] = []
        self._pruned: tuple[float, object] = (-math.inf, None)
        self._stopping = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        handlers = {number: signal.signal(number, self._stop) for number in (signal.SIGTERM, signal.SIGINT)}
        with Journal(data_directory(self._home)) as journal:
            try:
                while not self._stopping:
                    self._round(journal, load_profile(self._home))
                    until = time.monotonic() + _READ_EVERY
                    while not self._stopping and time.monotonic() < until:
                        time.sleep(0.1)
            finally:
                wind_up(self._lanes, _GRACE)
                for number, handler in handlers.items():
                    signal.signal(number, handler)
        self._tell(["Stopped."])

    def _stop(self, *_: object) -> None:
        self._stopping = True  # a plain flag: setting an Event in a signal handler can deadlock

    def _round(self, journal: Journal, profile: Profile) -> None:
        names = ", ".join(spec.name for spec in profile.destinations if spec.signals)
        news = [f"Sending to {names}." if names else "No destination is set yet.", *map(str, profile.problems)]
        try:
            self._assign(journal, profile)
            catch_up(profile, journal)
            self._prune(journal, profile)
        except JournalError as error:
            news.append(str(error))
        self._tell(news)

    def _assign(self, journal: Journal, profile: Profile) -> None:
        """A destination whose settings or keys changed gets a new lane, which tries at once."""
        specs = [spec for spec in profile.destinations if spec.signals]
        kept = [lane for lane in self._lanes if lane.spec in specs and lane.thread.is_alive()]
        wind_up([lane for lane in self._lanes if lane not in kept], 0)
        self._lanes = kept
        bind(journal, profile.taking("traces"))
        for spec in specs:
            if spec not in [lane.spec for lane in kept]:
                limits = Limits(patience=math.inf)
                self._lanes.append(Lane(journal.directory, spec, limits, pusher(profile), follow=True))

    def _prune(self, journal: Journal, profile: Profile) -> None:
        retention, (at, under) = profile.settings.retention, self._pruned
        if retention != under or time.monotonic() - at >= _PRUNE_EVERY:
            prune(journal, retention.days, retention.megabytes, lambda: self._stopping)
            self._pruned = time.monotonic(), retention

    def _tell(self, news: list[str]) -> None:
        for text in news:
            if text not in self._said:
                self._say(text)
        self._said = news
