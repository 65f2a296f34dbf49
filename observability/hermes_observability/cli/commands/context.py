"""`hermes trace context`"""

import argparse

from hermes_observability.cli import arguments
from hermes_observability.cli.context_page import context_page
from hermes_observability.cli.progress import waiting
from hermes_observability.cli.screen import columns, emit, emit_json
from hermes_observability.reports.context.report import Context


def configure(parser: argparse.ArgumentParser) -> None:
    text = "the start of a turn's id, or last; without it, the last 7 days"
    parser.add_argument("turn", nargs="?", metavar="ID", help=text)
    parser.add_argument("--all", action="store_true", help="read every turn, where a sample would be taken")
    arguments.add_limit(parser, 6, "parts of each kind")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)
    arguments.add_filters(parser)


def run(args: argparse.Namespace) -> int:
    filters = arguments.filters(args)
    with arguments.reader(args) as journal, waiting("Reading turns") as progress:
        report = journal.context(args.turn, read_all=args.all, progress=progress, **filters)
        recorded = report.prompt_tokens or journal.turns(limit=1)
    if args.json:
        emit_json(report.json())
    elif report.prompt_tokens:
        emit([[(_heading(report), "bold")], *context_page(report, columns(), args.limit)])
    elif not recorded:
        emit([["No turn has been recorded yet. `hermes trace import` reads the ones that Hermes has had so far."]])
    else:
        further = "" if args.turn else " --since 90d looks further back."
        emit([[f"{_heading(report)}: no model call with a count of tokens.{further}"]])
    return 0


def _heading(report: Context) -> str:
    if report.turn:
        return f"Turn {report.turn}"
    since = f" from {report.since:%Y-%m-%d %H:%M}" if report.since else ""
    return f"Turns{since}{f' until {report.until:%Y-%m-%d %H:%M}' if report.until else ''}"
