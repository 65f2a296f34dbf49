"""What a finished span adds to the metrics."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.flags import FLAGS, is_good_run
from hermes_observability.model.spans import GUESS, Kind, Outcome, Span

Values = Mapping[m.Label, str | None]

# Far past any real value, and small enough that no total can overflow.
_LARGEST = 1e12
# The model chooses a tool's name, and may put anything there.
_TOOL_NAME = re.compile(r"[\w.:-]{1,100}", re.ASCII)
PHASES = {
    "model": attr.TIME_MODEL,
    "tools": attr.TIME_TOOLS,
    "retry_wait": attr.TIME_RETRY_WAIT,
    "approval": attr.TIME_APPROVAL,
    "other": attr.TIME_OTHER,
}


class Measurement(NamedTuple):
    """One value for one metric."""

    metric: m.Metric
    value: float | None  # None where it is unknown
    labels: Values  # the metric takes those that it has
    calls: float = 1  # in a histogram: how many observations share the value


def measure(span: Span) -> Iterator[Measurement]:
    labels: Values = {
        m.OUTCOME: (span.outcome or Outcome.INCOMPLETE).value,
        m.PLATFORM: span.text(attr.PLATFORM),
        m.CRON_JOB: span.text(attr.CRON_JOB_NAME) or span.text(attr.CRON_JOB_ID),
        m.SUBAGENT: span.text(attr.SUBAGENT_ROLE),
        m.MODEL: span.text(attr.REQUEST_MODEL),
        m.REASON: span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE),
    }
    seconds = None if span.attributes.get(attr.APPROXIMATE) else max(span.seconds or 0, 0)
    match span.kind:
        case Kind.TURN:
            yield from _turn(span, labels, seconds)
        case Kind.MODEL:
            yield from _model_call(span, labels, seconds)
        case Kind.TOOL:
            yield from _step(m.TOOL_CALLS, m.TOOL_DURATION, seconds, {**labels, m.TOOL: _tool(span, attr.TOOL_NAME)})
        case Kind.APPROVAL if attr.INPUT_KIND not in span.attributes:
            asked = {m.TOOL: _tool(span, attr.APPROVAL_TOOL), m.CHOICE: span.text(attr.APPROVAL_CHOICE)}
            yield from _step(m.APPROVALS, m.APPROVAL_DURATION, seconds, {**labels, **asked})
        case Kind.SUBAGENT:
            yield from _step(m.SUBAGENTS, m.SUBAGENT_DURATION, seconds, labels)
        case Kind.SCORE if attr.SCORE_FLAG in span.attributes and attr.APPROXIMATE not in span.attributes:
            flag = span.text(attr.SCORE_FLAG)
            yield Measurement(m.FLAGS, 1, {**labels, m.FLAG: flag if flag in FLAGS else m.OVERFLOW})
        case Kind.RETRY_WAIT:
            yield from _step(m.RETRIES, m.RETRY_DURATION, seconds, labels)
    for masked in span.texts(attr.MASKED):
        if (kind := str(masked).partition("@")[0]) != GUESS:
            yield Measurement(m.SECRETS_MASKED, 1, {m.SECRET_KIND: kind})


def measure_repricing(old: Span, new: Span) -> Iterator[Measurement]:
    """What a model call's new cost adds. No counter goes down: a lower cost is counted apart."""
    if attr.IMPORTED in new.attributes:  # it never counted
        return
    before = {each.metric.name: each for each in measure(old)}
    for now in measure(new):
        if now.metric in (m.COST, m.LIST_COST, m.CACHE_SAVINGS, m.CACHE_PREMIUM):
            then = before[now.metric.name]
            if (change := round((now.value or 0) - (then.value or 0), 12)) > 0:
                yield now._replace(value=change)
            elif change and now.metric is m.COST:
                yield Measurement(m.COST_LOWERED, -change, then.labels)


def _step(counter: m.Metric, histogram: m.Metric, seconds: float | None, labels: Values) -> Iterator[Measurement]:
    yield Measurement(counter, 1, labels)
    yield Measurement(histogram, seconds, labels)


def _turn(span: Span, labels: Values, seconds: float | None) -> Iterator[Measurement]:
    kind = span.text(attr.TURN_KIND)
    yield from _step(m.TURNS, m.TURN_DURATION, seconds, {**labels, m.TURN_KIND: kind})
    for phase, name in PHASES.items():
        yield Measurement(m.PHASE_TIME, _amount(span, name) or None, {**labels, m.PHASE: phase})
    if labels[m.CRON_JOB] and kind == "cron":
        ended = (span.end_ns or 0) / 1e9
        yield Measurement(m.CRON_LAST_RUN, ended, labels)
        good = is_good_run(span.outcome, span.texts(attr.FLAGS))
        yield Measurement(m.CRON_LAST_SUCCESS, ended if good else None, labels)


def _model_call(span: Span, shared: Values, seconds: float | None) -> Iterator[Measurement]:
    calls, status = _amount(span, attr.CALL_COUNT), span.text(attr.COST_STATUS)
    calls = 1 if calls is None else calls
    labels = {
        **shared,
        m.PROVIDER: span.text(attr.PROVIDER),
        m.SIDE_TASK: span.text(attr.SIDE_TASK),
        m.COST_STATUS: status,
        m.GEN_AI_OPERATION: "chat",
        m.GEN_AI_PROVIDER: span.text(attr.PROVIDER),
        m.GEN_AI_MODEL: shared[m.MODEL],
        m.ERROR_TYPE: None if span.outcome is Outcome.OK else span.text(attr.ERROR_TYPE) or shared[m.OUTCOME],
    }
    yield Measurement(m.MODEL_CALLS, calls, labels)
    fixed = min(_amount(span, attr.FIXED_TOKENS) or 0, _amount(span, attr.INPUT_TOKENS) or 0)
    yield Measurement(m.FIXED_TOKENS, fixed or None, labels)
    yield Measurement(m.MODEL_DURATION, seconds, labels)
    yield Measurement(m.GEN_AI_DURATION, seconds, labels)
    yield Measurement(m.GEN_AI_FIRST_CHUNK, _amount(span, attr.FIRST_CHUNK), labels)
    yield Measurement(m.COST, _amount(span, attr.COST), labels)
    premium = _amount(span, attr.CACHE_PREMIUM) or 0
    saved = round((span.number(attr.CACHE_SAVINGS) or 0) + premium, 12)  # the attribute is net, and may be negative
    yield Measurement(m.CACHE_SAVINGS, saved if 0 < saved < _LARGEST else None, labels)
    yield Measurement(m.CACHE_PREMIUM, premium or None, labels)
    yield Measurement(m.LIST_COST, _amount(span, attr.LIST_COST), labels)
    yield Measurement(m.UNPRICED_CALLS, calls if status == "unknown" else None, labels)
    yield from _tokens(span, labels, max(calls, 1))


def _tokens(span: Span, labels: Values, calls: float) -> Iterator[Measurement]:
    prompt, reply = _amount(span, attr.INPUT_TOKENS), _amount(span, attr.OUTPUT_TOKENS)
    yield Measurement(m.GEN_AI_TOKENS, prompt, {**labels, m.GEN_AI_TOKEN_TYPE: "input"}, calls)
    yield Measurement(m.GEN_AI_TOKENS, reply, {**labels, m.GEN_AI_TOKEN_TYPE: "output"}, calls)
    # A provider may report a part larger than its whole; the types must still add up to the total.
    prompt, reply = prompt or 0, reply or 0
    read = min(_amount(span, attr.CACHE_READ_TOKENS) or 0, prompt)
    write = min(_amount(span, attr.CACHE_WRITE_TOKENS) or 0, prompt - read)
    reasoning = min(_amount(span, attr.REASONING_TOKENS) or 0, reply)
    parts = {"cache_read": read, "cache_write": write, "reasoning": reasoning}
    for type, count in {"input": prompt - read - write, "output": reply - reasoning, **parts}.items():
        yield Measurement(m.TOKENS, count or None, {**labels, m.TOKEN_TYPE: type})


def _amount(span: Span, name: str) -> float | None:
    value = span.number(name)
    return value if value is not None and 0 <= value < _LARGEST else None


def _tool(span: Span, attribute: str) -> str | None:
    name = span.text(attribute)
    return name if not name or _TOOL_NAME.fullmatch(name) else m.OVERFLOW
