"""`hermes trace demo`"""

import argparse
import logging
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from hermes_observability._util.install import hermes_python, install_command, managed_environment
from hermes_observability.api import JournalReader
from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.context_page import context_page
from hermes_observability.cli.delivery import delivery_lines, logged
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import Line, columns, emit, emit_json, remark
from hermes_observability.cli.trace_page import trace_page
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.demo.history import TURNS, add_history
from hermes_observability.demo.turn import DemoRun, run_demo
from hermes_observability.health.destinations import breaks_delivery
from hermes_observability.hermes.commands import in_home
from hermes_observability.reports.context.report import Context
from hermes_observability.reports.traces import Trace
from hermes_observability.shipping.delivery import Delivery
from hermes_observability.shipping.once import ship_everything
from hermes_observability.worker.upkeep import catch_up_on


class _DemoFailed(Exception):
    """A demo that gave no trace. Its text says why."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--send", action="store_true", help="also send the turn to your own destinations")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    profile = load_profile(args.home) if args.send else None
    problems = [str(problem) for problem in profile.problems if breaks_delivery(problem)] if profile else []
    if profile and not profile.taking("traces"):
        raise UsageError("\n".join(["No destination takes traces. `hermes trace setup` connects one.", *problems]))
    try:
        demo = _play()
        trace, deliveries = _collect(demo, profile)
    except _DemoFailed as failure:
        for line in str(failure).split("\n"):
            remark(line)
        return 1
    add_history(demo.home, trace.turn.id)  # after the sending, which it is no part of
    with JournalReader(demo.home) as journal:
        context = journal.context()
    ok = not problems and all(delivery.ok and not delivery.dropped for delivery in deliveries)
    if args.json:
        own = {"ok": ok, "home": str(demo.home), "view_command": view_command(demo.home), "problems": problems}
        sent = [delivery.json() for delivery in deliveries]
        emit_json({**own, **trace.json(), "context": context.json(), "destinations": sent})
    else:
        emit([*trace_page(trace, columns()), *_context(context), *_ending(demo.home, deliveries, problems)])
    return 0 if ok else 1


def _play() -> DemoRun:
    if not find_spec("hermes_cli"):
        raise _DemoFailed(f"The demo runs Hermes, which this Python lacks. Run: {install_command(['hermes-agent'])}")
    remark("Running one turn of Hermes against a scripted model, in a throwaway home…")
    try:
        demo = run_demo(Path(tempfile.mkdtemp(prefix="hermes-demo-")), settings={"tags": ["demo"]})
    except subprocess.TimeoutExpired as error:
        raise _DemoFailed(f"Hermes did not finish the turn within {error.timeout:.0f} s.") from error
    if demo.exit_code:
        raise _failure(demo, f"Hermes ended with exit code {demo.exit_code}.")
    return demo


def _failure(demo: DemoRun, cause: str) -> _DemoFailed:
    said = (demo.stdout + demo.stderr).strip().split("\n")[-15:]
    return _DemoFailed("\n".join([f"{cause} Its logs are in {demo.home / 'logs'}. It printed:", *said]))


def _collect(demo: DemoRun, profile: Profile | None) -> tuple[Trace, list[Delivery]]:
    with JournalReader(demo.home) as journal:
        if not journal.turns(limit=1):
            raise _failure(demo, "Hermes ran, but no trace was recorded: the plugin did not load, or it failed.")
        catch_up_on(own := load_profile(demo.home, {}))
        with logged(logging.ERROR):  # the result says all that the warnings would
            deliveries = ship_everything(own.directory, profile.taking("traces"), remark) if profile else []
        return journal.trace("last", content=False), deliveries


def view_command(home: Path) -> str:
    """`hermes plugins install` brings no `hermes-trace`, and a virtual environment need not be on PATH."""
    script = None if managed_environment() else _script()  # there `hermes` would first build the home an environment
    return in_home(home, [*(script or [hermes_python(), "-m", "hermes_cli.main", "trace"]), "view", "last"])


def _script() -> list[str] | None:
    for name, *rest in (["hermes-trace"], ["hermes", "trace"]):
        if script := shutil.which(name, path=sysconfig.get_path("scripts")):
            on_path = (found := shutil.which(name)) and Path(found).samefile(script)
            return [name if on_path else script, *rest]
    return None


def _context(context: Context) -> Iterator[Line]:
    yield []
    yield [("hermes trace context", "bold"), f", for this turn and {TURNS} made-up ones before it"]
    # Its commands are left out, since they are for a home that is thrown away.
    advice = [replace(each, command=None, config=None, replay=None) for each in context.advice]
    yield from context_page(replace(context, advice=advice, notes=()), columns(), 4)
    yield ["For advice on your own agent, with the commands: `hermes trace import`, then `hermes trace context`."]


def _ending(home: Path, deliveries: Sequence[Delivery], problems: Sequence[str]) -> Iterator[Line]:
    yield []
    for delivery in deliveries:
        yield from delivery_lines(delivery)
    yield from ([(problem, "red")] for problem in problems)
    if any(delivery.account.stats.waiting for delivery in deliveries):
        yield ["Nothing tries these again. Fix the destination, then run the demo once more."]
    yield ["To open this trace in a browser:"]
    yield [(f"  {view_command(home)}", "bold")]
