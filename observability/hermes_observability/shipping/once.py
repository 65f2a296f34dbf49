"""One run of `ship`: close what is left open, queue what was asked for, and send."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hermes_observability._util.progress import Say
from hermes_observability._util.times import LATEST_NS
from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.folder import wait_for_workers
from hermes_observability.journal.outboxes import bind, enqueue, history
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.shipping.backlog import move_backlog, queue_history
from hermes_observability.shipping.delivery import Delivery, deliver, pusher
from hermes_observability.worker.delivery.drain import PATIENCE, Limits
from hermes_observability.worker.delivery.verification import Verification, verify
from hermes_observability.worker.recording.failed_runs import record_failed_runs_of
from hermes_observability.worker.upkeep import catch_up


@dataclass(frozen=True)
class ShipOptions:
    """The flags of `ship` that add work before it sends. All but `verify` are about the first chosen destination."""

    move: str | None = None
    since_ns: int | None = None
    until_ns: int = LATEST_NS
    again: bool = False
    verify: Sequence[DestinationSpec] = ()


@dataclass
class Shipped:
    """What one run of `ship` did."""

    deliveries: list[Delivery] = field(default_factory=list)
    queued: dict[str, dict[str, int]] = field(default_factory=dict)  # the counts of "moved" and of "history"
    verified: dict[str, Verification] = field(default_factory=dict)  # by destination


def ship(
    profile: Profile, chosen: Sequence[DestinationSpec], options: ShipOptions, limits: Limits, say: Say
) -> Shipped:
    shipped, seconds = Shipped(), max(0.0, limits.deadline - time.monotonic())
    # A worker that is finishing may still be writing a file. Half the time is kept for our own try.
    wait_for_workers(profile.directory, min(PATIENCE, seconds) / 2, until_sent=True)
    with Journal(profile.directory, wal=profile.wal, patience=min(10, seconds)) as journal:
        record_failed_runs_of(profile.home)
        if not (journal.path.exists() or options.move):
            return shipped
        catch_up(profile, journal)
        if options.move:
            shipped.queued["moved"] = move_backlog(journal, profile, options.move, chosen[0], say)
        bind(journal, profile.taking("traces"))
        period = options.since_ns or 0, options.until_ns
        if options.verify:
            say("Reading back. A span that is not listed gets a minute to show before it is sent again.")
            shipped.verified = {spec.name: verify(journal, spec, *period, limits) for spec in options.verify}
        elif options.since_ns is not None:
            counts = queue_history(journal, chosen[0], *period, limits.deadline, say, again=options.again)
            shipped.queued["history"] = counts
        shipped.deliveries = deliver(journal, profile.destinations, chosen, limits, say, pusher(profile))
    return shipped


def ship_everything(directory: Path, destinations: Sequence[DestinationSpec], say: Say) -> list[Delivery]:
    """Send all of a journal, such as the demo's, to another home's destinations. No turn is sampled out."""
    specs = [replace(spec, sample_rate=1.0) for spec in destinations]
    with Journal(directory) as journal:
        for outbox, spec in bind(journal, specs).items():
            enqueue(journal, outbox, history(journal, outbox, spec, 0).new)
        return deliver(journal, specs, specs, Limits(), say)
