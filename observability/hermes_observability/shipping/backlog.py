"""What `ship` can queue before it sends: history, and a stranded backlog."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing

from hermes_observability._util.progress import Say
from hermes_observability._util.units import counted, number
from hermes_observability.config.profile import Profile
from hermes_observability.health.destinations import match_outboxes
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats, enqueue, history, move
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.worker.delivery.verification import follow_keys

_TURNS_A_STEP = 500
_STEPS_A_REMARK = 20


class NotMoved(Exception):
    """A backlog that cannot be moved. The message says why."""


def queue_history(
    journal: Journal, spec: DestinationSpec, since_ns: int, until_ns: int, deadline: float, say: Say, *, again: bool
) -> dict[str, int]:
    follow_keys(journal, spec)
    (outbox,) = bind(journal, [spec])
    found = history(journal, outbox, spec, since_ns, until_ns)
    if found.had:
        had = f"{spec.name} has had {counted(len(found.had), 'turn')} of these, or they wait for it."
        twice = "may be counted and billed twice"
        say(f"{had} Sent again, they {twice}." if again else f"{had} They are skipped: with --again they {twice}.")
    wanted = [*found.new.items(), *(found.had.items() if again else ())]
    turns, spans = _enqueue(journal, outbox, wanted, deadline, say)
    say(f"Queued {counted(turns, 'turn')} with {counted(spans, 'span')} for {spec.name}.")
    if left := len(wanted) - turns:
        say(f"Time ran out with {counted(left, 'turn')} not queued. Run this again for the rest.")
    return {"turns": turns, "spans": spans, "skipped_turns": 0 if again else len(found.had), "turns_left": left}


def _enqueue(
    journal: Journal, outbox: int, wanted: Sequence[tuple[int, int]], deadline: float, say: Say
) -> tuple[int, int]:
    turns = spans = 0
    while turns < len(wanted) and time.monotonic() < deadline:
        some = dict(wanted[turns : turns + _TURNS_A_STEP])
        turns, spans = turns + len(some), spans + enqueue(journal, outbox, some)
        if turns % (_TURNS_A_STEP * _STEPS_A_REMARK) == 0:
            say(f"Queuing: {number(turns)} of {counted(len(wanted), 'turn')}")
    return turns, spans


def move_backlog(journal: Journal, profile: Profile, old: str, spec: DestinationSpec, say: Say) -> dict[str, int]:
    """`old` is the number that `status` gives, or the name that the destination had."""
    every = match_outboxes(profile.destinations, delivery_stats(journal))
    stranded = [entry.stats for entry in every if entry.state == "stranded"]
    fitting = [entry for entry in stranded if str(entry.id) == old] or [e for e in stranded if e.name == old]
    if len(fitting) != 1:
        there = "; ".join(f"{entry.id} was {entry.name} at {entry.address}" for entry in stranded)
        cause = f"{'Several stranded backlogs are' if fitting else 'No stranded backlog is'} called {old}."
        raise NotMoved(f"{cause} Give its number: {there}." if stranded else f"{cause} There is none.")
    source = fitting[0]
    with closing(Outbox(journal, source.id).lock) as lock:
        if not lock.acquire(timeout=1):
            raise NotMoved(f"Another process is sending to {source.address} just now, so nothing was moved.")
        with journal.write():
            (target,) = bind(journal, [spec])
            move(journal, source.id, target, content=spec.view.capture == "full")
    say(f"Moved {counted(source.waiting, 'span')} from {source.address} to {spec.name}.")
    return {"spans": source.waiting}
