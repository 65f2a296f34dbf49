"""The daily or weekly digest: spend against the period before, new errors, changes, and the top advice.

It goes to a chat, so it quotes no prompt, result or error message.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hermes_observability._util.terminal import plain
from hermes_observability._util.units import counted, money
from hermes_observability.api import Changes, JournalReader
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import profile_name
from hermes_observability.reports.compare import stands_out
from hermes_observability.reports.context.advice import Advice
from hermes_observability.reports.cost_text import sentence
from hermes_observability.reports.costs import Spend
from hermes_observability.reports.errors import ErrorGroup
from hermes_observability.reports.findings import times

_PERIODS = {"daily": (1, "24 hours"), "weekly": (7, "7 days")}
_ERRORS_SHOWN = 3
_NAMES_SHOWN = 5
_CHANGES_READ = 1000  # the agent's changes to itself come first


@dataclass(frozen=True)
class Digest:
    """What happened in the day or the week up to now."""

    home: Path
    period: str
    spend: Spend
    spend_before: Spend
    errors: Sequence[ErrorGroup]  # all but the steady ones
    advice: Advice | None  # from the last 7 days
    changes: Changes

    def text(self) -> str:
        heading = f"hermes-observability, {self.period} digest of profile {profile_name(self.home)}:"
        return "\n".join([heading, *(f"- {line}" for line in self._lines()), ""])

    def json(self) -> dict[str, object]:
        return {
            "period": self.period,
            "spend": self.spend.figures(),
            "spend_before": self.spend_before.figures(),
            "errors": [group.json() for group in self.errors],
            "advice": self.advice and self.advice.json(),
            "changes": self.changes.counts,
            "new_skills": self._created("skill"),
            "new_jobs": self._created("cron"),
        }

    def _lines(self) -> Iterator[str]:
        days, length = _PERIODS[self.period]
        spent = sentence(self.spend) if self.spend.calls else "no model call"
        yield f"The last {length}: {spent}. {_against(self.spend, self.spend_before, f'the {length} before')}"
        for group in self.errors[:_ERRORS_SHOWN]:
            what = f"{plain(group.name or group.source)} ({plain(group.type)})"
            label = "Error" if group.trend == "unknown" else f"{group.trend.capitalize()} error"
            yield f"{label}: {what}, {times(group.count)}."
        if self.errors:
            more = f"{len(rest)} more. " if (rest := self.errors[_ERRORS_SHOWN:]) else ""
            yield f"{more}`{hermes_command(self.home, 'trace', 'errors', '--since', f'{days}d')}` has the messages."
        else:
            yield "No new or rising error."
        if self.changes:
            how = hermes_command(self.home, "trace", "changes", "--since", f"{days}d")
            yield f"Changed: {self.changes.summary}. `{how}` lists them."
        for label, kind in ("New skills", "skill"), ("New cron jobs", "cron"):
            if names := self._created(kind):
                more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
                yield f"{label}: {', '.join(map(plain, names[:_NAMES_SHOWN]))}{more}."
        if self.advice:
            how = hermes_command(self.home, "trace", "context")
            yield f"Advice: {', '.join(plain(part, 120) for part in self.advice.title.split(', '))}."
            yield f"{self.advice.saving} `{how}` says how."

    def _created(self, kind: str) -> list[str]:
        made = (change.target for change in self.changes if (change.kind, change.action) == (kind, "created"))
        return list(dict.fromkeys(filter(None, made)))


def digest(home: Path, period: str) -> Digest:
    """`period` is daily or weekly."""
    length = timedelta(days=_PERIODS[period][0])
    since = datetime.fromtimestamp(time.time(), UTC) - length
    with JournalReader(home) as journal:
        return Digest(
            home,
            period,
            journal.costs("model", since=since).total,
            journal.costs("model", since=since - length, until=since).total,
            [group for group in journal.errors(since=since) if group.trend != "steady"],
            next(iter(journal.context().advice), None),
            journal.changes(since=since, limit=_CHANGES_READ),
        )


def _against(now: Spend, before: Spend, period: str) -> str:
    """By cost where both periods have all their prices, and else by tokens."""
    if not before.calls:
        return f"None was recorded in {period}."
    uncounted = max(each.calls_without_usage / (each.calls or 1) for each in (now, before))
    if before.cost_usd and now.cost_usd is not None and not (now.unpriced_calls or before.unpriced_calls):
        change, earlier = now.cost_usd / before.cost_usd - 1, money(before.cost_usd)
    elif before.tokens and now.tokens is not None and stands_out(before.tokens, now.tokens, uncounted):
        change, earlier = now.tokens / before.tokens - 1, counted(before.tokens, "token")
    else:
        return f"In {period}: {sentence(before)}."
    how = "as much as" if abs(change) < 0.005 else f"{abs(change):.0%} {'more' if change > 0 else 'less'} than"
    return f"That is {how} the {earlier} of {period}."
