"""A span's attributes on the wire: its own, the GenAI conventions, and the OpenInference ones that Phoenix needs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from hermes_observability.model import attributes as attr
from hermes_observability.model.attributes import Attribute
from hermes_observability.model.spans import Attributes, AttributeValue, Json, Kind, Message, Span, Usage
from hermes_observability.otlp.jsontext import JsonCache, as_text, dumps

CATALOGUE: list[Attribute] = []


def _derived(name: str, description: str, type: str = "string") -> str:
    CATALOGUE.append(Attribute(name, type, "Added for OTLP", description))
    return name


def _content(name: str, description: str) -> str:
    CATALOGUE.append(Attribute(name, "string", "Content, added for OTLP with `capture: full`", description))
    return name


SPAN_KIND = _derived("hermes.span.kind", f"One of {', '.join(f'`{kind}`' for kind in Kind)}.")
OUTCOME = _derived("hermes.outcome", "`ok`, `error`, `timeout`, `blocked`, `cancelled` or `incomplete`.")
OPERATION = _derived("gen_ai.operation.name", "`invoke_agent`, `chat` or `execute_tool`.")
CONVERSATION_ID = _derived("gen_ai.conversation.id", "The same as `session.id`.")
AGENT_NAME = _derived("gen_ai.agent.name", "On turns `hermes`, on subagents `subagent`.")
OPENINFERENCE_KIND = _derived("openinference.span.kind", "`AGENT`, `LLM`, `TOOL`, `GUARDRAIL`, `CHAIN` or `EVALUATOR`.")
REASONING_COUNT = _derived("llm.token_count.completion_details.reasoning", "Reasoning tokens, for Phoenix.", "int")
CACHE_WRITE_COUNT = _derived("llm.token_count.prompt_details.cache_write", "Cache writes, for Phoenix.", "int")
CACHE_WRITE = _derived("gen_ai.usage.cache_write.input_tokens", "The newer name of `cache_creation`.", "int")
LANGFUSE_USAGE = _derived(
    "langfuse.observation.usage_details", "Beside cache writes: the usage again, or Langfuse would count them twice."
)
COST = _derived("llm.cost.total", "The same as `hermes.cost.total_usd`, under OpenInference's name.", "double")
HERMES_PROVIDER = _derived("hermes.provider", "Hermes's name for the provider, where the conventions have another.")
SCORE_TIME = _derived("hermes.score.time_ms", "When a score was given. Its span stands at its turn's start.", "int")
SYSTEM_INSTRUCTIONS = _content("gen_ai.system_instructions", "A model call's system prompt, as JSON parts.")
INPUT_MESSAGES = _content("gen_ai.input.messages", "The rest of its request's messages, as JSON.")
OUTPUT_MESSAGES = _content("gen_ai.output.messages", "Its reply, as JSON.")
TOOL_DEFINITIONS = _content("gen_ai.tool.definitions", "The tools that it was offered, as JSON.")
PARAMETERS = _content("llm.invocation_parameters", "The rest of its request, as JSON.")
TOOL_ARGUMENTS = _content("gen_ai.tool.call.arguments", "A tool's arguments.")
TOOL_RESULT = _content("gen_ai.tool.call.result", "A tool's result.")
INPUT = _content("input.value", "The prompt, goal, arguments, command or comment; on a model call, the last message.")
INPUT_TYPE = _content("input.mime_type", "`text/plain` or `application/json`.")
OUTPUT = _content("output.value", "The answer of an agent, or the reply of a model.")
OUTPUT_TYPE = _content("output.mime_type", "`text/plain` or `application/json`.")

_BY_KIND: dict[Kind, Attributes] = {
    Kind.TURN: {OPENINFERENCE_KIND: "AGENT", OPERATION: "invoke_agent", AGENT_NAME: "hermes"},
    Kind.SUBAGENT: {OPENINFERENCE_KIND: "AGENT", OPERATION: "invoke_agent", AGENT_NAME: "subagent"},
    Kind.MODEL: {OPENINFERENCE_KIND: "LLM", OPERATION: "chat"},
    Kind.TOOL: {OPENINFERENCE_KIND: "TOOL", OPERATION: "execute_tool"},
    Kind.APPROVAL: {OPENINFERENCE_KIND: "GUARDRAIL"},
    Kind.SCORE: {OPENINFERENCE_KIND: "EVALUATOR"},
}
_COPIES = {
    REASONING_COUNT: attr.REASONING_TOKENS,
    CACHE_WRITE_COUNT: attr.CACHE_WRITE_TOKENS,
    CACHE_WRITE: attr.CACHE_WRITE_TOKENS,
    COST: attr.COST,
}
#: Hermes's names for providers that the GenAI conventions know by another.
_PROVIDERS = {
    "azure-foundry": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-api": "openai",
    "openai-codex": "openai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
    "xai-oauth": "x_ai",
}


@dataclass(frozen=True, slots=True)
class Mapped:
    """What differs between backends in an encoded span."""

    name: str
    attributes: Attributes
    at_ns: int | None = None  # the time of a span with no length, in place of its own

    def times(self, span: Span) -> tuple[int, int]:
        return (self.at_ns, self.at_ns) if self.at_ns else (span.start_ns, span.end_ns or span.start_ns)


def usage_buckets(usage: Usage) -> dict[str, int]:
    """Under Langfuse's names, with no token in two of them."""
    cached = {"input_cached_tokens": usage.cache_read, "input_cache_creation": usage.cache_write}
    main = {"input": max(usage.input, 0), "output": usage.output, "total": usage.total}
    return main | {name: count for name, count in cached.items() if count}


def error_description(span: Span) -> str:
    return span.content.get("error") or span.text(attr.ERROR_TYPE) or str(span.outcome or "")


def instruction_count(messages: Sequence[Message]) -> int:
    """How many messages at the start of a request are its system prompt."""
    return next((index for index, message in enumerate(messages) if message["role"] != "system"), len(messages))


def span_kind(span: Span) -> str:
    """The name of OpenTelemetry's kind of span."""
    return "CLIENT" if span.kind is Kind.MODEL else (span.text(attr.CUSTOM_KIND) or "internal").upper()


class GenAiMapping:
    """The mapping of spans to names and attributes for any OpenTelemetry backend."""

    def __init__(self) -> None:
        self._message: JsonCache[Message] = JsonCache(_message)
        self._instruction: JsonCache[Message] = JsonCache(lambda message: _text(message.get("content") or ""))
        self._tools: JsonCache[Sequence[Json]] = JsonCache(lambda tools: [_tool(tool) for tool in tools], 300_000)

    def __call__(self, span: Span) -> Mapped:
        wire = {**span.attributes, **_BY_KIND.get(span.kind, {OPENINFERENCE_KIND: "CHAIN"}), SPAN_KIND: span.kind.value}
        if span.outcome:
            wire[OUTCOME] = span.outcome.value
        if session := span.session_id:
            wire[CONVERSATION_ID] = session
        if span.kind is Kind.MODEL:
            _add_aliases(span, wire)
            self._add_request(span, wire)
            _add_reply(span, wire)
        elif span.kind is Kind.TOOL:
            _add_tool(span, wire)
        else:
            _add_value(wire, INPUT, INPUT_TYPE, span.content.get("input"))
            _add_value(wire, OUTPUT, OUTPUT_TYPE, span.content.get("output"))
        if turn_start := span.count(attr.SCORE_TURN_START):
            # Backends measure a trace from its first span to its last, and a score can come days later.
            return Mapped(span.name, wire | {SCORE_TIME: span.start_ns // 10**6}, turn_start * 10**6)
        return Mapped(span.name, wire)

    def _add_request(self, span: Span, wire: dict[str, AttributeValue]) -> None:
        messages = span.content.get("messages") or ()
        first = instruction_count(messages)
        if first:
            wire[SYSTEM_INSTRUCTIONS] = self._instruction.array(messages[:first])
        if first < len(messages):
            wire[INPUT_MESSAGES] = self._message.array(messages[first:])
            _add_value(wire, INPUT, INPUT_TYPE, messages[-1].get("content"))
        if tools := span.content.get("tools"):
            wire[TOOL_DEFINITIONS] = self._tools(tools)
        if parameters := span.content.get("parameters"):
            wire[PARAMETERS] = dumps(dict(parameters))


def _add_aliases(span: Span, wire: dict[str, AttributeValue]) -> None:
    wire.update({copy: wire[name] for copy, name in _COPIES.items() if name in wire})
    if (usage := span.usage) and usage.cache_write:
        wire[LANGFUSE_USAGE] = dumps(usage_buckets(usage))
    if (provider := span.text(attr.PROVIDER)) in _PROVIDERS:
        wire[attr.PROVIDER], wire[HERMES_PROVIDER] = _PROVIDERS[provider], provider


def _add_reply(span: Span, wire: dict[str, AttributeValue]) -> None:
    if reply := span.content.get("reply"):
        reasons = span.texts(attr.FINISH_REASONS)
        wire[OUTPUT_MESSAGES] = dumps([_message(reply) | ({"finish_reason": reasons[0]} if reasons else {})])
        _add_value(wire, OUTPUT, OUTPUT_TYPE, reply.get("content") or reply.get("tool_calls"))


def _add_tool(span: Span, wire: dict[str, AttributeValue]) -> None:
    """Phoenix derives `output.value` from the result, but not `input.value` from the arguments."""
    _add_value(wire, INPUT, INPUT_TYPE, span.content.get("input"))
    if INPUT in wire:
        wire[TOOL_ARGUMENTS] = wire[INPUT]
    if (result := span.content.get("output")) is not None:
        wire[TOOL_RESULT] = as_text(result)


def _add_value(wire: dict[str, AttributeValue], name: str, type_name: str, value: object) -> None:
    if value is not None:
        wire[name] = as_text(value)
        wire[type_name] = "text/plain" if isinstance(value, str) else "application/json"


def _message(message: Message) -> dict[str, Json]:
    content = message.get("content")
    if message["role"] == "tool":
        response = {"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content}
        return {"role": "tool", "parts": [response]}
    parts: list[Json] = []
    if reasoning := message.get("reasoning"):
        parts.append({"type": "reasoning", "content": reasoning})
    if content:
        parts.append(_text(content))
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], _arguments(call["function"]["arguments"])
        parts.append({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _text(content: str) -> Json:
    return {"type": "text", "content": content}


def _arguments(text: str) -> Json:
    """An object where the model wrote one that can be sent, else the text as it is."""
    try:
        value = json.loads(text)
        dumps(value).encode()  # the text may spell NaN or half an emoji
    except (ValueError, RecursionError):
        return text
    return value


def _tool(tool: object) -> Json:
    function = tool.get("function") if isinstance(tool, dict) else None
    return {"type": "function", **function} if isinstance(function, dict) else tool
