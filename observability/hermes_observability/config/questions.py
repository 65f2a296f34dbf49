"""Asking at a terminal, and doing without where there is none."""

from __future__ import annotations

import getpass
import sys
from collections.abc import Callable

from hermes_observability._util.terminal import printable
from hermes_observability.config.files import Refused
from hermes_observability.net.connection import unquoted


def say(text: str) -> None:
    print(printable(text, keep="\n"), flush=True)


class Questions:
    """The questions of an interactive command."""

    def __init__(self, *, yes: bool = False) -> None:
        self._yes = yes
        self.interactive = not yes and sys.stdin is not None and sys.stdin.isatty()

    def text(self, question: str, flag: str, default: str = "", read: Callable[[str], str] = str) -> str:
        """`read` tidies an answer, or raises Refused. `flag` is how to answer without a terminal."""
        if not self.interactive:
            if not default:
                raise Refused(f'Give {flag}, or run this at a terminal, without --yes, to be asked "{question}".')
            return read(default)
        while True:
            prompt = printable(f"{question} [{default}]: " if default else f"{question}: ")
            try:
                if answer := unquoted(_ask(input, prompt)) or default:
                    return read(answer)
            except Refused as error:
                say(str(error))

    def secret(self, question: str, *, needed: bool, stored: bool) -> str:
        """Empty for none, or to keep the stored one."""
        if not self.interactive:
            if needed and not stored:
                raise Refused(f"{question} is needed: give --key-env or --key-stdin, or run this at a terminal.")
            return ""
        note = "Enter keeps the one that is set" if stored else "not shown" if needed else "Enter for none"
        while not (answer := _ask(getpass.getpass, f"{question} ({note}): ").strip()) and needed and not stored:
            continue
        return answer

    def agrees(self, question: str, *, default: bool) -> bool:
        """Without a terminal, only to what is recommended, and only with --yes."""
        if not self.interactive:
            return self._yes and default
        answers = {"": default, "y": True, "yes": True, "n": False, "no": False}
        prompt = printable(f"{question} [{'Y/n' if default else 'y/N'}]: ")
        while (answer := _ask(input, prompt).strip().lower()) not in answers:
            say("Answer yes or no.")
        return answers[answer]


def _ask(read: Callable[[str], str], prompt: str) -> str:
    try:
        return read(prompt)
    except EOFError:
        raise KeyboardInterrupt from None
