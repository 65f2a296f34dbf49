"""Redacts each message of a session once, though every model call repeats the whole history.

While a turn runs, its last request is kept and the next is compared with it. Between turns only a fingerprint of each
message is kept, so an idle session holds no text and no image, and thousands of sessions can be remembered.
"""

from __future__ import annotations

import itertools
import marshal
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_observability._util.prefix import common_prefix
from hermes_observability.model.events import Request
from hermes_observability.model.messages import join_assistant, system_message, to_messages
from hermes_observability.model.request_messages import RequestMessages
from hermes_observability.model.spans import Message
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.values import Cleaned, Cleaner
from hermes_observability.worker.recording.open_spans import Agent

_SESSIONS_KEPT = 5000
_REQUESTS_KEPT = 16
_MAY_GO_ON = -1  # in `ends`: the next item may add to this one's message

_serials = itertools.count()


class _System(NamedTuple):
    """A system prompt that the format keeps apart from the messages."""

    prompt: object


@dataclass(slots=True)
class _History:
    """A session's last request. An item is what Hermes sent, and gives any number of messages."""

    fingerprints: array[int] = field(default_factory=lambda: array("q"))  # of each item
    ends: array[int] = field(default_factory=lambda: array("i"))  # for each item, where its messages end
    serials: array[int] = field(default_factory=lambda: array("q"))  # of each message
    first_cut: int | None = None
    known: int = 0  # how many secrets its conversation had when it was last masked
    # These are kept only while the agent's turn runs.
    agent: Agent | None = None
    items: list[object] = field(default_factory=list)
    last: list[Message] = field(default_factory=list)  # the messages that have been redacted in that time

    def shared_with(self, items: Sequence[object], seen: KnownSecrets) -> int:
        """How many of the leading items need no more work."""
        if self.items:
            count = common_prefix(self.items, items)
        else:
            count = 0
            for known, item in zip(self.fingerprints, items, strict=False):
                if known != _fingerprint(item):
                    break
                count += 1
        self.items = list(items[:count])  # the turn's next request repeats these very objects, which compare at once
        if fresh := seen.since(self.known):  # a secret may have stood there before anything said that it is one
            count = next((at for at in range(count) if _holds(self.items[at], fresh)), count)
        self.known = len(seen)
        while count and self.ends[count - 1] == _MAY_GO_ON:
            count -= 1
        return count

    def keep(self, items: int) -> None:
        messages = self.ends[items - 1] if items else 0
        del self.last[max(0, len(self.last) - (len(self.serials) - messages)) :]
        del self.fingerprints[items:], self.ends[items:], self.items[items:], self.serials[messages:]
        if self.first_cut is not None and self.first_cut >= messages:
            self.first_cut = None

    def rest(self) -> None:
        self.agent, self.items, self.last = None, [], []


class Histories:
    """Each session's last request, redacted. For one thread, and one set of masking rules."""

    def __init__(self, cleaner: Cleaner) -> None:
        self._cleaner = cleaner
        self._sessions: OrderedDict[str, _History] = OrderedDict()
        self._running: OrderedDict[str, _History] = OrderedDict()

    def messages(self, agent: Agent, session: str, request: Request, seen: KnownSecrets) -> Cleaned:
        """The request's messages, with the kinds of secret in those that are new."""
        self._running.pop(session, None)
        history = self._sessions.pop(session, None) or _History()  # and it stays out if this fails half-way
        items = [_System(request.system), *request.messages] if request.system else request.messages
        history.keep(history.shared_with(items, seen))
        masked = self._extend(history, items[len(history.ends) :], seen)
        if history.known < len(seen):
            history.keep(history.shared_with(items, seen))
            self._extend(history, items[len(history.ends) :], seen)
        history.agent = agent
        self._sessions[session] = self._running[session] = history
        absent, sent = len(history.serials) - len(history.last), list(history.items)
        messages = RequestMessages(history.serials[:], list(history.last), lambda: self._again(sent, absent, seen))
        if len(self._running) > _REQUESTS_KEPT:
            self._running.popitem(last=False)[1].rest()
        if len(self._sessions) > _SESSIONS_KEPT:
            self._sessions.popitem(last=False)
        return Cleaned(messages, masked, history.first_cut is not None)

    def release(self, *, running_too: bool = False) -> None:
        """Free the requests of the turns that have ended."""
        for session, history in list(self._running.items()):
            if running_too or history.agent is None or history.agent.closed:
                self._running.pop(session).rest()

    def _again(self, items: Sequence[object], count: int, seen: KnownSecrets) -> list[Message]:
        history = _History()
        self._extend(history, items, seen)
        return history.last[:count]

    def _extend(self, history: _History, items: Sequence[object], seen: KnownSecrets) -> list[str]:
        in_system: list[str] = []
        since_reply: list[str] = []
        for item in items:
            may_go_on = bool(history.ends) and history.ends[-1] == _MAY_GO_ON
            # Responses sends one reply as several items, of which only its text has a role.
            joins = may_go_on and (_is_fragment(item) or _is_fragment(history.items[-1]))
            for message in _converted(item):
                cleaned = self._cleaner.clean_message(message, seen)
                may_go_on = message["role"] == "assistant"
                if joins and may_go_on:
                    history.last[-1:] = join_assistant([history.last[-1], cleaned.value])
                else:
                    joins = False
                    history.last.append(cleaned.value)
                    history.serials.append(next(_serials))
                if cleaned.cut and history.first_cut is None:
                    history.first_cut = len(history.serials) - 1
                if may_go_on:
                    since_reply.clear()  # what came before was noted when it was new
                else:
                    (in_system if message["role"] == "system" else since_reply).extend(cleaned.masked)
            history.items.append(item)
            history.fingerprints.append(_fingerprint(item))
            history.ends.append(_MAY_GO_ON if may_go_on else len(history.serials))
        return in_system + since_reply


def _holds(item: object, secrets: list[str]) -> bool:
    text = repr(item)
    return any(secret in text for secret in secrets)


def _is_fragment(item: object) -> bool:
    return isinstance(item, dict) and "role" not in item


def _converted(item: object) -> list[Message]:
    if isinstance(item, _System):
        return [message] if (message := system_message(item.prompt)) else []
    return to_messages(item)


def _fingerprint(item: object) -> int:
    """Equal for equal items, within this process. Format 2 is the last that ignores which strings are shared."""
    plain: Any = tuple(item) if isinstance(item, _System) else item
    try:
        return hash(marshal.dumps(plain, 2))
    except ValueError:  # it holds an SDK's objects
        return hash(repr(_converted(item)))
