"""Large JSON values, read and written in small steps: one call would hold the GIL while the agent wants it."""

from __future__ import annotations

import json
from collections.abc import Iterator

from hermes_observability._util.gil_yield import pause
from hermes_observability.model.spans import Json

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)  # TOML has dates


def read_json(text: bytes) -> Json:
    return json.loads(text, object_hook=_after_pause)


def json_line(value: Json) -> Iterator[bytes]:
    yield from _pieces(value, depth=3)
    yield b"\n"


def _after_pause(value: dict[str, Json]) -> dict[str, Json]:
    pause()
    return value


def _pieces(value: Json, depth: int) -> Iterator[bytes]:
    if depth and value and isinstance(value, dict):
        for position, (key, item) in enumerate(value.items()):
            yield (b", " if position else b"{") + json.dumps(key).encode() + b": "
            yield from _pieces(item, depth - 1)
        yield b"}"
    elif depth and value and isinstance(value, list):
        for position, item in enumerate(value):
            yield b", " if position else b"["
            yield from _pieces(item, depth - 1)
        yield b"]"
    else:
        pause()
        yield _ENCODER.encode(value).encode(errors="replace")
