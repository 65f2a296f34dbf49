"""The pages about many turns, from the journal of one profile or those of all."""

import time
from itertools import groupby
from typing import cast

from hermes_observability.api import Filters, JournalReader, Turn, Unanswered
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.model.changes import HEADINGS
from hermes_observability.reports.errors import turn_error
from hermes_observability.reports.jobs import expectation_problems
from hermes_observability.viewer.asking import BadAddress, Query
from hermes_observability.viewer.context import period_context, turn_context
from hermes_observability.viewer.delivery import badges
from hermes_observability.viewer.errors import errors_page
from hermes_observability.viewer.overview import RANGES, overview_page
from hermes_observability.viewer.rendering import render
from hermes_observability.viewer.replay import replay_page
from hermes_observability.viewer.turns import OUTCOMES, SCORES, SORTS, menu_choices, turns_page

_CHANGES = 200
_NARROWED_BY = ("platform", "cron_job")


def report_at(journals: JournalReader, address: str) -> str:
    (path, query), now_ns = Query.of(address), time.time_ns()
    span = query.choice("range", RANGES, "24h" if path[0] == "changes" else "7d")
    filters = {"since": span} | {name: query[name] for name in _NARROWED_BY if name in query}

    def error_of(turn: Turn) -> str:
        return journals.of_turn(turn.id, turn_error) if turn.failed else ""

    def page(template: str, **values: object) -> str:
        shared = {"calendar": home_calendar(journals.home), "profiles": list(journals.homes), "ranges": RANGES}
        return render(template, query=query, now_ns=now_ns, span=span, error_of=error_of, **shared, **values)

    match path:
        case [""]:
            states = {name: badges(load_profile(home)) for name, home in journals.recorded_homes().items()}
            return page("overview", health=states, **overview_page(journals, span, now_ns))
        case ["jobs"]:
            return page("jobs", **jobs_page(journals))
        case ["change"]:
            return page("change", change=journals.compare(since=span))
        case ["turns"]:
            return page("turns", sorts=SORTS, outcomes=OUTCOMES, scores=SCORES, **turns_page(journals, query))
        case ["context"]:
            choices = menu_choices(journals, query, _NARROWED_BY)
            return page("context", choices=choices, **period_context(journals, filters, read_all="all" in query))
        case ["context", turn]:
            return page("context", **turn_context(journals, turn))
        case ["errors"]:
            choices = menu_choices(journals, query, _NARROWED_BY)
            return page("errors", choices=choices, **errors_page(journals, filters, query.count("page")))
        case ["changes"]:
            changes = journals.changes(target=query.get("target"), limit=_CHANGES, **cast(Filters, filters))
            choices = menu_choices(journals, query, _NARROWED_BY)
            return page("changes", changes=changes, headings=HEADINGS, turn=None, choices=choices)
        case ["changes", turn]:
            changes = journals.changes(turn, limit=_CHANGES)
            return page("changes", changes=changes, headings=HEADINGS, turn=journals.turn(turn))
        case ["replay", turn]:
            return page("replay", **replay_page(journals, turn, query.get("id")))
        case ["diff"] if "a" in query:
            diff = journals.diff(query["a"], query.get("b"))
            runs = groupby(enumerate(diff.steps, 1), key=lambda numbered: bool(numbered[1].differs))
            return page("diff", diff=diff, runs=[list(run) for _, run in runs])
        case ["diff"]:
            raise BadAddress("Name two turns, as in /diff?a=ID&b=ID, or open a turn and choose Compare.")
    raise BadAddress(f"There is no page /{'/'.join(path)}.")


def jobs_page(journals: JournalReader) -> dict[str, object]:
    problems = [problem for home in journals.homes.values() for problem in expectation_problems(home)]
    try:
        return {"jobs": journals.jobs(), "unreadable": "", "problems": problems}
    except Unanswered as error:
        return {"jobs": [], "unreadable": str(error), "problems": problems}
