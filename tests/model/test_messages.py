import json

import pytest
from agent.anthropic_adapter import convert_messages_to_anthropic, convert_tools_to_anthropic
from agent.bedrock_adapter import convert_messages_to_converse, convert_tools_to_converse
from agent.codex_responses_adapter import _chat_messages_to_responses_input, _responses_tools
from agent.transports.types import NormalizedResponse, ToolCall
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from hermes_observability.model.messages import (
    join_assistant,
    reply_of,
    system_message,
    text_of,
    to_messages,
    tool_definitions,
)
from support.recordings import load

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": SCHEMA}}]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 100}}


def call(name):
    return {"id": name, "type": "function", "function": {"name": "read", "arguments": '{"path": "日本"}'}}


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Look"}, PICTURE]},
    {"role": "assistant", "content": "Reading.", "tool_calls": [call("call_1"), call("call_2")]},
    {"role": "tool", "content": "one", "tool_call_id": "call_1"},
    {"role": "tool", "content": "two", "tool_call_id": "call_2"},
    {"role": "assistant", "content": "Done."},
]
REPLY = {"role": "assistant", "content": "Reading.", "reasoning": "Hm.", "tool_calls": [call("call_1")]}


@pytest.mark.parametrize(
    ("messages", "tools"),
    [
        (lambda chat: (chat[0]["content"], chat[1:]), list),
        (convert_messages_to_anthropic, convert_tools_to_anthropic),
        (convert_messages_to_converse, convert_tools_to_converse),
        (lambda chat: (chat[0]["content"], _chat_messages_to_responses_input(chat[1:])), _responses_tools),
    ],
    ids=["chat", "anthropic", "bedrock", "responses"],
)
def test_what_hermes_sends_in_each_format_reads_back_the_same(messages, tools):
    system, items = messages(CHAT)
    read = [system_message(system), *join_assistant([message for item in items for message in to_messages(item)])]
    # Converse must end with the user, so Hermes adds an empty message.
    assert read[: len(CHAT)] == [CHAT[0], {"role": "user", "content": "Look\n[image/png, 300 bytes]"}, *CHAT[2:]]
    assert tool_definitions(tools(TOOLS)) == TOOLS


@pytest.mark.parametrize(
    "response",
    [
        ChatCompletion.construct(
            choices=[{"message": {"content": "Reading.", "reasoning_content": "Hm.", "tool_calls": [call("call_1")]}}]
        ),
        {
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "opaque"},
                {"type": "redacted_thinking", "data": "opaque"},
                {"type": "text", "text": "Reading.", "cache_control": {"type": "ephemeral"}},
                {"type": "tool_use", "id": "call_1", "name": "read", "input": {"path": "日本"}},
            ]
        },
        Response.construct(
            output=[
                {"type": "reasoning", "encrypted_content": "x", "summary": [{"type": "summary_text", "text": "Hm."}]},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Reading."}]},
                {"type": "function_call", "id": "fc_1", "call_id": "call_1", **call("")["function"]},
            ]
        ),
        NormalizedResponse(
            "Reading.", [ToolCall("call_1", **call("")["function"])], "stop", provider_data={"reasoning_content": "Hm."}
        ),
    ],
    ids=["chat", "anthropic", "responses", "normalized"],
)
def test_a_reply_has_its_text_reasoning_and_calls(response):
    assert reply_of(response) == REPLY


@pytest.mark.parametrize("name", ["one_tool", "anthropic_messages", "responses"])
def test_recorded_replies_are_read_in_every_api_mode(name):
    responses = [
        call.kwargs["response"]
        for call in load(name).calls
        if call.hook.startswith("llm_exec") and "response" in call.kwargs
    ]
    first, last = map(reply_of, responses)
    assert json.loads(first["tool_calls"][0]["function"]["arguments"]) == {"command": "echo hello"}
    assert last["content"] and "tool_calls" not in last


def test_what_is_absent_is_none():
    assert [reply_of(None), reply_of({"choices": []}), reply_of(object()), system_message("")] == [None] * 4


def test_a_linked_image_keeps_its_address():
    assert "https://a.test/b.png" in text_of([{"type": "input_image", "image_url": "https://a.test/b.png"}])


WORDS = st.sampled_from(
    ["role", "type", "content", "text", "tool_calls", "function", "input", "output", "choices", "message", "name"]
    + ["image", "source", "data", "tool_use", "tool_result", "reasoning", "summary", "toolUse", "assistant"]
)
ODD = st.recursive(
    WORDS | st.none() | st.floats() | st.binary(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@given(ODD)
def test_odd_shapes_still_give_messages(item):
    for message in filter(None, [*join_assistant(to_messages(item)), reply_of(item), system_message(item)]):
        assert isinstance(message["role"], str) and isinstance(message["content"], str | None)
        json.dumps(message, allow_nan=False)
    assert all(isinstance(tool["function"]["name"], str) for tool in tool_definitions([item]))
