"""Masks secrets in text. JSON text stays valid JSON."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from hermes_observability._util.json_text import is_json
from hermes_observability.model.spans import GUESS
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.search import find_secrets
from hermes_observability.privacy.structures import FoundSecret

_PIECE = 16_384  # the user's patterns see a piece at a time, which bounds the cost of a slow one
_PATTERN_OVERLAP = 4096
_AROUND = 240
_CLEAN_TEXTS_KEPT = 20_000
_MASK = re.compile(r"\[masked:[a-z_]{1,30}\]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\w.+-]++')
_OPEN_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?\Z")


def mask(kind: str) -> str:
    return f"[masked:{kind}]"


class Redactor:
    """A masker of what the rules find, of the profile's own secrets, and of what the user's patterns match."""

    def __init__(self, secrets: KnownSecrets | Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._own = secrets if isinstance(secrets, KnownSecrets) else KnownSecrets(secrets)
        self._patterns = [re.compile(pattern, re.MULTILINE) for pattern in patterns]
        self._clean: set[int] = set()  # hashes of texts in which the rules found nothing; most come several times

    @property
    def known(self) -> int:
        """A number that grows when the profile gains a secret."""
        return len(self._own)

    def redact(self, text: str, seen: KnownSecrets | None = None) -> tuple[str, list[str]]:
        """The masked text and the kinds found. Clean text comes back as the same object.

        `seen` holds the secrets of the text's conversation. They are masked too, and those found here are added.
        """
        kinds: dict[str, None] = {}
        by_rule = self.learn(text, seen)
        for _ in range(4):
            if not (findings := _merge(text, [*by_rule, *self._find(text, seen)])):
                break
            masked = _replace(text, findings)
            if is_json(text) and not is_json(masked):
                masked = _replace(text, list(_within_json_values(text, findings)))
            if masked == text:
                break
            text = masked
            kinds.update(dict.fromkeys(finding.kind for finding in findings))
            by_rule = list(_uncovered(text))
        return text, list(kinds)

    def learn(self, text: str, seen: KnownSecrets | None) -> list[FoundSecret]:
        """What the rules find in the text. Its values are added to `seen`."""
        if hash(text) in self._clean:
            return []
        if not (findings := find_secrets(text)):
            if len(self._clean) >= _CLEAN_TEXTS_KEPT:
                self._clean.clear()
            self._clean.add(hash(text))
        if seen is not None:
            for start, end, kind, _ in sorted(findings, key=lambda finding: finding.kind == GUESS):
                seen.learn(text[start:end], kind)
        return findings

    def _find(self, text: str, seen: KnownSecrets | None) -> list[FoundSecret]:
        findings = [*self._own.find(text), *(seen.find(text) if seen else ())]
        return findings + self._find_patterns(text) if self._patterns else findings

    def _find_patterns(self, text: str) -> list[FoundSecret]:
        # In JSON text a line starts after the letter n, where neither \b nor ^ would match.
        unescaped = text.replace("\\n", "\n\n").replace("\\r", "\n\n").replace("\\t", "\t\t")
        ends: dict[tuple[int, int], int] = {}
        for number, pattern in enumerate(self._patterns):
            for view in (text,) if unescaped == text else (unescaped, text):
                for match in _matches(pattern, view):
                    ends.setdefault((number, match.start()), match.end())
        return [FoundSecret(start, end, "pattern") for (_, start), end in ends.items()]


def _uncovered(text: str) -> Iterator[FoundSecret]:
    """A mask can uncover a secret that was glued to the one it replaces, so the lines around masks are read again."""
    stretches: list[tuple[int, int]] = []
    for found in _MASK.finditer(text):
        start = max(found.start() - _AROUND, 0)
        start = stretches.pop()[0] if stretches and start <= stretches[-1][1] else start
        stretches.append((start, found.end() + 2 * _AROUND))
    for start, end in stretches:
        for each in find_secrets(text[start:end]):
            # What is close to an edge may only seem a secret because its surroundings are cut off.
            if (start == 0 or each.start > _AROUND // 2) and (end >= len(text) or each.end < end - start):
                yield each._replace(start=start + each.start, end=start + each.end)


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


def _merge(text: str, findings: list[FoundSecret]) -> list[FoundSecret]:
    """In order, with overlaps joined, and without what lies inside an earlier mask."""
    if not findings:
        return []
    masks = [match.span() for match in _MASK.finditer(text)]
    merged: list[FoundSecret] = []
    for finding in sorted(findings, key=lambda each: each.start):
        before = bisect_right(masks, (finding.start, len(text))) - 1
        if before >= 0 and finding.end <= masks[before][1]:
            continue
        finding = _with_whole_escapes(text, finding)
        if merged and finding.start < merged[-1].end:
            kind = finding.kind if merged[-1].kind == GUESS else merged[-1].kind
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, finding.end), kind=kind)
        else:
            merged.append(finding)
    return merged


def _with_whole_escapes(text: str, finding: FoundSecret) -> FoundSecret:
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


def _replace(text: str, findings: list[FoundSecret]) -> str:
    pieces, position = [], 0
    for start, end, kind, quotes in findings:
        pieces += [text[position:start], quotes, mask(kind), quotes]
        position = end
    return "".join([*pieces, text[position:]])


def _within_json_values(text: str, findings: list[FoundSecret]) -> Iterator[FoundSecret]:
    """The findings, cut up so that JSON's own quotes, commas and brackets stay."""
    first = 0
    for token in _JSON_TOKEN.finditer(text):
        start, end = token.span()
        while first < len(findings) and findings[first].end <= start:
            first += 1
        index = first
        while index < len(findings) and (finding := findings[index]).start < end:
            if text[start] != '"':
                yield FoundSecret(start, end, finding.kind, '"')
                break
            inside = finding._replace(start=max(finding.start, start + 1), end=min(finding.end, end - 1))
            if inside.start < inside.end:
                yield inside
            index += 1
