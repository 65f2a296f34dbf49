import pytest

from hermes_observability.model.destination import Unavailable
from hermes_observability.net.connection import choose_proxy, parse_address, parse_headers
from hermes_observability.otlp import config
from hermes_observability.otlp.environment import resource_from_environment

P = "OTEL_EXPORTER_OTLP_"
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
BASE = {P + "ENDPOINT": "https://otel.invalid", CONTENT: "true"}


def named(env=None, **settings):
    return config.from_settings("mine", {"type": "otlp", "endpoint": "https://otel.invalid", **settings}, env or {})


def found(**env):
    return config.from_environment(BASE | env)


def route(result, signal="traces"):
    return result.specs[0].options.connections[signal]


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("http://localhost:4318", "http://localhost:4318"),
        ("localhost:4318/", "http://localhost:4318"),
        (' "HTTP://LocalHost:4318/v1/traces/"\r', "http://localhost:4318"),
        ("[::1]:4318/v1/metrics", "http://[::1]:4318"),
        ("otel.invalid", "https://otel.invalid"),
        ("https://otel.invalid:443/otlp/v1", "https://otel.invalid/otlp"),
        ("https://me:pw@otel.invalid/otlp?token=abc#top", "https://otel.invalid/otlp"),
    ],
)
def test_addresses_as_people_type_them(typed, address):
    for result in (named(endpoint=typed, signals="Traces, metrics"), found(**{P + "ENDPOINT": typed})):
        assert (result.specs[0].address, list(result.problems)) == (address, [])
        assert [route(result, s).url for s in ("traces", "metrics")] == [
            address + "/v1/traces",
            address + "/v1/metrics",
        ]


@pytest.mark.parametrize(
    "typed",
    ["ftp://canary", "http://", "http:/canary", "a:canary", "https://me:12/canary@a", "http://a canary", "${canary}"],
)
def test_a_bad_address_keeps_spans_waiting_and_is_not_repeated(typed):
    result = named(endpoint=typed)
    assert [problem.subject for problem in result.problems] == ["destinations.mine.endpoint"]
    assert "canary" not in repr(result)
    with pytest.raises(Unavailable, match="endpoint"):
        result.specs[0].connect(None)


def test_credentials_are_sent_and_masked_but_never_shown():
    env = {"MINE": "api-key=canary-header,X-Scope-OrgID=production"}
    result = named(env, endpoint="https://me:p%40ss@otel.invalid?token=canary-query", headers_env="MINE")
    (spec,) = result.specs
    assert route(result).headers["authorization"] == "Basic bWU6cEBzcw=="
    assert set(spec.secrets) == {"bWU6cEBzcw==", "canary-header", "canary-query"}
    assert spec.project == "production" and "canary" not in repr(result) + repr(spec.options)


def test_a_named_destination_takes_nothing_from_the_standard_variables():
    env = {P + "ENDPOINT": "https://other.invalid", P + "HEADERS": "a=b", P + "PROTOCOL": "grpc"}
    assert named(env | {"OTEL_SDK_DISABLED": "true"}).specs == named().specs


@pytest.mark.parametrize("settings", [{"headers_env": "UNSET"}, {"headers_env": "a=b"}, {"protocol": "grcp"}], ids=str)
def test_an_unsure_route_keeps_spans_waiting(settings):
    result = named(**settings)
    assert len(result.problems) == 1 and result.specs[0].signals == {"traces"}
    with pytest.raises(Unavailable, match=next(iter(settings))):
        result.specs[0].connect(None)


def test_a_broken_privacy_option_never_sends_more():
    assert named(capture="none").specs[0].view.capture == "metadata"
    assert named(captrue="metadata").specs[0].view.capture == "metadata"
    assert named(sample_rate="10%").specs[0].sample_rate == 0
    assert named(max_chars="few").specs[0].view.max_chars == 100
    for settings in ({"enabled": False}, {"enabled": "nope"}, {"signals": ["metrcs"]}, {"signal": "metrics"}):
        assert named(**settings).specs[0].signals == set()


def test_a_link_needs_its_placeholder():
    assert named(link="https://ui.invalid/t/{trace_id}").specs[0].link == "https://ui.invalid/t/{trace_id}"
    result = named(link="https://ui.invalid/{id}")
    assert (result.specs[0].link, result.problems[0].subject) == ("", "destinations.mine.link")


@pytest.mark.parametrize(
    ("settings", "url"),
    [
        ({"endpoint": "localhost:4317", "protocol": "gRPC"}, "http://localhost:4317"),
        ({"endpoint": "otel.invalid:4317", "protocol": "grpc"}, "https://otel.invalid:4317"),
        ({"endpoint": "otel.invalid:4317", "protocol": "grpc", "insecure": True}, "http://otel.invalid:4317"),
        ({"endpoint": "https://otel.invalid/v1/traces", "protocol": "grpc", "insecure": True}, "https://otel.invalid"),
        ({"endpoint": "grpc://otel.invalid:4317"}, "http://otel.invalid:4317"),
    ],
)
def test_grpc_addresses(settings, url):
    assert (route(named(**settings)).url, route(named(**settings)).grpc) == (url, True)


def test_http_to_the_grpc_port_gets_a_notice():
    (problem,) = named(endpoint="localhost:4317").problems
    assert problem.notice and "gRPC" in problem.cause


def test_compression_is_spared_on_this_machine():
    assert [route(named(endpoint=host)).gzip for host in ("otel.invalid", "127.0.0.1")] == [True, False]
    assert not route(found(**{P + "COMPRESSION": "none"})).gzip


@pytest.mark.parametrize(
    ("value", "capture"),
    [("TRUE", "full"), ("SPAN_ONLY", "full"), ("span_and_event", "full")]
    + [(value, "metadata") for value in ("", "false", "EVENT_ONLY", "NO_CONTENT", "no_spans", "ture")],
)
def test_the_variables_send_content_only_when_told_to(value, capture):
    result = found(**{CONTENT: value})
    assert (result.specs[0].name, result.specs[0].view.capture) == ("otlp", capture)
    assert [problem.notice for problem in result.problems] == ([] if value else [True])


def test_the_variables_switch_signals_off():
    assert not config.from_environment({"OTEL_SERVICE_NAME": "other"}).specs
    assert not found(OTEL_SDK_DISABLED="true").specs
    assert found().specs[0].signals == {"traces", "metrics"}
    assert found(OTEL_METRICS_EXPORTER="none").specs[0].signals == {"traces"}
    assert found(OTEL_TRACES_EXPORTER="console").specs[0].signals == {"metrics"}
    assert config.from_environment({"OTEL_TRACES_EXPORTER": "otlp"}).specs[0].address == "http://localhost:4318"


def test_the_variables_of_one_signal_win_and_its_path_is_kept():
    own = {P + "TRACES_ENDPOINT": "https://t.invalid/in", P + "TRACES_HEADERS": "a=1", P + "METRICS_PROTOCOL": "grpc"}
    result = found(**own, **{P + "HEADERS": "b=2", P + "CERTIFICATE": "ca.pem"})
    traces, metrics = route(result), route(result, "metrics")
    assert (traces.url, traces.headers, traces.certificate) == ("https://t.invalid/in", {"a": "1"}, "ca.pem")
    assert (metrics.url, metrics.headers, metrics.grpc) == ("https://otel.invalid", {"b": "2"}, True)


@pytest.mark.parametrize(("text", "seconds"), [("5000", 5), ("30", 30), ("50ms", 0.05), ("soon", 10), ("0", 10)])
def test_timeouts_in_either_unit(text, seconds):
    assert route(found(**{P + "TIMEOUT": text})).timeout == seconds


@pytest.mark.parametrize(
    ("sampler", "argument", "rate", "problems"),
    [
        ("parentbased_traceidratio", "0.25", 0.25, 0),
        ("always_off", "", 0, 0),
        ("always_on", "0.1", 1, 0),
        ("traceidratio", "25", 0, 1),
        ("traceidratio", "nan", 0, 1),
        ("xray", "", 0, 1),
    ],
)
def test_samplers(sampler, argument, rate, problems):
    result = found(OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG=argument)
    assert (result.specs[0].sample_rate, len(result.problems)) == (rate, problems)


@pytest.mark.parametrize("text", ["A=Basic%20x==,b=1", ' "a = Basic x== , b=1," ', "A: Basic x==,b='1'"])
def test_headers_as_people_type_them(text):
    assert parse_headers(text) == {"a": "Basic x==", "b": "1"}


@pytest.mark.parametrize("text", ["canary", "a=canary%0d%0ab: c", "a b=canary"])
def test_bad_headers_are_refused_unrepeated(text):
    result = found(**{P + "HEADERS": text})
    assert [problem.subject for problem in result.problems] == [P + "HEADERS"] and "canary" not in repr(result)


@pytest.mark.parametrize(
    ("url", "setting", "no_proxy", "proxy"),
    [
        ("https://a.invalid", None, "", "http://secure.invalid:1"),
        ("http://a.invalid", None, "b.invalid", "http://plain.invalid"),
        ("https://a.b.invalid", None, "x, .b.invalid", None),
        ("https://ab.invalid", None, "b.invalid", "http://secure.invalid:1"),
        ("https://192.0.2.7:9", None, "192.0.2.0/24", None),
        ("https://a.invalid", None, "*", None),
        ("http://localhost", None, "", None),
        ("https://a.invalid", "none", "", None),
        ("https://a.invalid", "mine.invalid", "*", "http://mine.invalid"),
    ],
)
def test_the_choice_of_proxy(url, setting, no_proxy, proxy):
    env = {"HTTPS_PROXY": "secure.invalid:1", "http_proxy": "http://plain.invalid", "NO_PROXY": no_proxy}
    assert choose_proxy(parse_address(url), setting, env) == proxy


def test_the_resource():
    env = {"OTEL_RESOURCE_ATTRIBUTES": "team = a%2Cb,service.name=old,junk,", "OTEL_SERVICE_NAME": "'new'"}
    assert resource_from_environment(env) == {"team": "a,b", "service.name": "new"}
