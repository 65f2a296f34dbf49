"""The providers' wire formats, in the one `Message` shape. Nothing here is redacted yet, and nothing raises."""

from collections.abc import Mapping, Sequence

from hermes_observability._util.json_text import dump
from hermes_observability._util.jsonable import describe, field, to_plain
from hermes_observability.model.media import placeholder_of
from hermes_observability.model.spans import Json, Message, ToolCall

#: The finish reasons, in any provider's words, of a reply that reached its limit of tokens.
CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "incomplete"})

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_ROLES = {"developer": "system", "function": "tool", "model": "assistant"}
_MAX_DEPTH = 8


def to_messages(item: object) -> list[Message]:
    """One item of a request's list, in Chat Completions, Anthropic Messages, Responses or Bedrock Converse shape."""
    if item is None:
        return []
    role = _text(item, "role")
    if not role:
        return _from_parts("user" if isinstance(item, str) or not _text(item, "type") else "assistant", [item])
    content = field(item, "content")
    messages = _from_parts(_ROLES.get(role, role), content if isinstance(content, list | tuple) else [content])
    message = messages[-1]
    if calls := [_call(call) for call in _items(item, "tool_calls")]:
        message["tool_calls"] = calls
    if reasoning := _reasoning(item):
        message["reasoning"] = reasoning
    if call_id := _text(item, "tool_call_id"):
        message["tool_call_id"] = call_id
    if name := _text(item, "name"):
        message["name"] = name
    if not message["content"] and (refusal := _text(item, "refusal")):
        message["content"] = refusal
    return messages


def join_assistant(messages: Sequence[Message]) -> list[Message]:
    """Responses sends the reasoning, the text and each tool call of one reply as items of their own."""
    joined: list[Message] = []
    for message in messages:
        if message["role"] == "assistant" and joined and joined[-1]["role"] == "assistant":
            joined[-1] = _merged(joined[-1], message)
        else:
            joined.append(message)
    return joined


def text_of(content: object) -> str:
    """Content as plain text. Media become their type and size."""
    return _flatten(content, _MAX_DEPTH)


def system_message(system: object) -> Message | None:
    text = text_of(system)
    return {"role": "system", "content": text} if text else None


def tool_definitions(tools: object) -> list[Json]:
    listed = tools if isinstance(tools, list | tuple) else _items(tools, "tools")
    definitions = []
    for tool in listed:
        spec = field(tool, "function") or field(tool, "toolSpec") or tool
        # A provider's own tools, such as web search, have only a type.
        if not (name := _text(spec, "name", "type")):
            continue
        schema = field(spec, "parameters") or field(spec, "input_schema") or field(field(spec, "inputSchema"), "json")
        function = {"name": name, "description": _text(spec, "description"), "parameters": schema or {}}
        definitions.append({"type": "function", "function": function})
    return definitions


def reply_of(response: object) -> Message | None:
    """The assistant's message in a provider's raw response, or in Hermes's `NormalizedResponse`."""
    if choices := _items(response, "choices"):
        response = field(choices[0], "message")
    elif converse := field(field(response, "output"), "message"):
        response = converse
    if output := _items(response, "output"):
        fragments = [message for item in output for message in to_messages(item)]
    else:
        parts = {name: field(response, name) for name in ("content", "tool_calls", "refusal")}
        if parts["content"] is None:
            parts["content"] = _text(response, "output_text") or None
        reasoning = _reasoning(response) or _reasoning(field(response, "provider_data"))
        if not reasoning and all(part is None for part in parts.values()):
            return None
        fragments = to_messages({"role": "assistant", "reasoning": reasoning, **parts})
    replies = join_assistant([message for message in fragments if message["role"] == "assistant"])
    return replies[0] if replies else None


def _from_parts(role: str, parts: Sequence[object]) -> list[Message]:
    """Tool results first, as messages of their own, then the rest as one."""
    results: list[Message] = []
    texts, thoughts, calls = [], [], []
    for part in parts:
        kind = _text(part, "type")
        if kind in _RESULTS or field(part, "toolResult"):
            results.append(_result(field(part, "toolResult") or part))
        elif kind in _CALLS or field(part, "toolUse"):
            calls.append(_call(field(part, "toolUse") or part))
        elif kind in _THOUGHTS or field(part, "reasoningContent"):
            thoughts.append(_thought(field(part, "reasoningContent") or part))
        elif part is not None:
            texts.append(text_of(part))
    message: Message = {"role": role, "content": _lines(texts) if texts else None}
    if reasoning := _lines(thoughts):
        message["reasoning"] = reasoning
    if calls:
        message["tool_calls"] = calls
    return results if results and not (message["content"] or reasoning or calls) else [*results, message]


def _result(part: object) -> Message:
    content = field(part, "content")
    return {
        "role": "tool",
        "content": text_of(field(part, "output") if content is None else content),
        "tool_call_id": _text(part, "tool_use_id", "call_id", "toolUseId"),
    }


def _call(call: object) -> ToolCall:
    function = field(call, "function") or call
    arguments = field(function, "arguments")
    if arguments is None:
        arguments = field(function, "input")
    if not isinstance(arguments, str):
        arguments = _json({} if arguments is None else arguments)
    return {
        "id": _text(call, "call_id", "id", "toolUseId"),
        "type": "function",
        "function": {"name": _text(function, "name"), "arguments": arguments},
    }


def _thought(part: object) -> str:
    """The readable side of a reasoning block: never its signature or encrypted content."""
    pieces = [part, field(part, "reasoningText"), *(_items(part, "content") or _items(part, "summary"))]
    return _lines([_text(piece, "thinking", "text", "summary") for piece in pieces])


def _reasoning(item: object) -> str:
    return _text(item, "reasoning", "reasoning_content") or _lines(
        [_thought(detail) for detail in _items(item, "reasoning_details")]
    )


def _merged(first: Message, second: Message) -> Message:
    merged = first.copy()
    merged["content"] = _lines([first["content"] or "", second["content"] or ""]) or None
    if reasoning := _lines([first.get("reasoning", ""), second.get("reasoning", "")]):
        merged["reasoning"] = reasoning
    if calls := [*first.get("tool_calls", ()), *second.get("tool_calls", ())]:
        merged["tool_calls"] = calls
    return merged


def _flatten(content: object, depth: int) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if depth == 0:
        return "[nested too deeply]"
    if isinstance(content, list | tuple):
        return _lines([_flatten(part, depth - 1) for part in content])
    if media := placeholder_of(content):
        return media
    kind = _text(content, "type")
    is_part = kind or not isinstance(content, Mapping) or len(content) == 1
    for name in ("text", "refusal") if is_part else ():
        if isinstance(text := field(content, name), str):
            return text
    if field(content, "_multimodal"):
        return _flatten(field(content, "content"), depth - 1)
    if field(content, "cachePoint") or kind in _THOUGHTS:
        return ""
    if kind.endswith(("_call", "_tool_result", "compaction")):
        return f"[{kind}]"  # work done at the provider, whose results come encrypted or as media
    return _json(content) if isinstance(content, Mapping) else describe(content)


def _json(value: object) -> str:
    return dump(to_plain(value))


def _lines(texts: Sequence[str]) -> str:
    return "\n".join(filter(None, texts))


def _text(source: object, *names: str) -> str:
    for name in names:
        value = field(source, name)
        if isinstance(value, str) and value:
            return value
    return ""


def _items(source: object, name: str) -> Sequence[object]:
    value = field(source, name)
    return value if isinstance(value, list | tuple) else ()
