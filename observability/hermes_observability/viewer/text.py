"""Recorded text as HTML in which it stays text: escaped, with control characters shown and our own notes marked."""

import html
import json
import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from hermes_observability._util.terminal import printable
from hermes_observability.model.spans import Json

_NOTES = re.compile(r"\[masked:\w+\]|\[cut from \d+ (?:characters|items)\]")
# Part of ordinary Arabic and Hebrew writing. The two overrides, which can disguise any text, are not among them.
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# From one such letter to the last before a Latin letter or code's punctuation, which includes every HTML entity.
_PHRASE = re.compile(rf"{_RIGHT_TO_LEFT}(?:[^A-Za-z&<=|`(){{}}\[\]\t\n]*{_RIGHT_TO_LEFT})?(?: \d+)?")
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_TOO_DEEP = "[nested too deeply]"
_encode = json.JSONEncoder(ensure_ascii=False).encode
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}


class _Literal(str):
    """A number as it was written in JSON: 1.10 is not 1.1 to whoever reads a version."""


class _RepeatedName(str):
    """A name that a JSON object already has. It equals no other, so a dict keeps both."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def marked(text: str, keep: str = "") -> Markup:
    """For code and names, where a direction mark shows as an escape unless it is in `keep`."""
    safe = html.escape(printable(text.replace("\r\n", "\n"), keep=f"\n\t{keep}"))
    return Markup(_NOTES.sub(r"<mark>\g<0></mark>", safe))


def words(text: str) -> Markup:
    """For prose, where direction marks do their work unseen."""
    return marked(text, _DIRECTION_MARKS)


def visible(text: str) -> str:
    """Prose with its control characters spelled out, not yet escaped."""
    return printable(text.replace("\r\n", "\n"), keep=f"\n\t{_DIRECTION_MARKS}")


def plain(value: object) -> Markup:
    """What a person or a program wrote, as it is. One that is all JSON is shown as code."""
    text = as_text(value)
    if parsed(value) is not text:
        return code(text)
    return Markup(f'<div class="prose plain" dir="auto">{words(text)}</div>')


def excerpt(text: str, width: int) -> str:
    """The start of some prose on one line, not yet escaped."""
    line = printable(" ".join(text[: 4 * width].split()), keep=_DIRECTION_MARKS)
    return line if len(line) <= width else line[: width - 1] + "…"


def left_to_right(text: str) -> Markup:
    """For code. Each Arabic or Hebrew phrase is isolated, or a browser would swap the key and value of JSON."""
    return marked(text) if text.isascii() else Markup(_PHRASE.sub(r"<bdi>\g<0></bdi>", str(marked(text))))


def code(text: str, language: str = "") -> Markup:
    """Monospaced and left to right. A diff's lines are coloured. `data-text` has the text where it shows otherwise."""
    shown: str = left_to_right(text)
    if (whole := language in ("diff", "patch")) or "@@ -" in text or "*** Begin Patch" in text:
        lines = str(shown).split("\n")
        for number in range(len(lines)) if whole else diff_lines(lines):
            if kind := _DIFF_LINES.get(lines[number][:1]):
                lines[number] = f'<span class="{kind}">{lines[number]}</span>'
        shown = "\n".join(lines)
    exact = "" if text.replace("\n", "").replace("\t", "").isprintable() else f" {raw(text, 'text')}"
    dropped = "\n" if shown.startswith("\n") else ""  # a browser drops the first line break
    return Markup(f'<pre dir="ltr"{exact}>{dropped}{shown}</pre>')


def diff_lines(lines: Sequence[str]) -> set[int]:
    """The numbers of the lines that belong to a unified diff or a patch, and not to the text around it."""
    found: set[int] = set()
    patching = False
    for number, line in enumerate(lines):
        if patching or line.startswith("*** Begin Patch"):
            found.add(number)
            patching = not line.startswith(("*** End Patch", "```"))
        elif hunk := _HUNK.match(line):
            named = number >= 2 and lines[number - 2].startswith("--- ") and lines[number - 1].startswith("+++ ")
            end = _hunk_end(lines, number + 1, int(hunk[1] or 1), int(hunk[2] or 1))
            found.update(range(number - 2 * named, end))
    return found


def _hunk_end(lines: Sequence[str], start: int, old: int, new: int) -> int:
    """Where its counts of lines say. Models miscount, and then it is at the first line that does not fit."""
    end = start
    while end < len(lines) and (old > 0 or new > 0) and (sign := lines[end][:1] or " ") in " +-\\":
        old, new, end = old - (sign in " -"), new - (sign in " +"), end + 1
    if old == new == 0:
        return end
    return next((at for at in range(start, len(lines)) if not lines[at].startswith((" ", "+", "-", "\\"))), len(lines))


def raw(value: object, name: str = "raw") -> Markup:
    """An attribute with every character of the text. From `data-raw` the script gives an element Copy and Raw."""
    exact = json.dumps(as_text(value), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return Markup(f"data-{name}='{html.escape(exact, quote=False).replace(chr(39), '&#39;')}'")


def parsed(value: object) -> Json:
    """Tools' arguments and results are mostly JSON inside a string. Its numbers and repeated names stay as written."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value, object_pairs_hook=_members, parse_float=_Literal, parse_int=_Literal)
        except (ValueError, RecursionError):
            return value
    return value


def _members(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members: dict[str, Json] = {}
    for name, value in pairs:
        members[_RepeatedName(name) if name in members else name] = value
    return members


def as_text(value: object) -> str:
    try:
        return value if isinstance(value, str) else "".join(_indented(value, "\n"))
    except RecursionError:
        return _TOO_DEEP


def _indented(value: object, margin: str) -> Iterator[str]:
    """As `json.dumps` with an indent of 2, which cannot write a `_Literal`."""
    if not (value and isinstance(value, dict | list | tuple)):
        yield value if isinstance(value, _Literal) else _encode(value)
        return
    named = isinstance(value, dict)
    for index, item in enumerate(value):
        yield f"{',' if index else '{' if named else '['}{margin}  {f'{_encode(item)}: ' if named else ''}"
        yield from _indented(value[item] if named else item, f"{margin}  ")
    yield margin + ("}" if named else "]")


def fields(value: object) -> Markup:
    """JSON as names and values, so that the text inside it reads without its escapes."""
    shown = _fields(parsed(value), 0)
    return code(value) if isinstance(value, str) and _TOO_DEEP in shown else Markup(shown)


def _fields(value: object, depth: int) -> str:
    if isinstance(value, dict) and value and depth < 3:
        named = (
            f"<div{_size(item)}><dt>{marked(name)}</dt><dd>{_fields(item, depth + 1)}</dd></div>"
            for name, item in value.items()
        )
        return f'<dl class="fields">{"".join(named)}</dl>'
    if isinstance(value, list) and 0 < len(value) <= 50 and isinstance(value[0], dict) and depth < 3:
        return "".join(f'<div class="item">{_fields(item, depth + 1)}</div>' for item in value)
    return code(as_text(value) or '""')


def _size(value: object) -> str:
    if not value or isinstance(value, int | float | _Literal):
        return ' class="short tiny"'
    return ' class="short"' if isinstance(value, str) and len(value) < 70 and "\n" not in value else ""
