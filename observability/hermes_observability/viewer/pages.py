"""Addresses to pages. The server, the dashboard's tab and the exported file all show these."""

import json
import re
import time
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from hermes_observability.api import BadFilter, JournalError, JournalReader, NoSuchTurn
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.home import profile_homes, profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.reports.details import Details
from hermes_observability.reports.replays import replays_of
from hermes_observability.viewer import waterfall
from hermes_observability.viewer.asking import BadAddress, Query
from hermes_observability.viewer.delivery import setup_problems
from hermes_observability.viewer.detail import MESSAGES, span_page
from hermes_observability.viewer.rendering import render
from hermes_observability.viewer.reports import report_at
from hermes_observability.viewer.session import session_page
from hermes_observability.viewer.turns import PAGE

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
            with journals.details(turn) as details:
                return 200, Pages(journals, details).at(address)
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

    With `exported` they are for a file, and so ask for nothing later.
    """

    def __init__(self, journals: JournalReader, details: Details, *, exported: bool = False) -> None:
        self._journals, self._details, self._exported = journals, details, exported
        self._now_ns, self._calendar = time.time_ns(), home_calendar(details.home)

    def at(self, address: str) -> str:
        (path, query), details = Query.of(address), self._details
        match path:
            case ["session"]:
                page = details.turns_before(query["turn"]) // PAGE + 1 if "turn" in query else query.count("page")
                return self.session(query.get("id", "?"), page)
            case ["trace", turn]:
                return self._trace(turn)
            case ["findings", turn]:
                turn = self._journals.turn(turn).id
                return self._render("findings", turn_id=turn, **self._findings(turn))
            case ["span", turn, id]:
                span = details.span(turn, id)
                values = span_page(span, details.request(span))
                return self._render("span", title=waterfall.title(span), most=MESSAGES, **values)
            case ["span", turn, id, "messages"]:
                messages = details.span(turn, id).content.get("messages", ())
                return self._render("messages", messages=messages[: query.count("before")])
            case ["span", turn, id, "tools"]:
                return self._render("tools", tools=details.span(turn, id).content.get("tools", ()))
        return report_at(self._journals, address)

    def session(self, session_id: str, page: int | None = None) -> str:
        return self._render("session", **session_page(self._details, session_id, page))

    def _trace(self, id: str) -> str:
        trace, changes, earlier, later = self._details.turn(id)
        spans, links = trace.spans, {} if self._exported else trace.links
        inputs = {span.span_id: span.content.get("input") for span in spans}
        rows = waterfall.rows(spans, inputs, None if trace.abandoned else trace.now_ns, spend=trace.spend)
        return self._render(
            "trace",
            turn=trace.turn,
            turn_id=trace.turn.id,
            rows=json.dumps(rows, ensure_ascii=False, separators=(",", ":")),
            span_count=len(spans),
            changes=changes,
            replays={} if self._exported else self._journals.of_turn(trace.turn.id, replays_of),
            unfinished=Counter(span.kind.value for span in spans if span.end_ns is None),
            links={name: link for name, link in links.items() if link.startswith(("http://", "https://"))},
            earlier=earlier,
            later=later,
            **(self._findings(trace.turn.id) if self._exported or len(spans) <= _EXPLAINED_AT_ONCE else {}),
        )

    def _findings(self, turn: str) -> dict[str, object]:
        explanation = self._journals.explain(turn)
        return {"explanation": explanation, "shares": waterfall.time_shares(explanation.critical_path)}

    def _render(self, template: str, **values: object) -> str:
        return render(template, now_ns=self._now_ns, calendar=self._calendar, exported=self._exported, **values)
