"""A session: its turns and their sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn, TurnFilter, count_turns, list_turns
from hermes_observability.reports.costs import Spend, costs
from hermes_observability.reports.filters import home_of, recorded_session
from hermes_observability.reports.turns import Turn, read_turns


@dataclass(frozen=True, slots=True)
class Session:
    """One conversation. The counts and the total cover all of it, even where `turns` is one page."""

    id: str  # its first, whatever compression has renamed it to
    start: datetime
    turn_count: int
    tool_calls: int
    total: Spend
    turns: Sequence[Turn]  # the oldest first

    def json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "start": self.start.isoformat(timespec="milliseconds"),
            "turn_count": self.turn_count,
            "tool_calls": self.tool_calls,
            "total": self.total.figures(),
            "turns": [turn.json() for turn in self.turns],
        }


def read_session(journal: Journal, session_id: str, *, limit: int = 0, offset: int = 0) -> Session:
    """By any id that it has had. A limit of 0 gives all its turns."""
    with journal.read():
        first_id = recorded_session(journal, session_id)
        where = TurnFilter(session=first_id)
        counts = count_turns(journal, where)
        if counts.start_ns is None:
            raise NoSuchTurn(f"The journal has no turn of the session {session_id}.")
        turns = read_turns(journal, list_turns(journal, where, limit=limit or -1, offset=offset, sort="oldest"))
        total = costs(journal, "model", where).total
    start = home_calendar(home_of(journal)).at(counts.start_ns)
    return Session(first_id, start, counts.turns, counts.tool_calls, total, turns)
