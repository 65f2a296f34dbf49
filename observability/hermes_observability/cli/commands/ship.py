"""`hermes trace ship`"""

import argparse
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from hermes_observability._util.times import LATEST_NS
from hermes_observability._util.units import counted, number
from hermes_observability.cli.arguments import add_json, moment
from hermes_observability.cli.delivery import delivery_lines, logged
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import Line, emit, emit_json, local_time, remark
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.shipping.backlog import NotMoved
from hermes_observability.shipping.delivery import Delivery
from hermes_observability.shipping.once import ShipOptions, ship
from hermes_observability.shipping.service import Service
from hermes_observability.worker.delivery.drain import PATIENCE, Limits
from hermes_observability.worker.delivery.verification import Verification


def configure(parser: argparse.ArgumentParser) -> None:
    limit = f"try for S seconds in all, and no longer; by default, until {PATIENCE:.0f} s pass without progress"
    parser.add_argument("--timeout", type=_seconds, metavar="S", help=limit)
    parser.add_argument("--to", metavar="NAME", help="only to this destination")
    parser.add_argument("--since", type=moment, metavar="TIME", help="with --to: also send turns from this time on")
    parser.add_argument("--until", type=moment, metavar="TIME", help="with --since: up to this time")
    parser.add_argument("--again", action="store_true", help="with --since: also the turns that it has had")
    check = "with --since: read back what Langfuse was sent, and send again only what it lacks"
    parser.add_argument("--verify", action="store_true", help=check)
    parser.add_argument("--move", metavar="OLD", help="with --to: hand it the stranded backlog that `status` names")
    parser.add_argument("--follow", action="store_true", help="keep sending, as a service, until SIGTERM")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    if args.follow:
        with logged(logging.WARNING):
            Service(args.home, lambda news: remark(f"{local_time(time.time_ns())} {news}")).run()
        return 0
    limits = Limits(time.monotonic() + args.timeout, math.inf) if args.timeout else Limits()
    profile = load_profile(args.home)
    chosen = [_named(profile, args.to)] if args.to else [spec for spec in profile.destinations if spec.signals]
    to_verify = _readable(chosen) if args.verify else ()
    options = ShipOptions(args.move, args.since, args.until or LATEST_NS, args.again, to_verify)
    try:
        with logged(logging.ERROR):  # the result says all that the warnings would
            shipped = ship(profile, chosen, options, limits, remark)
    except NotMoved as error:
        raise UsageError(str(error)) from error
    queued, verified = shipped.queued, shipped.verified
    deliveries = [delivery for delivery in shipped.deliveries if not args.to or delivery.account.spec in chosen]
    ok = all(delivery.ok for delivery in deliveries) and all(problem.notice for problem in profile.problems)
    ok = ok and not queued.get("history", {}).get("turns_left") and all(each.ok for each in verified.values())
    if args.json:
        problems = [asdict(problem) for problem in profile.problems]
        more = {"verified": {name: _verified_json(each) for name, each in verified.items()}} if args.verify else {}
        emit_json({"ok": ok, "destinations": [d.json() for d in deliveries], "problems": problems, **queued, **more})
    else:
        emit(_verified_line(name, each) for name, each in verified.items())
        emit(_lines(profile, deliveries, chosen))
    return 0 if ok else 1


def _seconds(typed: str) -> float:
    try:
        if 0 < (seconds := float(typed.strip().removesuffix("s"))) < math.inf:
            return seconds
    except ValueError:
        pass  # said below
    raise argparse.ArgumentTypeError(f"{typed!r} is not a number of seconds above 0.")


def _check(args: argparse.Namespace) -> None:
    given = {name for name in ("timeout", "to", "since", "until", "move") if getattr(args, name) is not None}
    given |= {name for name in ("again", "json", "verify") if getattr(args, name)}
    if args.follow and given:
        raise UsageError(f"--follow cannot be combined with --{min(given)}.")
    if args.verify and args.again:
        raise UsageError("--verify cannot be combined with --again.")
    period = ("verify", "since") if args.verify else ("since", "to")
    for option, needs in (period, ("move", "to"), ("until", "since"), ("again", "since")):
        if option in given and (needs not in given or getattr(args, needs) == ""):
            raise UsageError(f"--{option} needs --{needs}.")
    if "until" in given and args.since >= args.until:
        raise UsageError("--since must be earlier than --until.")


def _named(profile: Profile, name: str) -> DestinationSpec:
    takers = profile.taking("traces")
    for spec in takers:
        if spec.name == name:
            return spec
    there = f"Give one of: {', '.join(spec.name for spec in takers)}." if takers else "`hermes trace setup` adds one."
    problems = (str(problem) for problem in profile.problems if not problem.notice)
    raise UsageError("\n".join([f"No destination called {name} takes traces. {there}", *problems]))


def _readable(chosen: Sequence[DestinationSpec]) -> list[DestinationSpec]:
    specs = [spec for spec in chosen if spec.type == "langfuse" and "traces" in spec.signals]
    if not specs:
        raise UsageError("--verify needs a Langfuse destination: no other can be read back.")
    return specs


def _verified_json(found: Verification) -> dict[str, object]:
    return asdict(found) | {"failure": found.failure and found.failure.cause}


def _verified_line(name: str, found: Verification) -> Line:
    said = f"checked {counted(found.checked, 'span')}"
    if found.missing:
        said += f"; {number(found.missing)} not there, and sent again"
    if found.failure:
        said = f"could not be read back. {found.failure.cause} {found.failure.fix}".strip()
    elif found.unconfirmed:
        said += f"; {number(found.unconfirmed)} not listed, but perhaps still in its queue. Run this again later"
    elif found.checked:
        said += "; none is missing now"
    return [(f"{name}: ", "bold"), (said, "green" if found.ok else "red")]


def _lines(profile: Profile, deliveries: Sequence[Delivery], chosen: Sequence[DestinationSpec]) -> Iterator[Line]:
    for delivery in deliveries:
        yield from delivery_lines(delivery)
    for problem in profile.problems:
        yield [(str(problem), "" if problem.notice else "red")]
    if not chosen:
        yield ["No destination is in use, so nothing was sent. `hermes trace setup` connects one."]
    elif not deliveries:
        yield ["No turn has been recorded yet, so nothing waits."]
