"""Secrets that are known by their place: in a command, a call that logs in, or a database's address."""

import re
from collections.abc import Iterator
from functools import cache

from hermes_observability.privacy.secret_fields import word_value
from hermes_observability.privacy.secret_names import Name, secret_start
from hermes_observability.privacy.secret_pairs import QUOTE
from hermes_observability.privacy.secret_rules import Finding, Window

_PASSWORD, _COOKIE = Name("password", True), Name("cookie", True)
_REACH = 240
_ARGUMENTS = r"(?:\.exe)? (?:(?:[^\n|;&\\]|\\++[^n])*? )?"  # between a command and its flag
_USER = r"[\w.@/-]{1,80}+"
_USER_AND_COMMA = rf"{QUOTE}{_USER}{QUOTE}, ?(?={QUOTE})"

# For each short flag: the commands in which it takes a secret, and what lies between it and the secret.
_FLAGS = {
    "p": [
        (r"mongo(?:sh|dump|restore|export|import)?|cqlsh|useradd|login|rabbitmqadmin", " "),
        (r"mariadb(?:-dump)?|7za?|rar|unrar", ""),
    ],
    "P": [(r"zip|unzip|sqlcmd|bcp|ipmitool|mosquitto_[ps]ub", " ")],
    "w": [(r"ldap[a-z]{3,6}|add-(?:generic|internet)-password", " ")],
    "k": [(r"openssl", " ")],
    "N": [(r"ssh-keygen", " ")],
    "a": [(r"https?|xh", rf" {QUOTE}?{_USER}:"), (r"(?:redis|valkey)-cli", " ")],
    "u": [(r"lftp", rf" {QUOTE}?{_USER},")],
    "U": [(r"smbclient|rpcclient", rf" {QUOTE}?{_USER}%")],
    "b": [(r"curl", " "), (r"htpasswd", rf"[a-zA-Z]{{0,3}} (?:\S{{1,200}} )?{_USER} (?=[^\s|>&])"), ("gh secret", " ")],
    "-body": [("gh secret", "[ =]")],
    "-cookie": [(r"curl", "[ =]")],
}
_FLAG = re.compile(rf"-(?<= -)(?:[cBn]{{1,2}}(?=b)|k(?=S))?(S|{'|'.join(_FLAGS)})".encode())
# Wrappers that run a command as another user take the password from their input with -S. These filters do not.
_FILTER = re.compile(r"\b(?:[jy]q|less|sort|perl|python3?|ruby|curl|gcc|clang|gpg|xargs) [^|]*\Z")

# A word to search for, and the pattern from there to the secret.
_LEADS = {
    b"masterauth ": r"masterauth ",
    b"pass:": r"(?<= )pass:(?![\s\\])",
    b"wpa_pass": rf"wpa_passphrase (?:{QUOTE}[^\"'\\\n]{{1,40}}{QUOTE}|\S{{1,40}}) ",
    b"-securestring ": rf"(?i:-SecureString (?:-String )?)(?={QUOTE})",
    b"auth": rf"(?i:auth)(?:\(|=\(|: ?\[){_USER_AND_COMMA}",
    b"login(": rf"(?i:login)\({_USER_AND_COMMA}",
    b"credential": rf"Credentials?\({_USER_AND_COMMA}",
    b"mysqli": rf"mysqli(?:_connect)?\([^,()]{{1,80}}+, ?{_USER_AND_COMMA}",
    b"getconnection(": rf"getConnection\([^,()]{{1,200}}+, ?{_USER_AND_COMMA}",
    b"sqlplus ": r"sqlplus (?:-\w )?\w{1,60}+/",
    b"vault login ": r"vault login (?:-\S{1,60}+ ){0,4}+(?:token=)?+(?![^\s=]{0,40}+=)(?=\S{0,40}?[\d.]\w)",
    b"rabbitmqctl ": rf"rabbitmqctl (?:add_user|change_password) {_USER} ",
    b"net user ": rf"net user {_USER} (?=[^\s/*]\S{{0,120}}+ /)",
    b"snmp-server ": r"snmp-server community ",
    b":5432:": r":5432:[\w*-]{1,63}+:[\w*-]{1,63}+:",  # .pgpass
}
# Addresses with no `://`: a word to search for, and a pattern for the text before it, with the password as its group.
_TRAILS = {
    **dict.fromkeys((b"@tcp(", b"@unix("), r"""(?<![\w.-])[\w.-]{1,60}+:([^\s"'\\]{3,120}+)\Z"""),
    b"@//": r"""oracle:thin:\w{1,60}+/([^\s"'\\]{3,120}+)\Z""",
}
# Commands that read a secret from their input.
_READERS = (b"password-stdin", b"passwd --stdin", b"--with-token", b"chpasswd", b"--passphrase-fd")
_WORDS = (*_LEADS, *_TRAILS, *_READERS)
_PIPED = rf"""(?:echo(?: -\w{{1,2}})?|printf(?: {QUOTE}%s[\\n]{{0,9}}{QUOTE})?) (?=[^|\n]{{3,200}}+\|[^|\n]*+\Z)"""
_HERE_STRING = re.compile(r"[^\n|;]{0,120}?<<< ?")


def find_in_commands(window: Window) -> Iterator[Finding]:
    yield from filter(None, _after_flags(window))
    for word, at in window.find(_WORDS):
        if found := _beside(window.text, word, at):
            yield found


def _after_flags(window: Window) -> Iterator[Finding | None]:
    text = window.text
    for flag in _FLAG.finditer(window.ascii):
        at, letter = window.start + flag.start(), flag[1].decode()
        if letter == "S" and not _FILTER.search(text, max(at - 40, 0), at) and (source := _input_of(text, at)):
            yield word_value(text, source.end(), _PASSWORD)
        for commands, between in _FLAGS.get(letter, ()):
            if (gap := _compiled(f"{between}(?![-\\s])").match(text, window.start + flag.end())) and _compiled(
                rf"(?:(?<![\w-])|(?<=\\n))(?:{commands}){_ARGUMENTS}\Z"
            ).search(text, max(at - _REACH, 0), at):
                yield word_value(text, gap.end(), _COOKIE if commands == "curl" else _PASSWORD)


def _beside(text: str, word: bytes, at: int) -> Finding | None:
    earliest = max(at - _REACH, 0)
    if word in _TRAILS:
        login = _compiled(_TRAILS[word]).search(text, earliest, at)
        return Finding(*login.span(1), "url_password") if login and secret_start(_PASSWORD, login[1]) == 0 else None
    lead = _compiled(_LEADS[word]).match(text, at) if word in _LEADS else _input_of(text, at)
    return word_value(text, lead.end(), _PASSWORD) if lead else None


def _input_of(text: str, at: int) -> re.Match[str] | None:
    """What comes before the literal input of the command there."""
    return _compiled(_PIPED).search(text, max(at - _REACH, 0), at) or _HERE_STRING.match(text, at)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """At first use, since compiling them all would slow every start."""
    return re.compile(pattern)
