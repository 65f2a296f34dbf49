"""All of `doctor`'s checks: those of the health model, and those that ask Hermes or a destination."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hermes_observability.config.profile import Profile
from hermes_observability.health import installation, internals
from hermes_observability.health.checks import Check, Status, masker, ok, unknown
from hermes_observability.health.doctor.probes import probe
from hermes_observability.health.doctor.round_trip import send_test
from hermes_observability.health.prices import check_prices
from hermes_observability.health.summary import read_health
from hermes_observability.health.watch.job import check_watch
from hermes_observability.model.destination import DestinationSpec


def examine(profile: Profile, *, read_only: bool = False, test_wait: float | None = None) -> Iterator[Check]:
    """With `test_wait`, each destination gets a test trace, and that many seconds to list it."""
    masked = masker(profile)
    for check in _checks(profile, read_only, test_wait):
        yield replace(check, detail=masked(check.detail))


def _checks(profile: Profile, read_only: bool, test_wait: float | None) -> Iterator[Check]:
    enabled, *others = read_health(profile, thorough=True).checks
    yield enabled
    yield installation.check_loaded(profile, read_only=read_only)
    yield from installation.check_hermes()
    yield from internals.check_code()
    yield from installation.check_profiles(profile)
    yield from others
    yield check_prices(profile, read_only=read_only)
    if not profile.destinations:
        yield ok("destinations", "There is none, so traces stay in the journal.", "`hermes trace setup` adds one.")
    for spec in profile.destinations:
        yield from _destination(spec, read_only, test_wait)
    yield check_watch(profile.home)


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
