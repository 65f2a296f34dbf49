import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode

from hermes_observability._util.version import VERSION
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Origin, Outcome
from hermes_observability.otlp.attributes import CATALOGUE, GenAiMapping, error_description
from hermes_observability.otlp.encoding import encode, otlp_json
from hermes_observability.otlp.jsontext import JsonCache
from support.backends import decode_spans
from support.spans import TURN_TOKENS, hex_id, make_span, model_span, sample_turn, score_span

TURN = sample_turn()


def sent(*spans):
    return decode_spans(encode(spans, GenAiMapping()))


def sample(key):
    return next(span for span in sent(*TURN) if span.span_id == hex_id(("turn", key)))


def for_the_sdk(span):
    def context(span_id, remote=False):
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), remote)

    return ReadableSpan(
        name=span.name,
        context=context(span.span_id),
        parent=span.parent_id and context(span.parent_id, span.kind is Kind.TURN),
        resource=Resource({"service.name": "hermes-agent", **span.origin.resource}),
        attributes=GenAiMapping()(span).attributes,
        kind=SpanKind.CLIENT if span.kind is Kind.MODEL else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, error_description(span)) if span.outcome.failed else Status(StatusCode.OK),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=InstrumentationScope("hermes-observability", VERSION),
    )


def assert_as_the_sdk(spans):
    ours = ExportTraceServiceRequest.FromString(encode(spans, GenAiMapping()))
    assert ours == encode_spans([for_the_sdk(span) for span in spans])


def test_the_request_equals_that_of_the_sdk():
    joined = make_span(kind=Kind.TURN, turn="joined", parent_id="a" * 16, origin=Origin("", {"service.name": "mine"}))
    assert_as_the_sdk([*TURN, joined, score_span()])


VALUES = st.text() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False) | st.lists(st.text())


@given(st.dictionaries(st.text(min_size=1), VALUES, max_size=5), st.sampled_from([0, 100, 16_000, 2_100_000]))
def test_any_attributes_and_sizes_equal_those_of_the_sdk(attributes, size):
    assert_as_the_sdk([make_span(attributes=attributes, name="n" * size)])


def test_every_added_attribute_is_in_the_catalogue_and_every_listed_one_is_sent():
    rarer = model_span(attributes={attr.PROVIDER: "xai"}), make_span(attributes={attr.SCORE_TURN_START: 1})
    added = {name for span in sent(*TURN, *rarer) for name in span.attributes} - {each.name for each in attr.CATALOGUE}
    assert added == {each.name for each in CATALOGUE}


def test_a_model_call_has_its_messages_as_genai_parts():
    call = {"type": "tool_call", "id": "call-1", "name": "terminal", "arguments": {"command": "ls"}}
    answers = sample("answers")
    assert answers.json("gen_ai.system_instructions") == [{"type": "text", "content": "You are Hermes."}]
    assert answers.json("gen_ai.input.messages") == [
        {"role": "user", "parts": [{"type": "text", "content": "List the files: ファイル 🦀"}]},
        {"role": "assistant", "parts": [{"type": "reasoning", "content": "I should look."}, call]},
        {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": "call-1", "response": '{"output": "notes.txt"}'}],
        },
    ]
    assert "ファイル 🦀" in answers.attributes["gen_ai.input.messages"]
    assert answers.json("gen_ai.output.messages")[0]["finish_reason"] == "stop"
    assert answers.json("gen_ai.tool.definitions")[0]["name"] == "terminal"


@pytest.mark.parametrize("arguments", ['{"a": "cut', '{"a": NaN}', '{"a": "\\ud83e"}', "[" * 100_000], ids=range(4))
def test_tool_arguments_that_are_not_sound_json_stay_text(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    (span,) = sent(model_span(content={"reply": {"role": "assistant", "content": None, "tool_calls": [call]}}))
    assert span.json("gen_ai.output.messages")[0]["parts"][0]["arguments"] == arguments


def test_usage_is_on_model_calls_alone_and_absent_when_unknown():
    counted = [span for span in sent(*TURN) if attr.INPUT_TOKENS in span.attributes]
    assert [span.attributes["gen_ai.operation.name"] for span in counted] == ["chat"] * 3
    assert sum(s.attributes[attr.INPUT_TOKENS] + s.attributes[attr.OUTPUT_TOKENS] for s in counted) == TURN_TOKENS


@pytest.mark.parametrize("outcome", Outcome)
def test_only_failures_have_an_error_status(outcome):
    typed = make_span(outcome=outcome, attributes={attr.ERROR_TYPE: "kind"})
    spans = sent(replace(typed, content={"error": "words"}), typed, make_span(outcome=outcome))
    failed = outcome in ("error", "timeout", "incomplete")
    assert [span.error for span in spans] == (["words", "kind", outcome] if failed else [None] * 3)
    assert spans[0].attributes["hermes.outcome"] == outcome


def test_spans_without_content_get_no_content_attribute():
    content = {each.name for each in CATALOGUE if each.group.startswith("Content")}
    assert content and not any(content & s.attributes.keys() for s in sent(*(replace(s, content={}) for s in TURN)))


def test_a_score_is_a_plain_span_of_no_length():
    (span,) = sent(score_span())
    assert (span.end_ns - span.start_ns, span.attributes[attr.SCORE_VALUE]) == (0, 1.0)


def test_otlp_json_has_hex_ids_and_numeric_enums():
    (group,) = json.loads(b"".join(otlp_json(TURN)))["resourceSpans"]
    first, *_, root = group["scopeSpans"][0]["spans"]
    assert (first["traceId"], first["spanId"]) == (TURN[0].trace_id, TURN[0].span_id)
    assert (first["kind"], first["status"]["code"], first["startTimeUnixNano"]) == (3, 2, str(TURN[0].start_ns))
    assert first["parentSpanId"] == root["spanId"] and "parentSpanId" not in root
    assert json.loads(b"".join(otlp_json([]))) == {"resourceSpans": []}


def test_otlp_json_keeps_each_span_with_its_resource_and_holds_one_span_at_a_time():
    hosts = ["a", "a", "b"]
    spans = [replace(span, origin=Origin("", {"host.name": host})) for span, host in zip(TURN, hosts, strict=False)]
    pieces = list(otlp_json(spans))
    found = [
        (attribute["value"]["stringValue"], span["spanId"])
        for group in json.loads(b"".join(pieces))["resourceSpans"]
        for attribute in group["resource"]["attributes"]
        if attribute["key"] == "host.name"
        for span in group["scopeSpans"][0]["spans"]
    ]
    assert found == [(host, span.span_id) for host, span in zip(hosts, spans, strict=True)]
    assert max(piece.count(b'"spanId"') for piece in pieces) == 1
    assert b"".join(pieces).count(b"\n") == 1


def test_a_history_that_outgrows_the_cache_is_still_encoded_once():
    shaped = []
    cache = JsonCache(lambda value: shaped.append(value) or value, max_chars=5000)
    history = [[number] for number in range(100)]
    for length in range(1, 101):
        assert json.loads(cache.array(history[:length])) == history[:length]
    assert shaped == history


def test_the_cache_shapes_an_object_once_and_never_confuses_short_lived_ones():
    shaped = []
    cache = JsonCache(lambda value: shaped.append(1) or value, max_chars=5000)
    kept = {"kept": 1}
    assert [cache(kept), cache(kept), len(shaped)] == ['{"kept":1}', '{"kept":1}', 1]
    assert [cache([number]) for number in range(100)] == [f"[{number}]" for number in range(100)]
    assert cache(kept) and len(shaped) == 102  # it was pushed out
