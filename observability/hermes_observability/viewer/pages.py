"""Addresses to pages. The server, the dashboard's tab and the exported file all show these."""

import re
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from hermes_observability.api import BadFilter, JournalError, JournalReader, NoSuchTurn, Span
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.home import profile_name
from hermes_observability.hermes.profiles import profile_homes
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import SpanReader, TurnFilter, TurnRow, find_turn, neighbours
from hermes_observability.reports.changes import SUMMARISED, read_changes
from hermes_observability.reports.explain import explain_turn
from hermes_observability.reports.filters import home_of
from hermes_observability.reports.requests import RequestReader
from hermes_observability.reports.traces import read_trace
from hermes_observability.viewer import waterfall
from hermes_observability.viewer.asking import BadAddress, Query
from hermes_observability.viewer.delivery import setup_problems
from hermes_observability.viewer.detail import MESSAGES, detail, find_span
from hermes_observability.viewer.rendering import render
from hermes_observability.viewer.reports import report_at
from hermes_observability.viewer.session import page_of, session

#: In an address, `/@work` before a page's path chooses that profile, and this chooses all.
EVERY_PROFILE = "/@*"
#: The findings of a larger turn follow its waterfall, so as not to hold it up.
_EXPLAINED_AT_ONCE = 300
_ADDRESS = re.compile(r"(?:/@([^/?]*))?(.*)", re.DOTALL)


def page_at(home: Path, address: str, *, all_profiles: bool = False) -> tuple[int, str]:
    """The HTTP status and the HTML. With `all_profiles`, the address may choose another profile than `home`."""
    profile, address = _ADDRESS.findall(address)[0]
    if address == "/profiles" and all_profiles:
        return 200, render("profiles", names=list(profile_homes(home, every=True)), own=profile_name(home))
    try:
        with _journals(home, unquote(profile), all_profiles) as journals:
            if _has_nothing_for(journals, address):
                return 200, render("welcome", problems=setup_problems(load_profile(journals.home)))
            if not (turn := _turn_in(journals, address)):
                return 200, report_at(journals, address)
            with journals.locate(turn) as (journal, _):
                return 200, Pages(home_of(journal), journal).at(address)
    except (BadAddress, BadFilter) as error:
        return 400, render("problem", title="This address is not understood", text=str(error))
    except NoSuchTurn as error:
        return 404, render("problem", title="Not in the journal", text=str(error))
    except JournalError as error:
        return 503, render("problem", title="The journal cannot be read", text=str(error))


def _journals(home: Path, profile: str, all_profiles: bool) -> JournalReader:
    if not profile:
        return JournalReader(home)
    if not all_profiles:
        raise BadAddress("This viewer shows one profile. For the others, run `hermes trace view --all-profiles`.")
    if f"/@{profile}" == EVERY_PROFILE:
        return JournalReader(home, all_profiles=True)
    if profile not in (homes := profile_homes(home, every=True)):
        raise BadAddress(f"There is no profile {profile}. The profiles are {', '.join(homes)}.")
    return JournalReader(homes[profile])


def _has_nothing_for(journals: JournalReader, address: str) -> bool:
    """A script job makes no turn, and sums of spending outlive their turns."""
    page = Query.of(address)[0][0]
    if page == "jobs" or journals.turns(limit=1):
        return False
    return page not in ("", "change") or not journals.costs(by="model").total.calls


def _turn_in(journals: JournalReader, address: str) -> str | None:
    """A turn that tells which journal the page is from, unless it is a report on all of them."""
    match Query.of(address):
        case ["trace" | "findings" | "span", turn, *_], _:
            return turn
        case ["session"], query:
            return query.get("turn") or journals.session(query.get("id", "?"), limit=1).turns[0].id
    return None


class Pages:
    """The pages of one journal's turns and sessions.

    With `exported`, the ids of the turns in a file, pages ask for nothing later and nothing outside them.
    """

    def __init__(self, home: Path, journal: Journal, exported: Collection[str] | None = None) -> None:
        self._home, self._journal, self._exported = home, journal, exported
        self._reader, self._now_ns, self._calendar = SpanReader(journal), time.time_ns(), home_calendar(home)
        self._requests = RequestReader(journal, self._reader, exported)

    def at(self, address: str) -> str:
        path, query = Query.of(address)
        match path:
            case ["session"]:
                page = page_of(self._journal, query["turn"]) if "turn" in query else query.count("page")
                return self.session(query.get("id", "?"), page)
            case ["trace", turn]:
                return self.trace(find_turn(self._journal, turn))
            case ["findings", turn]:
                row = find_turn(self._journal, turn)
                return self._render("findings", turn_id=row.root_id, **self._findings(row))
            case ["span", turn, span]:
                return self.span(find_span(self._reader, turn, span))
            case ["span", turn, span, "messages"]:
                messages = find_span(self._reader, turn, span).content.get("messages", ())
                return self._render("messages", messages=messages[: query.count("before")])
            case ["span", turn, span, "tools"]:
                return self._render("tools", tools=find_span(self._reader, turn, span).content.get("tools", ()))
        with JournalReader(self._home) as journals:
            return report_at(journals, address)

    def session(self, session_id: str, page: int | None = None) -> str:
        return self._render("session", **session(self._journal, session_id, page))

    def trace(self, turn: TurnRow) -> str:
        trace = read_trace(self._journal, turn.root_id)
        spans, links = trace.spans, {} if self._exported else trace.links
        inputs = {span.span_id: span.content.get("input") for span in spans}
        unfinished = Counter(span.kind.value for span in spans if span.end_ns is None)
        earlier, later = neighbours(self._journal, turn)
        return self._render(
            "trace",
            turn=trace.turn,
            turn_id=trace.turn.id,
            rows=dumps(waterfall.rows(spans, inputs, None if trace.abandoned else trace.now_ns, spend=trace.spend)),
            span_count=len(spans),
            changes=read_changes(self._journal, TurnFilter(id=turn.root_id), limit=SUMMARISED),
            unfinished=unfinished,
            links={name: link for name, link in links.items() if link.startswith(("http://", "https://"))},
            earlier=earlier,
            later=later,
            **(self._findings(turn) if self._exported or len(spans) <= _EXPLAINED_AT_ONCE else {}),
        )

    def span(self, span: Span) -> str:
        found = detail(self._journal, self._reader, span, requests=self._requests)
        return self._render("span", title=waterfall.title(span), most=MESSAGES, **found)

    def _findings(self, turn: TurnRow) -> dict[str, object]:
        explanation = explain_turn(self._journal, turn)
        return {"explanation": explanation, "shares": waterfall.time_shares(explanation.critical_path)}

    def _render(self, template: str, **values: object) -> str:
        return render(template, now_ns=self._now_ns, calendar=self._calendar, exported=bool(self._exported), **values)
