"""What we need to know of Relay's plugins.toml without importing Relay."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path

from hermes_observability.model.destination import Unavailable
from hermes_observability.model.spans import Json

_EXPORTERS = ("atof", "atif", "opentelemetry")
_OLD_FORM = (
    "Under [components.config] write `version = 4`. Move atof's output_directory, filename and mode into "
    '[[components.config.atof.sinks]] with `type = "file"`. Move each OpenTelemetry or OpenInference endpoint into '
    '[[components.config.opentelemetry.endpoints]] with `type = "full"`, "gen_ai" or "openinference", and write '
    "`enabled = true` under [components.config.opentelemetry]."
)
_NO_EXPORTER = (
    'It needs a component with `kind = "observability"`, and in its config `enabled = true` under atif, under atof '
    "(with `sinks`) or under opentelemetry (with `endpoints`)."
)
_STEERING = ("adaptive", "nemo_guardrails")  # these act on calls, which a replay cannot do
_DYNAMIC = ("dynamic_plugins", "plugins")


@dataclass(frozen=True, slots=True)
class PluginsFile:
    """A plugins.toml, as text and parsed."""

    text: str
    document: dict[str, Json]
    observability: dict[str, Json]  # that component's configuration

    def unused(self) -> list[str]:
        kinds = [each["kind"] for each in _components(self.document) if each.get("kind") in _STEERING]
        return kinds + [key for key in _DYNAMIC if key in self.document]

    def has_stream(self) -> bool:
        return any(sink.get("type") != "file" for sink in _tables(self._section("atof").get("sinks")))

    def writes_only_files(self) -> bool:
        return not self._section("opentelemetry") and not self.has_stream()

    def atof_files(self) -> list[Path]:
        sinks = _tables(self._section("atof").get("sinks"))
        return [Path(str(s.get("output_directory", ".")), str(s["filename"])) for s in sinks if "filename" in s]

    def relative_folders(self) -> list[Path]:
        """Those that its exporters write files to."""
        writers = [sink for sink in _tables(self._section("atof").get("sinks")) if sink.get("type") == "file"]
        writers += [atif] if (atif := self._section("atif")) and not atif.get("storage") else []
        folders = (Path(str(writer.get("output_directory", "."))) for writer in writers)
        return [folder for folder in folders if not folder.is_absolute()]

    def each_exporter(self) -> list[dict[str, Json]]:
        """For each sink and endpoint, a section that has it alone."""
        atof, atif, otel = map(self._section, _EXPORTERS)
        exporters = [{"atof": atof | {"sinks": [sink]}} for sink in _tables(atof.get("sinks"))]
        exporters += [{"atif": atif}] if atif else []
        traces = {key: value for key, value in otel.items() if key not in ("logs", "metrics")}
        endpoints = _tables(otel.get("endpoints"))
        exporters += [{"opentelemetry": traces | {"endpoints": [endpoint]}} for endpoint in endpoints[1:]]
        if endpoints or traces != otel:
            exporters.append({"opentelemetry": otel | {"endpoints": endpoints[:1]}})
        return exporters

    def config_with(self, exporter: dict[str, Json]) -> dict[str, Json]:
        """The file as Relay's configuration, with one exporter. Components such as redaction stay."""
        general = {key: value for key, value in self.observability.items() if key not in _EXPORTERS}
        others = [each for each in _components(self.document) if each.get("kind") not in ("observability", *_STEERING)]
        components = [*others, {"kind": "observability", "enabled": True, "config": general | exporter}]
        return {key: value for key, value in self.document.items() if key not in _DYNAMIC} | {"components": components}

    def _section(self, name: str) -> dict[str, Json]:
        section = self.observability.get(name)
        return section if isinstance(section, dict) and section.get("enabled") else {}


def read_plugins(path: Path) -> PluginsFile:
    """Raises Unavailable unless the file would export something."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except OSError as error:
        raise Unavailable(f"{path} cannot be read: {error.strerror}.", "Correct the path, or make the file.") from None
    except UnicodeError:
        raise Unavailable(f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Unavailable(f"{path} is not valid TOML: {error}.", "Fix that line.") from None
    configs = _tables([each.get("config") for each in _components(document) if each.get("kind") == "observability"])
    if len(configs) > 1:
        raise Unavailable(f"{path} has several observability components.", "Put all its exporters in one.")
    file = PluginsFile(text, document, configs[0] if configs else {})
    if file.observability.get("version") in (1, 2, 3) or "openinference" in file.observability:
        raise Unavailable(f"{path} is in an old form, which Relay no longer reads.", _OLD_FORM)
    if not file.each_exporter():
        raise Unavailable(f"{path} turns on no exporter.", _NO_EXPORTER)
    return file


def _components(document: dict[str, Json]) -> list[dict[str, Json]]:
    return [each for each in _tables(document.get("components")) if each.get("enabled", True) is True]


def _tables(value: object) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
