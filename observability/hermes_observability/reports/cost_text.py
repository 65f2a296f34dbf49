"""Costs as a table, as sentences and as CSV."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TextIO

from hermes_observability._util.terminal import one_line, printable
from hermes_observability._util.units import UNKNOWN, counted, money, number
from hermes_observability.model.amount import Amount
from hermes_observability.model.calendar import PERIODS
from hermes_observability.reports.costs import Costs, Spend
from hermes_observability.reports.findings import listed

UNSEEN = "Not counted: calls that Hermes reports nowhere, such as /compress between turns."
OVERLAPPING = "A turn counts whole under each skill that it loaded, and once in the total."

_WITHOUT = {
    "prompt": "(not recorded)",
    "skill": "(no skill)",
    "cron-job": "(not cron)",
    "subagent": "(main agent)",
    "side-task": "(agent's calls)",
}
_BAR = 16
_LABEL = 44


def price(spend: Spend) -> str:
    """As `Amount` prints it, but calls of which none was charged for are "included", or a dash."""
    if spend.cost_usd is not None or spend.unpriced_calls:
        return str(spend.cost)
    return "included" if spend.included_calls else UNKNOWN


def sentence(spend: Spend) -> str:
    least = "at least " if spend.calls_without_usage else ""
    tokens = f" and {least}{counted(spend.tokens, 'token')}" if spend.tokens else ""
    return f"{price(spend)} for {counted(spend.calls, 'call')}{tokens}"


def cache_effect(spend: Spend) -> str:
    """Such as "saved $0.50+". Writing to a cache costs extra, so its net effect can be a loss."""
    saved = spend.cache_savings
    return f"saved {saved}" if saved.known_usd >= 0 else f"cost an extra {Amount(0) - saved}"


def table(report: Costs, by: str, limit: int) -> Iterator[str]:
    """Rows past the limit are shown as one: the earliest periods, or the cheapest of anything else."""
    report = report.cut(limit, keep_last=by in PERIODS)
    rows, by_cost = report.rows, report.total.known_cost > 0
    sizes = [spend.known_cost if by_cost else spend.tokens or 0 for _, spend in rows]
    largest = max(sizes, default=0) or 1
    lines = [
        _cells(_WITHOUT.get(by, "(unknown)") if key is None else one_line(key, _LABEL), spend, size / largest)
        for (key, spend), size in zip(rows, sizes, strict=True)
    ]
    if report.left_out:
        label = f"({report.left_out:,} {'earlier' if by in PERIODS else 'more'})"
        lines.insert(0 if by in PERIODS else len(lines), _cells(label, report.rest))
    heading = [by.replace("-", " ").capitalize(), "Calls", "Tokens", "Cached", "Saved", "Cost", ""]
    if not by_cost:
        heading[-1] = "(bars: tokens)"
    yield from aligned([heading, *lines, _cells("Total", report.total)])


def caveats(total: Spend, unpriced_models: Sequence[str]) -> Iterator[str]:
    """What the total leaves out."""
    if unpriced_models:
        names = [one_line(name, 60) for name in unpriced_models[:5]] + (["others"] if unpriced_models[5:] else [])
        yield (
            f"No price for {counted(total.unpriced_calls, 'call')}. Give one for {listed(names)} in the setting "
            "`prices`; it applies to these calls too."
        )
    if total.calls_without_usage:
        yield f"No usage came back for {counted(total.calls_without_usage, 'call')}, which may still be billed."
    if total.included_calls:
        worth = f"{money(total.list_cost_usd)}{'+' if total.listed_calls < total.included_calls else ''}"
        at_list = f", worth {worth} at list price" if total.listed_calls else ""
        yield f"A subscription covered {counted(total.included_calls, 'call')}{at_list}."
    if total.lower_bound_calls:
        yield f"The provider may have charged more for {counted(total.lower_bound_calls, 'call')}."
    if total.upper_bound_calls:
        yield f"The provider may have charged less for {counted(total.upper_bound_calls, 'call')}."


def removed(report: Costs) -> Iterator[str]:
    """What only the reports by time, model and provider still know."""
    if report.removed.calls:
        yield (
            f"Not shown: {sentence(report.removed)} of removed turns. `--by day`, `model` or `provider` has them, "
            "if no filter chooses turns."
        )


def write_csv(report: Costs, by: str, file: TextIO) -> None:
    """An unknown figure is an empty cell."""
    plain = csv.writer(file, lineterminator="\n")
    # Where a spreadsheet splits at semicolons, what follows an unquoted one is a cell, and could be a formula.
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow([by.replace("-", "_"), *Spend().figures()])
    for key, spend in report.rows:
        figures = (f"{value:.9f}" if isinstance(value, float) else value for value in spend.figures().values())
        (quoting if ";" in (key or "") else plain).writerow([_as_text(key or ""), *figures])


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    cell = printable(cell)
    return f"'{cell}" if unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@")) else cell


def _cells(label: str, spend: Spend, share: float = 0) -> list[str]:
    cached = UNKNOWN if spend.cache_hits is None else f"{spend.cache_hits:.0%}{spend.cache_hits_mark}"
    eighths = max(round(share * _BAR * 8), share > 0)
    bar = "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8]
    tokens = number(spend.tokens) + spend.tokens_mark
    saved = UNKNOWN if spend.cache_savings_usd is None else str(spend.cache_savings)
    return [label, number(spend.calls), tokens, cached, saved, price(spend), bar]


def aligned(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    """Columns: a label, figures and a free text. Importing rich's tables would be too slow."""
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for label, *figures, bar in lines:
        padded = [figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=False)]
        yield "  ".join([label + " " * (widths[0] - _width(label)), *padded, bar]).rstrip()


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
