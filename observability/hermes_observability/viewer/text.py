"""Recorded text as HTML in which it stays text: escaped, with control characters shown and our own notes marked."""

import html
import json
import re

from markupsafe import Markup

from hermes_observability._util.terminal import printable
from hermes_observability.model.spans import Json

_NOTES = re.compile(r"\[masked:\w+\]|\[cut from \d+ (?:characters|items)\]")
# Part of ordinary Arabic and Hebrew writing. The two overrides, which can disguise any text, are not among them.
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# From one such letter to the last before a Latin letter or code's punctuation, which includes every HTML entity.
_PHRASE = re.compile(rf"{_RIGHT_TO_LEFT}(?:[^A-Za-z&<=|`(){{}}\[\]\t\n]*{_RIGHT_TO_LEFT})?(?: \d+)?")
_DIFF = re.compile(r"^(?:@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@|\*\*\* Begin Patch)", re.MULTILINE)
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}


def marked(text: str, keep: str = "") -> Markup:
    """For code and names, where a direction mark shows as an escape unless it is in `keep`."""
    safe = html.escape(printable(text.replace("\r\n", "\n"), keep=f"\n\t{keep}"))
    return Markup(_NOTES.sub(r"<mark>\g<0></mark>", safe))


def words(text: str) -> Markup:
    """For prose, where direction marks do their work unseen."""
    return marked(text, _DIRECTION_MARKS)


def excerpt(text: str, width: int) -> str:
    """The start of some prose on one line, not yet escaped."""
    line = printable(" ".join(text[: 4 * width].split()), keep=_DIRECTION_MARKS)
    return line if len(line) <= width else line[: width - 1] + "…"


def left_to_right(text: str) -> Markup:
    """For code. Each Arabic or Hebrew phrase is isolated, or a browser would swap the key and value of JSON."""
    return marked(text) if text.isascii() else Markup(_PHRASE.sub(r"<bdi>\g<0></bdi>", str(marked(text))))


def code(text: str, language: str = "") -> Markup:
    """Monospaced and left to right. A diff's lines are coloured."""
    shown: str = left_to_right(text)
    if language in ("diff", "patch") or is_diff(text):
        lines = ((_DIFF_LINES.get(line[:1]), line) for line in str(shown).split("\n"))
        shown = "\n".join(f'<span class="{kind}">{line}</span>' if kind else line for kind, line in lines)
    return Markup(f'<pre dir="ltr">{shown}</pre>')


def is_diff(text: str) -> bool:
    return ("@@ -" in text or "*** " in text) and bool(_DIFF.search(text))  # the pattern alone is slow on long text


def raw(value: Json) -> Markup:
    """The attribute from which the script gives an element Copy and Raw."""
    exact = json.dumps(as_text(value), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return Markup(f"data-raw='{html.escape(exact, quote=False).replace(chr(39), '&#39;')}'")


def parsed(value: Json) -> Json:
    """Tools' arguments and results are mostly JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def as_text(value: Json) -> str:
    try:
        if isinstance(value, dict) and value and not any(isinstance(item, dict | list) for item in value.values()):
            # The same text as with `indent`, which would turn off json's fast encoder.
            return "{\n  " + json.dumps(value, separators=(",\n  ", ": "), ensure_ascii=False)[1:-1] + "\n}"
        return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply]"


def fields(value: Json) -> Markup:
    """JSON as names and values, so that the text inside it reads without its escapes."""
    return Markup(_fields(parsed(value), 0))


def _fields(value: Json, depth: int) -> str:
    if isinstance(value, dict) and value and depth < 3:
        named = (
            f"<div{_size(item)}><dt>{marked(name)}</dt><dd>{_fields(item, depth + 1)}</dd></div>"
            for name, item in value.items()
        )
        return f'<dl class="fields">{"".join(named)}</dl>'
    if isinstance(value, list) and 0 < len(value) <= 50 and isinstance(value[0], dict) and depth < 3:
        return "".join(f'<div class="item">{_fields(item, depth + 1)}</div>' for item in value)
    return code(as_text(value) or '""')


def _size(value: Json) -> str:
    if not value or isinstance(value, int | float):
        return ' class="short tiny"'
    return ' class="short"' if isinstance(value, str) and len(value) < 70 and "\n" not in value else ""
