"""Changing the `plugins` section of config.yaml, and leaving the rest as its owner wrote it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from hermes_observability._util import yaml_reader
from hermes_observability.config.files import Refused
from hermes_observability.hermes.home import PLUGIN_NAME

_BOM = "\ufeff"
Section = MutableMapping[str, Any]


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to config.yaml that enables the plugin, and lays `entry` over the destination `name`."""

    name: str
    entry: Mapping[str, object] = field(default_factory=dict)
    disable: Sequence[str] = ()

    def apply(self, config: Section, text: Callable[[Any], Any] = lambda value: value) -> None:
        plugins = _child(config, "plugins", dict)
        if PLUGIN_NAME not in (enabled := _child(plugins, "enabled", list)):
            enabled.append(PLUGIN_NAME)
        if self.disable or plugins.get("disabled"):
            disabled = _child(plugins, "disabled", list)  # it wins over `enabled`
            disabled.extend([name for name in self.disable if name not in disabled])
            while PLUGIN_NAME in disabled:
                disabled.remove(PLUGIN_NAME)
        if self.entry:
            section = plugins
            for key in ("entries", PLUGIN_NAME, "settings", "destinations", text(self.name)):
                section = _child(section, key, dict)
            _overlay(section, self.entry, text)


def edited(text: str, edit: Edit) -> str:
    """The new text, checked to read in Hermes's parser as the old one did, but for the edit."""
    bom, text = (_BOM if text.startswith(_BOM) else ""), text.removeprefix(_BOM)
    before, expected = _parsed(text), _parsed(text)
    edit.apply(expected)
    if expected == before:
        return bom + text
    for start, end in _extents(text):
        with suppress(YAMLError, yaml_reader.InvalidYaml):  # as for an alias whose anchor is outside this extent
            result = _spliced(text, start, end, edit)
            if unshared(yaml_reader.load(result)) == expected:
                return bom + result
    raise Refused(
        "config.yaml cannot be edited without changing more than was asked. In `plugins`, look for a key that is "
        "there twice, or an anchor that is used elsewhere."
    )


def _parsed(text: str) -> Section:
    try:
        config = unshared(yaml_reader.load(text))
    except yaml_reader.InvalidYaml as error:
        raise Refused(f"config.yaml is {error}.") from None
    except RecursionError:
        raise Refused("config.yaml is not valid YAML: an anchor contains itself.") from None
    if not isinstance(config, dict | None):
        raise Refused("config.yaml is not a mapping of `key: value` lines.")
    return config or {}


def unshared(value: Any) -> Any:
    """With aliases copied out, so that an edit that would reach through one is noticed."""
    if isinstance(value, dict):
        return {key: unshared(item) for key, item in value.items()}
    return [unshared(item) for item in value] if isinstance(value, list) else value


def _extents(text: str) -> Iterator[tuple[int, int]]:
    """What to write anew: the section alone if that will do, else the whole file."""
    root = yaml_reader.compose(text)
    mapping = root if root is not None and root.id == "mapping" else None
    if not (mapping and mapping.flow_style):
        keys = [key for key, _ in mapping.value] if mapping else []
        starts = [key.start_mark.index for key in keys] + [len(text)]
        place = max((number for number, key in enumerate(keys) if key.value == "plugins"), default=None)
        if place is None:
            yield len(text), len(text)
        else:
            lines = text[starts[place] : starts[place + 1]].splitlines(keepends=True)
            while lines[-1].lstrip().startswith("#") or not lines[-1].strip():  # these head the next section
                lines.pop()
            yield starts[place], starts[place] + sum(map(len, lines))
    yield 0, len(text)


def _spliced(text: str, start: int, end: int, edit: Edit) -> str:
    head, old, newline = text[:start], text[start:end].replace("\r\n", "\n"), "\r\n" if "\r\n" in text else "\n"
    editor, output = _editor(old or text), StringIO()
    config = editor.load(old) or {}
    edit.apply(config, _scalar)
    editor.dump(config, output)
    new = output.getvalue()
    # ruamel.yaml ties a comment to the item before it, and drops it with that item.
    new += "".join(f"{line}\n" for line in old.split("\n") if line.lstrip().startswith("#") and line.strip() not in new)
    return head + (newline if head and not head.endswith("\n") else "") + new.replace("\n", newline) + text[end:]


def _editor(sample: str) -> YAML:
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 1_000_000
    nested = re.search(r"^( +)[^\s#-]", sample, re.M)
    item = re.search(r"^( *)[^\s#-][^\n]*:[ \t\r]*(?:#.*)?\n(?:\s*#.*\n)*\1( *)- ", sample, re.M)
    step = len(nested[1]) if nested else 2
    offset = len(item[2]) if item else step
    editor.indent(mapping=step, sequence=offset + 2, offset=offset)
    return editor


def _child(section: Section, key: str, kind: type) -> Any:
    if not section.get(key) and isinstance(section.get(key), kind | None):
        section[key] = kind()  # also for `{}`, below which all would go on one line
    if not isinstance(section[key], kind):
        form = "a list, as in [one, two]" if kind is list else "a mapping of `key: value` lines"
        raise Refused(f"In config.yaml, `{key}` in the `plugins` section must be {form}. Fix it first.")
    return section[key]


def _overlay(section: Section, entry: Mapping[str, object], text: Callable[[Any], Any]) -> None:
    for key, value in entry.items():
        if isinstance(value, Mapping):
            _overlay(_child(section, key, dict), value, text)
        elif value is None:
            section.pop(key, None)
        elif section.get(key) != value:
            section[key] = text(value)


def _scalar(value: Any) -> Any:
    """Hermes reads YAML 1.1, in which `no` and `1:30` are not text, but ruamel.yaml would leave them bare."""
    word = isinstance(value, str) and re.fullmatch(r"(?i)yes|no|on|off|\d[\d:._-]*", value)
    return DoubleQuotedScalarString(value) if word else value
