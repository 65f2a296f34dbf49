"""`hermes trace changes`"""

import argparse
import sys
from collections.abc import Iterator, Sequence

from hermes_observability._util.units import counted
from hermes_observability.api import Change, Changes
from hermes_observability.cli import arguments
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import Line, clipped, columns, emit, emit_json, remark
from hermes_observability.model.changes import HEADINGS, KINDS
from hermes_observability.reports.cost_text import aligned

_PIPED_WIDTH = 400
_TEXT_LINES = 4
_INDENT = " " * 6
_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", metavar="ID", help="only this turn: `last`, or the start of its id")
    text = "only changes with this in a path, name, command or memory; by default, of all time"
    parser.add_argument("--target", type=arguments.typed_text, metavar="TEXT", help=text)
    parser.add_argument("--diff", action="store_true", help="print diffs, and texts in full")
    arguments.add_filters(parser)
    arguments.add_limit(parser, 500, "changes")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)
    parser.epilog = "Without a turn, a time, a session or a target, it covers the last 24 hours."


def run(args: argparse.Namespace) -> int:
    filters = arguments.filters(args)
    with arguments.reader(args) as journal:
        changes = journal.changes(args.turn, target=args.target, limit=args.limit, progress=progress_bar, **filters)
        recorded = bool(changes or journal.turns(limit=1))
    if args.json:
        emit_json([change.json() for change in changes])
    elif changes:
        emit(_page(changes, columns() if sys.stdout.isatty() else _PIPED_WIDTH, args))
    if not recorded:
        remark("No turn has been recorded yet. `hermes trace import` brings in what Hermes has done so far.")
    elif not changes:
        whole = args.turn or args.target or filters
        remark("No change fits." if whole else "No change in the last 24 hours. For more, give --since.")
    elif changes.left_out:
        remark(f"Not shown: {counted(changes.left_out, 'older change')}. Raise --limit, or give 0 for all.")
    return 0


def _page(changes: Changes, width: int, args: argparse.Namespace) -> Iterator[Line]:
    yield [(changes.summary, "bold")]
    for kind, targets in changes.by_target().items():
        yield []
        yield [(HEADINGS[kind], "bold")]
        for target, group in targets.items():
            if target is None:
                yield [f"  {counted(len(group), KINDS[kind])} without stored content"]
            else:
                yield from _group(target, group, width, args)
    if changes.notes:
        yield []
        yield from ([(note, "dim")] for note in changes.notes)


def _group(target: str, group: Sequence[Change], width: int, args: argparse.Namespace) -> Iterator[Line]:
    marks = "".join(f"[{mark}] " for mark in group[0].marks)
    first, *rest = target.split("\n") if args.diff else [clipped(target, width - len(marks) - 2)]
    yield ["  ", (marks, "red"), (first, "cyan")]
    yield from ([("  " + line, "cyan")] for line in rest)
    for change in group:
        lead = f"    {change.time:%m-%d %H:%M}  {change.turn[:8]}  "
        source = ", ".join(filter(None, [change.profile * args.all_profiles, change.source]))
        origin = clipped(
            ": ".join(filter(None, [source, change.asked])), max(30, width - len(lead + change.summary) - 4)
        )
        yield [(lead, "dim"), (change.summary, "yellow" * change.partial), (f"  ({origin})" * bool(origin), "dim")]
        yield from _texts(change, width, whole=args.diff)
        if change.comparison:
            yield [(_INDENT + change.comparison.note, "dim")]
            if rows := change.comparison.rows():
                yield from (
                    [_INDENT + line] for line in aligned([[*row, ""] for row in [("", "Before", "After"), *rows]])
                )


def _texts(change: Change, width: int, *, whole: bool) -> Iterator[Line]:
    lines = change.lines if whole or change.kind != "file" else []
    if change.diff and not whole:
        lines = [line for line in lines if line.startswith(("+", "-")) and line[1:].strip()]
    most = len(lines) if whole else _TEXT_LINES
    for line in lines[:most]:
        shown = line if whole else clipped(f"{line[:1]} {line[1:]}", width - len(_INDENT))
        yield [_INDENT, (shown, _STYLES.get(line[:1], ""))]
    if len(lines) > most:
        yield [(f"{_INDENT}… {counted(len(lines) - most, 'more line')}, which --diff prints", "dim")]
