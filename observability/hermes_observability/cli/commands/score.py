"""`hermes trace score`"""

import argparse
import json

from hermes_observability.cli.arguments import add_json
from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn, find_turn
from hermes_observability.reports.scores import VALUES, record_score


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("verdict", type=str.lower, choices=VALUES)
    parser.add_argument("comment", nargs="*", metavar="COMMENT", help="why; it is redacted like any content")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    profile = load_profile(args.home)
    with Journal(profile.directory) as journal:
        if not journal.path.exists():
            raise NoSuchTurn("No turn has been recorded yet. Enable the plugin and talk to Hermes.")
        turn = find_turn(journal, args.turn)
        cleaner = profile.cleaner() if profile.settings.capture == "full" else None
        scored = record_score(journal, turn, args.verdict, " ".join(args.comment), cleaner)
    if args.json:
        score = {"value": VALUES[args.verdict], "comment": scored.span.content.get("input")}
        print(json.dumps({"id": turn.root_id, **score, "destinations": scored.destinations}))
    else:
        print(
            scored, *(["It goes with Hermes's next turn, or with `hermes trace ship`."] if scored.destinations else [])
        )
    return 0
