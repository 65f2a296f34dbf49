"""All the checks, in the order in which one failure explains the next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hermes_observability.config.profile import Profile
from hermes_observability.doctor.probes import probe
from hermes_observability.doctor.round_trip import send_test
from hermes_observability.insights.health import activity, configuration, installation, storage
from hermes_observability.insights.health.checks import Check, Status, masker, ok, unknown
from hermes_observability.insights.health.packages import check_packages
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.watch.job import check_watch


def examine(profile: Profile, *, read_only: bool = False, test_wait: float | None = None) -> Iterator[Check]:
    """With `test_wait`, each destination gets a test trace, and that many seconds to list it."""
    masked = masker(profile)
    for check in _checks(profile, read_only, test_wait):
        yield replace(check, detail=masked(check.detail))


def _checks(profile: Profile, read_only: bool, test_wait: float | None) -> Iterator[Check]:
    yield installation.check_enabled(profile)
    yield installation.check_loaded(profile, read_only=read_only)
    yield from installation.check_hermes()
    yield from check_packages({spec.type for spec in profile.destinations if spec.signals})
    yield from configuration.check_settings(profile)
    yield from configuration.check_keys(profile)
    yield from configuration.check_other_tracers(profile)
    yield from _from_journal(profile)
    if not profile.destinations:
        yield ok("destinations", "There is none, so traces stay in the journal.", "`hermes trace setup` adds one.")
    for spec in profile.destinations:
        yield from _destination(spec, read_only, test_wait)
    yield check_watch(profile.home)


def _from_journal(profile: Profile) -> Iterator[Check]:
    with Journal(profile.directory, read_only=True) as journal:
        yield storage.check_journal(journal, thorough=True)
        try:
            yield activity.check_last_hook(profile, journal)
            yield from activity.check_running(profile, journal)
            yield from storage.check_backlog(profile, journal)
            yield from storage.check_pushes(profile, journal, grace=0)
            yield from storage.check_losses(journal)
        except JournalError as error:
            if error.reason == "missing":
                yield activity.check_last_hook(profile, None)
            else:
                yield unknown(storage.BACKLOG, "Hooks, backlog and losses are not known: the journal cannot be read.")
        except OSError as error:
            yield unknown(activity.RUNNING, f"{error.filename} cannot be opened: {error.strerror}.")


def _destination(spec: DestinationSpec, read_only: bool, test_wait: float | None) -> Iterator[Check]:
    name = f"destination {spec.name}"
    if not spec.signals:
        yield unknown(name, f"Nothing goes to {spec.address}: it is turned off, or left to another plugin.")
    elif read_only:
        yield unknown(name, f"{spec.address} was not tried.", "Run without --read-only.")
    else:
        yield (reached := probe(spec))
        if test_wait is not None and reached.status is not Status.FAILED and "traces" in spec.signals:
            yield send_test(spec, test_wait)
