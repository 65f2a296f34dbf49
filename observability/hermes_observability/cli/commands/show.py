"""`hermes trace show`"""

import argparse

from hermes_observability.cli.arguments import add_all_profiles, add_json, add_turn, reader, typed_text
from hermes_observability.cli.screen import columns, emit, emit_json
from hermes_observability.cli.trace_page import span_page, trace_page
from hermes_observability.reports.changes import SUMMARISED
from hermes_observability.reports.traces import span_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_turn(parser)
    parser.add_argument("--span", type=typed_text, metavar="ID", help="print this span with all its content")
    add_all_profiles(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    with reader(args) as journal:
        if args.span:
            span = journal.span(args.turn, args.span)
            emit_json({**span_json(span), "content": span.content}) if args.json else emit(span_page(span))
        else:
            trace = journal.trace(args.turn, content=False)
            if args.json:
                emit_json(trace.json())
            else:
                emit(trace_page(trace, columns(), journal.changes(trace.turn.id, limit=SUMMARISED)))
    return 0
