"""The health of each destination: its backlog, its pushes of metrics, and backlogs that belong to no destination."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability._util.times import age, iso_time
from hermes_observability._util.units import counted
from hermes_observability.health.checks import Check, Status, ago, failed, ok, unknown, worst
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats, is_unanswered
from hermes_observability.journal.pushes import PushStatus, failing, push_status
from hermes_observability.model.destination import DestinationSpec, Verdict
from hermes_observability.model.problems import Problem

BACKLOG = "backlog"
_SHIP = "Run `hermes trace ship`."
_NEXT_ATTEMPT = "The next attempt will show whether it is fixed."


class Tolerance(NamedTuple):
    """How many seconds trouble may last before it counts as a failure."""

    grace: float = 0  # for an error that may pass by itself
    patience: float = 600  # for spans that nobody sends


class Push(NamedTuple):
    """The last push of metrics to a destination."""

    status: PushStatus
    failing: bool


@dataclass(frozen=True)
class DestinationHealth:
    """A destination with its outbox, or an outbox that no destination here uses."""

    stats: DeliveryStats  # all zero, with the id 0, for a destination that has never been used
    spec: DestinationSpec | None  # None where no destination here has this address and project
    heirs: Sequence[str]  # the destinations that could take its backlog, the likeliest first
    unanswered: bool = False  # its last attempt never got an answer, and the process that made it is gone
    push: Push | None = None  # None unless it takes metrics

    @property
    def name(self) -> str:
        return self.spec.name if self.spec else self.stats.name

    @property
    def in_use(self) -> bool:
        return self.spec is not None and "traces" in self.spec.signals

    @property
    def failing(self) -> bool:
        return self.stats.failing(self.unanswered)

    @property
    def state(self) -> str:
        """Of its spans: ok, waiting, failing, unknown, unused, stranded, former, "metrics only" or off."""
        stats = self.stats
        if not self.in_use:
            if stats.waiting:
                return "stranded"
            return "former" if self.spec is None else "metrics only" if self.spec.signals else "off"
        if self.failing or stats.failing_since_ns:
            return "failing" if self.failing else "unknown"
        return "waiting" if stats.waiting else "ok" if stats.recorded else "unused"

    @property
    def label(self) -> str:
        """What to show people: `state`, or else "behind" or "metrics failing"."""
        if self.state in ("failing", "stranded") or self.status is not Status.FAILED:
            return self.state
        return "metrics failing" if self.push and self.push.failing else "behind"

    @property
    def status(self) -> Status:
        return worst(self.checks())

    @property
    def move_command(self) -> str | None:
        if self.state != "stranded":
            return None
        return f"hermes trace ship --move {self.stats.id} --to {shlex.quote(self.heirs[0]) if self.heirs else 'NAME'}"

    def checks(self, tolerance: Tolerance = Tolerance(), *, assume_in_use: bool = False) -> list[Check]:  # noqa: B008
        """With `assume_in_use`, an outbox that has no destination here is judged as if it had."""
        found = []
        if self.stats.id and (self.in_use or assume_in_use):
            found.append(self._check_spans(tolerance))
        elif self.stats.waiting:
            spans = counted(self.stats.waiting, "span")
            cause = f"{spans} for {self.stats.address} cannot go: it is no longer a destination."
            found.append(failed(f"{BACKLOG} {self.name}", cause, " ".join(map(str.strip, self.why_stranded()))))
        return found + ([self._check_push(self.push, tolerance.grace)] if self.push else [])

    def why_stranded(self) -> list[str]:
        if self.spec:
            cause = "It takes no traces now. Turn it on again"
        else:
            cause = "No destination here has this address and project. Set it again"
            if self.stats.type == "langfuse" and self.name in self.heirs:
                cause = "If only the keys have changed, `hermes trace ship` sends them. If not, set it again"
        return [f"{cause}, or move the spans:", f"  {self.move_command}"]

    def json(self) -> dict[str, object]:
        stats = self.stats
        error = {"at": iso_time(stats.error_ns), "verdict": stats.error_verdict, "cause": stats.error_cause}
        return {
            "name": self.name,
            "type": stats.type,
            "address": stats.address,
            "outbox": stats.id or None,
            "state": self.state,
            "recorded": stats.recorded,
            "delivered": stats.delivered,
            "waiting": stats.waiting,
            "in_doubt": stats.in_doubt,
            "unlisted": stats.unlisted,
            "missed": stats.missed,
            "sampled_out": stats.sampled_out,
            "lost": dict(stats.lost),
            "lag_seconds": round(age(stats.oldest_ns), 3) if stats.oldest_ns else 0,
            "last_delivery": iso_time(stats.delivered_ns),
            "failing_since": iso_time(stats.failing_since_ns),
            "last_error": {**error, "fix": stats.error_fix} if stats.error_ns else None,
            "move_command": self.move_command,
        }

    def _check_spans(self, tolerance: Tolerance) -> Check:
        stats = self.stats
        name, waiting = f"{BACKLOG} {self.name}", f"Waiting: {counted(stats.waiting, 'span')}."
        if stats.failing_since_ns is not None:
            cause = f"{stats.error_cause} Sending began to fail {ago(stats.failing_since_ns)}. {waiting}"
            if self.failing and (
                stats.error_verdict == Verdict.BLOCKED or age(stats.failing_since_ns) >= tolerance.grace
            ):
                return failed(name, cause, _then_ship(stats.error_fix))
            return unknown(name, cause, _NEXT_ATTEMPT)
        if stats.timed_out(self.unanswered):
            cause = f"An attempt made {ago(stats.attempt_ns or 0)} was never answered. {waiting}"
            if age(stats.attempt_ns or 0) >= tolerance.grace:
                return failed(name, cause, _then_ship("Check that the backend is up."))
            return unknown(name, cause, _NEXT_ATTEMPT)
        if stats.suspects:
            cause = f"It takes other spans, but fails on {counted(stats.suspects, 'span')}. {stats.error_cause}"
            fix = "The backend's log should say why. They are tried alone, and dropped after an hour of this."
            return (failed if age(stats.oldest_ns or 0) >= tolerance.grace else unknown)(name, cause, fix)
        if stats.unlisted:
            return failed(name, *unlisted(stats))
        if stats.oldest_ns is not None and age(max(stats.oldest_ns, stats.delivered_ns or 0)) > tolerance.patience:
            return failed(name, f"{waiting} The oldest ended {ago(stats.oldest_ns)}, and nothing is sending.", _SHIP)
        if stats.delivered_ns is None:
            return unknown(name, f"Nothing has been accepted yet. {waiting}", _SHIP if stats.waiting else "")
        return ok(name, f"The last export was accepted {ago(stats.delivered_ns)}. {waiting}")

    def _check_push(self, push: Push, grace: float) -> Check:
        name, last = f"metrics {self.name}", push.status
        if push.failing:
            cause = f"The last push failed. {last.cause or 'It got no answer.'}"
            passing = last.verdict in (None, Verdict.RETRY, Verdict.IN_DOUBT)
            if passing and age(last.delivered_ns or 0) < grace:
                return unknown(name, cause, _NEXT_ATTEMPT)
            return failed(name, cause, _then_ship(last.fix))
        if last.delivered_ns is None:
            return unknown(name, "No push has been accepted yet.", _SHIP)
        if last.cause:
            return unknown(name, f"The last push was accepted in part. {last.cause}", last.fix)
        return ok(name, f"The last push was accepted {ago(last.delivered_ns)}.")


def read_destinations(journal: Journal, specs: Sequence[DestinationSpec]) -> list[DestinationHealth]:
    """These destinations, and then the other outboxes that have had spans. Call it outside a snapshot."""
    return [
        DestinationHealth(
            each.stats,
            each.spec,
            each.heirs,
            is_unanswered(journal, each.stats),
            Push(push_status(journal, each.spec), failing(journal, each.spec)) if each.spec and each.push else None,
        )
        for each in match_outboxes(specs, delivery_stats(journal))
    ]


def match_outboxes(specs: Sequence[DestinationSpec], all_stats: Sequence[DeliveryStats]) -> list[DestinationHealth]:
    """As `read_destinations`, from the outboxes' counts alone."""

    def health(stats: DeliveryStats, spec: DestinationSpec | None) -> DestinationHealth:
        takers = [each for each in specs if "traces" in each.signals]
        heirs = [each.name for each in sorted(takers, key=lambda s: (s.name != stats.name, s.type != stats.type))]
        push = Push(PushStatus(), False) if spec and "metrics" in spec.signals else None
        return DestinationHealth(stats, spec, heirs, push=push)

    own = [(next((stats for stats in all_stats if stats.belongs_to(spec)), _unused(spec)), spec) for spec in specs]
    rest = [(stats, None) for stats in all_stats if stats.recorded and not any(map(stats.belongs_to, specs))]
    return [health(stats, spec) for stats, spec in [*own, *rest]]


def outboxes_in_use(journal: Journal) -> list[DeliveryStats]:
    """Without the empty ones that a corrected address or key has left behind."""
    every = delivery_stats(journal)
    latest = {each.name: each for each in sorted(every, key=lambda e: max(e.delivered_ns or 0, e.error_ns or 0))}
    return [each for each in every if each.waiting or latest[each.name] is each]


def unlisted(stats: DeliveryStats) -> tuple[str, str]:
    """The cause and the fix, for spans that a backend has accepted and does not list."""
    cause = f"It accepted {counted(stats.unlisted, 'span')} that it does not list, and may still have queued."
    return cause, "Check its worker and its database. Then run `hermes trace ship`, which sends what is missing."


def breaks_delivery(problem: Problem) -> bool:
    """Whether a problem in the settings keeps spans from a destination."""
    about_variables = problem.subject.isupper()
    return not problem.notice and (about_variables or problem.subject.startswith(("destinations", "config.", ".env")))


def _then_ship(fix: str | None) -> str:
    return f"{fix} Then run `hermes trace ship`." if fix else _SHIP


def _unused(spec: DestinationSpec) -> DeliveryStats:
    never = (None,) * 7
    return DeliveryStats(0, spec.name, spec.type, spec.address, spec.project, 0, 0, 0, *never, False, 0, 0, None, {})
