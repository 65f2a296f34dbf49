"""`hermes trace costs`"""

import argparse
import json
import sys
from collections.abc import Iterator

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import money, signed_money
from hermes_observability.api import JournalReader
from hermes_observability.cli import arguments
from hermes_observability.cli.main import UsageError
from hermes_observability.reports import cost_text
from hermes_observability.reports.compare import Comparison
from hermes_observability.reports.costs import (
    GROUPS,
    Costs,
    misses_side_calls,
    most_expensive_sessions,
    parse_group,
    with_replays,
)
from hermes_observability.reports.filters import Filters

ROWS = 31
_FILTERS = (
    "since",
    "until",
    "session",
    "user",
    "platform",
    "cron_job",
    "model",
    "kind",
    "outcome",
    "tool",
    "skill",
    "flagged",
    "flag",
)


def configure(parser: argparse.ArgumentParser) -> None:
    group = arguments.argument_type(parse_group)
    parser.add_argument("--by", type=group, choices=[*GROUPS, "profile"], help="one row for each (default: day)")
    arguments.add_limit(parser, ROWS, "rows in the table")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV")
    action = parser.add_mutually_exclusive_group()
    for flag, text in {
        "--compare": "explain the difference from the period before; by default, for the last 7 days",
        "--reprice": "work out the estimates in the journal again, with the prices known now",
        "--coverage": "measure how many of the models in Hermes's catalogue get their published price",
    }.items():
        action.add_argument(flag, action="store_const", const=flag, dest="costs_action", help=text)
    action.add_argument(
        "--update-prices", nargs="?", const="", metavar="URL", help="download the latest prices of genai-prices"
    )
    parser.add_argument("--dry-run", action="store_true", help="with --reprice: say what would change, and stop")
    parser.add_argument("-y", "--yes", action="store_true", help="with --reprice: do not ask")
    arguments.add_filters(parser, *_FILTERS)


def run(args: argparse.Namespace) -> int:
    action = args.costs_action if args.update_prices is None else "--update-prices"
    filters = arguments.filters(args)
    if args.json and args.csv:
        raise UsageError("Give either --json or --csv.")
    if (args.dry_run or args.yes) and action != "--reprice":
        raise UsageError("--dry-run and --yes go with --reprice.")
    if action and (args.by or args.csv):
        raise UsageError(f"{'--by' if args.by else '--csv'} does not go with {action}.")
    if action in ("--reprice", "--coverage", "--update-prices"):
        from hermes_observability.cli import prices  # slow to import

        return prices.run(args, action, filters)
    args.all_profiles |= args.by == "profile"
    with arguments.reader(args) as journal:
        if action:
            comparison = journal.compare(**filters)
            print(json.dumps(comparison.json()) if args.json else "\n".join(_comparison_lines(comparison)))
        else:
            _report(journal, args, args.by or "day", filters)
    return 0


def _report(journal: JournalReader, args: argparse.Namespace, by: str, filters: Filters) -> None:
    report = _read(journal, by, filters, 0 if args.json or args.csv else args.limit)
    models = journal.unpriced_models(**filters) if report.total.unpriced_calls else []
    if args.json:
        rows = [{by.replace("-", "_"): key, **spend.figures()} for key, spend in report.rows]
        removed = report.removed.figures() if report.removed.calls else None
        apart = {"removed": removed, "replays": report.replays.figures() if report.replays.calls else None}
        print(json.dumps({"total": report.total.figures(), "rows": rows, "unpriced_models": models, **apart}))
    elif args.csv:
        cost_text.write_csv(report, by, sys.stdout)
    elif report.rows:
        repriceable = report.total.unpriced_calls - report.replays.unpriced_calls
        notes = [
            *cost_text.caveats(report.total._replace(unpriced_calls=repriceable), models),
            *cost_text.removed(report),
        ]
        notes += [f"Replays are a part of this: {cost_text.sentence(report.replays)}."] * bool(report.replays.calls)
        notes += [cost_text.OVERLAPPING] * (by == "skill")
        if any(journal.each(lambda one, _: misses_side_calls(one), {}).values()):
            notes.append(cost_text.UNSEEN)
        print(*cost_text.table(report, by, args.limit), *(["", *notes] if notes else ()), sep="\n")
    else:
        nothing = "No recorded model call fits." if filters else "No model call has been recorded yet."
        print(next(cost_text.removed(report), nothing))


def _read(journal: JournalReader, by: str, filters: Filters, limit: int) -> Costs:
    if by == "session" and limit and len(journal.homes) == 1:
        found = journal.each(
            lambda one, where: with_replays(most_expensive_sessions(one, where, limit), one, by, where), filters
        )
        for report in found.values():
            return report
    return journal.costs(by, **filters)


def _comparison_lines(comparison: Comparison) -> Iterator[str]:
    for name, period in ("Now   ", comparison.current), ("Before", comparison.previous):
        times = f"{period.since:%Y-%m-%d %H:%M} to {period.until:%Y-%m-%d %H:%M}"
        yield f"{name}  {times}  {cost_text.sentence(period.spend) if period.spend.calls else 'no call recorded'}"
    yield from ("", comparison.summary)
    causes = [(cause.title, cause.cost_usd, cause.evidence) for cause in comparison.causes]
    movers = [
        (
            f"{mover.kind.replace('_', ' ')} {one_line(mover.name, 44)}",
            mover.difference_usd,
            f"{money(mover.previous_usd)} → {money(mover.current_usd)}",
        )
        for mover in comparison.movers
    ]
    for heading, rows in ("Why", causes), ("Who", movers):
        if rows:
            yield from ("", heading)
            yield from cost_text.aligned([[f"  {label}", signed_money(usd), detail] for label, usd, detail in rows])
    if comparison.notes:
        yield from ("", *comparison.notes)
