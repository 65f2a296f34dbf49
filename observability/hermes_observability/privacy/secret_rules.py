"""Secrets that are known by their own shape: keys, tokens, private keys and passwords in addresses.

Every quantifier is bounded, or ends a match that is then skipped over, so the time is linear in the text.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hermes_observability.privacy.secret_names import is_placeholder, looks_random


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    quote: str = ""  # put around the mask where it stands for a JSON number


class Window(NamedTuple):
    """A piece of the text to search. A secret that starts in it may end beyond it."""

    text: str
    start: int
    ascii: bytes  # one byte for each character
    lower: bytes
    stems: dict[bytes, list[int]] | None = None  # where each was found, once it has been searched for

    def find(self, words: tuple[bytes, ...]) -> Iterator[tuple[bytes, int]]:
        """Each of those words, in any case, with where it starts in the text.

        A search costs the same whatever it is for, so words that share a stem share one search.
        """
        lower, known = self.lower, {} if self.stems is None else self.stems
        for stem, group in _by_stem(words):
            if (places := known.get(stem)) is None:
                places, at = known.setdefault(stem, []), -1
                while (at := lower.find(stem, at + 1)) >= 0:
                    places.append(at)
            for word, offset in group if places else ():
                for at in places:
                    if at >= offset and lower.startswith(word, at - offset):
                        yield word, self.start + at - offset


@cache
def _by_stem(words: tuple[bytes, ...]) -> list[tuple[bytes, list[tuple[bytes, int]]]]:
    groups: dict[bytes, list[tuple[bytes, int]]] = {}
    for word in words:
        stem = next((stem for stem in _STEMS if stem in word), word)
        groups.setdefault(stem, []).append((word, word.index(stem)))
    return list(groups.items())


_STEMS = (b"pass", b"sec", b"token", b"key", b"auth", b"sql", b"@")
_MIXED = r"(?=[a-z_-]{0,40}+[A-Z0-9])(?![a-z0-9]{1,12}[-_][a-z]{2,12}[-_][a-z]{2,12}[-_])"
_BODY = _MIXED + r"[\w-]{20,}+"
_PLAIN = _MIXED + r"[A-Za-z0-9]{20,}+"
_KEYS = (
    ("anthropic_key", "sk-ant-", r"[\w-]{16,}+"),
    ("openrouter_key", "sk-or-v1-", r"[\w-]{16,}+"),
    ("langfuse_key", "sk-lf-", r"[\w-]{16,}+"),
    ("openai_key", "sk-proj-|sk-svcacct-|sk-admin-", r"[\w-]{16,}+"),
    ("openai_key", "sk-", rf"{_BODY}|[a-z]{{32,}}+"),
    ("stripe_key", "sk_live_|sk_test_|sk_prod_|rk_live_|rk_test_|rk_prod_|whsec_", r"[A-Za-z0-9]{16,}+"),
    ("elevenlabs_key", "sk_", _PLAIN),
    ("google_key", "AIza", r"[\w-]{30,}+"),
    ("google_token", r"ya29\.|GOCSPX-|1//0", r"[\w-]{20}[\w.-]*+"),
    ("aws_key", "AKIA|ASIA|ABIA|ACCA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws_key", "ABSK|bedrock-api-key-", r"[A-Za-z0-9+/=]{60,}+"),
    ("nvidia_key", "nvapi-", r"[\w-]{20,}+"),
    ("huggingface_token", "hf_", r"[A-Za-z0-9]{30,}+"),
    ("github_token", "ghp_|gho_|ghu_|ghs_|ghr_", r"[A-Za-z0-9]{20,}+"),
    ("github_token", "github_pat_", r"\w{20,}+"),
    (
        "gitlab_token",
        "glpat-|gldt-|glrt-|glptt-|glcbt-|glft-|glimt-|gloas-|glsoat-|glagent-|GR1348941",
        r"[\w-]{20,}+(?:\.\w{2}\.\w{9})?",
    ),
    ("slack_token", "xox[abeoprs]-|xapp-", r"\d[\w-]{14,}+"),
    ("telegram_token", r":(?<=\d{6}:)", r"A[\w-]{33,}+"),
    ("discord_token", "M[DTjz]|N[DTjz]|O[DT]", r"[\w-]{21,26}+\.[\w-]{6}\.[\w-]{27,}+"),
    ("groq_key", "gsk_", _PLAIN),
    ("xai_key", "xai-", _PLAIN),
    ("perplexity_key", "pplx-", _PLAIN),
    ("cerebras_key", "csk-", _PLAIN),
    ("fireworks_key", "fw_", _PLAIN),
    ("replicate_token", "r8_", _PLAIN),
    ("tavily_key", "tvly-", _BODY),
    ("firecrawl_key", "fc-", r"[0-9a-f]{32}(?!\w)"),
    ("browserbase_key", "bb_live_", _BODY),
    ("langsmith_key", "lsv2_", r"\w{30,}+"),
    ("npm_token", "npm_", r"[A-Za-z0-9]{30,}+"),
    ("pypi_token", "pypi-", r"Ag[\w-]{30,}+"),
    ("docker_token", "dckr_pat_", _BODY),
    ("digitalocean_token", "do[opr]_v1_", r"[0-9a-f]{40,}+"),
    ("grafana_token", "glsa_|glc_", _MIXED + r"[\w+/=]{30,}+"),
    ("sendgrid_key", r"SG\.", r"[\w-]{20,24}+\.[\w-]{30,}+"),
    ("notion_token", "ntn_", _PLAIN),
    ("linear_key", "lin_api_", _PLAIN),
    ("shopify_token", "shpat_|shpss_|shpca_|shppa_", _PLAIN),
    ("supabase_key", "sbp_|sb_secret_", _BODY),
    ("matrix_token", "syt_", _BODY),
    ("vault_token", r"hv[sb]\.", _BODY),
    ("tailscale_key", "tskey-", _BODY),
    ("atlassian_token", "ATATT3", r"[\w=-]{40,}+"),
    ("age_key", "AGE-SECRET-KEY-", r"[A-Z0-9]{40,}+"),
    ("onepassword_token", "ops_eyJ", r"[\w+/=-]{60,}+"),
    ("alibaba_key", "LTAI", r"[A-Za-z0-9]{20}(?![\w+/])"),
    ("artifactory_token", "AKCp|cmVmdGtu", r"[A-Za-z0-9]{56,70}+(?![\w+/])"),
    ("databricks_token", "dapi", r"[0-9a-f]{32}(?:-\d)?(?!\w)"),
    ("doppler_token", r"dp\.pt\.|dp\.ct\.|dp\.sa\.", r"[A-Za-z0-9]{40,}+"),
    ("fly_token", "fo1_|fm2_|fm1[ar]_", r"[\w+/=-]{40,}+"),
    ("heroku_key", "HRKU-", _BODY),
    ("planetscale_token", "pscale_", r"(?:tkn|pw|oauth)_[\w=.-]{32,}+"),
    ("postman_key", "PMAK-", r"[0-9a-f-]{50,}+"),
    ("pulumi_token", "pul-", r"[0-9a-f]{40}"),
    ("rubygems_key", "rubygems_", r"[0-9a-f]{48}"),
    ("brevo_key", "xkeysib-", _BODY),
    ("sentry_token", "sntry[su]_", r"[\w+/=]{60,}+"),
    ("square_token", "sq0atp-|sq0csp-", _BODY),
    ("twilio_key", "SK", r"[0-9a-f]{32}(?!\w)"),
    # A PEM file in base64, as Kubernetes keeps it. Certificates begin alike, and are not secret.
    ("private_key", "LS0tLS1CRUdJTiB", r"(?:SU0EgUFJJ|QUklW|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)[A-Za-z0-9+/=]{20,}+"),
    ("jwt", "eyJ", r"(?<![_-]eyJ)[\w-]{10,8000}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]++\.[\w-]{16,}+)?"),
)
_PREFIXES = "|".join(prefix for _, prefix, _ in _KEYS).split("|")
# Grouped by first character, which `re` does not do by itself.
_KEY_START = re.compile(
    "|".join(
        f"{first}(?:{'|'.join(prefix[1:] for prefix in _PREFIXES if prefix[0] == first)})"
        for first in dict.fromkeys(prefix[0] for prefix in _PREFIXES)
    )
)
# Not in mid-word, though an escape or a terminal's colour code may end in a letter.
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrtbf])|(?<=\\u\w{4})|(?<=%\w\w)|(?<=[\[\d]m)|:")
_DISTINCT_PREFIX = 6

# Every key holds a long run of these characters, which prose and code seldom do: the rules run only there.
_RUN_CLASS = bytes(ord("a" if re.match(rb"[\w-]", bytes([byte])) else " ") for byte in range(256))
_RUN = b"a" * 18
_BEFORE_RUN = 6
_SNAKE_CASE = re.compile(rb"_*+(?:[a-z]{1,14}+_++)++[a-z]{0,14}+")


@cache
def _key_rules(first: str) -> re.Pattern[str]:
    """The rules for keys that begin so, each in a group named `kind__number`. Compiling all would slow every start."""
    rules = (
        f"(?P<{kind}__{number}>(?:{prefixes})(?:{rest}))"
        for number, (kind, prefixes, rest) in enumerate(_KEYS)
        if any(prefix[0] == first for prefix in prefixes.split("|"))
    )
    return re.compile("|".join(rules), re.ASCII)


def find_keys(window: Window) -> Iterator[Finding]:
    text, runs, covered = window.text, window.ascii.translate(_RUN_CLASS) + b" ", 0
    end = 0
    while (start := runs.find(_RUN, end)) >= 0:
        end = runs.find(b" ", start)
        if _SNAKE_CASE.fullmatch(window.ascii, start, end):
            continue
        position = max(window.start + start - _BEFORE_RUN, covered)
        while prefix := _KEY_START.search(text, position, window.start + end):
            at, position = prefix.start(), prefix.start() + 1
            if (len(prefix[0]) >= _DISTINCT_PREFIX or _WORD_START.match(text, at)) and (
                key := _key_rules(text[at]).match(text, at)
            ):
                covered = position = key.end()
                kind = str(key.lastgroup).partition("__")[0]
                yield Finding(at + (prefix[0] == ":"), covered, kind)


_SLASH = r"(?:\\{0,3}/)"
_SCHEME_END = re.compile(rb":(?://|\\{1,3}/)")
_USER_INFO = re.compile(
    rf":{_SLASH}{{2}}(?:[^\s/:\"\\?#]{{0,200}}+:(?!\d{{1,5}}(?:[/?#,;]|\\))"
    r"""((?:[^\s/"\\]{1,600}|[^\s@"\\]{1,200}))|([\w-]{20,600}+))@(?=[\w\[$%{<])"""
)
_WEBHOOK = re.compile(
    rf":{_SLASH}{{2}}(?:hooks\.slack\.com(?:{_SLASH}\w{{1,20}}){{3,4}}|discord(?:app)?\.com{_SLASH}api{_SLASH}webhooks"
    rf"{_SLASH}\d{{1,30}}){_SLASH}([\w-]{{20,}}+)"
)


def find_in_addresses(window: Window) -> Iterator[Finding]:
    for anchor in _SCHEME_END.finditer(window.ascii):
        at = window.start + anchor.start()
        if found := _USER_INFO.match(window.text, at):
            if found[1] and not is_placeholder(found[1]):
                yield Finding(*found.span(1), "url_password")
            elif found[2] and looks_random(found[2]):
                yield Finding(*found.span(2), "url_password")
        elif found := _WEBHOOK.match(window.text, at):
            yield Finding(*found.span(1), "webhook")


_PEM_MARK = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----")
_PEM_END = re.compile(r"-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_PEM_BEGIN = re.compile(r"(?:-----)?BEGIN [A-Z0-9 ]{0,20}$")
_PEM_HEADERS = re.compile(
    r"(?:[^A-Za-z]{0,24}[rn\\]{0,8}[^A-Za-z]{0,24}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*+)*+"
)
# Between two lines of a key: line breaks, plain or escaped, and the line numbers, quotes or signs of a listing.
_GAP = r"(?:\\++[nrt]?|[^A-Za-z0-9\\]|\d{1,6}(?=[|:\s\\-])){0,40}?"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\{1,3}/)"
_PEM_LINE = re.compile(rf"{_GAP}{_BASE64}{{16,}}+")
_PEM_TAIL = re.compile(rf"(?<!\\)[A-Za-z0-9+/]{{60}}{_BASE64}*+")
_PEM_LOOK_BACK = 8000
_PEM_REACH = 600  # two lines of a key, with what `grep` or a log puts before each


def find_private_keys(window: Window) -> Iterator[Finding]:
    """Also a key whose first or last line is missing, as `head` and `tail` leave it."""
    text, covered = window.text, 0
    for mark in _PEM_MARK.finditer(window.ascii):
        start, end = window.start + mark.start(), window.start + mark.end()
        if start < covered:
            continue
        if begin := _PEM_BEGIN.search(text, max(start - 32, 0), start):
            headers = _PEM_HEADERS.match(text, end)
            body = headers.end() if headers else end
            if (end := _end_of_key(text, body)) > body:
                yield Finding(begin.start(), end, "private_key")
        else:
            position = max(start - _PEM_LOOK_BACK, covered)
            while line := _PEM_TAIL.search(text, position, start):
                position = _end_of_key(text, line.start())
                if position >= end:
                    yield Finding(line.start(), position, "private_key")
        covered = end


def _end_of_key(text: str, start: int) -> int:
    end = start
    while True:
        while line := _PEM_LINE.match(text, end):
            end = line.end()
        last = _PEM_END.search(text, end, end + _PEM_REACH)
        if not (line := _PEM_TAIL.search(text, end, last.start() if last else end + _PEM_REACH)):
            return last.end() if last and end > start else end
        end = line.end()
