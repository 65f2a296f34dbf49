"""Advice where Hermes's package manager owns the environment, and profiles that lack a copy of the plugin."""

import json
import shlex
import subprocess

import pytest

from hermes_observability._util.install import RELAY_PACKAGES, install_command
from hermes_observability.cli.commands.demo import view_command
from hermes_observability.config.profile import load_profile
from hermes_observability.health.installation import check_hermes, check_profiles
from hermes_observability.hermes import inspection


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "hermes-agent" / "pm").mkdir(parents=True)
    for name in ("pm/__init__.py", "pm/lock.json", "uv.lock"):
        (tmp_path / "hermes-agent" / name).touch()
    monkeypatch.syspath_prepend(tmp_path / "hermes-agent")
    return tmp_path / "hermes-agent"


@pytest.fixture
def generation(checkout, tmp_path, monkeypatch):
    folder = tmp_path / "installs" / "key" / "environments" / "one"
    (folder / "workspace").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder / "venv" / "lib" / "python3.14" / "site-packages")
    return folder


def test_the_advice_names_the_package_managers_commands(generation):
    assert (install_command(), install_command(RELAY_PACKAGES)) == ("hermes pm install", "hermes update")
    (generation / "workspace" / "plugin-sources" / "hermes-observability-0123").mkdir(parents=True)
    assert install_command() == "hermes pm repair"


def test_a_new_hermes_that_pip_installed_is_still_pips(checkout):
    (checkout / "uv.lock").unlink()
    assert "pip install" in install_command()


def test_the_demos_command_uses_the_environment_that_exists(generation, tmp_path):
    words = shlex.split(view_command(tmp_path))
    assert {"HERMES_DISABLE_LAZY_INSTALLS=1", str(generation / "venv" / "bin" / "python")} <= set(words)


def test_a_hermes_that_does_not_know_its_version_is_not_called_too_old(monkeypatch):
    monkeypatch.setattr(inspection, "hermes_version", lambda: "0.0.0")
    assert [check.status for check in check_hermes()] == ["OK"]


def test_a_profile_that_enables_us_without_a_copy_gets_the_command(home, monkeypatch):
    def add_clone(folder):
        (folder / "plugins" / "ours" / "observability" / "hermes_observability").mkdir(parents=True)
        return folder / "plugins" / "ours"

    for name, enabled in {"work": ["hermes-observability"], "play": []}.items():
        (home.path / "profiles" / name).mkdir(parents=True)
        (home.path / "profiles" / name / "config.yaml").write_text(json.dumps({"plugins": {"enabled": enabled}}))
    clone, profile = add_clone(home.path), load_profile(home.path)
    for command in (["init", "-q"], ["remote", "add", "origin", "https://me:private@example.invalid/ours.git"]):
        subprocess.run(["git", *command], cwd=clone, check=True)
    assert list(check_profiles(profile)) == [], "a pip install serves every profile"

    monkeypatch.setattr(inspection, "installed_by_pip", lambda: False)
    (check,) = check_profiles(profile)
    command = "hermes -p work plugins install https://example.invalid/ours.git --enable"
    assert (check.status, check.fix) == ("FAILED", f"Run: {command}")
    add_clone(home.path / "profiles" / "work")
    assert list(check_profiles(profile)) == []
