"""`hermes trace errors`"""

import argparse
from collections.abc import Iterator
from typing import cast

from hermes_observability._util.units import counted, duration
from hermes_observability.cli import arguments
from hermes_observability.cli.progress import waiting
from hermes_observability.cli.screen import Line, clipped, columns, emit, emit_json, remark
from hermes_observability.model.amount import Amount
from hermes_observability.reports.errors import WITHOUT_MESSAGES, WITHOUT_TREND, ErrorGroup
from hermes_observability.reports.filters import Filters, with_default_period

_TRENDS = {"new": "red", "rising": "yellow"}
_GROUPS = 15
_INDENT = " " * 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without --since or --session it covers the last 7 days. --json gives every group."
    arguments.add_limit(parser, _GROUPS, "groups")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)
    arguments.add_filters(parser)


def run(args: argparse.Namespace) -> int:
    filters = arguments.filters(args)
    with arguments.reader(args) as journal, waiting("Reading failures"):
        groups = journal.errors(**filters)
        recorded = groups or journal.turns(limit=1)
        ran = groups or journal.turns(limit=1, **cast(Filters, with_default_period(filters, journal.home)))
    shown = groups[: args.limit or None]
    if args.json:
        emit_json([group.json() for group in (groups if args.limit == _GROUPS else shown)])
    elif groups:
        emit([[(" COUNT  TREND   ERROR", "bold")], *(line for group in shown for line in _lines(group))])
        if rest := groups[len(shown) :]:
            emit([[], [f"{counted(len(rest), 'rarer error')} not shown. --limit 0 shows all."]])
        if groups[0].trend == "unknown" and "session" not in filters:
            emit([[], [WITHOUT_TREND]])
    elif recorded and not ran:
        emit([["No turn fits." if filters else "No turn was recorded in the last 7 days."]])
    elif recorded:
        emit([["Nothing failed in these turns." if filters else "Nothing failed in the last 7 days."]])
    else:
        emit([["No turn has been recorded yet. `hermes trace import` reads the ones that Hermes has had so far."]])
    if not all(group.message for group in groups) and arguments.keeps_no_content(args):
        remark(WITHOUT_MESSAGES)
    return 0


def _lines(group: ErrorGroup) -> Iterator[Line]:
    width = columns() - len(_INDENT)
    trend = f"{group.trend if group.trend in _TRENDS else '':8}", _TRENDS.get(group.trend, "")
    yield []
    yield [f"{group.count:6,}  ", trend, (clipped(group.title, width), "bold"), (f"  {group.id}", "dim")]
    if group.message:
        yield [_INDENT, clipped(group.message if group.count > 1 else group.example_message, width)]
    first, last = (f"{when:%m-%d %H:%M}" for when in (group.first_seen, group.last_seen))
    cost = "an unknown cost" if group.wasted.usd is None else group.wasted
    wasted = duration(group.wasted_seconds) + ("" if group.wasted == Amount(0) else f" and {cost}")
    seen = f"at {last}" if first == last else f"first {first}, last {last}"
    yield [_INDENT, f"{counted(group.turns, 'turn')}, {seen}; wasted {wasted}"]
    yield [_INDENT, (f"hermes trace show {group.example_turn}", "cyan")]
