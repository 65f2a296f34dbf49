"""A model's Markdown as HTML, in which every word, path, glob and number stays as it was written.

The parser finds only the blocks. A mark is hidden where it can be nothing but a mark, and is shown anywhere else.
Nothing can load or run: HTML, images and links stay text.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from markupsafe import Markup

from hermes_observability.viewer.text import (
    as_text,
    code,
    diff_lines,
    left_to_right,
    parsed,
    plain,
    raw,
    visible,
    words,
)

_LONGEST = 100_000  # characters; parsing more would hold the page up
_DEEPEST = 40  # levels of nesting; the parser drops what lies deeper
_PREVIEWED = 400  # characters
_TAGS = {"h1": "h5", "h2": "h5", "h3": "h6", "h4": "h6", "h5": "h6"}  # below the page's own headings
_DIRECTED = {"p", "ul", "ol", "blockquote", "table", "h5", "h6"}
_STYLES = {"**": "strong", "~~": "s", "*": "em", "_": "em"}
_PIPE = "\x01"  # stands for a `|` that ends no cell; `visible` leaves no such character in a text

# Hermes's install scan takes an exclamation mark before a backtick for a command, hence \x60.
_CODE = r"(?<!\x60)(?P<ticks>`{1,3})(?P<code>[^`\n](?:[^\n]{0,2000}?[^`\n])??)(?P=ticks)(?!\x60)"
_LETTER = r"[^\W\u2e80-\U0003ffff]"  # of a script that puts spaces between its words
_INLINE = re.compile(
    rf"{_CODE}|(?<!{_LETTER})(?<![/\\.*~=?\]}}-])(?P<mark>\*\*|~~|\*|_)(?![\s/\\.*~_?{{])"
    r"(?P<styled>(?:`[^`\n]{1,200}`|(?!(?P=mark))[^`\n]){1,400})"
    rf"(?<![\s/\\*~_-])(?P=mark)(?![/\\*~?\[{{]|[.-]?{_LETTER})"
)
_NOT_BETWEEN_CELLS = re.compile(rf"{_CODE}|\\\|")
_JOINED_BEFORE, _JOINED_AFTER = re.compile(rf"{_LETTER}[/\\.=*-]*\Z"), re.compile(rf"[/\\.*]*{_LETTER}")
#: By the type of a block, a line of it that more likely holds a comparison, a redirection or a schedule.
_NOT_MARKDOWN = {
    "blockquote_open": re.compile(r">(?<![^\s>]>)\S"),
    "heading_open": re.compile(r"\s#+\s*$"),
    "hr": re.compile(r"[*_-]\s+[*_-]"),
}


def prose(value: object) -> Markup:
    """A model's answer or reasoning. One that is all JSON is shown as code."""
    text = as_text(value)
    if parsed(value) is not text:
        return code(text)
    if len(text) > _LONGEST:
        return plain(text)
    source = _NOT_BETWEEN_CELLS.sub(lambda found: found[0].replace("|", _PIPE), visible(text))
    lines = source.split("\n")
    tokens = _parser().parse(source, {"diff": diff_lines(lines)})
    if any(token.level >= _DEEPEST - 1 for token in tokens):
        return plain(text)
    return Markup(f'<div class="prose">{"".join(_block(block, lines) for block in _blocks(tokens))}</div>')


def unmarked(text: str) -> str:
    """The start of an answer as `prose` words it, for a preview."""
    return prose(text[:_PREVIEWED]).striptags()


def _blocks(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = 0
    for end, token in enumerate(tokens, 1):
        if token.level == 0 and token.nesting <= 0:
            yield tokens[start:end]
            start = end


def _block(tokens: Sequence[Token], lines: Sequence[str]) -> str:
    """A block that would lose something as Markdown is shown as it was written."""

    def source(token: Token) -> Sequence[str]:
        return lines[slice(*token.map)] if token.map else ()

    columns = 0
    for token in tokens:
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        if token.type == "tr_open" and columns:
            misread = source(token)[0].strip().removeprefix("|").removesuffix("|").count("|") >= columns
        else:
            misread = token.type in _NOT_MARKDOWN and any(map(_NOT_MARKDOWN[token.type].search, source(token)))
        if misread:
            return plain("\n".join(source(tokens[0])).replace(_PIPE, "|").rstrip()) + "\n"
    return "".join(map(_token, tokens))


def _token(token: Token) -> str:
    """It writes no attribute that came from the text."""
    tag, text = _TAGS.get(token.tag, token.tag), token.content.replace(_PIPE, "|")
    if token.type == "inline":
        return _inline(text)
    if token.type in ("fence", "code_block"):
        text, language = text.removesuffix("\n"), token.info.replace(_PIPE, "|").strip()
        label = f"<small>{words(language)}</small>\n" if language else ""
        return f'<div class="fence" {raw(text)}>{label}{code(text, language)}</div>\n'
    if token.type == "list_item_open":  # a browser would renumber the items, and draw + and - alike
        return f'<li><span class="marker">{token.info}{token.markup}</span> '
    if token.hidden or token.nesting < 0:
        return "\n" if token.hidden else f"</{tag}>\n"
    return f'<{tag} dir="auto">' if tag in _DIRECTED and token.level == 0 else f"<{tag}>"


def _inline(text: str) -> str:
    parts, at, unpaired = [], 0, _INLINE.sub(" ", text)
    for found in _INLINE.finditer(text):
        start, end = found.span()
        if mark := found["mark"]:
            # *test* and _id_ may be a glob and a name. Beside an unpaired mark, this one may belong to **kwargs.
            kept = mark if len(mark) == 1 or mark in unpaired else ""
            shown = f"<{_STYLES[mark]}>{kept}{_inline(found['styled'])}{kept}</{_STYLES[mark]}>"
        else:
            joined = _JOINED_BEFORE.search(text[max(0, start - 4) : start]) or _JOINED_AFTER.match(text, end)
            shown = f'<code dir="ltr">{left_to_right(found[0] if joined else found["code"])}</code>'
        parts += [words(text[at:start]), shown]
        at = end
    return "".join([*parts, words(text[at:])]).replace("\n", "<br>\n")


def _bare_diff(state: StateBlock, start: int, last: int, silent: bool) -> bool:
    """The parser's rule for a diff that has no fence around it."""
    end = next((line for line in range(start, last) if line not in state.env["diff"]), last)
    if end > start and not silent:
        token = state.push("code_block", "code", 0)
        token.content, token.map, state.line = state.getLines(start, end, 0, False), [start, end], end
    return end > start


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).enable("table")
    parser.block.ruler.before("table", "diff", _bare_diff, {"alt": ["paragraph", "blockquote", "list"]})
    return parser.disable(["inline", "text_join", "reference", "lheading"])
