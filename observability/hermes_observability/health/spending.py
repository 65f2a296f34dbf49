"""Spending against the `budget` setting, and whether its limits can be held."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import date, timedelta

from hermes_observability._util.units import counted
from hermes_observability.budget.limits import job_sessions, limits_of
from hermes_observability.budget.tally import Tally
from hermes_observability.config.profile import Profile
from hermes_observability.config.validation import shown
from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.health.packages import release
from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import dig
from hermes_observability.hermes.inspection import hermes_version
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.folder import budget_failure, worker_failure
from hermes_observability.journal.processes import alive, recent_processes
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.model.calendar import first_day
from hermes_observability.model.route import Route
from hermes_observability.model.spend import Spend
from hermes_observability.pricing.pricer import Pricer
from hermes_observability.reports.budget import LimitUse, read_limits
from hermes_observability.reports.costs import costs, unpriced_models

NAME = "budget"
#: How the mark of a limit that is nearly spent ends.
NEAR = " near"
_FIRST_WITH_MIDDLEWARE = "0.17"
_ADD_TOKENS = "set a limit in tokens, such as `budget.daily_tokens`"


def check_budget(profile: Profile, journal: Journal, today: date, since: date | None = None) -> Iterator[Check]:
    """Of each day and month from `since` to today. Failures alone: a new day fixes nothing."""
    checks: dict[tuple[str, str], Check] = {}
    for days_ago in range(max((today - (since or today)).days, 0) + 1):
        day = today - timedelta(days_ago)
        for use in read_limits(profile, journal, day):
            if check := _crossed(profile, use, day, today):
                checks.setdefault((check.name, check.mark.removesuffix(NEAR)), check)
    yield from checks.values()


def _crossed(profile: Profile, use: LimitUse, day: date, today: date) -> Check | None:
    limit, stops = use.limit, profile.settings.budget.stop
    if use.state == "ok" or not use.spent:
        return None
    start, over = first_day(limit.period, day), use.spent > use.amount or (stops and use.state == "spent")
    present = start == first_day(limit.period, today)
    if not present and not over or (limit.period == "month" and present and day != today):
        return None
    whose = f" for {use.title.partition(', ')[2]}" if limit.job or limit.per_user else ""
    past = f"The {limit.period} {start.isoformat()[: 7 if limit.period == 'month' else 10]}"
    period = f"{use.title.partition(',')[0]} has" if present else past
    verdict = "is over" if use.spent > use.amount else f"is {int(round(use.share, 9) * 100)}% of"
    cause = f"{period} {'cost' if limit.unit == 'usd' else 'used'} {use.spent_text}{whose}, "
    cause += f"which {verdict} the budget of {use.amount_text}."
    fix = f"See `{hermes_command(profile.home, 'trace', 'costs', '--since', str(start))}`."
    if stops and present:
        fix = f"Model calls {'are stopped' if over else 'will stop at the limit'}. "
        fix += f"`{hermes_command(profile.home, 'trace', 'budget')}` can allow more."
    name = {"daily_usd": "daily budget", "monthly_usd": "monthly budget"}.get(use.name, f"budget {use.name}")
    return failed(name, cause, fix, f"{start} {use.amount}{f' {use.user}' if use.user else ''}{'' if over else NEAR}")


def check_holding(profile: Profile, journal: Journal, *, thorough: bool) -> Iterator[Check]:
    """Nothing without a budget. `thorough` also checks limits that only warn."""
    budget = profile.settings.budget
    if not (budget.stop or (thorough and limits_of(budget))):
        return
    checks = list(_unknown_jobs(profile))
    if budget.stop:
        obstacles = _obstacles(profile, journal)
        checks += [failed(NAME, f"The budget is not being held. {why}", fix, mark) for mark, why, fix in obstacles]
    checks += _unseen_spending(profile, journal, thorough)
    does = "stops the agent" if budget.stop else "only warns, through the watch"
    yield from checks or [ok(NAME, f"It has {counted(len(limits_of(budget)), 'limit')}, and {does}.")]


def _unknown_jobs(profile: Profile) -> Iterator[Check]:
    for job, sessions in job_sessions(profile.home, profile.settings.budget).items():
        if not sessions:
            cause = f"No cron job has the name or id in `budget.jobs.{shown(job)}`, so its limits hold for nothing."
            yield failed(NAME, cause, "`hermes cron list` has the names and ids.", f"job {shown(job)}")


def _obstacles(profile: Profile, journal: Journal) -> Iterator[tuple[str, str, str]]:
    """Why a call past a limit might be made: each with a mark, the cause and the fix."""
    from hermes_observability.hermes.codex import codex_route  # slow to import, and most homes stop no call

    if wrong := [problem.subject for problem in profile.problems if problem.subject.startswith("budget")]:
        yield "settings", f"The setting {wrong[0]} is wrong, and is left out.", "Mend it."
    elif not limits_of(profile.settings.budget):
        yield "settings", "`stop` is on, but no limit is set.", "`hermes trace budget` proposes some."
    version = release(hermes_version() or "")
    if profile.settings.requests == "hook":
        yield "hook", "With `requests: hook` the plugin cannot stop a call.", "Remove that setting, and restart Hermes."
    elif str(dig(profile.config, "plugins", "isolation")).strip().lower() == "host":
        yield "isolation", "With `plugins.isolation: host` no plugin can stop a call.", "Remove that setting."
    elif any(version) and version < release(_FIRST_WITH_MIDDLEWARE):
        yield "hermes", f"No plugin can stop a call before Hermes {_FIRST_WITH_MIDDLEWARE}.", "Update Hermes."
    elif pids := _outside_the_call_path(journal):
        yield (
            "process",
            f"Process {pids[0]} was started with settings under which it cannot stop a call.",
            "Restart it.",
        )
    if codex_route(profile.config, ""):
        yield "codex", "Codex makes the model calls, where no plugin sees them.", "Use another `api_mode`."
    if worker_failure(profile.directory) is not None:
        yield "worker", "Without the worker, some side calls and prices are missing from its count.", "Mend the worker."
    path = Tally(profile.directory, home_calendar(profile.home).today()).path
    nearest = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    if (cause := budget_failure(profile.directory)) is not None:
        yield "failure", cause, "Mend that, and talk to Hermes once."
    elif not os.access(nearest, os.R_OK | os.W_OK) or nearest.is_dir() == (nearest == path):
        yield "failure", f"Its count cannot be written to {path}.", f"Check {nearest} and its permissions."


def _outside_the_call_path(journal: Journal) -> list[int]:
    try:
        hooked = [process for process in recent_processes(journal) if process.details.get("requests") == "hook"]
        return [process.pid for process in hooked if alive(journal.directory, process.id)]
    except (JournalError, OSError):  # other checks say so
        return []


def _reports_nothing(spend: Spend) -> bool:
    """One call alone may have been interrupted."""
    return spend.calls_without_usage > 1 and not (spend.tokens or spend.known_cost)


def _unseen_spending(profile: Profile, journal: Journal, thorough: bool) -> Iterator[Check]:
    """What the limits cannot see. An unknown cost is no failure where a limit in tokens stands beside it."""
    if not (units := {limit.unit for limit in limits_of(profile.settings.budget)}):
        return
    calendar = home_calendar(profile.home)
    month = calendar.today().replace(day=1)
    where, used = TurnFilter(since_ns=calendar.ns(month)), {}
    model, provider, url = (str(dig(profile.config, "model", key) or "") for key in ("default", "provider", "base_url"))
    cause, fix, certain = "", f"Add the model to the `prices` setting, or {_ADD_TOKENS}.", True
    try:
        used, unpriced = dict(costs(journal, "model", where).rows), unpriced_models(journal, where)
    except JournalError:
        unpriced = []
    if silent := [name for name, spend in used.items() if name and _reports_nothing(spend)]:
        why = f"No limit can see the calls to {', '.join(silent[:5])}, whose provider reports no tokens."
        yield failed(NAME, why, "Turn on the server's or proxy's report of usage, in streams too.", f"{month} usage")
    if "usd" not in units:
        return
    if unpriced:
        calls = counted(sum(spend.unpriced_calls for spend in used.values()), "model call")
        cause = f"A limit in dollars leaves out {calls} of this month, for want of a price: {', '.join(unpriced[:5])}."
    elif model and (model in used or thorough):
        rates = None if model in used else Pricer(profile).rates(Route(model, provider, url))
        if rates.included if rates else used[model].included_calls:
            cause, fix = (
                f"A limit in dollars cannot see {model}, which a subscription covers.",
                f"To cap it, {_ADD_TOKENS}.",
            )
        elif rates and rates.input is None:
            cause, certain = f"A limit in dollars cannot see the cost of {model}, unless its endpoint gives one.", False
    if cause and "tokens" in units:
        yield ok(NAME, f"{cause} The limits in tokens count it.")
    elif cause:
        yield failed(NAME, cause, fix, str(month)) if certain else unknown(NAME, cause, fix)
