"""`hermes trace explain`"""

import argparse
import json
from dataclasses import asdict

from hermes_observability.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_turn(parser)
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    with arguments.reader(args) as journal:
        turn = journal.turn(args.turn)
        explanation = journal.explain(turn.id)
    if args.json:
        print(json.dumps({"id": turn.id, "outcome": turn.outcome, **asdict(explanation)}))
    else:
        scored = f", scored {turn.score}" if turn.score else ""
        print(f"Turn {turn.id} ({turn.state}{scored})", *explanation.lines(), sep="\n")
    return 0
