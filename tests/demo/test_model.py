"""The scripted model, as the providers' own SDKs read it."""

import json

import anthropic
import httpx
import openai
import pytest

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Reply, Usage, fail, say

TEXT = "A text that takes more than one piece: Grüße 👋"
FULL = Reply(
    TEXT,
    tools=[("read_file", {"path": "a.txt"}), ("terminal", {"command": "ls"})],
    reasoning="Think first.",
    usage=Usage(prompt=1000, completion=50, cached=600, reasoning=20, cache_write=300, cost=0.25),
)
GO = [{"role": "user", "content": "Go."}]
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def chat(model, streamed=False, messages=GO):
    with openai.OpenAI(base_url=model.base_url, api_key="x", max_retries=0) as client:
        if not streamed:
            return client.chat.completions.create(model="m", messages=messages)
        with client.chat.completions.stream(model="m", messages=messages) as stream:
            return stream.get_final_completion()


def message(model, streamed=False, messages=GO, **options):
    with anthropic.Anthropic(base_url=model.origin, api_key="x", max_retries=0) as client:
        if not streamed:
            return client.messages.create(model="m", messages=messages, max_tokens=100, **options)
        with client.messages.stream(model="m", messages=messages, max_tokens=100, **options) as stream:
            return stream.get_final_message()


def response(model, streamed=False, **options):
    with openai.OpenAI(base_url=model.base_url, api_key="x", max_retries=0) as client:
        if not streamed:
            return client.responses.create(model="m", input="Go.", **options)
        with client.responses.stream(model="m", input=GO, **options) as stream:
            assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == TEXT
            return stream.get_final_response()


@both_ways
def test_chat_completions_carry_the_whole_reply(streamed):
    with ScriptedModel({"Go.": [FULL]}) as model:
        completion = chat(model, streamed)
    reply, usage = completion.choices[0].message, completion.usage
    assert (reply.content, reply.reasoning_content) == (TEXT, FULL.reasoning)
    assert [(call.function.name, json.loads(call.function.arguments)) for call in reply.tool_calls] == FULL.tools
    assert completion.choices[0].finish_reason == "tool_calls"
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens, usage.cost) == (1000, 50, 1050, 0.25)
    assert (usage.prompt_tokens_details.cached_tokens, usage.prompt_tokens_details.cache_write_tokens) == (600, 300)
    assert usage.completion_tokens_details.reasoning_tokens == 20


@both_ways
def test_anthropic_messages_count_the_cache_apart_from_the_input(streamed):
    with ScriptedModel({"Go.": [FULL]}) as model:
        reply = message(model, streamed)
    thinking, text, *calls = reply.content
    assert (thinking.thinking, text.text, reply.stop_reason) == (FULL.reasoning, TEXT, "tool_use")
    assert [(call.name, call.input) for call in calls] == FULL.tools
    usage = reply.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (100, 600, 300)
    assert (usage.output_tokens, usage.cost) == (50, 0.25)


@both_ways
def test_responses_carry_the_whole_reply(streamed):
    with ScriptedModel({"Go.": [FULL]}) as model:
        reply = response(model, streamed)
    reasoning, _, *calls = reply.output
    assert (reasoning.summary[0].text, reply.output_text, reply.status) == (FULL.reasoning, TEXT, "completed")
    assert [(call.name, json.loads(call.arguments)) for call in calls] == FULL.tools
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == (1000, 50, 0.25)
    assert (usage.input_tokens_details.cached_tokens, usage.input_tokens_details.cache_creation_tokens) == (600, 300)
    assert usage.output_tokens_details.reasoning_tokens == 20


def test_a_truncated_reply_says_so_in_each_format():
    with ScriptedModel({"Go.": [say("Half", finish_reason="length")]}) as model:
        assert chat(model).choices[0].finish_reason == "length"
        assert message(model).stop_reason == "max_tokens"
        assert response(model).incomplete_details.reason == "max_output_tokens"
    assert [each.api_mode for each in model.exchanges] == ["chat_completions", "anthropic_messages", "codex_responses"]


@pytest.mark.parametrize("ask", [chat, message, response])
def test_a_failure_keeps_its_status_text_and_headers(ask):
    with (
        ScriptedModel({"Go.": [fail(429, "Slow down", headers={"Retry-After": "7"})]}) as model,
        pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow down") as raised,
    ):
        ask(model)
    assert raised.value.response.headers["Retry-After"] == "7"


def test_replies_come_in_order_and_the_last_repeats():
    with ScriptedModel({"Go.": [say("one"), say("two")]}) as model:
        assert [chat(model).choices[0].message.content for _ in range(3)] == ["one", "two", "two"]


def test_the_newest_marker_that_a_user_wrote_chooses_the_reply():
    tool_result = {"type": "tool_result", "tool_use_id": "1", "content": "Third."}
    messages = [{"role": "user", "content": content} for content in ("First.", "Second.", "Neither.", [tool_result])]
    with ScriptedModel({marker: [say(marker)] for marker in ("First.", "Second.", "Third.")}) as model:
        assert message(model, messages=messages).content[0].text == "Second."


def test_a_side_call_that_quotes_the_conversation_does_not_use_up_its_replies():
    prompt = "Generate a short, descriptive title"
    with ScriptedModel({"Go.": [say("one"), say("two")]}) as model:
        chat(model, messages=[{"role": "system", "content": prompt}, *GO])
        message(model, system=prompt)
        response(model, instructions=prompt)
        assert chat(model).choices[0].message.content == "one"
    assert [exchange.route for exchange in model.exchanges] == [*["aux:title"] * 3, "Go."]


def test_other_requests_are_noted_and_not_counted_as_model_calls():
    with ScriptedModel({}, context_length=64_000) as model:
        assert httpx.get(f"{model.base_url}/models").json()["data"][0]["context_length"] == 64_000
        assert httpx.post(f"{model.origin}/api/show").status_code == 404
    assert (model.exchanges, model.other_requests) == ([], ["GET /v1/models", "POST /api/show"])
