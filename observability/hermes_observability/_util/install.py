"""The command that installs missing packages where Hermes will find them."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec

EXPORT_PACKAGES = (
    "opentelemetry-proto>=1.39,<2",
    "grpcio>=1.63,<2",
    "googleapis-common-protos>=1.57,<2",
    "langfuse>=4,<6",
    "prometheus-client>=0.20,<1",
)
RELAY_PACKAGES = ("nemo-relay>=0.10,<1",)


def install_arguments(packages: Sequence[str]) -> list[str]:
    # Hermes's installer makes its environment with uv, which leaves pip out.
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", *packages]
    return ["uv", "pip", "install", "--python", sys.executable, *packages]


def install_command(packages: Sequence[str] = EXPORT_PACKAGES) -> str:
    arguments = install_arguments(packages)
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
