"""One round of delivery, and the account that it gives of itself."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hermes_observability._util.progress import Say
from hermes_observability._util.units import counted, duration, number
from hermes_observability.config.profile import Profile
from hermes_observability.health.destinations import DestinationHealth, match_outboxes, unlisted
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats
from hermes_observability.metrics.push import push_metrics
from hermes_observability.model.destination import DestinationSpec, Verdict
from hermes_observability.worker.delivery.drain import Lane, Limits, Push, wait_for
from hermes_observability.worker.delivery.shipper import StepResult

_PROGRESS_EVERY = 2.0


@dataclass(frozen=True)
class Delivery:
    """What one round of sending did for one destination."""

    account: DestinationHealth
    sent: int = 0
    dropped: int = 0
    trouble: str | None = None  # why spans wait, or what else went wrong
    metrics: str | None = None  # "pushed", or why not

    @property
    def ok(self) -> bool:
        return not (self.account.stats.waiting or self.dropped or self.trouble) and self.metrics in (None, "pushed")

    def json(self) -> dict[str, object]:
        own = {"sent": self.sent, "dropped": self.dropped, "trouble": self.trouble, "metrics": self.metrics}
        return self.account.json() | own


def deliver(
    journal: Journal,
    known: Sequence[DestinationSpec],
    chosen: Sequence[DestinationSpec],
    limits: Limits,
    say: Say,
    push: Push | None = None,
) -> list[Delivery]:
    """Send to `chosen`. Gives an entry for each of them, and one for each backlog that none of `known` takes."""
    before, started_ns = {entry.id: entry for entry in delivery_stats(journal)}, time.time_ns()
    lanes = {spec.name: Lane(journal.directory, spec, limits, push) for spec in chosen}
    wait_for(list(lanes.values()), _Commentary(journal, before, chosen, limits, say))
    return [
        _delivery(account, before.get(account.stats.id), lane, started_ns, pushes=push is not None)
        if (lane := lanes.get(account.name) if account.spec else None)
        else Delivery(account)
        for account in match_outboxes(known, delivery_stats(journal))
        if account.spec in chosen or account.state == "stranded"
    ]


def _delivery(
    account: DestinationHealth, before: DeliveryStats | None, lane: Lane, started_ns: int, *, pushes: bool
) -> Delivery:
    now = account.stats
    sent = now.accepted - (before.accepted if before else 0)
    dropped = sum(now.lost.values()) - (sum(before.lost.values()) if before else 0)
    metrics = None
    if pushes and "metrics" in lane.spec.signals:
        metrics = "Time ran out before the push of metrics was answered."
        if result := lane.pushed:
            whole = result.verdict is Verdict.DELIVERED and not result.refused
            metrics = "pushed" if whole else f"{result.cause} {result.fix}".strip()
    return Delivery(account, sent, dropped, _trouble(now, lane, started_ns), metrics)


def _trouble(entry: DeliveryStats, lane: Lane, started_ns: int) -> str | None:
    if lane.error:
        return str(lane.error)
    if lane.unavailable:
        return f"{lane.unavailable.cause} {lane.unavailable.fix}".strip()
    unanswered = f"Time ran out while {entry.address} had not answered."
    if entry.attempt_ns and entry.error_verdict == Verdict.IN_DOUBT and lane.step is not StepResult.BUSY:
        return unanswered
    if (entry.error_ns or 0) >= started_ns and (entry.failing_since_ns or entry.in_doubt):
        held = f" It asks us to wait {duration(lane.due_in)}." if lane.due_in > 60 else ""
        return f"{entry.error_cause} {entry.error_fix}".strip() + held
    if not entry.waiting:
        return " ".join(unlisted(entry)) if entry.unlisted else None
    if lane.step is StepResult.BUSY:
        return "Another process is sending to it."
    if entry.attempt_ns:
        return unanswered
    if entry.in_doubt:
        return "They may have arrived, and are sent again only once the backend has had time to list them."
    if entry.waiting == entry.suspects:
        return f"{entry.error_cause} It takes other spans, so these are set aside and tried alone."
    if lane.step is StepResult.IDLE:
        return "It takes whole turns, and these are still running."
    return "Time ran out. Run this again for the rest."


class _Commentary:
    """A running account of each destination's progress. Called often, it speaks only when there is news."""

    def __init__(
        self,
        journal: Journal,
        before: Mapping[int, DeliveryStats],
        specs: Sequence[DestinationSpec],
        limits: Limits,
        say: Say,
    ) -> None:
        self._journal, self._before, self._specs, self._limits = journal, before, specs, limits
        self._say = say
        self._said: dict[int, str] = {}
        self._at = time.monotonic()

    def __call__(self) -> None:
        if time.monotonic() - self._at < _PROGRESS_EVERY:
            return
        self._at = time.monotonic()
        for entry in delivery_stats(self._journal):
            if entry.waiting and entry.id in self._before and any(map(entry.belongs_to, self._specs)):
                text = self._text(entry)
                if self._said.get(entry.id) != text:
                    self._say(f"{entry.name}: {text}")
                self._said[entry.id] = text

    def _text(self, entry: DeliveryStats) -> str:
        sent = entry.accepted - self._before[entry.id].accepted
        text = f"{number(sent)} of {counted(sent + entry.waiting, 'span')} sent"
        if entry.in_doubt == entry.waiting and not entry.attempt_ns:
            settle = duration(self._limits.timing.settle)
            return f"{text}; the rest may have arrived, which takes up to {settle} to tell"
        return f"{text}; trying again. {entry.error_cause}" if entry.failing_since_ns else text


def pusher(profile: Profile) -> Push:
    return lambda journal, spec, force: push_metrics(journal, spec, profile.name, force=force)
