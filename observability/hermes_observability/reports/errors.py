"""Failures of tools, providers and turns, grouped by their kind."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime
from typing import NamedTuple

from hermes_observability.hermes.home import profile_name
from hermes_observability.journal.database import Journal
from hermes_observability.journal.failed_spans import Failure, failures
from hermes_observability.journal.prompt_use import first_turn_ns
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.amount import Amount
from hermes_observability.model.calendar import Calendar
from hermes_observability.model.error_kinds import ErrorKind
from hermes_observability.reports.filters import home_of

_RISING_FACTOR, _RISING_LEAST = 2, 3
_LEAST_COVERED = 0.5  # of the period before, for a trend
_EXAMPLES = 5
_QUARTER_NS = 900 * 10**9  # as fine as time zones get

WITHOUT_TREND = "The journal holds too little of the period before to tell which errors are new or rising."
WITHOUT_MESSAGES = "`capture: metadata` keeps no messages, so failures are told apart only by tool, model and type."


class Example(NamedTuple):
    """A failure to open with `hermes trace show`."""

    turn: str
    span: str


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """The failures of one period that differ only in paths, numbers and ids."""

    id: str  # the same in every journal
    source: str  # tool, provider, turn or subagent
    name: str  # the tool or the model; '' for a turn or a subagent
    type: str
    message: str  # folded; '' where none was recorded
    count: int
    turns: int
    first_seen: datetime  # may be before the period
    last_seen: datetime
    trend: str  # new, rising or steady; unknown where the journal holds too little of the period before
    previous_count: int | None  # in the period of the same length before; None where the trend is unknown
    previous_is_partial: bool  # the journal begins within that period, so the count is a lower bound
    wasted_seconds: float
    wasted: Amount
    example_message: str
    examples: Sequence[Example]  # the newest first, each from another turn
    by_day: Mapping[date, int]
    profiles: Sequence[str]  # in which it happened, the most often first

    @property
    def wasted_usd(self) -> float | None:
        return self.wasted.usd

    @property
    def example_turn(self) -> str:
        return self.examples[0].turn

    @property
    def example_span(self) -> str:
        return self.examples[0].span

    @property
    def title(self) -> str:
        """What failed, and how."""
        return f"{self.name or self.source}: {self.type}"

    def json(self) -> dict[str, object]:
        """As `hermes trace errors --json` prints it."""
        return {name: value for name, value in asdict(self).items() if name != "wasted"} | {
            **self.wasted.json("wasted"),
            "first_seen": self.first_seen.isoformat(timespec="milliseconds"),
            "last_seen": self.last_seen.isoformat(timespec="milliseconds"),
            "new": self.trend == "new",
            "rising": self.trend == "rising",
            "example": self.examples[0]._asdict(),
            "examples": [example._asdict() for example in self.examples],
            "by_day": {day.isoformat(): count for day, count in self.by_day.items()},
        }


class Failures(NamedTuple):
    """One journal's failures up to the end of a period, and since when it has turns."""

    found: Sequence[Failure]
    first_ns: int | None
    profile: str


class _Past(NamedTuple):
    """The fields of an ErrorGroup that come from before its period."""

    first_seen: datetime
    trend: str
    previous_count: int | None
    previous_is_partial: bool


def read_failures(journal: Journal, where: TurnFilter) -> Failures:
    """Those before the period too, which tell whether an error is new."""
    found = list(failures(journal, replace(where, since_ns=None)))
    return Failures(found, first_turn_ns(journal), profile_name(home_of(journal)))


def turn_error(journal: Journal, root_id: str) -> str:
    """Why a turn failed, on one line: its own error, or else its ending and the error of its last failed step."""
    found = sorted(failures(journal, TurnFilter(id=root_id)), key=lambda failure: failure.start_ns)
    own = [failure for failure in found if failure.span == root_id]
    told = own if own and own[0].line else [*own, *[failure for failure in found if failure.span != root_id][-1:]]
    parts = (part for each in told for part in (each.kind.name, each.kind.type.replace("_", " "), each.line))
    return " · ".join(dict.fromkeys(filter(None, parts)))


def error_groups(journals: Iterable[Failures], where: TurnFilter, calendar: Calendar) -> list[ErrorGroup]:
    """The most frequent first."""
    kinds, first_ns = defaultdict[ErrorKind, list[Failure]](list), time.time_ns()
    profiles: dict[str, str] = {}  # by turn
    for found, journal_first_ns, profile in journals:
        first_ns = min(first_ns, journal_first_ns or first_ns)
        for failure in found:
            kinds[failure.kind].append(failure)
            profiles[failure.turn] = profile
    since_ns = where.since_ns or 0
    length = max(1, min(where.until_ns or time.time_ns(), time.time_ns()) - since_ns)
    covered = min(length, max(0, since_ns - first_ns)) / length  # of the period before
    groups = []
    for kind, every in kinds.items():
        if current := [failure for failure in every if failure.turn_start_ns >= since_ns]:
            previous = sum(since_ns - length <= failure.turn_start_ns < since_ns for failure in every)
            rising = len(current) >= _RISING_LEAST and len(current) * covered >= previous * _RISING_FACTOR
            trend = "new" if len(current) == len(every) else "rising" if rising else "steady"
            past = _Past(calendar.at(min(failure.start_ns for failure in every)), trend, previous, covered < 1)
            if covered < _LEAST_COVERED:
                past = past._replace(trend="unknown", previous_count=None)
            groups.append(_group(kind, current, calendar, past, profiles))
    return sorted(groups, key=lambda group: (-group.count, -group.last_seen.timestamp()))


def _group(
    kind: ErrorKind, found: list[Failure], calendar: Calendar, past: _Past, profiles: Mapping[str, str]
) -> ErrorGroup:
    found.sort(key=lambda failure: failure.start_ns)
    last_of_turn = {failure.turn: failure for failure in found}
    newest = sorted(last_of_turn.values(), key=lambda failure: -failure.start_ns)[:_EXAMPLES]
    by_day = Counter[date]()
    for quarter, count in Counter(failure.start_ns // _QUARTER_NS for failure in found).items():
        by_day[calendar.at(quarter * _QUARTER_NS).date()] += count
    return ErrorGroup(
        kind.id,
        *kind,
        count=len(found),
        turns=len(last_of_turn),
        last_seen=calendar.at(found[-1].start_ns),
        **past._asdict(),
        wasted_seconds=round(sum(failure.wasted_ns for failure in found) / 1e9, 3),
        wasted=Amount.sum(failure.wasted for failure in found),
        example_message=newest[0].line,
        examples=[Example(failure.turn, failure.span) for failure in newest],
        by_day=dict(by_day),
        profiles=[name for name, _ in Counter(profiles[failure.turn] for failure in found).most_common()],
    )
