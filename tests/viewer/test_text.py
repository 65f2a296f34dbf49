"""Recorded text as HTML."""

import html
import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.viewer.markdown import prose, unmarked
from hermes_observability.viewer.text import as_text, code, fields, plain, raw

TAGS = re.compile("div|p|h[56r]|[uo]l|li|blockquote|t(able|head|body|[rhd])|pre|code|span|small|mark|em|strong|s|br")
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
    assert all(TAGS.fullmatch(tag) for tag, _ in tags)
    assert {name for _, attributes in tags for name in attributes} <= {"class", "dir", "data-raw", "data-text"}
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
    assert parse(prose("\u200fשלום `a\u200fb`"))[1].strip() == "\u200fשלום a\\u200fb"


EXACT = [
    *"build/*.o dist/*.whl *.py **/*.ts src/** **/node_modules/** *test* * a*b tmp* **kwargs *args ~/x ~~/y".split(),  # noqa: SIM905
    *r"C:\work\.git \\host\_share\*.txt a\|b __init__.py _private_ snake_case_name /var/`date`/log".split(),  # noqa: SIM905
    *"2*3*4 2**10 2**3**4 1.10 007 -5 +3 >=3.11 >5 <7 #12 1_000_000 ~3 1e-9 &lt; $5 word naïve 数字".split(),  # noqa: SIM905
]
SHAPES = [
    *("{} {} {}", "# {} {} {}", "- {}\n- {}\n  + {}", "> {} {}\n{}", "3. {}\n3. {}\n09) {}", "    {} {}\n{}"),
    *("**see {} and {} here** {}", "*see {}* or _{} too_ ~~not {} now~~", "``` {}\n{}\n{}\n```", "{}\n---\n{} {}"),
    *("| {} | b |\n|-|:-:|\n| {} | {} |", "| a |\n|-|\n| {} | {} |\n| {} |", "{}\n@@ -1 +1 @@\n- {}\n+ {}"),
]
BLOCK = st.tuples(st.sampled_from(SHAPES), *[st.sampled_from(EXACT)] * 3)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(BLOCK, min_size=1, max_size=4), st.sampled_from(["\n", "\n\n", " "]))
def test_an_answer_keeps_every_path_glob_and_number_whole_and_in_order(blocks, gap):
    shown = parse(prose(gap.join(shape.format(*exact) for shape, *exact in blocks)))[1]
    for exact in (exact for _, *each in blocks for exact in each):
        _, found, shown = shown.partition(exact)
        assert found == exact


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES, "**", "~~", "\n|-|\n", "\n7. ", "word", "42", "\t"]), max_size=40).map("".join)
)
def test_no_answer_loses_a_word_or_joins_two(text):
    assert re.findall(r"[^\W_]+", parse(prose(text))[1]) == re.findall(r"[^\W_]+", parse(plain(text))[1])


@pytest.mark.parametrize(
    "text",
    [
        "delete build/*.o and dist/*.whl, but keep C:\\work\\.git",
        "* * * * *",
        "* * * * * backup.sh",
        ">= 3.11",
        "7. seven\n7. again\n010) ten",
        "| a |\n|---|\n| b | * |",
    ],
)
def test_what_only_looks_like_markdown_keeps_its_marks(text):
    assert parse(prose(text))[1].split() == text.split()


def test_a_pipe_in_code_ends_no_cell():
    table = prose("| command | does | note |\n|-|-|-|\n| `find . | xargs rm` | **deletes** files | DESTROYS DATA |")
    cells = [parse(cell)[1] for cell in re.findall("<td>(.*?)</td>", table)]
    assert cells == ["find . | xargs rm", "deletes files", "DESTROYS DATA"]


@pytest.mark.parametrize(
    "text", ["**Done.**", "(**2 files**),", "**`a*b`**:", "这是**重要**的", "**Note:** a", "~~old~~"]
)
def test_marks_that_can_be_nothing_else_are_hidden(text):
    assert parse(prose(text))[1].strip() == re.sub(r"\*\*|~~|`", "", text)


@pytest.mark.parametrize("show", [prose, plain, fields])
def test_json_keeps_its_numbers_and_repeated_names(show):
    shown = parse(show('{"v": 1.10, "v": [1e3, -0, 12345678901234567890.0], "a": {"b": {"c": {"d": 2.50, "d": 3}}}}'))
    assert re.findall(r"[vd]|-?\d[\d.e]*?(?=[v,\s\]}])", shown[1]) == [
        *("v", "1.10", "v", "1e3", "-0", "12345678901234567890.0", "d", "2.50", "d", "3")
    ]


@pytest.mark.parametrize("show", [prose, code])
@pytest.mark.parametrize(("counts", "gap"), [("-1 +1", "\n"), ("-1,9 +1,9", "\n\n")])
def test_a_bullet_beside_a_bare_diff_is_not_part_of_it(show, counts, gap):
    shown = show(f"- before\n--- a\n+++ b\n@@ {counts} @@\n-# old\n+# new{gap}- after")
    assert re.findall(r'<span class="(?:removed|added)">(.*?)<', shown) == ["--- a", "+++ b", "-# old", "+# new"]


def test_a_diff_in_a_tools_result_has_its_lines_marked():
    result = json.dumps({"diff": "@@ -1 +1 @@\n-old\n+new"})
    assert re.findall(r'<span class="(\w+)">', fields(result)) == ["hunk", "removed", "added"]


def test_isolating_phrases_leaves_code_as_it_was():
    text = '{"שם": "<b>שלום, עולם</b> & [masked:token] 12", "عمر": 30}'
    assert parse(code(text))[1] == text
    assert re.findall("<bdi>(.*?)</bdi>", code(text)) == ["שם", "שלום, עולם", "عمر"]


def test_a_preview_has_the_words_without_markdowns_marks():
    text = "## Done\n\n1. **Two** `*.py`\nfiles\n\n```sh\nls __init__.py\n```\n\n|a|__b__|\n|-|-|"
    assert " ".join(unmarked(text).split()) == "Done 1. Two *.py files sh ls __init__.py a __b__"


def test_the_text_for_copying_keeps_every_character():
    text = "a\r\n'\"<&amp;\0\x1b\ud800"
    assert json.loads(html.unescape(raw(text).encode().decode()[len("data-raw='") : -1])) == text


@pytest.mark.parametrize("value", [{}, {"a": 1, "é": "b,\n"}, {"a": [1, 2]}, {"a": {"b": None}}, [1]])
def test_json_is_indented(value):
    assert as_text(value) == json.dumps(value, indent=2, ensure_ascii=False)
