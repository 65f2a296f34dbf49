"""The pieces of work in a tool call, and which of them failed. A look-up is no work, so it cannot fail."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hermes_observability.hermes.actions import Action
from hermes_observability.model import attributes as attr
from hermes_observability.model.shell import INLINE, INSTALLERS, Program, parts, word_set
from hermes_observability.model.spans import Outcome, Span

#: Programs that can stand in for each other, by what they are for. "A B" is a program with its subcommand.
_PURPOSES = {
    "test": "pytest, py.test, unittest, tox, nox, jest, vitest, mocha, rspec, phpunit, ctest, bats, nosetests",
    "copy": "cp, mv, rsync, scp, sftp, rclone, install, aws s3, gsutil",
    "archive": "tar, zip, unzip, 7z, gzip, gunzip, zipfile, tarfile",
    "download": "curl, wget, aria2c, git clone, yt-dlp",
    "send": "mail, mailx, sendmail, msmtp, mutt, swaks, ntfy, himalaya, notify-send",
    "write": "tee, sed, patch, git apply, apply_patch, applypatch, ed",
    "service": "systemctl, service, supervisorctl, pm2",
    "merge": "git pull, git merge, git rebase, git cherry-pick",
    "switch": "git checkout, git switch",
    "remove": "rm, rmdir, unlink, find",
    "stop": "kill, pkill, killall",
    "prepare": "mkdir, chmod, chown, touch, ln, venv, virtualenv, uv venv, git add, git config, git stash, apt update",
}
_PURPOSE = {name: purpose for purpose, names in _PURPOSES.items() for name in names.split(", ")}
_TASK_RUNNERS = word_set("bun cargo dotnet go gradle gradlew just make manage.py mvn mvnw npm pnpm swift yarn")
_TEST_SCRIPT = re.compile(r"(run_?tests?|test_.*|.*_test|tests?)\.\w+|.*/test")
_PROBING = re.compile(r"-[a-zA-Z]*I$|--head|--spider|/dev/null|.*(localhost|127\.0\.0\.1|0\.0\.0\.0)")
#: Only these programs are named in a flag's reason, since any other name is content.
_NAMED = {name.split()[0] for name in _PURPOSE} | INSTALLERS | _TASK_RUNNERS
_NAMED |= word_set("borg docker gh helm kubectl mysqldump pg_dump psql restic sqlite3 terraform")

# What programs print when they fail, for a command whose exit code is that of a later `| tail` or `; echo`.
_FAILED = re.compile(
    r"""(?:^|"output": ")(?:rsync error: |fatal: |error: failed to |npm (?:ERR!|error) |make(?:\[\d+\])?: \*\*\* """
    r"|curl: \(\d+\)|FAILED[ (]|FAIL\b|ERROR: |E: |Traceback \(most recent|error(?:\[E\d+\])?: could not|BUILD FAIL"
    r"|(?:cp|mv|scp|tar|ssh|mkdir|pg_dump|mysqldump): (?:cannot|error|Error|connect|Got error)"
    r"|[^\n]{0,80}(?:: command not found|: No module named )|[= ]*+[1-9]\d* (?:failed|errors?)\b"
    r"|(?i:exit(?:[ _]?(?:code|status))?|rc)[:= ]++[1-9])",
    re.M,
)
_COMPLAINT = "(?i:error|fatal|cannot|got error|couldn't)"  # after a program's own name
_REFUSED = re.compile(r'"(?:ok|success)": ?false|HTTP/[\d.]+ [45]\d\d|"output": "[45]\d\d"')
# What was asked for is so already.
_ALREADY = re.compile(
    r"nothing to commit|nothing added to commit|no changes added to commit|No stash entries|No such (process|container)"
    r"|no process found|are identical|mkdir: [^\n]*File exists|(branch|remote|database|user|role) [^\n]*already exists"
)
_BROKEN_PIPE = 141


class Work(NamedTuple):
    """Something that a tool call did or tried to do."""

    verb: str  # the program with its subcommand, or the tool
    purpose: str  # a key of _PURPOSES, or install, code, change, fetch or run
    objects: Sequence[str]  # what it acts on
    text: str = ""  # its code, content or message
    host: str = ""

    @property
    def label(self) -> str:
        """Its name, if that is known to be no content."""
        program = self.verb.split(" ")[0]
        return self.verb if self.verb in (*_PURPOSE, "git push", "git commit") else program * (program in _NAMED)


@dataclass
class ToolStep:
    """A tool call that has ended."""

    span: Span
    action: Action

    @cached_property
    def parts(self) -> list[Program]:
        return parts(self.action.command)

    @cached_property
    def work(self) -> list[Work]:
        """All that it set out to do."""
        action = self.action
        if action.role == "command" and action.command:
            return [work for part in self.parts for work in _of_part(part, action.command)]
        if action.role in ("read", "wait"):
            return []
        return [Work(action.tool, action.role, list(action.targets.values()), action.text)]

    @cached_property
    def failed(self) -> bool:
        """By its outcome, or by its output where the exit code hides that. Not where a person refused it."""
        if self.span.outcome is Outcome.OK:
            return self.action.refused or bool(self._hidden)
        declined = self.span.text(attr.ERROR_TYPE) == "approval_denied"
        return self.span.outcome in (Outcome.ERROR, Outcome.TIMEOUT, Outcome.BLOCKED) and not declined

    @property
    def succeeded(self) -> bool:
        return self.span.outcome is Outcome.OK and not self.failed

    @cached_property
    def undone(self) -> Work | None:
        """The work that its failure left undone. Of a chain such as `build && deploy`, that is the last."""
        if not self.failed or _ALREADY.search(self.action.output) or self._was_cut_short_on_purpose():
            return None
        work = self.work
        if self.parts and self.span.outcome is not Outcome.BLOCKED:
            work = [each for part in self._suspects() for each in _of_part(part, self.action.command)]
        main = [each for each in work if each.purpose not in ("prepare", "remove", "stop")] or work
        return main[-1] if main and not self._found_nothing(main[-1]) else None

    @cached_property
    def _hidden(self) -> list[Program]:
        """The parts whose exit code was lost, if the output tells of a failure."""
        if not self.action.command:
            return []
        output = self.action.output
        if (sends := [part for part in self.parts if _purpose(part) == "send"]) and _REFUSED.search(output):
            return sends
        piped = (part for part in self.parts if part.then == "|" and not part.only_reads)
        if named := [
            part for part in piped if re.search(rf'(^|"){re.escape(part.program)}: {_COMPLAINT}', output, re.M)
        ]:
            return named  # as in `pg_dump | gzip`
        if len(self.parts) < 2 or not _FAILED.search(output):
            return []
        working = [at for at, part in enumerate(self.parts) if not part.only_reads and part.program != "tee"]
        after = self.parts[working[-1] :] if working else []
        shows_a_file = (
            any(part.program in ("cat", "tail", "grep") for part in self.parts[: working[-1]]) if after else 0
        )
        lost = any(part.then != "&&" for part in after[:-1]) and not shows_a_file
        return after[:1] if lost and _purpose(after[0]) not in ("prepare", "write", "remove", "stop") else []

    def _suspects(self) -> list[Program]:
        """The parts that may have failed: those of the last list, whose exit code is the command's."""
        if self._hidden:
            return self._hidden
        if self.span.outcome is Outcome.TIMEOUT or re.search(r"\bset -\w*e|\bexit\b", self.action.command):
            return self.parts
        real = [part for part in self.parts if part.program not in ("done", "fi", "}")]
        start = max((at + 1 for at, part in enumerate(real[:-1]) if part.then in (";", "&")), default=0)
        last = real[-1] if real else None
        if last and last.only_reads and re.search(rf'(^|"){re.escape(last.program)}: ', self.action.output, re.M):
            return []  # it got as far as a closing look-up
        return real[start:]

    def _was_cut_short_on_purpose(self) -> bool:
        tried_briefly = self.span.outcome is Outcome.TIMEOUT and re.search(r"\btimeout [12]?\ds? ", self.action.command)
        return bool(tried_briefly) or self.span.count(attr.EXIT_CODE) == _BROKEN_PIPE

    def _found_nothing(self, work: Work) -> bool:
        output = self.action.output
        if work.purpose == "fetch":
            return self.action.role == "fetch" or "404" in output
        if work.purpose == "stop":
            return "not permitted" not in output
        return work.purpose == "remove" and "No such file" in output


def _of_part(part: Program, command: str) -> list[Work]:
    purpose, verb = _purpose(part), part.verb
    if part.only_reads or purpose == "probe":
        return []
    if part.program == INLINE:
        return [Work(INLINE, "code", (), " ".join(part.arguments), part.host)]
    if Program(part.program, part.arguments, part.subcommand).only_reads:  # such as `cat > file`
        return [Work(verb, "write", part.writes, command, part.host)]
    objects = part.operands
    if purpose in ("download", "fetch", "send") and part.program in ("curl", "wget"):
        objects = [word for word in objects if re.match(r"\w+://|\$|[\w.-]+\.[a-z]+(:\d+)?/", word)][:1]
    elif purpose == "write":
        objects = (
            objects[-1:] if part.program in ("sed", "tee") else re.findall(r"(?:File:|\+\+\+) (?:b/)?(\S+)", command)
        )
    elif purpose == "service":
        objects = [*filter(None, [part.subcommand]), *objects]
    elif purpose == "test":
        objects = [word for word in objects if word not in ("test", "run", "discover")]
        objects += [part.program] * part.program.startswith("test_")
    elif part.program == "git" and purpose != "download":
        objects = objects[:1] if part.subcommand == "push" else []
    return [Work(verb, purpose, objects, command, part.host)]


def _purpose(part: Program) -> str:
    words = [part.subcommand, *part.operands[:2]]
    if part.program in ("curl", "wget"):
        if part.uploads:
            return "send"
        if any(map(_PROBING.match, part.arguments)):
            return "probe"
        return "download" if part.downloads else "fetch"
    if part.installs:
        return "install"
    runs_tests = part.program in _TASK_RUNNERS and any(word.startswith("test") for word in words)
    if runs_tests or _TEST_SCRIPT.fullmatch(part.program):
        return "test"
    return _PURPOSE.get(part.verb) or _PURPOSE.get(part.program, "run")
