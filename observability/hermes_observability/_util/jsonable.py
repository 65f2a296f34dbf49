"""Any Python value as plain JSON. What cannot be read costs only itself."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import date, time
from enum import Enum
from itertools import islice
from types import ModuleType, SimpleNamespace
from typing import Any

Json = Any  # what json.loads returns, with valid Unicode, finite floats and integers within 2**53

MAX_DEPTH = 40
MAX_ITEMS = 100_000
_MAX_EXACT = 2**53 - 1


def field(source: object, name: str) -> object:
    """A key of a mapping or an attribute of an SDK's object, or None."""
    if type(source) is dict:
        return source.get(name)
    if source is None or type(source) is str:
        return None
    try:
        return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
    except Exception:  # a property can raise anything, and then there is no such field
        return None


def describe(value: object) -> str:
    if type(value) is str:
        return value
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            return f"[bytes, {len(value)} bytes]"
        return value.isoformat() if isinstance(value, date | time) else str.__str__(str(value))
    except Exception:
        return _unreadable(value)


def valid_unicode(text: str) -> str:
    """Half an emoji becomes U+FFFD; two halves side by side become the emoji."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def to_plain(value: object, max_items: int = MAX_ITEMS, on_cut: Callable[[], None] = lambda: None) -> Json:
    """A copy made of JSON's types. Its strings are as they were: whole, and perhaps not valid Unicode."""
    return _Copier(max_items, on_cut).copy(value)


class _Copier:
    """One copy of a value as plain JSON, while it is made."""

    def __init__(self, max_items: int, on_cut: Callable[[], None]) -> None:
        self._left = max_items
        self._on_cut = on_cut
        self._parents: set[int] = set()

    def copy(self, value: object) -> Json:
        self._left -= 1
        kind = type(value)
        if value is None or kind is str or kind is bool or (type(value) is int and abs(value) <= _MAX_EXACT):
            return value
        if id(value) in self._parents:
            return "[circular reference]"
        if len(self._parents) >= MAX_DEPTH:
            self._on_cut()
            return "[nested too deeply]"
        self._parents.add(id(value))
        try:
            return self._convert(value)
        except Exception:
            return _unreadable(value)
        finally:
            self._parents.discard(id(value))

    def _convert(self, value: object) -> Json:
        if type(value) is dict or type(value) is SimpleNamespace:  # the usual ones, before the slower checks
            return self._mapping(value, members(value))
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            return int(value) if abs(value) <= _MAX_EXACT else _digits(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value).replace("nan", "NaN").replace("inf", "Infinity")
        if isinstance(value, list | tuple | Set | deque):
            items = [self.copy(item) for item in list(islice(value, max(self._left, 0))) if self._left > 0]
            return items if len(items) == len(value) else [*items, self._cut(len(value))]
        return self._mapping(value, members(value))

    def _mapping(self, value: object, members: Mapping[str, object] | None) -> Json:
        if members is None:
            return describe(value)
        pairs = list(islice(members.items(), max(self._left, 0)))
        copies = [(describe(key), self.copy(item)) for key, item in pairs if self._left > 0]
        return dict(copies if len(copies) == len(members) else [*copies, ("[cut]", self._cut(len(members)))])

    def _cut(self, length: int) -> str:
        self._on_cut()
        return f"[cut from {length} items]"


def members(value: object) -> Mapping[str, object] | None:
    """The keys of a mapping or the fields of an object; None for one that is better described by its text."""
    if type(value) is SimpleNamespace:
        return {name: item for name, item in vars(value).items() if name[0] != "_"} or None
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if isinstance(value, type | ModuleType | BaseException) or callable(value):
        return None
    if hasattr(type(value), "__pydantic_fields_set__") and isinstance(value, Iterable):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {each.name: field(value, each.name) for each in dataclasses.fields(value) if each.repr}
    if type(value).__str__ is not object.__str__:
        return None
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")} or None


def _digits(number: int) -> str:
    # Python refuses to print more than 4,300 digits.
    return str(number) if number.bit_length() < 14_000 else f"[integer of {number.bit_length()} bits]"


def _unreadable(value: object) -> str:
    return f"[unreadable {type(value).__name__}]"


def as_text(value: object) -> str:
    """A text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
