"""Rules of the OTLP specification, the GenAI conventions and particular backends."""

import json
from contextlib import closing

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Usage
from hermes_observability.otlp import config
from support.otlp_sink import OtlpSink
from support.spans import TOOLS, make_span, model_span


def received(span, env=None, **settings):
    with OtlpSink() as sink:
        (spec,) = config.from_settings("test", sink.settings(**settings), env or {}).specs
        with closing(spec.connect(None)) as destination:
            destination.send([span])
    return sink.spans[0]


@pytest.mark.parametrize("path", ["/", "/ingest", "/ingest/", "/v1/traces", "/v1/metrics"])
def test_a_signals_own_endpoint_is_used_as_it_stands(path):
    url = f"https://otel.invalid{path}"
    (spec,) = config.from_environment({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url}).specs
    assert spec.options.connections["traces"].url == url


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ({"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2048"}, {}),
        ({"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "99999", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2048"}, {}),
        ({"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "99999"}, {"max_attribute_bytes": 2048}),
    ],
)
def test_values_keep_within_the_limit_as_valid_json_with_the_users_message(env, settings):
    long = 'ファイル "quoted"\n' * 500
    messages = [{"role": "system", "content": long}, {"role": "user", "content": "Fix it"}]
    messages += [{"role": "assistant", "content": long}] * 30
    content = {"messages": messages, "tools": TOOLS * 90, "reply": messages[-1]}
    call = received(model_span(content=content), env, **settings)
    tool = received(make_span(content={"input": {"text": long}, "output": json.dumps([long])}), env, **settings)
    for span in (call, tool):
        assert max(len(value.encode()) for value in span.attributes.values() if isinstance(value, str)) <= 2048
        assert span.attributes[attr.CUT]
    for name in ("system_instructions", "input.messages", "output.messages", "tool.definitions"):
        assert call.json(f"gen_ai.{name}")
    assert "Fix it" in call.attributes["gen_ai.input.messages"]
    assert tool.json("gen_ai.tool.call.arguments")["text"] and tool.json("gen_ai.tool.call.result")


def test_a_limit_that_is_no_number_is_reported():
    found = config.from_environment(
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "a.invalid", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4k"}
    )
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in [problem.subject for problem in found.problems]


@pytest.mark.parametrize(("ours", "theirs"), [("gemini", "gcp.gemini"), ("bedrock", "aws.bedrock"), ("xai", "x_ai")])
def test_providers_have_the_conventions_names(ours, theirs):
    sent = received(model_span(attributes={attr.PROVIDER: ours})).attributes
    assert (sent["gen_ai.provider.name"], sent["hermes.provider"]) == (theirs, ours)


def test_cache_writes_have_both_names_and_langfuse_is_told_to_count_them_once():
    span = received(model_span(usage=Usage(300, 50, 600, 100)))
    assert [span.attributes[f"gen_ai.usage.cache_{name}.input_tokens"] for name in ("write", "creation")] == [100, 100]
    usage = span.json("langfuse.observation.usage_details")
    assert usage.pop("total") == sum(usage.values()) == 1050
