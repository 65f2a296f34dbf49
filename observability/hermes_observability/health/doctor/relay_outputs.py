"""Relay's outputs. An empty batch touches none of them, so they are looked at directly."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.model.destination import DestinationSpec, Unavailable
from hermes_observability.model.spans import Span
from hermes_observability.relay.plugins_toml import read_plugins
from hermes_observability.relay.targets import AtifTarget, AtofTarget, PluginsTarget

_TAIL = 1_000_000  # bytes of a file in which a test trace is looked for


def check_output(name: str, spec: DestinationSpec) -> Check:
    path, test = Path(spec.address), "Run `hermes trace doctor --send-test`."
    if not path.is_absolute():
        return unknown(name, f"{path} is relative, so it depends on where Hermes runs.", "Start it with / or ~/.")
    if isinstance(spec.options, PluginsTarget):
        return unknown(name, f"Relay is there, but only a trace can try the exporters in {path}.", test)
    nearest = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    if not os.access(nearest, os.W_OK) or nearest.is_dir() == (nearest == path):
        return failed(name, f"{path} cannot be written, because of {nearest}.", "Choose a place that Hermes may write.")
    return ok(name, f"Relay is there, and {path} can be written.")


def overwrites(spec: DestinationSpec) -> bool:
    """Whether a test trace would take the place of the last run's events."""
    return isinstance(spec.options, AtofTarget) and spec.options.overwrite or "overwrite" in settings(spec, "mode")


def written(spec: DestinationSpec, spans: Sequence[Span]) -> Collection[str] | None:
    session = spans[0].session_id
    if not isinstance(spec.options, AtifTarget | AtofTarget):
        return None
    try:
        with Path(spec.address.replace("{session_id}", session)).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            return [span.span_id for span in spans] if session.encode() in file.read() else ()
    except OSError:
        return ()


def settings(spec: DestinationSpec, *keys: str) -> list[str]:
    """The values of these keys among the exporters of a plugins.toml."""
    if not isinstance(spec.options, PluginsTarget):
        return []
    try:
        return list(dict.fromkeys(_values(read_plugins(spec.options.path).each_exporter(), keys)))
    except Unavailable:
        return []  # `settings` says what is wrong with the file


def _values(value: object, keys: Collection[str]) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from [item] if key in keys and isinstance(item, str) else _values(item, keys)
