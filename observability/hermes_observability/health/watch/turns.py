"""The watch on turns that are still running."""

from __future__ import annotations

from collections.abc import Iterator

from hermes_observability.budget.limits import Used, applying, job_of, job_sessions, limits_of
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, ago, failed
from hermes_observability.health.watch.text import plain
from hermes_observability.journal.database import Journal
from hermes_observability.reports.running import running_turns


def check_running_turns(profile: Profile, journal: Journal) -> Iterator[Check]:
    """Failures alone: nothing is fixed when such a turn ends."""
    budget = profile.settings.budget
    limits, sessions = limits_of(budget), job_sessions(profile.home, budget)
    for running in running_turns(journal):
        turn, loop = running.turn, running.loop
        where = f"cron job {turn.cron_job}" if turn.cron_job else turn.platform or "an unknown platform"
        name = f"turn {turn.id[:8]}"
        began = f"It began {ago(turn.start_ns)} ({plain(where)}) and is still running."
        held = applying(limits, job_of(turn.session_id, sessions), has_user=bool(turn.user_id))
        stopper = "The budget will stop it." if budget.stop and held else "Nothing stops it but you."
        fix = f"`hermes trace explain {turn.id[:8]}` says more. {stopper}"
        if loop:
            yield failed(name, f"{began} It may be in a loop. {plain(loop.reason, 200)}", fix, "loop")
        used = Used(turn.spend.cost.known_usd, turn.tokens or 0)
        for limit in held:
            if limit.period == "turn" and used.of(limit.unit) > limit.amount and not budget.stop:
                spent = f"cost {turn.price}" if limit.unit == "usd" else f"used {limit.shown(used.tokens)}"
                cost = f"It has {spent}, which is over the budget of {limit.shown(limit.amount)} for a turn."
                mark = "cost" if limit.unit == "usd" else "tokens"
                yield failed(name, f"{began} {cost}", f"{fix} With `budget.stop`, the budget would.", mark)
