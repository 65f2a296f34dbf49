"""What an agent and its worker say to each other. Both run the same Python and the same version of this package.

The agent sends numbered frames, each with one hook call or one of the notices below. The worker replies with lines of
JSON, `[kind, value]`. A request is sent as its difference from the turn's last one, so each turn's frames can be read
without any other's.
"""

from __future__ import annotations

import json
import marshal
import struct
from collections.abc import Container
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from hermes_observability._util.jsonable import describe, to_plain
from hermes_observability._util.prefix import common_prefix
from hermes_observability.hermes.hooks import MIDDLEWARE, REQUEST_HOOK, Arguments

#: The length of what follows, the frame's number, and whether it is to be committed at once.
HEADER = struct.Struct("<QQ?")

#: Names of shared values: that the home has `budget.stop`, and the dollars and tokens of its open turns by root id.
STOPS, TURN_TOTALS = "stops", "turn_totals"

_REPLY_MARK = b"\x1e"  # Python's own complaints come through the same pipe
_REPEATED = ("messages", "input", "tools", "system", "instructions", "request_messages", "system_prompt")
_TURNS_COMPARED = 64


class Notice(StrEnum):
    """What the agent sends besides hook calls."""

    HELLO = "notice:hello"  # the first frame that each worker gets
    PRICE_LISTS = "notice:price_lists"
    LOSSES = "notice:losses"
    WAKE = "notice:wake"  # commit and send now
    LEAVING = "notice:leaving"  # the end of the pipe will be an exit, and not a kill


class WorkerReply(StrEnum):
    """What the worker says."""

    STARTED = "started"  # true once it holds its locks, so that readers will wait for it; false if it fails or retires
    COMMITTED = "committed"  # the last frame that is in the journal, and the frames that no new worker would need
    SHARED = "shared"  # a name and a value, which the agent keeps, may read, and hands to its next worker
    LOG = "log"  # a logger's name, a level and a message
    RECEIVED = "received"  # it has read the pipe to its end
    FINISHED = "finished"  # it has recorded all that it can; with the `exit_wait_seconds` setting


def frame(number: int, hook: str, at: int, arguments: Arguments, *, urgent: bool = False) -> bytes:
    try:
        body = marshal.dumps((str(hook), at, arguments))
    except ValueError:
        body = marshal.dumps((str(hook), at, _plain(arguments)))
    return HEADER.pack(len(body), number, urgent) + body


def _plain(value: Any, depth: int = 3) -> Any:
    """Converts only the parts that hold other objects than Python's own: arguments, request, messages, a message."""
    with suppress(ValueError):
        marshal.dumps(value)
        return value
    if depth and isinstance(value, dict):
        return {describe(key): _plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [_plain(item, depth - 1) for item in value]
    return to_plain(value)


def reply_line(kind: WorkerReply, value: object) -> bytes:
    return _REPLY_MARK + json.dumps([kind, value]).encode() + b"\n"


def read_reply(line: bytes) -> tuple[WorkerReply, Any] | None:
    """None for any other output, and for a reply that a kill cut short."""
    _, mark, text = line.partition(_REPLY_MARK)
    if not (mark and text.endswith(b"\n")):
        return None
    kind, value = json.loads(text)
    return WorkerReply(kind), value


class _Request(NamedTuple):
    """The parts of a request that the next one may repeat, and the number of its frame."""

    number: int
    parts: dict[str, Any]


class Requests:
    """The last request of each running turn. The agent has one to `shorten` with, and the worker one to `restore`."""

    def __init__(self) -> None:
        self._last: dict[str, _Request] = {}

    def shorten(self, number: int, hook: str, arguments: Arguments) -> None:
        """Take out of a request what the turn's last one had."""
        if (body := self._body(hook, arguments)) is None:
            return
        last = self._last.pop(arguments["turn_id"], _Request(0, {}))
        parts: dict[str, Any] = {}
        repeated: dict[str, int] = {}
        for name in _REPEATED:
            value, before = body.get(name), last.parts.get(name)
            if type(value) is list:
                before = before if type(before) is list else []
                count = common_prefix(before, value)
                body[name] = value[count:]
                # Hermes rewrites messages in place, as when it turns to a fallback provider.
                parts[name] = before[:count] + [dict(item) if type(item) is dict else item for item in body[name]]
            elif type(value) is str:
                count = len(value) if value == before else 0
                body[name], parts[name] = value[count:], value
            else:
                continue
            if count:
                repeated[name] = count
        arguments["_repeats"] = last.number, repeated
        self._keep(arguments["turn_id"], _Request(number, parts), _TURNS_COMPARED)

    def restore(self, number: int, hook: str, arguments: Arguments) -> bool:
        """Put it back. False if the request that it repeats never came."""
        if (body := self._body(hook, arguments)) is None or "_repeats" not in arguments:
            return True
        earlier, repeated = arguments.pop("_repeats")
        last = self._last.pop(arguments["turn_id"], _Request(0, {}))
        if repeated and last.number != earlier:
            return False
        for name, count in repeated.items():
            body[name] = last.parts[name][:count] + body[name]
        parts = {name: body[name] for name in _REPEATED if name in body}
        self._keep(arguments["turn_id"], _Request(number, parts), 2 * _TURNS_COMPARED)
        return True

    def forget(self, numbers: Container[int] | None = None) -> None:
        """The requests of those frames, or all. The next request of their turns is sent whole."""
        self._last = {turn: last for turn, last in self._last.items() if numbers and last.number not in numbers}

    def _body(self, hook: str, arguments: Arguments) -> Arguments | None:
        turn = arguments.get("turn_id")
        if not turn or type(turn) is not str:
            return None
        if hook == "on_session_end":
            self._last.pop(turn, None)
        body = arguments.get("request") if hook == MIDDLEWARE else arguments if hook == REQUEST_HOOK else None
        return body if isinstance(body, dict) else None

    def _keep(self, turn: str, request: _Request, most: int) -> None:
        self._last[turn] = request
        if len(self._last) > most:
            del self._last[next(iter(self._last))]
