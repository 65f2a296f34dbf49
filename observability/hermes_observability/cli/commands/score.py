"""`hermes trace score`"""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from hermes_observability._util.terminal import printable
from hermes_observability._util.units import counted
from hermes_observability.api import pull_scores, score_turn
from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import remark
from hermes_observability.config.profile import load_profile
from hermes_observability.model.spans import SCORES

if TYPE_CHECKING:
    from hermes_observability.reports.pulled_scores import PulledScores


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("verdict", nargs="?", type=str.lower, choices=SCORES)
    parser.add_argument("comment", nargs="*", metavar="COMMENT", help="why; it is redacted like any content")
    parser.add_argument("--pull", action="store_true", help="bring in the scores that were given in Langfuse")
    parser.add_argument("--since", metavar="TIME", help="with --pull: only those first given from this time on")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.pull and args.turn is None:
        return _pull(args)
    if args.pull or args.since or args.verdict is None:
        raise UsageError("Give a turn's id and good or bad, as in `score last good`; or --pull, which takes --since.")
    scored = score_turn(load_profile(args.home), args.turn, args.verdict, " ".join(args.comment))
    if args.json:
        score = {"value": SCORES[args.verdict], "comment": scored.span.content.get("input")}
        print(json.dumps({"id": scored.span.root_id, **score, "destinations": scored.destinations}))
    else:
        print(
            scored, *(["It goes with Hermes's next turn, or with `hermes trace ship`."] if scored.destinations else [])
        )
    return 0


def _pull(args: argparse.Namespace) -> int:
    if not (results := pull_scores(args.home, since=args.since)):
        raise UsageError("No Langfuse destination is set up. Run `hermes trace setup langfuse`.")
    if args.json:
        print(json.dumps([_figures(pulled) for pulled in results]))
    for pulled in results:
        if not args.json:
            print(printable(_summary(pulled)))
        if failure := pulled.failure:
            remark(f"{failure.cause} {failure.fix.removeprefix('It will be tried again. ')} Run this again to go on.")
    if any(pulled.names for pulled in results) and not args.json:
        print("To choose turns by them: hermes trace list --score 'NAME<0.5', or --score NAME=LABEL")
    return int(any(pulled.failure for pulled in results))


def _figures(pulled: PulledScores) -> dict[str, object]:
    counts = {"new": pulled.new, "removed": pulled.removed, "names": pulled.names, "unmatched": pulled.unmatched}
    return {"destination": pulled.destination, **counts, "error": pulled.failure and pulled.failure.cause}


def _summary(pulled: PulledScores) -> str:
    text = f"{pulled.destination}: {counted(pulled.new, 'new score')}."
    if pulled.removed:
        text += f" Deleted or replaced there, and so removed here: {counted(pulled.removed, 'score')}."
    if pulled.names:
        text += f" In all: {', '.join(f'{name} ({count})' for name, count in pulled.names.most_common())}."
    if pulled.unmatched:
        text += f" Left out, as no turn here is their subject: {counted(pulled.unmatched, 'score')}."
    return text
