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
from hermes_observability.model.spans import Json, Kind

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # its last letter would join the next word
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
            if text := "\n".join(_strings(value, keys=False)):
                yield SearchedText(span_id, kind, name, field, _COLOUR.sub("", text))


def _strings(value: Json, *, keys: bool) -> Iterator[str]:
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
