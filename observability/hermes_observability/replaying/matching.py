"""Whether a reply does what the recorded one did."""

from __future__ import annotations

import json
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hermes_observability._util.json_text import parse
from hermes_observability.hermes.home import dig
from hermes_observability.hermes.tool_bridge import bridged_call
from hermes_observability.model.replay import Match
from hermes_observability.model.spans import Function, Json, Message

_NOT_TEXT = ("integer", "number", "boolean", "array", "object")


def match(recorded: Message, reply: Message, tools: Sequence[Json]) -> Match:
    """`tools` are the definitions that the new request offered. The order of a reply's calls does not count."""
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in tools}
    before, after = ([call["function"] for call in each.get("tool_calls", ())] for each in (recorded, reply))
    if not after:
        if not (reply["content"] or "").strip():
            return Match.EMPTY
        return Match.ANSWERED_EARLY if before else Match.SAME
    old, new = (Counter(_meaning(call, schemas) for call in calls) for calls in (before, after))
    if old == new and all(call["name"] in schemas for call in after):
        return Match.SAME
    if not all(_is_valid(call, schemas) for call in after):
        return Match.INVALID_CALL
    if not before:
        return Match.WENT_ON
    return Match.OTHER_ARGUMENTS if {name for name, _ in old} == {name for name, _ in new} else Match.OTHER_TOOL


def _arguments(call: Function) -> Json:
    """None unless they are JSON."""
    return parse(call["arguments"].strip() or "{}")


def _is_valid(call: Function, schemas: Mapping[str, Json]) -> bool:
    """Whether the tool was offered, and has the arguments that it requires, with values that it lists."""
    arguments = _arguments(call)
    if call["name"] not in schemas or not isinstance(arguments, dict):
        return False
    schema = schemas[call["name"]]
    given = {name: value for name, value in arguments.items() if value is not None}
    for name, value in given.items():
        choices = dig(schema, "properties", name, "enum")
        if isinstance(choices, list) and _plain(value, dig(schema, "properties", name)) not in choices:
            return False
    required = dig(schema, "required")
    return not isinstance(required, list) or all(name in given for name in required)


def _meaning(call: Function, schemas: Mapping[str, Json]) -> tuple[str, str]:
    """The tool, and its arguments in a form that equivalent ones share."""
    name, arguments = bridged_call(call["name"], call["arguments"]) or (call["name"], _arguments(call))
    if not isinstance(arguments, dict):
        return name, call["arguments"]
    return name, json.dumps(_plain(arguments, schemas.get(name)), sort_keys=True)


def _plain(value: object, schema: object, name: str = "") -> Json:
    """Without nulls and defaults, and with "5" as 5 where a number is wanted, as Hermes reads it."""
    if isinstance(value, str) and dig(schema, "type") in _NOT_TEXT:
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        fields = {key: _plain(item, dig(schema, "properties", key), key) for key, item in value.items()}
        return {
            key: item for key, item in fields.items() if item not in (None, dig(schema, "properties", key, "default"))
        }
    if isinstance(value, list):
        return [_plain(item, dig(schema, "items")) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and name == "path":
        return posixpath.normpath(value)
    return value.strip() if isinstance(value, str) and name in ("command", "query") else value
