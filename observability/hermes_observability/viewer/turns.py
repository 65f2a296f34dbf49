"""The list of turns: its search, its filters, its order and its pages."""

import threading
from collections.abc import Sequence
from typing import Any

from hermes_observability.api import JournalReader
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.model.spans import Outcome
from hermes_observability.reports.filters import FILTERS
from hermes_observability.reports.search import catch_up
from hermes_observability.viewer.asking import Query

PAGE = 50
SORTS = {"newest": "Newest first", "cost": "Most expensive", "duration": "Slowest", "tokens": "Most tokens"}
OUTCOMES = {"running": "Running", "abandoned": "Abandoned", "failed": "Failed", "failed_step": "With a failed step"} | {
    outcome.value: "OK" if outcome is Outcome.OK else outcome.value.capitalize() for outcome in Outcome
}
SCORES = {"good": "Scored good", "bad": "Scored bad", "none": "Not scored"}
_SORTED_HITS = 500  # a search finds the newest first, and another order is among this many
_INDEXING = threading.Lock()  # each pause in typing starts a search, and one of them is enough to index
_SHORTEST_ID = 8
_NAMED = ("platform", "model", "tool", "cron_job")


def turns_page(journals: JournalReader, query: Query) -> dict[str, object]:
    page, sort = query.count("page"), query.choice("sort", SORTS, "newest").replace("duration", "time")
    calendar, words = home_calendar(journals.home), query.get("q", "")
    filters: dict[str, Any] = {name: query[name] for name in FILTERS if name in query and name != "since"}
    # A turn belongs to every day to whose cost it adds, not only to the one on which it began.
    filters |= {"active_since": query["since"]} if "since" in query else {}
    bounds = {name: query.moment(name, calendar) for name in ("since", "until")}
    if len(words) >= _SHORTEST_ID and journals.turns(id=words, limit=1):
        filters["id"], words = words, ""
    first, hits = (page - 1) * PAGE, []
    if words:
        with _INDEXING:
            for home in journals.homes.values():
                catch_up(home)
        hits = journals.search(words, limit=first + PAGE + 1 if sort == "newest" else _SORTED_HITS, **filters)
        turns = journals.turns_of(hits[first:], sort) if sort == "newest" else journals.turns_of(hits, sort)[first:]
    else:
        turns = journals.turns(sort=sort, limit=PAGE + 1, offset=first, **filters)
    return {
        "turns": turns[:PAGE],
        "hits": {hit.turn: hit for hit in hits},
        "sorted_among": _SORTED_HITS if sort != "newest" and len(hits) == _SORTED_HITS else None,
        "without_text": bool(words and not hits) and load_profile(journals.home).settings.capture == "metadata",
        "page": page,
        "more": len(turns) > PAGE,
        "bounds": bounds,
        "choices": menu_choices(journals, query, _NAMED),
        "chips": [
            name for name in FILTERS if name in query and name not in (*bounds, *_NAMED, "outcome", "score", "flag")
        ],
        "compared": journals.turn(query["compare"]) if "compare" in query else None,
    }


def menu_choices(journals: JournalReader, query: Query, filters: Sequence[str]) -> dict[str, list[str]]:
    """The values that the menus of these filters offer."""
    return {name: sorted(filter(None, {query.get(name), *journals.recent_names(name)})) for name in filters}
