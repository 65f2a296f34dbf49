"""Each destination beside its books, and the backlogs that belong to none."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from hermes_observability.cli.screen import iso_time, seconds_since
from hermes_observability.journal.outboxes import DeliveryStats
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.problems import Problem

_UNANSWERED_SECONDS = 60  # an attempt older than this is taken to have failed


@dataclass(frozen=True)
class Account:
    books: DeliveryStats  # all zero, with the id 0, for a destination that has never been used
    spec: DestinationSpec | None  # None where no destination here has this address and project
    heirs: Sequence[str]  # the destinations that could take its backlog, the likeliest first
    unanswered: bool = False  # its last attempt never got an answer, and the process that made it is gone

    @property
    def name(self) -> str:
        return self.spec.name if self.spec else self.books.name

    @property
    def in_use(self) -> bool:
        return self.spec is not None and "traces" in self.spec.signals

    @property
    def state(self) -> str:
        books = self.books
        if not self.in_use:
            if books.waiting:
                return "stranded"
            return "former" if self.spec is None else "metrics only" if self.spec.signals else "off"
        overdue = books.attempt_ns and seconds_since(books.attempt_ns) > _UNANSWERED_SECONDS
        if books.failing_since_ns or self.unanswered or overdue:
            return "failing"
        return "waiting" if books.waiting else "ok" if books.recorded else "unused"

    @property
    def move_command(self) -> str | None:
        if self.state != "stranded":
            return None
        return f"hermes trace ship --move {self.books.id} --to {shlex.quote(self.heirs[0]) if self.heirs else 'NAME'}"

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
            "lag_seconds": round(seconds_since(books.oldest_ns), 3) if books.oldest_ns else 0,
            "last_delivery": iso_time(books.delivered_ns),
            "failing_since": iso_time(books.failing_since_ns),
            "last_error": {**error, "fix": books.error_fix} if books.error_ns else None,
            "move_command": self.move_command,
        }


def accounts(specs: Sequence[DestinationSpec], all_books: Sequence[DeliveryStats]) -> list[Account]:
    def heirs(books: DeliveryStats) -> list[str]:
        takers = [spec for spec in specs if "traces" in spec.signals]
        return [spec.name for spec in sorted(takers, key=lambda s: (s.name != books.name, s.type != books.type))]

    own = [(next((books for books in all_books if books.belongs_to(spec)), _unused(spec)), spec) for spec in specs]
    rest = [(books, None) for books in all_books if books.recorded and not any(map(books.belongs_to, specs))]
    return [Account(books, spec, heirs(books)) for books, spec in [*own, *rest]]


def breaks_delivery(problem: Problem) -> bool:
    """Whether a problem in the settings keeps spans from a destination."""
    about_variables = problem.subject.isupper()
    return not problem.notice and (about_variables or problem.subject.startswith(("destinations", "config.", ".env")))


def _unused(spec: DestinationSpec) -> DeliveryStats:
    never = (None,) * 7
    return DeliveryStats(0, spec.name, spec.type, spec.address, spec.project, 0, 0, 0, *never, False, 0, 0, None, {})
