"""Lines for a terminal or a pipe. Whatever is printed through here stays text."""

from __future__ import annotations

import io
import json
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from hermes_observability._util.terminal import one_line, printable
from hermes_observability._util.times import age
from hermes_observability._util.units import duration
from hermes_observability.hermes.home import command_home
from hermes_observability.hermes.timezone import home_calendar

Part = str | tuple[str, str]  # text, or text and a style of rich's
Line = Sequence[Part]

OUTCOME_STYLES = {"ok": "green", "running": "cyan", "blocked": "yellow", "cancelled": "yellow"}


def columns() -> int:
    return max(60, min(160, shutil.get_terminal_size().columns))


def outcome_part(outcome: str | None, text: str | None = None) -> Part:
    return text or outcome or "running", OUTCOME_STYLES.get(outcome or "running", "red")


def clipped(text: str, width: int) -> str:
    """One line of at most that many cells; some characters take two."""
    line = one_line(text, max(1, width))
    return line if cell_len(line) <= width else set_cell_size(line, max(0, width - 1)).rstrip() + "…"


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def local_time(ns: int, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    return home_calendar(command_home()).at(ns).strftime(layout)


def ago(ns: int) -> str:
    return f"{duration(age(ns))} ago" if age(ns) >= 1 else "just now"


def emit(lines: Iterable[Line]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    styled = [[(part, "") if isinstance(part, str) else part for part in line] for line in lines]
    safe = [[(printable(text, keep="\t"), style) for text, style in line] for line in styled]
    if sys.stdout.isatty():
        # Importing these takes longer than most reports do, and a pipe needs neither.
        from rich.console import Console
        from rich.text import Text

        console = Console(soft_wrap=True)
        for line in safe:
            console.print(Text.assemble(*line))
    else:
        sys.stdout.writelines("".join(text for text, _ in line).rstrip(" ") + "\n" for line in safe)


def emit_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def remark(text: str) -> None:
    """For people, and so kept out of what a pipe gets."""
    sys.stdout.flush()
    print(printable(text), file=sys.stderr, flush=True)
