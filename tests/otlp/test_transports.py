"""Every way in which a backend can fail, on each transport."""

import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from hermes_observability.langfuse import config as langfuse
from hermes_observability.model.destination import Unavailable, Verdict
from hermes_observability.net.http import MAX_REPLY_BYTES, HttpClient
from hermes_observability.otlp import config as otlp
from hermes_observability.otlp.transport import transport_for
from support.backends import Drip, Hang, Html, LoseReply, Partial, Redirect, Reset, Status
from support.certificates import Certificates
from support.forwarder import Forwarder
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import GrpcSink, OtlpSink
from support.spans import make_span, many_spans, sample_turn

every = pytest.mark.parametrize("kind", [OtlpSink, GrpcSink, LangfuseStandIn])
over_http = pytest.mark.parametrize("kind", [OtlpSink, LangfuseStandIn])
sinks = pytest.mark.parametrize("kind", [OtlpSink, GrpcSink])
TURN = sample_turn()


def spec_for(backend, env=None, **settings):
    config = langfuse if isinstance(backend, LangfuseStandIn) else otlp
    found = config.from_settings("test", backend.settings(**{"timeout": 60} | settings), backend.env() | (env or {}))
    assert not found.problems
    return found.specs[0]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def backend(kind, stack):
    return stack.enter_context(kind())


@pytest.fixture
def connect(stack, tmp_path):
    return lambda backend, **more: stack.enter_context(closing(spec_for(backend, **more).connect(tmp_path)))


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path / "tls")


@every
@pytest.mark.parametrize("compression", ["gzip", "none"])
def test_a_turn_arrives_in_one_request(backend, connect, compression):
    assert connect(backend, compression=compression).send(TURN).verdict is Verdict.DELIVERED
    assert [(s.span_id, s.parent_id) for s in backend.spans] == [(s.span_id, s.parent_id) for s in TURN]
    (request,) = backend.requests
    if not isinstance(backend, GrpcSink):
        assert request.headers.get("content-encoding", "none") == compression


@every
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (Status(400), Verdict.REJECTED),
        (Status(401), Verdict.BLOCKED),
        (Status(403), Verdict.BLOCKED),
        (Status(404), Verdict.BLOCKED),
        (Status(413), Verdict.TOO_LARGE),
        (Status(429), Verdict.RETRY),
        (Status(502), Verdict.IN_DOUBT),
        (Status(503), Verdict.RETRY),
        (Status(504), Verdict.IN_DOUBT),
        (Redirect(302), Verdict.BLOCKED),
        (Redirect(308), Verdict.BLOCKED),
        (Html(), Verdict.BLOCKED),
        (Reset(), Verdict.IN_DOUBT),
    ],
    ids=str,
)
def test_a_fault_gets_its_verdict_after_one_attempt_and_the_next_works(backend, connect, fault, verdict):
    destination = connect(backend)
    backend.script(fault)
    result = destination.send(TURN)
    assert (result.verdict, len(backend.requests), backend.spans) == (verdict, 1, [])
    assert backend.url in result.cause and result.fix
    assert destination.send(TURN).verdict is Verdict.DELIVERED


@over_http
@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        (Status(500), Verdict.RETRY, "HTTP 500"),
        (Status(405), Verdict.BLOCKED, "HTTP 405"),
        (Status(403, body="Ingestion suspended: over the threshold"), Verdict.BLOCKED, "suspended"),
        (Status(400, body="http: request body too large"), Verdict.TOO_LARGE, "too large"),
        (Status(429, body="grpc: received message after decompression larger than max"), Verdict.TOO_LARGE, "large"),
        (Status(400, body="<html>The plain HTTP request was sent to HTTPS port"), Verdict.BLOCKED, "web server"),
        (Status(400, body="Client sent an HTTP request to an HTTPS server."), Verdict.BLOCKED, "web server"),
        (Redirect(301, "https://me:pw@login.invalid/in?ticket=1"), Verdict.BLOCKED, "to https://login.invalid."),
        (Status(202, body='{"partialSuccess": {"rejectedSpans": "2"}}'), Verdict.DELIVERED, "dropped 2"),
    ],
    ids=str,
)
def test_http_answers_are_read_for_what_they_mean(backend, connect, fault, verdict, words):
    backend.script(fault)
    result = connect(backend).send(TURN)
    assert result.verdict is verdict and words in result.cause


@every
@pytest.mark.parametrize("fault", [Hang(), Drip(), Drip(in_body=True)], ids=str)
def test_a_reply_that_never_ends_meets_the_deadline(backend, connect, fault):
    backend.fault = fault
    destination = connect(backend, timeout=0.4)
    while (result := destination.send(TURN)).verdict is Verdict.RETRY:
        assert "timed out" in result.cause  # a loaded machine may not have sent it in time
    assert result.verdict is Verdict.IN_DOUBT


@every
def test_a_lost_reply_is_in_doubt_and_not_sent_again(backend, connect):
    backend.script(LoseReply())
    assert connect(backend).send(TURN).verdict is Verdict.IN_DOUBT
    assert len(backend.spans) == len(TURN)


@every
def test_a_closed_port_is_retried_and_works_at_once_when_it_opens(backend, connect):
    destination = connect(backend)
    backend.refuse()
    result = destination.send(TURN)
    assert result.verdict is Verdict.RETRY and f"Cannot reach {backend.url}" in result.cause
    backend.resume()
    assert destination.send(TURN).verdict is Verdict.DELIVERED


def test_a_request_that_never_left_whole_is_not_in_doubt():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        settings = {"type": "otlp", "endpoint": f"127.0.0.1:{deaf.getsockname()[1]}", "timeout": 0.3}
        with closing(transport_for(otlp.from_settings("deaf", settings, {}).specs[0])) as transport:
            assert transport.send("traces", bytes(64_000_000)).verdict is Verdict.RETRY


@every
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_passed_on(backend, connect, as_date):
    backend.script(Status(429, retry_after=600, as_date=as_date))
    assert 500 < connect(backend).send(TURN).retry_after <= 600


@sinks
def test_partial_rejection_is_counted(backend, connect):
    backend.script(Partial(2))
    result = connect(backend).send(TURN)
    assert (result.verdict, result.refused) == (Verdict.DELIVERED, 2)


@every
def test_a_size_limit_and_a_bad_span_are_told_apart(backend, connect):
    destination, backend.max_bytes = connect(backend), 5000
    backend.rejected.add(TURN[0].span_id)
    assert destination.send(TURN).verdict is Verdict.TOO_LARGE
    assert destination.send(TURN[:1]).verdict is Verdict.REJECTED
    assert destination.send(TURN[1:2]).verdict is Verdict.DELIVERED


def test_the_size_limit_of_grpc_itself_asks_for_a_split(connect):
    with GrpcSink() as backend:
        assert connect(backend).send(many_spans(5, chars=1_000_000)).verdict is Verdict.TOO_LARGE


def test_a_full_batch_fits_within_the_size_limit_of_grpc(connect):
    with GrpcSink() as backend:
        destination = connect(backend)
        spans = [
            make_span(number, content={"input": "a" * 10_000}) for number in range(destination.batch_bytes // 10_000)
        ]
        assert destination.send(spans).verdict is Verdict.DELIVERED


@every
@pytest.mark.parametrize("status", [400, 401, 429, 500, 503])
def test_the_text_of_a_reply_stays_out_of_the_result(backend, connect, status):
    backend.script(Status(status, body="echo canary"))
    assert "canary" not in repr(connect(backend).send(TURN))


def test_a_huge_reply_is_not_read_to_its_end():
    with OtlpSink() as backend, closing(HttpClient(spec_for(backend).options.connections["traces"])) as client:
        backend.script(Status(500, body="a" * 3 * MAX_REPLY_BYTES))
        assert len(client.exchange("POST", body=b"").body) < 1.1 * MAX_REPLY_BYTES


@every
@pytest.mark.parametrize(
    "change",
    [{"name": "half \ud83e"}, {"span_id": "abc"}, {"start_ns": -1}, {"content": {"input": {"a": b"b"}}}],
    ids=["surrogate", "id", "time", "bytes"],
)
def test_a_span_that_cannot_be_encoded_is_rejected_unsent(backend, connect, change):
    assert connect(backend).send([replace(make_span(), **change)]).verdict is Verdict.REJECTED
    assert not backend.requests


@sinks
def test_metrics_and_headers_go_over_the_same_transport(kind):
    request = ExportMetricsServiceRequest()
    request.resource_metrics.add().scope_metrics.add().metrics.add(name="turns")
    with kind(required_headers={"authorization": "Bearer open sesame", "x-team": "a"}) as backend:
        settings = {"signals": ["metrics"], "headers": {"X-Team": "a"}, "headers_env": "MINE"}
        spec = spec_for(backend, {"MINE": "Authorization=Bearer%20open sesame"}, **settings)
        with closing(transport_for(spec)) as transport:
            assert transport.send("metrics", request.SerializeToString()).verdict is Verdict.DELIVERED
            assert transport.send("traces", b"").verdict is Verdict.BLOCKED
    assert backend.metrics == [request]


@every
def test_a_private_authority_is_trusted_only_when_named(kind, connect, certificates):
    with kind(tls=certificates) as backend:
        result = connect(backend).send(TURN)
        assert result.verdict is Verdict.BLOCKED and "`certificate`" in result.fix
        assert connect(backend, certificate=str(certificates.authority)).send(TURN).verdict is Verdict.DELIVERED


@every
def test_the_system_store_is_trusted_beside_a_private_authority(kind, connect, certificates, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    other = Certificates(tmp_path / "other")
    with kind(tls=certificates) as backend:
        assert connect(backend, certificate=str(other.authority)).send(TURN).verdict is Verdict.DELIVERED


@every
@pytest.mark.parametrize("flaw", [{"expired": True}, {"host": "elsewhere.invalid"}], ids=str)
def test_a_bad_certificate_blocks(kind, connect, tmp_path, flaw):
    certificates = Certificates(tmp_path, **flaw)
    with kind(tls=certificates) as backend:
        result = connect(backend, certificate=str(certificates.authority)).send(TURN)
    assert result.verdict is Verdict.BLOCKED and "certificate" in result.cause


@every
def test_mutual_tls(kind, connect, certificates):
    trust = {"certificate": str(certificates.authority)}
    pair = {"client_certificate": str(certificates.client), "client_key": str(certificates.client_key)}
    with kind(tls=certificates, require_client_certificate=True) as backend:
        # TLS 1.3 refuses after the handshake, so the alert may be lost in a reset.
        assert connect(backend, **trust).send(TURN).verdict in (Verdict.BLOCKED, Verdict.RETRY, Verdict.IN_DOUBT)
        assert not backend.spans
        assert connect(backend, **trust, **pair).send(TURN).verdict is Verdict.DELIVERED


@every
@pytest.mark.parametrize("setting", ["certificate", "client_certificate"])
def test_an_unreadable_certificate_file_is_named(kind, connect, certificates, setting):
    with kind(tls=certificates) as backend, pytest.raises(Unavailable, match="missing.pem"):
        connect(backend, **{setting: "missing.pem"})


@pytest.mark.parametrize(("kind", "protocol"), [(OtlpSink, "grpc"), (GrpcSink, "http")])
def test_the_wrong_protocol_is_named(backend, connect, protocol):
    destination = connect(backend, protocol=protocol)
    # The server's objection can be lost in its reset.
    results = (destination.send(TURN[:1]) for _ in range(20))
    assert "does not speak" in next(result.cause for result in results if result.verdict is Verdict.BLOCKED)


def test_a_refused_certificate_over_grpc_prints_nothing(certificates):
    with GrpcSink(tls=certificates) as backend:
        script = IMPORTS.format(type="otlp", settings=backend.settings(timeout=60), env={})
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("blocked blocked\n", "")


@every
@pytest.mark.parametrize("secure", [False, True])
def test_a_proxy_carries_the_request_with_its_login(kind, connect, certificates, secure):
    with kind(tls=certificates if secure else None) as backend, Forwarder(backend.port, proxy=True) as proxy:
        destination = connect(backend, proxy=f"me:pw@127.0.0.1:{proxy.port}", certificate=str(certificates.authority))
        assert destination.send(TURN).verdict is Verdict.DELIVERED
    assert f"127.0.0.1:{backend.port}" in proxy.heads[0] and "Basic bWU6cHc=" in proxy.heads[0]


@every
def test_the_proxy_variables_of_the_process_are_not_read(backend, connect, monkeypatch):
    with Forwarder(backend.port, proxy=True) as proxy:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        assert connect(backend).send(TURN).verdict is Verdict.DELIVERED
    assert not proxy.heads


@over_http
def test_plain_http_builds_no_tls_context(backend, connect, monkeypatch):
    monkeypatch.delattr("ssl.create_default_context")
    assert connect(backend).send(TURN).verdict is Verdict.DELIVERED


@every
def test_a_missing_package_gives_the_install_command(backend, connect, monkeypatch):
    for name in ("otlp.destination", "otlp.encoding", "langfuse.destination"):
        monkeypatch.delitem(sys.modules, f"hermes_observability.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.common.v1.common_pb2", None)
    with pytest.raises(Unavailable, match="opentelemetry") as raised:
        connect(backend)
    assert "pip install" in raised.value.result.fix


IMPORTS = """
import sys
from hermes_observability.{type} import config
from hermes_observability.model.spans import Kind, Span
spec = config.from_settings("test", {settings!r}, {env!r}).specs[0]
assert not {{"opentelemetry", "grpc", "httpx", "httpcore", "langfuse"}} & sys.modules.keys()
destination = spec.connect(None)
assert not {{"opentelemetry.sdk", "opentelemetry.trace", "langfuse"}} & sys.modules.keys()
spans = [Span("1" * 32, "2" * 16, None, "2" * 16, Kind.TURN, "turn", 1, 2)]
print(destination.send(spans).verdict, destination.send(spans).verdict)
destination.close()
"""


@every
def test_sending_imports_no_sdk_and_prints_nothing(kind, certificates):
    with kind(tls=certificates) as backend:
        backend.script(Status(429, retry_after=5, as_date=True))
        settings = backend.settings(certificate=str(certificates.authority), timeout=60)
        script = IMPORTS.format(type=settings["type"], settings=settings, env=backend.env())
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("retry delivered\n", "")
