"""Secrets that stand apart from their name: as the next argument, attribute or word, or as a default.

This also finds assignments to a name with a suffix, which the search in secret_fields.py passes over.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hermes_observability.privacy.secret_fields import assigned_value, word_value
from hermes_observability.privacy.secret_names import ENDINGS, Name, looks_random, secret_name, secret_start
from hermes_observability.privacy.secret_rules import Finding, Window

#: A quote and the space between two lines, in text that may be escaped as JSON and have line numbers.
QUOTE = r"""(?:\\{0,7}+["'])"""
GAP = r"(?:\s|\\{1,8}+[nrt]|\d{1,6}+\|){0,60}+"

_STEMS = (b"pass", b"secret", b"token", b"key", b"pw", b"_pat", b"auth")
_REST_OF_NAME = re.compile(rf"""[\w.-]{{0,40}}+(?=[ \t"'`=:?<>\]]|\\++["'t]|,\w|{GAP}[Vv]alue)""", re.ASCII)
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_ASSIGNMENT = re.compile(rf"({QUOTE}?+)\]?[ \t]{{0,24}}+(\??)[=:]")
_SHELL_DEFAULT = re.compile(r"""(?::[-=]?+|[-=])(?![?+])([^\s"'\\{}]{3,200}+)\}""")
_ELEMENT_TEXT = re.compile(r"[^\s<\\\"]{3,4000}+(?=<)")
_WORDS = re.compile(r"[A-Z]?[a-z]*+(?:[ _./:-]++[A-Z]?[a-z]*+\d?|[A-Z][a-z]{2,}+)*+|.*\s.*")
_CHOSEN = re.compile(r"[A-Za-z]\W?\d|\d[A-Za-z]")
_NAMING = rf"(?:(?<![a-z_])(?:name|key|id|label)|Name|Key){QUOTE}?+ ?[=:] ?{QUOTE}?+[\w/]{{0,60}}"
_SETTERS = (
    "(?:config|configure|secrets) set",
    r"set -\w{1,3}",
    "(?i:setenv)",
    "(?i:setx)",
    "ENV",
    "#define",
    "_header",
)
_NOT_NEXT_RECORD = r"(?:(?!(?i:name|key)\W)[^{}]){0,160}?"


class _Link(NamedTuple):
    """A way to get from a name to its value, as patterns for the text just before and just after the name."""

    before: str
    after: str
    sure: bool  # otherwise ordinary words can stand there too, as in a list of names


_LINKS = (
    # define("NAME", "v"), getenv("NAME", default="v"), ["--name", "v"]
    _Link(rf"\w\( ?{QUOTE}", rf"{QUOTE}, ?(?:(?:default|fallback|value)\w{{0,6}} ?[=:] ?)?(?={QUOTE})", False),
    _Link(rf"\w\( ?{QUOTE}-{{0,2}}", rf"{QUOTE},[^()\n]{{0,120}}? default=(?={QUOTE})", True),
    _Link(rf"{QUOTE}--", rf"{QUOTE},{GAP}(?={QUOTE}[^-])", False),
    # env.NAME || "v", getenv("NAME") or "v", fetch("NAME") { "v" }, name | default("v")
    _Link("", rf"{QUOTE}?+[\])]?+ (?:(?:or|\|\||\?\?|\?:) |\| default\()(?={QUOTE})", False),
    _Link("", rf"{QUOTE}\)(?: \{{ |\.(?:orElse|unwrap_or)\()(?={QUOTE})", False),
    # name: SecretStr = Field(default="v"), name = SecretStr("v"), and Terraform's variables
    _Link("", rf"(?:: \w{{1,20}})? ?= ?(?:Field\(default=|Secret\w{{0,6}}\()(?={QUOTE})", True),
    _Link(rf"variable {QUOTE}", rf"{QUOTE} \{{[^{{}}]{{0,200}}?default {{1,20}}+= (?={QUOTE})", True),
    # key="Name" value="v", {"Name": "name", "Value": "v"}, and the same in YAML
    _Link(
        _NAMING, rf"{_NOT_NEXT_RECORD}(?:(?<![a-z_.])value|Value){QUOTE}?+(?:=| ?: ?| = (?={QUOTE}))(?![=:|>])", True
    ),
    # --name NAME --value v, secret set NAME --body v
    _Link(r"(?:--name|secret set) \S{0,60}", rf"{QUOTE}?+ [^\n|;]{{0,80}}?(?<= )(?:--value|--body|-b)[ =]", True),
    # aws configure set name v, setenv NAME v
    _Link(rf"(?:{'|'.join(_SETTERS)}) (?:--?\w{{1,9}} )?(?:\S{{1,60}}:)?", " (?![-=])", True),
    # SQL: WITH PASSWORD 'v'
    _Link(r"(?i:with|user \S{{1,40}}|login|encrypted) ", r" (?=\\{0,7}')", True),
)
# <Name>v</Name>, <entry key="name">v</entry>, <name>name</name><value>v</value>
_ELEMENTS = (
    _Link("<", ">", False),
    _Link(_NAMING, f"{QUOTE}>", True),
    _Link("<(?:name|key)>", rf"</(?:name|key)>{GAP}<(?:value|string)>", True),
)
# A flag, a directive such as `requirepass`, or a table's row: only spaces or a bar come before the value.
_NEXT_WORD = re.compile(r"`?(?:[ \t]|\\{1,8}+t){1,60}+(?:[|│] {1,60}+`?)?(?![-=|])")
_LINE_START = re.compile(r"""(?:\A|[\n"|│]|\\n)[ \t`]{0,24}\Z""")
_LINE_END = re.compile(rf"""{QUOTE}?;?[ \t`]{{0,60}}+(?:[\r\n"#|│]|\\++[nr"]|\Z)""")
_DIRECTIVES = re.compile(r"(?:require|auth_)pass|(?:root|bind)pw")


def find_paired(window: Window) -> Iterator[Finding]:
    text, last, end = window.text, 0, 0
    for _, at in window.find(_STEMS):
        covered, last = last < at < end, at  # the places of each stem come in order
        if covered or not (rest := _REST_OF_NAME.match(text, at)):
            continue
        end, lead = rest.end(), text[max(at - 60, 0) : at]
        start = at - len(lead) + len(lead.rstrip(_NAME_CHARACTERS))
        start += text[start - 1 : start] == "\\" and start < at
        if (name := secret_name(text[start:end])) and (found := _value(text, start, end, name)):
            end = found.end
            yield found


def _value(text: str, start: int, end: int, name: Name) -> Finding | None:
    written = text[start:end]
    if text.endswith("${", 0, start) and (default := _SHELL_DEFAULT.match(text, end)):
        return Finding(*default.span(1), name.kind) if secret_start(name, default[1]) == 0 else None
    sign = _ASSIGNMENT.match(text, end)
    passed_over = sign and (sign[2] or not written.lower().endswith(ENDINGS))
    if sign and passed_over and (found := assigned_value(text, start, end, sign[1], sign.end() - 1)):
        return found
    bare = start + 2 * written.startswith("--")
    for link, before, after in _compiled_links():
        if (gap := after.match(text, end)) and (not link.before or before.search(text, max(bare - 80, 0), bare)):
            found = _element(text, gap.end(), name) if link in _ELEMENTS else word_value(text, gap.end(), name)
            if found and (link.sure or _is_no_word(text[found.start : found.end], written)):
                return found
    return _next_word(text, start, end, name)


def _is_no_word(value: str, name: str) -> bool:
    """A variable's default may well be a plain word, but is no other secret's name and no sentence."""
    if name.rpartition(".")[2].isupper() and value.isalnum() and not value.isupper():
        return value.lower() in ("password", "secret") or secret_name(value) is None
    return not _WORDS.fullmatch(value[:200])


def _element(text: str, at: int, name: Name) -> Finding | None:
    value = _ELEMENT_TEXT.match(text, at)
    return Finding(at, value.end(), name.kind) if value and secret_start(name, value[0]) == 0 else None


def _next_word(text: str, start: int, end: int, name: Name) -> Finding | None:
    written = text[start:end]
    if not (gap := _NEXT_WORD.match(text, end)) or not (found := word_value(text, gap.end(), name)):
        return None
    value = text[found.start : min(found.end, found.start + 200)]
    likely = (looks_random(value) or (len(value) >= 6 and _CHOSEN.search(value))) and not re.search(
        r"[(\[\s]|://", value
    )
    if written.startswith("-"):
        return found if likely else None
    alone = _LINE_START.search(text, max(start - 30, 0), start) and _LINE_END.match(text, found.end)
    return found if alone and (likely or _DIRECTIVES.fullmatch(written)) else None


@cache
def _compiled_links() -> list[tuple[_Link, re.Pattern[str], re.Pattern[str]]]:
    """At first use, since most texts have no secret's name in them."""
    return [(link, re.compile(rf"(?:{link.before})\Z"), re.compile(link.after)) for link in (*_LINKS, *_ELEMENTS)]
