"""The health of each destination: its backlog, its pushes of metrics, and backlogs that belong to no destination."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from hermes_observability._util.times import iso_time
from hermes_observability._util.units import counted
from hermes_observability.insights.health.checks import Check, Status, age, ago, failed, ok, unknown, worst
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats
from hermes_observability.journal.pushes import PushStatus, failing, push_status
from hermes_observability.model.destination import DestinationSpec, Verdict
from hermes_observability.model.problems import Problem

if TYPE_CHECKING:
    from hermes_observability.config.profile import Profile

BACKLOG = "backlog"
_UNANSWERED_SECONDS = 60  # an attempt older than this is taken to have failed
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

    books: DeliveryStats  # all zero, with the id 0, for a destination that has never been used
    spec: DestinationSpec | None  # None where no destination here has this address and project
    heirs: Sequence[str]  # the destinations that could take its backlog, the likeliest first
    unanswered: bool = False  # its last attempt never got an answer, and the process that made it is gone
    push: Push | None = None  # None unless it takes metrics

    @property
    def name(self) -> str:
        return self.spec.name if self.spec else self.books.name

    @property
    def in_use(self) -> bool:
        return self.spec is not None and "traces" in self.spec.signals

    @property
    def failing(self) -> bool:
        """Whether the last attempt to send spans failed or went unanswered, and left some undelivered."""
        books = self.books
        refused = books.failing_since_ns is not None and bool(books.waiting or books.flush_failed)
        return refused or self._timed_out

    @property
    def state(self) -> str:
        """Of its spans: ok, waiting, failing, unknown, unused, stranded, former, "metrics only" or off."""
        books = self.books
        if not self.in_use:
            if books.waiting:
                return "stranded"
            return "former" if self.spec is None else "metrics only" if self.spec.signals else "off"
        if self.failing or books.failing_since_ns:
            return "failing" if self.failing else "unknown"
        return "waiting" if books.waiting else "ok" if books.recorded else "unused"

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
        return f"hermes trace ship --move {self.books.id} --to {shlex.quote(self.heirs[0]) if self.heirs else 'NAME'}"

    def checks(self, tolerance: Tolerance = Tolerance(), *, assume_in_use: bool = False) -> list[Check]:  # noqa: B008
        """With `assume_in_use`, an outbox that has no destination here is judged as if it had."""
        found = []
        if self.books.id and (self.in_use or assume_in_use):
            found.append(self._check_spans(tolerance))
        elif self.books.waiting:
            spans = counted(self.books.waiting, "span")
            cause = f"{spans} for {self.books.address} cannot go: it is no longer a destination."
            found.append(failed(f"{BACKLOG} {self.name}", cause, " ".join(map(str.strip, self.why_stranded()))))
        return found + ([self._check_push(self.push, tolerance.grace)] if self.push else [])

    def why_stranded(self) -> list[str]:
        if self.spec:
            cause = "It takes no traces now. Turn it on again"
        else:
            cause = "No destination here has this address and project. Set it again"
        return [f"{cause}, or move the spans:", f"  {self.move_command}"]

    def json(self) -> dict[str, object]:
        books = self.books
        error = {"at": iso_time(books.error_ns), "verdict": books.error_verdict, "cause": books.error_cause}
        return {
            "name": self.name,
            "type": books.type,
            "address": books.address,
            "outbox": books.id or None,
            "state": self.state,
            "recorded": books.recorded,
            "delivered": books.delivered,
            "waiting": books.waiting,
            "in_doubt": books.in_doubt,
            "sampled_out": books.sampled_out,
            "lost": dict(books.lost),
            "lag_seconds": round(age(books.oldest_ns), 3) if books.oldest_ns else 0,
            "last_delivery": iso_time(books.delivered_ns),
            "failing_since": iso_time(books.failing_since_ns),
            "last_error": {**error, "fix": books.error_fix} if books.error_ns else None,
            "move_command": self.move_command,
        }

    @property
    def _timed_out(self) -> bool:
        overdue = self.books.attempt_ns is not None and age(self.books.attempt_ns) > _UNANSWERED_SECONDS
        return bool(self.books.waiting) and (self.unanswered or overdue)

    def _check_spans(self, tolerance: Tolerance) -> Check:
        books = self.books
        name, waiting = f"{BACKLOG} {self.name}", f"Waiting: {counted(books.waiting, 'span')}."
        if books.failing_since_ns is not None:
            cause = f"{books.error_cause} Sending began to fail {ago(books.failing_since_ns)}. {waiting}"
            if self.failing and (
                books.error_verdict == Verdict.BLOCKED or age(books.failing_since_ns) >= tolerance.grace
            ):
                return failed(name, cause, _then_ship(books.error_fix))
            return unknown(name, cause, _NEXT_ATTEMPT)
        if self._timed_out:
            cause = f"An attempt made {ago(books.attempt_ns or 0)} was never answered. {waiting}"
            if age(books.attempt_ns or 0) >= tolerance.grace:
                return failed(name, cause, _then_ship("Check that the backend is up."))
            return unknown(name, cause, _NEXT_ATTEMPT)
        if books.suspects:
            cause = f"It takes other spans, but fails on {counted(books.suspects, 'span')}. {books.error_cause}"
            fix = "The backend's log should say why. They are tried alone, and dropped after an hour of this."
            return (failed if age(books.oldest_ns or 0) >= tolerance.grace else unknown)(name, cause, fix)
        if books.oldest_ns is not None and age(max(books.oldest_ns, books.delivered_ns or 0)) > tolerance.patience:
            return failed(name, f"{waiting} The oldest ended {ago(books.oldest_ns)}, and nothing is sending.", _SHIP)
        if books.delivered_ns is None:
            return unknown(name, f"Nothing has been accepted yet. {waiting}", _SHIP if books.waiting else "")
        return ok(name, f"The last export was accepted {ago(books.delivered_ns)}. {waiting}")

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
            each.books,
            each.spec,
            each.heirs,
            _unanswered(journal, each.books),
            Push(push_status(journal, each.spec), failing(journal, each.spec)) if each.spec and each.push else None,
        )
        for each in match_outboxes(specs, delivery_stats(journal))
    ]


def match_outboxes(specs: Sequence[DestinationSpec], all_books: Sequence[DeliveryStats]) -> list[DestinationHealth]:
    """As `read_destinations`, from the outboxes' counts alone."""

    def health(books: DeliveryStats, spec: DestinationSpec | None) -> DestinationHealth:
        takers = [each for each in specs if "traces" in each.signals]
        heirs = [each.name for each in sorted(takers, key=lambda s: (s.name != books.name, s.type != books.type))]
        push = Push(PushStatus(), False) if spec and "metrics" in spec.signals else None
        return DestinationHealth(books, spec, heirs, push=push)

    own = [(next((books for books in all_books if books.belongs_to(spec)), _unused(spec)), spec) for spec in specs]
    rest = [(books, None) for books in all_books if books.recorded and not any(map(books.belongs_to, specs))]
    return [health(books, spec) for books, spec in [*own, *rest]]


def outbox_health(journal: Journal) -> list[DestinationHealth]:
    """Every outbox, for a reader that does not know the settings. Call it outside a snapshot."""
    return [DestinationHealth(books, None, (), _unanswered(journal, books)) for books in delivery_stats(journal)]


def outboxes_in_use(journal: Journal) -> list[DeliveryStats]:
    """Without the empty ones that a corrected address or key has left behind."""
    every = delivery_stats(journal)
    latest = {each.name: each for each in sorted(every, key=lambda e: max(e.delivered_ns or 0, e.error_ns or 0))}
    return [each for each in every if each.waiting or latest[each.name] is each]


def breaks_delivery(problem: Problem) -> bool:
    """Whether a problem in the settings keeps spans from a destination."""
    about_variables = problem.subject.isupper()
    return not problem.notice and (about_variables or problem.subject.startswith(("destinations", "config.", ".env")))


def _unanswered(journal: Journal, books: DeliveryStats) -> bool:
    """Whoever has an attempt under way holds the outbox's lock."""
    if books.attempt_ns is None:
        return False
    outbox = Outbox(journal, books.id)
    with closing(outbox.lock), outbox.claimed() as ours:
        return ours and outbox.state().attempt_ns is not None


def _then_ship(fix: str | None) -> str:
    return f"{fix} Then run `hermes trace ship`." if fix else _SHIP


def _unused(spec: DestinationSpec) -> DeliveryStats:
    never = (None,) * 7
    return DeliveryStats(0, spec.name, spec.type, spec.address, spec.project, 0, 0, 0, *never, False, 0, 0, None, {})


# Released functions, each of which gives a part of `DestinationHealth.checks`.


def check_outbox(outbox: DeliveryStats, *, grace: float, patience: float) -> Check:
    return DestinationHealth(outbox, None, ()).checks(Tolerance(grace, patience), assume_in_use=True)[0]


def check_backlog(profile: Profile, journal: Journal) -> Iterator[Check]:
    for each in read_destinations(journal, profile.destinations):
        yield from (check for check in each.checks() if check.name.startswith(BACKLOG))


def check_pushes(profile: Profile, journal: Journal, *, grace: float) -> Iterator[Check]:
    return (each.checks(Tolerance(grace))[-1] for each in read_destinations(journal, profile.destinations) if each.push)
