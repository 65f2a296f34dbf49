"""`hermes trace replay`"""

from __future__ import annotations

import argparse
import math
import signal
import sys

from hermes_observability.api import Replay, ReplayPlan, ReplayRefused, plan_replay
from hermes_observability.cli import arguments, dataset_export
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.replay_page import replay_page
from hermes_observability.cli.screen import columns, emit, emit_json, remark
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.replaying.plan import DEFAULT_MAX_USD, DEFAULT_TURNS
from hermes_observability.replaying.sending import ReplaySender
from hermes_observability.reports.filters import FILTERS

_INTERRUPTED = "You stopped it."


def configure(parser: argparse.ArgumentParser) -> None:
    text = "the start of a turn's id; without it, the latest turns that pass the filters, or else the last turn"
    parser.add_argument("turn", nargs="?", metavar="ID", help=text)
    add, typed = parser.add_argument, arguments.typed_text
    # Hermes has `model` and `provider` in the same namespace.
    add("--model", dest="replay_model", type=typed, metavar="NAME", help="the model to try")
    text = "its provider, as Hermes names it; by default, the one that had the original"
    add("--provider", dest="replay_provider", type=typed, metavar="NAME", help=text)
    text = "leave out this toolset, MCP server or tool; give several with commas"
    add("--without", action="append", default=[], type=typed, metavar="TOOLSET", help=text)
    add("--system", type=typed, metavar="FILE", help="use this file as the system prompt")
    add("--baseline", action="store_true", help="also ask the original model again, to see how often it agrees")
    add("--max-usd", type=_dollars, metavar="USD", help=f"spend no more than this ({DEFAULT_MAX_USD:.2f})")
    add("-y", "--yes", action="store_true", help="do not ask")
    add(
        "--show", nargs="?", const="last", metavar="REPLAY", help="show the last replay, or this one, and call no model"
    )
    add("--dataset", metavar="NAME", help="also send it to Langfuse, as a run of this dataset")
    add("--to", metavar="NAME", help="with --dataset: the Langfuse destination, if there are several")
    arguments.add_limit(parser, DEFAULT_TURNS, "turns")
    parser.set_defaults(limit=None)  # with no filter either, it takes the last turn alone
    arguments.add_json(parser)
    arguments.add_filters(parser, *(name for name, each in FILTERS.items() if each.help and name != "model"))


def run(args: argparse.Namespace) -> int:
    tried = args.replay_model or args.replay_provider or args.without or args.system or args.baseline
    if args.show and (tried or args.turn or arguments.filters(args)):
        raise UsageError("--show takes a replay's id, and nothing to try or to choose turns by.")
    if args.to is not None and args.dataset is None:
        raise UsageError("--to goes with --dataset.")
    langfuse = None if args.dataset is None else dataset_export.dataset_destination(args)
    if args.show:
        with arguments.reader(args) as journal:
            replay = journal.replay(args.show)
    elif _agreed(plan := _plan(args), langfuse, asks=not args.yes):
        replay = _send(plan)
    else:
        remark("Nothing was sent.")
        return 1
    if args.json:
        emit_json(replay.json())
    else:
        emit(replay_page(replay, columns()))
    if replay.stopped:
        remark(f"Stopped early. {replay.stopped} The replies so far are kept.")
    if replay.stopped == _INTERRUPTED:
        return 130
    delivered = not langfuse or dataset_export.export_replay(args, langfuse, replay)
    return 0 if replay.complete and delivered else 1


def _plan(args: argparse.Namespace) -> ReplayPlan:
    try:
        return plan_replay(
            args.turn,
            model=args.replay_model,
            provider=args.replay_provider,
            without=[name.strip() for typed in args.without for name in typed.split(",") if name.strip()],
            system=args.system,
            baseline=args.baseline,
            max_usd=args.max_usd,
            filters=arguments.filters(args),
            limit=args.limit,
            home=args.home,
        )
    except ReplayRefused as error:
        raise UsageError(str(error)) from None


def _agreed(plan: ReplayPlan, langfuse: DestinationSpec | None, *, asks: bool) -> bool:
    for sentence in plan.sentences():
        remark(sentence)
    if langfuse:
        remark(f"The requests and replies then go to {langfuse.name}.")
    if not asks:
        return True
    if not sys.stdin.isatty():
        raise UsageError("Nothing was sent. Add --yes to go ahead.")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _send(plan: ReplayPlan) -> Replay:
    """Ctrl-C waits for the calls under way. A second one, or SIGTERM, only notes that they were sent."""
    sender = ReplaySender(plan)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sender.stop(_INTERRUPTED)
        remark("Waiting for the calls under way, which are paid for. Press Ctrl-C again to leave them.")

    usual = {
        signal.SIGINT: signal.signal(signal.SIGINT, interrupt),
        signal.SIGTERM: signal.signal(signal.SIGTERM, signal.default_int_handler),
    }
    try:
        return sender.run(progress_bar)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _dollars(typed: str) -> float:
    try:
        usd = float(typed.strip().removeprefix("$"))
    except ValueError:
        usd = math.nan
    if not 0 <= usd < math.inf:
        raise argparse.ArgumentTypeError(f"{typed!r} is not an amount of dollars, such as 0.50.")
    return usd
