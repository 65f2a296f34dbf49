"""`hermes trace list`"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from hermes_observability._util.units import duration, money, number
from hermes_observability.cli.arguments import add_json, add_time_range
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import (
    Line,
    clipped,
    columns,
    emit,
    emit_json,
    local_time,
    outcome_part,
    padded,
    remark,
)
from hermes_observability.cli.turns import recorded_session, turn_json, typed_text
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import Turn, TurnFilter, list_turns
from hermes_observability.model.spans import Outcome

_OUTCOMES = (*map(str, Outcome), "failed", "running")
_KINDS = ("user", "cron", "delegation_result", "background_review")
_FILTERS = {
    "session": ("ID", "of this session"),
    "platform": ("NAME", "from this platform, such as cli, cron or telegram"),
    "tool": ("NAME", "that called this tool"),
    "model": ("NAME", "that called this model"),
    "text": ("WORDS", "with this in the first 2,000 characters of the prompt or the answer, in any case"),
    "user": ("ID", "of this user, by the id that `show` prints"),
    "cron-job": ("NAME", "of this cron job"),
    "conversation": ("KEY", "of this gateway chat, by the key that --json prints"),
}
_HEADINGS = ("ID", "STARTED", "OUTCOME", "TIME", "TOKENS", "COST", "FROM")
_PIPED_PROMPT = 200


def configure(parser: argparse.ArgumentParser) -> None:
    add_time_range(parser)
    meaning = f"{', '.join(_OUTCOMES)}; failed is any of error, timeout and incomplete"
    parser.add_argument("--outcome", type=str.lower, choices=_OUTCOMES, metavar="OUTCOME", help=meaning)
    parser.add_argument("--kind", type=str.lower, choices=_KINDS, metavar="KIND", help=", ".join(_KINDS))
    for name, (metavar, text) in _FILTERS.items():
        parser.add_argument(f"--{name}", type=typed_text, metavar=metavar, help=f"turns {text}")
    parser.add_argument("-n", "--limit", type=_limit, default=20, metavar="N", help="at most N turns (20); 0 for all")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if None not in (args.since, args.until) and args.since >= args.until:
        raise UsageError("--since must be earlier than --until.")
    given = {field.name: getattr(args, field.name.removesuffix("_ns")) for field in fields(TurnFilter)}
    where = TurnFilter(**given)
    hint = "No turn has been recorded yet." if where == TurnFilter() else "No turn fits."
    try:
        with Journal(data_directory(args.home), read_only=True) as journal:
            where = replace(where, session=recorded_session(journal, args.home, args.session))
            found = list_turns(journal, where, limit=args.limit + 1 if args.limit else -1)
    except JournalError as error:
        if error.reason != "missing":
            raise
        found, hint = [], f"No turn has been recorded yet. {error.problem.fix}"
    turns = found[: args.limit or None]
    if args.json:
        emit_json([turn_json(turn) for turn in turns])
    elif turns:
        emit(_table(turns, columns()))
    if len(found) > len(turns) or not turns:
        remark(f"These are the newest {len(turns):,}. For more, raise --limit." if turns else hint)
    return 0


def _limit(typed: str) -> int:
    if not typed.strip().isdecimal() or len(typed) > 12:
        raise argparse.ArgumentTypeError(f"{typed!r} is not a count. Give a whole number, or 0 for all.")
    return int(typed)


def _table(turns: Sequence[Turn], width: int) -> Iterator[Line]:
    shown = len(_HEADINGS) - (width < 100)
    rows = [_HEADINGS[:shown], *(_cells(turn)[:shown] for turn in turns)]
    sizes = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = max(10, width - sum(sizes) - 2 * shown) if sys.stdout.isatty() else _PIPED_PROMPT

    def laid_out(row: Sequence[str]) -> list[str]:
        return [(text.rjust(sizes[i]) if 3 <= i <= 5 else padded(text, sizes[i])) + "  " for i, text in enumerate(row)]

    yield [("".join(laid_out(rows[0])) + "PROMPT", "dim")]
    for turn, row in zip(turns, rows[1:], strict=True):
        id, started, outcome, *rest = laid_out(row)
        kind = f"[{turn.cron_job or turn.kind}] " if turn.kind not in (None, "user") else ""
        prompt = clipped(kind + (turn.prompt or ""), room)
        yield [(id, "bold"), (started, "dim"), outcome_part(turn.outcome, outcome), *rest, prompt]


def _cells(turn: Turn) -> tuple[str, ...]:
    recovered = f" {turn.failures}✗" if turn.failures and turn.outcome == Outcome.OK else ""
    return (
        turn.root_id[:8],
        local_time(turn.start_ns, "%m-%d %H:%M"),
        (turn.outcome or "running") + recovered,
        duration(None if turn.end_ns is None else (turn.end_ns - turn.start_ns) / 1e9),
        number(turn.tokens),
        money(turn.cost_usd) + ("+" if turn.unpriced_calls and turn.cost_usd is not None else ""),
        clipped(turn.platform or "", 12),
    )
