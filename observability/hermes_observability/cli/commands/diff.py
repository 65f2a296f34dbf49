"""`hermes trace diff`"""

import argparse
from collections.abc import Iterator
from itertools import groupby

from hermes_observability._util.units import counted, duration
from hermes_observability.cli import arguments
from hermes_observability.cli.progress import waiting
from hermes_observability.cli.screen import Line, clipped, columns, emit, emit_json, outcome_part, padded
from hermes_observability.reports.diff import Diff, DiffStep, StepPair
from hermes_observability.reports.turns import Turn

_STYLES = {"A": "red", "B": "green"}
_SAME_SHOWN = 8  # a longer run of equal steps is counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the start of a turn's id, or last")
    text = "the turn to compare it with; without it, A is a cron run, and is compared with its job's last good run"
    parser.add_argument("b", nargs="?", metavar="B", help=text)
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    with arguments.reader(args) as journal, waiting("Comparing"):
        diff = journal.diff(args.a, args.b)
    if args.json:
        emit_json(diff.json())
    else:
        emit(_page(diff, columns()))
    return 0


def _page(diff: Diff, width: int) -> Iterator[Line]:
    yield from (_heading("A", diff.a), _heading("B", diff.b), [], [(diff.summary, "bold")], [])
    for change in diff.changes:
        if len(change.a) + len(change.b) + 22 <= width:
            yield [f"{change.what:18}", (change.a, _STYLES["A"]), " → ", (change.b, _STYLES["B"])]
        else:
            yield [f"{change.what:18}", (clipped(f"A {change.a}", width - 18), _STYLES["A"])]
            yield [" " * 18, (clipped(f"B {change.b}", width - 18), _STYLES["B"])]
    yield from [[]] * bool(diff.changes)
    for differs, group in groupby(enumerate(diff.steps, 1), key=lambda item: bool(item[1].differs)):
        run = list(group)
        if not differs and len(run) > _SAME_SHOWN:
            yield [(f"      ({counted(len(run) - 2, 'equal step')})", "dim")]
            run = run[-2:]
        for number, pair in run:
            yield from _pair(number, pair, width)
    yield from ([(note, "dim")] for note in diff.notes)


def _heading(name: str, turn: Turn) -> Line:
    job = f"  {turn.cron_job}" if turn.cron_job else ""
    return [(name, _STYLES[name]), f"  {turn.id}  {turn.start:%Y-%m-%d %H:%M}  ", outcome_part(turn.state), job]


def _pair(number: int, pair: StepPair, width: int) -> Iterator[Line]:
    sides = {name: step for name, step in (("A", pair.a), ("B", pair.b)) if step}
    step = pair.b or sides["A"]
    mark, style = ("=", "dim") if not pair.differs else ("≠", "yellow") if len(sides) == 2 else (*sides, "")
    indent, figures = "  " * step.depth, " → ".join(map(_figures, sides.values()))
    room = max(20, width - 8 - len(indent) - len(figures))
    yield [
        f"{number:3} ",
        (mark, style or _STYLES[mark]),
        f" {indent}{padded(clipped(step.label, room), room)}  {figures}",
    ]
    for name, each in sides.items() if pair.differs else ():
        said = [each.label] * ("arguments" in pair.differs) + [each.outcome] * (each.outcome != "ok" or len(sides) == 2)
        if detail := ": ".join(filter(None, [*said, each.result])):
            yield [f"      {indent}", (clipped(f"{name} {detail}", width - 6 - len(indent)), _STYLES[name])]


def _figures(step: DiffStep) -> str:
    return f"{duration(step.seconds)} {step.price}".rstrip()
