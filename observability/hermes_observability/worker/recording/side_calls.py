"""When to read Hermes's ledger: at the end of a turn, shortly after (titles come late), and at exit."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span
from hermes_observability.worker.recording.ledger import Ledger

_READ_AFTER_SECONDS = (0, 5, 30)
_SESSIONS_KEPT = 1000


class SideCalls:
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
