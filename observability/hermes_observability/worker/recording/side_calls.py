"""Hermes's side calls from its ledger, where it fires no hook for them, or one without their tokens.

The ledger holds running totals for each session and task.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import astuple, replace
from pathlib import Path

from hermes_observability.config.profile import Profile
from hermes_observability.hermes.state import LedgerRow, ledger_rows, main_routes
from hermes_observability.journal import ledger_marks
from hermes_observability.journal.database import Journal
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import SideCall
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import AttributeValue, Content, Kind, Outcome, Span, Usage
from hermes_observability.pricing.names import side_route
from hermes_observability.pricing.pricer import Pricer, route_attributes

_READ_AFTER_SECONDS = (0, 5, 30)
_SESSIONS_KEPT = 1000
_MISREAD = ("anthropic_messages", "codex_responses")
_PATIENCE_SECONDS = 0.5  # from the end of the call
_TASKS_KEPT = 1000
_READ_UNTIL = "ledger_read_until"
_CLOCK_SLACK_SECONDS = 3600
_OWN_TURN = "background_review"  # newer Hermes lists it as a side task, but its calls reach the hooks too

Mark = list[float]  # calls, estimated and billed dollars, and the five token counts


class Ledger:
    """A reader of Hermes's ledger. Each increase over our mark becomes a span of the session's latest turn."""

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


class SideCalls:
    """The times at which the ledger is read: a turn's end, shortly after (titles come late), and the worker's end."""

    def __init__(self, journal: Journal, *, hooked: bool) -> None:
        self._journal, self._hooked = journal, hooked
        self._new: dict[str, None] = {}  # sessions whose whole ledger is ours to report
        self._turns: dict[str, str] = {}  # the latest of each session
        self._unmarked: dict[str, str] = {}
        self._due: dict[str, list[float]] = {}

    @property
    def waiting(self) -> bool:
        """Whether the ledger is still to be read again."""
        return bool(self._due)

    def session_started(self, session: str) -> None:
        self._new[session] = None
        _bound(self._new)

    def note(self, spans: Iterable[Span]) -> None:
        for span in spans:
            session = span.text(attr.RAW_SESSION_ID) or span.session_id
            is_agent = span.kind in (Kind.TURN, Kind.SUBAGENT)
            if session and (session not in self._turns or (is_agent and span.end_ns is None)):
                if span.kind is not Kind.TURN and session not in self._turns and session != span.session_id:
                    self.session_started(session)  # a subagent's, or renamed in mid-turn
                self._turns.pop(session, None)
                self._turns[session] = self._unmarked[session] = span.root_id
                _bound(self._turns)
            if is_agent and span.end_ns is not None and not self._hooked:
                times = [time.monotonic() + seconds for seconds in _READ_AFTER_SECONDS]
                self._due |= {name: [*times] for name, root_id in self._turns.items() if root_id == span.root_id}

    def work(self, profile: Profile, label: Callable[[str], str], *, final: bool) -> None:
        if not (self._unmarked or self._due or final):
            return
        ledger, now = Ledger(profile, self._journal, label), time.monotonic()
        if self._unmarked:
            with self._journal.write():
                for session, root_id in self._unmarked.items():
                    if self._hooked:
                        ledger.ignore(session)
                    else:
                        ledger.watch(session, root_id, new=session in self._new)
            self._unmarked.clear()
        due = list(self._turns) if final else [session for session, times in self._due.items() if times[0] <= now]
        if due and not self._hooked:
            ledger.collect(due)
            for session in due:
                if later := [at for at in self._due.pop(session, ()) if at > now]:
                    self._due[session] = later


def _bound(sessions: dict[str, None] | dict[str, str]) -> None:
    if len(sessions) > _SESSIONS_KEPT:
        del sessions[next(iter(sessions))]


class SideUsage:
    """A call's usage, taken from the growth of the ledger when exactly that one call explains it.

    Where a task has the `api_mode` of the Anthropic or the Responses format, Hermes's hook reads the usage in the wrong
    form and gives none. The ledger, which Hermes writes just after the hook, has the right counts.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self._seen: dict[tuple[str, str, str], list[int]] = {}  # calls, then the fields of Usage

    def of(self, call: SideCall) -> Usage | None:
        # For the provider `anthropic` the ledger makes the same mistake. A streamed call names no model.
        if call.route.api_mode not in _MISREAD or call.route.provider == "anthropic" or not call.response.model:
            return None
        key, ended = (call.source.session, call.task, call.response.model), call.source.at / 1e9
        while not (totals := self._totals(key, since=ended - call.seconds)):
            if not 0 <= time.time() - ended < _PATIENCE_SECONDS:
                return None
            time.sleep(0.02)
        before, self._seen[key] = self._seen.pop(key, [0] * len(totals)), totals
        if len(self._seen) > _TASKS_KEPT:
            del self._seen[next(iter(self._seen))]
        calls, *tokens = (now - then for now, then in zip(totals, before, strict=True))
        return Usage(*tokens) if calls == 1 else None

    def _totals(self, key: tuple[str, str, str], since: float) -> list[int] | None:
        """None until they include a call that ended after `since`."""
        rows = [row for row in ledger_rows(self._home, key[:1]) or () if (row.task, row.route.model) == key[1:]]
        if not any((row.last_seen or 0) >= since for row in rows):
            return None
        return list(map(sum, zip(*((row.calls, *astuple(row.usage)) for row in rows), strict=True)))
