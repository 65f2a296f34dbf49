"""Finds where a value ends, and the values in tables, in stores' mappings and in PEM files.

The text may be JSON, escaped any number of times, so a quote can have backslashes before it.
"""

import re
from collections.abc import Generator, Iterator
from functools import cache
from typing import NamedTuple

from hermes_observability.model.spans import GUESS
from hermes_observability.privacy.rules.grades import Grade, grade
from hermes_observability.privacy.rules.names import Name, secret_name
from hermes_observability.privacy.rules.places import Q

_compiled = cache(re.compile)


class FoundSecret(NamedTuple):
    """A secret's place in a text."""

    start: int
    end: int
    kind: str
    quote: str = ""  # put around the mask where it stands for a JSON number


_JUDGED = 200
_OPENING = rf"[ \t]{{0,60}}+(?:(\[\s{{0,40}}+)?[bruLN@]?({Q})|[“„«「『‘] ?|\*\*?(?=[^*\n]{{1,200}}\*))?"
_SCHEME = r"(?i:bearer|basic|token|bot|digest|apikey|api-key|key|negotiate|ntlm|ssws)(?: +|%20)"
# What follows the quote that ends a string, as in "Password:", or input("Password: ").
_AFTER_STRING = r"\s{0,80}+(?:[,:}\]](?![a-z]{6})|\)(?!\w)|\Z)| [+%] "
_BARE = (
    r"""(?:[^\s"'`\\;&,<*\]\u2000-\U0010ffff»]|[;&,](?![\w .-]{1,30}=)|\\*+["'](?=\w)|\\++(?!["'])|<(?![/a-z]{2})"""
    r"|\*(?!\*(?:\W|\Z))|\](?!\]>))++"
)
_IN_QUERY = r"""(?:[^\s"'`\\&#<>)]|\\++/)++"""
_TO_LINE_END = r"""(?:[^\n"'`\\]|(?<==)\\*+"[\w%+/=.:-]++\\*+"|\\++(?!["']))++(?<! )"""
_LINE_END = r"""[ \t]{0,80}+(?:[\n#|]|\\*+"|\Z)"""
_PASSPHRASE = rf"(?<=: )[a-z\d]++(?: (?!\d+ )[\w!@#$%&*-]++){{2,7}}+(?={_LINE_END})"
_BLOCK_LINE = r"""(?:[^\s"\\]|\\*+"(?=\w)|\\++(?!")| ++(?=[^\s"\\]))++"""
_BLOCK = rf"[|>][+-]? {{0,20}}+\n( {{1,80}}+)(?![\w.-]{{1,60}}:\s)(?={_BLOCK_LINE[:-2]})"
_EXPRESSION = (
    r"[-*&!(\[{]*+[A-Za-z_][\w.]*+(?:[(\[](?:.*[)\]]|[A-Za-z_.]*|[bfr]?\\*[\"'].*)|<[A-Za-z]\w*[>,<].*|<[A-Z].*|::.*|->.*|\?\..*)"
    r"|[A-Za-z_]++\d?(?:\.[A-Za-z_]++\d{0,2})++!?|[(\[|>].*"
)
_IDENTIFIER = r"[a-z]+(?:_[a-z]+\d?|[A-Z][a-z]+)+|_\w+|\w+_|[A-Z]?[a-z]+(?:[A-Z][a-z]+){1,3}"


def value_at(text: str, at: int, kind: str, needs: Grade, name: tuple[int, int] | None = None) -> FoundSecret | None:
    """The value that begins there, if it has that grade. `name` is where the name stands that it is assigned to."""
    opening = _compiled(_OPENING).match(text, at)
    at = opening.end() if opening else at
    if opening and opening[2]:
        if _compiled(_AFTER_STRING).match(text, at) and not (name and text.startswith(opening[2], name[1])):
            return None
        found = _graded(text, at, _closing(text, at, opening[2]), kind, needs)
        while found and opening[1] and (gap := _compiled(rf"({Q}),\s{{0,40}}+\1").match(text, found.end)):
            found = found._replace(end=_closing(text, gap.end(), opening[2]))
        return found
    if name:
        return _assigned(text, at, kind, needs, *name)
    return _bare(text, at, kind, needs, _BARE)


def value_under(name: Name, value: str) -> int | None:
    """Where the secret starts in a whole value that has this name. None if it is harmless."""
    found = _graded(value, 0, len(value), name.kind, name.needs) if name.assigned else None
    return found.start if found else None


def _graded(text: str, start: int, end: int, kind: str, needs: Grade) -> FoundSecret | None:
    if kind != "password" and (scheme := _compiled(_SCHEME).match(text, start, end)):
        start, needs = scheme.end(), min(needs, Grade.CHOSEN)
    value = text[start : min(end, start + _JUDGED)]
    parts = re.findall(r"=([^;,\s]+)", value) if kind in ("cookie", "authorization") else []
    if max(map(grade, [*parts, value] if " " not in value or not parts else parts)) < needs:
        return None
    return (
        None
        if needs is Grade.WORD and secret_name(value) and value.isalpha() and value.istitle()
        else FoundSecret(start, end, kind)
    )


def _bare(text: str, at: int, kind: str, needs: Grade, pattern: str) -> FoundSecret | None:
    if kind != "password" and (scheme := _compiled(_SCHEME).match(text, at)):
        at, needs = scheme.end(), min(needs, Grade.CHOSEN)
    if not (head := _compiled(pattern).match(text, at, at + _JUDGED)):
        return None
    value = _trimmed(head[0])
    if _compiled(_EXPRESSION).fullmatch(head[0].rstrip(",;:.")) or _compiled(_EXPRESSION).fullmatch(value):
        return None
    if not (found := _graded(text, at, at + len(value), kind, needs)):
        return None
    return found._replace(end=at + len(_trimmed((_compiled(pattern).match(text, at) or head)[0])))


def _trimmed(value: str) -> str:
    return value if value.endswith("...") else value.rstrip(".,;:)]}")


def _assigned(text: str, at: int, kind: str, needs: Grade, start: int, end: int) -> FoundSecret | None:
    """A value without quotes after `=` or `:`, where code and sentences stand too."""
    before = text[start - 1 : start]
    if text.endswith("${", 0, start):
        return None
    if quote := _compiled(r'\\*+"(?=\s*:)').match(text, end):  # in JSON, only a number can be bare
        number = _compiled(r"\d{4,}+").match(text, at) if kind == "password" else None
        return number and FoundSecret(*number.span(), kind, quote[0])
    if block := _compiled(_BLOCK).match(text, at):
        lines = _compiled(rf"{_BLOCK_LINE}(?: *+\n{block[1]}{_BLOCK_LINE})*+").match(text, block.end())
        first = _compiled(_BLOCK_LINE).match(text, block.end(), block.end() + _JUDGED)
        found = first and _graded(text, *first.span(), kind, needs)
        return found and lines and found._replace(end=lines.end())
    if kind == "cookie" or text.startswith("AWS4-", at):
        return _bare(text, at, kind, needs, _TO_LINE_END)
    if before in ("?", "&") and text[end] == "=":
        return _bare(text, at, kind, needs, _IN_QUERY)
    if needs is Grade.WORD and kind == "password" and (words := _compiled(_PASSPHRASE).match(text, at)):
        starts_line = _compiled(r"""(?:\A|[\n"|]) *+\Z""").search(text, max(start - 40, 0), start)
        if starts_line and (found := _graded(text, *words.span(), kind, needs)):
            return found
    if not (found := _bare(text, at, kind, needs, _BARE)):
        return None
    value, tight, follows = (
        text[found.start : found.end],
        at == end + 1 and text[end] == "=",
        text[found.end : found.end + 1],
    )
    if tight and (before in (";", "-") or (text[start:end].isupper() and follows not in (",", ")"))):
        return found  # a flag, a variable of the shell or a part of a connection string
    if (level := grade(value)) >= Grade.COMPLEX:
        return found
    in_code = _compiled(_IDENTIFIER).fullmatch(value) or text.startswith(("self.", "this."), start)
    if level is Grade.CHOSEN:
        return None if in_code or (follows == ")" and value.isidentifier()) else found
    alone = _compiled(_LINE_END).match(text, found.end) or (tight and follows == " ")
    return found if alone and value.isascii() and not in_code and (len(value) >= 5 or value.isdigit()) else None


def _closing(text: str, start: int, opening: str) -> int:
    """Where a quoted value ends: at its own quote, at the end of a string around it, or at the end of the line."""
    depth = len(opening)  # a quote inside the value has 2 * depth - 1 backslashes, and each backslash 2 * depth
    for mark in _compiled("[\"'`\n]").finditer(text, start):
        end = mark.start()
        if mark[0] == "\n":
            return start + len(text[start:end].rstrip(" "))
        while end > start and text[end - 1] == "\\":
            end -= 1
        if mark[0] == opening[-1] and (mark.start() - end + 1) % (2 * depth):
            return mark.start() - (mark.start() - end) % (2 * depth)
        if mark[0] == '"' != opening[-1] and _compiled(_AFTER_STRING).match(text, mark.end()):
            return end
    return len(text)


_LINE_CHARS = 400
_HEADING_END = r"""[\\"'`* ]{0,3}+([,;\t|│)\n]| {2}|</t[hd]>)"""
_HEADING = r"""[\\"'`*]{0,3}[^\W\d][\w ./()#-]{0,40}[\\"'`*]{0,3}|#|"""
_SEPARATORS = (r"[|│]", "\t", r"</t[hd]> *<t[hd]>", ";", ",", " {2,}")


def in_table(text: str, start: int, end: int) -> tuple[int, list[FoundSecret]]:
    """The cells under a secret's name, in CSV, Markdown, a terminal's columns or SQL. Also where the table ends."""
    if not _compiled(_HEADING_END).match(text, end):
        return end, []
    if columns := _compiled(r"(?i)([^()]{0,200})\)\s{0,20}values\s{0,20}(?=\()").match(text, end):
        first = text.rfind("(", max(start - _LINE_CHARS, 0), start) + 1
        return _rows(text, text[first : columns.end(1)] if first else "", ",", columns.end(), r"[\s,]*+\(([^()\n]*+)\)")
    first, last = text.rfind("\n", max(start - _LINE_CHARS, 0), start) + 1, text.find("\n", end, end + _LINE_CHARS)
    if last < 0 or start - first > _LINE_CHARS:
        return end, []
    heading = text[first:last] if first else re.sub(r'.*": \\*"(?:1\|)?', "", text[:last])
    separator = next((each for each in _SEPARATORS if _compiled(each).search(heading.strip())), None)
    if separator is None:
        return last, []
    stop, cells = _rows(text, heading, separator, last, r'\n((?:[^\n"]|"(?!\}|, \\*"\w+\\*": ))*+)')
    return max(stop, last), cells


def _rows(text: str, heading: str, separator: str, at: int, row: str) -> tuple[int, list[FoundSecret]]:
    titles = _cells(heading, 0, len(heading), separator)
    if not all(_compiled(_HEADING).fullmatch(heading[a:b]) for a, b in titles):
        return at, []
    names = [secret_name(heading[a:b]) for a, b in titles]
    secret = [(column, name) for column, name in enumerate(names) if name and name.assigned]
    found = []
    while secret and (line := _compiled(row).match(text, at)):
        cells = _cells(text, *line.span(1), separator)
        if len(cells) != len(titles) and not _compiled(r"[-+=─┼├┤ ]{3,}").fullmatch(line[1]):
            break
        at = line.end()
        for column, name in secret if len(cells) == len(titles) else ():
            if grade(value := text[slice(*cells[column])]) >= max(name.needs, Grade.CHOSEN):
                found += [] if _compiled(_IDENTIFIER).fullmatch(value) else [FoundSecret(*cells[column], GUESS)]
    return at, found


def _cells(text: str, start: int, end: int, separator: str) -> list[tuple[int, int]]:
    """Where each cell's value is, without the spaces and quotes around it."""
    line = text[start:end]
    start, end = start + len(line) - len(line.lstrip(" ")), start + len(line.rstrip(" "))
    cells = []
    for mark in (*_compiled(separator).finditer(text, start, end), None):
        cell = text[start : mark.start() if mark else end]
        value = re.sub(r"^(?:</?t[a-z]{1,4}>)+|</t[rhd]>.*", "", cell).strip(" \\\"'`*") if cell else ""
        cells.append((start + cell.find(value), start + cell.find(value) + len(value)))
        start = mark.end() if mark else end
    return cells


_DOCUMENT_CHARS = 16_000
_KUBERNETES = rf"kind{Q}?+: ?{Q}?+Secret\b(?:{Q}?+,?\s{{0,60}}+{Q}?+apiVersion)?"
_BOUNDARY = r"apiVersion|---(?<!----)(?!-)"
_DATA = rf"(?<![A-Za-z])(?:data|stringData){Q}?+: ?(\{{?)"
_VAULT_DATA = rf"data{Q}: ?\{{(?:\s{{0,60}}+{Q}data{Q}: ?\{{)?"
_JSON_ENTRY = rf"(?:{Q},)?\s{{0,60}}+{Q}[\w.-]{{1,253}}+{Q}: ?(?={Q})"
_YAML_ENTRY = rf"{Q}?+ {{0,20}}+\n( {{1,40}}+)[\w.-]{{1,253}}+: (?![|>])"


def in_mappings(text: str, marks: list[int]) -> Iterator[FoundSecret]:
    """Every value of a Kubernetes Secret or of a reply of Vault, whose marks may be at these places."""
    covered = 0
    for at in marks:
        if at < covered:
            continue
        if text.startswith("lease_duration", at):
            covered = at + 600
            if data := _compiled(_VAULT_DATA).search(text, at, covered):
                covered = max(covered, (yield from _entries(text, data.end(), _JSON_ENTRY)))
        elif kind := _compiled(_KUBERNETES).match(text, at):
            earliest, boundary = max(at - _DOCUMENT_CHARS, covered), _compiled(_BOUNDARY)
            start = max((mark.end() for mark in boundary.finditer(text, earliest, at)), default=earliest)
            after = boundary.search(text, kind.end(), at + _DOCUMENT_CHARS)
            covered = after.start() if after else at + _DOCUMENT_CHARS
            while data := _compiled(_DATA).search(text, start, covered):
                start = yield from _entries(text, data.end(), _JSON_ENTRY if data[1] else _YAML_ENTRY)
            covered = max(covered, start)


def _entries(text: str, at: int, pattern: str) -> Generator[FoundSecret, None, int]:
    """Each value of a flat mapping. Returns where it ends."""
    entry = _compiled(pattern)
    first = key = entry.match(text, at)
    while first and key and key.groups() == first.groups():  # in YAML, the same indentation
        if found := value_at(text, key.end(), "secret", Grade.WORD):
            yield found
        skipped = _compiled(rf"""{Q}?+[^\n"'\\]{{0,200}}+""").match(text, key.end())
        at = found.end if found else skipped.end() if skipped else key.end()
        key = entry.match(text, at)
    return at


_PEM_MARK = r"PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADERS = r"(?:[^A-Za-z]{0,48}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*+)*+"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\{1,3}/)"
# Between two lines of a key come line breaks, and the line numbers, quotes or signs of a listing.
_PEM_LINE = rf"(?:[^A-Za-z0-9]|\d{{1,6}}(?=[|:\s\\-])){{0,40}}?{_BASE64}{{16,}}+"
_PEM_TAIL = rf"(?<!\\)[A-Za-z0-9+/]{{60}}{_BASE64}*+"
_PEM_LOOK_BACK = 8000
_PEM_REACH = 600  # two lines of a key, with what `grep` or a log puts before each


def private_keys(text: str) -> Iterator[FoundSecret]:
    """Also a key whose first or last line is missing, as `head` and `tail` leave it."""
    covered = 0
    for mark in _compiled(_PEM_MARK).finditer(text):
        start, end = mark.span()
        if start < covered:
            continue
        if begin := _compiled(r"(?:-----)?BEGIN [A-Z0-9 ]{0,20}$").search(text, max(start - 32, 0), start):
            headers = _compiled(_PEM_HEADERS).match(text, end)
            body = headers.end() if headers else end
            if (end := _end_of_key(text, body)) > body:
                yield FoundSecret(begin.start(), end, "private_key")
        else:
            position = max(start - _PEM_LOOK_BACK, covered)
            while line := _compiled(_PEM_TAIL).search(text, position, start):
                position = _end_of_key(text, line.start())
                if position >= end:
                    yield FoundSecret(line.start(), position, "private_key")
        covered = end


def _end_of_key(text: str, start: int) -> int:
    end = start
    while True:
        while line := _compiled(_PEM_LINE).match(text, end):
            end = line.end()
        last = _compiled(rf"-----END [A-Z0-9 ]{{0,20}}{_PEM_MARK}").search(text, end, end + _PEM_REACH)
        if not (line := _compiled(_PEM_TAIL).search(text, end, last.start() if last else end + _PEM_REACH)):
            return last.end() if last and end > start else end
        end = line.end()
