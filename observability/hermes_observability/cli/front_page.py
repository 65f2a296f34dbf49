"""`hermes trace` with no command: the last day, what needs attention, and what to run next."""

import argparse
from collections.abc import Iterator

from hermes_observability._util.units import counted
from hermes_observability.api import JournalError, JournalReader
from hermes_observability.cli import arguments
from hermes_observability.cli.screen import Line, clipped, emit
from hermes_observability.health.summary import Health
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.reports.cost_text import price

_PERIOD = "24h"
_FIRST_STEPS = {
    "import": "bring in what Hermes has done so far",
    "demo": "see a trace of real Hermes, with no account",
    "doctor": "check that new turns will be recorded",
}
_NEXT_STEPS = {
    "show": "the last turn, step by step",
    "changes": "what the agent changed in the last day",
    "context": "where the tokens go, and what to change",
    "view": "everything, in a browser",
}


def run(args: argparse.Namespace) -> int:
    """It exits with 0 whatever it finds. Scripts ask `status` and `jobs`."""
    with arguments.reader(args) as journal:
        health = journal.health()
        problems = [*_failed_checks(health)]
        try:
            summary = _summary(journal) if health.turns else "No turn has been recorded yet."
            problems += [*_spent_limits(journal), *_failed_work(journal)]
        except JournalError:
            summary = "The journal cannot be read."  # a failed check gives the cause
    heading = ("Needs attention", "bold red") if problems else ("Nothing needs attention.", "green")
    emit([[summary], [], *([[heading]] if problems or health.turns else []), *problems])
    emit([*[[]] * bool(problems or health.turns), [("Next", "bold")], *_next_steps(health)])
    return 0


def _summary(journal: JournalReader) -> str:
    spend = journal.costs("provider", since=_PERIOD).total
    if not spend.calls:
        return "In the last 24 hours no model call was recorded."
    return f"In the last 24 hours: {counted(spend.calls, 'model call')}, cost {price(spend)}."


def _failed_checks(health: Health) -> Iterator[Line]:
    for check in health.failures:
        yield from _item(check.name, check.detail, check.fix)


def _spent_limits(journal: JournalReader) -> Iterator[Line]:
    for _, use in journal.limits():
        if use.state == "spent":
            advice = f"See `{hermes_command(journal.home, 'trace', 'budget')}`."
            yield from _item(f"budget.{use.name} is spent", f"{use.spent_text} of {use.amount_text}.", advice)


def _failed_work(journal: JournalReader) -> Iterator[Line]:
    found = journal.attention(_PERIOD)
    if found.unreadable:
        yield from _item("cron jobs", found.unreadable, f"See `{hermes_command(journal.home, 'cron', 'list')}`.")
    for job in found.jobs:
        yield from _item(
            f"{job.name} is {job.state}", job.problem or "", f"See `{job.command}`." if job.command else ""
        )
    for turn in found.turns:
        wrong = ", ".join([*[turn.state] * turn.failed, *turn.flags])
        command = hermes_command(journal.home, "trace", "explain", turn.id[:8])
        yield from _item(
            f"{turn.start:%H:%M} {wrong}", clipped(turn.cron_job or turn.prompt or "", 60), f"See `{command}`."
        )


def _item(subject: str, detail: str, advice: str) -> Iterator[Line]:
    yield ["  ", (clipped(subject, 80), "bold"), f": {detail}" if detail else ""]
    if advice:
        yield [f"    {advice}"]


def _next_steps(health: Health) -> Iterator[Line]:
    steps = dict(_NEXT_STEPS if health.turns else _FIRST_STEPS)
    if not health.profile.destinations:
        steps["setup"] = "send traces to Langfuse, Grafana or another backend"
    steps["--help"] = "all commands"
    commands = {hermes_command(health.profile.home, "trace", name): text for name, text in steps.items()}
    width = max(map(len, commands))
    for command, text in commands.items():
        yield [f"  {command:{width}}  ", (text, "dim")]
