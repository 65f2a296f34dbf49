"""What scripts/install_tools.py puts under .tools/. A test whose tool is missing skips, and in CI fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"


def missing(name):
    reason = f"{name} is not installed; run: python scripts/install_tools.py {name}"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def tool(name):
    if not (TOOLS / name / ".installed").exists():
        missing(name)
    return TOOLS / name


def program(name, package=None):
    """The full path of promtool, prometheus, victoria-metrics, docker-compose or chromium."""
    package = package or {"promtool": "prometheus"}.get(name, name)
    folders = [TOOLS / package / "usr" / "bin", TOOLS / package / "bin", os.environ.get("PATH", os.defpath)]
    return Path(shutil.which(name, path=os.pathsep.join(map(str, folders))) or missing(package))


def bare_hermes():
    """A venv with Hermes 0.19 on Python 3.13 and nothing of ours, not even pip. Shared: install nothing into it."""
    return tool("hermes-bare")


def oldest_hermes():
    """A venv with Hermes 0.16.0 on Python 3.12 and nothing of ours. Shared: install nothing into it."""
    return tool("hermes-0.16")


def floor():
    """A venv with Hermes 0.19, this checkout, and the oldest OpenTelemetry, Langfuse and Relay that we support."""
    return tool("floor")


def wheelhouse():
    """For `--no-index --find-links` on Python 3.13: Hermes 0.19, our dependencies, Relay, setuptools and pip."""
    return tool("wheelhouse")
