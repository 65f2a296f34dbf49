"""Replies in Anthropic's Messages format."""

import json
from collections.abc import Iterator

from hermes_observability.demo.script import Exchange, Json, Usage, pieces

STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


def whole(exchange: Exchange) -> Json:
    reply = exchange.reply
    return {
        "id": f"msg_{exchange.number}",
        "type": "message",
        "role": "assistant",
        "model": exchange.model,
        "content": list(_blocks(exchange)),
        "stop_reason": STOP_REASONS[reply.finish_reason or ("tool_calls" if reply.tools else "stop")],
        "stop_sequence": None,
        "usage": _usage(reply.usage or Usage(0, 0, 0, 0)),  # the format requires it
    }


def stream(exchange: Exchange) -> Iterator[str]:
    for event in _events(whole(exchange)):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _blocks(exchange: Exchange) -> Iterator[Json]:
    reply = exchange.reply
    if reply.reasoning:
        yield {"type": "thinking", "thinking": reply.reasoning, "signature": f"signature-{exchange.number}"}
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for index, (name, arguments) in enumerate(reply.tools):
        yield {"type": "tool_use", "id": f"toolu_{exchange.number}_{index}", "name": name, "input": dict(arguments)}


def _events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        emptied, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **emptied}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        return {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]


def _usage(usage: Usage) -> Json:
    """Here the input leaves the cache out, and reasoning has no count of its own."""
    return {
        "input_tokens": usage.prompt - usage.cached - usage.cache_write,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.completion,
        **usage.billed(),
    }
