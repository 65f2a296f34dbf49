"""Applies the rules to a text, in time linear in its length.

A few quick passes find the places that are worth a look: words that a rule names, long runs of letters and digits, and
addresses. Patterns run only there.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from string import ascii_letters
from typing import AnyStr, NamedTuple

from hermes_observability.model.spans import GUESS
from hermes_observability.privacy.rules import names
from hermes_observability.privacy.rules.grades import Grade, grade
from hermes_observability.privacy.rules.names import Name, secret_name
from hermes_observability.privacy.rules.places import LINKS, OTHER_LABELS, PLACES, ROWS, SETTINGS, Place, Q
from hermes_observability.privacy.rules.shapes import SHAPES
from hermes_observability.privacy.structures import FoundSecret, in_mappings, in_table, private_keys, value_at

_compiled = cache(re.compile)


def _table(kept: str, as_: bytes | None = None) -> bytes:
    """For `bytes.translate`: what matches is kept in lower case, or replaced, and the rest becomes a space."""
    table = bytearray(b" " * 256)
    for found in re.finditer(kept.encode(), bytes(range(128))):
        table[found.start()] = (as_ or found[0].lower())[0]
    return bytes(table)


def _places_by_word() -> dict[bytes, list[Place]]:
    places: dict[bytes, list[Place]] = {word.encode(): [] for word in (*names.WORDS, "kind", "lease", "private")}
    for place in PLACES:
        for word in place.words.split():
            places.setdefault(word.encode(), []).append(place)
    return places


_LETTERS, _RUNS = _table("[A-Za-z]"), _table(r"[\w-]", b"a")
_STEMS = [re.compile(stem.encode()) for stem in names.STEMS]
_NAME_WORDS = frozenset(word.encode() for word in names.WORDS)
_PLACES = _places_by_word()
_WORDS = frozenset(_PLACES)
_SETTINGS = {sign: [each for each in SETTINGS if sign in each.after_one_of] for sign in "/=:\"'` "}
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_REST_OF_NAME = re.compile(r"(?:\w|[.-](?=\w)){0,60}+", re.ASCII)
_LINE_NUMBER = re.compile(r"\n( {0,6}\d{1,6}\|)")
_NUMBERED = re.compile(r"\|(?<=\d\|)")
_OTHER_ESCAPES = re.compile(r"\\\\{0,7}(?:r|(?= \n|\\t))")
_PIECE = 4096
_ASCII = bytes(range(128))
_SIGNS = bytes(map(max, _table("[A-Za-z]", b"a"), _table(r"\d", b"1"), _table("[!@$%&^]", b"!"), _table("-")))
# In those signs: a letter beside a digit or before a sign, a number of four digits, or three words with hyphens.
_PROMISING = re.compile(rb"[1!-](?:(?<=a[1!])|(?<=1)(?:a|111)|(?<=aaa-)aaa+-aaa)")
# Nor is a name plain that is given a long run of letters: a generated value may happen to have no digit.
_GIVEN_LETTERS = re.compile(rf"\w{{1,40}}+{Q}?+ ?[=:] ?{Q}?+[A-Za-z]{{12}}")


def find_secrets(text: str) -> list[FoundSecret]:
    """In no order, and they may overlap."""
    text = _unescaped(text)
    data = text.encode("ascii", "replace")  # one byte for each character
    runs = _odd_runs(data)
    found = [*_in_runs(text, runs)] if runs else []
    found += _in_rows(text)
    if "@" in text:
        found += _in_addresses(text)
    named = [] if text.isascii() else _words_abroad(text)
    letters = b" %b " % data.translate(_LETTERS)  # so a word in it starts one later, where the space before it is
    for stem in _STEMS:
        named += [(hit.start() - 1, 0) for hit in stem.finditer(letters)]
    for word, places in _words(letters).items():
        found += _in_places(text, word, places)
        if word in _NAME_WORDS:
            named += [(at, 0) for at in places]
    if named:
        signs = bytearray(data.translate(_SIGNS))
        for start, _ in runs:
            signs[start : start + 2] = b"1a"
        found += _beside_names(text, signs, sorted(named))
    return found


def _words(letters: bytes) -> dict[bytes, list[int]]:
    """Where each word of a rule is. Splitting a text costs the same however many words the rules have."""
    places: dict[bytes, list[int]] = {}
    start = 0
    while start < len(letters) - 1:
        end = letters.find(b" ", min(start + _PIECE, len(letters) - 1))
        piece = letters[start : end + 1]
        for word in _WORDS.intersection(piece.split()):
            places.setdefault(word, []).extend([start + at for at in _each(piece, b" %b " % word)])
        start = end
    return places


def _unescaped(text: str) -> str:
    """The same length, without the escaped line breaks of JSON and the line numbers of a listing."""
    if "\\" in text:
        text = _OTHER_ESCAPES.sub(lambda escape: " " * len(escape[0]), text.replace("\\n", " \n")).replace("\\t", " \t")
    if "|" in text and _NUMBERED.search(text):
        text = _LINE_NUMBER.sub(lambda number: "\n".rjust(len(number[0])), text)
    return text.replace("\r", " ")


def _each(data: AnyStr, word: AnyStr) -> list[int]:
    places, at = [], -1
    while (at := data.find(word, at + 1)) >= 0:
        places.append(at)
    return places


def _ends(pattern: str, text: str, at: int, reach: int = 80) -> re.Match[str] | None:
    return _ending(pattern).search(text, at - reach if at > reach else 0, at)


@cache
def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\Z")


def _in_places(text: str, word: bytes, starts: list[int]) -> Iterator[FoundSecret]:
    if word in (b"kind", b"lease"):
        yield from in_mappings(text, starts)
    elif word == b"private":
        yield from private_keys(text)
    for place in _PLACES[word]:
        pattern, covered = _compiled(place.pattern), 0
        for at in starts:
            if at < covered or not (match := pattern.match(text, at)):
                continue
            if place.before and not (lead := _ends(place.before, text, at, 600 if "secret" in place.before else 2)):
                continue
            if place.before and lead and lead.lastgroup:
                match = lead
            if not match.lastgroup:
                found = value_at(text, match.end(), place.kind, place.needs)
            elif place.kind == "secret" or grade(match["secret"]) >= place.needs:
                found = FoundSecret(*match.span("secret"), place.kind) if match["secret"][0] not in "$[" else None
            else:
                found = None
            if found:
                covered = found.end
                yield found


def _in_rows(text: str) -> Iterator[FoundSecret]:
    for row in ROWS:
        for match in _compiled(row.pattern).finditer(text):
            if _ends(row.before, text, match.start(), 130) and grade(match["secret"]) >= row.needs:
                yield FoundSecret(*match.span("secret"), row.kind)


@cache
def _spellings() -> dict[str, list[str]]:
    """The words that are not ASCII, in each case, by one letter that a text must then have."""
    by_letter: dict[str, list[str]] = {}
    for form in {form for word in names.ABROAD for form in (word, word.title(), word.upper())}:
        by_letter.setdefault(max(form), []).append(form)
    return by_letter


def _words_abroad(text: str) -> list[tuple[int, int]]:
    letters = text.encode(errors="replace").translate(None, _ASCII).decode()
    words = (word for letter, words in _spellings().items() if letter in letters for word in words)
    return [(at, at + len(word)) for word in words for at in _each(text, word)]


class _Mention(NamedTuple):
    """A secret's name in the text."""

    start: int
    end: int
    name: Name


def _mention(text: str, at: int, end: int) -> tuple[int, _Mention | None]:
    """Where the word that is there ends, and what it names. `end` is 0 for a word in ASCII."""
    if end:
        ending = _compiled(r"[a-zа-яії]{0,4}").match(text, end)
        name = secret_name(text[at:end])
        return end, name and _Mention(at, ending.end() if ending and text[at] < "\u0500" else end, name)
    lead = text[max(at - 60, 0) : at].rstrip(_NAME_CHARACTERS)
    start = max(at - 60, 0) + len(lead)
    end = rest.end() if (rest := _REST_OF_NAME.match(text, at)) else at
    while text[start] in "-.":
        start += 1
    if end - start < 7 and lead.endswith(" "):
        leading = lead[len(lead[:-1].rstrip(ascii_letters)) : -1]
        start -= len(leading) + 1 if leading.lower() in names.LEADING else 0
    name = secret_name(text[start:end]) if end - start < 60 and not lead.endswith("[masked:") else None
    return end, name and _Mention(start, end, name)


def _beside_names(text: str, signs: bytearray, words: list[tuple[int, int]]) -> Iterator[FoundSecret]:
    covered = searched = tabled = 0
    promise = -1 - _BEHIND
    for at, end in words:
        if at < covered:
            continue
        # Words such as `key` and `token` are common, and most have nothing near them but other plain words.
        if promise < at - _BEHIND:
            promise = sign.start() if (sign := _PROMISING.search(signs, max(at - _BEHIND, 0))) else sys.maxsize
        plain = promise > at + _AHEAD + 30 and not _GIVEN_LETTERS.match(text, at)
        if plain and text[at] not in "psPS":
            continue
        covered, mention = _mention(text, at, end)
        if mention is None or (plain and mention.name.needs > Grade.WORD):
            continue
        if mention.name.assigned and (found := _linked(text, mention)):
            covered = found.end
            yield found
            continue
        if plain:
            continue
        if mention.name.assigned and at >= tabled:
            tabled, cells = in_table(text, mention.start, mention.end)
            yield from cells
        searched, near = _near(text, mention, searched)
        yield from near


@cache
def _links() -> list[re.Pattern[str]]:
    return [re.compile(link.after) for link in LINKS]


def _linked(text: str, mention: _Mention) -> FoundSecret | None:
    start, end, name = mention
    for link, after in zip(LINKS, _links(), strict=True):
        if not (gap := after.match(text, end)) or (link.before and not _ends(link.before, text, start)):
            continue
        if link.guess and not _compiled(_NO_PLAIN_WORD).match(text, gap.end()):
            continue
        kind = GUESS if link.guess else name.kind
        needs = max(name.needs, link.needs, Grade.COMPLEX if link.guess and not _is_chosen(name) else Grade.WORD)
        if name.kind == "pin" and (digits := _compiled(_PIN).match(text, gap.end())):
            found: FoundSecret | None = FoundSecret(*digits.span(1), GUESS)
        else:
            found = value_at(text, gap.end(), kind, needs, (start, end) if link is LINKS[0] else None)
        if kind == GUESS and found and _compiled(r"[A-Z_]{3,60}+=[^=]").match(text, found.start):
            continue  # an assignment, which its own name decides
        if found and not (link.guess and _is_something_else(text, found, end)):
            return found
    return None


def _is_something_else(text: str, guess: FoundSecret, name_end: int = 0) -> bool:
    """Whether a guess is code, a part of an address, or has a label of its own after the name."""
    before = text[max(guess.start - 160, name_end) : guess.start]
    if _compiled(_CODE).fullmatch(text, guess.start, min(guess.end, guess.start + 200)):
        return True
    word = before.rpartition(" ")[2]
    return "://" in word or "ENC[" in word or bool(_ends(OTHER_LABELS, before, len(before), 24))


_CODE = (
    r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|(?:[A-Za-z]+\d{0,3}_)+[A-Za-z]*\d{0,3}|[A-Za-z]+\d{1,3}(?:[A-Z][a-z]{2,})+"
    r"|[\w-]+=[^=].*|//.*|.*%-?\d*[sdr](?:\W.*)?|[A-Z]+[#-]\d+|[^A-Za-z]*[^\w-][^A-Za-z]*|~.*|AAAA.*"
)
_NO_PLAIN_WORD = r"\s?(?![A-Za-z_.]{0,15}+[\s,()\[])"
_PIN = r"""[ \\"'`*]{0,8}+(\d{4,8}+(?:[ -]\d{3,8}+){0,5}+)(?![\w/:-]|\.\d)"""


def _is_chosen(name: Name) -> bool:
    """Whether people choose such secrets themselves, so that they can be short and plain."""
    return name.kind in ("password", "secret")


# A word with a digit, a sign or capitals inside it. One that goes on as a call or an assignment is no value.
_CANDIDATE = (
    r"(?<![\w!#$%&+./@^~-])(?=[A-Za-z_.*/-]{0,40}+[\d!#$%&+@^~]|[A-Za-z]{16}|[a-z]++-[a-z]++-)"
    r"(?:[\w!#$%&*+/?@^~-]|\.(?=\w)){8,400}+=?=?+(?![\w(\[=]|://)"
)
_AHEAD, _BEHIND = 120, 60
# To the end of the line, or of the next one with text where this one leads to it.
_REACH = rf"(?:(?:[^\n]{{0,{_AHEAD}}}[:：])?[^\n\w]{{0,12}}+\n[\s`=-]{{0,40}}+)?[^\n]{{0,{_AHEAD}}}+"
# After these, a word is handed over: as an argument, or as the second half of a login.
_HANDED = rf"[(,] ?b?{Q}| (?:with|/|is) |\d: |;P:|: {{0,9}}\n[\s-]{{0,12}}"
# After these, even a plain word with a digit is typed in as a password, or has a line or a cell of its own.
_TYPED = rf"(?i:fill|type|keys|password|login)\({Q}|[:*d] {{0,9}}\n[ \n`]{{0,12}}|<td>"


def _near(text: str, mention: _Mention, searched: int) -> tuple[int, list[FoundSecret]]:
    """Guesses: the words near a name that look like secrets. Also says how far the text has now been searched."""
    start, end, name = mention
    first = max(start - _BEHIND, searched, text.rfind("\n", max(start - _BEHIND, 0), start))
    last = reach.end() if (reach := _compiled(_REACH).match(text, end)) else end
    if name.needs is Grade.RANDOM:
        first, last = max(first, end), min(last, end + _BEHIND)
    found = []
    for word in _compiled(_CANDIDATE, re.ASCII).finditer(text, first, last + 40):
        if word.start() >= last:
            break
        whole = _compiled(_CANDIDATE, re.ASCII).match(text, word.start())
        if not whole or word.start() < end and word.end() > start:
            continue
        value = whole[0].strip("*").rstrip("?")
        at, early = text.index(value, word.start()), word.start() < start
        if not _is_enough(text, at, value, name):
            continue
        guess = FoundSecret(at, at + len(value), GUESS)
        if not _compiled(_IDS + "|[0-9a-f]{40}|[0-9a-f]{64}" * early).fullmatch(value) and not _is_something_else(
            text, guess
        ):
            found.append(guess)
    return (searched if name.needs is Grade.RANDOM else max(last, searched)), found


def _is_enough(text: str, at: int, value: str, name: Name) -> bool:
    """Whether a word looks enough like a secret, when all that is known of it is a name nearby."""
    level = grade(value)
    if level is Grade.COMPLEX:
        return (_is_chosen(name) and any(map(str.isdigit, value))) or bool(_ends(_HANDED, text, at, 24))
    if level is Grade.CHOSEN:
        return _is_chosen(name) and bool(_ends(_TYPED, text, at, 24))
    return level is Grade.RANDOM


_IDS = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{7,12}|[0-9A-F]{16}|(?:call|toolu|req|msg)_.*|.*/.*[.?].*"

_PREFIXES = [prefix for shape in SHAPES for prefix in shape.prefixes.split("|")]
# Not in mid-word, though an escape or a terminal's colour code may end in a letter.
_WORD_START = r"(?<![A-Za-z0-9])|(?<=\\[bf])|(?<=\\u\w{4})|(?<=%\w\w)|(?<=[\[\d]m)|:"
_DISTINCT_PREFIX = 6
_RUN = b"a" * 16  # every key holds such a run, which prose and code seldom do
_BEFORE_RUN = 6
_PREFIX_CHARS = 18
_LONGEST_WORD = 256
_IDENTIFIER = re.compile(rb"[a-z]{0,14}+(?:[_-]++[a-z]{0,14}+|[A-Z][a-z]{2,14}+)++|[A-Z]{0,14}+(?:_++[A-Z]{0,14}+)++")
_STAND_IN = r"(?i)x{8}|0{12}|your|example|placeholder|redacted|abcdefghij|\.\.\."


@cache
def _key_start() -> re.Pattern[str]:
    """Grouped by first character, which `re` does not do by itself."""
    firsts = dict.fromkeys(prefix[0] for prefix in _PREFIXES)
    return re.compile("|".join(f"{a}(?:{'|'.join(each[1:] for each in _PREFIXES if each[0] == a)})" for a in firsts))


@cache
def _shapes(first: str) -> re.Pattern[str]:
    """The shapes that begin so, each in a group named `kind__number`."""
    groups = (
        f"(?P<{shape.kind}__{number}>(?:{shape.prefixes})(?:{shape.rest}))"
        for number, shape in enumerate(SHAPES)
        if any(prefix[0] == first for prefix in shape.prefixes.split("|"))
    )
    return re.compile("|".join(groups), re.ASCII)


def _odd_runs(data: bytes) -> list[tuple[int, int]]:
    """The long runs of letters and digits that are no names in code."""
    classes, runs, end = data.translate(_RUNS) + b" ", [], 0
    while (start := classes.find(_RUN, end)) >= 0:
        end = classes.find(b" ", start)
        if not _IDENTIFIER.fullmatch(data, start, end):
            runs.append((start, end))
    return runs


def _in_runs(text: str, runs: list[tuple[int, int]]) -> Iterator[FoundSecret]:
    covered = 0
    for start, end in runs:
        position = max(start - _BEFORE_RUN, covered)
        last = min(start + _PREFIX_CHARS, end) if text[start:end].isalnum() else end  # base64 is full of prefixes
        while prefix := _key_start().search(text, position, last):
            at, position = prefix.start(), prefix.start() + 1
            if (len(prefix[0]) >= _DISTINCT_PREFIX or _compiled(_WORD_START).match(text, at)) and (
                key := _shapes(text[at]).match(text, at)
            ):
                covered = position = key.end()
                if not _compiled(_STAND_IN).search(key[0], 0, 48):
                    yield FoundSecret(at + (prefix[0] == ":"), covered, str(key.lastgroup).partition("__")[0])
        if covered <= start and end - start <= _LONGEST_WORD:
            yield from _in_setting(text, start, end)


def _in_setting(text: str, start: int, end: int) -> Iterator[FoundSecret]:
    for setting in _SETTINGS.get(text[start - 1], ()):
        fits = _ends(setting.just_after, text, start, 8) and _compiled(setting.after).match(text, end)
        if fits and _ends(setting.before, text, start, 240) and grade(text[start:end]) >= setting.needs:
            yield FoundSecret(start, end, setting.kind)
            return


_USER_INFO = (
    r""":(?:\\{0,3}/){2}(?:[^\s/:"\\?#]{0,200}+:(?!\d{1,5}[/?#,;\\])([^\s/"\\]{1,600}|[^\s@"\\]{1,200})"""
    r"|([\w-]{16,600}+):?)@(?=[\w\[$%{<])"
)


def _in_addresses(text: str) -> Iterator[FoundSecret]:
    for login in _compiled(_USER_INFO).finditer(text):
        if grade(login[1] or login[2]) >= (Grade.WORD if login[1] else Grade.RANDOM):
            yield FoundSecret(*login.span(1 if login[1] else 2), "url_password")
