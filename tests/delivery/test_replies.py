"""Only a reply that a real backend gives is a delivery."""

import json

import pytest

from hermes_observability.langfuse import api
from hermes_observability.model.destination import Verdict
from hermes_observability.worker.delivery.shipper import StepResult
from support.backends import Response
from support.places import Langfuse, OtlpHttp, expected, turns

PAGE = "<!DOCTYPE html><title>Sign in</title>"
JOB = {"name": "otel-ingestion-job", "data": {"id": "1"}, "opts": {"attempts": 6}, "id": "7", "attemptsMade": 0}


def reply(body, content_type="application/json", status=200):
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    return Response(status, data, {"content-type": content_type} if content_type else {})


STRANGERS = [
    reply(PAGE.encode("utf-8-sig"), ""),
    reply(PAGE.encode("utf-16"), ""),
    reply("<!-- portal -->" + PAGE, "text/plain"),
    reply("Please sign in", "text/html"),
    reply("OK", "TEXT/HTML; charset=utf-8"),
    reply("Please sign in", "text/plain"),
    reply("hi", ""),  # valid protobuf
    reply("Access denied", "application/x-protobuf"),
    reply({"error": "unauthorized"}),
    reply({"message": "Missing Authentication Token"}, status=202),
    reply({"success": False}),
    reply({"partialSuccess": "no"}),
    reply([]),
    reply("null"),
]


@pytest.mark.parametrize("kind", [Langfuse, OtlpHttp])
def test_success_from_something_else_keeps_the_spans(place, backend, line):
    spans = line.record(turns())
    for stranger in STRANGERS:
        backend.fault = stranger
        line.shipper.outbox.send_again()
        assert line.shipper.step(at_once=True) is StepResult.FAILING, stranger
        assert (line.stats.waiting, line.stats.delivered, backend.url in line.stats.error_cause) == (6, 0, True)
    backend.fault = None
    line.drain()
    assert place.copies() == expected(place, spans)


@pytest.mark.parametrize(
    ("kind", "answer", "delivered"),
    [
        (OtlpHttp, reply(b"", "application/x-protobuf"), 6),
        (OtlpHttp, reply(b"\n\x00", "application/x-protobuf"), 6),  # the Collector
        (OtlpHttp, reply(b"\n\x02\x08\x02", "application/octet-stream"), 4),
        (OtlpHttp, reply(b"", "", status=204), 6),
        (OtlpHttp, reply({"partialSuccess": {}}), 6),
        (OtlpHttp, reply({"partial_success": {"rejected_spans": 1, "error_message": "old"}}), 5),
        (OtlpHttp, reply("OK", "text/plain"), 6),
        (OtlpHttp, reply(JOB), 6),
        (Langfuse, reply(JOB), 6),
        (Langfuse, reply({"successes": [{"id": "1", "status": 201}], "errors": []}, status=207), 6),
        (Langfuse, reply(b"", ""), 0),
        (Langfuse, reply("OK", "text/plain"), 0),
    ],
)
def test_what_backends_answer_is_understood(backend, line, answer, delivered):
    line.record(turns())
    backend.script(answer)
    line.shipper.step()
    assert line.stats.delivered == delivered


@pytest.mark.parametrize("kind", [Langfuse])
@pytest.mark.parametrize("body", [{}, {"data": []}, {"data": [{}]}, {"data": None}, {"error": "unauthorized"}], ids=str)
def test_keys_pass_only_if_langfuse_names_a_project(place, backend, body):
    backend.fault = reply(body)
    assert api.check_keys(place.spec()).verdict is Verdict.BLOCKED
