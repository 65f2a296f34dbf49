"""Raises the flags that were not known when their turn ended.

An answer is sent after its turn. A turn that an older version recorded, or whose process died, was never judged.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hermes_observability._util.guard import guarded, log
from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.hermes.cron_jobs import session_prefix
from hermes_observability.hermes.deliveries import Undelivered, undelivered_answers
from hermes_observability.journal import flags as stored
from hermes_observability.journal.cron_runs import run_before
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.flags import UNDELIVERED, Flag
from hermes_observability.model.spans import Kind, Span

if TYPE_CHECKING:
    from hermes_observability.config.profile import Profile

BATCH = 100  # turns that are judged in one go
_SEEN = "undelivered"  # the key under which the journal keeps the answers that need no further look
_SETTLE_NS = 60 * 10**9  # for a live process to commit the turn
_NEWS_NS = 3600 * 10**9


def raise_late_flags_of(home: Path, *, period: TurnFilter | None = None, progress: Progress = no_progress) -> None:
    """For readers. It never fails, and writes only if there is something to raise.

    Of the turns that were never judged it takes the newest, or all of a `period`.
    """
    try:
        with Journal(data_directory(home), read_only=True) as journal:
            unjudged = stored.unjudged_turns(journal, period or TurnFilter(), -1 if period else BATCH)
            news = _news(home, journal)
        if not (unjudged or news):
            return
        with Journal(data_directory(home), patience=2) as journal:
            if news:
                from hermes_observability.config.profile import load_profile  # slow to import

                flag_undelivered(load_profile(home), journal)
            with progress("Deciding the flags of earlier turns", len(unjudged)) as advance:
                for start in range(0, len(unjudged), BATCH):
                    _judge(journal, unjudged[start : start + BATCH])
                    advance(BATCH)
    except (JournalError, OSError, ValueError) as error:
        log.debug("Late flags were not raised: %s", error)


def raise_late_flags(profile: Profile, journal: Journal) -> int:
    """How many it has raised."""
    return flag_undelivered(profile, journal) + _judge(journal, stored.unjudged_turns(journal, TurnFilter(), BATCH))


def flag_undelivered(profile: Profile, journal: Journal, *, again: bool = False) -> int:
    """With `again` it also looks at the answers that had no turn before, as after an import."""
    from hermes_observability.config.user_ids import Identities
    from hermes_observability.journal.writer import Writer

    answers = undelivered_answers(profile.home)
    seen = set() if again else set(journal.get_state(_SEEN) or ())
    if not (news := [answer for answer in answers if answer.id not in seen]):
        return 0
    identities, reader, spans = Identities(profile), SpanReader(journal), dict[str, Span]()
    with journal.write():
        for answer in news:
            if answer.job_id:
                root_id = run_before(journal, session_prefix(answer.job_id), answer.at_ns)
            else:
                root_id = stored.answering_turn(journal, identities.conversation(answer.chat), answer.at_ns)
            if root_id and (turn := reader.any_of_turn(root_id)) and turn.kind is Kind.TURN:
                spans.setdefault(root_id, _undelivered(profile, turn, answer))
            if root_id or abs(time.time_ns() - answer.at_ns) > _SETTLE_NS:
                seen.add(answer.id)
        Writer(journal).record(list(spans.values()))
        journal.set_state(_SEEN, sorted(seen & {answer.id for answer in answers}))
    return len(spans)


def _news(home: Path, journal: Journal) -> bool:
    return bool({answer.id for answer in undelivered_answers(home)}.difference(journal.get_state(_SEEN) or ()))


def _undelivered(profile: Profile, turn: Span, answer: Undelivered) -> Span:
    from hermes_observability.hermes.conversation_secrets import secrets_shown

    where, error = "by cron" if answer.job_id else f"to {turn.text(attr.PLATFORM) or 'its chat'}", ""
    if profile.settings.capture == "full":
        cleaner = profile.cleaner()
        error = cleaner.clean(answer.error, secrets_shown(profile.home, turn.session_id, cleaner)).value
    return _dated(Flag(UNDELIVERED, f"The answer was not delivered {where}.").span(turn, error))


def _judge(journal: Journal, root_ids: Sequence[str]) -> int:
    if not root_ids:
        return 0
    from hermes_observability.journal.fields import FieldReader
    from hermes_observability.journal.writer import Writer
    from hermes_observability.reports.flags.rules import decide, stored_actions

    raised: list[Span] = []
    for root_id in root_ids:
        with journal.read() as connection:
            spans = SpanReader(journal).of_turn(root_id)
            actions = stored_actions(spans, FieldReader(connection).field)
        with guarded("deciding a stored turn's flags"):
            for turn in (span for span in spans if span.kind is Kind.TURN):
                raised += [_dated(flag.span(turn)) for flag in decide(turn, spans, actions)]
    with journal.write():
        still_there = set(stored.existing_turns(journal, root_ids))  # or a flag would bring back a purged turn
        Writer(journal).record([span for span in raised if span.root_id in still_there])
        stored.mark_judged(journal, root_ids)
    return len(raised)


def _dated(flag: Span) -> Span:
    """A flag on an old turn is history, which the metrics leave out: it would show there as a burst of today's."""
    old = time.time_ns() - flag.start_ns > _NEWS_NS
    return replace(flag, attributes={**flag.attributes, attr.APPROXIMATE: True}) if old else flag
