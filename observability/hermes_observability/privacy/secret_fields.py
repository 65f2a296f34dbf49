"""Secrets that are known by the name before them: assignments, fields, headers, query parameters and flags.

The text may be JSON, escaped any number of times. So a finding never starts or ends inside an escape.
"""

import re
from collections.abc import Iterator

from hermes_observability.privacy.secret_names import ENDINGS, SUFFIXES, Name, looks_random, secret_name, secret_start
from hermes_observability.privacy.secret_rules import Finding, Window


def _backwards(words: tuple[str, ...]) -> str:
    return "|".join(word[::-1] for word in words)


_JUDGED = 200  # characters of a value that decide; looking at more of each would take quadratic time
# Read backwards from each = or :, which are rare. Searching forwards for each name takes five times as long.
_CANDIDATE = re.compile(rf"""=[]* \t"'\\]{{0,40}}+(?:{_backwards((*ENDINGS, *SUFFIXES))}|\d\d?_?[yntd])""".encode())
_NAME_BACKWARDS = re.compile(
    (
        r"""=[ \t]{0,24}+[]*]{0,2}+((?:["']\\{0,7}+)?+)"""
        rf"((?:\d{{1,2}}+_?+|(?:{_backwards(SUFFIXES)})[_-])?"
        rf"(?:{_backwards((*ENDINGS, 'value'))})(?: (?:ipa|terces|ssecca))?[a-z0-9_.-]{{0,60}}+)"
    ).encode()
)
_OPENING = re.compile(
    r"""(?:(?<=:)(?:=|\*\*(?= )| (?:str|string|String) =)|(?<==)>)?+"""
    r"""(?:[ \t]|\\++t){0,24}+(?:(?:\[ ?|[br])?(\\{0,7}+["'`])|(?![=:]))"""
)
# Lists of variables and headers: `name: DB_PASSWORD` and then `value: ...`.
_PAIRED_NAME = re.compile(r"""(?i:name|key)[\\"']*+: ?[\\"']*+([\w.-]{1,60}+)(?:[\s"',]|\\++[nr]?)++$""")
# What follows the quote that ends a string, as in "Password:", or input("Password: ").
_AFTER_STRING = re.compile(r"""\s*+(?:\\++[nrt]\s*+)*+(?:[,:}\]](?![a-z]{6})|\)(?!\w)|$)| [+%] """)
_NEXT_ITEM = re.compile(r"""(\\*+["']), ?\1""")
_QUOTE = re.compile(r"""["'`\n]""")
_BARE = re.compile(r"""(?:[^\s"'`\\;&,]|[;&,](?![\w .-]{1,30}=)|\\*+["'](?=\w)|\\++(?![nrt"']))++""")
_BARE_IN_QUERY = re.compile(r"""(?:[^\s"'`\\&#<>)]|\\++/)++""")
_BARE_IN_JSON = re.compile(r"""[^\s"'\\,{}\[\]]++""")
_HEADER = re.compile(r"""(?:[^\r\n"'`\\]|(?<==)\\*+"[\w%+/=.:-]++\\*+"|\\++(?![nrt"']))++""")
_AUTHORIZATION = re.compile(r"""(?:[A-Za-z-]{3,9} ++)?[^\s"'`\\,;]++""")
_LINE_END = re.compile(r"""[ \t]*+(?:[\r\n"#]|\\++[nr"]|$)""")
# YAML needs no quotes around several words. A capital or a full stop marks a docstring's sentence instead.
_PASSPHRASE = re.compile(
    r"(?<=: )(?!(?:the|an?|your|if|str|optional) )[a-z\d]++(?: [\w!@#$%&*-]++){1,7}+(?=[\r\n]|\\++[nr\"]|\"|$)"
)
# A YAML block, also in a listing with line numbers. After an empty one comes the next key.
_BLOCK_BREAK = r"(?:[\r\n]|\\++[nr]){1,2}+(?: {0,6}+\d{1,6}\|)?"
_BLOCK_CHARACTER = r"""(?:[^\r\n"\\]|\\*+"(?=\w)|\\++(?![nr"]))"""
_BLOCK = re.compile(
    rf"[|>][+-]?{_BLOCK_BREAK}( {{1,80}}+)(?![\w.-]{{1,60}}:[\s\\])(?=({_BLOCK_CHARACTER}{{1,{_JUDGED}}}+))"
)
_KEY_OF_LINE = re.compile(r"(?:\A|\n|\\n|\") *+\Z")
_EXPRESSION = re.compile(
    r"[-*&!(\[{]*+[A-Za-z_][\w.]*+(?:[(\[]|<[A-Z]|::|->|\?\.).*|[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)++!?|[(\[{|>].*"
)
_WORD = re.compile(r"[A-Za-z_]+[.:?]?")
_CODE_WORD = re.compile(r"(?i).*(?:_|pass|pwd|secret|token|key|str$|bytes|text$|value|default|await|lambda|bool).*")
_DIGITS_INSIDE = re.compile(r"\d[A-Za-z]|\d{3}")
_NUMBER = re.compile(r"-?[\d.]+")
_PUNCTUATION = ",;:)]}"


def find_named(window: Window) -> Iterator[Finding]:
    last = window.start + len(window.lower)
    covered = 0
    backwards = bytearray(window.lower.replace(b":", b"="))
    backwards.reverse()
    for candidate in reversed(list(_CANDIDATE.finditer(backwards))):
        separator = last - candidate.start() - 1
        anchor = _NAME_BACKWARDS.match(backwards, candidate.start()) if separator >= covered else None
        # A name that the window cuts through is whole in the window before.
        if anchor and (anchor.end() < len(backwards) or window.start == 0):
            quote = window.text[last - anchor.end(1) : last - anchor.start(1)]
            if found := assigned_value(window.text, last - anchor.end(2), last - anchor.start(2), quote, separator):
                covered = found.end
                yield found


def assigned_value(text: str, start: int, end: int, name_quote: str, separator: int) -> Finding | None:
    """The secret after the `=` or `:` at `separator`, if the name from `start` to `end` is a secret's."""
    before = text[start - 1 : start]
    if before == "\\" and text[start] in "nrt":
        start += 1
    if before == "{" and text.startswith((":?", ":+"), end):  # the shell's ${NAME:?message}
        return None
    in_query = before in ("?", "&") and text[end] == "="
    name = secret_name(text[start:end], in_query)
    if text[start:end].lower() == "value" and (pair := _PAIRED_NAME.search(text, max(start - 120, 0), start)):
        name = secret_name(pair[1])
    if name is None or not (opening := _OPENING.match(text, separator + 1)):
        return None
    at = opening.end()
    if opening[1]:
        if opening[1] != name_quote and _AFTER_STRING.match(text, at):
            return None
        return quoted_value(text, name, at, opening[1])
    if name_quote:
        bare = _BARE_IN_JSON.match(text, at, at + _JUDGED)
        if bare and name == _PASSWORD and re.fullmatch(r"\w{3,}\d", bare[0]):
            return Finding(at, bare.end(), name.kind, name_quote)
        return None
    if name.kind in ("cookie", "authorization"):
        return _header(text, name, at)
    if block := _BLOCK.match(text, at):
        return _block(text, name, block)
    pattern = _BARE_IN_QUERY if in_query else _BARE
    if not (head := pattern.match(text, at, at + _JUDGED)):
        return None
    if (
        name == _PASSWORD
        and (words := _PASSPHRASE.match(text, at))
        and _KEY_OF_LINE.search(text, max(start - 40, 0), start)
    ):
        return _literal(text, name, at, words.end())
    tight = at == end + 1 and text[end] == "="
    surely = in_query or (tight and (before == ";" or text[start] == "-"))
    if not surely and _is_code(text, text[start:end], head, tight):
        return None
    if secret_start(name, head[0].rstrip(_PUNCTUATION)) is None:
        return None
    whole = pattern.match(text, at) or head
    return Finding(at, at + len(whole[0].rstrip(_PUNCTUATION)), name.kind)


def _is_code(text: str, name: str, head: re.Match[str], tight: bool) -> bool:
    """Whether an unquoted value is a variable, a type, a call or a word of a sentence."""
    value = head[0].rstrip(_PUNCTUATION)
    if tight and name.isupper() and not head[0].endswith((",", ")")):
        return False
    if _EXPRESSION.fullmatch(value):
        return bool(re.match(r"[(\[{|>]|[\w.]+[(\[]|(?:self|args|os)\.", value)) or not _DIGITS_INSIDE.search(value)
    if _NUMBER.fullmatch(value):
        return len(value) < 4
    if _WORD.fullmatch(value) and not looks_random(value):
        alone = value == head[0] and (tight or _LINE_END.match(text, head.end()))
        return not alone or len(value) < 5 or name.startswith("self.") or bool(_CODE_WORD.fullmatch(value))
    return False


def _block(text: str, name: Name, block: re.Match[str]) -> Finding | None:
    """The lines that are indented as far as the first."""
    if (offset := secret_start(name, block[2])) is None:
        return None
    rest = rf"{_BLOCK_CHARACTER}++(?:{_BLOCK_BREAK}{block[1]}{_BLOCK_CHARACTER}++)*+"
    lines = re.compile(rest).match(text, block.end() + offset)
    return Finding(*lines.span(), name.kind) if lines else None


def _header(text: str, name: Name, at: int) -> Finding | None:
    pattern = _HEADER if name.kind == "cookie" else _AUTHORIZATION
    head = pattern.match(text, at, at + _JUDGED)
    if not head or (name.kind == "cookie" and not re.match(r"[\w.%-]+=", head[0])) or "(" in head[0][:40]:
        return None
    offset = secret_start(name, head[0])
    if offset is None or re.fullmatch(r"[a-z]{1,12}\.?", head[0][offset:]):
        return None
    return Finding(at + offset, (pattern.match(text, at) or head).end(), name.kind)


def quoted_value(text: str, name: Name, start: int, quote: str) -> Finding | None:
    """A quoted value, or a list of them as one finding."""
    found = _literal(text, name, start, _closing(text, start, quote))
    listed = found and "[" in text[start - len(quote) - 2 : start - len(quote)]
    while found and listed and (gap := _NEXT_ITEM.match(text, found.end)):
        found = found._replace(end=_closing(text, gap.end(), quote))
    return found


def _literal(text: str, name: Name, start: int, end: int) -> Finding | None:
    offset = secret_start(name, text[start : min(end, start + _JUDGED)])
    return None if offset is None else Finding(start + offset, end, name.kind)


def _closing(text: str, start: int, opening: str) -> int:
    """Where a quoted value ends: at its own quote, at the end of a string around it, or at the end of the line."""
    depth = len(opening)  # a quote inside the value has 2 * depth - 1 backslashes, and each backslash 2 * depth
    for mark in _QUOTE.finditer(text, start):
        end = mark.start()
        while end > start and text[end - 1] == "\\":
            end -= 1
        escaped = (mark.start() - end + 1) % (2 * depth) == 0
        if mark[0] == "\n" or (mark[0] == opening[-1] and not escaped):
            return mark.start() - (mark.start() - end) % (2 * depth)
        if mark[0] == '"' != opening[-1] and _AFTER_STRING.match(text, mark.end()):
            return end
    return len(text)


_WORD_VALUE = re.compile(r"""(?:\\{0,7}+["'`])?+([^\s"'`\\<]{3,4000}+)""")
_OPENING_QUOTE = re.compile(r"""\\{0,7}+["']""")
_SHELL_WORD = re.compile(r"""[^\s"'`\\<]{3,4000}+""")
_PASSWORD, _MAYBE_PASSWORD = Name("password", True), Name("password", False)
_PHRASES = (
    (b"mysql", rb"(?:dump|admin)? [^\n|;]{0,120}?(?<= )-p(?=\S)", _PASSWORD),
    (b"sshpass -p", rb" ?", _PASSWORD),
    (b"identified by ", rb"(?=\\{0,7}['\"])", _PASSWORD),
    (b"api key", rb"(?: is| provided):? ", Name("api_key", False)),
    (b"bearer ", rb"", Name("authorization", False)),
    (b"password", rb"(?: is:? | (?=\S{0,30}\d)|>)", _MAYBE_PASSWORD),
    (b"-u", rb"""(?:ser)? \\{0,3}["']?[\w.@-]{1,80}+:(?!/|\d+\b)""", _PASSWORD),
)
_PHRASE_RULES = {start: (re.compile(start + rest), name) for start, rest, name in _PHRASES}
_PHRASE_STARTS = tuple(_PHRASE_RULES)


def find_in_phrases(window: Window) -> Iterator[Finding]:
    """`Bearer ...`, `curl -u name:...`, `<password>...` and "my password is ..."."""
    for start, at in window.find(_PHRASE_STARTS):
        anchor, name = _PHRASE_RULES[start]
        phrase = anchor.match(window.lower, at - window.start)
        if phrase and (found := _WORD_VALUE.match(window.text, window.start + phrase.end())):
            value = found[1].rstrip(".,;:)]}")
            quoted = found.start(1) > found.start()
            if quoted and _AFTER_STRING.match(window.text, found.start(1)):
                continue
            likely = name.certain or phrase[0].endswith(b">") or looks_random(value) or _has_both(value, name)
            if likely and secret_start(_PASSWORD, value) is not None:
                yield Finding(found.start(1), found.start(1) + len(value), name.kind)


def _has_both(value: str, name: Name) -> bool:
    """Passwords that people choose are short, so letters with a digit are enough."""
    return (
        name.kind in ("password", "secret") and len(value) >= 6 and bool(re.search(r"[A-Za-z]\W?\d|\d[A-Za-z]", value))
    )


def word_value(text: str, at: int, name: Name) -> Finding | None:
    """The secret that starts there: in quotes, or else as far as the end of the word."""
    if quote := _OPENING_QUOTE.match(text, at):
        return None if _AFTER_STRING.match(text, quote.end()) else quoted_value(text, name, quote.end(), quote[0])
    word = _SHELL_WORD.match(text, at)
    if not word or word[0].endswith("..."):
        return None
    return _literal(text, name, at, at + len(word[0].rstrip(".,;:)]}")))
