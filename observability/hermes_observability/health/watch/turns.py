"""The watch on turns that are still running."""

from __future__ import annotations

from collections.abc import Iterator

from hermes_observability._util.units import money
from hermes_observability.health.checks import Check, ago, failed
from hermes_observability.health.watch.text import plain
from hermes_observability.journal.database import Journal
from hermes_observability.reports.running import running_turns


def check_running_turns(journal: Journal, turn_usd: float | None) -> Iterator[Check]:
    """Failures alone: nothing is fixed when such a turn ends."""
    for running in running_turns(journal):
        turn, loop = running.turn, running.loop
        where = f"cron job {turn.cron_job}" if turn.cron_job else turn.platform or "an unknown platform"
        name = f"turn {turn.id[:8]}"
        began = f"It began {ago(turn.start_ns)} ({plain(where)}) and is still running."
        fix = f"`hermes trace explain {turn.id[:8]}` says more. Nothing stops it but you."
        if loop:
            yield failed(name, f"{began} It may be in a loop. {plain(loop.reason, 200)}", fix, "loop")
        if turn_usd is not None and (turn.cost_usd or 0) > turn_usd:
            cost = f"It has cost {turn.price}, which is over the budget of {money(turn_usd)} for a turn."
            yield failed(name, f"{began} {cost}", fix, "cost")
