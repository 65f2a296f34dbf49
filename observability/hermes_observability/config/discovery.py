"""The destinations that the settings and the variables describe."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib import import_module
from typing import cast

from hermes_observability._util.guard import report
from hermes_observability.config.custom_types import CustomType, installed_types
from hermes_observability.config.settings import Settings
from hermes_observability.config.validation import shown
from hermes_observability.model.destination import DestinationSpec, DestinationType, Found
from hermes_observability.model.problems import Problem

#: Each type's package, and the variables that make it worth importing.
TYPES = {
    "langfuse": ("langfuse", ("HERMES_LANGFUSE_", "LANGFUSE_")),
    "otlp": ("otlp", ("OTEL_",)),
    "relay": ("relay", ("HERMES_NEMO_RELAY_",)),
    "file": ("audit", ()),
}


def type_names() -> list[str]:
    """Ours, then those of installed packages, which cannot replace ours."""
    return list(TYPES | installed_types())


def destination_type(name: str) -> DestinationType:
    if name not in TYPES:
        return CustomType(installed_types()[name])
    return cast(DestinationType, import_module(f"hermes_observability.{TYPES[name][0]}.config"))


def discover(settings: Settings, env: Mapping[str, str], plugins: Collection[str], unread: str = "") -> Found:
    """Settings win over variables. One that is turned off, or left to another plugin, has no `signals`.

    `unread` is the text of settings that were not all understood.
    """
    named = [_from_settings(name, raw, env) for name, raw in settings.destinations.items()]
    implied = [
        destination_type(type).from_environment(env)
        for type, (_, prefixes) in TYPES.items()
        if any(name.startswith(prefixes) for name in env)
    ]
    specs: list[DestinationSpec] = []
    problems: list[Problem] = []
    for found in named:
        problems += found.problems
        for spec in found.specs:
            if twin := _twin(spec, specs):
                cause = f"It has the same address and project as `{shown(twin.name)}`, so only that one is used."
                problems.append(Problem(f"destinations.{shown(spec.name)}", cause, "Remove one of them."))
            else:
                specs.append(spec)
    for found in implied:
        fresh = [spec for spec in found.specs if not _overridden(spec, settings, specs)]
        specs += [_unless_meant(spec, settings, unread, problems) for spec in fresh]
        problems += found.problems if fresh or not found.specs else ()
    return Found([_allowed(spec, settings, env, plugins, problems) for spec in specs], problems)


def _from_settings(name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
    type = _type(raw)
    if not _known(type):
        guess = _meant_type(name, raw)
        fix = (
            f"Did you mean `type: {guess}`?"
            if guess
            else f"Set it to one of {', '.join(type_names())}, or install its package."
        )
        cause = f"It is {'not a known type' if type else 'missing'}, so nothing is queued for this destination."
        return Found(problems=[Problem(f"destinations.{shown(name)}.type", cause, fix)])
    try:
        return destination_type(type).from_settings(name, raw, env)
    except Exception:
        report("reading a destination's settings")
        return Found(problems=[Problem(f"destinations.{shown(name)}", "It could not be read.", "See Hermes's log.")])


def _known(type: str) -> bool:
    return type in TYPES or type in installed_types()  # which reads every package's metadata


def _type(raw: Mapping[str, object]) -> str:
    return str(raw.get("type") or "").strip().lower()


def _meant_type(name: str, raw: Mapping[str, object]) -> str | None:
    names = type_names()
    guesses = [guess for typed in (_type(raw), name.lower()) for guess in difflib.get_close_matches(typed, names, n=1)]
    return guesses[0] if guesses else "langfuse" if "base_url" in raw else None


def _overridden(spec: DestinationSpec, settings: Settings, named: list[DestinationSpec]) -> bool:
    """Keys that an entry uses, or was meant to, must not also go to the address that their variables default to."""
    entries = settings.destinations.items()
    return (
        spec.name in settings.destinations
        or _twin(spec, named) is not None
        or any(
            (other.type, other.project) == (spec.type, spec.project) and spec.project and spec.secrets
            for other in named
        )
        or any(not _known(_type(raw)) and _meant_type(name, raw) == spec.type for name, raw in entries)
    )


def _unless_meant(spec: DestinationSpec, settings: Settings, unread: str, problems: list[Problem]) -> DestinationSpec:
    """An entry that could not be read may have turned it off, or given the same keys another address."""
    entry = rf"""(?im)^[^#\n]*?(\btype['"]?\s*:\s*['"]?{spec.type}\b|[\s{{'"]{spec.type}['"]?\s*:)"""
    meant = re.search(entry, unread) or (spec.type == "langfuse" and "'base_url':" in unread)
    if not meant or any(_type(raw) == spec.type for raw in settings.destinations.values()):
        return spec
    cause = f"Settings that could not be read seem to be about it, so nothing is queued for {spec.address}."
    fix = "Fix them. `hermes trace ship --since` can then send the turns that it missed."
    problems.append(Problem(f"destinations.{spec.name}", cause, fix))
    return replace(spec, signals=frozenset())


def _twin(spec: DestinationSpec, others: list[DestinationSpec]) -> DestinationSpec | None:
    place = spec.type, spec.address, spec.project
    return next((other for other in others if (other.type, other.address, other.project) == place), None)


def _allowed(
    spec: DestinationSpec, settings: Settings, env: Mapping[str, str], plugins: Collection[str], problems: list[Problem]
) -> DestinationSpec:
    if spec.signals and (other := destination_type(spec.type).taken_by(spec, env, plugins)):
        cause = f"The plugin {other} already sends there, so we do not: both together would count everything twice."
        fix = f"Run `hermes plugins disable {other}`."
        problems.append(Problem(f"destinations.{shown(spec.name)}", cause, fix, rival=other))
        spec = replace(spec, signals=frozenset())
    if settings.capture == "metadata":  # also for what was recorded before the setting changed
        spec = replace(spec, view=replace(spec.view, capture="metadata"))
    return spec
