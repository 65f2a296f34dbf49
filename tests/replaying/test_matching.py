import json

import pytest

from hermes_observability.replaying.matching import match

PROPERTIES = {
    "path": {"type": "string"},
    "limit": {"type": "integer", "default": 500},
    "mode": {"type": "string", "enum": ["text", "bytes"]},
    "all": {"type": "boolean"},
    "text": {"type": "string"},
}
TOOLS = [
    {"function": {"name": "read", "parameters": {"properties": PROPERTIES, "required": ["path"]}}},
    {"function": {"name": "list", "parameters": {}}},
    {"function": {"name": "tool_call", "parameters": {}}},
]


def calls(*pairs):
    functions = [
        {"name": name, "arguments": each if isinstance(each, str) else json.dumps(each)} for name, each in pairs
    ]
    return {"role": "assistant", "content": None, "tool_calls": [{"function": each} for each in functions]}


def read(**arguments):
    return calls(("read", {"path": "a"} | arguments))


def answer(text):
    return {"role": "assistant", "content": text}


def bridged(name, **arguments):
    return calls(("tool_call", {"name": name, "arguments": arguments}))


@pytest.mark.parametrize(
    ("recorded", "reply", "result"),
    [
        (answer("Yes"), answer("No"), "same"),
        (read(limit=5), calls(("read", '{ "limit":5.0,"path":"./a" }')), "same"),
        (read(), read(limit=500, mode=None), "same"),
        (read(limit=5, all=True), read(limit="5", all="true"), "same"),
        (calls(("list", "")), calls(("list", {})), "same"),
        (calls(("list", {}), ("read", {"path": "a"})), calls(("read", {"path": "a"}), ("list", {})), "same"),
        (read(), read() | {"content": "I will look."}, "same"),
        (read(), read(path="b"), "other_arguments"),
        (read(), read(limit=0), "other_arguments"),
        (read(text="a"), read(text="a\n"), "other_arguments"),
        (read(text="5"), read(text="5.0"), "other_arguments"),
        (read(), calls(("read", {"path": "a"}), ("read", {"path": "a"})), "other_arguments"),
        (bridged("issue", id=1), bridged("issue", id=2), "other_arguments"),
        (bridged("issue", id=1), bridged("close", id=1), "other_tool"),
        (read(), calls(("list", {})), "other_tool"),
        (read(), calls(("open", {"path": "a"})), "invalid_call"),
        (calls(("left_out", {})), calls(("left_out", {})), "invalid_call"),
        (read(), calls(("read", '{"path": "a')), "invalid_call"),
        (read(), calls(("read", '["a"]')), "invalid_call"),
        (read(), read(path=None), "invalid_call"),
        (read(), read(mode="loud"), "invalid_call"),
        (read(), answer("Done."), "answered_early"),
        (answer("Done."), read(), "went_on"),
        (answer("Done."), answer(" \n"), "empty"),
    ],
)
def test_a_reply_is_told_from_the_recorded_one(recorded, reply, result):
    assert match(recorded, reply, TOOLS) == result
