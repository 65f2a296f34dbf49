"""Keeps replays beside the turns that they were made from."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from hermes_observability.journal.database import Journal, dumps
from hermes_observability.model import attributes as attr
from hermes_observability.model import ids
from hermes_observability.model.replay import Match, ReplayCall, Trial, Workload
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.model.spend import spend_of

_TURN = "(SELECT id FROM turns WHERE root_id = ?)"


class StoredReplay(NamedTuple):
    """A replay as the journal has it."""

    id: str
    start_ns: int
    trial: Trial
    workload: Workload
    attempts: Sequence[ReplayCall]


def begin_replay(journal: Journal, id: str, trial: Trial, workload: Workload, attempts: Iterable[ReplayCall]) -> None:
    """Note every call as not sent, which stays true of those that the replay never gets to."""
    shared = (id, time.time_ns(), dumps(asdict(trial)), dumps(asdict(workload)))
    with journal.write() as connection:
        connection.executemany(
            """INSERT INTO replay_calls (turn, replay, planned_ns, trial, workload, span_id, baseline, notes, result)
               SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM turns WHERE root_id = ?""",
            [(*shared, each.original, each.baseline, dumps(each.notes), each.match, each.turn) for each in attempts],
        )


def save_attempt(journal: Journal, id: str, attempt: ReplayCall, call: Span) -> None:
    """A call that has a cost status may be billed, and is added to the sums."""
    result = (attempt.match, call.start_ns, call.end_ns, dumps(call.attributes), dumps(call.content))
    with journal.write() as connection:
        connection.execute(
            f"""UPDATE replay_calls SET result = ?, start_ns = ?, end_ns = ?, attributes = ?, content = ?,
                cached_usd = ? WHERE replay = ? AND span_id = ? AND baseline = ? AND turn = {_TURN}""",
            (*result, attempt.cached_usd, id, attempt.original, attempt.baseline, attempt.turn),
        )
        if status := call.text(attr.COST_STATUS):
            spend = spend_of([call])
            row = (
                *(call.start_ns // 10**9, call.text(attr.REQUEST_MODEL), call.text(attr.PROVIDER), status, 1, 0),
                *(call.usage is None, spend.prompt_tokens, spend.output_tokens, spend.cache_read_tokens),
                *(spend.cache_write_tokens, spend.reasoning_tokens, spend.known_cost, spend.known_savings),
                *(spend.listed_calls, spend.known_list_cost),
            )
            connection.execute(f"INSERT INTO replay_spend VALUES ({_TURN}{', ?' * len(row)})", (attempt.turn, *row))


def replays_of(journal: Journal, turn: str) -> dict[str, Trial]:
    """A turn's replays by their ids, the latest first."""
    query = f"SELECT replay, trial FROM replay_calls WHERE turn = {_TURN} GROUP BY replay ORDER BY planned_ns DESC"
    with journal.read() as connection:
        return {id: Trial(**json.loads(trial)) for id, trial in connection.execute(query, (turn,))}


def stored_replay(journal: Journal, prefix: str) -> StoredReplay | None:
    """The latest replay whose id starts so."""
    query = """SELECT replay, planned_ns, trial, workload, root_id, span_id, baseline, notes, result,
        replay_calls.start_ns, replay_calls.end_ns, attributes, content, cached_usd
      FROM replay_calls JOIN turns ON turns.id = turn WHERE replay = (
        SELECT replay FROM replay_calls WHERE replay >= :prefix AND replay < :prefix || 'g'
        ORDER BY planned_ns DESC LIMIT 1)
      ORDER BY replay_calls.rowid"""
    with journal.read() as connection:
        rows = connection.execute(query, {"prefix": prefix}).fetchall()
    if not rows:
        return None
    id, start_ns, trial, workload = rows[0][:4]
    attempts = [_attempt(id, row[4:]) for row in rows]
    return StoredReplay(id, start_ns, Trial(**json.loads(trial)), Workload(**json.loads(workload)), attempts)


def _attempt(replay: str, row: Sequence[Any]) -> ReplayCall:
    turn, original, baseline, notes, result, start_ns, end_ns, attributes, content, cached_usd = row
    call = None
    if attributes:
        key = (replay, f"{original} {baseline}")
        id, outcome = ids.span_id(*key), Outcome.ERROR if result == Match.FAILED else Outcome.OK
        recorded = json.loads(attributes), json.loads(content or "{}")
        call = Span(ids.trace_id(*key), id, None, id, Kind.MODEL, "replay", start_ns, end_ns, outcome, *recorded)
    return ReplayCall(turn, original, bool(baseline), json.loads(notes), Match(result), call, cached_usd)
