"""A turn as every report lists it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime

from hermes_observability._util.times import times_json
from hermes_observability._util.units import UNKNOWN
from hermes_observability.hermes.home import profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import abandoned_turns
from hermes_observability.journal.queries import TurnRow
from hermes_observability.model.calendar import Calendar
from hermes_observability.model.cron_prompt import job_prompt
from hermes_observability.model.spans import Outcome, score_word, seconds_between
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.costs import Spend, spend_by_turn
from hermes_observability.reports.filters import home_of

APPROXIMATE = "Imported from Hermes's history: its times, tokens and cost are approximate, and retries are not known."


@dataclass(frozen=True, slots=True)
class Turn:
    """One prompt and all that the agent did for it. The sums include subagents and side calls that ended later.

    What is unknown is None, never zero.
    """

    id: str
    start: datetime
    end: datetime | None
    seconds: float | None
    trace_id: str
    session_id: str
    outcome: str  # an Outcome, or "running" until it has ended
    kind: str | None
    platform: str | None
    user_id: str | None
    cron_job: str | None
    conversation: str | None
    model: str | None
    model_calls: int
    tool_calls: int
    failures: int  # model attempts and tool calls that failed
    unpriced_calls: int  # calls that may be billed and are not in `cost_usd`, which is then a lower bound
    lower_bound_calls: int  # calls in `cost_usd` for which the provider may have charged more
    upper_bound_calls: int  # and those for which it may have charged less
    included_calls: int  # calls that a subscription covered
    tokens: int | None
    cost_usd: float | None
    prompt: str | None  # its first 2,000 characters; for a cron job, without what Hermes adds
    answer: str | None
    score: str | None  # the latest: "good" or "bad"
    scores: Mapping[str, float | str | None] = field(hash=False)  # the latest pulled score of each other name
    flags: Sequence[str]  # what went wrong whatever the outcome, the gravest first
    abandoned: bool  # a process that has died left it, or one of its steps, open
    imported: bool  # from Hermes's own history, so its time, tokens and cost are approximate
    profile: str
    spend: Spend = field(repr=False)
    row: TurnRow = field(repr=False)  # what the functions of `journal` take

    @property
    def state(self) -> str:
        """The outcome to show people: a turn whose process has died is "abandoned", not "running"."""
        return "abandoned" if self.abandoned and self.end is None else self.outcome

    @property
    def failed(self) -> bool:
        """As the filter `outcome="failed"` decides: it ended badly, or its process died."""
        return self.state == "abandoned" or (self.state != "running" and Outcome(self.outcome).failed)

    @property
    def price(self) -> str:
        """The cost to show people, such as "$0.0312", "$0.0312+", "included" or "unknown"."""
        return price(self.spend) if self.spend.calls else UNKNOWN

    @property
    def named_scores(self) -> list[str]:
        """`scores` to show people, such as "helpfulness 0.4"."""
        shown = {name: f"{value:g}" if isinstance(value, float) else value or "" for name, value in self.scores.items()}
        return [f"{name} {value}".strip() for name, value in shown.items()]

    @property
    def root_id(self) -> str:
        return self.id

    @property
    def start_ns(self) -> int:
        return self.row.start_ns

    @property
    def end_ns(self) -> int | None:
        return self.row.end_ns

    def json(self) -> dict[str, object]:
        """As `hermes trace list --json` prints it."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return plain | times_json(self.start_ns, self.end_ns, self.seconds, self.start.tzinfo)


def read_turns(journal: Journal, rows: Sequence[TurnRow]) -> list[Turn]:
    """The turns of these rows, in the same order."""
    with journal.read():
        spends = spend_by_turn(journal, [row.id for row in rows])
        abandoned = {root_id for root_id, _ in abandoned_turns(journal)}
    home = home_of(journal)
    profile, calendar = profile_name(home), home_calendar(home)
    return [turn_from(row, spends.get(row.id, Spend()), row.root_id in abandoned, profile, calendar) for row in rows]


def turn_from(row: TurnRow, spend: Spend, abandoned: bool, profile: str, calendar: Calendar) -> Turn:
    seconds = seconds_between(row.start_ns, row.end_ns, imported=bool(row.imported))
    return Turn(
        id=row.root_id,
        start=calendar.at(row.start_ns),
        end=None if row.end_ns is None else calendar.at(row.end_ns),
        seconds=seconds and round(seconds, 6),
        trace_id=row.trace_id,
        session_id=row.session_id,
        outcome=row.outcome or "running",
        kind=row.kind,
        platform=row.platform,
        user_id=row.user_id,
        cron_job=row.cron_job,
        conversation=row.conversation,
        model=row.model,
        model_calls=row.model_calls,
        tool_calls=row.tool_calls,
        failures=row.failures,
        unpriced_calls=spend.unpriced_calls,
        lower_bound_calls=spend.lower_bound_calls,
        upper_bound_calls=spend.upper_bound_calls,
        included_calls=spend.included_calls,
        tokens=row.tokens,
        cost_usd=spend.cost_usd if spend.calls else None,
        prompt=job_prompt(row.prompt) if row.prompt and row.kind == "cron" else row.prompt,
        answer=row.answer,
        score=score_word(row.score),
        scores={name: value for _, _, name, value in sorted(json.loads(row.scores or "[]"))},
        flags=row.flag_names,
        abandoned=abandoned,
        imported=bool(row.imported),
        profile=profile,
        spend=spend,
        row=row,
    )
