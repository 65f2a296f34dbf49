"""JSON text for attributes, made once for objects that come again."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from hermes_observability.model.spans import Json

T = TypeVar("T")

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


class JsonCache(Generic[T]):
    """The JSON of objects that nobody changes, such as the messages and tools that each model call repeats.

    An entry keeps its object alive, so that its id cannot pass to another.
    """

    def __init__(self, shape: Callable[[T], Json], max_chars: int = 500_000) -> None:
        self._shape = shape
        self._max_chars = max_chars
        self._entries: dict[int, tuple[T, str]] = {}
        self._chars = 0  # added since it was last emptied

    def __call__(self, value: T) -> str:
        return self._texts([value])[0]

    def array(self, values: Sequence[T]) -> str:
        return f"[{','.join(self._texts(values))}]"

    def _texts(self, values: Sequence[T]) -> list[str]:
        """When the cache is full it keeps these values, however many, since the next request will repeat them."""
        entries = [self._entries.get(id(value)) or self._add(value) for value in values]
        if self._chars > self._max_chars:
            self._entries, self._chars = {id(entry[0]): entry for entry in entries}, 0
        return [text for _, text in entries]

    def _add(self, value: T) -> tuple[T, str]:
        text = dumps(self._shape(value))
        self._entries[id(value)] = entry = value, text
        self._chars += len(text) + 500  # roughly what a small entry holds besides its text
        return entry
