"""Puts content on drafts: redacted, then cut. What cannot be redacted is dropped."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hermes_observability._util.gil_yield import pause
from hermes_observability._util.guard import report
from hermes_observability._util.prefix import common_prefix
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Request
from hermes_observability.model.messages import join_assistant, system_message, to_messages, tool_definitions
from hermes_observability.model.spans import Json, Message
from hermes_observability.privacy.values import Cleaned, Cleaner
from hermes_observability.recording.open_spans import Agent, OpenSpan

_HISTORIES_KEPT = 48


@dataclass(slots=True)
class _History:
    """An agent's last request, so that each message is redacted once."""

    raw: list[object] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # for each raw item, where its messages end
    messages: list[Message] = field(default_factory=list)
    first_cut: int | None = None
    fragments: bool = False  # whether one assistant message comes as several items


@dataclass(slots=True)
class _Toolset:
    raw: object = None
    names: frozenset[str] = frozenset()
    definitions: Sequence[Json] = ()


class ContentRecorder:
    def __init__(self, cleaner: Cleaner, *, keep_content: bool, losses: Counter[str]) -> None:
        self._cleaner, self._keep, self._losses = cleaner, keep_content, losses
        self._histories: OrderedDict[str, _History] = OrderedDict()
        self._toolsets: list[_Toolset] = []

    def label(self, text: str) -> str:
        return text and self._cleaner.label(text)

    def let_go(self) -> None:
        self._histories.clear()

    def put(self, agent: Agent, draft: OpenSpan, name: str, value: object, *, bare: bool = False) -> None:
        if bare:
            self._dropped(draft, "pressure")
        elif value is not None and value != "":
            self._put(agent, draft, name, lambda: self._cleaner.clean(value))

    def put_reply(self, agent: Agent, draft: OpenSpan, reply: Message | None, *, bare: bool = False) -> None:
        if bare:
            self._dropped(draft, "pressure")
        elif reply is not None:
            self._put(agent, draft, "reply", lambda: self._news(agent, self._cleaner.clean_message(reply)))

    def put_request(
        self, agent: Agent, draft: OpenSpan, request: Request, history: str, *, bare: bool
    ) -> frozenset[str]:
        """The names of the tools that it offers."""
        toolset = self._toolset(draft, request.tools)
        if toolset.definitions:
            draft.content["tools"] = toolset.definitions
        self.put(agent, draft, "parameters", request.parameters or None, bare=bare)
        if not bare and request.messages:
            self._put(agent, draft, "messages", lambda: self._news(agent, self._messages(history, request)))
        return toolset.names

    def _put(self, agent: Agent, draft: OpenSpan, name: str, clean: Callable[[], Cleaned]) -> None:
        if not self._keep:
            return
        try:
            cleaned = clean()
        except Exception:
            self._unreadable(draft)
            return
        draft.content[name] = cleaned.value
        if cleaned.cut:
            draft.extend(attr.CUT, [name])
        if cleaned.masked:
            draft.extend(attr.MASKED, [f"{kind}@{name}" for kind in cleaned.masked])
            agent.trace.masked.update(cleaned.masked)

    def _news(self, agent: Agent, cleaned: Cleaned) -> Cleaned:
        """Messages repeat prompts, arguments and results, whose own spans have noted what was masked in them."""
        return cleaned._replace(masked=[kind for kind in cleaned.masked if kind not in agent.trace.masked])

    def _messages(self, key: str, request: Request) -> Cleaned:
        history = self._histories.pop(key, None) or _History()  # and it stays out if this fails half-way
        items = [_System(request.system), *request.messages] if request.system else request.messages
        kept = common_prefix(history.raw, items)
        del history.raw[kept:], history.ends[kept:], history.messages[history.ends[-1] if kept else 0 :]
        if history.first_cut is not None and history.first_cut >= len(history.messages):
            history.first_cut = None
        in_system: list[str] = []
        since_reply: list[str] = []
        for item in items[kept:]:
            item = dict(item) if isinstance(item, dict) else item  # Hermes changes messages in place
            for message in _converted(item):
                masked = self._append(history, message)
                if message["role"] == "assistant":
                    since_reply.clear()  # what came before was noted when it was new
                else:
                    (in_system if message["role"] == "system" else since_reply).extend(masked)
            history.raw.append(item)
            history.ends.append(len(history.messages))
            history.fragments |= isinstance(item, dict) and "role" not in item
            pause()
        self._histories[key] = history
        if len(self._histories) > _HISTORIES_KEPT:
            self._histories.popitem(last=False)
        messages = join_assistant(history.messages) if history.fragments else list(history.messages)
        return Cleaned(messages, in_system + since_reply, history.first_cut is not None)

    def _append(self, history: _History, message: Message) -> list[str]:
        cleaned = self._cleaner.clean_message(message)
        if cleaned.cut and history.first_cut is None:
            history.first_cut = len(history.messages)
        history.messages.append(cleaned.value)
        return cleaned.masked

    def _toolset(self, draft: OpenSpan, raw: object) -> _Toolset:
        if not raw:
            return _Toolset()
        try:
            toolset = next((known for known in self._toolsets if known.raw == raw), None)
            if toolset is None:
                definitions = tool_definitions(raw)
                names = frozenset(str(tool.get("function", {}).get("name")) for tool in definitions)
                cleaned = [self._cleaner.clean(tool).value for tool in definitions] if self._keep else []
                toolset = _Toolset(list(raw) if isinstance(raw, list) else raw, names, cleaned)
                self._toolsets = [toolset, *self._toolsets[:7]]
        except Exception:
            self._unreadable(draft)
            return _Toolset()
        return toolset

    def _unreadable(self, draft: OpenSpan) -> None:
        report("redacting content")
        self._losses["content_unreadable"] += 1
        self._dropped(draft, "unreadable")

    def _dropped(self, draft: OpenSpan, reason: str) -> None:
        if self._keep:
            draft.attributes[attr.DROPPED] = reason


@dataclass(frozen=True, slots=True)
class _System:
    """A system prompt that the format keeps apart from the messages."""

    prompt: object


def _converted(item: object) -> list[Message]:
    if isinstance(item, _System):
        return [message] if (message := system_message(item.prompt)) else []
    return to_messages(item)
