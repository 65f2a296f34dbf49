"""Addresses to pages. The server, the dashboard's tab and the exported file all show these."""

import time
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from hermes_observability.config.profile import load_profile
from hermes_observability.insights.explain import explain_turn
from hermes_observability.journal.database import Journal, data_directory, dumps
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import NoSuchTurn, SpanReader, Turn, find_turn, trace_links
from hermes_observability.model.spans import Kind, Span
from hermes_observability.viewer import waterfall
from hermes_observability.viewer.asking import BadAddress, Query
from hermes_observability.viewer.delivery import health, setup_problems
from hermes_observability.viewer.detail import MESSAGES, detail, find_span
from hermes_observability.viewer.overview import RANGES, overview
from hermes_observability.viewer.rendering import render
from hermes_observability.viewer.session import page_of, session
from hermes_observability.viewer.turns import OUTCOMES, SORTS, open_turns, turn_list

#: The findings of a larger turn follow its waterfall, so as not to hold it up.
_EXPLAINED_AT_ONCE = 300
_NEIGHBOURS = """SELECT
  (SELECT root_id FROM turns WHERE session_id = :id AND start_ns < :at ORDER BY start_ns DESC LIMIT 1),
  (SELECT root_id FROM turns WHERE session_id = :id AND start_ns > :at ORDER BY start_ns LIMIT 1)"""


def page_at(home: Path, address: str) -> tuple[int, str]:
    """The HTTP status and the HTML, from one snapshot of the journal."""
    try:
        with Journal(data_directory(home), read_only=True) as journal, journal.read() as connection:
            if connection.execute("SELECT 1 FROM turns LIMIT 1").fetchall():
                return 200, Pages(home, journal).at(address)
    except BadAddress as error:
        return 400, render("problem", title="This address is not understood", text=str(error))
    except NoSuchTurn as error:
        return 404, render("problem", title="Not in the journal", text=str(error))
    except JournalError as error:
        if error.reason != "missing":
            return 503, render("problem", title="The journal cannot be read", text=str(error))
    return 200, render("welcome", problems=setup_problems(load_profile(home)))


class Pages:
    """With `exported`, the ids of the turns in a file, pages ask for nothing later and nothing outside them."""

    def __init__(self, home: Path, journal: Journal, exported: Collection[str] | None = None) -> None:
        self._home, self._journal, self._exported = home, journal, exported
        self._reader, self._now_ns, self._open = SpanReader(journal), time.time_ns(), open_turns(journal)

    def at(self, address: str) -> str:
        path, _, text = address.partition("?")
        query = Query(text)
        match path.strip("/").split("/"):
            case [""]:
                return self._overview(query)
            case ["turns"]:
                listed = turn_list(self._journal, query)
                return self._render("turns", query=query, sorts=SORTS, outcomes=OUTCOMES, **listed)
            case ["session"]:
                named = "turn" in query and page_of(self._journal, query["turn"])
                return self.session(query.get("id", ""), named or query.count("page"))
            case ["trace", turn]:
                return self.trace(find_turn(self._journal, turn))
            case ["findings", turn]:
                return self._findings(find_turn(self._journal, turn))
            case ["span", turn, span]:
                return self.span(find_span(self._reader, turn, span))
            case ["span", turn, span, "messages"]:
                return self._messages(find_span(self._reader, turn, span), query.count("before"))
            case ["span", turn, span, "tools"]:
                return self._render("tools", tools=find_span(self._reader, turn, span).content.get("tools", ()))
        raise BadAddress(f"There is no page {path}.")

    def session(self, session_id: str, page: int | None = None) -> str:
        return self._render("session", **session(self._journal, session_id, page))

    def trace(self, turn: Turn) -> str:
        spans = self._reader.of_turn(turn.root_id)
        if not spans:
            raise NoSuchTurn(f"The spans of the turn {turn.root_id} have been removed.")
        with self._journal.read() as connection:
            inputs = waterfall.inputs_of(connection, turn)
            earlier, later = connection.execute(_NEIGHBOURS, {"id": turn.session_id, "at": turn.start_ns}).fetchone()
        links = {} if self._exported else trace_links(self._journal, turn)
        return self._render(
            "trace",
            turn=turn,
            rows=dumps(waterfall.rows(spans, inputs, self._now_ns if self._open.get(turn.id) else None)),
            unfinished=Counter(span.kind.value for span in spans if span.end_ns is None),
            shares=waterfall.shares(next((span for span in spans if span.kind is Kind.TURN), None)),
            explanation=explain_turn(self._journal, turn)
            if self._exported or len(spans) <= _EXPLAINED_AT_ONCE
            else None,
            links={name: link for name, link in links.items() if link.startswith(("http://", "https://"))},
            earlier=earlier,
            later=later,
        )

    def span(self, span: Span) -> str:
        found = detail(self._journal, self._reader, span, self._exported)
        return self._render("span", title=waterfall.title(span), most=MESSAGES, **found)

    def _overview(self, query: Query) -> str:
        span = query.choice("range", RANGES, "7d")
        profile = load_profile(self._home)
        destinations = health(self._journal, profile, self._now_ns)
        figures = overview(self._journal, span, datetime.now())
        return self._render(
            "overview", profile=profile.name, span=span, ranges=RANGES, destinations=destinations, **figures
        )

    def _findings(self, turn: Turn) -> str:
        return self._render("findings", turn=turn, explanation=explain_turn(self._journal, turn))

    def _messages(self, span: Span, before: int) -> str:
        messages = span.content.get("messages", ())[:before]
        return self._render("messages", span=span, messages=messages, first=max(0, len(messages) - MESSAGES))

    def _render(self, template: str, **values: object) -> str:
        return render(template, now_ns=self._now_ns, open_turns=self._open, exported=bool(self._exported), **values)
