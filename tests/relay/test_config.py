from pathlib import Path
from types import SimpleNamespace

import pytest

from hermes_observability.config.discovery import discover
from hermes_observability.config.settings import load_settings
from hermes_observability.relay import config
from hermes_observability.relay.targets import AtifTarget, AtofTarget

TOML = """version = 1
[[components]]
kind = "observability"
[components.config]
version = 4
[components.config.atof]
enabled = true
[[components.config.atof.sinks]]
type = "file"
output_directory = "out"
filename = "hermes-atof.jsonl"
"""


def variables(**values):
    return {config.PREFIX + name: str(value) for name, value in values.items()}


def found(env, destinations=None, plugins=()):
    return discover(load_settings({"destinations": destinations or {}})[0], env, plugins)


def active(result):
    return [spec.name for spec in result.specs if spec.signals]


FILES = variables(ATOF_ENABLED=1, ATOF_OUTPUT_DIRECTORY="out", ATIF_ENABLED=1, ATIF_OUTPUT_DIRECTORY="out")


def test_every_variable_has_a_setting_that_means_the_same():
    atof = {"directory": "e", "filename": "e.jsonl", "mode": "overwrite"}
    atif = {"directory": "~/t", "filename_template": "{session_id}.json", "subagent_export_mode": "all"}
    atif |= {"agent_name": "Scout", "agent_version": "1.10", "model_name": "m"}
    env = variables(
        ATOF_ENABLED="TRUE\r",
        ATOF_OUTPUT_DIRECTORY='"e"',
        ATOF_FILENAME="e.jsonl",
        ATOF_MODE="Overwrite",
        ATIF_ENABLED=" on",
        ATIF_OUTPUT_DIRECTORY="~/t/",
        ATIF_FILENAME_TEMPLATE="{session_id}.json",
        ATIF_SUBAGENT_EXPORT_MODE="ALL",
        ATIF_AGENT_NAME="Scout",
        ATIF_AGENT_VERSION="1.10",
        ATIF_MODEL_NAME="m",
    )
    expected = [
        AtofTarget(Path("e/e.jsonl"), overwrite=True),
        AtifTarget(Path.home() / "t", "{session_id}.json", "Scout", "1.10", "m", subagents_alone=True),
    ]
    for result in found(env), found({}, {"evals": {"type": "relay", "atof": atof, "atif": atif}}):
        assert ([spec.options for spec in result.specs], result.problems) == (expected, [])


def test_defaults_are_the_bundled_plugins_and_content_is_not_cut():
    atof, atif = found(FILES | variables(ATOF_OUTPUT_DIRECTORY="")).specs
    assert (atof.address, atif.address) == ("hermes-atof.jsonl", "out/hermes-atif-{session_id}.json")
    assert atif.view.max_chars == 10_000_000
    assert found(variables(ATOF_OUTPUT_DIRECTORY="out", ATIF_ENABLED="false")).specs == []


def test_an_entry_without_outputs_governs_those_of_the_variables():
    result = found(FILES, {"evals": {"type": "relay", "capture": "metadata", "max_chars": 500}})
    assert active(result) == ["evals-atof", "evals-atif"]
    assert {(spec.view.capture, spec.view.max_chars) for spec in result.specs} == {("metadata", 500)}
    assert active(found(FILES, {"relay": {"type": "relay", "enabled": False}})) == []


@pytest.mark.parametrize(
    ("env", "subject"),
    [
        (variables(ATIF_ENABLED=1), "ATIF_OUTPUT_DIRECTORY"),
        (variables(ATIF_ENABLED="ture"), "ATIF_ENABLED"),
        (FILES | variables(ATOF_MODE="replace"), "ATOF_MODE"),
        (FILES | variables(ATIF_FILENAME_TEMPLATE="{session}.json"), "ATIF_FILENAME_TEMPLATE"),
        (variables(ATOF_ENABLED=1, ATOF_OUTPUT_DIRECTORY="s3://bucket"), "ATOF_OUTPUT_DIRECTORY"),
        (variables(PLUGINS_TOML="missing.toml"), "PLUGINS_TOML"),
    ],
)
def test_a_mistake_is_named_by_its_variable(env, subject):
    result = found(env)
    assert [(problem.subject, bool(problem.fix)) for problem in result.problems] == [(config.PREFIX + subject, True)]
    assert "hermes-atof.jsonl" not in [spec.address for spec in result.specs]


@pytest.mark.parametrize("entry", [{"atof": {"directroy": "out"}}, {"atfi": {"directory": "out"}}, {"atif": "out"}, {}])
def test_a_mistyped_entry_writes_nowhere_and_says_so(entry):
    result = found({}, {"evals": {"type": "relay", **entry}})
    assert (result.specs, len(result.problems)) == ([], 1)


def test_the_bundled_plugin_keeps_its_files_and_we_keep_ours():
    result = found(FILES, {"evals": {"type": "relay", "atif": {"directory": "ours"}}}, ["observability/nemo_relay"])
    assert active(result) == ["evals"]
    assert "hermes plugins disable observability/nemo_relay" in result.problems[0].fix


@pytest.fixture
def native_relay(tmp_path, monkeypatch):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent" / "relay_runtime.py").write_text(f"RELAY_PLUGINS_CONFIG_ENV = {config.PLUGINS_TOML!r}")
    monkeypatch.setattr(config, "find_spec", lambda name: SimpleNamespace(submodule_search_locations=[tmp_path / name]))


def test_a_hermes_that_drives_relay_itself_keeps_plugins_toml_but_not_the_files(native_relay, tmp_path):
    (path := tmp_path / "plugins.toml").write_text(TOML)
    result = found(FILES | variables(PLUGINS_TOML=str(path)), plugins=["observability/nemo_relay"])
    assert active(result) == ["relay-atof", "relay-atif"]
    assert [problem.notice for problem in result.problems] == [True]


def test_after_hermes_update_has_moved_the_variables_we_say_who_writes_the_files(native_relay, tmp_path):
    (path := tmp_path / "relay-plugins.toml").write_text(TOML)
    result = found(variables(PLUGINS_TOML=str(path)), {"evals": {"type": "relay", "atif": {"directory": "ours"}}})
    (problem,) = result.problems
    assert (active(result), problem.notice) == (["evals"], True)
    assert "`hermes update` moved" in problem.cause and str(path) in problem.cause
    assert "hermes trace setup relay" in problem.fix
    path.unlink()
    (problem,) = found(variables(PLUGINS_TOML=str(path))).problems
    assert (problem.notice, "writes nothing" in problem.cause) == (False, True)


@pytest.mark.parametrize(
    ("text", "words", "names"),
    [
        (TOML.replace("version = 4", "version = 1"), "write `version = 4`", ["relay-atof", "relay-plugins"]),
        (TOML.replace("enabled = true", ""), "turns on no exporter", ["relay-atof", "relay-plugins"]),
        (TOML + "type", "not valid TOML", ["relay-atof", "relay-plugins"]),
        (
            TOML.replace('"out"', '"x"') + '[[components]]\nkind = "adaptive"',
            "not used: adaptive",
            ["relay-atof", "relay-plugins"],
        ),
        ("\ufeff" + TOML.replace("\n", "\r\n"), "our ATOF options are unused", ["relay-plugins"]),
    ],
)
def test_plugins_toml_is_checked(tmp_path, text, words, names):
    (tmp_path / "p.toml").write_text(text)
    result = found(FILES | variables(ATIF_ENABLED=0, PLUGINS_TOML=tmp_path / "p.toml"))
    assert ([words in str(problem) for problem in result.problems], active(result)) == ([True], names)


def test_a_plugins_toml_with_an_endpoint_gets_the_network_limits_unless_told(tmp_path):
    def view(text, **options):
        (tmp_path / "p.toml").write_text(text)
        (spec,) = found({}, {"e": {"type": "relay", "plugins_toml": str(tmp_path / "p.toml"), **options}}).specs
        return spec.view.max_chars, spec.view.max_span_bytes

    stream = TOML.replace('"file"', '"stream"')
    assert view(TOML) == (10_000_000, 100_000_000)
    assert (view(stream), view(stream, max_chars=50_000)) == ((12_000, 128_000), (50_000, 128_000))


def test_a_relay_that_cannot_report_a_failing_stream_gets_a_notice(tmp_path, each_relay):
    (tmp_path / "p.toml").write_text(TOML.replace('"file"', '"stream"'))
    problems = found(variables(PLUGINS_TOML=tmp_path / "p.toml")).problems
    assert ["lost unnoticed" in problem.cause for problem in problems] == [True] * (each_relay == "oldest")
