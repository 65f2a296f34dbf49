"""Puts content on open spans: redacted, then cut. What cannot be redacted is dropped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hermes_observability._util.guard import guarded, report
from hermes_observability._util.jsonable import field
from hermes_observability.hermes.conversation_secrets import ConversationSecrets
from hermes_observability.hermes.system_prompt import prompt_version, text_digest, tools_digest
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Request
from hermes_observability.model.messages import text_of, tool_definitions
from hermes_observability.model.spans import Json, Kind, Message
from hermes_observability.model.tokens import estimate, estimate_definition
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.values import Cleaned, Cleaner
from hermes_observability.worker.recording.histories import Histories
from hermes_observability.worker.recording.open_spans import Agent, OpenSpan


@dataclass(slots=True)
class _Toolset:
    """A request's tool definitions, with what has been worked out from them."""

    raw: object = None
    names: frozenset[str] = frozenset()
    definitions: Sequence[Json] = ()
    tokens: float = 0
    digest: str = ""


class _SystemPrompt(NamedTuple):
    """A system prompt with what has been worked out from it."""

    text: str = ""
    tokens: float = 0
    digest: str = ""


class ContentRecorder:
    """A redactor of prompts, requests, replies and results for one set of settings. It counts what it leaves out."""

    def __init__(
        self, cleaner: Cleaner, secrets: ConversationSecrets, *, keep_content: bool, losses: Counter[str]
    ) -> None:
        self._cleaner, self._keep, self._losses = cleaner, keep_content, losses
        self._secrets = secrets
        self._histories = Histories(cleaner)
        self._toolsets: list[_Toolset] = []
        self._system = _SystemPrompt()  # the last one

    def label(self, text: str) -> str:
        return text and self._cleaner.label(text)

    def chosen_label(self, agent: Agent, text: str) -> str:
        """A label that the model chose, such as the name of a tool or a skill."""
        return self._cleaner.name(text, self._seen(agent))

    def name(self, agent: Agent, text: str) -> str:
        """A name that is content, such as a query that names its span. Empty where content is not kept."""
        return self.label(self._cleaner.clean(text, self._seen(agent)).value) if self._keep else ""

    def let_go(self) -> None:
        self._histories.release(running_too=True)

    def release_ended(self) -> None:
        """Free the text and the images of the turns that have ended."""
        self._histories.release()

    def put(self, agent: Agent, span: OpenSpan, name: str, value: object, *, bare: bool = False) -> None:
        if bare:
            self._dropped(span, "pressure")
        elif value is not None and value != "":
            self._put(agent, span, name, partial(self._cleaner.clean, value))

    def put_reply(self, agent: Agent, span: OpenSpan, reply: Message | None, *, bare: bool = False) -> None:
        if bare:
            self._dropped(span, "pressure")
        elif reply is not None:
            self._put(agent, span, "reply", lambda seen: self._news(agent, self._cleaner.clean_message(reply, seen)))

    def put_request(
        self, agent: Agent, span: OpenSpan, request: Request, history: str, *, bare: bool
    ) -> frozenset[str]:
        """The names of the tools that it offers."""
        toolset = self._toolset(span, request.tools)
        if toolset.definitions:
            span.content["tools"] = toolset.definitions
        if attr.SIDE_TASK not in span.attributes:
            system = self._system_prompt(request)
            span.note(attr.FIXED_TOKENS, round(toolset.tokens + system.tokens) or None)
            if system.text and agent.span.kind is Kind.TURN:  # a subagent's prompt holds its goal
                span.note(attr.PROMPT_VERSION, prompt_version(system.digest, toolset.digest))
        self.put(agent, span, "parameters", request.parameters or None, bare=bare)
        if not bare and request.messages:
            messages = partial(self._histories.messages, agent, history)
            self._put(agent, span, "messages", lambda seen: self._news(agent, messages(request, seen)))
        return toolset.names

    def _put(self, agent: Agent, span: OpenSpan, name: str, clean: Callable[[KnownSecrets], Cleaned]) -> None:
        if not self._keep:
            with guarded("finding secrets"):  # one may come again as the name of a tool or a skill
                clean(self._seen(agent))
            return
        try:
            cleaned = clean(self._seen(agent))
        except Exception:
            self._unreadable(span)
            return
        span.content[name] = cleaned.value
        if cleaned.cut:
            span.extend(attr.CUT, [name])
        if cleaned.masked:
            span.extend(attr.MASKED, [f"{kind}@{name}" for kind in cleaned.masked])
            agent.trace.masked.update(cleaned.masked)

    def _seen(self, agent: Agent) -> KnownSecrets:
        return self._secrets.of(str(agent.trace.shared.get(attr.SESSION_ID) or agent.trace.root_id), self._cleaner)

    def _news(self, agent: Agent, cleaned: Cleaned) -> Cleaned:
        """Messages repeat prompts, arguments and results, whose own spans have noted what was masked in them."""
        return cleaned._replace(masked=[kind for kind in cleaned.masked if kind not in agent.trace.masked])

    def _system_prompt(self, request: Request) -> _SystemPrompt:
        system = request.system
        if not system and request.messages and field(request.messages[0], "role") in ("system", "developer"):
            system = field(request.messages[0], "content")
        if (text := text_of(system)) != self._system.text:
            self._system = _SystemPrompt(text, estimate(text), text_digest(text))
        return self._system

    def _toolset(self, span: OpenSpan, raw: object) -> _Toolset:
        if not raw:
            return _Toolset()
        try:
            toolset = next((known for known in self._toolsets if known.raw == raw), None)
            if toolset is None:
                definitions = tool_definitions(raw)
                names = frozenset(str(tool.get("function", {}).get("name")) for tool in definitions)
                cleaned = [self._cleaner.clean(tool).value for tool in definitions] if self._keep else []
                tokens = sum(map(estimate_definition, definitions))
                toolset = _Toolset(None, names, cleaned, tokens, tools_digest(definitions))
                self._toolsets = [toolset, *self._toolsets[:7]]
            # The turn's next calls repeat these very objects, which compare at once.
            toolset.raw = list(raw) if isinstance(raw, list) else raw
        except Exception:
            self._unreadable(span)
            return _Toolset()
        return toolset

    def _unreadable(self, span: OpenSpan) -> None:
        report("redacting content")
        self._losses["content_unreadable"] += 1
        self._dropped(span, "unreadable")

    def _dropped(self, span: OpenSpan, reason: str) -> None:
        if self._keep:
            span.attributes[attr.DROPPED] = reason
