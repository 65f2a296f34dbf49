"""The texts of a turn that a search looks through."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.cron_prompt import without_preamble
from hermes_observability.model.spans import Json, Kind
from hermes_observability.model.words import composed

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # its last letter would join the next word
# As JSON, Python and git write them, perhaps several times over: UTF-16, bytes in hex or octal, and white space.
_ESCAPES = re.compile(
    r"\\\\{0,7}+(?:u([0-9a-fA-F]{4}(?:\\{1,8}u[0-9a-fA-F]{4})*)|x([0-9a-f]{2}(?:\\{1,8}x[0-9a-f]{2})*)"
    r"|([0-3][0-7]{2}(?:\\{1,8}[0-3][0-7]{2})*)|[nrt])"
)
_NAMES = ", ".join(f"'$.\"{name}\"'" for name in (attr.TOOL_NAME, attr.ERROR_TYPE, attr.FAILURE_REASON))
# A request is left out: it repeats what earlier turns said, so every later turn of a session would match.
_SPANS = f"""SELECT span_id, spans.kind, name, session_id, cron_job, json_extract(attributes, {_NAMES}),
  json_remove(content, '$.messages', '$.tools', '$.parameters')
  FROM turns JOIN spans ON turn = turns.id WHERE turns.id = ? AND json_valid(attributes)
  AND (content IS NULL OR json_valid(content)) ORDER BY spans.kind != 'turn', spans.start_ns, spans.id"""


class SearchedText(NamedTuple):
    """One field of one span, as plain text."""

    span_id: str
    span_kind: str
    span_name: str
    field: str  # input, output, error, reply, reasoning, job or name
    text: str


def searched_texts(connection: sqlite3.Connection, reader: ContentReader, turn: int) -> Iterator[SearchedText]:
    """Those of the turn's own span first, then in order of time."""
    for span_id, kind, name, session, job, names, references in connection.execute(_SPANS, (turn,)).fetchall():
        fields: dict[str, Json] = {}
        with suppress(*DAMAGED):  # reading the span in full says that it is unreadable
            fields |= reader.read(connection, session, references) if references else {}
        reply = fields.pop("reply", None) or {}
        fields |= {"reply": reply.get("content"), "reasoning": reply.get("reasoning")}
        fields |= {"job": job if kind == Kind.TURN else None, "name": json.loads(names)}
        for field, value in fields.items():
            if kind == Kind.TOOL and isinstance(value, str) and value.startswith(("{", "[")):
                with suppress(ValueError, RecursionError):  # in JSON text, `\n` would join two words
                    value = json.loads(value)
            if kind == Kind.TURN and field == "input" and isinstance(value, str):
                value = without_preamble(value)
            text = "\n".join(_strings(value, keys=False))
            for reading in filter(None, (text, _unescaped_lines(text))):
                yield SearchedText(span_id, kind, name, field, composed(_COLOUR.sub("", reading)))


def _unescaped_lines(text: str) -> str:
    r"""The lines that have escapes, decoded. They are also searched as they stand, since `C:\new` has none."""
    lines = [line for line in text.split("\n") if "\\" in line] if "\\" in text else []
    return "\n".join(plain for line in lines if (plain := _ESCAPES.sub(_unescaped, line)) != line)


def _unescaped(escapes: re.Match[str]) -> str:
    utf16, hexadecimal, octal = (re.findall(r"[^\\ux]+", group) if group else [] for group in escapes.groups())
    if utf16:
        return bytes.fromhex("".join(utf16)).decode("utf-16-be", "replace")
    data = bytes([int(digits, 16 if hexadecimal else 8) for digits in hexadecimal or octal]) or b" "
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _strings(value: object, *, keys: bool) -> Iterator[str]:
    """The outermost keys are left out: they are a tool's own, such as `error`, and stand in each of its results."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [key] if keys else []
            yield from _strings(item, keys=True)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, keys=keys)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
