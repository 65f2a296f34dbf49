"""Relay's own exporters, as a plugins.toml describes them.

Each is activated alone, and what it took is noted: while one endpoint is down, the others would otherwise get the
same turns again with every retry.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from hermes_observability._util.guard import log
from hermes_observability.model.destination import DELIVERED, Result, Unavailable
from hermes_observability.model.spans import Json, Span
from hermes_observability.relay.events import calls
from hermes_observability.relay.files import (
    Overwriting,
    bad_place,
    probe,
    read_note,
    replacing,
    resolved,
    write_json,
    writing_to,
)
from hermes_observability.relay.plugins_toml import PluginsFile, read_plugins
from hermes_observability.relay.runner import Failed, Relay, RelayDestination
from hermes_observability.relay.targets import PluginsTarget


class PluginsDestination(RelayDestination):
    """A destination that hands turns to the exporters of a plugins.toml."""

    def __init__(self, target: PluginsTarget, relay: Relay, state: Path, env: Mapping[str, str]) -> None:
        self._target, self._relay, self._state, self._env = target, relay, state, env
        self._note = state / "taken.json"
        self._overwriting = Overwriting(state)
        self._warned: set[bytes] = set()

    def send(self, spans: Sequence[Span]) -> Result:
        def directory_of(span: Span) -> Path:
            return resolved(Path(), span)

        try:
            files = {directory: self._file_in(directory) for directory in set(map(directory_of, spans))}
            with writing_to(self._state):
                taken = read_note(self._note)
                results = [
                    self._hand_over(files[directory], exporter, directory, some, taken)
                    for directory, group in groupby(sorted(spans, key=directory_of), directory_of)
                    for some in [list(group)]
                    for exporter in files[directory].each_exporter()
                ]
                if failure := next((result for result in results if result is not DELIVERED), None):
                    return failure
                sent = {span.span_id for span in spans}
                write_json(self._note, {key: rest for key, ids in taken.items() if (rest := sorted(set(ids) - sent))})
        except (Failed, Unavailable) as failure:
            return failure.result
        return DELIVERED

    def _file_in(self, directory: Path) -> PluginsFile:
        """Raises for whatever is wrong with the folder that some turns were recorded in."""
        path = directory / self._target.path
        if not self._target.path.is_absolute() and not os.access(path, os.R_OK):
            raise bad_place(f"{path} is missing or cannot be read.")
        file = read_plugins(path)
        for folder in file.relative_folders():
            # A name that this locale cannot spell is left to Relay, which writes UTF-8.
            with writing_to(directory / folder, relative=True), suppress(ValueError):
                probe(directory / folder)
        return file

    def _hand_over(
        self, file: PluginsFile, exporter: dict[str, Json], directory: Path, spans: list[Span], taken: dict[str, Json]
    ) -> Result:
        key = hashlib.sha256(json.dumps([str(directory), exporter], default=str).encode()).hexdigest()[:16]
        had = set(taken.get(key, ()))
        if not (spans := [span for span in spans if span.span_id not in had]):
            return DELIVERED
        # Relay would empty the file at each activation, which for us is each batch.
        sinks = [sink for sink in exporter.get("atof", {}).get("sinks", ()) if sink.get("mode") == "overwrite"]
        afresh = bool(sinks) and self._overwriting.due(key, spans)
        if sinks and not afresh:
            exporter = {"atof": exporter["atof"] | {"sinks": [sink | {"mode": "append"} for sink in sinks]}}
        if otel := exporter.get("opentelemetry"):  # a replay comes all at once, and a full queue drops spans
            room = {"max_queue_size": max(2048, 2 * len(spans))}
            exporter = {"opentelemetry": otel | {"endpoints": [room | each for each in otel["endpoints"]]}}
        job = {"format": "plugins", "config": file.config_with(exporter), "empty_file": self._empty_file()}
        start_in = directory if os.access(directory, os.X_OK) else self._state  # it may be gone by now
        try:
            warnings = self._relay.replay(job, calls(spans), directory=start_in, env=self._variables(file))
        except Failed as failure:
            return failure.result
        if afresh:
            self._overwriting.done(key, spans)
        taken[key] = [*had, *(span.span_id for span in spans)]
        write_json(self._note, taken)
        for warning in set(warnings) - self._warned:
            self._warned.add(warning)
            log.warning("Relay says of %s: %s", self._target.path, json.loads(warning))
        return DELIVERED

    def _empty_file(self) -> str:
        """Unless it is given a file, Relay also loads the user's own."""
        path = self._state / "empty.toml"
        if not path.exists():
            with replacing(path) as file:
                file.write(b"version = 1\n")
        return str(path.absolute())

    def _variables(self, file: PluginsFile) -> dict[str, str]:
        """Without OTLP's, whose keys are meant for another server, unless the file names them."""
        foreign = ("OTEL_EXPORTER_OTLP_", "PYTHON")
        return {name: value for name, value in self._env.items() if not name.startswith(foreign) or name in file.text}
