"""Fixtures for the tests of doctor, setup and watch."""

import sys

import pytest

from hermes_observability.hermes import inspection


@pytest.fixture(autouse=True)
def _no_second_process(monkeypatch):
    """Asking a new Hermes process takes a second. test_real_hermes.py does it for real."""
    loading = inspection.Loading(True, "entrypoint", None, 14, "")
    monkeypatch.setattr(inspection, "loaded_here", lambda: None)
    monkeypatch.setattr(inspection, "load_afresh", lambda home, env: loading)
    monkeypatch.setattr(sys, "stdin", None)


@pytest.fixture
def snapshot(home):
    return lambda: {path: path.is_file() and path.read_bytes() for path in home.path.parent.rglob("*")}


@pytest.fixture
def versions(monkeypatch):
    """Installed versions by name, laid over the real ones. None stands for a package that is gone."""
    from importlib import metadata

    pretended, real = {}, metadata.version

    def version(name):
        if pretended.get(name, "") is None:
            raise metadata.PackageNotFoundError(name)
        return pretended.get(name) or real(name)

    monkeypatch.setattr(metadata, "version", version)
    return pretended
