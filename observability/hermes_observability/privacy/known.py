"""Secrets that are known by their value. They are held in memory, and never written anywhere."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from hermes_observability._util.variables import variable
from hermes_observability.privacy.rules.grades import Grade, grade
from hermes_observability.privacy.rules.names import secret_name
from hermes_observability.privacy.rules.places import OTHER_LABELS
from hermes_observability.privacy.search import find_secrets
from hermes_observability.privacy.structures import FoundSecret, value_under

_FEW = 24  # up to so many, it is quicker to search for each than to use the index
_GRAM = 4
_INDEXED = 2 * _GRAM - 1  # wherever a text of this length stands, it covers one of the aligned groups of 4 characters
_LONGEST = 4096
_ORDINARY_WORD = 8  # a password of as many letters or fewer would blank ordinary words


class KnownSecrets:
    """A growing set of values. Searching a text for them takes the same time however many there are."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._kinds: dict[str, str] = {}  # by form
        self._by_gram: dict[int, list[str]] = {}
        self._short: list[str] = []
        self._weak: set[str] = set()  # these count only as whole words
        self.update(values)

    def __len__(self) -> int:
        return len(self._kinds)

    def since(self, count: int) -> list[str]:
        """The forms that were added after there were so many."""
        return list(self._kinds)[count:] if count < len(self._kinds) else []

    def update(self, values: Iterable[str]) -> None:
        for value in values:
            if value.strip():
                self._add(value, "known_secret")

    def learn(self, written: str, kind: str) -> None:
        """Remember a value that a rule has masked, unless it is so weak that ordinary text may hold it."""
        if written in self._kinds or len(written) > _LONGEST:
            return
        for value in _readings(written):
            level = grade(value)
            if level >= Grade.CHOSEN or (level is Grade.WORD and len(value) > _ORDINARY_WORD):
                self._add(value, kind)
                if level <= Grade.CHOSEN and (value.isalpha() or len(value) < 10):
                    self._weak.add(value)

    def find(self, text: str) -> Iterator[FoundSecret]:
        for form in self._kinds if len(self._kinds) <= _FEW else self._likely(text):
            at = text.find(form)
            while at >= 0:
                if form not in self._weak or _WHOLE.match(text, at) and not _GOES_ON.match(text, at + len(form)):
                    yield FoundSecret(at, at + len(form), self._kinds[form])
                at = text.find(form, at + len(form))

    def _likely(self, text: str) -> set[str]:
        data = text.encode("ascii", "replace")
        grams = self._by_gram.keys() & memoryview(data)[: len(data) - len(data) % _GRAM].cast("I").tolist()
        return {*self._short, *(form for gram in grams for form in self._by_gram[gram])}

    def _add(self, value: str, kind: str) -> None:
        for form in () if value in self._kinds else _forms(value) - self._kinds.keys():
            self._kinds[form] = kind
            data = form.encode("ascii", "replace")[-_INDEXED:]  # keys of one service begin alike
            if len(data) < _INDEXED:
                self._short.append(form)
                continue
            for start in range(_GRAM):
                self._by_gram.setdefault(memoryview(data[start : start + _GRAM]).cast("I")[0], []).append(form)


_WHOLE = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<= -[a-zA-Z])")
_GOES_ON = re.compile(r"[A-Za-z0-9]")


def _readings(written: str) -> set[str]:
    """What a masked stretch may stand for: it can be escaped for JSON or a URL, or be a list or a cookie."""
    readings = {written, unquote(written)}
    for _ in range(2):
        readings |= {re.sub(r"""\\(["'\\/])""", r"\1", each) for each in readings if "\\" in each}
    parts = re.split(r"""\\+[nr]|[\s"',;:\\]|=(?=[^=])""", written)
    return readings | {part for part in parts if part != written and grade(part) is Grade.RANDOM}


def _forms(secret: str) -> set[str]:
    """A secret as it is, and as JSON, URLs and regular expressions escape it."""
    if secret.isascii() and secret.isalnum():
        return {secret}
    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), re.escape(secret)}
    forms.add(re.sub(r"([$.*+?^()\[\]{}|])", r"\\\1", secret))
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=escaped)[1:-1] for form in forms for escaped in (True, False)}
    return forms | {secret.replace("/", "\\/")}


_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|_(?:PASS|PW|PAT|PSK)$")
_HARMLESS_VARIABLE = re.compile(r"PUBLIC|PUBLISHABLE|^HERMES_SESSION_KEY$|KEYRING|KEYBOARD")
_REFERENCES = ("_ENV", "_FILE", "_PATH", "_DIR")  # such a variable says where a secret is
_ORDINARY = re.compile(
    r"(?i)[\d.,_ -]+|true|false|(?:dis|en)abled|required|optional|default|password|changeme|placeholder|not-needed"
    r"|no-key-required|lm-?studio|localhost|undefined|application/[\w.+-]+|https?://[^@?]*"
)
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|/(?:[a-z._-]+|Users|Library|Volumes)(?:/[\w. @-]*)*")
_MIN_SECRET = 8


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
    return list(dict.fromkeys(value for value in usable if not (_ORDINARY.fullmatch(value) or _PATH.fullmatch(value))))


def _header_values(headers: str) -> Iterator[str]:
    for header in re.split(r"[,\n]", headers):
        name, _, value = (part.strip(" \"'{}\r") for part in re.sub(":|=", "=", header, count=1).partition("="))
        # A project's or a tenant's name is often an ordinary word.
        if not re.fullmatch(r"[a-z_-]*", value) or re.search(r"(?i)auth|key|token|secret|pass", name):
            yield from (unquote(value).rpartition(" ")[2], value.rpartition("%20")[2].rpartition(" ")[2])


def secrets_in_fields(document: object, field: str = "") -> Iterator[str]:
    """The values that have a secret's name, in a document that is known to hold credentials."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield from secrets_in_fields(value, str(key))
    elif isinstance(document, list):
        for value in document:
            yield from secrets_in_fields(value, field)
    elif isinstance(document, str) and (name := secret_name(field)):
        start = value_under(name, document)
        if start is not None and len(document) - start >= _MIN_SECRET:
            yield document[start:]


def secrets_in_words(line: str) -> Iterator[str]:
    """Those in a command line or an address that logs in. There a random word is one, unless it is called an id."""
    found = [line[start:end] for start, end, _, _ in find_secrets(line)]
    for word in re.finditer(r"(?<![\w@-])[\w-]{16,}", line):
        if grade(word[0]) is Grade.RANDOM and not re.search(rf"{OTHER_LABELS}\Z", line[: word.start()][-40:]):
            found.append(word[0])
    return (value for each in found for value in {each, unquote(each)} if len(value) >= _MIN_SECRET)
