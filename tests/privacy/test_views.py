import copy
import json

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
@given(CONTENT, st.integers(100, 4000), st.integers(1000, 3000) | st.integers(1000, 60_000))
def test_a_view_keeps_its_limits_and_changes_nothing_it_was_given(content, max_chars, max_bytes):
    original = copy.deepcopy(content)
    seen = apply_view(span(**content), View("full", max_chars, max_bytes))
    assert content == original and content_bytes(seen) <= max_bytes
    assert set(seen.texts(attr.CUT)) == {name for name in content if seen.content[name] != content[name]}
    assert isinstance(seen.content.get("parameters", {}), dict)
    for message in seen.content.get("messages", ()):
        assert len(message["content"] or "") <= max_chars
        for call in message.get("tool_calls", ()):
            assert json.loads(call["function"]["arguments"]) and len(call["function"]["arguments"]) <= max_chars
