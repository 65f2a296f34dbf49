"""The health model as badges. Green means that something arrived, and that nothing waits or was lost."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hermes_observability._util.times import age
from hermes_observability._util.units import counted, duration
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Status
from hermes_observability.health.destinations import DestinationHealth
from hermes_observability.health.summary import read_health
from hermes_observability.model.problems import LOSS_REASONS, Problem

_STATES = {
    "ok": "Up to date",
    "unknown": "Last attempt failed",
    "unused": "Nothing sent yet",
    "stranded": "Not in use here",
    "former": "Not in use here",
    "metrics only": "Takes no traces",
}


class Badge(NamedTuple):
    """One line of the overview's list of destinations and problems."""

    name: str
    type: str
    tone: Literal["good", "idle", "warn", "bad"]
    state: str
    notes: Sequence[str]


def badges(profile: Profile) -> list[Badge]:
    found = read_health(profile)
    lost = [Badge("Recording", "journal", "warn", "Some was lost", _losses(found.recording_losses))]
    return [
        *map(_of_problem, found.problems),
        *(lost if found.recording_losses else ()),
        *map(_of_destination, found.destinations),
    ]


def setup_problems(profile: Profile) -> list[Badge]:
    """What is wrong, for a page that has no turns to show."""
    return [badge for badge in badges(profile) if badge.tone in ("warn", "bad") or badge.state == "Note"]


def _of_problem(problem: Problem) -> Badge:
    notes = [f"{problem.cause} {problem.fix}"]
    if problem.notice:
        return Badge(problem.subject, "", "idle", "Note", notes)
    return Badge(problem.subject, "", "bad", "Needs fixing", notes)


def _of_destination(destination: DestinationHealth) -> Badge:
    stats, notes = destination.stats, []
    if stats.recorded:
        last = f", the last {duration(age(stats.delivered_ns))} ago" if stats.delivered_ns else ""
        notes += [f"{counted(stats.delivered, 'span')} delivered{last}.", *_losses(stats.lost)]
    if stats.oldest_ns:
        notes.append(f"{counted(stats.waiting, 'span')} waiting, the oldest for {duration(age(stats.oldest_ns))}.")
    named, state = (destination.name, stats.type), _STATES.get(destination.label, destination.label.capitalize())
    if failures := [check for check in destination.checks() if check.status is Status.FAILED]:
        causes = [] if destination.label == "behind" else [check.detail for check in failures]
        return Badge(*named, "bad", state, [*causes, *notes, *(check.fix for check in failures)])
    if stats.failing_since_ns is not None:
        return Badge(*named, "warn", state, list(filter(None, [stats.error_cause, *notes, stats.error_fix])))
    if stats.lost:
        return Badge(*named, "warn", "Some were lost", notes)
    good = destination.state == "ok" and destination.status is Status.OK
    return Badge(*named, "good" if good else "idle", state, notes)


def _losses(lost: Mapping[str, int]) -> list[str]:
    reasons = [(LOSS_REASONS.get(reason, reason), count) for reason, count in lost.items()]
    return [f"{reason[0].upper()}{reason[1:]}: {count:,}." for reason, count in reasons]
