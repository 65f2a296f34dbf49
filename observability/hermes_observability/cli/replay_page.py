"""A replay as lines for the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from hermes_observability._util.terminal import printable
from hermes_observability.cli.screen import Line, clipped, padded
from hermes_observability.model.replay import Match
from hermes_observability.model.spans import Message
from hermes_observability.reports.cost_text import aligned
from hermes_observability.reports.replays import Replay, ReplayedStep, ReplayedTurn

_INDENT = " " * 6
_LINES = 12  # of each reply; the viewer and --json have all


def replay_page(replay: Replay, width: int) -> Iterator[Line]:
    yield [(f"Replay {replay.id} on {replay.trial}: {replay.agreement}", "bold")]
    for turn in replay.turns:
        yield []
        yield from _turn(turn, width)
    yield []
    if table := replay.table():
        yield from ([line] for line in aligned([(*row, "") for row in [("", "Original", "Replay"), *table]]))
        yield []
    yield from ([(line, "dim")] for note in replay.notes() for line in textwrap.wrap(note, width))
    first = next((each for each in replay.turns if each.first_difference), replay.turns[0])
    yield [(f"Whole replies: `hermes trace view {first.turn.id}`, then Replay.", "dim")]


def _turn(replayed: ReplayedTurn, width: int) -> Iterator[Line]:
    turn = replayed.turn
    yield [
        (turn.id, "bold"),
        f"  {turn.start:%Y-%m-%d %H:%M}  ",
        clipped(turn.cron_job or turn.prompt or "", width - 36),
    ]
    agent = None
    for step in replayed.steps:
        if step.subagent is not None and step.agent is not agent:
            yield ["    ", ("Subagent  ", "bold"), clipped(step.subagent, width - 14)]
        agent = step.agent
        mark, style = ("≠", "yellow") if step.match.differs else ("=", "green") if step.match.compared else ("!", "red")
        both_shown = step.match.differs or (step.match is Match.SAME and step.is_answer)
        did = "" if both_shown else clipped(step.error or " ".join(_said(step.recorded)), width - 24)
        label = "both answered" if step.match is Match.SAME and step.is_answer else step.match.label
        yield [f"{step.number:3} ", (f"{mark} {label:17} ", style), did]
        if both_shown:
            yield from _side_by_side(step, width)
        if step.attempt.notes:
            yield [_INDENT, (" ".join(step.attempt.notes), "dim")]


def _side_by_side(step: ReplayedStep, width: int) -> Iterator[Line]:
    half = (width - len(_INDENT) - 3) // 2
    yield [_INDENT, (f"{padded('Original', half)} │ Replay", "dim")]
    for left, right in zip_longest(_column(step.recorded, half), _column(step.reply, half), fillvalue=""):
        yield [_INDENT, padded(left, half), (" │ ", "dim"), right]


def _column(message: Message | None, width: int) -> list[str]:
    lines = [line for text in _said(message) for line in _wrapped(text[: width * _LINES * 2], width)]
    return lines if len(lines) <= _LINES else [*lines[: _LINES - 1], "…"]


def _wrapped(text: str, width: int) -> list[str]:
    """By cells, since some characters take two."""
    from rich.console import Console  # slow to import
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(printable(text, keep="\n")).wrap(Console(), width)]


def _said(message: Message | None) -> list[str]:
    if message is None:
        return ["(not kept)"]
    calls = [f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", ())]
    return calls or [message["content"] or "(nothing)"]
