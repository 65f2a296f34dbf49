"""Every file that the plugin writes, and every host that it contacts unasked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hermes_observability.config.profile import Profile
from hermes_observability.config.stored_keys import keys_file
from hermes_observability.config.user_ids import KEY_FILE
from hermes_observability.health.doctor import relay_outputs
from hermes_observability.health.watch.job import script_path
from hermes_observability.health.watch.report import STATE_FILE
from hermes_observability.journal.database import FILE_NAME
from hermes_observability.langfuse.target import Target
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.net.connection import Connection
from hermes_observability.otlp.options import NO_ADDRESS
from hermes_observability.otlp.transport import Resolved

_OWN = {
    f"{FILE_NAME}*": "the journal, with SQLite's side files",
    "journal.corrupt-*": "a damaged journal, set aside",
    "locks/*": "empty lock files",
    "lost.*": "counts of what was dropped while the journal could not be written",
    "worker-failure.txt": "why the worker process could not run, until one has",
    "budget/*": "what a budget has counted, by day",
    "budget-failure.txt": "why a budget could not be held, until it is again",
    "datasets/*": "which turns `export` has added to Langfuse's datasets",
    "tools.json": "the tools that Hermes offers, for `context`",
    "destinations/*": "what a destination keeps between runs",
    "prices/*": "the price list, in a form that is quick to read",
    KEY_FILE: "the key under which user ids are hashed",
    STATE_FILE: "what the watch has reported",
}


@dataclass(frozen=True, slots=True)
class Use:
    """A file or a host, and what the plugin uses it for."""

    place: str
    purpose: str


def files(profile: Profile) -> list[Use]:
    """And whatever else is in our folder, so that the list cannot fall behind."""
    directory, known = profile.directory, list(_known_files(profile))
    named = {path for pattern in _OWN for path in directory.glob(pattern.partition("/")[0])}
    others = set(directory.glob("*")) - named - {Path(use.place) for use in known}
    return known + [Use(str(path), "also in our folder") for path in sorted(others)]


def _known_files(profile: Profile) -> Iterator[Use]:
    home = profile.home
    yield from (Use(str(profile.directory / pattern), purpose) for pattern, purpose in _OWN.items())
    for spec in profile.taking("traces"):
        if spec.type == "file":
            log = Path(spec.address)
            yield Use(str(log), f"the audit log `{spec.name}`")
            yield Use(str(log.with_name(f"{log.stem}.NNNNNN{log.suffix}")), "its full files")
            yield Use(str(log.with_name(f".{log.name}.lock")), "its lock")
        elif spec.type == "relay":
            places = relay_outputs.settings(spec, "output_directory") if spec.project == "plugins" else [spec.address]
            yield from (Use(place, f"Relay's output for `{spec.name}`") for place in places)
    yield Use(
        str(Path("$TMPDIR", "hermes-*")), "only by `demo`, `view` and `doctor`, and to read a .env that is not UTF-8"
    )
    yield Use(str(Path("$TMPDIR", "hermes-observability-*", "lost.*")), "counts of losses, if our folder is read-only")
    yield Use(str(home / "logs" / "*.log"), "our warnings")
    yield Use(str(home / "config.yaml"), "only by `setup`")
    yield Use(str(home / ".env"), "only by `setup`")
    yield Use(str(keys_file(home)), "only by `setup`: the destinations' keys")
    yield Use(str(script_path(home).with_suffix(".*")), "only by `watch --install`: its script, and the script's note")
    yield Use(str(home / "cron" / "jobs.json"), "only by `watch --install` and `tune`, through Hermes")


def hosts(profile: Profile) -> Iterator[Use]:
    for spec in profile.destinations:
        for url in relay_outputs.settings(spec, "endpoint", "url") if spec.signals else ():
            yield Use(_host(url), f"Relay's exporter for `{spec.name}`")
        for signal, connection in _connections(spec):
            if NO_ADDRESS.host not in connection.url:
                content = "with content" if signal == "traces" and spec.view.capture == "full" else "without content"
                yield Use(_host(connection.url), f"{signal} for `{spec.name}`, {content}")
                if connection.proxy:
                    yield Use(_host(connection.proxy), f"the proxy for those {signal}")
    if heartbeat := profile.settings.watch.heartbeat_url:
        yield Use(_host(heartbeat), "the watch's heartbeat, without data")


def _connections(spec: DestinationSpec) -> list[tuple[str, Connection]]:
    if isinstance(spec.options, Resolved):
        return [(signal, each) for signal, each in spec.options.connections.items() if signal in spec.signals]
    return [("traces", spec.options.connection)] if isinstance(spec.options, Target) and spec.signals else []


def _host(url: str) -> str:
    return re.split("[/?#]", url.split("://", 1)[-1].rpartition("@")[2])[0]
