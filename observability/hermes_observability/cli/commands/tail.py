"""`hermes trace tail`"""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress

from hermes_observability._util.units import counted, duration
from hermes_observability.cli import arguments
from hermes_observability.cli.screen import Line, clipped, columns, emit, outcome_part, remark
from hermes_observability.cli.waterfall import title, why
from hermes_observability.model.spans import Kind, Outcome
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.tail import Step

_PIPED_WIDTH = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The filters choose turns. With --since, it first prints the steps from that time on."
    arguments.add_filters(parser)
    arguments.add_all_profiles(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(args: argparse.Namespace) -> int:
    with suppress(KeyboardInterrupt), arguments.reader(args) as journal:
        steps = journal.tail(**arguments.filters(args))
        remark("Waiting for steps. Ctrl-C stops.")
        for step in steps:
            if args.json:
                print(json.dumps(step.json()))
            else:
                emit(_lines(step, columns() if sys.stdout.isatty() else _PIPED_WIDTH, profiles=args.all_profiles))
            sys.stdout.flush()
    return 0


def _lines(step: Step, width: int, *, profiles: bool) -> Iterator[Line]:
    span, turn = step.span, step.turn
    at = span.end or span.start
    lead = f"{at.astimezone(turn.start.tzinfo):%H:%M:%S}  {f'{clipped(turn.profile, 16)}  ' * profiles}{turn.id[:8]}  "
    mark = "▸" if span.outcome is None else "✓" if span.outcome is Outcome.OK else "✗"
    figures = "".join(f"  {text}" for text in _figures(step))
    is_turn = span.kind is Kind.TURN
    name = f"turn {turn.prompt or ''}" if is_turn else title(span)
    name = clipped(name, max(20, width - len(lead) - len(figures) - 2))
    yield [(lead, "dim"), outcome_part(span.outcome, f"{mark} "), (name, "bold" if is_turn else ""), (figures, "dim")]
    if span.outcome not in (None, Outcome.OK):
        yield [" " * (len(lead) + 2), outcome_part(span.outcome, clipped(why(span), width - len(lead) - 2))]


def _figures(step: Step) -> Iterator[str]:
    if step.span.end_ns is not None and step.span.kind is not Kind.SCORE:
        yield duration(step.span.seconds)
    if (spend := step.spend).tokens:
        yield "at least " * bool(spend.tokens_mark) + counted(spend.tokens, "token")
    if spend.calls > spend.failed_calls or spend.priced_calls:
        yield price(spend)
