"""What counts as a word in a search, and how a typed query matches text."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

#: A typed word of this many characters also finds longer words that start with it.
PREFIX_CHARS = 3

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")  # scripts without spaces between words
_STROKES = str.maketrans("ıøłđħ", "ioldh")  # accents that Unicode does not take apart
_TERM = re.compile(r'["“”„]([^"“”„]*)["“”„]|([^\s"“”„]+)')


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_STROKES)
        self[code] = "".join(map(self._folded, plain))
        return self[code]

    @staticmethod
    def _folded(char: str) -> str:
        category = unicodedata.category(char)
        if category[0] == "M" or category == "Cf":
            return ""
        if category == "So" or (char.isalnum() and unicodedata.name(char, "").startswith(_UNSPACED)):
            return f" {char} "
        return char if char.isalnum() else " "


_FOLDING = _Folding()


def fold(text: str) -> str:
    """The text without case, accents or punctuation. An emoji, or a character of Chinese and its like, is a word."""
    return text.translate(_FOLDING)


@dataclass(frozen=True)
class Term:
    """Folded words that must stand next to each other: one typed word, a path, or a phrase in quotes."""

    words: Sequence[str]
    quoted: bool = False

    @property
    def is_prefix(self) -> bool:
        """Whether its last word also matches the start of a longer one."""
        return not self.quoted and len(self.words[-1]) >= PREFIX_CHARS

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(" " + " +".join(map(re.escape, self.words)) + ("" if self.is_prefix else "(?= )"))

    def find(self, folded: str) -> tuple[int, int] | None:
        """Where it first stands in a folded text."""
        match = self._pattern.search(f" {folded} ")
        return match and (match.start(), match.end() - 1)


def parse_query(query: str) -> list[Term]:
    """Only double quotes have a meaning. What has no letter or digit is left out."""
    terms = (Term(fold(phrase or word).split(), bool(phrase)) for phrase, word in _TERM.findall(query))
    return [term for term in terms if term.words]


def unfolded(text: str, place: tuple[int, int]) -> tuple[int, int]:
    """The place in a text that a place in its folded form came from."""
    if text.isascii():
        return place
    ends = list(accumulate(len(_FOLDING[ord(char)]) for char in text))
    return bisect_right(ends, place[0]), bisect_right(ends, place[1] - 1) + 1
