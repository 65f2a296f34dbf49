"""Replies in OpenAI's Chat Completions format."""

import json
from collections.abc import Iterator

from hermes_observability.demo.script import Exchange, Json, Reply, Usage, pieces


def whole(exchange: Exchange) -> Json:
    reply = exchange.reply
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tools:
        message["tool_calls"] = _tool_calls(exchange)
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _envelope(exchange, "chat.completion", choices=[choice], usage=reply.usage and _usage(reply.usage))


def stream(exchange: Exchange) -> Iterator[str]:
    for chunk in _chunks(exchange):
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _chunks(exchange: Exchange) -> Iterator[Json]:
    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _envelope(exchange, "chat.completion.chunk", choices=[choice])

    reply = exchange.reply
    yield chunk({"role": "assistant"})
    if reply.reasoning:
        yield chunk({"reasoning_content": reply.reasoning})
    for piece in pieces(reply.text):
        yield chunk({"content": piece})
    for index, tool_call in enumerate(_tool_calls(exchange)):
        yield chunk({"tool_calls": [{"index": index, **tool_call}]})
    yield chunk({}, _finish_reason(reply))
    if reply.usage:
        yield _envelope(exchange, "chat.completion.chunk", choices=[], usage=_usage(reply.usage))


def _tool_calls(exchange: Exchange) -> list[Json]:
    return [
        {
            "id": f"call_{exchange.number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(exchange.reply.tools)
    ]


def _envelope(exchange: Exchange, kind: str, **fields: object) -> Json:
    created = int(exchange.time)
    return {"id": f"chatcmpl-{exchange.number}", "object": kind, "created": created, "model": exchange.model, **fields}


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.tools else "stop")


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        **usage.billed(),
    }
