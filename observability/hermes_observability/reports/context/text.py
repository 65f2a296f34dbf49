"""The report of `context` as plain lines, for the terminal and for chat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import number
from hermes_observability.model.amount import Amount
from hermes_observability.reports.context.advice import Advice
from hermes_observability.reports.context.report import KINDS, Context, Part

_NAME = 40
_BAR = 16


def table(report: Context, limit: int) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is a heading. Of each kind, parts past the limit are shown as one; 0 shows all."""
    rows = [("", "Tokens", "A call", "Share", "Cost", "", True)]
    kinds = {kind: [part for part in report.parts if part.kind == kind] for kind in KINDS}
    for kind, parts in sorted(kinds.items(), key=lambda item: -_tokens(item[1])):
        shown = parts[:limit] if limit and len(parts) > limit + 1 else parts
        if parts:
            rows.append((KINDS[kind], *_figures(report, parts), "", True))
        for part in shown:
            bar = "█" * round(_BAR * part.tokens / report.parts[0].tokens)
            rows.append((f"  {one_line(part.name, _NAME)}", *_figures(report, [part]), bar, False))
        if rest := parts[len(shown) :]:
            rows.append((f"  ({len(rest)} more)", *_figures(report, rest), "", False))
    widths = [max(len(str(row[column])) for row in rows) for column in range(5)]
    for name, *figures, bar, heading in rows:
        padded = [str(figure).rjust(width) for figure, width in zip(figures, widths[1:], strict=True)]
        yield "  ".join([name.ljust(widths[0]), *padded, bar]).rstrip(), heading


def remedy(advice: Advice) -> Iterator[str]:
    """How to follow a piece of advice."""
    for step in (step for step in advice.steps if not step.optional):
        if "\n" in step.text:
            yield f"{step.label}:"
            yield from (f"  {line}" for line in step.text.split("\n"))
        else:
            yield f"{step.label}: {step.text}"


def _tokens(parts: Sequence[Part]) -> int:
    return sum(part.tokens for part in parts)


def _figures(report: Context, parts: Sequence[Part]) -> tuple[str, str, str, str]:
    tokens, cost = _tokens(parts), Amount.sum(part.cost for part in parts)
    each, share = number(report.per_call(tokens, parts[0].kind)), tokens / report.prompt_tokens
    return f"{tokens:,}", each, f"{share:.0%}" if share >= 0.005 else "<1%", str(cost)
