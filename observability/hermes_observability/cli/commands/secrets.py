"""`hermes trace secrets`"""

import argparse
from dataclasses import asdict
from functools import partial

from hermes_observability._util.terminal import one_line
from hermes_observability.api import NOTHING_RECORDED
from hermes_observability.cli import arguments
from hermes_observability.cli.screen import emit, emit_json, local_time
from hermes_observability.hermes.home import command_home
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.reports.maskings import Masking, maskings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The values are never stored, so they cannot be shown."
    arguments.add_filters(parser, "since", "until")
    arguments.add_limit(parser, 50, "secrets")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    filters = arguments.filters(args)
    with arguments.reader(args) as journal:
        by_profile = journal.each(partial(maskings, limit=args.limit + 1 if args.limit else -1), filters)
    found = sorted(((each, name) for name, some in by_profile.items() for each in some), key=lambda f: -f[0].time_ns)
    shown = found[: args.limit or None]
    if args.json:
        emit_json({"secrets": [_entry(*each) for each in shown], "more": len(found) > len(shown)})
    elif shown:
        emit([line] for line in _table(shown, profiles=args.all_profiles))
        if len(found) > len(shown):
            print("There are more: raise --limit.")
    elif by_profile:
        when = " in that time" if filters else ""
        print(f"No secret was masked{when}. Turns recorded with `capture: metadata` are not searched.")
    else:
        print(NOTHING_RECORDED)
    return 0


def _entry(masking: Masking, profile: str) -> dict[str, object]:
    fields = {name: value for name, value in asdict(masking).items() if name != "time_ns"}
    moment = home_calendar(command_home()).at(masking.time_ns)
    return {"time": moment.isoformat(timespec="seconds"), **fields, "profile": profile}


def _table(found: list[tuple[Masking, str]], *, profiles: bool) -> list[str]:
    rows = [["TIME", "KIND", "PLACE", "STEP", "TURN", "PROFILE" * profiles]]
    for each, profile in found:
        cells = (local_time(each.time_ns), each.kind, each.place, each.step, each.turn[:8], profile * profiles)
        rows.append([one_line(cell, 48) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]
