"""`hermes trace secrets`"""

import argparse
import json
from dataclasses import asdict
from datetime import datetime

from hermes_observability._util.terminal import one_line
from hermes_observability.cli.arguments import add_json, add_time_range
from hermes_observability.cli.main import UsageError
from hermes_observability.insights.maskings import Masking, maskings
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The values are never stored, so they cannot be shown."
    add_time_range(parser)
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="the newest N (default: 50)")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.limit <= 1_000_000:
        raise UsageError("--limit takes a number from 1 to 1000000.")
    nothing = "No secret was masked in that time." if args.since or args.until else "No secret was masked."
    nothing += " Turns recorded with `capture: metadata` are not searched."
    try:
        with Journal(data_directory(args.home), read_only=True) as journal:
            until = 2**63 - 1 if args.until is None else args.until
            found = maskings(journal, args.since or 0, until, args.limit + 1)
    except JournalError as error:
        if error.reason != "missing":
            raise
        found, nothing = [], str(error)
    shown, more = found[: args.limit], len(found) > args.limit
    if args.json:
        print(json.dumps({"secrets": list(map(_entry, shown)), "more": more}, indent=2))
    else:
        print(_table(shown) if shown else nothing)
        if more:
            print("There are more: raise --limit.")
    return 0


def _moment(masking: Masking) -> datetime:
    return datetime.fromtimestamp(masking.time_ns / 1e9).astimezone()


def _entry(masking: Masking) -> dict[str, object]:
    fields = {name: value for name, value in asdict(masking).items() if name != "time_ns"}
    return {"time": _moment(masking).isoformat(timespec="seconds"), **fields}


def _table(found: list[Masking]) -> str:
    rows = [["TIME", "KIND", "PLACE", "STEP", "TURN"]]
    for each in found:
        cells = (f"{_moment(each):%Y-%m-%d %H:%M:%S}", each.kind, each.place, each.step, each.turn[:8])
        rows.append([one_line(cell, 48) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
