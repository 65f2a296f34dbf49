import copy
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import View
from hermes_observability.model.spans import Kind, Span
from hermes_observability.privacy.views import apply_view, content_bytes


def span(**content):
    return Span("t" * 32, "s" * 16, None, "s" * 16, Kind.MODEL, "chat", 1, 2, attributes={"a": 1}, content=content)


def history(count, size=1000):
    messages = [{"role": "user", "content": f"{number} ".ljust(size, "x")} for number in range(count)]
    return [{"role": "system", "content": "rules"}, *messages]


def tools(count, size=2000):
    return [
        {"type": "function", "function": {"name": f"t{number}", "description": "d" * size, "parameters": {}}}
        for number in range(count)
    ]


def test_a_span_that_fits_is_passed_on_as_it_is():
    small = span(messages=history(20), tools=tools(20), reply=history(1)[1], parameters={"seed": 1}, input=None)
    assert apply_view(small, View()) is small


def test_metadata_leaves_no_content():
    full = span(input="canary", output={"a": "canary"}, error="canary", messages=history(1), tools=tools(1))
    seen = apply_view(full, View("metadata"))
    assert (seen.content, seen.attributes, content_bytes(seen)) == ({}, {"a": 1}, 0)


def test_long_fields_are_cut_marked_and_listed():
    result = json.dumps({"output": "x" * 5000, "exit_code": 3})
    seen = apply_view(span(input={"text": "y" * 5000, "path": "a"}, output=result, error="short"), View(max_chars=500))
    output = json.loads(seen.content["output"])
    assert output["exit_code"] == 3 and output["output"].endswith(f"x[cut from {len(result)} characters]")
    assert seen.content["input"]["path"] == "a" and len(json.dumps(seen.content["input"])) <= 500
    assert seen.attributes == {"a": 1, attr.CUT: ["input", "output"]}


def test_a_second_cut_keeps_the_first_length():
    for text in ("x" * 14_000, json.dumps(["x" * 13_996])):
        twice = apply_view(apply_view(span(input=text), View()), View(max_chars=200))
        assert twice.content["input"].count("[cut from") == 1 and "[cut from 14000 " in twice.content["input"]
        assert twice.texts(attr.CUT) == ["input"]


def test_the_budget_keeps_the_system_prompt_and_the_newest_messages():
    messages = history(500)
    seen = apply_view(span(messages=messages, tools=tools(3)), View(max_span_bytes=50_000))
    system, note, *newest = seen.content["messages"]
    assert system == messages[0] and newest == messages[-len(newest) :]
    assert note["content"] == f"[{500 - len(newest)} of 501 messages left out]"
    assert 48_000 < content_bytes(seen) <= 50_000 and seen.texts(attr.CUT) == ["messages"]


def test_tool_definitions_shrink_before_the_newest_messages_go():
    messages = history(10)
    seen = apply_view(span(messages=messages, tools=tools(20)), View(max_span_bytes=24_000))
    assert seen.content["messages"] is messages and seen.texts(attr.CUT) == ["tools"]
    assert [tool["function"]["name"] for tool in seen.content["tools"]] == [f"t{number}" for number in range(20)]


def long_turn(call, earlier=20, **attributes):
    """The request of a turn's nth call, after an earlier turn."""
    messages = [*history(earlier), {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Fix it"}]
    for number in range(1, call):
        messages += [{"role": "assistant", "content": f"step {number}"}, {"role": "tool", "content": "r" * 3000}]
    made = span(messages=messages, tools=tools(3))
    return replace(made, attributes={attr.CALL_NUMBER: call, attr.ATTEMPT: 1, **attributes})


def said(seen):
    return [message["content"][:30] for message in seen.content["messages"]]


@pytest.mark.parametrize("limit", [1000, 20_000, 128_000])
def test_every_call_of_a_long_turn_keeps_the_users_message(limit):
    for call in range(1, 55):
        seen = apply_view(long_turn(call), View(max_span_bytes=limit))
        assert "Fix it" in said(seen) and content_bytes(seen) <= limit


def test_the_users_message_is_kept_after_hermes_has_asked_the_model_to_go_on():
    nudged = long_turn(54)
    nudged.content["messages"][-5] = {"role": "user", "content": "Go on"}
    assert {"Fix it", "Go on"} <= set(said(apply_view(nudged, View(max_span_bytes=2000))))


def test_new_history_has_the_system_prompt_and_tools_in_the_first_call_alone():
    first, third = (apply_view(long_turn(call), View(history="new")) for call in (1, 3))
    retry = apply_view(long_turn(1, **{attr.ATTEMPT: 2}), View(history="new"))
    assert said(first) == ["rules", "[21 of 23 messages left out]", "Fix it"] and first.content["tools"] == tools(3)
    assert said(retry) == ["[22 of 23 messages left out]", "Fix it"]
    assert said(third) == ["[22 of 27 messages left out]", "Fix it", "[2 of 27 messages left out]", "step 2", "r" * 30]
    assert "tools" not in third.content and third.texts(attr.CUT) == ["messages", "tools"]


def test_new_history_has_what_was_rewritten_and_a_side_call_whole():
    for attributes in ({attr.CHANGED_FROM: 0, attr.TOOLS_CHANGED: True}, {attr.SIDE_TASK: "compression"}):
        whole = long_turn(3, **attributes)
        assert apply_view(whole, View(history="new")) is whole


TEXT = st.builds(lambda unit, count: unit * count, st.sampled_from(["a", "日", "🦊", '"\n']), st.integers(0, 3000))
CALL = TEXT.map(
    lambda text: {"id": "c", "type": "function", "function": {"name": "f", "arguments": json.dumps([text])}}
)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "user", "assistant"]), "content": TEXT | st.none()},
    optional={"reasoning": TEXT, "tool_calls": st.lists(CALL, max_size=8)},
)
CONTENT = st.fixed_dictionaries(
    {},
    optional={
        "input": TEXT | st.lists(TEXT, max_size=4),
        "output": TEXT,
        "error": TEXT,
        "messages": st.lists(MESSAGE, max_size=8),
        "tools": st.builds(tools, st.integers(0, 60), st.integers(0, 500)),
        "parameters": st.dictionaries(st.text("ab"), TEXT, max_size=30),
        "reply": MESSAGE,
    },
)


@settings(max_examples=300)
@given(CONTENT, st.integers(100, 4000), st.integers(1000, 3000) | st.integers(1000, 60_000), st.integers(0, 3))
def test_a_view_keeps_its_limits_and_changes_nothing_it_was_given(content, max_chars, max_bytes, call):
    original = copy.deepcopy(content)
    seen = apply_view(replace(span(**content), attributes={attr.CALL_NUMBER: call}), View("full", max_chars, max_bytes))
    assert content == original and content_bytes(seen) <= max_bytes
    assert set(seen.texts(attr.CUT)) == {name for name in content if seen.content[name] != content[name]}
    assert isinstance(seen.content.get("parameters", {}), dict)
    for message in seen.content.get("messages", ()):
        assert len(message["content"] or "") <= max_chars
        for call in message.get("tool_calls", ()):
            assert json.loads(call["function"]["arguments"]) and len(call["function"]["arguments"]) <= max_chars
