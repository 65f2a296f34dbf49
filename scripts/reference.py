"""Write docs/reference/ from the code: `make docs`. A test checks that the committed pages are current."""

import argparse
import json
import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from hermes_observability.audit.config import AuditOptions
from hermes_observability.cli import main as cli
from hermes_observability.config.settings import DestinationOptions, Settings
from hermes_observability.langfuse.config import LangfuseOptions
from hermes_observability.model import attributes, metrics
from hermes_observability.otlp import attributes as otlp_attributes
from hermes_observability.otlp.config import OtlpOptions
from hermes_observability.otlp.exporter import ExporterOptions
from hermes_observability.relay.options import RelayOptions

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
DESTINATIONS = {
    "langfuse": LangfuseOptions,
    "otlp": OtlpOptions,
    "exporter": ExporterOptions,
    "relay": RelayOptions,
    "file": AuditOptions,
}


def pages() -> dict[str, str]:
    parts = {"settings": settings(), "commands": commands(), "attributes": span_attributes(), "metrics": all_metrics()}
    note = "<!-- Written by `make docs`. Change the code, not this page. -->"
    return {f"{name}.md": "\n\n".join([note, *blocks]) + "\n" for name, blocks in parts.items()}


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "They go in Hermes's `config.yaml`, under `plugins.entries.hermes-observability.settings`. All are optional, "
        "and they win over variables. A running Hermes takes up a change before its next turn or batch, except for "
        "`requests` and `agent_tool`, which need a restart. Secrets are given only by the name of a variable."
    )
    yield settings_table(Settings)
    yield "## Every destination"
    yield settings_table(DestinationOptions)
    for name, model in DESTINATIONS.items():
        yield f"## `type: {name}`"
        yield settings_table(model, DestinationOptions)


def settings_table(model: type[BaseModel], base: type[BaseModel] = BaseModel) -> str:
    usual = list(setting_rows(base)) if base is not BaseModel else []
    return table(("Setting", "Default", "Meaning"), (row for row in setting_rows(model) if row not in usual))


def setting_rows(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in model.model_fields.items():
        options = (field.annotation, *typing.get_args(field.annotation))
        section = next((kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        meaning = field.description or ""
        if any(f"`{choice}`" not in meaning for choice in choices):
            meaning += f" One of {listed(choices)}."
        yield f"`{prefix}{name}`", default(field), meaning
        if section:
            named = "NAME." if typing.get_origin(field.annotation) is dict else ""
            yield from setting_rows(section, f"{prefix}{name}.{named}")


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, BaseModel) or value in ([], {}, ""):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Each runs as `hermes trace COMMAND`. After a pip install it also runs as `hermes-trace COMMAND`, which starts "
        "faster and works while the plugin is disabled. The exit code is 0 when all is fine, 1 when a check failed or "
        "spans still wait, and 2 for wrong use."
    )
    for name, parser in cli.configure(argparse.ArgumentParser()).items():
        parser.load()
        yield f"## {name}"
        yield " ".join((parser.description or "").split())
        actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
        if actions:
            yield table(("Argument", "Meaning"), map(argument_row, actions))


def argument_row(action: argparse.Action) -> tuple[str, str]:
    value = "|".join(map(str, action.choices)) if action.choices else str(action.metavar or action.dest.upper())
    value = "" if action.nargs == 0 else f"[{value}]" if action.nargs == "?" else value
    return f"`{' '.join([', '.join(action.option_strings), value]).strip()}`", (action.help or "") % vars(action)


def span_attributes() -> Iterator[str]:
    yield "# Span attributes"
    yield "What is unknown is left out, never zero. [Traces](../traces.md) describes the spans that carry these."
    for group, members in groupby([*attributes.CATALOGUE, *otlp_attributes.CATALOGUE], lambda member: member.group):
        yield f"## {group}"
        yield table(("Attribute", "Type", "Meaning"), ((f"`{m.name}`", m.type, m.description) for m in members))


def all_metrics() -> Iterator[str]:
    yield "# Metrics"
    yield f"Every series also has the labels {listed(label.prometheus for label in metrics.IDENTITY)}."
    rows = (
        (f"`{m.prometheus}`", f"`{m.name}`", m.type, listed(label.prometheus for label in m.labels), m.description)
        for m in metrics.CATALOGUE
    )
    yield table(("In Prometheus", "Over OTLP", "Type", "Labels", "Meaning"), rows)
    yield "## Labels"
    yield f"Past its limit, a label's new values become `{metrics.OVERFLOW}`."
    labels = dict.fromkeys([*metrics.IDENTITY, *(label for metric in metrics.CATALOGUE for label in metric.labels)])
    yield table(
        ("Label", "Limit", "Meaning"), ((f"`{x.prometheus}`", str(x.limit or ""), x.description) for x in labels)
    )
    yield "## Histogram buckets"
    bounded = (metric for metric in metrics.CATALOGUE if metric.bounds)
    yield table(("Histogram", "Upper bounds"), ((f"`{m.prometheus}`", ", ".join(map(str, m.bounds))) for m in bounded))


def listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(re.sub(r"\s+", " ", c).replace("|", "\\|") for c in line) + " |" for line in lines
    )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
