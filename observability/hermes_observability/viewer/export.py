"""A turn or a session as one HTML file that needs nothing else."""

from pathlib import Path

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import SpanReader, TurnFilter, TurnRow, list_turns
from hermes_observability.viewer.document import document
from hermes_observability.viewer.pages import Pages
from hermes_observability.viewer.rendering import address


def export_page(
    home: Path,
    journal: Journal,
    turn: TurnRow,
    *,
    whole_session: bool = False,
    progress: Progress = no_progress,
) -> str:
    with journal.read():
        turns = list_turns(journal, TurnFilter(session=turn.session_id), oldest_first=True) if whole_session else [turn]
        pages, reader = Pages(home, journal, {turn.root_id for turn in turns}), SpanReader(journal)
        steps = [[span.span_id for span in reader.of_turn(turn.root_id)] for turn in turns]
        with progress("Steps", sum(map(len, steps))) as advance:
            embedded = (
                {address("/session", id=turn.session_id): pages.session(turn.session_id)} if whole_session else {}
            )
            for each, span_ids in zip(turns, steps, strict=True):
                embedded[f"/trace/{each.root_id}"] = pages.trace(each)
                for path in (f"/span/{each.root_id}/{span_id}" for span_id in span_ids):
                    embedded[path] = pages.at(path)
                    advance(1)
    return document("file", pages=embedded)
