"""Reads the text of a shell command: its parts, and which of them only read. It runs nothing, and expands nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

#: Stands for the program where code is given in place, as with `python -c`.
INLINE = "<inline>"
LONGEST = 20_000  # characters that are read

_HEREDOC = re.compile(r"<<-?\s*['\"\\]?(\w+)['\"]?([^\n]*)\n(.*?)(?:^\s*\1\s*$|\Z)", re.S | re.M)
_TOKEN = re.compile(
    r"""\#[^\n]*|(?P<redirect>[\d&]?>{1,2}&?|<{1,3})|(?P<operator>&&|\|\||\|&?|[;&\n()])"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*+"|\\.|\$\((?:[^()]|\([^()]*\))*+\)|[^\s;&|<>()'"\\])++)""",
    re.S,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)""", re.S)
_ASSIGNMENT = re.compile(r"\w+=")
_INTERPRETER = re.compile(r"(python|pypy|py|node|nodejs|ruby|perl|php|Rscript|tsx|ts-node|pwsh)[\d.]*")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
#: Words that come before the real program. With each, its options that take a value.
_PREFIXES = {
    **dict.fromkeys(["if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "nohup", "exec"], ""),
    **{"sudo": "-u -g", "doas": "-u", "env": "-u -C", "nice": "-n", "timeout": "-s -k", "stdbuf": "", "setsid": ""},
    **{"xargs": "-n -I -P -d", "npx": "", "uvx": "", "bunx": "", "sshpass": "-p -f"},
    **{"uv run": "--with --python", "poetry run": "", "pipenv run": "", "bundle exec": "", "conda run": "-n -p"},
}
#: Programs that run a command elsewhere, which is given after the place's name.
_REMOTE = {"ssh": "-i -p -o -l -F -J", "docker exec": "-u -e -w", "kubectl exec": "-n -c"}
#: Options that take a value and may come before a subcommand.
_GLOBAL_OPTIONS = frozenset({"-C", "-c", "-n", "-f", "-R", "--namespace", "--context", "--profile", "--prefix"})
_ALIASES = {"docker-compose": ["docker", "compose"], "pip3": ["pip"], "apt-get": ["apt"], "podman": ["docker"]}


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READERS = word_set(
    """[ [[ : ack ag apt-cache awk base64 basename bat bc cal cat cd cmp column comm cut date df diff dig dirname dmesg
    done dpkg-query du echo egrep esac exit export false fd ffprobe fgrep fi file find findmnt for free fuser getent
    grep head hexdump host hostname id identify ifconfig journalctl jq last ldd less locate ls lsb_release lsblk lscpu
    lsof man md5sum more mountpoint nc netstat nl nm nproc nslookup nvidia-smi objdump od paste pdfinfo pg_isready pgrep
    pidof ping popd printenv printf ps pushd pwd readelf readlink realpath rg sed sensors seq set sha1sum sha256sum
    sleep sort source ss stat strings tac tail test top tr traceroute tree true type uname uniq unset uptime vmstat w
    wait wc whereis which who whoami whois xxd yq zcat zgrep } . command hash"""
)
#: Programs whose first operand says what they do.
_SUBCOMMANDS = word_set(
    """apk apt aws az borg brew bun cargo conda dnf docker dotnet gcloud gem gh git go helm hermes himalaya ip kubectl
    launchctl npm ollama pip pipx pm2 pnpm poetry rclone redis-cli restic supervisorctl systemctl terraform tmux uv yarn
    yum"""
)
_READING_SUBCOMMANDS = word_set(
    """audit blame cat-file check-ignore checks describe diff exists freeze get grep has-session history images info
    inspect is-active is-enabled is-failed list log logs ls ls-files ls-remote merge-base outdated ping ps reflog
    rev-list rev-parse search shortlog show show-ref stats status top version view whoami"""
)
_ASKING = word_set("--version --help -version --dry-run --list --get --show-current --collect-only")
_READING_OPTIONS = {
    "crontab": "-l",
    "dpkg": "-l -s -L",
    "rpm": "-q -qa",
    "kill": "-0",
    "unzip": "-l",
    "tar": "-tf -tzf",
}
_WRITING_OPTIONS = {"sed": r"-[a-zA-Z]*i|--in-place", "find": r"-delete|-exec", "yq": r"-i$"}
_DATABASES = word_set("sqlite3 psql mysql mariadb duckdb")
_QUERY = re.compile(r"\s*(select|show|pragma|describe|explain|\.tables|\.schema|\\[dl])", re.I)
_IMPORT_PROBE = re.compile(r"\s*(?:(?:import |from \S+ import |print\()[^;\n]*+[;\s]*+)+")


@dataclass(frozen=True, slots=True)
class Part:
    """One program that a command runs, without what only starts it, such as `sudo`, `python -m` or `ssh HOST`."""

    program: str  # without its folder; a script's own name; or INLINE
    arguments: Sequence[str] = ()  # after the subcommand
    subcommand: str = ""  # the `push` of `git push`
    writes: Sequence[str] = ()  # the files that its output is sent to
    host: str = ""  # or container
    then: str = ""  # the operator after it: && || | ; & or none

    @property
    def verb(self) -> str:
        """The program with its subcommand."""
        return f"{self.program} {self.subcommand}".strip()

    @property
    def operands(self) -> list[str]:
        """The arguments that are not options."""
        return [word for word in self.arguments if word and not word.startswith("-")]

    @property
    def only_reads(self) -> bool:
        """Whether it is known to change nothing."""
        if self.writes:
            return False
        if pattern := _WRITING_OPTIONS.get(self.program):
            return not any(re.match(pattern, word) for word in self.arguments)
        if self.program in _READERS or _ASKING.intersection(self.arguments):
            return True
        if self.program == INLINE:
            code = " ".join(self.arguments)
            return bool(_IMPORT_PROBE.fullmatch(code)) and not re.search(r"\w\(", code.replace("print(", ""))
        if self.program in _DATABASES:
            return any(map(_QUERY.match, self.operands))
        if self.subcommand:  # the verb may come second, as in `gh pr list`
            verbs = self.subcommand, *self.operands[:1]
            return any(
                verb.lower().split("-")[0] in _READING_SUBCOMMANDS or verb in _READING_SUBCOMMANDS for verb in verbs
            )
        if self.program == "service":
            return "status" in self.arguments
        return bool(word_set(_READING_OPTIONS.get(self.program, "")).intersection(self.arguments))


def parts(command: str) -> list[Part]:
    """In the order written. Text that no shell would take gives the parts that can be made out."""
    return list(_parts(command[:LONGEST], 0))


def _parts(command: str, depth: int) -> Iterator[Part]:
    documents = [match[3] for match in _HEREDOC.finditer(command)]
    text = _HEREDOC.sub(r" << document \2", command).replace("\\\n", " ")
    words, writes, document, redirect = list[str](), list[str](), "", ""
    for token in _TOKEN.finditer(text + "\n"):
        if token["redirect"]:
            redirect = token["redirect"]
        elif token["word"]:
            word = _QUOTING.sub(lambda quoted: quoted[1] or quoted[2] or quoted[3] or "", token["word"])
            if not redirect:
                words.append(word)
            elif redirect == "<<" and documents:
                document = documents.pop(0)
            elif redirect in (">", ">>", "1>", "&>") and not word.startswith("/dev/"):
                writes.append(word)
            redirect = ""
        elif token["operator"] not in (None, "(", ")") and (words or writes):
            *earlier, last = _unwrapped(words, document, depth)
            then = {"\n": ";", "|&": "|"}.get(token["operator"], token["operator"])
            yield from earlier
            yield replace(last, writes=(*last.writes, *writes), then=then)
            words, writes, document = [], [], ""


def _unwrapped(words: Sequence[str], document: str, depth: int) -> list[Part]:
    """At least one part."""
    while words := list(dropwhile(_ASSIGNMENT.match, words)):
        program, rest = words[0].rpartition("/")[2], words[1:]
        pair = " ".join([program, *rest[:1]])
        name, after = (pair, rest[1:]) if pair in _PREFIXES or pair in _REMOTE else (program, rest)
        if name in _PREFIXES:
            words = _after_options(after, word_set(_PREFIXES[name]))[name == "timeout" :]
        elif name in _REMOTE and depth < 3 and (remote := _after_options(after, word_set(_REMOTE[name]))):
            inner = _after_options(remote[1:], frozenset())
            found = _nested(" ".join(inner) or document, depth) if name == "ssh" else _unwrapped(inner, "", depth + 1)
            return [replace(part, host=remote[0].rpartition("@")[2]) for part in found]
        elif program not in _SHELLS and not _INTERPRETER.fullmatch(program):
            return [_plain([*_ALIASES.get(program, [program]), *rest])]
        elif _ASKING.intersection(rest[:1]) or rest in (["-V"], ["-v"]):
            return [Part(program, ["--version"])]
        else:
            words = _after_options(rest, frozenset({"-W", "-X", "-o"}))
            options = rest[: len(rest) - len(words)]
            inline = "-c|-[a-z]+c" if program in _SHELLS else "-c|-[a-z]*e"
            if not words or "-" in options or any(re.fullmatch(inline, option) for option in options):
                code = document or " ".join(words)
                return _nested(code, depth) if program in _SHELLS and depth < 3 else [Part(INLINE, [code])]
    return [Part(":")]


def _nested(command: str, depth: int) -> list[Part]:
    return list(_parts(command, depth + 1)) or [Part(":")]


def _plain(words: Sequence[str]) -> Part:
    program, *arguments = words
    if program == "uv" and arguments[:1] == ["pip"]:
        return _plain(arguments)
    if program in _SUBCOMMANDS and (rest := _after_options(arguments, _GLOBAL_OPTIONS)):
        return Part(program, rest[1:], rest[0])
    return Part(program, arguments)


def _after_options(words: Sequence[str], with_value: frozenset[str]) -> list[str]:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in with_value else 1
    return list(words[at:])
