"""JSON text for attributes, made once for objects that come again."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from hermes_observability.model.spans import Json

T = TypeVar("T")

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


def array(items: Iterable[str]) -> str:
    return f"[{','.join(items)}]"


class JsonCache(Generic[T]):
    """Each model call repeats the history and the tools as the same objects, which nobody changes.

    An entry keeps its object alive, so that its id cannot pass to another.
    """

    def __init__(self, shape: Callable[[T], Json], max_chars: int = 500_000) -> None:
        self._shape = shape
        self._max_chars = max_chars
        self._entries: dict[int, tuple[T, str]] = {}
        self._chars = 0

    def __call__(self, value: T) -> str:
        if entry := self._entries.get(id(value)):
            return entry[1]
        text = dumps(self._shape(value))
        if self._chars > self._max_chars:
            self._entries.clear()
            self._chars = 0
        self._entries[id(value)] = (value, text)
        self._chars += len(text) + 500  # roughly what a small entry holds besides its text
        return text
