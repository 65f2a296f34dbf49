"""Whether recording and delivery work. `status`, `doctor`, the viewer, `/trace` and the watch all show this model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hermes_observability._util.times import iso_time
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.health import activity, configuration, installation, internals, storage
from hermes_observability.health.checks import Check, Status, from_problem, unknown, worst
from hermes_observability.health.destinations import (
    BACKLOG,
    DestinationHealth,
    Push,
    Tolerance,
    match_outboxes,
    outboxes_in_use,
    read_destinations,
)
from hermes_observability.health.packages import check_packages, types_of
from hermes_observability.health.spending import check_holding
from hermes_observability.hermes.home import PLUGIN_NAME, profile_homes, written_variables
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import turn_count
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import noted_losses, recording_losses
from hermes_observability.journal.processes import abandoned_turns, recent_processes
from hermes_observability.model.problems import Problem

#: A backend gets five minutes to come back, and what a short run left behind gets an hour to go with the next.
_UNATTENDED = Tolerance(grace=300, patience=3600)


@dataclass
class Health:
    """The checks of one Hermes home, and the figures behind them."""

    profile: Profile
    problems: list[Problem]  # the failures and notices that are not about one destination's delivery
    destinations: list[DestinationHealth]  # empty where the journal cannot be read, since zeros would be false
    set_aside: list[str]  # corrupt journals
    size: int | None  # in bytes; None before there is a journal
    recording_losses: Mapping[str, int]
    turns: int | None = None
    last_hook_ns: int | None = None
    abandoned: list[str] = field(default_factory=list)  # the turns that dead processes left open
    pushes: dict[str, Push] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)  # in the order in which one failure explains the next

    @property
    def enabled(self) -> bool:
        return installation.check_enabled(self.profile).status is Status.OK

    @property
    def ok(self) -> bool:
        return worst(self.checks) is not Status.FAILED

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAILED]

    def push(self, account: DestinationHealth) -> Push | None:
        return account.push

    def json(self) -> dict[str, object]:
        """As `hermes trace status --json` prints it."""
        journal = {"directory": str(self.profile.directory), "bytes": self.size, "turns": self.turns}
        return {
            "ok": self.ok,
            "enabled": self.enabled,
            "last_hook": iso_time(self.last_hook_ns),
            "journal": {**journal, "set_aside": self.set_aside, "abandoned_turns": self.abandoned},
            "recording_losses": dict(self.recording_losses),
            "destinations": [each.json() | {"metrics": _push_json(each.push)} for each in self.destinations],
            "problems": [asdict(problem) for problem in self.problems],
            "checks": [check.json() for check in self.checks],
        }


def read_health(profile: Profile, *, thorough: bool = False, unattended: bool = False) -> Health:
    """It changes nothing and contacts nobody.

    `thorough` also reads every page of the journal, and imports the packages that sending needs. `unattended` is for
    cron, which hides the destinations' variables: it goes by what Hermes's own processes noted in the journal, and
    gives passing trouble time to end.
    """
    with Journal(profile.directory, read_only=True) as journal:
        sizes = [path.stat().st_size for path in profile.directory.glob(f"{journal.path.name}*") if path.exists()]
        set_aside = [str(path) for path in journal.set_aside_files()]
        health = Health(profile, [], [], set_aside, sum(sizes) if sizes else None, noted_losses(profile.directory))
        general = [*_check_setup(profile, thorough=thorough or unattended, keys=not unattended)]
        general.append(file := storage.check_journal(journal, thorough=thorough, wal=profile.wal))
        general += check_holding(profile, journal, thorough=thorough or unattended)
        delivery: list[Check] = []
        try:
            _read_figures(journal, health)
            general += _check_recording(profile, journal, unattended)
            delivery += _check_delivery(journal, health.destinations, unattended)
        except JournalError as error:
            if error.reason == "missing":
                health.destinations = match_outboxes(profile.destinations, ())
                general.append(activity.check_last_hook(profile, None))
                general += configuration.check_keys_in_use(profile, ()) if unattended else ()
            else:
                if file.problem != error.problem:
                    general.insert(general.index(file), from_problem(storage.JOURNAL, error.problem))
                general.append(unknown(BACKLOG, "Hooks, backlog and losses are not known: the journal cannot be read."))
        except OSError as error:
            general.append(unknown(activity.RUNNING, f"{error.filename} cannot be opened: {error.strerror}."))
    health.pushes = {each.name: each.push for each in health.destinations if each.push}
    health.problems = [problem for check in general if (problem := check.as_problem())]
    health.checks = general + delivery
    return health


def health_of_profiles(home: Path) -> dict[str, Health]:
    """By name: this profile, and each other that has the plugin enabled or has a journal."""
    # `hermes` has loaded this profile's .env into the environment, and the others must not be judged by it.
    own = _written(home) or {}
    shell = {name: value for name, value in os.environ.items() if own.get(name) != value}
    homes = {each: _written(each) for each in profile_homes(home, every=True).values()}
    profiles = [load_profile(each, None if written is None else shell | written) for each, written in homes.items()]
    traced = [p for p in profiles if p.home == home or PLUGIN_NAME in p.plugins or p.directory.exists()]
    return {profile.name: read_health(profile) for profile in traced}


def _written(home: Path) -> dict[str, str] | None:
    """None where .env cannot be read, which `load_profile` reports."""
    with suppress(OSError, UnicodeError):
        return written_variables(home)
    return None


def _check_setup(profile: Profile, *, thorough: bool, keys: bool) -> Iterator[Check]:
    yield installation.check_enabled(profile)
    yield from activity.check_worker(profile)
    yield from check_packages(types_of(spec for spec in profile.destinations if spec.signals), importing=thorough)
    yield from configuration.check_settings(profile)
    yield from configuration.check_keys(profile) if keys else ()
    yield from configuration.check_other_tracers(profile)
    yield from internals.check_tables(profile.home)


def _read_figures(journal: Journal, health: Health) -> None:
    with journal.read():
        health.turns = turn_count(journal)
        health.recording_losses = recording_losses(journal)
        health.last_hook_ns = next((process.seen_ns for process in recent_processes(journal, 1)), None)
        health.abandoned = sorted({root_id for root_id, _ in abandoned_turns(journal)})
    health.destinations = read_destinations(journal, health.profile.destinations)


def _check_recording(profile: Profile, journal: Journal, unattended: bool) -> Iterator[Check]:
    yield activity.check_last_hook(profile, journal)
    if unattended:
        yield from configuration.check_keys_in_use(profile, activity.current_processes(journal))
    else:
        yield from activity.check_running(profile, journal)
    yield from storage.check_losses(journal)
    yield from storage.check_copy(journal)
    yield from activity.check_clock(journal)


def _check_delivery(journal: Journal, destinations: Sequence[DestinationHealth], unattended: bool) -> Iterator[Check]:
    in_use = {outbox.id for outbox in outboxes_in_use(journal)} if unattended else ()
    for each in destinations:
        yield from each.checks(_UNATTENDED if unattended else Tolerance(), assume_in_use=each.stats.id in in_use)


def _push_json(push: Push | None) -> dict[str, object] | None:
    if push is None:
        return None
    last = push.status
    return {"failing": push.failing, "last_push": iso_time(last.delivered_ns), "cause": last.cause, "fix": last.fix}
