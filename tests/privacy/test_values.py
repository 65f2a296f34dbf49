import json
from datetime import datetime
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from hermes_observability.privacy import redaction
from hermes_observability.privacy.redaction import Redactor
from hermes_observability.privacy.values import Cleaner

KEY = "gh" + "p_" + "Zq7" * 12
IMAGE = "data:image/png;base64," + "QUJD" * 1_000_000


class Login(BaseModel):
    user: str
    pin: SecretStr


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


def clean(value, limit=1000):
    return Cleaner(Redactor(), limit).clean(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (PurePosixPath("/a/b"), "/a/b"),
        (b"\xff\x00", "[bytes, 2 bytes]"),
        (datetime(2026, 1, 2, 3, 4), "2026-01-02T03:04:00"),
        ((float("nan"), float("-inf"), 1.5), ["NaN", "-Infinity", 1.5]),
        ([2**53 - 1, 2**64, 2**20_000], [2**53 - 1, "18446744073709551616", "[integer of 20001 bits]"]),
        ({"\ud83e": "a\ud83e 🦊", 1: None}, {"\ufffd": "a\ufffd 🦊", "1": None}),
        (Login(user="ann", pin="1234"), {"user": "ann", "pin": "**********"}),
        (SimpleNamespace(a={1}, _private=2), {"a": [1]}),
        (Hostile(), "[unreadable Hostile]"),
        (f"see {IMAGE} here", "see [image/png, 3000000 bytes] here"),
        ({"type": "image", "data": "QUJD" * 500, "mimeType": "image/gif"}, "[image/gif, 1500 bytes]"),
        (json.dumps({"a": '日本語 🦊\ud83e "\x01 \\u00e9'}), '{"a": "日本語 🦊\ufffd \\"\\u0001 \\\\u00e9"}'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_odd_value_becomes_json_and_costs_only_itself(value, expected):
    assert clean({"odd": value, "next": 1}) == ({"odd": expected, "next": 1}, [], False)


def test_cycles_depth_and_breadth_are_bounded():
    cycle, deep, wide = {"a": 1}, [], ["leaf"]
    cycle["self"] = cycle
    for _ in range(5000):
        deep, wide = [deep], [wide, wide]
    assert clean(cycle).value == {"a": 1, "self": "[circular reference]"}
    for value in (deep, wide, list(range(100_000)), {str(n): "x" * 5000 + str(n) for n in range(400)}):
        cleaned = clean(value)
        assert cleaned.cut and len(json.dumps(cleaned.value)) <= 1000


def test_secrets_are_masked_by_their_key_and_in_keys():
    schema = {"password": {"type": "string"}, "max_tokens": 5000, "key": "Enter"}
    value = {"Password": "swordfish", KEY: 1, "env": [{"name": "DB_PASS", "value": "lantern"}], "schema": schema}
    assert clean(value) == (
        {
            "Password": "[masked:password]",
            "[masked:github_token]": 1,
            "env": [{"name": "DB_PASS", "value": "[masked:password]"}],
            "schema": schema,
        },
        ["password", "github_token"],
        False,
    )


@pytest.mark.parametrize("tail", [100, 100_000])
@pytest.mark.parametrize("start", range(940, 1010, 9))
def test_a_secret_across_the_cut_does_not_leak(start, tail):
    text = " " * start + KEY + " " * tail
    cleaned = clean(text)
    assert "Zq" not in cleaned.value and len(cleaned.value) == 1000
    assert cleaned.cut and cleaned.value.endswith(f"[cut from {len(text)} characters]")


def test_masks_that_shorten_the_text_do_not_uncover_the_end_of_what_was_read():
    for shift in range(0, 400, 7):
        assert (
            "own-"
            not in Cleaner(Redactor(["own-" + "z" * 900]), 2000).clean(" " * shift + ("own-" + "z" * 900) * 100).value
        )


@pytest.mark.parametrize("size", [5000, 20_000_000])
def test_json_text_that_is_cut_stays_json(size):
    text = json.dumps({"status": "ok", "output": 'a "line"\n' * (size // 9)})
    cleaned = clean(text)
    result = json.loads(cleaned.value)
    assert cleaned.cut and len(cleaned.value) <= 1000 and result["status"] == "ok"
    assert result["output"].startswith('a "line"\n' * 50)
    assert result["output"].endswith(f"[cut from {len(text)} characters]")


@pytest.mark.parametrize("line", ['{"a": 1}\n', "[2026-01-02] started\n"])
def test_a_long_log_that_starts_like_json_is_cut_as_text(line):
    assert clean(line * 50_000).value.startswith(line * 40)


def test_escapes_do_not_count_against_the_limit():
    assert json.loads(clean(json.dumps(["日" * 40_000]), 50_000).value) == ["日" * 40_000]


def test_a_message_keeps_its_shape():
    def message(content, arguments):
        call = {"id": "c1", "type": "function", "function": {"name": "run", "arguments": arguments}}
        return {"role": "assistant", "content": None, "reasoning": content, "tool_calls": [call]}

    cleaned = Cleaner(Redactor(), 200).clean_message(message(KEY, json.dumps({"text": "x" * 900, "path": "a"})))
    arguments = cleaned.value["tool_calls"][0]["function"]["arguments"]
    assert cleaned == (message("[masked:github_token]", arguments), ["github_token"], True)
    assert json.loads(arguments)["path"] == "a"


def test_a_result_that_comes_again_as_a_message_is_searched_once(monkeypatch):
    searched, find = [], redaction.find_secrets
    monkeypatch.setattr(redaction, "find_secrets", lambda text: searched.append(text) or find(text))
    cleaner, result = Cleaner(Redactor(), 5000), "x " * 500
    cleaner.clean(result)
    cleaner.clean_message({"role": "tool", "content": result})
    assert searched.count(result) == 1


def test_a_failing_redactor_is_not_hidden():
    class Broken(Redactor):
        def redact(self, text, seen):
            raise RuntimeError

    with pytest.raises(RuntimeError):
        Cleaner(Broken(), 1000).clean({"a": ["text"]})


def test_a_label_is_short_valid_and_masked():
    label = Cleaner(Redactor(), 1000).label
    assert (label(f"a\ud83e {KEY}"), label(7), len(label("x " * 500))) == ("a\ufffd [masked:github_token]", "7", 256)


TEXT = st.text(st.characters(), max_size=300) | st.text('"\\\n é', min_size=100, max_size=300)
LEAVES = TEXT | st.integers() | st.floats() | st.binary() | st.none() | st.datetimes() | st.decimals() | st.just(KEY)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(TEXT | st.integers(), inner), max_leaves=15
)


@settings(max_examples=150)
@given(VALUES, st.integers(100, 2000))
def test_any_value_becomes_encodable_json_within_the_limit(value, limit):
    cleaned = clean([value], limit).value
    text = json.dumps(cleaned, ensure_ascii=False, allow_nan=False)
    assert json.loads(text.encode()) == cleaned and len(text) <= limit and "Zq7" not in text


@settings(max_examples=150)
@given(VALUES, st.integers(100, 2000))
def test_any_json_text_stays_json_within_the_limit(value, limit):
    text = clean(json.dumps([value, KEY], default=str), limit).value
    assert json.loads(text.encode()) and len(text) <= limit and "Zq7" not in text
