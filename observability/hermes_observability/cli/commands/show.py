"""`hermes trace show`"""

import argparse

from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import columns, emit, emit_json
from hermes_observability.cli.trace_page import span_page, trace_page
from hermes_observability.cli.turns import Trace, read_trace, span_json, trace_json, typed_text
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.queries import SpanReader
from hermes_observability.model.spans import Span


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", default="last", metavar="ID", help="the start of a turn's id, or last")
    parser.add_argument("--span", type=typed_text, metavar="ID", help="print this span with all its content")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    with Journal(data_directory(args.home), read_only=True) as journal, journal.read():
        trace = read_trace(journal, args.turn)
        span = _span(journal, trace, args.span.lower()) if args.span else None
    if args.json:
        emit_json({**span_json(span), "content": span.content} if span else trace_json(trace))
    else:
        emit(span_page(span) if span else trace_page(trace, columns()))
    return 0


def _span(journal: Journal, trace: Trace, prefix: str) -> Span:
    root_id = trace.turn.root_id
    fitting = [span.span_id for span in trace.spans if span.span_id.startswith(prefix)]
    if len(fitting) > 1:
        raise UsageError(f"{prefix} fits several spans: {', '.join(fitting[:5])}. Give one of them.")
    if span := SpanReader(journal).one(root_id, fitting[0]) if fitting else None:
        return span
    raise UsageError(f"No span's id starts with {prefix} in this turn. `hermes trace show {root_id}` lists them.")
