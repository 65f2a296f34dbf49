"""Finds the failures that nothing later in the turn made good: by the same way, or by another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from hermes_observability.model import attributes as attr
from hermes_observability.reports.flags.work import ToolStep, Work

_NO_PROGRAM = re.compile(r"command not found|: not found|No module named|is not recognized as|is not a \w+ command")
_NO_FILE = re.compile(r"No such file|(?<!command )not found|does not exist|cannot stat|can't open|Failed to read", re.I)
# The call was put wrongly, so the one that mends it has other arguments.
_MISTAKE = re.compile(
    r"not found|unknown|unrecognized|invalid|usage:|did you mean|did not match|does not (exist|match)|no such"
    r"|not a valid|no matching|unable to locate|could not (find|resolve)|syntax error|missing|required"
    r"|no rule to make|\b404\b|already (exists|in use|allocated)",
    re.I,
)
_TESTS_FAILED = re.compile(r"^.*(?:FAIL|ERROR|✗|●).*$|\b\d+ (?:failed|failing)", re.M)
_SIDE_EFFECT = re.compile(
    r"""write|save|dump\(|to_(csv|excel|sql)|, *['"][wa]b?['"]"""
    r"|\.(post|put|delete|commit)\(|send|upload|shutil|remove|unlink"
)
_NO_PACKAGE = re.compile(r"no matching|unable to locate|could not find a|no available|no match for|\bE?404\b", re.I)
_SELECTION = re.compile(r" (?:-k|-t|-run|--grep|--filter)[ =]['\"]?(\w+)")
_SCRATCH = re.compile(r"repro|debug|check|verify|scratch|demo|example|tmp", re.I)
_RUNS_CODE = ("code", "run", "test")
_MOST_COMPARED = 200  # successes after a failure, and failures in a turn: the time grows with their product


def unresolved(steps: Sequence[ToolStep]) -> Iterator[tuple[ToolStep, Work]]:
    """`steps` are in the order of their ends. The latest failure comes first."""
    failed = [at for at, step in enumerate(steps) if step.undone][-_MOST_COMPARED:]
    if not failed:
        return
    files = {_name(path): step.action.text or step.action.command for step in steps for path in _written(step)}
    for at in reversed(failed):
        if work := steps[at].undone:
            failure = _Failure(steps[at], work, files)
            if any(map(failure.was_a_mistyped_look_up, steps[at + 1 : at + 4])):
                continue
            later = [step for step in steps[at + 1 :] if step.succeeded and step.work]
            near = later[: _MOST_COMPARED // 2] + later[_MOST_COMPARED // 2 :][-_MOST_COMPARED // 2 :]
            if failure.was_thrown_away(later):
                continue
            if not any(failure.is_made_good_by(step, each) for step in near for each in step.work):
                yield steps[at], work


class _Failure:
    """Work that was left undone. `files` has the text of each file that the turn wrote, by its name."""

    def __init__(self, step: ToolStep, work: Work, files: dict[str, str]) -> None:
        self._step, self._work, self._files, self._output = step, work, files, step.action.output

    def is_made_good_by(self, step: ToolStep, later: Work) -> bool:
        work, span = self._work, self._step.span
        if self._step.action.call is None:  # without the arguments, only the tools can be compared
            return step.action.tool == self._step.action.tool
        if "--abort" in later.text and work.purpose == "merge":
            return False
        if " --check" in later.text and " --check" not in work.text and later.verb == work.verb != "execute_code":
            return False  # a rehearsal
        if (later.verb, later.objects, later.host) == (work.verb, work.objects, work.host) and work.purpose != "code":
            return work.purpose not in ("send", "change", "write") or self._says_the_same(later) or self._saw(step)
        if not self._saw(step):
            return False
        if span.text(attr.ERROR_TYPE) == "unknown_tool":
            return later.purpose != "prepare"
        if work.host and later.host and not _is_typo(work.host, later.host):
            return False
        return self._by_its_like(later) or self._by_another_way(later)

    def was_a_mistyped_look_up(self, later: ToolStep) -> bool:
        """No program has its name, so only the command that mends it shows that it was to read."""
        verb = self._work.verb
        names = (part.verb if " " in verb else part.program for part in later.parts)
        return self._is_mistake and not later.work and any(name != verb and _is_typo(verb, name) for name in names)

    def was_thrown_away(self, later: Sequence[ToolStep]) -> bool:
        """Whether the agent then removed the script that it had written, or the folder that it ran in."""
        if self._work.purpose not in _RUNS_CODE:
            return False
        ran = {_name(each.partition("::")[0]) for each in (self._work.verb, *self._work.objects)} & self._files.keys()
        ran |= {_name(folder) for part in self._step.parts if part.program == "cd" for folder in part.operands}
        removals = (work for step in later for work in step.work if work.purpose == "remove")
        return any(_name(each) in ran for work in removals for each in work.objects)

    def _saw(self, later: ToolStep) -> bool:
        """Calls that one reply asked for are separate tasks: none is an answer to another's failure."""
        first, second = ((step.span.parent_id, step.span.count(attr.CALL_NUMBER)) for step in (self._step, later))
        return first != second or not first[1] or "execute_code" in (self._step.action.tool, later.action.tool)

    def _by_its_like(self, later: Work) -> bool:
        work = self._work
        match work.purpose:
            case "test":
                return later.purpose == "test" and self._covers_the_tests(later)
            case "write":
                return later.purpose == "write" and self._writes_the_file(later)
            case "send":
                return later.purpose == "send" and self._reaches_the_reader(later)
            case "fetch":
                return later.purpose in ("fetch", "download")
            case "code":
                harmless = not _SIDE_EFFECT.search(work.text) and later.purpose != "prepare"
                return harmless or _overlap(work.text, self._text(later)) >= 0.4
            case "install" if later.purpose == "install":
                return self._installs_the_packages(later)
            case "merge":
                return later.purpose == "merge" or later.verb in ("git commit", "git reset", "git push")
            case "copy" if later.purpose == "copy" and work.objects and later.objects:
                source = any(self._is_alike(work.objects[0], each) for each in later.objects)
                return source and (self._is_mistake or self._is_same_place(work.objects[-1], later.objects[-1]))
            case "download" if later.purpose == "download":
                return self._covers(later) or _overlap(work.text, later.text) >= 0.6
        same_kind = later.purpose == work.purpose and work.purpose not in ("run", "change", "prepare")
        if later.verb == work.verb or same_kind or (self._is_mistake and _is_typo(work.verb, later.verb)):
            return self._is_mistake or self._covers(later) or later.verb == "memory"
        return False

    def _by_another_way(self, later: Work) -> bool:
        work = self._work
        if later.purpose in ("prepare", "remove", "stop", "fetch") or later.verb == work.verb != "execute_code":
            return False
        if work.purpose == "prepare":  # it was only a means
            return any(_name(each) in self._text(later) + " ".join(later.objects) for each in work.objects or [""])
        if work.purpose == "install":
            return later.purpose in ("code", "test") or (later.purpose == "run" and not later.verb.startswith("git"))
        if work.purpose == "run" and later.purpose in _RUNS_CODE and self._was_a_trial(later):
            return True
        if later.purpose == "test" and self._lacks_program and "test" in work.text:
            return True
        if later.purpose == "test" and re.search(r"\b(build|compile|make|tsc)\b", " ".join([work.verb, *work.objects])):
            return True  # tests that pass have been built
        if later.purpose == "install":
            return False
        names = [_name(each) for each in work.objects if re.search(r"[./@:]\w", each)]
        text = f"{self._text(later)} {' '.join(later.objects)}"
        if later.purpose == "write" and work.purpose != "write":  # the file that a missing program was to make
            return self._lacks_program and any(_name(each) in names[-1:] for each in later.objects)
        if self._lacks_program and work.purpose != "test":
            words = names or work.objects
            return any(word in text for word in words) if words else later.purpose == "code"
        if work.purpose in ("send", "change") and work.text and work.text[:60] in text:
            return True
        runs_code = later.purpose == "code" or later.verb in self._files
        if work.purpose == "write":
            return (runs_code or later.purpose == "copy") and any(name in text for name in names[:1])
        return (runs_code or len(names) > 1) and bool(names) and all(name in text for name in names)

    def _was_a_trial(self, later: Work) -> bool:
        """A script that the agent wrote to try something, and has moved on from."""
        verb = self._work.verb
        if verb not in self._files:
            return "repro" in verb and later.purpose == "test"
        tried_again = later.purpose != "run" or later.verb in self._files
        return tried_again and bool(_SCRATCH.search(verb) or _overlap(self._files[verb], self._text(later)) >= 0.4)

    def _covers_the_tests(self, later: Work) -> bool:
        failures = " ".join(_TESTS_FAILED.findall(self._output))
        if re.search(r"--(deselect|ignore)|-k ['\"]not ", later.text) and later.text != self._work.text and failures:
            return False
        if (chosen := _SELECTION.search(later.text)) and failures and not self._lacks_program:
            return chosen[1] in failures or chosen[0] in self._work.text
        if not later.objects or self._lacks_program or (self._is_mistake and not failures):
            return True  # all tests ran, or none had run before
        passed = [re.sub(r"\.\w+$|/\.*$", "", each.removeprefix("./")) for each in later.objects]
        asked = " ".join(self._work.objects)
        return any(each in asked or re.split(r"[/.:]", each)[-1] in failures for each in passed)

    def _writes_the_file(self, later: Work) -> bool:
        work = self._work
        if not (work.objects and later.objects):
            return True
        one, other = work.objects[0].removeprefix("./"), later.objects[0].removeprefix("./")
        if one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}"):
            return True
        moved = bool(_NO_FILE.search(self._output)) and _is_typo(_name(one), _name(other))
        elsewhere = (len(work.text) > 20 and work.text.strip() in later.text) or (work.text == later.text != "")
        return moved or (elsewhere and not work.verb == later.verb == "patch")

    def _installs_the_packages(self, later: Work) -> bool:
        """A package that is not to be had may go by any other name."""
        names = _packages(later)
        alike = (any(each in name or _is_typo(each, name) for name in names) for each in _packages(self._work))
        return all(alike) or not names or bool(_NO_PACKAGE.search(self._output))

    def _reaches_the_reader(self, later: Work) -> bool:
        """The same message to another reader on the same platform makes nothing good."""
        work = self._work
        if later.verb == work.verb and self._covers(later):
            return True
        platforms = [re.match(r"(\w+://[^/]*|[a-z]+(?=:|$))?", " ".join(each.objects[:1])) for each in (work, later)]
        elsewhere = later.verb != work.verb or len({found and found[0] for found in platforms}) > 1
        return self._says_the_same(later) and (elsewhere or self._is_mistake)

    def _says_the_same(self, later: Work) -> bool:
        return self._work.text == later.text or _overlap(self._work.text, later.text) >= 0.5

    def _covers(self, later: Work) -> bool:
        """Whether it acts on all that the failed call did. Numbers, such as a port or a limit, may differ."""
        wanted = [each for each in self._work.objects if not re.fullmatch(r"[\d.:]+[a-zA-Z]?", each)]
        if not later.objects or (self._work.purpose == "service" and self._work.objects[1:] == later.objects[1:]):
            return True
        return all(any(self._is_alike(each, other) for other in later.objects) for each in wanted)

    def _is_alike(self, one: str, other: str) -> bool:
        if " " in one and " " in other:  # a statement or a message
            return _overlap(one, other) >= 0.6
        return _name(one) == _name(other) or (self._is_mistake and _is_typo(_name(one), _name(other)))

    def _is_same_place(self, one: str, other: str) -> bool:
        first, second = (each.rpartition(":")[2].rstrip("/") for each in (one, other))
        return first.startswith(second) or second.startswith(first) or self._is_alike(one, other)

    def _text(self, work: Work) -> str:
        return f"{work.text} {self._files.get(work.verb, '')}"

    @cached_property
    def _lacks_program(self) -> bool:
        return self._step.span.count(attr.EXIT_CODE) == 127 or bool(_NO_PROGRAM.search(self._output))

    @cached_property
    def _is_mistake(self) -> bool:
        return self._lacks_program or bool(_MISTAKE.search(self._output))


def _written(step: ToolStep) -> list[str]:
    """A command may write a script and then fail in running it."""
    writes = (work for work in step.work if work.purpose == "write" and (step.succeeded or step.parts))
    return [path for work in writes for path in work.objects[:1]]


def _packages(work: Work) -> set[str]:
    return {re.sub(r"^python3?-|\[.*", "", _name(each).lower()) for each in work.objects}


def _name(word: str) -> str:
    """Of a file, a unit or a package: without its folder, query or version."""
    return re.split(r"[?=<>]|(?<=\w)@[\d^~]|\.service$", word.rstrip("/*."))[0].rpartition("/")[2]


def _is_typo(one: str, other: str) -> bool:
    """Names that differ in a digit, such as db1 and db2, are two names."""
    if re.findall(r"\d+", one) != re.findall(r"\d+", other) and re.sub(r"\d", "", one) == re.sub(r"\d", "", other):
        return not (re.search(r"\d", one) and re.search(r"\d", other))
    return sorted(one) == sorted(other) or SequenceMatcher(None, one[:100].lower(), other[:100].lower()).ratio() >= 0.8


def _overlap(one: str, other: str) -> float:
    """The share of the shorter text's words that the other has too."""
    first, second = (set(re.findall(r"\w{3,}", text)) for text in (one, other))
    return len(first & second) / max(1, min(len(first), len(second)))
