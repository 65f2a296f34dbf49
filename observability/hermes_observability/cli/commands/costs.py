"""`hermes trace costs`"""

import argparse
import json
import sys

from hermes_observability.cli.arguments import add_json, add_time_range
from hermes_observability.cli.main import UsageError
from hermes_observability.insights import cost_text
from hermes_observability.insights.costs import GROUPS, Costs, Spend, costs, most_expensive_sessions, unpriced_models
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter

ROWS = 31


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", type=_group, choices=GROUPS, default="day", help="one row for each (default: day)")
    add_time_range(parser)
    parser.add_argument("--session", type=_name, metavar="ID", help="only this session")
    parser.add_argument("--user", type=_name, metavar="ID", help="only this user, as `--by user` shows them")
    parser.add_argument("--platform", type=_name, metavar="NAME", help="only this platform, such as cli or telegram")
    parser.add_argument("--cron-job", type=_name, metavar="NAME", help="only this cron job")
    parser.add_argument("--model", dest="only_model", type=_name, metavar="NAME", help="only this model")
    parser.add_argument("--limit", type=int, default=ROWS, metavar="N", help=f"rows of the table (default: {ROWS})")
    add_json(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV")


def run(args: argparse.Namespace) -> int:
    where = _filter(args)
    if args.json and args.csv:
        raise UsageError("Give either --json or --csv.")
    if args.limit < 1:
        raise UsageError("--limit must be 1 or more.")
    report, models = _read(args, where)
    if args.json:
        rows = [{args.by.replace("-", "_"): key, **spend.figures()} for key, spend in report.rows]
        print(json.dumps({"total": report.total.figures(), "rows": rows, "unpriced_models": models}))
    elif args.csv:
        cost_text.write_csv(report, args.by, sys.stdout)
    elif report.rows:
        notes = [*cost_text.caveats(report.total, models), cost_text.UNSEEN]
        print(*cost_text.table(report, args.by, args.limit), "", *notes, sep="\n")
    else:
        print("No model call has been recorded yet." if where == TurnFilter() else "No recorded model call fits.")
    return 0


def _group(typed: str) -> str:
    name = typed.strip().lower().replace("_", "-").replace(" ", "-").removesuffix("s")
    name = {"cron": "cron-job", "job": "cron-job", "task": "side-task"}.get(name, name)
    return name if name in GROUPS else typed


def _name(typed: str) -> str:
    return typed.strip().encode(errors="replace").decode()


def _filter(args: argparse.Namespace) -> TurnFilter:
    if args.since is not None and args.until is not None and args.since >= args.until:
        raise UsageError("--since must be earlier than --until.")
    chosen = {name: getattr(args, name) for name in ("session", "user", "platform", "cron_job")}
    return TurnFilter(since_ns=args.since, until_ns=args.until, model=args.only_model, **chosen)


def _read(args: argparse.Namespace, where: TurnFilter) -> tuple[Costs, list[str]]:
    try:
        with Journal(data_directory(args.home), read_only=True) as journal, journal.read() as connection:
            connection.execute("PRAGMA cache_size = -32000")  # sessions' turns lie scattered
            if args.by == "session" and not (args.json or args.csv):
                report = most_expensive_sessions(journal, where, args.limit)
            else:
                report = costs(journal, args.by, where)
            return report, unpriced_models(journal, where) if report.total.unpriced_calls else []
    except JournalError as error:
        if error.reason != "missing":
            raise
        print(error, file=sys.stderr)
        return Costs(Spend(), []), []
