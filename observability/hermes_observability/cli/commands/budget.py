"""`hermes trace budget`"""

import argparse
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.cells import cell_len

from hermes_observability._util.units import counted
from hermes_observability.cli import arguments
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import Line, clipped, emit, emit_json, padded, remark
from hermes_observability.config.settings import typed_amount
from hermes_observability.health.checks import Status
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import PLUGIN_NAME
from hermes_observability.reports.budget import HISTORY_DAYS, BudgetReport, LimitUse
from hermes_observability.reports.cost_text import price

_STYLES = {"ok": "green", "near": "yellow", "spent": "red"}
_BAR = 10
_USERS_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It exits with 1 if a limit is spent, or cannot be held."
    parser.add_argument("--allow", type=_amount, metavar="AMOUNT", help="let so much more be spent, until midnight")
    parser.add_argument("--for", dest="name", metavar="LIMIT", help="the limit to raise; by default, the day's dollars")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.name and not args.allow:
        raise UsageError("--for goes with --allow.")
    with arguments.reader(args) as journal:
        try:
            if args.allow:
                journal.allow_more(args.allow, args.name)
        except ValueError as error:
            raise UsageError(str(error)) from None
        except OSError as error:
            remark(f"Nothing more was allowed. {error}")
            return 1
        report, checks = journal.budget(), journal.budget_checks()
    problems = [check for check in checks if check.status is not Status.OK]
    if args.json:
        emit_json(report.json() | {"problems": [check.json() for check in problems]})
    else:
        ending = _effect(report, args.home) if report.limits else _proposals(report)
        emit([*_table(report.limits), *_month(report), *ending])
        for check in problems:
            remark(f"{check.detail} {check.fix}")
    wrong = any(check.status is Status.FAILED for check in problems) or any(u.state == "spent" for u in report.limits)
    return int(wrong and not args.allow)


def _amount(typed: str) -> float:
    amount = typed_amount(typed)
    if not isinstance(amount, float) or not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError("give an amount above zero, such as 5, 2.50 or 500k")
    return amount


def _table(uses: Sequence[LimitUse]) -> Iterator[Line]:
    shown = [use for at, use in enumerate(uses) if [each.name for each in uses[:at]].count(use.name) < _USERS_SHOWN]
    if not shown:
        return
    rows = [(use.name, clipped(use.title, 50), use.spent_text, use.amount_text) for use in shown]
    heads = "LIMIT", "", "SPENT", "OF"
    sizes = [max(cell_len(row[at]) for row in (heads, *rows)) + 2 for at in range(len(heads))]
    yield [("".join(map(padded, heads, sizes)), "dim")]
    for use, row in zip(shown, rows, strict=True):
        filled = min(_BAR, int(use.share * _BAR))
        bar = f"{'█' * filled}{'░' * (_BAR - filled)} {int(round(use.share, 9) * 100):3}%"
        notes = ["spent"] * (use.state == "spent") + [f"{use.limit.shown(use.allowed)} more today"] * bool(use.allowed)
        yield ["".join(map(padded, row, sizes)), (bar, _STYLES[use.state]), f"  {', '.join(notes)}"]
    yield []


def _month(report: BudgetReport) -> Iterator[Line]:
    if not report.month.calls:
        return
    mark = report.month.tokens_mark
    so_far, heading = f"{report.month.tokens or 0:,}{mark} tokens", f"{report.expected_tokens:,}{mark} tokens"
    if report.month.priced_calls:
        so_far, heading = f"{price(report.month)} and {so_far}", f"{report.expected_cost} and {heading}"
    yield [f"This month so far: {so_far}. At the last week's rate it will end at {heading}."]
    for use in report.limits:
        if use.state != "spent" and (report.expected(use) or 0) > use.amount:
            yield [(f"That would pass the limit {use.name}.", "yellow")]


def _effect(report: BudgetReport, home: Path) -> Iterator[Line]:
    if report.stops:
        yield [f"`stop` is on. `{hermes_command(home, 'trace', 'budget', '--allow', 'AMOUNT')}` allows more for today."]
    else:
        yield ["These limits only warn, through the watch. With `budget: {stop: true}` they stop the agent."]


def _proposals(report: BudgetReport) -> Iterator[Line]:
    if not report.proposals:
        yield [f"No limit is set, and the last {HISTORY_DAYS} days have no model call to propose one from."]
        yield ["`hermes trace import` brings in Hermes's earlier turns."]
        return
    yield [
        f"No limit is set. These would fit the {counted(report.past_turns, 'turn')} of the last {HISTORY_DAYS} days."
    ]
    yield [f"Put them in config.yaml, under plugins.entries.{PLUGIN_NAME}.settings:"]
    yield []
    yield ["budget:"]
    yield ["  stop: true"]
    for each in report.proposals:
        setting = padded(f"  {each.limit.name}: {each.limit.amount:.15g}", 28)
        yield [setting, (f" # would have stopped {counted(each.stopped_turns, 'turn')}", "dim")]
