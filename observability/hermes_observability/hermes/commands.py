"""Command lines for the user to run, which change one Hermes home."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from hermes_observability._util.install import managed_environment
from hermes_observability.hermes.home import profile_homes, profile_name


def hermes_command(home: Path, *words: str) -> str:
    """A `hermes` command line that acts on this home's profile, whichever `hermes profile use` has made active."""
    several = len(profile_homes(home, every=True)) > 1
    return _line({}, ["hermes", *(["-p", profile_name(home)] if several else []), *words])


def pinned_command(home: Path, *words: str) -> str:
    """As `hermes_command`, and it names an installation that is not the usual one, so any shell changes the same."""
    root = profile_homes(home, every=True)["default"].absolute()
    variables = {} if root == Path.home() / ".hermes" else {"HERMES_HOME": str(root)}
    return _line(variables, ["hermes", "-p", profile_name(home), *words])


def in_home(home: Path, words: Sequence[str]) -> str:
    """A command line that starts a Python program of Hermes's environment in that home."""
    variables = {"HERMES_HOME": str(home)}
    if managed_environment():
        variables |= {"HERMES_DISABLE_LAZY_INSTALLS": "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    return _line(variables, words)


def _line(variables: Mapping[str, str], words: Sequence[str]) -> str:
    """On Windows, one with variables is for PowerShell."""
    if os.name == "nt" and variables:
        settings = "".join(f"$env:{name}={_powershell(value)}; " for name, value in variables.items())
        return f"{settings}& {' '.join(map(_powershell, words))}"
    return "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items()) + shlex.join(words)


def _powershell(word: str) -> str:
    return "'" + word.replace("'", "''") + "'"
