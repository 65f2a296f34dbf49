"""`hermes trace status`"""

import argparse
from collections.abc import Iterator, Mapping

from hermes_observability._util.times import age
from hermes_observability._util.units import counted, duration, number
from hermes_observability.cli.arguments import add_all_profiles, add_json
from hermes_observability.cli.screen import Line, ago, emit, emit_json
from hermes_observability.config.profile import load_profile
from hermes_observability.health.checks import Status
from hermes_observability.health.destinations import DestinationHealth, Push, unlisted
from hermes_observability.health.summary import Health, health_of_profiles, read_health
from hermes_observability.model.problems import LOSS_REASONS

_STYLES = {"ok": "green", "waiting": "yellow", "unknown": "yellow"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_all_profiles(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.all_profiles:
        return _of_all_profiles(args)
    found = read_health(load_profile(args.home))
    if args.json:
        emit_json(found.json())
    else:
        emit(_lines(found))
    return 0 if found.ok else 1


def _of_all_profiles(args: argparse.Namespace) -> int:
    found = health_of_profiles(args.home)
    ok = all(health.ok for health in found.values())
    if args.json:
        emit_json({"ok": ok, "profiles": {name: health.json() for name, health in found.items()}})
    else:
        for position, (name, health) in enumerate(found.items()):
            emit([*[[]] * bool(position), [(f"Profile {name}", "bold underline")], *_lines(health)])
    return 0 if ok else 1


def _row(label: str, text: str, style: str = "") -> Line:
    return [(f"  {label:10}", "dim"), (text, style)]


def _lines(found: Health) -> Iterator[Line]:
    yield from _recording(found)
    for destination in found.destinations:
        stats, label = destination.stats, destination.label
        state = label, "red" if destination.status is Status.FAILED else _STYLES.get(label, "dim")
        yield []
        yield [(destination.name, "bold"), "  ", state, (f"  {stats.type} at {stats.address}", "dim")]
        yield from _spans(destination)
        if destination.push:
            yield from _metrics(destination.push)
    if not found.profile.destinations:
        yield from ([], ["No destination is set, so traces stay here. `hermes trace setup` connects one."])
    for problem in found.problems:
        yield []
        yield [("Note  ", "yellow") if problem.notice else ("Problem  ", "red"), f"{problem.subject}: {problem.cause}"]
        yield from [[f"  {problem.fix}"]] if problem.fix else ()


def _recording(found: Health) -> Iterator[Line]:
    yield [("Recording", "bold"), "  ", ("enabled", "green") if found.enabled else ("not enabled", "red")]
    yield _row("Last hook", ago(found.last_hook_ns) if found.last_hook_ns else "none seen yet")
    limits = found.profile.settings.retention
    held = f"{counted(found.turns, 'turn')}, " if found.turns is not None else ""
    size = f"{held}{found.size / 1e6:,.1f} MB" if found.size is not None else "not made yet"
    yield _row("Journal", f"{size}; keeps {limits.days:,g} days and {limits.megabytes:,.0f} MB")
    yield _row("", str(found.profile.directory))
    yield from _losses(found.recording_losses)
    if found.abandoned:
        left = f"{counted(len(found.abandoned), 'turn')} of a process that died; `hermes trace ship` closes them"
        yield _row("Left open", left, "yellow")
    for path in found.set_aside:
        yield _row("Set aside", f"a corrupt journal, which is no longer read: {path}", "yellow")


def _spans(destination: DestinationHealth) -> Iterator[Line]:
    stats = destination.stats
    if stats.recorded:
        parts = {"delivered": stats.delivered, "waiting": stats.waiting, "sampled out": stats.sampled_out}
        sums = " + ".join(f"{number(n)} {word}" for word, n in (parts | {"lost": sum(stats.lost.values())}).items())
        yield _row("Spans", f"{number(stats.recorded)} = {sums}")
        yield _row("Last sent", ago(stats.delivered_ns) if stats.delivered_ns else "never")
    yield from _losses(stats.lost)
    if stats.oldest_ns:
        hint = "; `hermes trace ship` sends them now" if destination.state == "waiting" and not stats.suspects else ""
        yield _row("Lag", duration(age(stats.oldest_ns)) + hint)
    if stats.in_doubt:
        yield _row("In doubt", f"{number(stats.in_doubt)} of the waiting were sent, with no answer")
    yield from _read_back(destination)
    if destination.state == "stranded":
        yield from map(_row, ("Fix", ""), destination.why_stranded())
    elif destination.state == "failing" and not stats.failing_since_ns:
        yield _row("Error", f"An attempt made {ago(stats.attempt_ns or 0)} was never answered.", "red")
        yield _row("Fix", "Check that the backend is up, then run `hermes trace ship`.")
    elif stats.failing_since_ns and destination.in_use:
        yield _row("Failing", f"for {duration(age(stats.failing_since_ns))}, last {ago(stats.error_ns or 0)}")
        yield _row("Error", stats.error_cause or "", "red")
        yield _row("Fix", stats.error_fix or "Run `hermes trace ship`, which tries at once.")
    elif stats.suspects and (check := destination.checks()[0]):
        yield from (_row("Error", check.detail, "red"), _row("Fix", check.fix))
    elif stats.error_ns:
        yield _row("Earlier", f"{stats.error_cause} ({ago(stats.error_ns)})")


def _read_back(destination: DestinationHealth) -> Iterator[Line]:
    stats = destination.stats
    if stats.missed:
        missed = f"{counted(stats.missed, 'span')} that it had accepted, and did not have when we read back"
        yield _row("Resent", f"{missed} ({ago(stats.missed_ns or 0)})", "yellow")
    if stats.unlisted and destination.in_use:
        cause, fix = unlisted(stats)
        yield from (_row("Missing", cause, "red"), _row("Fix", fix))
    if stats.read_back_cause and destination.in_use:
        yield _row("Unchecked", f"What it accepts is not read back. {stats.read_back_cause}")


def _losses(losses: Mapping[str, int]) -> Iterator[Line]:
    for position, (reason, count) in enumerate(sorted(losses.items())):
        yield _row("" if position else "Lost", f"{number(count)} {LOSS_REASONS.get(reason, reason)}", "yellow")


def _metrics(push: Push) -> Iterator[Line]:
    status, fails = push
    last = f"last pushed {ago(status.delivered_ns)}" if status.delivered_ns else "never pushed"
    yield _row("Metrics", f"failing; {last}" if fails else last, "red" if fails else "")
    if fails or status.cause:
        yield _row("", f"{status.cause or 'The last push was not answered.'} {status.fix}".strip())
