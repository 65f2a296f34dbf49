"""Recorded text as HTML."""

import html
import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.viewer.markdown import prose, unmarked
from hermes_observability.viewer.text import as_text, code, fields, raw

TAGS = set("div p h5 h6 ul ol li blockquote table thead tbody tr th td pre code span mark em strong s br hr".split())  # noqa: SIM905
PIECES = [*"`*_#>|-[]()!<>&\"'\\\n 1.a", "```", "<img src=x>", "](http://x)", "<http://x>", "&lt;", "\n\n", "\u202e"]


def parse(markup):
    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    tags, texts = [], []
    Parser().feed(f"{markup}<br>")
    return tags[:-1], "".join(texts)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_message_makes_an_element_that_loads_or_runs(text):
    tags, shown = parse(prose(text))
    assert {tag for tag, _ in tags} <= TAGS
    assert {name for _, attributes in tags for name in attributes} <= {"class", "dir", "start", "data-raw"}
    assert "\u202e" not in shown


@pytest.mark.parametrize(
    "text",
    ["![a](http://x/a.png)", "[a](javascript:b)", "<b>a</b> &amp;", "[1]: http://x", "__init__.py", "<http://x>"],
)
def test_what_is_not_rendered_stays_as_it_was_written(text):
    assert parse(prose(text))[1].strip() == text


@pytest.mark.parametrize("text", [">" * 200 + " the end", "*a " * 40_000 + "the end"], ids=len)
def test_text_too_deep_or_too_long_to_parse_is_shown_whole(text):
    assert parse(prose(text))[1] == text


def test_direction_marks_are_unseen_in_prose_and_escapes_in_code():
    assert parse(prose("\u200fשלום `a\u200fb`"))[1] == "\u200fשלום a\\u200fb"


@pytest.mark.parametrize("text", ['{"a": "**b**"}', "--- a\n+++ b\n@@ -1 +1 @@\n-# old\n+# new"])
def test_json_and_a_bare_diff_are_code(text):
    assert parse(prose(text))[0][0] == ("pre", {"dir": "ltr"})


def test_a_diff_in_a_tools_result_has_its_lines_marked():
    result = json.dumps({"diff": "@@ -1 +1 @@\n-old\n+new"})
    assert re.findall(r'<span class="(\w+)">', fields(result)) == ["hunk", "removed", "added"]


def test_isolating_phrases_leaves_code_as_it_was():
    text = '{"שם": "<b>שלום, עולם</b> & [masked:token] 12", "عمر": 30}'
    assert parse(code(text))[1] == text
    assert re.findall("<bdi>(.*?)</bdi>", code(text)) == ["שם", "שלום, עולם", "عمر"]


def test_a_preview_has_the_words_without_markdowns_marks():
    text = "## Done\n\n1. **Two** `*.py`\nfiles\n\n```sh\nls __init__.py\n```\n\n|a|__b__|\n|-|-|"
    assert " ".join(unmarked(text).split()) == "Done Two *.py files ls __init__.py a __b__"


def test_the_text_for_copying_keeps_every_character():
    text = "a\r\n'\"<&amp;\0\x1b\ud800"
    assert json.loads(html.unescape(raw(text).encode().decode()[len("data-raw='") : -1])) == text


@pytest.mark.parametrize("value", [{}, {"a": 1, "é": "b,\n"}, {"a": [1, 2]}, {"a": {"b": None}}, [1]])
def test_json_is_indented(value):
    assert as_text(value) == json.dumps(value, indent=2, ensure_ascii=False)
