"""The filters that choose turns. Each is declared once here, for the commands, the viewer and the Python API."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from hermes_observability._util.times import DAY_NS, LATEST_NS
from hermes_observability.hermes.home import command_home
from hermes_observability.hermes.state import first_session
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import abandoned_turns
from hermes_observability.journal.queries import TurnFilter, session_of
from hermes_observability.model.calendar import Calendar
from hermes_observability.model.flags import FLAGS
from hermes_observability.model.scores import score_condition
from hermes_observability.model.spans import SCORES, Outcome

OUTCOMES = (*map(str, Outcome), "failed", "failed_step", "running", "abandoned")
KINDS = ("user", "cron", "delegation_result", "background_review")

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_NUMBER = r"(\d{1,12}(?:\.\d*)?|\.\d+)"
_LENGTH = re.compile(rf"{_NUMBER} ?(ms|s(?:ec|econd)?s?|m(?:in|inute)?s?|h(?:r|our)?s?|d(?:ay)?s?|w(?:eek)?s?)?")

Time = str | datetime | date | timedelta
DEFAULT_DAYS = 7


class Filters(TypedDict, total=False):
    """The filters as keyword arguments. Each takes what its flag takes, and None means no filter."""

    since: Time | None
    until: Time | None
    active_since: Time | None
    outcome: str | None
    kind: str | None
    session: str | None
    platform: str | None
    tool: str | None
    skill: str | None
    model: str | None
    text: str | None
    user: str | None
    cron_job: str | None
    conversation: str | None
    min_cost: str | float | None
    min_time: str | float | timedelta | None
    score: str | None
    flagged: bool | None
    flag: str | None
    id: str | None


class BadFilter(ValueError):
    """A filter or an option with a value that is not understood. The message says what to give."""


def parse_time(given: Time, calendar: Calendar | None = None) -> int:
    """An age (`90m`, `2h`, `7d`), `today`, `yesterday`, or an ISO date or time, as Unix ns.

    A time without an offset is read by the calendar, or else by that of the current home.
    """
    if isinstance(given, timedelta):
        return max(0, time.time_ns() - round(abs(given).total_seconds() * 1e9))
    typed = str(given).strip()
    text = typed.lower()
    if re.fullmatch(r"[\d.]+ ?M( ago)?", typed):
        raise BadFilter(f"{given!r} may be minutes or months. Write minutes as 90m, a month as 30d.")
    if (age := _LENGTH.fullmatch(text.removesuffix(" ago"))) and age[2] not in (None, "ms"):
        return max(0, time.time_ns() - int(float(age[1]) * _UNITS[age[2][0]] * 1e9))
    calendar = calendar or home_calendar(command_home())
    if text in ("today", "yesterday"):
        return calendar.ns(calendar.today() - timedelta(days=text == "yesterday"))
    try:
        return min(max(0, calendar.ns(datetime.fromisoformat(text.upper()))), LATEST_NS)
    except (ValueError, OverflowError, OSError):
        raise BadFilter(
            f"{given!r} is not a time. Give an age such as 2h or 7d, today, yesterday, or 2026-12-24T09:30."
        ) from None


def parse_text(given: str) -> str:
    if not str(given).strip():
        raise BadFilter("it is empty")
    return str(given).strip().encode(errors="replace").decode()


def _length_ns(given: str | float | timedelta) -> int:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not (found := _LENGTH.fullmatch(_plain(seconds))):
        raise BadFilter(f"{given!r} is not a length of time. Give seconds, or 500ms, 30s, 5m or 2h.")
    unit = 0.001 if found[2] == "ms" else _UNITS[(found[2] or "s")[0]]
    return min(round(float(found[1]) * unit * 1e9), LATEST_NS)


def _dollars(given: str | float) -> float:
    if not (found := re.fullmatch(rf"\$? ?{_NUMBER} ?(?:\$|usd)?", _plain(given))):
        raise BadFilter(f"{given!r} is not an amount. Give US dollars with a decimal point, such as 0.50.")
    return float(found[1])


def _plain(given: object) -> str:
    return f"{given:.12f}" if isinstance(given, float) else str(given).strip().lower()


def one_of(*choices: str) -> Callable[[str], str]:
    """A parser for one of these words, in any case, with hyphens or underscores."""

    def parse(given: str) -> str:
        if (word := _plain(given).replace("-", "_")) not in choices:
            raise BadFilter(f"invalid choice: {given!r} (choose from {', '.join(choices)})")
        return word

    return parse


def _score(given: str) -> str:
    if score_condition(text := parse_text(given)):
        return text
    if text.lower() not in (*SCORES, "none"):
        raise BadFilter(f"invalid choice: {given!r} (choose from good, bad, none, or as in 'NAME<0.5' and NAME=LABEL)")
    return text.lower()


def _yes_or_no(given: bool | str) -> bool:
    return one_of("true", "false", "1", "0", "yes", "no")(str(given)) in ("true", "1", "yes")


class Filter(NamedTuple):
    """How one filter is read and described."""

    field: str  # of TurnFilter
    parse: Callable[[Any], object]
    metavar: str  # empty for a switch, which takes no value
    help: str  # empty for a filter that has no flag


FILTERS = {
    "since": Filter("since_ns", parse_time, "TIME", "from this time: 2h, 7d, today, 2026-12-24"),
    "until": Filter("until_ns", parse_time, "TIME", "up to this time, which is not included"),
    "active_since": Filter("active_since_ns", parse_time, "TIME", ""),
    "outcome": Filter(
        "outcome",
        one_of(*OUTCOMES),
        "OUTCOME",
        f"{', '.join(OUTCOMES)}; failed is any of error, timeout, incomplete and abandoned",
    ),
    "kind": Filter("kind", one_of(*KINDS), "KIND", ", ".join(KINDS)),
    "session": Filter("session", parse_text, "ID", "turns of this session, by any id that it has had"),
    "platform": Filter("platform", parse_text, "NAME", "turns from this platform, such as cli, cron or telegram"),
    "tool": Filter("tool", parse_text, "NAME", "turns that called this tool"),
    "skill": Filter("skill", parse_text, "NAME", "turns that loaded this skill"),
    "model": Filter("model", parse_text, "NAME", "turns that called this model"),
    "text": Filter(
        "text", parse_text, "WORDS", "turns with this in the first 2,000 characters of the prompt or the answer"
    ),
    "user": Filter("user", parse_text, "ID", "turns of this user, by the id that `show` prints"),
    "cron_job": Filter("cron_job", parse_text, "NAME", "turns of this cron job"),
    "conversation": Filter("conversation", parse_text, "KEY", "turns of this gateway chat, by its key in --json"),
    "min_cost": Filter("min_cost", _dollars, "USD", "turns that cost at least this"),
    "min_time": Filter("min_time_ns", _length_ns, "TIME", "turns that took at least this long: 30s, 5m"),
    "score": Filter("score", _score, "SCORE", "by latest score: good, bad, none, 'NAME<0.5' or NAME=LABEL"),
    "flagged": Filter("flagged", _yes_or_no, "", "turns with a flag, such as a failure that nothing made good"),
    "flag": Filter("flag", one_of(*FLAGS), "FLAG", f"turns with this flag: {', '.join(FLAGS)}"),
    "id": Filter("id", parse_text, "ID", ""),
}


def parse_filters(given: Mapping[str, Any], home: Path) -> TurnFilter:
    """Raises BadFilter, with the filter's name. Pass the result through `resolve` before a query."""
    parsed: dict[str, Any] = {}
    for name, value in given.items():
        if name not in FILTERS:
            raise BadFilter(f"There is no filter {name!r}. The filters are {', '.join(FILTERS)}.")
        if value is None:
            continue
        field, parse, *_ = FILTERS[name]
        try:
            parsed[field] = parse_time(value, home_calendar(home)) if parse is parse_time else parse(value)
        except BadFilter as error:
            raise BadFilter(f"{name}: {error}") from None
    where = TurnFilter(**parsed)
    if where.since_ns is not None and where.until_ns is not None and where.since_ns >= where.until_ns:
        raise BadFilter("--since must be earlier than --until.")
    return where


def resolve(journal: Journal, where: TurnFilter) -> TurnFilter:
    """Fill in what a query cannot tell: a renamed session's first id, and which turns' processes have died."""
    if where.session is not None:
        where = replace(where, session=recorded_session(journal, where.session))
    if where.outcome in ("running", "abandoned", "failed") or where.active_since_ns is not None:
        where = replace(where, abandoned=[root_id for root_id, _ in abandoned_turns(journal)])
    return where


def recorded_session(journal: Journal, session: str) -> str:
    """The id under which a session's turns are kept: its first, though Hermes gives it a new one at compression."""
    first = first_session(home_of(journal), session)
    return session_of(journal, session, first) or first


def home_of(journal: Journal) -> Path:
    return journal.directory.parent.parent


def with_default_period(filters: Mapping[str, object], home: Path, days: int = DEFAULT_DAYS) -> Mapping[str, object]:
    """The days before `until`, or before now. A session or an id is covered whole."""
    where = parse_filters(filters, home)
    if where.since_ns is not None or where.active_since_ns is not None or where.session or where.id:
        return filters
    until_ns = min(time.time_ns(), time.time_ns() if where.until_ns is None else where.until_ns)
    return {**filters, "since": datetime.fromtimestamp(max(0, until_ns - days * DAY_NS) / 1e9, UTC)}
