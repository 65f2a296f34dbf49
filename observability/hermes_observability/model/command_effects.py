"""Whether a shell command or a script may change something, and in which notable ways. Its text alone decides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from hermes_observability.model.shell import DATABASES, INLINE, INSTALLERS, LONGEST, Program, every_part, word_set

MARKS = ("delete", "commit", "push", "install", "sudo", "send")

_DELETERS = word_set("rm rmdir unlink shred trash trash-put truncate dropdb")
_DELETING = word_set("rm rmi remove delete del prune purge uninstall autoremove destroy clean forget flushall flushdb")
_DELETING_WORDS = {
    **{
        "find": "-delete",
        "rsync": "--(delete|remove).*",
        "crontab": "-r",
        "curl": "(-X)?DELETE",
        "git reset": "--hard",
    },
    **{"git branch": "-[dD]|--delete", "git tag": "-d", "git push": "-d|--delete", "git stash": "drop|clear"},
    **{"tar": "--remove-files", "journalctl": "--vacuum.*", "docker compose": "down"},
    **dict.fromkeys(DATABASES, r"(?is).*\b(delete +from|drop|truncate)\s.*"),
}
_MAILERS = word_set("mail mailx sendmail msmtp mutt swaks ntfy ftp sftp mosquitto_pub")
_COPIERS = word_set("scp rsync rclone aws gsutil")
_SOCKETS = word_set("nc ncat netcat telnet")
_PUBLISHING = re.compile(
    r"(hermes|himalaya( \w+)?) send\b|gh \w+ (create|comment|upload|review)\b|\w+ (publish|upload)\b"
)
_REMOTE_PATH = re.compile(r"[\w.@-]+:")
_DISCARDED = re.compile(r"(-[a-zA-Z]*[oO]|--output|--output-document)[ =]?(/dev/null|-)( |$)|--spider")
_QUERY_WITH_DATA = re.compile(r"https?://\S*(\$\(|`)")
# These change nothing. Unlike a look-up, they can fail.
_CHECK = re.compile(r"terraform (plan|validate)(?!.* -out)|nginx -[tT]$")
_ONLY_PRINTS = re.compile(r"(?s).*\bprint\(.*")
_READING_CALLS = word_set(
    """Counter dumps enumerate float get int items join keys len list load loads max min now open print range read
    readlines round safe_load sorted split str strftime strip sum time today values"""
)
#: What code does by itself, by its mark. "" is any other change.
_CODE = {
    "delete": re.compile(r"\b(os\.(remove|rmdir)|rmtree|rmSync|unlinkSync)\(|\.(unlink|rmdir)\("),
    "send": re.compile(r"\b(requests|httpx|session|client)\.(post|put|patch|delete)\(|\bsmtplib\b|Request\(.*data="),
    "": re.compile(
        r"""\bopen\([^\n]{0,200}?['"]([wax][bt+]*|r[bt]?\+)['"]|\.(write_text|write_bytes|mkdir|touch|rename|commit)\("""
        r"|\.(to_csv|to_excel|to_parquet|savefig|save)\(|\bshutil\.(copy|move)|\bsubprocess\b"
        r"|\bos\.(system|popen|makedirs|replace|chmod|symlink|kill)"
    ),
}


@lru_cache(maxsize=256)
def command_marks(command: str) -> tuple[str, ...] | None:
    """Those of MARKS that fit. None for a command that is known to only read."""
    parts, found, changes = every_part(command), set[str](), len(command) > LONGEST
    for before, part in zip([None, *parts], parts, strict=False):
        has_input = part.redirected_input or bool(before and before.then == "|" and not before.host)
        passes_it_on = part.program in _SOCKETS or bool(part.host and not _reads(part))
        sends = _sends(part) or (has_input and passes_it_on)
        if sends or not _reads(part):
            changes = True
            piped_script = has_input and part.program == INLINE and before and before.program in ("curl", "wget")
            found.update(_marks(part), ["send"] * sends, ["install"] * bool(piped_script and not any(part.arguments)))
    return tuple(mark for mark in MARKS if mark in found) if changes else None


def code_marks(code: str) -> tuple[str, ...] | None:
    """The same for a script. None unless it shows a change that it makes without the agent's tools."""
    found = [mark for mark, pattern in _CODE.items() if pattern.search(code[:LONGEST])]
    return tuple(filter(None, found)) if found else None


def _reads(part: Program) -> bool:
    if part.program in ("curl", "wget") and not (part.uploads or part.writes):
        return not part.downloads or bool(_DISCARDED.search(" ".join(part.arguments)))
    if part.program == "gh" and part.subcommand == "api":
        return not (part.writes or any(re.match(r"-[XfF]|--(method|field|raw-field|input)", w) for w in part.arguments))
    if part.program == INLINE and _ONLY_PRINTS.fullmatch(code := " ".join(part.arguments)) and not part.writes:
        return set(re.findall(r"(\w+)\(", code)) <= _READING_CALLS and code_marks(code) is None
    if _CHECK.match(" ".join([part.verb, *part.arguments])):
        return not part.writes
    if part.program == "json.tool":
        return replace(part, program="cat").only_reads
    return part.only_reads


def _sends(part: Program) -> bool:
    if part.uploads or any(path.startswith(("/dev/tcp/", "/dev/udp/")) for path in part.writes):
        return True
    if part.program in ("curl", "wget"):
        return any(map(_QUERY_WITH_DATA.match, part.arguments))
    if part.only_reads:
        return False
    if part.program in _COPIERS:
        followed = zip(part.arguments, [*part.arguments[1:], "-"], strict=False)
        last = {word for word, after in followed if after.startswith("-")}  # options may follow the destination
        return any(map(_REMOTE_PATH.match, last.intersection(part.operands[2 if part.program == "aws" else 1 :])))
    if part.program in ("http", "https", "xh"):
        return bool({"POST", "PUT", "PATCH"}.intersection(part.arguments))
    return part.program in _MAILERS or bool(_PUBLISHING.match(" ".join([part.verb, *part.operands[:1]])))


def _marks(part: Program) -> Iterator[str]:
    verbs = {*map(str.lower, part.actions), *part.operands[: 0 if part.program in ("git", *INSTALLERS) else 1]}
    deleting = _DELETING_WORDS.get(part.verb)
    if part.program in _DELETERS or (part.subcommand and verbs & _DELETING):
        yield "delete"
    if deleting and any(re.fullmatch(deleting, word) for word in part.arguments):
        yield "delete"
    if part.verb in ("git commit", "git cherry-pick", "git revert"):
        yield "commit"
    if part.subcommand == "push":
        yield "push"
    if part.installs or (part.subcommand and "install" in verbs) or (part.program == "dpkg" and "-i" in part.arguments):
        yield "install"
    if part.elevated:
        yield "sudo"
    if part.program == INLINE:
        yield from code_marks(" ".join(part.arguments)) or ()
