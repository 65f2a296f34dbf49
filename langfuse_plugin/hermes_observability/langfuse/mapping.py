"""A span as a Langfuse observation, in the shapes that its pages render and its totals add up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from hermes_observability.model import attributes as attr
from hermes_observability.model.changes import changed_itself
from hermes_observability.model.spans import AttributeValue, Json, Kind, Message, Outcome, Span
from hermes_observability.otlp.attributes import (
    LANGFUSE_USAGE,
    OUTCOME,
    SPAN_KIND,
    Mapped,
    error_description,
    usage_buckets,
)
from hermes_observability.otlp.jsontext import JsonCache, as_text, dumps

TRACE_NAME = "langfuse.trace.name"
TRACE_TAGS = "langfuse.trace.tags"
ENVIRONMENT = "langfuse.environment"
RELEASE = "langfuse.release"
VERSION = "langfuse.version"
IS_APP_ROOT = "langfuse.internal.is_app_root"
AS_ROOT = "langfuse.internal.as_root"  # the same, for Langfuse 3
TYPE = "langfuse.observation.type"
METADATA = "langfuse.observation.metadata"
LEVEL = "langfuse.observation.level"
STATUS_MESSAGE = "langfuse.observation.status_message"
INPUT = "langfuse.observation.input"
OUTPUT = "langfuse.observation.output"
MODEL = "langfuse.observation.model.name"
PARAMETERS = "langfuse.observation.model.parameters"
USAGE = LANGFUSE_USAGE
COST = "langfuse.observation.cost_details"
FIRST_TOKEN = "langfuse.observation.completion_start_time"

_TYPES = {
    Kind.TURN: "agent",
    Kind.SUBAGENT: "agent",
    Kind.MODEL: "generation",
    Kind.TOOL: "tool",
    Kind.APPROVAL: "guardrail",
}
_TAGGED = {"platform": attr.PLATFORM, "skill": attr.SKILL, "mcp": attr.MCP_SERVER}
_PARAMETERS = {
    "max_tokens": attr.MAX_TOKENS,
    "temperature": attr.TEMPERATURE,
    "top_p": attr.TOP_P,
    "reasoning_effort": attr.REASONING_LEVEL,
}
_COSTS = {
    "input": attr.COST_INPUT,
    "output": attr.COST_OUTPUT,
    "input_cached_tokens": attr.COST_CACHE_READ,
    "input_cache_creation": attr.COST_CACHE_WRITE,
    "total": attr.COST,
}
_OWN_FIELDS = {attr.SESSION_ID, attr.USER_ID, attr.ENVIRONMENT, attr.RELEASE, attr.TAGS}
_MAX_LABEL = 200


class LangfuseMapping:
    """The mapping of spans to the names and attributes that Langfuse reads."""

    def __init__(self, environment: str | None = None, release: str | None = None) -> None:
        self._environment = environment
        self._release = release
        self._message: JsonCache[Message] = JsonCache(_message)
        self._tools: JsonCache[Sequence[Json]] = JsonCache(list, 300_000)

    def __call__(self, span: Span) -> Mapped:
        # Langfuse hands nothing down from the root, so each span names its trace.
        wire: dict[str, AttributeValue | None] = {
            TYPE: _TYPES.get(span.kind, "span"),
            TRACE_NAME: trace_name(span),
            TRACE_TAGS: _tags(span),
            attr.SESSION_ID: span.text(attr.SESSION_ID),
            attr.USER_ID: span.text(attr.USER_ID),
            ENVIRONMENT: self.environment(span),
            RELEASE: self._release or span.text(attr.RELEASE),
            VERSION: span.text(attr.PROMPT_VERSION),
            METADATA: _metadata(span),
        }
        if span.kind is Kind.TURN and span.parent_id:
            wire[IS_APP_ROOT] = wire[AS_ROOT] = True
        if span.outcome and span.outcome is not Outcome.OK:
            wire[LEVEL] = "ERROR" if span.outcome.failed else "WARNING"
            wire[STATUS_MESSAGE] = error_description(span)
        if span.kind is Kind.MODEL:
            wire |= self._generation(span)
        else:
            wire[INPUT], wire[OUTPUT] = _text(span.content.get("input")), _text(span.content.get("output"))
        wire[attr.TOOL_NAME] = span.text(attr.TOOL_NAME)  # Langfuse shows it in place of the span's name
        return Mapped(observation_name(span), {key: value for key, value in wire.items() if value is not None})

    def environment(self, span: Span) -> str | None:
        """Langfuse files any name outside its pattern under `default`."""
        name = self._environment or span.text(attr.ENVIRONMENT)
        return (re.sub("[^a-z0-9_-]+", "-", name.lower()).strip("-")[:40] or None) if name else None

    def _generation(self, span: Span) -> dict[str, AttributeValue | None]:
        known = {key: span.attributes[name] for key, name in _PARAMETERS.items() if name in span.attributes}
        reply, first_chunk = span.content.get("reply"), span.number(attr.FIRST_CHUNK)
        return {
            MODEL: span.text(attr.RESPONSE_MODEL) or span.text(attr.REQUEST_MODEL),
            PARAMETERS: _text({**known, **span.content.get("parameters", {})} or None),
            INPUT: self._request(span),
            OUTPUT: dumps(_message(reply)) if reply else None,
            USAGE: _text(_usage(span)),
            COST: _text(_cost(span)),
            FIRST_TOKEN: None if first_chunk is None else timestamp(span.start_ns + round(first_chunk * 1e9)),
        }

    def _request(self, span: Span) -> str | None:
        messages, tools = span.content.get("messages"), span.content.get("tools")
        if not messages:
            return None
        history = self._message.array(messages)
        return f'{{"messages":{history},"tools":{self._tools(tools)}}}' if tools else f'{{"messages":{history}}}'


def trace_name(span: Span) -> str:
    """The kind of work, which Langfuse's dashboards group by. It uses only what all spans of a turn share."""
    kind, platform = span.text(attr.TURN_KIND) or "user", span.text(attr.PLATFORM)
    if job := _cron_job(span):
        return f"cron: {job}"[:_MAX_LABEL]
    if kind == "user":
        return f"{platform or 'hermes'} turn"
    return kind.replace("_", " ")


def observation_name(span: Span) -> str:
    """Langfuse titles a trace by its root, and its graph draws all observations of one name as one node."""
    if span.kind is Kind.TURN:
        return trace_name(span)
    if task := span.text(attr.SIDE_TASK):
        return "side call" if task == "other" else task.replace("_", " ")
    agent = "orchestrator" if span.text(attr.SUBAGENT_ROLE) == "orchestrator" else "subagent"
    if span.kind is Kind.SUBAGENT:
        return agent
    in_subagent = attr.SUBAGENT_ID in span.attributes or attr.SUBAGENT_ROLE in span.attributes
    return f"{agent}: {span.name}" if span.kind is Kind.MODEL and in_subagent else span.name


def timestamp(ns: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ns // 1_000_000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _cron_job(span: Span) -> str | None:
    return span.text(attr.CRON_JOB_NAME) or span.text(attr.CRON_JOB_ID)


def _tags(span: Span) -> list[str]:
    tags = ["hermes", *span.texts(attr.TAGS)]
    tags += [f"{prefix}:{value}" for prefix, name in _TAGGED.items() if (value := span.attributes.get(name))]
    tags += [f"skill:{skill}" for skill in span.texts(attr.SKILLS)]
    tags += [f"mcp:{server}" for server in span.texts(attr.MCP_SERVERS)]
    tags += ["changed-itself"] * changed_itself(span)
    if job := _cron_job(span):
        tags.append(f"cron:{job}")
    return list(dict.fromkeys(tag[:_MAX_LABEL] for tag in tags))


def _metadata(span: Span) -> str:
    """Here Langfuse can filter by our attributes, and does not take them for more usage or cost."""
    metadata = {name: value for name, value in span.attributes.items() if name not in _OWN_FIELDS}
    metadata[SPAN_KIND] = span.kind.value
    if span.outcome:
        metadata[OUTCOME] = span.outcome.value
    return dumps(metadata)


def _usage(span: Span) -> dict[str, int] | None:
    usage = span.usage
    if usage is None:
        # Without these zeros Langfuse would count the prompt itself, and price a call that was never served.
        return None if span.outcome is Outcome.OK else {"input": 0, "output": 0}
    # Most of Langfuse's prices lack reasoning tokens, so they are split out only beside a cost of our own.
    reasoning = 0 if span.cost_usd is None else min(usage.reasoning, usage.output)
    split = {"output": usage.output - reasoning, "output_reasoning_tokens": reasoning} if reasoning else {}
    return usage_buckets(usage) | split


def _cost(span: Span) -> dict[str, float] | None:
    if span.cost_usd is None:  # Langfuse would put list prices on a subscription's call
        return {"total": 0} if span.text(attr.COST_STATUS) == "included" else None
    return {key: dollars for key, name in _COSTS.items() if (dollars := span.number(name)) is not None}


def _message(message: Message) -> dict[str, Json]:
    shaped: dict[str, Json] = dict(message)
    if reasoning := shaped.pop("reasoning", None):
        shaped["thinking"] = [{"type": "thinking", "content": reasoning}]
    return shaped


def _text(value: object) -> str | None:
    return None if value is None else as_text(value)
