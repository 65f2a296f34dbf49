"""A user's verdict on a turn. It is a span, so it goes wherever the turn went."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from hermes_observability._util.terminal import printable
from hermes_observability.hermes.conversation_secrets import secrets_shown
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn, TurnRow, queued_for
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import SCORE_NAME, SCORES, Attributes, Content, Kind, Outcome, Span
from hermes_observability.privacy.values import Cleaner
from hermes_observability.reports.filters import home_of
from hermes_observability.reports.findings import listed


@dataclass(frozen=True, slots=True)
class Scored:
    """A verdict that has been recorded. `str` says where it goes."""

    span: Span
    verdict: str
    comment_dropped: bool
    destinations: Sequence[str]

    def __str__(self) -> str:
        text = f"Turn {self.span.root_id} is marked {self.verdict}."
        if self.comment_dropped:
            text += " The comment was not kept, because `capture` is `metadata`."
        if self.destinations:
            return f"{text} The score is queued for {printable(listed(self.destinations))}."
        return f"{text} The score stays in the journal, as the turn went to no destination."


def record_score(journal: Journal, turn: TurnRow, verdict: str, comment: str, cleaner: Cleaner | None) -> Scored:
    """`verdict` is a key of SCORES. Without a cleaner the comment is not kept."""
    own: Attributes = {attr.SCORE_NAME: SCORE_NAME, attr.SCORE_VALUE: SCORES[verdict]}
    span = score_span(journal, turn, span_id(uuid4()), time.time_ns(), own, comment, cleaner)
    Writer(journal).record([span])
    return Scored(span, verdict, bool(comment.strip() and not cleaner), queued_for(journal, turn))


def score_span(
    journal: Journal, turn: TurnRow, id: str, at_ns: int, own: Attributes, comment: str, cleaner: Cleaner | None
) -> Span:
    """A score of that turn, with its `own` attributes. Without a cleaner the comment is not kept."""
    if (known := SpanReader(journal).any_of_turn(turn.root_id)) is None:
        raise NoSuchTurn(f"Turn {turn.root_id} has just been removed from the journal.")
    attributes = {name: value for name, value in known.attributes.items() if name in attr.SHARED}
    attributes |= {**own, attr.SCORE_TURN_START: turn.start_ns // 10**6 + 1}
    content = Content()
    if comment.strip() and cleaner:
        cleaned = cleaner.clean(comment.strip(), secrets_shown(home_of(journal), turn.session_id, cleaner))
        content["input"] = cleaned.value
        if cleaned.masked:
            attributes[attr.MASKED] = [f"{kind}@input" for kind in cleaned.masked]
        if cleaned.cut:
            attributes[attr.CUT] = ["input"]
    identity = turn.trace_id, id, turn.root_id, turn.root_id
    return Span(*identity, Kind.SCORE, f"score {own[attr.SCORE_NAME]}", at_ns, at_ns, Outcome.OK, attributes, content)
