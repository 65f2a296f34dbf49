"""Brings the scores that were given in Langfuse into the journal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hermes_observability.config.profile import Profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter, count_turns, find_turn
from hermes_observability.journal.scores import remove_pulled, scored_turns, store_pulled
from hermes_observability.langfuse.api import check_keys
from hermes_observability.langfuse.pull import list_scores
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DestinationSpec, Result
from hermes_observability.model.ids import span_id
from hermes_observability.model.scores import RemoteScore
from hermes_observability.model.spans import SCORES, AttributeValue, Span
from hermes_observability.reports.scores import score_span

_CLOCKS_DIFFER_NS = 86_400 * 10**9


@dataclass(slots=True)
class PulledScores:
    """What one destination had, apart from the scores that we sent it."""

    destination: str
    new: int = 0  # edited ones too
    removed: int = 0  # deleted there, or what an edit replaced
    names: Counter[str] = field(default_factory=Counter)  # all that belong to a turn here, new or not
    unmatched: int = 0  # of a session, an experiment, or a trace that the journal does not have
    failure: Result | None = None


def pull_scores(profile: Profile, spec: DestinationSpec, since_ns: int | None = None) -> PulledScores:
    """By default, all since the journal's first turn: Langfuse lists an edited score under its first date.

    Only such a whole list shows what was deleted there, which is then removed here.
    """
    if isinstance(project := check_keys(spec), Result):
        return PulledScores(spec.name, failure=project)
    pulled, cleaner = PulledScores(spec.name), profile.cleaner()
    origin, listed = project.link(spec.address), set[str]()
    comments = cleaner if profile.settings.capture == "full" else None

    def spans(score: RemoteScore) -> Iterator[Span]:
        name = cleaner.label(score.name)
        own: dict[str, AttributeValue] = {attr.SCORE_NAME: name, attr.SCORE_SOURCE: cleaner.label(score.source)}
        own[attr.SCORE_PROJECT] = origin
        if score.label:
            own[attr.SCORE_LABEL] = cleaner.label(score.label)
        if (value := SCORES.get((score.label or "").lower(), score.value)) is not None:
            own[attr.SCORE_VALUE] = value
        roots = scored_turns(journal, score.trace_id, score.span_id)
        pulled.unmatched += not roots
        pulled.names.update([name] if roots else [])
        for root in roots:
            # A finished span never changes, so an edit is a later score.
            id, turn = span_id(score.id, score.changed_ns), find_turn(journal, root)
            listed.add(id)
            yield score_span(journal, turn, id, score.changed_ns, own, score.comment, comments)

    def take(scores: Sequence[RemoteScore]) -> None:
        pulled.new += store_pulled(journal, [span for score in scores for span in spans(score)])

    with Journal(profile.directory, wal=profile.wal) as journal:
        first_ns = count_turns(journal, TurnFilter()).start_ns or 0
        from_ns = max(0, first_ns - _CLOCKS_DIFFER_NS) if since_ns is None else since_ns
        pulled.failure = list_scores(spec, from_ns, take)
        if since_ns is None and not pulled.failure:
            pulled.removed = remove_pulled(journal, origin, but=listed)
    return pulled
