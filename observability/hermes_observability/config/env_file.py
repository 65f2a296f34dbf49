"""Setting variables in a .env file, and leaving every other byte as it is."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from io import StringIO

from dotenv.parser import parse_stream

from hermes_observability.config.files import Refused

_BOM = "\ufeff"
_ASSIGNMENT = re.compile(
    r"""(?P<before>\s*(?:export\s+)?)[^=\s]+[ \t]*
        (?:=(?:[ \t]*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|[^\r\n]*?))?
        (?P<after>(?:[ \t]+\#[^\r\n]*|[ \t]*)(?:\r\n|\n|\r|\Z))""",
    re.X | re.S,
)


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    bom, text = (_BOM if text.startswith(_BOM) else ""), text.removeprefix(_BOM)
    newline, before = "\r\n" if "\r\n" in text else "\n", _values(text)
    changed = {name: value for name, value in variables.items() if before.get(name) != value}
    edited = ""
    for binding in parse_stream(StringIO(text)):
        line = binding.original.string
        if binding.key in changed and (parts := _ASSIGNMENT.fullmatch(line)):
            line = f"{parts['before']}{binding.key}={_quoted(changed[binding.key])}{parts['after']}"
        edited += line
    for name, value in changed.items():
        if _values(edited).get(name) != value:
            edited += ("" if not edited or edited.endswith("\n") else newline) + f"{name}={_quoted(value)}{newline}"
    if _values(edited) != {**before, **variables} or any("${" in value for value in variables.values()):
        raise Refused(f"{', '.join(changed)} cannot be put in .env safely. Look for an open quote, or ${{ in a key.")
    return edited if hidden_by_bom(bom + edited) in variables else bom + edited


def without_variables(text: str, names: Collection[str]) -> str:
    bom = _BOM if text.startswith(_BOM) else ""
    bindings = parse_stream(StringIO(text.removeprefix(_BOM)))
    return bom + "".join(binding.original.string for binding in bindings if binding.key not in names)


def hidden_by_bom(text: str) -> str | None:
    """The variable that older Hermes misses, because it takes a byte order mark for a part of the first line."""
    if not text.startswith(_BOM):
        return None
    first = next(parse_stream(StringIO(text.removeprefix(_BOM))), None)
    return first.key if first and first.original.string[0] not in "\r\n" else None


def _values(text: str) -> dict[str, str | None]:
    return {each.key: each.value for each in parse_stream(StringIO(text)) if each.key}


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w%+,./:=@~-]*", value, re.A):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
