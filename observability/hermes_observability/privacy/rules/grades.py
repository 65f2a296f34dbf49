"""How much a value looks like a secret, whatever stands beside it."""

import re
from enum import IntEnum
from functools import cache, lru_cache


class Grade(IntEnum):
    """The weaker the sign beside a value, the higher the grade that it needs to be masked."""

    HARMLESS = 0
    WORD = 1  # swordfish
    CHOSEN = 2  # hunter2, lantern-otter-maple
    COMPLEX = 3  # Winter2031harbor
    RANDOM = 4


#: What is never a secret: a pattern for the whole value, and an example.
HARMLESS = (
    (r"\[masked:\w+\]?.*|\[cut from .*", "[masked:token]"),
    (r"\$[{(\[].*|\$(?:env:)?[A-Z_][A-Z0-9_]*|\$(?:env:)?[A-Za-z_]+\d?(?:[.\[-].*)?|\$\d|%\w+%", "${DB_PASSWORD}"),
    (r"[#@%]?\{.*|.*(?:\$\{|\{\{|#\{).*|.*\{[a-z_.]+\}.*|<.*>|<[%?].*|\[[^\W\d][\w -]*\]|__\w+__|@\w+@", "{{ pw }}"),
    (r"%\(?\w*\)?[srvq%].{0,3}|[:@][a-z_]+|![A-Za-z_]+(?: .*)?|[*&][a-z_-]+", "%(password)s"),
    (r".*(?:\.\.\.|…|\*\*\*|•••|●●●|(?i:x{5}|(?<![a-z\d])xxx(?![a-z\d]))).*|\W*|(?P<one>.)(?P=one)+", "sk-...abcd"),
    (r"(?i:.*(?:example|placeholder|redacted|change[_-]?(?:me|it|this)|replace[_-]?(?:me|with|this)).*)", "changeme"),
    (
        r"(?i:(?:.*[\W_])?(?:your|tu|deine?|ihre?|votre|seu|sua|tu[oa]|jouw|insert|paste|enter|dummy|fake|sample|todo|tbd|here)(?:[\W_].*)?)",
        "wx_your_key_here",
    ),
    (
        r"(?i:your[a-z]*\d{0,3}|(?:\w+[_-])?(?:abc|xyz|def|123|456|789|foo|bar){2,}|.*(?:abcdefgh|123456789).*)",
        "abc123",
    ),
    (r"(?i:(?:my|new|old|the|some|user|db|test|api)(?:password|passwd|pass|secret|token|key|apikey))", "mypassword"),
    (r"[A-Z][A-Z\d]{0,11}(?:_[A-Z\d]{1,14})+", "DEMO_KEY"),
    (
        r"(?:[a-z][a-z\d+]*:)?(?://|\\+/\\+/)[\w-]+[.:/].*|(?:arn|urn|vault|file|ref|keyring|ssm|secret|sha\d+|md5|env):.*",
        "op://shop/db",
    ),
    (r"\$(?:\d[a-z]?|y|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$.*|pbkdf2\S*\$.*|ENC[(\[].*|SHA256:.*", "$2b$12$R9h/cIPz"),
    (r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|/?(?:[a-z._-][a-z\d._-]*|Users|Library)(?:/[\w. @-]{0,24}){2,}|/[a-z]+", "~/a"),
    (r"/?[a-z._-]+/[a-z\d._-]{1,24}|/(?:etc|run|var|home|opt|srv|usr|mnt|tmp)/.*", "prod/db-2024a"),
    (r"[\w./-]+\.(?:pem|key|crt|p12|pfx|jks|pub|gpg|json|ya?ml|toml|txt|csv|log|conf|md|py|[jt]sx?|sh|env)", "a2.pem"),
    (r"[\w.+-]+@[a-z\d-]+(?:\.[a-z\d-]+)*\.[a-z]{2,8}|(?:[a-z\d-]+\.){2,}[a-z]{2,8}(?::\d+)?", "ann1@shop.test"),
    (
        r"[~^<>=v]*\d+(?:[.:/,-]\d+)+(?:T[\d:.+-]+Z?|[.+-]?[a-z]{1,5}\.?\d*)?|\d{1,3}|-\d+|0x[\da-fA-F]{1,40}|\d+(?:_\d{3})+",
        "2026-01-02",
    ),
    (r"(?i:\d+-?(?:[a-z]{1,2}|(?:bit|byte|char|character|digit|day|hour|min|minute|sec|second|month)s?))", "30days"),
    (
        r"(?i:(?:(?:sha|md|aes|rsa|[hrep]s|ed|x|utf|base|u?int|float|oauth|argon|pbkdf|pkcs|rfc|iso|tls|ipv|fido|wpa"
        r"|cve|scram|hmac|curve|chacha|poly|varchar|saml)[#_v-]?\d{0,5}(?:\.\d|id|gcm|cbc|psk|url)?[_./-]?)+|1password)",
        "scram-sha-256",
    ),
    (r"[Tt]est[A-Z_]\w{7,}|pk[_-](?:live|test|lf)[_-].*", "TestLoginWith2FA"),
    (r"[rbf]?[\^(].*\$|.*(?:\\[dswS][+*{]|\(\?[:=!<P]|\[\^|a-z|A-Z|0-9\]).*", "[a-z]{8}"),
)

#: Words of sentences, states, types and well-known defaults. A value that is made with them is no passphrase.
ORDINARY = frozenset(
    """a an the and or not no yes of to in on at by for from with is are was be been has have must should can cannot
    will may if it its this that my our you we see use used using set unset get new old same as per via than only
    true false null none nil undefined nan empty blank default auto off enabled disabled required optional
    unknown missing present invalid valid incorrect correctly wrong expired expires changed unchanged updated reset
    failed failure passed skipped error ok success successful successfully accepted rejected denied ignored pending
    hidden masked removed omitted encrypted hashed stored saved provided configured generated rotated revoked locked
    weak strong medium short long too never always prompt ask plain text string str bytes int integer number bool
    boolean any object array list dict map char varchar secretstr await async lambda function return self value
    example test testing demo production development staging local localhost administrator files compat systemd
    include omit inherit required requisite sufficient authentication authorization protected sensitive confidential
    manager field input name username user email file path type length forgot confirm please again least characters
    erforderlich ungültig falsch geändert abgelaufen vergessen requerida obligatoria incorrecta requis obligatoire
    oublié obrigatória inválida obbligatoria verplicht wymagane""".split()  # noqa: SIM905
)

_JUDGED = 200  # characters; to judge all of each value would take quadratic time
_PIECES = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+|\d+")
_SPEAKABLE = re.compile(r"(?i)(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|q[^ul]|[jvx][^aeiouytpc]))[a-z]{3,}|[^ -~]+")
_ABOUT_SECRETS = re.compile(r"pass(?:w(?:or)?d|phrase)?|pwd?|secrets?|tokens?|keys?|cred(?:ential)?s?|auth|apikey")
_SIGN = re.compile(r"[!@#$%^&*+~?].|\w[!#$%]")


@cache
def _harmless() -> re.Pattern[str]:
    return re.compile("|".join(pattern for pattern, _ in HARMLESS), re.DOTALL)


def grade(value: str) -> Grade:
    return _grade(value[:_JUDGED])


@lru_cache(maxsize=1024)
def _grade(value: str) -> Grade:
    if len(value) < 3 or _harmless().fullmatch(value):
        return Grade.HARMLESS
    if value.isdigit():
        return Grade.CHOSEN if len(value) >= 6 else Grade.WORD
    pieces = _PIECES.findall(value)
    if " " in value or not value.isascii() and not any(map(str.isdigit, pieces)):
        return _of_words(value, re.findall(r"[^\W_]+", value.lower()))
    size, parts = sum(map(len, pieces)), len(re.findall(r"[^\W_]+", value))
    in_words = sum(len(piece) for piece in pieces if _SPEAKABLE.fullmatch(piece))
    digits, sign = any(map(str.isdigit, pieces)), bool(_SIGN.search(value))
    changes = len(pieces) - parts  # between letters, capitals and digits
    if size >= 12 and in_words < size * (0.6 if digits else 0.45) and (changes >= 3 or _few_vowels(value)):
        return Grade.RANDOM
    if size >= 16 and changes >= size / 3.5 + (not digits):
        return Grade.RANDOM
    if not (digits or sign) and size < 100:
        return _of_words(value, [piece.lower() for piece in pieces])
    if parts > 1 and not sign and value.islower() and any(map(_ABOUT_SECRETS.fullmatch, pieces)):
        return Grade.HARMLESS  # the name of a secret, such as db-password-v2
    mixed = not (value.islower() or value.isupper())
    if len(value) >= 8 and (digits + sign + mixed >= 2 or changes >= 4):
        return Grade.COMPLEX
    return Grade.CHOSEN if len(value) >= 6 else Grade.WORD


def _few_vowels(value: str) -> bool:
    return value.isalnum() and sum(map(value.lower().count, "aeiou")) < len(value) / 4


def _of_words(value: str, words: list[str]) -> Grade:
    ordinary = sum(word in ORDINARY for word in words)
    if ordinary * 3 > len(words) or (ordinary and " " in value) or any(map(_ABOUT_SECRETS.fullmatch, words)):
        return Grade.HARMLESS
    if " " in value and (not value.isascii() or value[0].isupper() and len(words) > 2 or value[-1] in ".:?"):
        return Grade.HARMLESS  # a sentence
    passphrase = len(words) >= 3 and min(map(len, words)) >= 3 and not ordinary and " " not in value
    return Grade.CHOSEN if passphrase else Grade.WORD
