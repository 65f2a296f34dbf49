"""Finds settings in config.yaml that were meant for us, but would have no effect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from hermes_observability._util.yaml_reader import Node
from hermes_observability.config.settings import Settings
from hermes_observability.config.validation import shown
from hermes_observability.hermes.home import PLUGIN_NAME, dig
from hermes_observability.model.problems import Problem

_ENTRY = ("plugins", "entries", PLUGIN_NAME)
_SETTINGS = frozenset(key.replace("_", "-") for key in Settings.model_fields)
_TELLING = frozenset({"capture", "redact", "user-ids", "destinations"})  # Hermes has no keys of these names
_UNTIL = "Until then no content is captured or sent."


def misplaced(config: object) -> Iterator[Problem]:
    """Settings a level off would otherwise be ignored, `capture: metadata` among them."""
    fix = f"Settings go under `{'.'.join(_ENTRY)}.settings`. {_UNTIL}"
    for depth, expected in enumerate((*_ENTRY, "settings")):
        section = dig(config, *_ENTRY[:depth])
        for key, value in section.items() if isinstance(section, Mapping) else ():
            if key != expected and _is_ours(_spelt(key), value, in_entry=depth == len(_ENTRY)):
                yield Problem(".".join([*_ENTRY[:depth], str(key)]), "It has no effect here.", fix)


def overwritten(node: Node | None, path: Sequence[str] = ()) -> Iterator[Problem]:
    """Of a key that is written twice YAML keeps the last, as when a `plugins:` block is pasted beside the first."""
    if node is None or node.id != "mapping" or len(path) > 7:
        return
    seen: dict[str, tuple[Node, Node]] = {}
    in_entry = len(path) >= len(_ENTRY)
    for key, value in node.value:
        name = str(key.value)
        if name == "<<" or not (in_entry or name == _ENTRY[len(path)]):
            continue
        if name in seen and (in_entry or name == PLUGIN_NAME or _names_us(seen[name][1])):
            lines = f"{seen[name][0].start_mark.line + 1} and {key.start_mark.line + 1}"
            cause = f"`{shown(name)}` is on both lines {lines}, and only the second counts."
            yield Problem("config.yaml", cause, f"Merge the two. {_UNTIL}")
        seen[name] = key, value
    for name, (_, value) in seen.items():
        yield from overwritten(value, (*path, name))


def _names_us(node: Node, depth: int = len(_ENTRY)) -> bool:
    if node.id == "scalar":
        return PLUGIN_NAME in node.value
    children = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value
    return depth > 0 and any(_names_us(child, depth - 1) for child in children)


def _is_ours(key: str, value: object, *, in_entry: bool) -> bool:
    if in_entry:
        return key in _SETTINGS or key in ("settings", "setting", "config", "options", PLUGIN_NAME)
    inner = set(map(_spelt, value)) if isinstance(value, Mapping) else set()
    return (
        key == PLUGIN_NAME
        or (key in _TELLING and not inner & {"settings", "enabled"})  # or it is another plugin's entry
        or (key == "settings" and bool(inner & _SETTINGS))
        or (key in ("entries", "entry") and PLUGIN_NAME in inner)
    )


def _spelt(key: object) -> str:
    return str(key).strip().lower().replace("_", "-")
