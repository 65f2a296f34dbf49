"""Released functions that take or give the journal's rows. New code uses the models in `insights`."""

from dataclasses import replace
from pathlib import Path

from hermes_observability.cli.arguments import typed_text as typed_text
from hermes_observability.insights import filters, traces
from hermes_observability.insights.costs import Spend
from hermes_observability.insights.traces import PHASES as PHASES
from hermes_observability.insights.traces import Trace as Trace
from hermes_observability.insights.traces import span_json as span_json
from hermes_observability.insights.turns import Turn, turn_from
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnRow
from hermes_observability.model.calendar import Calendar


def recorded_session(journal: Journal, home: Path, typed: str | None) -> str | None:
    return typed and filters.recorded_session(journal, typed)


def read_trace(journal: Journal, typed: str) -> Trace:
    trace = traces.read_trace(journal, typed)
    return replace(trace, turn=trace.turn.row)  # type: ignore[arg-type]


def turn_json(turn: TurnRow) -> dict[str, object]:
    return _turn(turn).json()


def trace_json(trace: Trace) -> dict[str, object]:
    return replace(trace, turn=_turn(trace.turn)).json()


def _turn(row: Turn | TurnRow) -> Turn:
    if isinstance(row, Turn):
        return row
    return turn_from(row, Spend(unpriced_calls=row.unpriced_calls), False, "default", Calendar())
