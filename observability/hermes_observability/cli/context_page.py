"""The report of `context`, laid out for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from hermes_observability.cli.screen import Line
from hermes_observability.reports.context import text
from hermes_observability.reports.context.advice import total
from hermes_observability.reports.context.report import Context


def context_page(report: Context, width: int, limit: int) -> Iterator[Line]:
    """`limit` is the number of parts shown of each kind. With 0, all parts and all advice are shown."""
    yield from _wrapped(report.summary, width)
    yield []
    yield from ([(line, "bold" if heading else "")] for line, heading in text.table(report, limit))
    yield []
    yield [("What to change", "bold")] if report.advice else [report.without_advice]
    profiles = {advice.profile for advice in report.advice}
    shown = report.best_advice if limit else report.advice
    for number, advice in enumerate(shown, 1):
        where = f" (profile {advice.profile})" if len(profiles) > 1 else ""
        yield []
        yield [(f"{number}. {advice.title}{where}", "bold")]
        yield from _wrapped(advice.saving, width, "   ", "green")
        yield from _wrapped(" ".join(advice.evidence), width, "   ")
        yield from _wrapped(advice.drawback, width, "   ", "yellow" if advice.loses else "")
        yield from ([(f"   {line}", "cyan")] for line in text.remedy(advice))
    if shown[1:]:
        more = len(report.advice) - len(shown)
        yield []
        yield from _wrapped(total(shown).sentence, width, style="green")
        yield from _wrapped(f"--limit 0 shows {more} more." if more else "", width)
    yield []
    for note in report.notes:
        yield from _wrapped(note, width, style="dim")


def _wrapped(paragraph: str, width: int, indent: str = "", style: str = "") -> Iterator[Line]:
    lines = textwrap.wrap(paragraph, min(width, 110) - len(indent), break_on_hyphens=False)
    return ([(indent + line, style)] for line in lines)
