"""Tells which failures are the same error, by folding away the paths, numbers and ids in their messages."""

from __future__ import annotations

import re
from typing import NamedTuple

from hermes_observability._util.json_text import parse
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import Attributes, Kind

#: The attributes that `error_kind` reads.
ATTRIBUTES = (
    *(attr.TOOL_NAME, attr.REQUEST_MODEL, attr.ERROR_TYPE, attr.FAILURE_REASON, attr.END_REASON),
    *(attr.STATUS_CODE, attr.EXIT_CODE),
)
SOURCES = {Kind.TOOL: "tool", Kind.MODEL: "provider", Kind.TURN: "turn", Kind.SUBAGENT: "subagent"}
_LINE_CHARS = 300
_WORD = re.compile(r"""\w+://[^\s'"`<>)]+|[^\s'"`“”‘’()\[\]{}<>,;=]+""")
_QUOTED_PATH = re.compile(r"""(?<!\w)(['"`])(?:[~.]{0,2}/|[A-Za-z]:\\)[^'"`]*\1""")
_PATH = re.compile(r"~?\.{0,2}/.+|.*\w[/\\]+[\w.].*|[\w.-]*[^\W\d_][\w-]*\.[a-z][a-z\d]{0,4}(?::\d+)*")
_NOT_PATHS = frozenset({"i/o", "input/output", "and/or", "n/a", "read/write"})
_NUMBER = re.compile(r"[-+#$v]?\d[\d.:/+TZ_-]*(?:[a-zA-Z%]{1,3}[\d.]*){0,2}")
_HEX = re.compile(r"(?:0x)?[\da-f-]{6,}", re.I)
_NUMBERS = re.compile(r"<n>(?:[ ,]<n>)+")


class ErrorKind(NamedTuple):
    """What the failures of one group have in common."""

    source: str  # a value of SOURCES
    name: str  # the tool or the model; '' for a turn
    type: str  # such as "HTTP 429 rate_limit" or "exit code 2"
    message: str  # folded; '' where none was recorded

    @property
    def id(self) -> str:
        """The same in every journal."""
        return span_id(*self)[:8]


def error_kind(kind: Kind, outcome: str, attributes: Attributes, line: str) -> ErrorKind:
    """Of a failed span. `line` is from `error_line`."""
    name = {Kind.TOOL: attr.TOOL_NAME, Kind.MODEL: attr.REQUEST_MODEL}.get(kind)
    reasons = map(attributes.get, (attr.END_REASON, attr.FAILURE_REASON, attr.ERROR_TYPE))
    reason = str(next(filter(None, reasons), outcome))
    if status := attributes.get(attr.STATUS_CODE):
        reason = f"HTTP {status} {reason}"
    elif (code := attributes.get(attr.EXIT_CODE)) and outcome == "error":
        reason = f"exit code {code}"
    return ErrorKind(SOURCES[kind], str(attributes.get(name or "") or ""), reason, fold(line))


def error_line(error: object, output: object = None) -> str:
    """The line that says what went wrong. A command gives no error, so it is the last that the command printed."""
    if isinstance(error, str) and error.strip():
        lines = error.strip().splitlines()
        return lines[-1 if "Traceback (most recent call last)" in error else 0].strip()[:_LINE_CHARS]
    # In imported history a note, such as a warning of a loop, can follow the result.
    result = (parse(output) or parse(output.partition("\n\n")[0])) if isinstance(output, str) else output
    printed = result.get("output") if isinstance(result, dict) else None
    return printed.strip().rpartition("\n")[2].strip()[:_LINE_CHARS] if isinstance(printed, str) else ""


def fold(line: str) -> str:
    """With <url>, <path>, <id> and <n> in place of what differs from one occurrence to the next."""
    folded = _WORD.sub(_fold_word, _QUOTED_PATH.sub(r"\1<path>\1", line))
    return _NUMBERS.sub("<n>", " ".join(folded.split()))


def _fold_word(match: re.Match[str]) -> str:
    word = match[0].rstrip(".:!?")
    end, has_digit = match[0][len(word) :], any(map(str.isdigit, word))
    if "://" in word:
        return "<url>" + end
    if has_digit and _HEX.fullmatch(word) and not word.replace("-", "").isdigit():
        return "<id>" + end
    if _NUMBER.fullmatch(word):
        return "<n>" + end
    if _PATH.fullmatch(word) and word.lower() not in _NOT_PATHS:
        return "<path>" + end
    is_id = has_digit or re.fullmatch(r"[a-z]{2,8}[_-](?=.*[A-Z])[A-Za-z]{8,}", word)
    return "<id>" + end if is_id else match[0]
