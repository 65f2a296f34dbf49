"""A turn or a session as one HTML file that needs nothing else."""

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.api import JournalReader, Turn
from hermes_observability.viewer.document import document
from hermes_observability.viewer.pages import Pages
from hermes_observability.viewer.rendering import address


def export_page(
    journals: JournalReader, turn: Turn, *, whole_session: bool = False, progress: Progress = no_progress
) -> str:
    with journals.details(turn.id) as details:
        turns = details.session(turn.session_id).session.turns if whole_session else [turn]
        details.keep_within({each.id for each in turns})
        pages, embedded = Pages(journals, details, exported=True), {}
        steps = {each.id: details.span_ids(each.id) for each in turns}
        with progress("Steps", sum(map(len, steps.values()))) as advance:
            if whole_session:
                embedded[address("/session", id=turn.session_id)] = pages.session(turn.session_id)
            for id, span_ids in steps.items():
                embedded[f"/trace/{id}"] = pages.at(f"/trace/{id}")
                for path in (f"/span/{id}/{span_id}" for span_id in span_ids):
                    embedded[path] = pages.at(path)
                    advance(1)
    return document("file", pages=embedded)
