"""Finds turns by the words in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.hermes.home import profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter, find_turn
from hermes_observability.journal.search_index import SMALL_BACKLOG, backlog, candidates, index_backlog
from hermes_observability.journal.searched_text import SearchedText
from hermes_observability.model.spans import Kind, score_word
from hermes_observability.model.words import Term, fold, parse_query, unfolded
from hermes_observability.reports.filters import BadFilter, home_of

LONGEST_QUERY = 1000
_BEFORE, _AFTER = 40, 120  # characters of a snippet on each side of the match
_FIELDS: dict[str, dict[str, str]] = {
    Kind.TURN: {"input": "prompt", "output": "answer"},
    Kind.SUBAGENT: {"input": "goal", "output": "answer"},
    Kind.TOOL: {"input": "arguments", "output": "result"},
    Kind.APPROVAL: {"input": "command"},
    Kind.SCORE: {"input": "comment"},
}


@dataclass(frozen=True)
class Hit:
    """A turn that has every word of a search, and the step that has the most of them."""

    turn: str  # the id that `list` gives
    span: str
    step: str  # the span's name, such as `execute_tool terminal`
    field: str  # prompt, answer, arguments, result, error, reply, job and so on
    snippet: str  # one line around the match
    start: datetime  # of the turn
    profile: str
    score: str | None  # the turn's latest: "good" or "bad"

    def json(self) -> dict[str, object]:
        """As `hermes trace search --json` prints it."""
        return asdict(self) | {"start": self.start.isoformat(timespec="milliseconds")}

    def marked(self, query: str) -> list[tuple[str, bool]]:
        """The snippet in pieces, each with whether it matches the query."""
        folded, pieces, done = fold(self.snippet), [], 0
        places = (unfolded(self.snippet, place) for term in parse_query(query) if (place := term.find(folded)))
        for start, end in sorted(places):
            pieces += [(self.snippet[done:start], False), (self.snippet[max(done, start) : end], True)]
            done = max(done, end)
        return [piece for piece in [*pieces, (self.snippet[done:], False)] if piece[0]]


def checked_terms(query: str) -> list[Term]:
    """A query's words and phrases. One that is too long raises BadFilter."""
    if len(query) > LONGEST_QUERY:
        raise BadFilter(f"The search has {len(query):,} characters. The limit is {LONGEST_QUERY:,}.")
    return parse_query(query)


def catch_up(home: Path, progress: Progress = no_progress) -> None:
    """Index what no running agent has. Where the journal cannot be written, a search is as right, only slower."""
    directory = data_directory(home)
    # A writer would set a corrupt journal aside, and the search would then report an empty one.
    with suppress(JournalError), Journal(directory, read_only=True) as reader, Journal(directory) as journal:
        if backlog(reader) >= SMALL_BACKLOG:
            index_backlog(journal, progress)


def search(journal: Journal, query: str, where: TurnFilter | None = None) -> Generator[Hit, None, None]:
    """The hits, newest first, found as they are asked for. The query is checked at once."""
    terms, home = checked_terms(query), home_of(journal)
    calendar, profile = home_calendar(home), profile_name(home)
    return (
        Hit(turn, *match, calendar.at(start_ns), profile, score_word(find_turn(journal, turn).score))
        for turn, start_ns, texts in (candidates(journal, terms, where or TurnFilter()) if terms else ())
        if (match := _best_match(texts, terms))
    )


def _best_match(texts: Sequence[SearchedText], terms: Sequence[Term]) -> tuple[str, str, str, str] | None:
    """The span's id and name, the field and the snippet, if the texts together have every term."""
    places: defaultdict[SearchedText, dict[int, tuple[int, int]]] = defaultdict(dict)
    for text in texts:
        folded = fold(text.text)
        for number, term in enumerate(terms):
            if place := term.find(folded):
                places[text][number] = place
    if len({number for found in places.values() for number in found}) < len(terms):
        return None
    best = max(places, key=lambda text: len(places[text]))
    field = _FIELDS.get(best.span_kind, {}).get(best.field, best.field)
    return best.span_id, best.span_name, field, _snippet(best.text, min(places[best].values()))


def _snippet(text: str, folded_place: tuple[int, int]) -> str:
    start, end = unfolded(text, folded_place)
    first, last = max(0, start - _BEFORE), end + _AFTER
    return "…" * (first > 0) + " ".join(text[first:last].split()) + "…" * (last < len(text))
