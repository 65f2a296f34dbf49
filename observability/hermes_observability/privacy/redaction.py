"""Masks secrets in text. JSON text stays valid JSON."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from hermes_observability._util.json_text import is_json
from hermes_observability._util.variables import variable
from hermes_observability.privacy.secret_commands import find_in_commands
from hermes_observability.privacy.secret_fields import find_in_phrases, find_named
from hermes_observability.privacy.secret_names import is_path
from hermes_observability.privacy.secret_pairs import find_paired
from hermes_observability.privacy.secret_rules import Finding, Window, find_in_addresses, find_keys, find_private_keys
from hermes_observability.privacy.secret_stores import find_in_stores

_PIECE = 16_384
_OVERLAP = 160  # more than the longest name or prefix
_PATTERN_OVERLAP = 4096
_FINDERS = (
    find_private_keys,
    find_keys,
    find_in_addresses,
    find_named,
    find_in_phrases,
    find_paired,
    find_in_commands,
    find_in_stores,
)
_MASK = re.compile(r"\[masked:[a-z_]{1,30}\]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\w.+-]++')
_OPEN_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?\Z")

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|_(?:PASS|PW|PAT|PSK)$")
_HARMLESS_VARIABLE = re.compile(r"PUBLIC|PUBLISHABLE|^HERMES_SESSION_KEY$|KEYRING|KEYBOARD")
_REFERENCES = ("_ENV", "_FILE", "_PATH", "_DIR")  # such a variable says where a secret is
_ORDINARY = re.compile(
    r"(?i)[\d.,_ -]+|true|false|(?:dis|en)abled|required|optional|default|password|changeme|placeholder|not-needed"
    r"|no-key-required|lm-?studio|localhost|undefined|application/[\w.+-]+|https?://[^@?]*"
)
_MIN_SECRET = 8


def mask(kind: str) -> str:
    return f"[masked:{kind}]"


def secret_values(env: Mapping[str, str]) -> list[str]:
    """The values of the variables that hold secrets, to be masked wherever they turn up."""
    values: list[str] = []
    for name in env:
        value = variable(env, name) or ""
        if name.upper().endswith(_REFERENCES):
            continue
        if name.upper().endswith("_HEADERS"):
            values += _header_values(value)
        elif _SECRET_VARIABLE.search(name.upper()) and not _HARMLESS_VARIABLE.search(name.upper()):
            # A pool of keys is one variable.
            values += [value, *(part.strip() for part in value.split(",") if len(part) >= 16)]
    usable = (value for value in values if len(value) >= _MIN_SECRET)
    return list(dict.fromkeys(value for value in usable if not (_ORDINARY.fullmatch(value) or is_path(value))))


def _header_values(headers: str) -> Iterator[str]:
    for header in re.split(r"[,\n]", headers):
        name, _, value = (part.strip(" \"'{}\r") for part in re.sub(":|=", "=", header, count=1).partition("="))
        # A project's or a tenant's name is often an ordinary word.
        if not re.fullmatch(r"[a-z_-]*", value) or re.search(r"(?i)auth|key|token|secret|pass", name):
            yield from (unquote(value).rpartition(" ")[2], value.rpartition("%20")[2].rpartition(" ")[2])


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        forms = sorted({form for secret in secrets if secret.strip() for form in _forms(secret)})
        self._secrets = [(form[:_OVERLAP].encode("ascii", "replace"), form) for form in forms]
        self._patterns = [re.compile(pattern, re.MULTILINE) for pattern in patterns]

    def redact(self, text: str) -> tuple[str, list[str]]:
        """The masked text and the kinds found. Clean text comes back as the same object."""
        kinds: dict[str, None] = {}
        stretches = [(0, len(text))]
        for _ in range(4):
            if not (findings := _merge(text, self._find(text, stretches))):
                break
            masked = _replace(text, findings)
            if is_json(text) and not is_json(masked):
                masked = _replace(text, list(_within_json_values(text, findings)))
            if masked == text:
                break
            text = masked
            kinds.update(dict.fromkeys(finding.kind for finding in findings))
            # A mask can uncover a secret that was glued to the one it replaces.
            stretches = _around_masks(text)
        return text, list(kinds)

    def _find(self, text: str, stretches: list[tuple[int, int]]) -> list[Finding]:
        findings: list[Finding] = []
        covered = 0
        for window in _windows(text, stretches):
            if covered < window.start + len(window.ascii):
                for finder in _FINDERS:
                    for finding in finder(window):
                        findings.append(finding)
                        covered = max(covered, finding.end)
            findings += self._find_secrets(window)
        return findings + self._find_patterns(text) if self._patterns else findings

    def _find_secrets(self, window: Window) -> Iterator[Finding]:
        for head, secret in self._secrets:
            at = -1
            while (at := window.ascii.find(head, at + 1)) >= 0:
                if window.text.startswith(secret, window.start + at):
                    yield Finding(window.start + at, window.start + at + len(secret), "known_secret")

    def _find_patterns(self, text: str) -> list[Finding]:
        # In JSON text a line starts after the letter n, where neither \b nor ^ would match.
        unescaped = text.replace("\\n", "\n\n").replace("\\r", "\n\n").replace("\\t", "\t\t")
        ends: dict[tuple[int, int], int] = {}
        for number, pattern in enumerate(self._patterns):
            for view in (text,) if unescaped == text else (unescaped, text):
                for match in _matches(pattern, view):
                    ends.setdefault((number, match.start()), match.end())
        return [Finding(start, end, "pattern") for (_, start), end in ends.items()]


def _windows(text: str, stretches: list[tuple[int, int]]) -> Iterator[Window]:
    for first, last in stretches:
        for middle in range(first, last, _PIECE):
            start = max(middle - _OVERLAP, 0)
            piece = text[start : min(middle + _PIECE, last)].encode("ascii", "replace")
            yield Window(text, start, piece, piece.lower(), {})


def _around_masks(text: str) -> list[tuple[int, int]]:
    stretches: list[tuple[int, int]] = []
    for found in _MASK.finditer(text):
        start = stretches.pop()[0] if stretches and found.start() - _OVERLAP <= stretches[-1][1] else found.start()
        stretches.append((start, found.end() + _OVERLAP))
    return stretches


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        end = position + _PIECE
        for match in pattern.finditer(text, position, end + _PATTERN_OVERLAP):
            if match.start() >= end:
                break
            whole = pattern.match(text, match.start()) if match.end() == end + _PATTERN_OVERLAP else match
            if whole and whole[0]:
                position = whole.end()
                yield whole
        position = max(position, end)


def _forms(secret: str) -> set[str]:
    """A secret as it is, and as JSON and URLs escape it."""
    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw)}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=escaped)[1:-1] for form in forms for escaped in (True, False)}
    return forms | {secret.replace("/", "\\/")}


def _merge(text: str, findings: list[Finding]) -> list[Finding]:
    """In order, with overlaps joined, and without what lies inside an earlier mask."""
    if not findings:
        return []
    masks = [match.span() for match in _MASK.finditer(text)]
    merged: list[Finding] = []
    for finding in sorted(findings, key=lambda each: each.start):
        before = bisect_right(masks, (finding.start, len(text))) - 1
        if before >= 0 and finding.end <= masks[before][1]:
            continue
        finding = _with_whole_escapes(text, finding)
        if merged and finding.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, finding.end))
        else:
            merged.append(finding)
    return merged


def _with_whole_escapes(text: str, finding: Finding) -> Finding:
    start, end = finding.start, finding.end
    if text[start] in '\\"/nrtbfu0123456789acdeABCDEF' and (cut := _OPEN_ESCAPE.search(text, max(start - 5, 0), start)):
        start = cut.start() if len(cut[0]) > 1 or text[start] in '\\"/nrtbfu' else start
        while start < finding.start and text[start - 1 : start] == "\\":
            start -= 1
    if cut := _OPEN_ESCAPE.search(text, max(end - 5, start), end):
        backslashes = cut.start() + 1 - start - len(text[start : cut.start() + 1].rstrip("\\"))
        if backslashes % 2:
            end = min(cut.start() + (6 if text.startswith("u", cut.start() + 1) else 2), len(text))
    return finding._replace(start=start, end=end)


def _replace(text: str, findings: list[Finding]) -> str:
    pieces, position = [], 0
    for start, end, kind, quotes in findings:
        pieces += [text[position:start], quotes, mask(kind), quotes]
        position = end
    return "".join([*pieces, text[position:]])


def _within_json_values(text: str, findings: list[Finding]) -> Iterator[Finding]:
    """The findings, cut up so that JSON's own quotes, commas and brackets stay."""
    first = 0
    for token in _JSON_TOKEN.finditer(text):
        start, end = token.span()
        while first < len(findings) and findings[first].end <= start:
            first += 1
        index = first
        while index < len(findings) and (finding := findings[index]).start < end:
            if text[start] != '"':
                yield Finding(start, end, finding.kind, '"')
                break
            inside = finding._replace(start=max(finding.start, start + 1), end=min(finding.end, end - 1))
            if inside.start < inside.end:
                yield inside
            index += 1
