"""`hermes trace list`"""

import argparse
import sys
from collections.abc import Iterator, Sequence

from hermes_observability._util.units import duration, number
from hermes_observability.api import NOTHING_RECORDED, SORTS, Turn
from hermes_observability.cli import arguments
from hermes_observability.cli.screen import Line, clipped, columns, emit, emit_json, outcome_part, padded, remark
from hermes_observability.model.spans import Outcome
from hermes_observability.reports.filters import one_of

_FIGURES = ("TIME", "TOKENS", "COST")
_FIRST = {"cost": "most expensive", "time": "slowest", "tokens": "largest"}
_PIPED_PROMPT = 200


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_filters(parser)
    sort = arguments.argument_type(one_of(*SORTS))
    parser.add_argument("--sort", type=sort, default="newest", metavar="ORDER", help=f"{', '.join(SORTS)} (newest)")
    arguments.add_limit(parser, 20, "turns")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    filters = arguments.filters(args)
    with arguments.reader(args) as journal:
        found = journal.turns(sort=args.sort, limit=args.limit and args.limit + 1, **filters)
        hint = "No turn fits." if not found and filters and journal.turns(limit=1) else NOTHING_RECORDED
    turns = found[: args.limit or None]
    if args.json:
        emit_json([turn.json() for turn in turns])
    elif turns:
        emit(_table(turns, columns(), profiles=args.all_profiles))
    if not args.json and any(turn.imported for turn in turns):
        remark("~ marks a turn imported from Hermes's history: its time, tokens and cost are approximate.")
    if not turns:
        remark(hint)
    elif len(found) > len(turns):
        remark(f"The {_FIRST.get(args.sort, args.sort)} come first. For more than {len(turns):,}, raise --limit.")
    return 0


def _table(turns: Sequence[Turn], width: int, *, profiles: bool) -> Iterator[Line]:
    rows = [_cells(turn) for turn in turns]
    wanted = {
        "SCORE": any(turn.score or turn.scores for turn in turns),
        "FLAGS": any(turn.flags for turn in turns),
        "PROFILE": profiles,
        "FROM": width >= 100,
    }
    sizes = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0] if wanted.get(name, True)}
    room = max(10, width - sum(sizes.values()) - 2 * len(sizes)) if sys.stdout.isatty() else _PIPED_PROMPT

    def laid_out(row: dict[str, str]) -> list[str]:
        return [(row[n].rjust(size) if n in _FIGURES else padded(row[n], size)) + "  " for n, size in sizes.items()]

    yield [("".join(laid_out({name: name for name in sizes})) + "PROMPT", "dim")]
    for turn, row in zip(turns, rows, strict=True):
        id, started, outcome, *rest = laid_out(row)
        kind = f"[{turn.cron_job or turn.kind}] " if turn.kind not in (None, "user") else ""
        prompt = clipped(kind + (turn.prompt or ""), room)
        yield [(id, "bold"), (started, "dim"), outcome_part(turn.state, outcome), *rest, prompt]


def _cells(turn: Turn) -> dict[str, str]:
    return {
        "ID": turn.id[:8],
        "STARTED": f"{turn.start:%m-%d %H:%M}",
        "OUTCOME": turn.state + (f" {turn.failures}✗" if turn.failures and turn.outcome == Outcome.OK else ""),
        "TIME": "~" * (turn.imported and turn.seconds is not None) + duration(turn.seconds),
        "TOKENS": "~" * (turn.imported and turn.tokens is not None) + number(turn.tokens) + turn.spend.tokens_mark,
        "COST": turn.price,
        "SCORE": turn.score or "".join(turn.named_scores[:1])[:20] + " …" * (len(turn.scores) > 1),
        "FLAGS": ",".join(turn.flags),
        "PROFILE": clipped(turn.profile, 16),
        "FROM": clipped(turn.platform or "", 12),
    }
