"""A turn as one Markdown page, to paste into a bug report. All that came from a user or a tool stands in code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from hermes_observability._util.terminal import one_line, printable
from hermes_observability._util.units import duration
from hermes_observability.api import Changes, JournalReader, Trace, Turn
from hermes_observability.cli.waterfall import waterfall
from hermes_observability.model.spans import Content, Kind
from hermes_observability.reports.cost_text import caveats, sentence
from hermes_observability.reports.turns import APPROXIMATE

_WIDTH = 110
_MOST_LINES = 60  # of one text or diff
_MOST_CHARS = 6000
_MOST_CHANGES = 100


def markdown_page(journal: JournalReader, turn: Turn, *, content: bool) -> str:
    trace, changes = journal.trace(turn.id, content=False), journal.changes(turn.id, limit=_MOST_CHANGES)
    if not content:
        trace = replace(trace, spans=[replace(span, content=Content()) for span in trace.spans])
        changes = Changes((), changes.counts)
    return "\n\n".join(_blocks(trace, changes)) + "\n\n"


def _blocks(trace: Trace, changes: Changes) -> Iterator[str]:
    turn = trace.turn
    yield f"# Hermes turn {turn.id}"
    facts = [f"Outcome: {turn.state}", f"Started: {turn.start:%Y-%m-%d %H:%M:%S %z}", f"Time: {duration(turn.seconds)}"]
    names = {"Model": turn.model, "Platform": turn.platform, "Cron job": turn.cron_job}
    facts += [f"{label}: {_code(name)}" for label, name in names.items() if name]
    yield "\n".join(f"- {fact}" for fact in [*facts, *[APPROXIMATE] * turn.imported])
    root = next((span.content for span in trace.spans if span.kind is Kind.TURN), Content())
    prompt = root.get("input") and (turn.prompt if turn.kind == "cron" else root.get("input"))
    for heading, text in ("Prompt", prompt), ("Answer", root.get("output")):
        if isinstance(text, str) and text:
            yield from (f"## {heading}", _fenced(_shortened(text)))
    lines = ("".join(part if isinstance(part, str) else part[0] for part in line) for line in waterfall(trace, _WIDTH))
    yield from ("## Steps", _fenced("\n".join(line.rstrip() for line in lines)))
    yield "## Flags"
    yield _fenced("\n".join(f"{flag.name}: {flag.reason}" for flag in trace.flags)) if trace.flags else "None."
    yield from ("## Changes", *_changes(changes))
    yield "## Cost"
    yield " ".join([f"{sentence(turn.spend)}.", *caveats(turn.spend, ())]) if turn.spend.calls else "No model call."


def _changes(changes: Changes) -> Iterator[str]:
    yield f"{changes.summary or 'None'}."
    for change in changes:
        if change.target is None:
            continue
        marks = f" ({', '.join(change.marks)})" if change.marks else ""
        if change.kind == "command":
            yield from (f"**command**{marks}: {_code(change.summary or 'ran')}", _fenced(_shortened(change.target)))
            continue
        yield f"**{change.kind}** {_code(change.target)}: {_code(change.summary or 'changed')}"
        if lines := change.lines:
            yield _fenced(_shortened("\n".join(lines)), "diff")
    if changes and changes.left_out:
        yield f"{changes.left_out:,} more are not shown."
    yield from changes.notes


def _shortened(text: str) -> str:
    start = "\n".join(text[:_MOST_CHARS].split("\n")[:_MOST_LINES])
    return text if start == text else f"{start}\n… and {len(text) - len(start):,} more characters"


def _fenced(text: str, language: str = "text") -> str:
    safe = printable(text.replace("\r\n", "\n"), keep="\n\t")
    fence = _backticks(safe, 3)
    return f"{fence}{language}\n{safe}\n{fence}"


def _code(text: str) -> str:
    line = one_line(text, 300)
    ticks, space = _backticks(line, 1), " " * ("`" in line or not line)
    return f"{ticks}{space}{line}{space}{ticks}"


def _backticks(text: str, least: int) -> str:
    """More of them than the text has in a row, so that it cannot end its own block."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
