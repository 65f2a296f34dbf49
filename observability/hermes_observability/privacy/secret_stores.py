"""The replies of secret stores, in which a marker says that a plainly named field holds a secret."""

import re
from collections.abc import Generator, Iterator

from hermes_observability.privacy.secret_fields import word_value
from hermes_observability.privacy.secret_names import Name
from hermes_observability.privacy.secret_pairs import GAP, QUOTE
from hermes_observability.privacy.secret_rules import Finding, Window

_SECRET = Name("secret", True)
_RECORD_CHARS = 600
_DOCUMENT_CHARS = 16_000

# AWS Parameter Store, 1Password, Terraform's outputs, Azure's storage keys and Key Vault, and Google's secrets.
_MARKERS = {
    b"securestring": re.compile(r"SecureString"),
    b"concealed": re.compile(r"CONCEALED"),
    b"keyname": re.compile(rf"keyName{QUOTE}: ?{QUOTE}(?:key|kerb)\d"),
    b"sensitive": re.compile(rf"sensitive{QUOTE}: ?true"),
    b"/secrets/": re.compile(r"(?<=\.vault\.azure\.net)/secrets/|/secrets/[\w-]{1,255}+/versions/"),
}
_KUBERNETES, _VAULT = b"secret", b"lease_duration"
_WORDS = (*_MARKERS, _KUBERNETES, _VAULT)
_VALUE = re.compile(rf"(?:[Vv]alue{QUOTE}?+: ?|--value[ =]|payload{QUOTE}?+:{GAP}\{{?{GAP}{QUOTE}?+data{QUOTE}?+: ?)")
_RECORD_END = re.compile(r"(?<!\{)\}|\n\n")
_VALUE_BEFORE = re.compile(rf"{_VALUE.pattern}(?=[^{{}}\n]*+\Z)|Value{QUOTE}: ?(?=[^{{}}]*+\Z)")

_KIND = re.compile(rf"kind{QUOTE}?+: ?{QUOTE}?+Secret\Z")
_BOUNDARY = re.compile(r"apiVersion|---(?<!----)(?!-)")
_OWN_VERSION = re.compile(rf"Secret{QUOTE}?+,?{GAP}{QUOTE}?+apiVersion")
_DATA = re.compile(rf"(?:(?<![A-Za-z])|(?<=\\n))(?:data|stringData){QUOTE}?+: ?(\{{?)")
_VAULT_DATA = re.compile(rf"data{QUOTE}: ?\{{{GAP}{QUOTE}data{QUOTE}: ?\{{")
_JSON_ENTRY = re.compile(rf"(?:{QUOTE},)?{GAP}{QUOTE}[\w.-]{{1,253}}+{QUOTE}: ?(?={QUOTE})")
_YAML_ENTRY = re.compile(
    rf"{QUOTE}?+(?:[\r\n]|\\{{1,8}}+[nr]){{1,2}}+(?: {{0,6}}+\d{{1,6}}\|)?( {{1,40}}+)[\w.-]{{1,253}}+: (?![|>])"
)
_SKIPPED = re.compile(rf"""{QUOTE}?+[^\r\n"'\\]{{0,200}}+""")


def find_in_stores(window: Window) -> Iterator[Finding]:
    text, covered, in_vault = window.text, 0, False
    for word, at in window.find(_WORDS):
        if word == _VAULT:
            in_vault = True
        elif word != _KUBERNETES:
            if _MARKERS[word].match(text, at) and (found := _value_of_record(text, at)):
                yield found
        elif at >= covered and _KIND.search(text, max(at - 24, 0), at + 6) and not text[at + 6 : at + 7].isalpha():
            start, covered = _document(text, at, covered)
            while data := _DATA.search(text, start, covered):
                start = yield from _entries(text, data.end(), _JSON_ENTRY if data[1] else _YAML_ENTRY)
            covered = max(covered, start)
    if in_vault:
        for data in _VAULT_DATA.finditer(text, window.start, window.start + len(window.lower) + _RECORD_CHARS):
            yield from _entries(text, data.end(), _JSON_ENTRY)


def _value_of_record(text: str, at: int) -> Finding | None:
    field = _VALUE.search(text, at, at + _RECORD_CHARS)
    if not field or (text[at] != "/" and _RECORD_END.search(text, at, field.start())):
        field = _VALUE_BEFORE.search(text, max(at - _RECORD_CHARS, 0), at)
    return field and word_value(text, field.end(), _SECRET)


def _document(text: str, at: int, earliest: int) -> tuple[int, int]:
    """Where the Kubernetes object with its `kind` there starts and ends."""
    earliest = max(at - _DOCUMENT_CHARS, earliest)
    start = max((mark.end() for mark in _BOUNDARY.finditer(text, earliest, at)), default=earliest)
    own = _OWN_VERSION.match(text, at)
    after = _BOUNDARY.search(text, own.end() if own else at, at + _DOCUMENT_CHARS)
    return start, after.start() if after else at + _DOCUMENT_CHARS


def _entries(text: str, at: int, entry: re.Pattern[str]) -> Generator[Finding, None, int]:
    """Each value of a flat mapping. Returns where it ends."""
    first = key = entry.match(text, at)
    while first and key and key.groups() == first.groups():  # in YAML, the same indentation
        if found := word_value(text, key.end(), _SECRET):
            yield found
        skipped = _SKIPPED.match(text, key.end())
        at = found.end if found else skipped.end() if skipped else key.end()
        key = entry.match(text, at)
    return at
