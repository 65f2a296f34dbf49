import pytest

from hermes_observability.langfuse import config
from hermes_observability.model.destination import Unavailable, View

H = "HERMES_LANGFUSE_"
KEYS = {H + "PUBLIC_KEY": "public", H + "SECRET_KEY": "canary-value"}
PLAIN = {"LANGFUSE_PUBLIC_KEY": "public", "LANGFUSE_SECRET_KEY": "canary-value"}


def found(**more):
    return config.from_environment(KEYS | {H + name: value for name, value in more.items()})


def named(env=KEYS, **settings):
    return config.from_settings("mine", {"type": "langfuse", **settings}, env)


def test_two_keys_of_any_shape_are_enough():
    result = found()
    (spec,) = result.specs
    assert (spec.name, spec.address, spec.project, spec.view) == ("langfuse", config.CLOUD, "public", View())
    assert spec.address == "https://cloud.langfuse.com" and not result.problems
    assert "canary-value" in spec.secrets and "canary" not in repr(spec) + repr(spec.options)
    assert config.from_environment({}) == config.Found()


def test_the_variables_of_the_bundled_plugin():
    (spec,) = found(ENV="prod", RELEASE="'v2'\r", SAMPLE_RATE=".5", MAX_CHARS="50", DEBUG="True").specs
    assert (spec.options.environment, spec.options.release, spec.options.debug) == ("prod", "v2", True)
    assert (spec.sample_rate, spec.view.max_chars) == (0.5, 50)
    (spec,) = config.from_environment(KEYS | {"LANGFUSE_ENV": "a", "LANGFUSE_RELEASE": "b"}).specs
    assert (spec.options.environment, spec.options.release) == ("a", "b")


@pytest.mark.parametrize("host", ["https://lf.invalid", "lf.invalid", "'https://me:pw@LF.invalid:443"])
@pytest.mark.parametrize("path", ["", "/", "/api/public/otel", "/api/public/otel/v1/traces", "/project/abc/traces"])
@pytest.mark.parametrize("prefix", ["", "/under"])
def test_every_form_of_the_url_is_one_address(host, prefix, path):
    assert found(BASE_URL=host + prefix + path).specs[0].address == "https://lf.invalid" + prefix


def test_the_switches_that_the_bundled_plugin_got_from_the_sdk():
    assert not config.from_environment(KEYS | {"LANGFUSE_TRACING_ENABLED": "False"}).specs
    assert config.from_environment(KEYS | {"LANGFUSE_SAMPLE_RATE": "0.1"}).specs[0].sample_rate == 0.1


def test_the_order_of_the_address_variables():
    env = KEYS | {H + "BASE_URL": "a.invalid", "LANGFUSE_BASE_URL": "b.invalid", "LANGFUSE_HOST": "c.invalid"}
    for name, host in zip(config.BASE_URL, "abc", strict=True):
        assert config.from_environment(env).specs[0].address == named(env).specs[0].address == f"https://{host}.invalid"
        env[name] = ""


def test_plain_keys_alone_get_metadata_and_a_notice():
    result = config.from_environment(PLAIN)
    assert (result.specs[0].view.capture, [problem.notice for problem in result.problems]) == ("metadata", [True])
    for more in ({H + "CAPTURE": "Sanitized"}, {H + "CAPTURE": "full"}, {H + "SECRET_KEY": "own"}):
        result = config.from_environment(PLAIN | more)
        assert (result.specs[0].view.capture, result.problems) == ("full", [])


@pytest.mark.parametrize(("name", "notice"), [(H + "PUBLIC_KEY", False), ("LANGFUSE_PUBLIC_KEY", True)])
def test_half_a_pair_names_the_other_half(name, notice):
    result = config.from_environment({name: "public"})
    assert not result.specs and [(each.subject, each.notice) for each in result.problems] == [
        (H + "SECRET_KEY", notice)
    ]


def test_swapped_keys_do_not_show_the_secret():
    result = found(PUBLIC_KEY="-".join(["sk", "lf", "canary"]), SECRET_KEY="public")
    assert "canary" not in repr(result) and "swapped" in result.problems[0].fix


def test_a_broken_variable_never_sends_more():
    result = found(CAPTURE="metdata", SAMPLE_RATE="0,1", MAX_CHARS="1k")
    assert (result.specs[0].view, result.specs[0].sample_rate) == (View("metadata", 100), 0)
    assert [problem.subject for problem in result.problems] == [H + "CAPTURE", H + "SAMPLE_RATE", H + "MAX_CHARS"]


@pytest.mark.parametrize(
    "settings",
    [
        {"secret_key_env": "UNSET"},
        {"base_url": "lf.invalid", "secret_key_env": "pasted-canary"},
        {"base_url": "lf.invalid", "secret_key": "canary"},
        {"base_url": "http://"},
        {"host": "lf.invalid"},
        {"server": "lf.invalid"},
    ],
    ids=str,
)
def test_a_slip_keeps_spans_waiting_and_never_sends_them_elsewhere(settings):
    result = named(**settings)
    assert len(result.problems) == 1 and result.specs[0].signals == {"traces"} and "canary" not in repr(result)
    with pytest.raises(Unavailable):
        result.specs[0].connect(None)


def test_a_named_destination_has_its_own_keys_and_not_the_otlp_headers():
    env = KEYS | {"A": "other", "B": "secret", "OTEL_EXPORTER_OTLP_HEADERS": "api-key=1"}
    (spec,) = named(env, base_url="lf.invalid", public_key_env="A", secret_key_env="B").specs
    expected = {"authorization": "Basic b3RoZXI6c2VjcmV0", "x-langfuse-ingestion-version": "4"}
    assert (spec.project, spec.options.connection.headers) == ("other", expected)


def test_a_disabled_entry_takes_no_signal_and_needs_no_keys():
    result = named({}, enabled=False)
    assert (result.specs[0].signals, result.problems) == (set(), [])


@pytest.mark.parametrize("plugin", ["observability/langfuse", "langfuse"])
def test_another_plugin_takes_only_the_project_of_the_variables(plugin):
    assert (
        config.taken_by(found().specs[0], KEYS, [plugin]) == config.taken_by(named().specs[0], KEYS, [plugin]) == plugin
    )
    assert config.taken_by(found().specs[0], KEYS, ["unrelated"]) is None
    assert config.taken_by(named(base_url="lf.invalid").specs[0], KEYS, [plugin]) is None


@pytest.mark.parametrize("name", [H + "HOST", H + "BASEURL", H + "URL", "LANGFUSE_BASEURL"])
def test_an_address_under_a_wrong_name_does_not_mean_cloud(name, tmp_path):
    result = config.from_environment(KEYS | {name: "https://lf.invalid"})
    assert [(problem.subject, H + "BASE_URL" in problem.fix) for problem in result.problems] == [(name, True)]
    with pytest.raises(Unavailable):
        result.specs[0].connect(tmp_path)
    assert not config.from_environment(KEYS | {name: "other", H + "BASE_URL": "https://lf.invalid"}).problems


def test_capture_under_a_wrong_name_sends_no_content():
    result = found(CAPTURE_MODE="metadata")
    assert (result.specs[0].view.capture, result.problems[0].subject) == ("metadata", H + "CAPTURE_MODE")
