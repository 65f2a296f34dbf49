"""Reads the text of a shell command: its parts, and which of them only read. It runs nothing, and expands nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

#: Stands for the program where code is given in place, as with `python -c`.
INLINE = "<inline>"
LONGEST = 20_000  # characters that are read

_HEREDOC = re.compile(r"<<-?\s*['\"\\]?(\w+)['\"]?([^\n]*)\n(.*?)(?:^\s*\1\s*$|\Z)", re.S | re.M)
_TOKEN = re.compile(
    r"""\#[^\n]*|(?P<redirect>[\d&]?>{1,2}[&|]?|<{1,3})|(?P<operator>&&|\|\||\|&?|[;&\n()])"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*+"|\\.|\$\((?:[^()]|\([^()]*\))*+\)|[^\s;&|<>()'"\\])++)""",
    re.S,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)""", re.S)
_SUBSTITUTION = re.compile(
    r"""'[^']*'|\\.|"[^"$`]*"|\$\((?!\()((?:[^()]|\([^()]*\))*+)\)|`([^`]*)`|<\(([^()]*)\)""", re.S
)
_NO_FILE = re.compile(r"/dev/(null|std|tty|fd/)")
_ASSIGNMENT = re.compile(r"\w+=")
_INTERPRETER = re.compile(r"(python|pypy|py|node|nodejs|ruby|perl|php|Rscript|tsx|ts-node|pwsh)[\d.]*")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_SYSTEM_FOLDER = re.compile(r"(/|/usr/|/usr/local/|/opt/\w+/)s?bin|")
# Sourcing one of these only sets variables.
_ENVIRONMENT = re.compile(r"activate|env(\.\w+)?$|rc$|profile|(nvm|conda)\.sh|os-release")
#: Words that come before the real program. With each, its options that take a value.
_PREFIXES = {
    **dict.fromkeys(["if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "nohup", "exec"], ""),
    **{"sudo": "-u -g", "doas": "-u", "env": "-u -C", "nice": "-n", "timeout": "-s -k", "stdbuf": "", "setsid": ""},
    **{"command": "", "watch": "-n"},
    **{"xargs": "-n -I -P -d", "npx": "", "uvx": "", "bunx": "", "sshpass": "-p -f"},
    **{"uv run": "--with --python", "poetry run": "", "pipenv run": "", "bundle exec": "", "conda run": "-n -p"},
}
#: Programs that run a command elsewhere, which is given after the place's name.
_REMOTE = {"ssh": "-i -p -o -l -F -J", "docker exec": "-u -e -w", "kubectl exec": "-n -c"}
#: Options that take a value and may come before a subcommand.
_GLOBAL_OPTIONS = frozenset({"-C", "-c", "-n", "-f", "-r", "-R", "--namespace", "--context", "--profile", "--prefix"})
_ALIASES = {"docker-compose": ["docker", "compose"], "pip3": ["pip"], "apt-get": ["apt"], "podman": ["docker"]}


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READERS = word_set(
    """[ [[ : ack ag apt-cache awk base64 basename bat bc cal cat cd cmp column comm cut date df diff dig dirname dmesg
    done dpkg-query du echo egrep esac exit export false fd ffprobe fgrep fi file find findmnt for free fuser getent
    grep head hexdump host id identify ifconfig journalctl jq last ldd less locate ls lsb_release lsblk lscpu
    lsof man md5sum more mountpoint nc netstat nl nm nproc nslookup nvidia-smi objdump od paste pdfinfo pg_isready pgrep
    pidof ping popd printenv printf ps pushd pwd readelf readlink realpath rg sed sensors seq set sha1sum sha256sum
    sleep sort ss stat strings tac tail test top tr traceroute tree true type uname uniq unset uptime vmstat w
    wait wc whereis which who whoami whois xxd yq zcat zgrep } hash cloc expr fold
    lsmod lspci lsusb read rev sha512sum tokei bzcat xzcat zless zstdcat"""
)
#: Programs whose first operand says what they do.
_SUBCOMMANDS = word_set(
    """apk apt aws az borg brew bun cargo conda dnf docker dotnet gcloud gem gh git go helm hermes himalaya ip kubectl
    launchctl npm ollama pip pipx pm2 pnpm poetry rclone redis-cli restic supervisorctl systemctl terraform tmux uv yarn
    yum composer doctl flatpak gsutil hostnamectl snap tailscale timedatectl ufw virsh zfs zpool"""
)
_READING_SUBCOMMANDS = word_set(
    """audit blame cat-file check-ignore checks describe diff exists freeze get grep has-session history images info
    inspect is-active is-enabled is-failed list log logs ls ls-files ls-remote merge-base outdated ping ps reflog
    rev-list rev-parse search shortlog show show-ref stats status top version view whoami
    for-each-ref ls-tree name-rev lsd lsf lsl size snapshots"""
)
_ASKING = word_set(
    """--version --help -version --dry-run --dry-run=client --dry-run=server --simulate --noop --syntax-check
    --list --get --show-current --collect-only"""
)
_READING_OPTIONS = {
    **{"crontab": "-l", "dpkg": "-[lsL]", "rpm": "-q[ail]?", "kill": "-0", "unzip": "-l", "tar": "-?[vzjJ]*t[vzjJ]*f"},
    **{"smartctl": "-[aAHix]", "openssl": "-noout|s_client", "pdftotext": "-", "service": "status", "pacman": "-Q.*"},
    **{"rsync": "-[a-zA-Z]*n[a-zA-Z]*", "iptables": "-[nv]*[LS][nv]*"},
}
_WRITING_OPTIONS = {
    **{"sed": r"-[a-zA-Z]*i|--in-place", "find": r"-delete|-exec|-ok|-fprint", "fd": r"-[xX]$|--exec", "yq": r"-i$"},
    **{"sort": r"-o|--output", "tee": r"(?!/dev/|-)", "awk": r"inplace$|.*(system\(|print[^;}]*> *\")"},
    **{"journalctl": r"--vacuum|--rotate", "fuser": r"-[a-z]*k", "dmesg": r"-[cC]$", "ifconfig": r"(up|down)$"},
    **{"date": r"-s$|--set", "hostname": r"\w"},
}
#: Programs whose verb may come second, as in `gh pr list`, and those of their subcommands after which a name comes.
_GROUPED = word_set("aws az docker doctl gcloud gh helm hermes himalaya ip kubectl")
_CHANGING_SUBCOMMANDS = word_set(
    "apply build create delete install kill pull push restart rm rmi run send start stop uninstall upgrade"
)
#: Commands that only read if the words after them are these.
_READING_WORDS = {
    "git branch": r"( -(a|r|v+|av+|-all|-remotes|-(no-)?merged( \w\S*)?|-contains \S+|-(sort|format)=\S+))*",
    "git tag": r"( -l .*| -[ln]\d*| --(sort=|contains |points-at )\S+)*",
    "git remote": r"( -v| (show|get-url).*)?",
    "git config": r"( --(global|local))?( -l| [\w.]+)",
    "git reflog": r"(?! expire| delete).*",
    **dict.fromkeys(["git stash", "git worktree", "git submodule", "npm config"], r" (list|show|status|get)\b.*"),
    **dict.fromkeys(["ip a", "ip addr", "ip route", "ip link"], r"( show.*)?"),
    **{"npm version": "", "npm audit": r"(?! fix).*", "go get": "(?!)", "mount": "", "command": ".*"},
    **{"timedatectl": "", "hostnamectl": ""},
}
#: Package managers, and the subcommands with which they install.
INSTALLERS = word_set("apk apt brew bun cargo composer conda dnf gem go npm pip pipx pnpm poetry snap uv yarn yum")
_INSTALLING = word_set("install add i ci sync require upgrade dist-upgrade full-upgrade")
_SENDING = re.compile(r"-[a-zA-Z]*[dFT]$|-[dFT][@{]|--(data|form|json|upload-file|post-)|(-X)?(POST|PUT|PATCH|DELETE)$")
_SAVING = re.compile(r"-[a-zA-Z]*[oO]$|--output|--remote-name")
DATABASES = word_set("sqlite3 psql mysql mariadb duckdb")
_QUERY = re.compile(r"\s*(select|with|show|pragma|describe|explain|\.tables|\.schema|\\[dl])", re.I)
_STATEMENT = re.compile(r"\b(insert +into|delete +from|update +\S+ +set|drop|alter|create|truncate)\s", re.I)
_IMPORT_PROBE = re.compile(r"\s*(?:(?:import |from \S+ import |print\()[^;\n]*+[;\s]*+)+")


@dataclass(frozen=True, slots=True)
class Program:
    """One program that a command runs, without what only starts it, such as `nohup`, `python -m` or `ssh HOST`."""

    program: str  # without its folder; a script's own name; or INLINE
    arguments: Sequence[str] = ()  # after the subcommand
    subcommand: str = ""  # the `push` of `git push`
    writes: Sequence[str] = ()  # the files that its output is sent to
    host: str = ""  # or container
    then: str = ""  # the operator after it: && || | ; & or none
    redirected_input: bool = False  # by `<`
    elevated: bool = False  # it runs as another user

    @property
    def verb(self) -> str:
        """The program with its subcommand."""
        return f"{self.program} {self.subcommand}".strip()

    @property
    def operands(self) -> list[str]:
        """The arguments that are not options."""
        return [word for word in self.arguments if word and not word.startswith("-")]

    @property
    def actions(self) -> list[str]:
        """The words that may say what it does: the subcommand, and the `list` of `gh pr list`."""
        if self.program not in _GROUPED or self.subcommand in _CHANGING_SUBCOMMANDS:
            return [self.subcommand]
        words = _after_options(self.arguments, _GLOBAL_OPTIONS)
        depth = 2 if self.program in ("az", "doctl", "gcloud") else 1
        return [self.subcommand, *takewhile(lambda word: not word.startswith("-"), words[:depth])]

    @property
    def installs(self) -> bool:
        if self.program == "pacman":
            return any(re.fullmatch("-S[yu]*", word) for word in self.arguments)
        return self.program in INSTALLERS and self.subcommand in _INSTALLING

    @property
    def uploads(self) -> bool:
        """Whether it is an HTTP request that carries data or asks for a change."""
        return self.program in ("curl", "wget") and any(map(_SENDING.match, self.arguments))

    @property
    def downloads(self) -> bool:
        """Whether it is an HTTP request whose answer is not simply printed."""
        saves = self.program == "wget" or bool(self.writes) or any(map(_SAVING.match, self.arguments))
        return self.program in ("curl", "wget") and saves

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
        if self.program in DATABASES:
            return any(map(_QUERY.match, self.operands)) and not any(map(_STATEMENT.search, self.operands))
        if self.verb in _READING_WORDS:
            return bool(re.fullmatch(_READING_WORDS[self.verb], "".join(f" {word}" for word in self.arguments)))
        if self.subcommand:
            verbs = list(takewhile(lambda verb: verb not in _CHANGING_SUBCOMMANDS, self.actions))
            return bool(_READING_SUBCOMMANDS & {*verbs, *(verb.lower().split("-")[0] for verb in verbs)})
        return any(re.fullmatch(_READING_OPTIONS.get(self.program, "(?!)"), word) for word in self.arguments)


def parts(command: str) -> list[Program]:
    """In the order written. Text that no shell would take gives the parts that can be made out."""
    return list(_parts(command[:LONGEST], 0))


def every_part(command: str) -> list[Program]:
    """As `parts`, with those in `$(...)`, and with what `find -exec` runs in place of the `find`."""
    commands = [command[:LONGEST]]
    for text in commands:  # which grows
        inner = (match[1] or match[2] or match[3] for match in _SUBSTITUTION.finditer(_HEREDOC.sub(r" \2", text)))
        commands += filter(None, inner)
    return [each for text in commands for part in _parts(text, 0) for each in _executed(part)]


def _executed(part: Program) -> list[Program]:
    starts = [at for at, word in enumerate(part.arguments) if word in ("-exec", "-execdir")]
    if part.program != "find" or not starts:
        return [part]
    commands = (list(takewhile(lambda word: word not in (";", "+"), part.arguments[at + 1 :])) for at in starts)
    inner = (each for words in commands for each in _unwrapped(words, "", 1))
    search = replace(part, arguments=[word for word in part.arguments if not word.startswith("-exec")])
    return [search, *(replace(each, elevated=each.elevated or part.elevated) for each in inner)]


def _parts(command: str, depth: int) -> Iterator[Program]:
    documents = [match[3] for match in _HEREDOC.finditer(command)]
    text = _HEREDOC.sub(r" << document \2", command).replace("\\\n", " ")
    words, writes, document, redirect, reads = list[str](), list[str](), "", "", False
    after_case = False
    for token in _TOKEN.finditer(text + "\n"):
        if token["redirect"]:
            redirect = token["redirect"]
        elif token["word"]:
            word = _QUOTING.sub(lambda quoted: quoted[1] or quoted[2] or quoted[3] or "", token["word"])
            if not redirect:
                words.append(word)
            elif redirect == "<<" and documents:
                document = documents.pop(0)
            elif redirect in ("<", "<<<"):
                reads = word != "/dev/null"
            elif ">" in redirect and not redirect.endswith("&") and not _NO_FILE.match(word):
                writes.append(word)
            redirect = ""
        elif token["operator"] == ")" and (words[:1] == ["case"] or after_case):
            words, after_case = [], False  # they were a pattern
        elif token["operator"] not in (None, "(", ")") and (words or writes):
            *earlier, last = _unwrapped(words, document, depth)
            then = {"\n": ";", "|&": "|"}.get(token["operator"], token["operator"])
            yield from earlier
            yield replace(last, writes=(*last.writes, *writes), then=then, redirected_input=reads)
            words, writes, document, reads, after_case = [], [], "", False, False
        elif token["operator"] == ";":
            after_case = text[token.start() - 1] == ";"


def _unwrapped(words: Sequence[str], document: str, depth: int) -> list[Program]:
    """At least one part."""
    while words := list(dropwhile(_ASSIGNMENT.match, words)):
        (folder, _, program), rest = words[0].rpartition("/"), words[1:]
        if program in _READERS and not _SYSTEM_FOLDER.fullmatch(folder):
            return [Program(words[0], rest)]  # a project's own script, such as bin/test
        if program in ("source", "."):
            words = [] if _ENVIRONMENT.search("".join(rest[:1])) else rest
            continue
        pair = " ".join([program, *rest[:1]])
        name, after = (pair, rest[1:]) if pair in _PREFIXES or pair in _REMOTE else (program, rest)
        if name == "command" and rest[:1] in (["-v"], ["-V"]):
            return [Program(name, rest)]
        if name in ("sudo", "doas") and depth < 3:
            found = _unwrapped(_after_options(after, word_set(_PREFIXES[name])), document, depth + 1)
            return [replace(part, elevated=True) for part in found]
        if name == "su" and "-c" in rest and depth < 3:
            return [replace(part, elevated=True) for part in _nested(" ".join(rest[rest.index("-c") + 1 :]), depth)]
        if name in _PREFIXES:
            words = _after_options(after, word_set(_PREFIXES[name]))[name == "timeout" :]
        elif name in _REMOTE and depth < 3 and (remote := _after_options(after, word_set(_REMOTE[name]))):
            inner = _after_options(remote[1:], frozenset())
            found = _nested(" ".join(inner) or document, depth) if name == "ssh" else _unwrapped(inner, "", depth + 1)
            return [replace(part, host=remote[0].rpartition("@")[2]) for part in found]
        elif program not in _SHELLS and not _INTERPRETER.fullmatch(program):
            return [_plain([*_ALIASES.get(program, [program]), *rest])]
        elif _ASKING.intersection(rest[:1]) or rest in (["-V"], ["-v"]):
            return [Program(program, ["--version"])]
        else:
            words = _after_options(rest, frozenset({"-W", "-X", "-o"}))
            options = rest[: len(rest) - len(words)]
            inline = "-c|-[a-z]+c" if program in _SHELLS else "-c|-[a-z]*e"
            from_input = program in _SHELLS and "-s" in options
            if not words or from_input or "-" in options or any(re.fullmatch(inline, option) for option in options):
                code = document or ("" if from_input else " ".join(words))
                return _nested(code, depth) if program in _SHELLS and depth < 3 else [Program(INLINE, [code])]
    return [Program(":")]


def _nested(command: str, depth: int) -> list[Program]:
    """A shell that is given no command runs its input, which may be anything."""
    return list(_parts(command, depth + 1)) or [Program(":") if command else Program(INLINE, [""])]


def _plain(words: Sequence[str]) -> Program:
    program, *arguments = words
    if program == "uv" and arguments[:1] == ["pip"]:
        return _plain(arguments)
    if program == "uv" and arguments[:1] == ["tool"]:
        return _plain(["pipx", *arguments[1:]])
    if program in _SUBCOMMANDS and (rest := _after_options(arguments, _GLOBAL_OPTIONS)):
        return Program(program, rest[1:], rest[0])
    return Program(program, arguments)


def _after_options(words: Sequence[str], with_value: frozenset[str]) -> list[str]:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in with_value else 1
    return list(words[at:])
