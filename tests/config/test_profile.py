import json

import pytest

from hermes_observability.config.profile import load_profile
from support.replay import configure

KEYS = {"HERMES_LANGFUSE_PUBLIC_KEY": "public", "HERMES_LANGFUSE_SECRET_KEY": "secret-value"}
LOCAL = "http://127.0.0.1:9"


def names(profile):
    return [spec.name for spec in profile.taking("traces")]


def test_a_home_with_nothing_in_it_has_the_defaults(tmp_path):
    profile = load_profile(tmp_path, {})
    assert (profile.settings.capture, profile.destinations, profile.problems) == ("full", [], [])


def test_settings_win_over_variables_for_the_same_project(tmp_path):
    configure(
        tmp_path, {"destinations": {"mine": {"type": "Langfuse", "base_url": LOCAL + "/", "capture": "metadata"}}}
    )
    profile = load_profile(tmp_path, {**KEYS, "HERMES_LANGFUSE_BASE_URL": LOCAL, "OTEL_EXPORTER_OTLP_ENDPOINT": LOCAL})
    assert names(profile) == ["mine", "otlp"]
    assert profile.destinations[0].view.capture == "metadata"


def test_a_destination_that_is_turned_off_does_not_come_back_through_variables(tmp_path):
    configure(tmp_path, {"destinations": {"mine": {"type": "langfuse", "base_url": LOCAL, "enabled": False}}})
    assert names(load_profile(tmp_path, {**KEYS, "HERMES_LANGFUSE_BASE_URL": LOCAL})) == []


def test_a_wrong_type_is_named_and_the_others_work(tmp_path):
    entries = {
        "a": {"type": "langfus"},
        "b": {"type": "otlp", "endpoint": LOCAL},
        "c": {"type": "otlp", "endpoint": LOCAL},
    }
    configure(tmp_path, {"destinations": entries})
    profile = load_profile(tmp_path, {})
    assert names(profile) == ["b"]
    assert [problem.subject for problem in profile.problems] == ["destinations.a.type", "destinations.c"]
    assert "type: langfuse" in profile.problems[0].fix


def test_a_project_that_the_bundled_plugin_serves_is_left_to_it(tmp_path):
    (tmp_path / "config.yaml").write_text("plugins: {enabled: [observability/langfuse]}")
    keys = {"HERMES_LANGFUSE_PUBLIC_KEY": "pk-lf-a", "HERMES_LANGFUSE_SECRET_KEY": "sk-lf-b"}
    profile = load_profile(tmp_path, keys)
    assert names(profile) == []
    assert "hermes plugins disable observability/langfuse" in str(profile.problems[0])


@pytest.mark.parametrize(
    "text",
    [
        "plugins:\n  entries:\n    hermes-observability:\n      capture: metadata\n",
        "plugins:\n  entries:\n    hermes-observability:\n      Settings:\n        capture: metadata\n",
        "plugins:\n  entries:\n    hermes_observability:\n      settings:\n        capture: metadata\n",
        "plugins:\n  hermes-observability:\n    settings:\n      capture: metadata\n",
        "plugins:\n  entries:\n    hermes-observability:\n    settings:\n      capture: metadata\n",
        "plugins:\n\tentries: canary",
        "settings:\n  capture: metadata\n",
        "capture: metadata\n",
        "plugins:\nentries:\n  hermes-observability:\n    settings: {capture: metadata}\n",
        "plugins:\n  entries:\n    hermes-observability: {settings: {capture: metadata}}\nplugins:\n  enabled: []\n",
        "plugins:\n  entries:\n    hermes-observability:\n      settings:\n"
        "        redact: {patterns: [canary]}\n        redact: {patterns: [other]}\n",
    ],
)
def test_settings_in_the_wrong_place_get_a_message_and_send_no_content(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    profile = load_profile(tmp_path, KEYS)
    assert (profile.settings.capture, profile.destinations[0].view.capture) == ("metadata", "metadata")
    assert len(profile.problems) == 1
    assert "canary" not in str(profile.problems[0])


def test_dotenv_wins_over_the_shell_and_fills_in_the_config(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "shell")
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfexport STAGE = "file"\r\n')
    configure(tmp_path, {"environment": "${STAGE}"})
    assert load_profile(tmp_path).settings.environment == "file"


def test_keys_in_config_yaml_are_masked_by_value(tmp_path):
    config = {"model": {"api_key": "first-odd-value"}, "mcp_servers": {"a": {"env": {"A_TOKEN": "second-odd-value"}}}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    assert "odd-value" not in load_profile(tmp_path, {}).cleaner().clean("first-odd-value second-odd-value").value


@pytest.mark.parametrize(("type", "expected"), [("langfuse", [LOCAL]), ("lanfuse", []), (None, [])])
def test_keys_meant_for_an_entry_never_also_go_to_langfuse_cloud(tmp_path, type, expected):
    configure(tmp_path, {"destinations": {"mine": {"type": type, "base_url": LOCAL}}})
    assert [spec.address for spec in load_profile(tmp_path, KEYS).destinations] == expected


def test_keys_written_twice_that_are_not_ours_are_left_alone(tmp_path):
    text = "model: a\nmodel: b\nplugins: {enabled: []}\nplugins: {entries: {redact: {settings: {}}, b: {c: 1, c: 2}}}\n"
    (tmp_path / "config.yaml").write_text(text)
    assert load_profile(tmp_path, {}).problems == []


ENTRY = f"{{type: langfuse, base_url: '{LOCAL}'}}"


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"plugins:\n  entries:\n    hermes-observability:\n      settings:\n        {line}\n"
            for line in (
                f"destinatons: {{mine: {ENTRY}}}",
                f"destinations: [{ENTRY}]",
                f"destinations: {ENTRY}",
                f"destinations: {{mine: {ENTRY}",
                f"base_url: {LOCAL}",
                "langfuse: {enabled: false}",
            )
        ),
        f"destinations:\n  mine: {ENTRY}\n",
    ],
)
def test_an_entry_that_cannot_be_read_does_not_turn_its_keys_over_to_langfuse_cloud(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    profile = load_profile(tmp_path, {**KEYS, "OTEL_EXPORTER_OTLP_ENDPOINT": LOCAL})
    assert names(profile) == ["otlp"]


def test_a_mistake_elsewhere_leaves_the_variables_in_force(tmp_path):
    configure(tmp_path, {"enviroment": "langfuse"})
    assert names(load_profile(tmp_path, KEYS)) == ["langfuse"]


def test_a_key_for_user_ids_that_is_not_set_is_named(tmp_path):
    configure(tmp_path, {"user_id_key_env": "FLEET_KEY"})
    assert "FLEET_KEY is not set" in str(*load_profile(tmp_path, {}).problems)
    assert load_profile(tmp_path, {"FLEET_KEY": "shared"}).problems == []
