"""The command that installs missing packages where Hermes will find them."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

EXPORT_PACKAGES = (
    "opentelemetry-proto>=1.39,<2",
    "grpcio>=1.63,<2",
    "googleapis-common-protos>=1.57,<2",
    "langfuse>=4,<6",
    "prometheus-client>=0.20,<1",
    "genai-prices>=0.4,<1",
)
RELAY_PACKAGES = ("nemo-relay>=0.10,<1",)


def is_managed() -> bool:
    """Whether Hermes's package manager owns the environment. It replaces it whole, so what pip adds would be lost."""
    spec = find_spec("pm")
    folders = map(Path, (spec and spec.submodule_search_locations) or ())
    # A Hermes that pip installed has the package manager too, but not the lock that it works from.
    return any((folder / "lock.json").is_file() and (folder.parent / "uv.lock").is_file() for folder in folders)


def managed_environment() -> Path | None:
    """The virtual environment that Hermes's package manager has put on the path of its own, bare Python."""
    folders = (folder for entry in map(Path, sys.path) if entry.name == "site-packages" for folder in entry.parents)
    return next((each for each in folders if each.name == "venv" and (each.parent / "workspace").is_dir()), None)


def hermes_python() -> str:
    """A Python that starts Hermes in any home. The package manager's own refuses a home that it has not prepared."""
    if environment := managed_environment():
        return str(environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    return sys.executable


def install_arguments(packages: Sequence[str]) -> list[str]:
    if is_managed():
        return _managed_arguments(packages)
    # Hermes's installer makes its environment with uv, which leaves pip out.
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", *packages]
    return ["uv", "pip", "install", "--python", sys.executable, *packages]


def install_command(packages: Sequence[str] = EXPORT_PACKAGES) -> str:
    arguments = install_arguments(packages)
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def _managed_arguments(packages: Sequence[str]) -> list[str]:
    if set(packages) <= set(RELAY_PACKAGES):  # Hermes pins Relay itself
        return ["hermes", "update"]
    # `repair` rebuilds what was last locked; only `install` takes in a plugin that was enabled by hand.
    environment = managed_environment()
    locked = environment and any(environment.parent.glob("workspace/plugin-sources/hermes-observability-*"))
    return ["hermes", "pm", "repair" if locked else "install"]
