"""The outcome of one check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from hermes_observability._util.times import age
from hermes_observability._util.units import duration
from hermes_observability.model.problems import Problem

if TYPE_CHECKING:
    from hermes_observability.config.profile import Profile


class Status(StrEnum):
    """The verdict of a check."""

    OK = "OK"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that was checked, with its verdict and what to do about it."""

    name: str
    status: Status
    detail: str
    fix: str = ""
    #: Tells one failure from another of the same name, and stays the same while it lasts. The watch reports each once.
    mark: str = ""
    problem: Problem | None = None  # the one that it reports, if that came from elsewhere

    def as_problem(self) -> Problem | None:
        """None unless it failed or carries a notice."""
        if self.status is not Status.FAILED:
            return self.problem
        return replace(self.problem, notice=False) if self.problem else Problem(self.name, self.detail, self.fix)

    def json(self) -> dict[str, object]:
        return {"name": self.name, "status": self.status, "detail": self.detail, "fix": self.fix or None}


def worst(checks: Iterable[Check]) -> Status:
    found = {check.status for check in checks}
    return next((status for status in (Status.FAILED, Status.UNKNOWN) if status in found), Status.OK)


def ok(name: str, detail: str, fix: str = "") -> Check:
    return Check(name, Status.OK, detail, fix)


def failed(name: str, cause: str, fix: str, mark: str = "") -> Check:
    return Check(name, Status.FAILED, cause, fix, mark)


def unknown(name: str, cause: str, fix: str = "") -> Check:
    return Check(name, Status.UNKNOWN, cause, fix)


def from_problem(name: str, problem: Problem) -> Check:
    detail = problem.cause if problem.subject == name else f"{problem.subject}: {problem.cause}"
    if problem.notice:
        return Check(name, Status.OK, detail, problem.fix, problem=problem)
    return Check(name, Status.FAILED, detail, problem.fix, problem.subject, problem)


def masker(profile: Profile) -> Callable[[str], str]:
    """For text that quotes Hermes, a package or a backend."""
    from hermes_observability.privacy.redaction import Redactor

    redactor = Redactor(profile.secrets)
    return lambda text: redactor.redact(text)[0]


def ago(moment_ns: float) -> str:
    return f"{duration(age(moment_ns))} ago"
