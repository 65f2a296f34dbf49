"""Hermes's side calls as spans, where it fires no hook for them.

Its ledger holds running totals for each session and task. Each increase over our mark becomes one span, under the
session's latest turn, in the transaction that moves the mark.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import astuple, replace

from hermes_observability.config.profile import Profile
from hermes_observability.hermes.state import LedgerRow, ledger_rows, main_routes
from hermes_observability.journal import ledger_marks
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import AttributeValue, Content, Kind, Outcome, Span, Usage
from hermes_observability.pricing.names import side_route
from hermes_observability.pricing.pricer import Pricer, route_attributes

_READ_UNTIL = "ledger_read_until"
_CLOCK_SLACK_SECONDS = 3600
_OWN_TURN = "background_review"  # newer Hermes lists it as a side task, but its calls reach the hooks too

Mark = list[float]  # calls, estimated and billed dollars, and the five token counts


class Ledger:
    def __init__(self, profile: Profile, journal: Journal, label: Callable[[str], str]) -> None:
        self._profile, self._journal, self._label = profile, journal, label

    def watch(self, session: str, root_id: str, *, new: bool) -> None:
        """Put the session's side calls under this turn from now on. What it had before we knew it is left out."""
        with self._journal.write():
            if ledger_marks.set_turn(self._journal, session, root_id):
                return
            rows = [] if new else ledger_rows(self._profile.home, [session])
            if rows is not None:
                ledger_marks.start_marks(self._journal, session, root_id, {_key(row): _mark(row) for row in rows})

    def ignore(self, session: str) -> None:
        """Its side calls come through hooks now."""
        ledger_marks.delete_marks(self._journal, session)

    def collect(self, sessions: Collection[str]) -> int:
        """How many spans it made."""
        return sum(map(self._collect, ledger_rows(self._profile.home, sessions) or ()))

    def collect_all(self) -> int:
        now, since = time.time(), self._journal.get_state(_READ_UNTIL) or 0
        rows = ledger_rows(self._profile.home, since=since - _CLOCK_SLACK_SECONDS)
        made = sum(map(self._collect, rows or ()))
        if rows:
            self._journal.set_state(_READ_UNTIL, now)
        return made

    def _collect(self, row: LedgerRow) -> bool:
        if row.task == _OWN_TURN or not self._behind(row):
            return False
        with self._journal.write():
            if not (behind := self._behind(row)):  # another process was quicker
                return False
            root_id, marks = behind
            before = marks.get(_key(row)) or [0] * len(_mark(row))
            marks[_key(row)] = list(map(max, before, _mark(row)))  # an amount that cannot be read comes as 0
            ledger_marks.save_marks(self._journal, row.session, marks)
            if root := SpanReader(self._journal).any_of_turn(root_id):
                Writer(self._journal).record([self._span(root, row, before)])
                return True
        return False

    def _behind(self, row: LedgerRow) -> tuple[str, dict[str, Mark]] | None:
        """The turn and the marks of the row's session, if we watch it and the row has grown."""
        watched = ledger_marks.read_marks(self._journal, row.session)
        return watched if watched and row.calls > watched[1].get(_key(row), [0])[0] else None

    def _span(self, root: Span, row: LedgerRow, before: Mark) -> Span:
        calls, estimated, billed, *tokens = (max(0, now - then) for now, then in zip(_mark(row), before, strict=True))
        usage, model = Usage(*map(int, tokens)), self._label(row.route.model)
        at = int(row.last_seen * 1e9) if row.last_seen else time.time_ns()
        route = side_route(row.route, main_routes(self._profile.home, row.session))
        cost = Pricer(self._profile).cost(
            route,
            usage if usage.total else None,
            at_ns=at,
            calls=int(calls),
            billed_usd=round(billed, 12) or None,
            hermes_usd=estimated,
            task=row.task,
        )
        own: dict[str, AttributeValue] = {
            attr.SIDE_TASK: self._label(row.task),
            attr.REQUEST_MODEL: model,
            attr.PROVIDER: "" if route.provider == "auto" else self._label(route.provider),
            attr.RAW_SESSION_ID: "" if row.session == root.session_id else self._label(row.session),
            attr.CALL_COUNT: int(calls),
            attr.APPROXIMATE: True,
        }
        attributes = {name: value for name, value in root.attributes.items() if name in attr.SHARED}
        attributes |= {name: value for name, value in own.items() if value} | cost
        attributes |= route_attributes(route, self._label) | (usage.attributes() if usage.total else {})
        return replace(
            root,
            span_id=span_id(row.session, _key(row), before[0]),
            parent_id=root.root_id,
            kind=Kind.MODEL,
            name=f"chat {model}".strip(),
            start_ns=at,
            end_ns=at,
            outcome=Outcome.OK,
            attributes=attributes,
            content=Content(),
        )


def _key(row: LedgerRow) -> str:
    """A hash, since the address can hold a password."""
    return span_id(row.task, astuple(row.route), row.billing_mode)


def _mark(row: LedgerRow) -> Mark:
    return [row.calls, row.estimated_usd, row.billed_usd, *astuple(row.usage)]
