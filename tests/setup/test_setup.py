import base64
import getpass
import io
import subprocess
import sys

import pytest
import yaml
from dotenv import dotenv_values

from hermes_observability.config.profile import load_profile
from hermes_observability.health.checks import Status
from hermes_observability.health.configuration import check_keys
from hermes_observability.health.setup.presets import PRESETS

TOKEN = "canary," + "7%$ #" * 4 + "x"


@pytest.fixture(autouse=True)
def _disabled(home, monkeypatch):
    (home.path / "config.yaml").write_text("# mine\nmodel: small\n")
    (home.path / ".env").write_text("# keys\nOTHER=1\n")
    monkeypatch.setenv("GIVEN", TOKEN)


@pytest.fixture
def set_up_langfuse(home, langfuse, monkeypatch):
    def run(*flags, key=langfuse.secret_key, address=langfuse.url):
        monkeypatch.setattr(sys, "stdin", io.StringIO(f"{key}\r\n"))
        ran = home.run(
            "setup", "langfuse", "--address", address, "--public-key", langfuse.public_key, "--key-stdin", *flags
        )
        assert key not in ran.out + ran.err + (home.path / "config.yaml").read_text()
        return ran

    return run


@pytest.fixture
def answer(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def type_in(*lines, hidden=()):
        secrets = iter(hidden)
        monkeypatch.setattr(sys, "stdin", Terminal("".join(f"{line}\n" for line in lines)))
        monkeypatch.setattr(getpass, "getpass", lambda prompt: next(secrets))

    return type_in


def places(home):
    profile = load_profile(home.path)
    assert not profile.problems and "hermes-observability" in profile.plugins
    return {spec.name: spec.address for spec in profile.taking("traces")}


@pytest.mark.parametrize("form", ["{}", ' "{}/" ', "{}/api/public/otel/v1/traces"])
def test_langfuse_by_flags(home, langfuse, set_up_langfuse, form):
    ran = set_up_langfuse(address=form.format(langfuse.url))
    assert ran.code == 0 and "Sample project" in ran.out
    assert places(home) == {"langfuse": langfuse.url}
    assert dotenv_values(home.path / ".env").items() >= {"OTHER": "1", **langfuse.keys()}.items()
    assert (home.path / "config.yaml").read_text().startswith("# mine\nmodel: small\nplugins:\n")
    assert not langfuse.spans


def test_langfuse_by_questions_with_slips(home, langfuse, answer):
    pasted = f'LANGFUSE_SECRET_KEY = "{langfuse.secret_key}"'
    answer("langfus", "1", "mars", langfuse.url, langfuse.public_key, hidden=["", pasted])
    ran = home.run("setup")
    assert ran.code == 0 and "Did you mean langfuse?" in ran.out and "Honeycomb (untried)" in ran.out
    assert places(home) == {"langfuse": langfuse.url}


def test_questions_work_on_a_real_terminal(home, tmp_path):
    ran = home.on_terminal("setup", typed=f"file\n{tmp_path}/\n")
    assert ran.code == 0 and places(home) == {"audit": str(tmp_path / "audit.jsonl")}


def test_ending_the_input_changes_nothing(home, answer, snapshot):
    before = snapshot()
    answer("langfuse")
    assert home.run("setup").code == 130 and snapshot() == before


def test_refused_keys_change_nothing_unless_unchecked(home, set_up_langfuse, snapshot):
    before = snapshot()
    ran = set_up_langfuse("--yes", key="your-key-here")
    assert ran.code == 1 and "HTTP 401" in ran.out and snapshot() == before
    assert set_up_langfuse("--no-check", key="your-key-here").code == 0 and list(places(home)) == ["langfuse"]


def test_swapped_keys_are_named_and_not_shown(home, langfuse, monkeypatch):
    monkeypatch.setenv("GIVEN", langfuse.public_key)
    ran = home.run(
        "setup", "langfuse", f"--address={langfuse.url}", f"--public-key={langfuse.secret_key}", "--key-env=GIVEN"
    )
    assert ran.code == 2 and "swapped" in ran.err and langfuse.secret_key not in ran.err + ran.out


def test_a_dry_run_writes_and_sends_nothing(langfuse, set_up_langfuse, snapshot):
    before = snapshot()
    ran = set_up_langfuse("--dry-run", "--yes")
    assert ran.code == 0 and "enable hermes-observability" in ran.out and "set HERMES_LANGFUSE_SECRET_KEY" in ran.out
    assert snapshot() == before and not langfuse.requests


def test_a_second_run_changes_nothing_and_needs_no_keys(home, set_up_langfuse, snapshot):
    set_up_langfuse()
    before = snapshot()
    assert home.run("setup", "langfuse").code == 0 and snapshot() == before


def test_limits_set_by_variables_are_kept(home, set_up_langfuse):
    limits = {"CAPTURE": "metadata", "SAMPLE_RATE": "0.25", "MAX_CHARS": "500", "ENV": "staging"}
    home.configure({f"HERMES_LANGFUSE_{name}": value for name, value in limits.items()})
    assert set_up_langfuse().code == 0
    (spec,) = load_profile(home.path).destinations
    kept = spec.view.capture, spec.sample_rate, spec.view.max_chars, spec.options.environment
    assert kept == ("metadata", 0.25, 500, "staging")


def test_a_key_in_dotenv_works_and_is_named_by_doctor_until_setup_moves_it(home, sink):
    name, old = "HERMES_TRACE_OTLP_HEADERS", "x-team=old-canary-1"
    home.configure({name: old, "OTHER": "1"}, destinations={"otlp": {**sink.settings(), "headers_env": name}})
    (notice,) = check_keys(load_profile(home.path))
    assert notice.status is not Status.FAILED and name in notice.detail and str(home.data / "keys.env") in notice.fix
    assert home.run("setup", "honeycomb", "--name", "otlp", "--address", sink.url, "--key-env=GIVEN").code == 0
    assert dotenv_values(home.path / ".env") == {"OTHER": "1"} and (home.data / "keys.env").stat().st_mode & 0o77 == 0
    profile = load_profile(home.path)
    assert "canary" in profile.env[name] and [each.status for each in check_keys(profile)] == [Status.OK]


def test_it_says_which_destination_it_replaces(home, sink):
    home.configure({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:9"})
    assert "replaces `otlp` at http://localhost:9" in home.run("setup", "otlp", "--address", sink.url).out


def test_a_second_project_gets_variables_of_its_own(home, langfuse, set_up_langfuse):
    set_up_langfuse()
    first = langfuse.keys()
    langfuse.public_key, langfuse.secret_key = "second-public", "second-secret"
    assert set_up_langfuse("--name", "staging", key="second-secret").code == 0
    assert list(places(home)) == ["langfuse", "staging"]
    assert dotenv_values(home.path / ".env").items() >= first.items()


def test_the_same_project_under_a_second_name_is_refused(set_up_langfuse):
    set_up_langfuse()
    ran = set_up_langfuse("--name", "again")
    assert ran.code == 2 and "same address and project" in ran.err


@pytest.mark.parametrize("enabled", [["observability/langfuse"], ["langfuse", "observability/langfuse"]])
def test_a_tracer_that_would_double_the_data_is_turned_off_only_on_consent(home, set_up_langfuse, enabled):
    (home.path / "config.yaml").write_text(yaml.dump({"plugins": {"enabled": enabled}}))
    ran = set_up_langfuse()
    assert ran.code == 1 and "hermes plugins disable observability/langfuse" in ran.out
    assert set(enabled) <= load_profile(home.path).plugins
    assert set_up_langfuse("--yes").code == 0
    assert load_profile(home.path).plugins == {"hermes-observability"} and list(places(home)) == ["langfuse"]


def test_missing_packages_are_installed_only_on_consent(home, sink, versions, monkeypatch):
    commands = []
    versions["opentelemetry-proto"] = None
    monkeypatch.setattr(subprocess, "run", lambda command, check: (commands.append(command), versions.clear()))
    ran = home.run("setup", "otlp", "--address", sink.url)
    assert ran.code == 1 and "spans will wait" in ran.out and not commands and list(places(home)) == ["otlp"]
    assert home.run("setup", "otlp", "--yes").code == 0
    assert "opentelemetry-proto>=1.39,<2" in commands[0] and sink.requests


@pytest.mark.parametrize(
    ("backend", "flags", "headers"),
    [
        ("phoenix", ["--key-env=GIVEN"], {"authorization": f"Bearer {TOKEN}"}),
        ("mlflow", ["--project=7"], {"x-mlflow-experiment-id": "7"}),
        (
            "grafana-cloud",
            ["--key-env=GIVEN", "--instance-id=12"],
            {"authorization": "Basic " + base64.b64encode(f"12:{TOKEN}".encode()).decode()},
        ),
        ("tempo", ["--project=team"], {"x-scope-orgid": "team"}),
        ("jaeger", [], {}),
        ("honeycomb", ["--key-env=GIVEN"], {"x-honeycomb-team": TOKEN}),
        ("signoz", ["--key-env=GIVEN"], {"signoz-ingestion-key": TOKEN}),
    ],
)
def test_each_preset_sends_its_headers_also_after_saving(home, sink, backend, flags, headers):
    sink.required_headers = headers
    ran = home.run("setup", backend, "--address", sink.url, *flags)
    assert ran.code == 0 and ("has not been run" in ran.out) != PRESETS[backend].tried
    assert "canary" not in ran.out + (home.path / "config.yaml").read_text()
    assert f"OK       destination {backend}" in home.run("doctor").out


def test_a_region_gives_its_address(home):
    ran = home.run("setup", "honeycomb", "--region", "EU", "--key-env=GIVEN", "--dry-run")
    assert PRESETS["honeycomb"].regions["eu"] in ran.out


def test_a_new_address_keeps_the_other_settings_but_not_the_key(home, sink):
    old = {"type": "otlp", "endpoint": "http://localhost:9", "headers_env": "GIVEN", "capture": "metadata"}
    home.configure(destinations={"otlp": old | {"enabled": False}})
    assert home.run("setup", "otlp", "--address", sink.url).code == 0
    entry = {"type": "otlp", "endpoint": sink.url, "capture": "metadata", "enabled": True}
    assert load_profile(home.path).settings.destinations == {"otlp": entry}


def test_relay_and_no_destination(home, tmp_path):
    assert home.run("setup", "local").code == 0 and places(home) == {}
    assert home.run("setup", "relay", "--address", str(tmp_path)).code == 0
    assert places(home)["relay"].startswith(str(tmp_path))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Give one of langfuse"),
        ("grafana-cloud", "--address"),
        ("honeycomb", "--key-env"),
        ("honeycomb --region mars", "us, eu"),
        ("jaeger --region eu", "does not apply"),
        ("otlp --address http://me:canary@localhost:9", "login"),
        ("otlp --address ftp://localhost", "scheme"),
        ("otlp --key-env canary", "name of a variable"),
        ("otlp --key-env GIVEN", "name=value"),
        ("otlp --name a.b", "--name"),
        ("file --address https://localhost/log", "not a URL"),
    ],
)
def test_wrong_use_names_the_cause_and_changes_nothing(home, snapshot, arguments, cause):
    before = snapshot()
    ran = home.run("setup", *arguments.split(), "--no-check")
    assert ran.code == 2 and cause in ran.err and "canary" not in ran.err and snapshot() == before


def test_a_name_that_would_overwrite_the_key_of_another_is_refused(home, sink, snapshot):
    def set_up(name, address):
        return home.run("setup", "honeycomb", "--name", name, "--address", address, "--key-env", "GIVEN", "--no-check")

    assert [set_up("team-a", sink.url).code for _ in range(2)] == [0, 0]
    before, ran = snapshot(), set_up("Team_A", "http://127.0.0.1:9")
    assert ran.code == 2 and "holds the key of `team-a`" in ran.err and snapshot() == before


def test_grpc_goes_with_the_port_that_brought_it(home, sink):
    assert home.run("setup", "otlp", "--address", "http://127.0.0.1:4317", "--no-check").code == 0
    assert home.run("setup", "otlp", "--address", sink.url).code == 0
    assert "grpc" not in (home.path / "config.yaml").read_text()


def test_the_audit_log_is_not_put_into_a_file_that_holds_something_else(home):
    config = home.path / "config.yaml"
    ran = home.run("setup", "file", "--address", str(config), "--yes")
    assert ran.code == 1 and "something other than an audit log" in ran.out
    assert config.read_text() == "# mine\nmodel: small\n"


def test_settings_in_the_wrong_place_are_named(home, sink):
    (home.path / "config.yaml").write_text("capture: metadata\n")
    assert "Still to fix: capture: It has no effect here" in home.run("setup", "otlp", "--address", sink.url).out


@pytest.mark.parametrize(
    ("backend", "flags", "history", "limit"),
    [
        ("grafana-cloud", ["--instance-id=1"], "new", 2048),
        ("signoz", [], "new", None),
        ("honeycomb", [], "whole", 64_000),
        ("tempo", None, "whole", 2048),
        ("jaeger", None, "whole", 60_000),
    ],
)
def test_a_preset_follows_its_backends_billing_and_limits(home, sink, backend, flags, history, limit):
    key = [] if flags is None else [*flags, "--key-env=GIVEN"]
    assert home.run("setup", backend, "--address", sink.url, *key).code == 0
    (spec,) = load_profile(home.path).destinations
    assert (spec.view.history, spec.options.max_attribute_bytes) == (history, limit)
