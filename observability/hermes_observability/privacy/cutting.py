"""Shortens text and JSON values. Every cut is marked with the field's original length, and JSON stays valid."""

import re

from hermes_observability._util.json_text import dump, may_be_json, parse, parse_start
from hermes_observability._util.jsonable import valid_unicode
from hermes_observability.model.spans import Json

CUT_KEY = "[cut]"
_MARKER = re.compile(r"\[cut from (\d{1,12}) characters\]")
_MARKER_IN_JSON = re.compile(_MARKER.pattern + '"')
_LEAST_ITEM = 200  # half an item is of little use, while a key is worth keeping for its name
_LEAST_FIELD = 50


def marker(length: int) -> str:
    return f"[cut from {length} characters]"


def original_length(text: str) -> int:
    """The length that a text had before it was cut, or its own."""
    earlier = _MARKER.search(text) if "[cut from " in text else None
    return max(len(text), int(earlier[1]) if earlier else 0)


def cut_text(text: str, limit: int, length: int | None = None) -> str:
    """At most `limit` characters, the marker included. `length` is the original's, if this is not the original."""
    if len(text) <= limit:
        return text
    if (value := parse(text)) is not None:
        try:
            return valid_unicode(dump(_shrink(value, limit, marker(length or _first_length(text)))))
        except RecursionError:
            return dump(marker(length or len(text)))
    earlier = _MARKER.search(text, max(len(text) - 40, 0))
    return _head(text, limit, marker(length or (int(earlier[1]) if earlier else len(text))))


def cut_start(start: str, limit: int, length: int) -> str:
    """Like `cut_text`, given only the start of a text that is too long to read."""
    note = marker(length)
    if may_be_json(start) and (value := parse_start(start)):
        shrunk = _shrink(value, limit - len(note) - 20, note)
        return dump(shrunk if note in dump(shrunk) else _with_note(shrunk, note))
    return _head(start, limit, note)


def cut_value(value: object, limit: int) -> Json:
    """The same object if its text, or its JSON text, has at most `limit` characters."""
    if isinstance(value, str):
        return cut_text(value, limit)
    text = dump(value)
    return value if len(text) <= limit else _shrink(value, limit, marker(_first_length(text)))


def _first_length(text: str) -> int:
    earlier = _MARKER_IN_JSON.search(text)
    return max(len(text), int(earlier[1]) if earlier else 0)


def _head(text: str, limit: int, note: str) -> str:
    return text[: max(limit - len(note), 0)] + note


def _with_note(value: Json, note: str) -> Json:
    if isinstance(value, dict):
        return {**value, CUT_KEY: note}
    return [*value, note] if isinstance(value, list) else value + note


def _shrink(value: object, limit: int, note: str) -> Json:
    """Small members, such as an exit code, stay whole; large ones share the rest; those past the limit go."""
    if isinstance(value, str):
        return _shrink_string(value, limit, note)
    if not isinstance(value, dict | list):
        return value if len(dump(value)) <= limit else note
    members = value.items() if isinstance(value, dict) else (("", item) for item in value)
    room = limit - len(dump(_with_note(type(value)(), note)))
    if room < 0:
        return note
    least = max(_LEAST_FIELD if isinstance(value, dict) else _LEAST_ITEM, limit // 8)
    kept: list[tuple[str, Json, int, int]] = []
    reserved = 0
    for key, item in members:
        overhead, size = len(dump(key)) + 4 if isinstance(value, dict) else 2, len(dump(item))
        need = min(size, least if kept else min(least, room - overhead), room)
        if reserved + overhead + max(need, min(size, len(note) + 2)) > room:
            break
        reserved += overhead + need
        kept.append((key, item, size, overhead))
    share = fair_share([size for _, _, size, _ in kept], room - sum(overhead for *_, overhead in kept))
    pairs = [(key, item if size <= share else _shrink(item, share, note)) for key, item, size, _ in kept]
    shrunk = dict(pairs) if isinstance(value, dict) else [item for _, item in pairs]
    return shrunk if len(kept) == len(value) else _with_note(shrunk, note)


def _shrink_string(text: str, limit: int, note: str) -> str:
    if len(text) <= limit and len(dump(text)) <= limit:
        return text
    room = limit - len(note)
    head = text[: max(room - 2, 0)]
    while head and (size := len(dump(head))) > room:
        head = head[: max(len(head) * room // size - 8, 0)]
    return head + note


def fair_share(sizes: list[int], total: int) -> int:
    """The highest cap on each size at which together they are within the total."""
    for index, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - index)
        if size > share:
            return share
        total -= size
    return max(sizes, default=0)
