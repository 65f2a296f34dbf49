"""Which names say that their value is a secret, and which values can be one."""

import re
from functools import lru_cache
from typing import NamedTuple

ENDINGS = (
    *("password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "key"),
    *("passwords", "secrets", "keys", "pw", "pat", "psk", "creds", "passcode", "salt"),
    *("authorization", "cookie", "auth", "credential", "credentials", "signature", "sig"),
)
SUFFIXES = ("prod", "production", "dev", "staging", "test", "live", "old", "new", "base", "value", "b64", "base64")
# After a secret's name, these say which one it is, or in what form.
_QUALIFIERS = frozenset(
    {
        *SUFFIXES,
        *("stage", "stg", "prd", "qa", "uat", "sandbox", "local", "development", "ci", "us", "eu"),
        *("readonly", "ro", "rw", "admin", "root", "primary", "secondary", "replica", "backup", "previous"),
        *("b", "v", "data", "string", "binary", "plain", "plaintext", "hex", "confirm", "confirmation"),
    }
)
# These say that the value is about the secret, and is not the secret.
_DESCRIPTIONS = re.compile(
    r"(?:file|filename|path|dir|url|uri|endpoint|host|name|id|arn|ref|env|var|field|header|param|prefix|suffix|type|kind"
    r"|format|pattern|re|regex|char|alphabet|algorithm|alg|hash|hasher|digest|sha|fingerprint|method|mode|version|label"
    r"|prompt|hint|message|error|length|len|size|count|limit|ttl|timeout|expire|expiry|expiration|at|time|date|policy"
    r"|provider|source|store|backend|manager|class|command|cmd|scope|issuer|audience|address|model|encoding|usage"
    r"|agent)s?"
)
_MOST_SUFFIXES = 3

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_KEYS = re.compile(
    r"(?:api|secret|private|access|signing|encryption|master|license|account|auth|app|subscription|admin|role"
    r"|priv|client|preshared|consumer|hmac|jwt)key$"
)
_SECRET_TOKENS = re.compile(r"(?:access|refresh|auth|api|bot|bearer|session|security|private|app|id)token$")
_OTHER_TOKENS = re.compile(r"(?:page|next|continuation|cursor|sync|eos|bos|pad|unk)token$")
_PASSES = re.compile(
    r"(?:db|database|pg|sql|smtp|mail|user|admin|root|redis|ftp|ssh|proxy|auth|store|key|bind|wifi|require)(?:pass|pwd?)$"
)
_PLACEHOLDER = re.compile(
    r"""\$\{.*|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\{\{.*|[$#]?\{[\w.\[\]()'"!: -]*\}?|<[^<>]*>|%\(?\w*\)?[sr%]"""
    r"|\[masked:\w+\]?|[\W_]*|[A-Z]+(?:_[A-Z]+)+|.{0,12}(?:\.\.\.|\*\*\*|…)"
    r"|(?i:x+|your[\W_].*|true|false|null|none|nil|undefined|yes|no|str|string|required|optional|\[?redacted\]?)"
)
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|/(?:[a-z._-][\w.-]*|Users|Library|Volumes)(?:/[\w. @-]*)+|/[a-z]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{20,}")
_REGEX = re.compile(r"\\[dswb.]|\(\?|[a0A]-[z9Z]")
_LETTER, _DIGIT, _SPACE = re.compile(r"[A-Za-z]"), re.compile(r"\d"), re.compile(r"\s")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|digest|apikey|api-key|key|negotiate|ntlm)(?: +|%20)")


class Name(NamedTuple):
    kind: str
    certain: bool  # otherwise the name is also used for harmless things, and only a random value is masked


@lru_cache(maxsize=2048)
def secret_name(name: str, in_query: bool = False) -> Name | None:
    """What kind of secret goes by that name, if any. Under a suffix that is not known, it is never certain."""
    words = [word.lower() for word in _WORD.findall(name)]
    variable, certain = name.isupper() and len(words) > 1, True
    for dropped in range(min(_MOST_SUFFIXES + 1, len(words))):
        found = _by_ending(words[: len(words) - dropped], variable, in_query)
        if found and (certain or (found.certain and found.kind not in ("cookie", "authorization"))):
            return found if certain else found._replace(certain=False)
        if _DESCRIPTIONS.fullmatch(last := words[-dropped - 1]) or last in ("key", "token"):
            break
        certain &= last in _QUALIFIERS
    return None


def _by_ending(words: list[str], variable: bool, in_query: bool) -> Name | None:
    joined, last = "".join(words), words[-1]
    if last in ("passwords", "secrets", "keys"):
        single = _by_ending([*words[:-1], last[:-1]], False, False)
        return single and single._replace(certain=False)
    variable &= len(words) > 1
    if (
        joined.endswith(("password", "passwd", "passphrase", "passcode"))
        or _PASSES.search(joined)
        or last in ("pwd", "psk")
    ):
        return Name("password", True)
    if last in ("pass", "pw"):
        return Name("password", variable)
    if last == "salt" and variable:
        return Name("secret", False)
    if last == "pat":  # a personal access token, or a pattern
        return Name("token", False)
    if joined.endswith("secret"):
        return Name("secret", True)
    if joined.endswith("token") and not _OTHER_TOKENS.search(joined):
        return Name("token", variable or bool(_SECRET_TOKENS.search(joined)))
    if _SECRET_KEYS.search(joined):
        return Name("api_key", True)
    if last == "key" and (variable or in_query) and not {"public", "session", "cache"} & set(words):
        return Name("api_key", False)
    if last in ("authorization", "cookie"):
        return Name(last, True)
    if last in ("auth", "credential", "credentials", "creds") or (in_query and last in ("sig", "signature")):
        return Name("credential", False)
    return None


def secret_start(name: Name, value: str) -> int | None:
    """Where the secret starts in a literal value under that name: after a word such as `Bearer`. None if harmless."""
    scheme = _SCHEME.match(value) if name.kind != "password" else None
    start = scheme.end() if scheme else 0
    value = value[start : start + 200]
    if len(value) < 3 or is_placeholder(value) or is_path(value):
        return None
    if name.kind == "cookie":
        secret = "=" in value or looks_random(value)
    elif name.kind == "authorization":
        secret = bool(scheme) or looks_random(value) or "Signature=" in value or "Credential=" in value
    elif name.certain:
        secret = name.kind in ("password", "secret") or (len(value) >= 6 and not _SPACE.search(value))
    else:
        secret = looks_random(value) and "://" not in value and not _REGEX.search(value)
    return start if secret else None


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value)) and not (len(value) > 5 and len(set(value)) > 4 and _all_signs(value))


def is_path(value: str) -> bool:
    # One base64 key in 64 starts with a slash.
    base64 = _BASE64.fullmatch(value) and sum(map(str.isupper, value)) > len(value) / 6
    return bool(_PATH.fullmatch(value)) and not base64


def looks_random(value: str) -> bool:
    if len(value) < 10 or _SPACE.search(value) or not _LETTER.search(value):
        return False
    return bool(_DIGIT.search(value)) or (len(value) >= 20 and len(_WORD.findall(value)) > len(value) / 3.5)


def _all_signs(value: str) -> bool:
    return not any(character.isalnum() for character in value)
