"""Keeps the right senders running for a home's destinations, and lets them finish as the worker ends."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from hermes_observability._util.guard import log
from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Outbox
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.worker.delivery.senders import MetricsSender, Sender, SpanSender

_LOOK_SECONDS = 0.1


class Pool:
    """The senders of one home. They call `outdated` while their settings have changed on disk."""

    def __init__(self, profile: Profile, outdated: Callable[[], None]) -> None:
        self._directory, self._outdated = profile.directory, outdated
        self._senders: dict[tuple[object, object], tuple[DestinationSpec, Sender]] = {}

    def assign(self, profile: Profile, opening: int, outboxes: Mapping[int, DestinationSpec]) -> None:
        """Call it when the settings or the journal have changed."""
        wanted: dict[tuple[object, object], DestinationSpec] = {(opening, id): spec for id, spec in outboxes.items()}
        wanted |= {("metrics", spec.name): spec for spec in profile.taking("metrics")}
        kept = {key: entry for key, entry in self._senders.items() if wanted.get(key) == entry[0]}
        for key in self._senders.keys() - kept.keys():
            self._senders[key][1].stop()
        for key, spec in wanted.items():
            if key in kept:
                kept[key][1].profile = profile
                continue
            if isinstance(outbox := key[1], int):
                kept[key] = spec, SpanSender(profile, outbox, spec, self._outdated)
            else:
                kept[key] = spec, MetricsSender(profile, spec, self._outdated)
            kept[key][1].start()
        self._senders = kept

    def wake(self) -> None:
        for _, sender in self._senders.values():
            sender.wake()

    def flush(self) -> None:
        for _, sender in self._senders.values():
            if isinstance(sender, SpanSender):
                sender.flush_soon()

    def has_work(self) -> bool:
        """Whether spans wait to be sent, or metrics are pushed, which must go on while the agent lives."""
        outboxes = [outbox for _, outbox in self._senders if isinstance(outbox, int)]
        if len(outboxes) < len(self._senders):
            return True
        with suppress(JournalError), Journal(self._directory, read_only=True) as journal:
            states = [Outbox(journal, outbox).state() for outbox in outboxes]
            return any(state.waiting or state.oldest_doubt_ns for state in states)
        return False

    def finish(self, deadline: float) -> None:
        """Let each destination have what is left, until it fails or is silent. It returns by the deadline."""
        senders = [sender for _, sender in self._senders.values()]
        for sender in senders:
            sender.finish()
        try:
            with Journal(self._directory, read_only=True) as journal:
                while senders and (left := deadline - time.monotonic()) > 0:
                    senders[0].done.wait(min(left, _LOOK_SECONDS))
                    senders = [each for each in senders if not each.done.is_set() and each.worth_waiting(journal)]
        except JournalError as error:
            log.debug("Nothing more is sent: %s", error)
