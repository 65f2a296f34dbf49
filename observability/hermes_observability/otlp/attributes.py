"""A span's attributes on the wire: its own, the GenAI conventions, and the OpenInference ones that Phoenix needs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from hermes_observability.model import attributes as attr
from hermes_observability.model.attributes import Attribute
from hermes_observability.model.spans import Attributes, AttributeValue, Json, Kind, Message, Span
from hermes_observability.otlp.jsontext import JsonCache, array, as_text, dumps

CATALOGUE: list[Attribute] = []


def _derived(name: str, description: str, type: str = "string") -> str:
    CATALOGUE.append(Attribute(name, type, "Added for OTLP", description))
    return name


def _content(name: str, description: str) -> str:
    CATALOGUE.append(Attribute(name, "string", "Content, added for OTLP with `capture: full`", description))
    return name


SPAN_KIND = _derived("hermes.span.kind", "`turn`, `subagent`, `model`, `tool`, `approval`, `retry_wait` or `score`.")
OUTCOME = _derived("hermes.outcome", "`ok`, `error`, `timeout`, `blocked`, `cancelled` or `incomplete`.")
OPERATION = _derived("gen_ai.operation.name", "`invoke_agent`, `chat` or `execute_tool`.")
CONVERSATION_ID = _derived("gen_ai.conversation.id", "The same as `session.id`.")
AGENT_NAME = _derived("gen_ai.agent.name", "On turns `hermes`, on subagents `subagent`.")
OPENINFERENCE_KIND = _derived("openinference.span.kind", "`AGENT`, `LLM`, `TOOL`, `GUARDRAIL`, `CHAIN` or `EVALUATOR`.")
REASONING_COUNT = _derived("llm.token_count.completion_details.reasoning", "Reasoning tokens, for Phoenix.", "int")
CACHE_WRITE_COUNT = _derived("llm.token_count.prompt_details.cache_write", "Cache writes, for Phoenix.", "int")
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
    Kind.RETRY_WAIT: {OPENINFERENCE_KIND: "CHAIN"},
    Kind.SCORE: {OPENINFERENCE_KIND: "EVALUATOR"},
}
_COPIES = {attr.REASONING_TOKENS: REASONING_COUNT, attr.CACHE_WRITE_TOKENS: CACHE_WRITE_COUNT}


@dataclass(frozen=True, slots=True)
class Mapped:
    """What differs between backends in an encoded span."""

    name: str
    attributes: Attributes


def error_description(span: Span) -> str:
    return span.content.get("error") or span.text(attr.ERROR_TYPE) or str(span.outcome or "")


class GenAiMapping:
    def __init__(self) -> None:
        self._message: JsonCache[Message] = JsonCache(_message)
        self._instruction: JsonCache[Message] = JsonCache(lambda message: _text(message.get("content") or ""))
        self._tools: JsonCache[Sequence[Json]] = JsonCache(lambda tools: [_tool(tool) for tool in tools], 300_000)

    def __call__(self, span: Span) -> Mapped:
        wire = {**span.attributes, **_BY_KIND[span.kind], SPAN_KIND: span.kind.value}
        if span.outcome:
            wire[OUTCOME] = span.outcome.value
        if session := span.session_id:
            wire[CONVERSATION_ID] = session
        if span.kind is Kind.MODEL:
            wire.update({copy: wire[name] for name, copy in _COPIES.items() if name in wire})
            self._add_request(span, wire)
            _add_reply(span, wire)
        elif span.kind is Kind.TOOL:
            _add_tool(span, wire)
        else:
            _add_value(wire, INPUT, INPUT_TYPE, span.content.get("input"))
            _add_value(wire, OUTPUT, OUTPUT_TYPE, span.content.get("output"))
        return Mapped(span.name, wire)

    def _add_request(self, span: Span, wire: dict[str, AttributeValue]) -> None:
        messages = span.content.get("messages") or ()
        first = next((index for index, message in enumerate(messages) if message["role"] != "system"), len(messages))
        if first:
            wire[SYSTEM_INSTRUCTIONS] = array(map(self._instruction, messages[:first]))
        if first < len(messages):
            wire[INPUT_MESSAGES] = array(map(self._message, messages[first:]))
            _add_value(wire, INPUT, INPUT_TYPE, messages[-1].get("content"))
        if tools := span.content.get("tools"):
            wire[TOOL_DEFINITIONS] = self._tools(tools)
        if parameters := span.content.get("parameters"):
            wire[PARAMETERS] = dumps(dict(parameters))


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


def _add_value(wire: dict[str, AttributeValue], name: str, type_name: str, value: Json) -> None:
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


def _tool(tool: Json) -> Json:
    function = tool.get("function") if isinstance(tool, dict) else None
    return {"type": "function", **function} if isinstance(function, dict) else tool
