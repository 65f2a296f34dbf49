"""Turns, spans and sessions in full, as the viewer shows them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hermes_observability._util.json_text import parse
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn, TurnFilter, count_turns, find_turn, neighbours, turn_costs
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Content, Kind, Span
from hermes_observability.reports.changes import SUMMARISED, Changes, read_changes
from hermes_observability.reports.errors import turn_error
from hermes_observability.reports.filters import home_of
from hermes_observability.reports.requests import ComparedRequest, RequestComparer, RequestSize, request_sizes
from hermes_observability.reports.sessions import Session, read_session
from hermes_observability.reports.steps import gist
from hermes_observability.reports.traces import Trace, read_trace


class TurnDetails(NamedTuple):
    """A turn's trace, what it changed, and the ids of the turns on either side in its session."""

    trace: Trace
    changes: Changes
    earlier: str | None
    later: str | None


class SessionDetails(NamedTuple):
    """A page of a session, with the costs and request sizes of all of it."""

    session: Session
    contents: Sequence[Content]  # the whole prompt and answer of each turn on the page
    costs: Mapping[str, Amount]  # by turn, the oldest first
    sizes: Sequence[RequestSize]


class Details:
    """A reader of one journal's details. Keep it for many spans: it unpacks a history once."""

    def __init__(self, journal: Journal) -> None:
        self.home = home_of(journal)
        self._journal, self._spans = journal, SpanReader(journal)
        self._requests = RequestComparer(journal, self._spans)

    def keep_within(self, turns: Collection[str]) -> None:
        """From now on, compare requests only with those of these turns."""
        self._requests = RequestComparer(self._journal, self._spans, turns)

    def turn(self, id: str) -> TurnDetails:
        trace = read_trace(self._journal, id)
        changes = read_changes(self._journal, TurnFilter(id=trace.turn.id), limit=SUMMARISED)
        return TurnDetails(trace, changes, *neighbours(self._journal, trace.turn.row))

    def span_ids(self, turn: str) -> list[str]:
        return [span.span_id for span in self._spans.of_turn(turn)]

    def span(self, turn: str, id: str) -> Span:
        """With all its content. Both ids must be whole."""
        if span := self._spans.one(turn, id):
            return span
        raise NoSuchTurn(f"The turn {turn} has no span {id}.")

    def request(self, span: Span) -> ComparedRequest | None:
        """None unless the span is a model call."""
        return self._requests.of(span) if span.kind is Kind.MODEL else None

    def error(self, turn: str) -> str:
        return turn_error(self._journal, turn)

    def largest_addition(self, turn: str, span_id: str) -> str | None:
        """The tool call that added most text to a request since the model last spoke, unless a person added more."""
        call = self._spans.one(turn, span_id)
        added: Counter[str | None] = Counter()  # by the id of a tool call
        for message in reversed(call.content.get("messages", ()) if call else ()):
            added[message.get("tool_call_id")] += len(message["content"] or "")
            if message["role"] == "assistant":
                asked = {each["id"]: each["function"] for each in message.get("tool_calls", ())}
                added.update({id: len(function["arguments"]) for id, function in asked.items()})
                function = asked.get(added.most_common(1)[0][0] or "")
                return f"{function['name']} {gist(parse(function['arguments']))}".strip() if function else None
        return None

    def session(self, id: str, *, limit: int = 0, offset: int = 0) -> SessionDetails:
        session = read_session(self._journal, id, limit=limit, offset=offset)
        if not session.turns:
            raise NoSuchTurn(f"The journal has no such page of the session {id}.")
        roots = [self._spans.one(turn.id, turn.id) for turn in session.turns]
        contents = [root.content if root else Content() for root in roots]
        costs, sizes = turn_costs(self._journal, session.id), request_sizes(self._journal, session.id)
        return SessionDetails(session, contents, costs, sizes)

    def turns_before(self, id: str) -> int:
        """How many turns its session had before a turn."""
        turn = find_turn(self._journal, id)
        return count_turns(self._journal, TurnFilter(session=turn.session_id, until_ns=turn.start_ns)).turns
