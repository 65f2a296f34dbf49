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
#: One of this many is also found inside a longer word, such as a compound.
INFIX_CHARS = 5

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")  # scripts without spaces between words
_JOINING = ("ARABIC", "HEBREW")  # scripts that join articles and prepositions to a word, however short
#: How the names begin of the marks that people leave out. Any other, such as a vowel sign, tells words apart.
_OPTIONAL_MARKS = ("COMBINING", "VARIATION", "MONGOLIAN FREE", "SYRIAC", *_JOINING)
_OWN_LETTERS = "йїў"  # Unicode takes them apart as if they had an accent
_STROKES = str.maketrans("ıøłđħ", "ioldh")  # accents that Unicode does not take apart
_MARK = "\u0300"  # begins a folded mark of an unspaced script, which belongs to the word before it
_TERM = re.compile(r'["“”„]([^"“”„]*)["“”„]|([^\s"“”„]+)')
_FROM_NON_ASCII = re.compile(r"[^\x00-\x7f].*")


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        plain = chr(code).casefold()
        if plain not in _OWN_LETTERS:
            plain = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_STROKES)
        self[code] = "".join(map(self._folded, plain))
        return self[code]

    @staticmethod
    def _folded(char: str) -> str:
        category, name = unicodedata.category(char), unicodedata.name(char, "")
        if category[0] == "M":
            if name.removeprefix("COMBINING ").startswith(_UNSPACED):
                return f" {_MARK}{char} "
            return "" if name.startswith(_OPTIONAL_MARKS) else char
        if category == "Cf" or name == "ARABIC TATWEEL":
            return ""
        if category == "So" or (char.isalnum() and name.startswith(_UNSPACED)):
            return f" {char} "
        return char if char.isalnum() else " "


_FOLDING = _Folding()
_ASCII_FOLDING = "".join(_FOLDING[code] for code in range(128)).encode() + bytes(range(128, 256))


def composed(text: str) -> str:
    """The text with each letter and its marks in one standard form, which `fold` expects."""
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """The text without case, accents or punctuation. An emoji, or a character of Chinese and its like, is a word."""
    if not text.isascii():  # a table of bytes is twenty times faster, and most lines need no other
        text = _FROM_NON_ASCII.sub(lambda rest: rest[0].translate(_FOLDING), text)
    return text.encode().translate(_ASCII_FOLDING).decode()


@dataclass(frozen=True)
class Term:
    """Folded words that must stand next to each other: one typed word, a path, or a phrase in quotes."""

    words: Sequence[str]
    quoted: bool = False

    @property
    def is_prefix(self) -> bool:
        """Whether its last word also matches the start of a longer one."""
        return not self.quoted and len(self.words[-1]) >= PREFIX_CHARS

    @property
    def is_infix(self) -> bool:
        """Whether it may begin inside a word."""
        first = self.words[0]
        least = PREFIX_CHARS if unicodedata.name(first[0], "").startswith(_JOINING) else INFIX_CHARS
        return not self.quoted and len(first) >= least and not first.isdigit()

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        start, end = "" if self.is_infix else " ", "" if self.is_prefix else f"(?= )(?! +{_MARK})"
        return re.compile(start + " +".join(map(re.escape, self.words)) + end)

    def find(self, folded: str) -> tuple[int, int] | None:
        """Where it first stands in a folded text."""
        match = self._pattern.search(f" {folded} ") if self.words[0] in folded else None
        return match and (match.start() - self.is_infix, match.end() - 1)


def parse_query(query: str) -> list[Term]:
    """Only double quotes have a meaning. What has no letter or digit is left out."""
    terms = (Term(fold(phrase or word).split(), bool(phrase)) for phrase, word in _TERM.findall(composed(query)))
    return [term for term in terms if term.words]


def unfolded(text: str, place: tuple[int, int]) -> tuple[int, int]:
    """The place in a text that a place in its folded form came from."""
    if text.isascii():
        return place
    ends = list(accumulate(len(_FOLDING[ord(char)]) for char in text))
    return bisect_right(ends, place[0]), bisect_right(ends, place[1] - 1) + 1
