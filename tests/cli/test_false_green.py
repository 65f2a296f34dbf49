"""States in which a command must not say that all is well, and one in which it must."""

import json
import os
import shutil
import subprocess
from collections import namedtuple
from importlib import metadata

import pytest

from support.backends import Partial
from support.commands import COMMAND
from support.spans import sample_turn


def test_spans_dropped_by_partial_success_fail_ship_and_status(home, sink):
    home.configure(destinations={"tempo": sink.settings(signals=["traces"])})
    sink.fault = Partial(len(spans := sample_turn()))
    home.record(spans)
    for ran in (home.run("ship"), home.run("status")):
        assert ran.code == 1 and "dropped" in ran.out.lower()


def test_a_span_that_makes_the_backend_fail_is_named_by_ship_and_status(home, sink):
    home.configure(destinations={"tempo": sink.settings(signals=["traces"])})
    home.record(spans := sample_turn())
    sink.fatal = {spans[2].span_id}
    home.run("ship", "--timeout", "0.3")
    for ran in (home.run("ship", "--timeout", "3"), home.run("status")):
        assert ran.code == 1 and "takes other spans" in ran.out and "HTTP 500" in ran.out


@pytest.mark.parametrize("key", ["destination", "destinatons", "exporters"])
def test_ship_fails_on_a_misspelt_destinations(home, sink, key):
    home.record(sample_turn())
    home.configure(**{key: {"tempo": sink.settings()}})
    ran = home.run("ship")
    assert ran.code == 1 and key in ran.out


@pytest.mark.parametrize("fault", ["full disk", "safe mode", "cut to nothing"])
def test_status_fails_when_nothing_can_be_recorded_or_all_is_gone(home, monkeypatch, fault):
    home.record(sample_turn())
    assert home.run("status").code == 0
    if fault == "full disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free")(0))
    elif fault == "safe mode":
        monkeypatch.setenv("HERMES_SAFE_MODE", "1")
    else:
        os.truncate(home.data / "journal.db", 0)
    assert home.run("status").code == 1
    if fault == "cut to nothing":  # also once a new journal has been started
        home.run("ship")
        home.record(sample_turn())
        ran = home.run("status")
        assert ran.code == 1 and "set aside" in ran.out


@pytest.mark.parametrize(("protocol", "fails"), [("http", False), ("grpc", True)])
def test_a_missing_package_fails_only_where_a_destination_uses_it(home, sink, langfuse, monkeypatch, protocol, fails):
    def version(name, real=metadata.version):
        if name in ("grpcio", "googleapis-common-protos", "langfuse", "nemo-relay", "prometheus-client"):
            raise metadata.PackageNotFoundError(name)
        return real(name)

    monkeypatch.setattr(metadata, "version", version)
    home.configure(langfuse.env(), destinations={"tempo": sink.settings(protocol=protocol)})
    checks = home.run("doctor", "--read-only", "--json").json["checks"]
    assert [check["status"].lower() for check in checks if check["name"] == "packages"] == ["failed" if fails else "ok"]


def test_with_hermes_home_set_the_active_profile_is_still_the_one_reported_on(home):
    def directory(path):
        env = {**os.environ, "HERMES_HOME": str(path)}
        shown = subprocess.run([*COMMAND, "status", "--json"], env=env, capture_output=True, check=False).stdout
        return json.loads(shown)["journal"]["directory"]

    for name in ("work", "other"):
        (home.path / "profiles" / name).mkdir(parents=True)
    (home.path / "active_profile").write_text("work\n")
    assert directory(home.path).startswith(str(home.path / "profiles" / "work"))
    assert directory(home.path / "profiles" / "other").startswith(str(home.path / "profiles" / "other"))


def test_no_report_crashes_where_the_output_is_cp1252(home):
    home.record(sample_turn())
    names = ["costs", "list", "show", "explain", "errors", "status", "secrets", "watch", "metrics"]
    code = f"from hermes_observability.cli.main import main\nfor name in {names}: assert main([name]) == 0, name"
    code += "\nprint('\\u2192')"  # as any command may
    ran = subprocess.run(
        [COMMAND[0], "-c", code], env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True, check=False
    )
    assert (ran.returncode, ran.stderr) == (0, b"")
