"""Replies in OpenAI's Responses format."""

import json
from collections.abc import Iterator

from hermes_observability.demo.script import Exchange, Json, Usage, pieces


def whole(exchange: Exchange) -> Json:
    reply = exchange.reply
    cut = reply.finish_reason == "length"
    return {
        "id": f"resp_{exchange.number}",
        "object": "response",
        "created_at": int(exchange.time),
        "model": exchange.model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": list(_items(exchange)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": reply.usage and _usage(reply.usage),
    }


def stream(exchange: Exchange) -> Iterator[str]:
    for number, event in enumerate(_events(whole(exchange))):
        yield f"event: {event['type']}\ndata: {json.dumps({**event, 'sequence_number': number})}\n\n"


def _items(exchange: Exchange) -> Iterator[Json]:
    reply, number = exchange.reply, exchange.number
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": f"sealed-{number}"}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}
    for index, (name, arguments) in enumerate(reply.tools):
        ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        yield {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments), "status": "completed"}


def _events(response: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        emptied, steps = _split(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **emptied}}
        for step in steps:
            yield {"output_index": index, "item_id": item["id"], **step}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _split(item: Json) -> tuple[Json, list[Json]]:
    """The fields that an item starts without, and the events that fill them."""
    if item["type"] == "function_call":
        return {"arguments": ""}, [{"type": "response.function_call_arguments.delta", "delta": item["arguments"]}]
    if item["type"] == "reasoning":
        text = item["summary"][0]["text"]
        return {"summary": []}, [{"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": text}]
    part = item["content"][0]
    opening = {"type": "response.content_part.added", "content_index": 0, "part": {**part, "text": ""}}
    delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    return {"content": []}, [opening, *({**delta, "delta": piece} for piece in pieces(part["text"]))]


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_creation_tokens": usage.cache_write},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.completion,
        **usage.billed(),
    }
