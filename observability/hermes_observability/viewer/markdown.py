"""A message's Markdown as HTML. Nothing in it can load or run: HTML, images and links stay the text that they were."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup

from hermes_observability.model.spans import Json
from hermes_observability.viewer.text import as_text, code, is_diff, left_to_right, parsed, raw, words

_LONGEST = 100_000  # characters; parsing more would hold the page up
_DEEPEST = 40  # levels of nesting; the parser drops what lies deeper
_PREVIEWED = 400  # characters
_STANDS_FOR = {"__": "__", "softbreak": " ", "hardbreak": " "}
_TAGS = {"h1": "h5", "h2": "h5", "h3": "h6", "h4": "h6", "h5": "h6"}  # below the page's own headings
_DIRECTED = {"p", "ul", "ol", "blockquote", "table", "h5", "h6"}


def prose(value: Json) -> Markup:
    """A prompt, an answer or a message. One that is all JSON, or holds a bare diff, is shown as code."""
    text = as_text(value)
    if (data := parsed(value)) is not text:
        return code(as_text(data))
    if is_diff(text) and "```" not in text:
        return code(text)
    tokens = _parser().parse(text) if len(text) <= _LONGEST else []
    if not tokens or any(token.level >= _DEEPEST - 1 for token in tokens):
        return Markup(f'<div class="prose plain" dir="auto">{words(text)}</div>')
    return Markup(f'<div class="prose">{_parser().renderer.render(tokens, _parser().options, {})}</div>')


def unmarked(text: str) -> str:
    """The start of a message without Markdown's own marks, for a preview."""
    leaves = (leaf for token in _parser().parse(text[:_PREVIEWED]) for leaf in (*(token.children or [token]), None))
    return "".join(leaf.content or _STANDS_FOR.get(leaf.markup or leaf.type, "") if leaf else " " for leaf in leaves)


class _Renderer(RendererHTML):
    """Sends all text through our own escaping, and writes no attribute that came from the text but a list's start."""

    def renderToken(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        tag = _TAGS.get(token.tag, token.tag)
        if token.markup == "__":  # in an agent's messages this is `__init__.py` far more often than bold
            return "__"
        if token.hidden or token.nesting < 0:
            return "" if token.hidden else f"</{tag}>"
        direction = ' dir="auto"' if tag in _DIRECTED and token.level == 0 else ""
        start = f' start="{int(token.attrs["start"])}"' if "start" in token.attrs else ""
        return f"<{tag}{direction}{start}>"

    def text(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return str(words(tokens[idx].content))

    def code_inline(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return f'<code dir="ltr">{left_to_right(tokens[idx].content)}</code>'

    def fence(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        text = tokens[idx].content.removesuffix("\n")
        return f'<div class="fence" {raw(text)}>{code(text, tokens[idx].info.strip())}</div>'

    def code_block(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return self.fence(tokens, idx)


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "maxNesting": _DEEPEST}
    parser = MarkdownIt("commonmark", options, renderer_cls=_Renderer).enable(["table", "strikethrough"])
    return parser.disable(["image", "link", "autolink", "reference", "entity", "lheading"])
