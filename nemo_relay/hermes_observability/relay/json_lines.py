"""Large JSON values, written in pieces so that no second copy of one is held."""

from __future__ import annotations

import json
from collections.abc import Iterator

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)  # TOML has dates


def json_line(value: object) -> Iterator[bytes]:
    yield from _pieces(value, depth=3)
    yield b"\n"


def _pieces(value: object, depth: int) -> Iterator[bytes]:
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
        yield _ENCODER.encode(value).encode(errors="replace")
