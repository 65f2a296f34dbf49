"""Estimates how many tokens a text has, with no tokenizer.

`context` corrects the estimates by the counts that the provider reported. The
weights are a least-squares fit to the tokenizers of Llama 3, Mistral and SmolLM2, on prompts, tool definitions, code,
logs, listings and prose in eight languages.
"""

import json
import re
from collections.abc import Mapping
from typing import TypeVar

_Key = TypeVar("_Key")

IMAGE_TOKENS = 1200  # about what the large providers count for a screenshot
_SLICES, _SLICE_CHARS = 16, 1000  # what is read of a long text
_IMAGE = re.compile(r"\[image\b[^\]\n]*\]")

# Each byte of UTF-8 stands for its class: small letter, capital, digit, space, line end, backslash, other ASCII, the
# start of a character of two bytes or of more, and the rest of such a character.
_CLASSES = {
    "a": range(97, 123),
    "A": range(65, 91),
    "0": range(48, 58),
    " ": b" \t",
    "n": b"\n\r",
    "\\": b"\\",
    "-": range(128, 192),
    "2": range(192, 224),
    "3": range(224, 256),
}
_TABLE = bytes(next((ord(name) for name, bytes_ in _CLASSES.items() if byte in bytes_), 46) for byte in range(256))
_WEIGHTS = {
    b"a": 0.25,
    b"A": 0.29,
    b"0": 0.96,
    b".": 0.48,
    b"n": 1.4,
    b"\\": 0.53,
    b"2": 0.31,
    b"3": 0.73,
    b"\\a": 1.22,
    b" 0": 1.89,
    b" .": 0.79,
    b"..": -0.77,
    b"aaaaaa": -0.29,
}


def estimate(text: str) -> float:
    """The tokens of a text in which images are placeholders."""
    images = len(_IMAGE.findall(text)) if "[image" in text else 0
    read = text
    if len(text) > _SLICES * _SLICE_CHARS:
        step = len(text) // _SLICES
        read = "".join(text[start : start + _SLICE_CHARS] for start in range(0, step * _SLICES, step))
    count = read.encode(errors="replace").translate(_TABLE).count
    tokens = sum(count(pattern) * weight for pattern, weight in _WEIGHTS.items())
    return tokens * len(text) / max(1, len(read)) + images * IMAGE_TOKENS


def estimate_definition(definition: object) -> float:
    """The tokens of a tool's definition, which most chat templates write as JSON."""
    return estimate(json.dumps(definition, ensure_ascii=False, default=str))


def apportion(total: int, shares: Mapping[_Key, float]) -> dict[_Key, int]:
    """Whole numbers in proportion to the shares that add up to `total` exactly: the largest remainder method."""
    whole = sum(shares.values())
    exact = {key: share * total / whole if whole else total / len(shares) for key, share in shares.items()}
    rounded = {key: int(value) for key, value in exact.items()}
    for key in sorted(exact, key=lambda key: rounded[key] - exact[key])[: total - sum(rounded.values())]:
        rounded[key] += 1
    return rounded
