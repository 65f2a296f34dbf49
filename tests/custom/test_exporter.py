"""Destinations of type `exporter`, with the SDK's own Zipkin and OTLP exporters."""

import pytest

from hermes_observability.otlp.attributes import GenAiMapping
from hermes_observability.otlp.encoding import encode
from hermes_observability.testing import DeliveryContract
from support.backends import Html, Partial, Redirect, Response, Status, decode_spans
from support.json_sink import JsonBackend, JsonSink
from support.spans import sample_turn


@pytest.fixture
def zipkin():
    with JsonSink() as sink:
        yield sink


def entry(sink, **more):
    return {
        "type": "exporter",
        "exporter": "zipkin_json",
        "arguments": {"endpoint": f"{sink.url}/api/v2/spans"},
        **more,
    }


def said(ran):
    return " ".join((ran.out + ran.err).split())


class TestZipkin(DeliveryContract):
    @pytest.fixture
    def backend(self, zipkin):
        return JsonBackend(zipkin, entry(zipkin))


def test_an_exporter_by_its_import_path_sends_what_our_own_otlp_does(home, sink):
    path = "opentelemetry.exporter.otlp.proto.http.trace_exporter:OTLPSpanExporter"
    settings = {"type": "exporter", "exporter": path, "arguments_env": {"endpoint": "WHERE"}}
    home.configure({"WHERE": f"{sink.url}/v1/traces"}, destinations={"sdk": settings})
    home.record(sample_turn())
    assert home.run("ship").code == 0

    def facts(spans):
        return {
            s.span_id: (s.trace_id, s.parent_id, s.name, s.start_ns, s.end_ns, s.error, s.attributes) for s in spans
        }

    assert facts(sink.spans) == facts(decode_spans(encode(sample_turn(), GenAiMapping())))


def test_a_bare_failure_keeps_the_spans(home, zipkin):
    home.configure(destinations={"zipkin": entry(zipkin)})
    home.record(sample_turn())
    zipkin.script(Status(401))
    assert (home.run("ship").code, len(zipkin.spans)) == (0, 9)


@pytest.mark.parametrize(
    ("exporter", "replies", "words"),
    [
        ("otlp_proto_http", [Html()], "a web page"),
        ("otlp_proto_http", [Redirect()], "a redirect"),
        ("otlp_proto_http", [Response(200, b"Please sign in", {})], "sign-in page"),
        ("zipkin_json", [Html()], "a web page"),
        ("zipkin_json", [Redirect(), Response(200, b"{}")], "a redirect"),
        ("zipkin_json", [Status(401)], "HTTP 401"),
    ],
)
def test_a_sign_in_page_is_no_delivery(home, sink, exporter, replies, words):
    path = "/v1/traces" if "otlp" in exporter else "/api/v2/spans"
    home.configure(destinations={"x": entry(sink, exporter=exporter, arguments={"endpoint": sink.url + path})})
    home.record(sample_turn())
    sink.script(*replies * 20)
    sink.fault = replies[0]
    assert home.run("ship", "--timeout", "0.8").code == 1
    status = home.run("status", "--json")
    (destination,) = status.json["destinations"]
    assert (status.code, destination["delivered"], destination["waiting"]) == (1, 0, 9)
    assert words in " ".join(destination["last_error"].values())


def test_spans_that_an_otlp_server_drops_are_counted(home, sink):
    arguments = {"endpoint": f"{sink.url}/v1/traces"}
    home.configure(destinations={"x": entry(sink, exporter="otlp_proto_http", arguments=arguments)})
    home.record(sample_turn())
    sink.script(Partial(2))
    assert home.run("ship", "--json").json["destinations"][0]["lost"] == {"rejected": 2}


def test_doctor_does_not_call_it_working_without_a_span(home, zipkin):
    home.configure(destinations={"zipkin": entry(zipkin)})
    zipkin.refuse()
    assert "UNKNOWN destination zipkin" in said(home.run("doctor"))
    assert "FAILED test trace zipkin" in said(home.run("doctor", "--send-test"))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"exporter": "zipkin"}, "zipkin_json"),
        ({"exporter": "no such: thing"}, "is not installed"),
        ({"exporter": "json:dumps"}, "is not a SpanExporter"),
        ({"arguments": {"endpiont": "x"}}, "endpiont"),
        ({"arguments_env": {"endpoint": "UNSET"}}, "UNSET is not set"),
    ],
)
def test_a_mistake_is_named_and_the_spans_wait(home, zipkin, more, words):
    home.configure(destinations={"zipkin": entry(zipkin, **more)})
    home.record(sample_turn())
    ran = home.run("ship")
    assert ran.code == 1 and words in said(ran) and "9 spans" in said(ran)
