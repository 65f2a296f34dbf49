"""Text that holds JSON, as tools' arguments and results do."""

import json
import math
import re

from hermes_observability._util.jsonable import Json, valid_unicode

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_START = re.compile(r'\s{0,200}[\[{"]')
_ESCAPE = r"\\u(?!00[01]|0022|005[cC])[0-9a-fA-F]{4}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?"
_ESCAPES = re.compile(rf'\\\\|{_ESCAPE}(?:[^"\\\x00-\x1f]{{0,20}}+{_ESCAPE}){{0,1000}}')


def may_be_json(text: str) -> bool:
    return bool(_START.match(text))


def parse(text: str) -> Json:
    """The object, array or string in the text, or None."""
    if not may_be_json(text):
        return None
    try:
        return json.loads(text, parse_constant=str, parse_float=_finite)
    except (ValueError, RecursionError):
        return None


def is_json(text: str) -> bool:
    return parse(text) is not None


def parse_start(text: str) -> Json:
    """What there is of a JSON document whose end is missing, or None if the text is something else."""
    from pydantic_core import from_json  # slow to import, and seldom needed

    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        ran_out = error.msg.startswith("Unterminated") or error.pos >= len(text) - 12
        try:
            return from_json(text, allow_partial="trailing-strings", allow_inf_nan=False) if ran_out else None
        except ValueError:
            return None
    except (ValueError, RecursionError):
        return None
    return None


def dump(value: object) -> str:
    return _ENCODER.encode(value)


def readable(text: str) -> str:
    """JSON text with its \\uXXXX escapes as characters, wherever JSON allows that."""
    return _ESCAPES.sub(_unescape, text) if may_be_json(text) and "\\u" in text else text


def _unescape(escapes: re.Match[str]) -> str:
    return escapes[0] if escapes[0] == "\\\\" else valid_unicode(json.loads(f'"{escapes[0]}"'))


def _finite(number: str) -> float | str:
    return float(number) if math.isfinite(float(number)) else number
