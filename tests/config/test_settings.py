import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hermes_observability._util.variables import truthy, variable
from hermes_observability.config.settings import DESTINATION_SAFE, DestinationOptions, Settings, load_settings
from hermes_observability.config.validation import validate
from hermes_observability.model.destination import View


def load(text):
    return load_settings(yaml.safe_load(text))


def destination(text):
    return validate(DestinationOptions, yaml.safe_load(text), "destinations.a", safe=DESTINATION_SAFE)


@pytest.mark.parametrize("text", ["", "{}", "redact:\nretention:\nprices:\ntags:\ndestinations:\nbudget:\nrelease:"])
def test_nothing_and_blank_sections_mean_the_defaults(text):
    assert load(text) == (Settings(), [])


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("Capture: ' Metadata '", "capture: metadata"),
        ("user-ids: NONE", "user_ids: none"),
        ("agent_tool: 'Yes '", "agent_tool: true"),
        ("retention: {days: ' 90'}", "retention: {days: 90}"),
        ("release: 2026-01-05", "release: '2026-01-05'"),
        ("release: 7", "release: '7'"),
        ("tags: a", "tags: [a]"),
        ("tags: a, b", "tags: [a, b]"),
        ("redact: {patterns: 'a\\d+'}", "redact: {patterns: ['a\\d+']}"),
        ("prices: {4: {Input: '2', output: 1e1}}", "prices: {'4': {input: 2, output: 10}}"),
    ],
)
def test_values_work_as_people_type_them(typed, clean):
    assert load(typed) == (load(clean)[0], [])
    assert load(clean)[0] != Settings()


@pytest.mark.parametrize(
    ("text", "subject", "fix"),
    [
        ("enviroment: x", "enviroment", "`environment`"),
        ("requests: hooks", "requests", "`hook`"),
        ("release: 1.10", "release", "quotes"),
        ("exit_wait_seconds: 2s", "exit_wait_seconds", "no unit"),
        ("exit_wait_seconds: yes", "exit_wait_seconds", "digits"),
        ("daily_usd: 5", "daily_usd", "budget: {daily_usd"),
        ("prices: {m: {input: 1}}", "prices.m.output", "Add it"),
        ("prices: {m: {input: x, output: 1}}", "prices.m.input", "digits"),
        ("destinations: {a: langfuse}", "destinations.a", "key: value"),
    ],
)
def test_a_wrong_key_gets_one_message_and_costs_only_itself(text, subject, fix):
    settings, (problem,) = load(f"{text}\ntags: [kept]")
    assert settings == Settings(tags=["kept"])
    assert problem.subject == subject and fix in problem.fix


@pytest.mark.parametrize(
    "text",
    [
        "capture: off",
        "capture:",
        "capture: meta",
        "captur: metadata",
        "capture: full\nCapture: metadata",
        "capture_content: false",
        "capture:metadata",
        "- capture: metadata",
        "settings: {capture: metadata}",
        "redact: true",
        "redact: [a]",
        "redact: {pattern: a}",
        "redact: {patterns: ['(']}",
        "redact: {patterns: ['(a+)+$']}",
        'redact: {patterns: ["\\bACME"]}',
        "redaction: {patterns: [a]}",
        "patterns: [a]",
        "retention: {days: 3, capture: metadata}",
        "destinations: {capture: metadata}",
        "destinations: {redact: {patterns: [a]}}",
        "destinations: {a: {type: otlp, redact: {patterns: [a]}}}",
    ],
)
def test_a_broken_privacy_setting_captures_no_content_and_says_so(text):
    settings, (problem,) = load(text)
    assert settings.capture == "metadata" and "`capture` is metadata" in problem.cause


@pytest.mark.parametrize("text", ["user_ids: no", "user_ids:", "userids: none", "destinations: {a: {user_ids: none}}"])
def test_a_broken_user_setting_records_no_users(text):
    settings, (problem,) = load(text)
    assert settings.user_ids == "none" and "`user_ids` is none" in problem.cause


@pytest.mark.parametrize(
    "text",
    [
        "retention: 90",
        "retention: {days: 1 year}",
        "retention: {days: 0}",
        "retention: {days: }",
        "retension: {days: 90}",
    ],
)
def test_a_broken_retention_deletes_nothing_for_its_age(text):
    settings, (_,) = load(text)
    assert (settings.retention.days, settings.capture) == (36_500, "full")


def test_the_right_half_of_retention_is_kept():
    retention = load("retention: {days: 7, size: 5000}")[0].retention
    assert (retention.days, retention.megabytes) == (7, 1_000_000)


def test_a_message_never_repeats_a_secret():
    secret = "sk-" + "Ab3" * 12
    raw = {"user_id_key_env": secret, "capture": secret, secret: 1, "redact": {"patterns": [f"(?P<{secret}>"]}}
    problems = load_settings(raw)[1]
    assert len(problems) == 4 and "Ab3" not in repr(problems)


def test_a_destination_has_a_view():
    options, problems = destination("{type: OTLP, max_chars: '500', max_span_bytes: 9000}")
    assert (options.type, options.view(), problems) == ("otlp", View("full", 500, 9000), [])


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("capture: no", "capture", "metadata"),
        ("caputre: metadata", "capture", "metadata"),
        ("enabled: flase", "enabled", False),
        ("disabled: true", "enabled", False),
        ("sample_rate: 10", "sample_rate", 0),
    ],
)
def test_a_broken_destination_never_gets_more(text, key, value):
    options, (problem,) = destination(f"type: otlp\n{text}")
    assert options == DestinationOptions(type="otlp", **{key: value})
    assert problem.subject == "destinations.a." + text.partition(":")[0]


@pytest.mark.parametrize("text", ["{}", "{type: [a]}", "otlp"])
def test_a_destination_without_a_type_is_refused_once(text):
    options, problems = destination(text)
    assert options is None and len(problems) == 1


KEYS = st.sampled_from([*Settings.model_fields, "days", "patterns", "input", "output", "", " capture", 3, None])
VALUES = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5) | st.dates() | st.binary()


@given(
    st.dictionaries(
        KEYS,
        st.recursive(VALUES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=5),
        max_size=5,
    )
)
def test_any_yaml_gives_usable_settings(raw):
    settings, _ = load_settings(raw)
    assert load_settings(settings.model_dump())[0].retention == settings.retention
    assert "capture" not in raw or settings.capture == "metadata"


def test_variables_lose_their_quotes_and_spaces():
    assert variable({"A": " ", "B": '"x y"\r', "C": "z"}, "missing", "A", "B", "C") == "x y"
    assert variable({"A": "''"}, "A") is None
    assert [truthy(value) for value in (" True", "1", "yes", "0", "", None)] == [True] * 3 + [False] * 3
