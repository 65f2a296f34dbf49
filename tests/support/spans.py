"""Sample spans, the same for the same arguments."""

import hashlib
import json

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Origin, Outcome, Span, Usage

START_NS = 1_790_000_000 * 10**9
MODEL = "sample-model"
TURN_TOKENS = 1050 + 1230 + 220
TURN_COST = 0.033 + 0.02
TOOLS = [
    {"type": "function", "function": {"name": "terminal", "description": "Run it", "parameters": {"type": "object"}}}
]
_ORIGIN = Origin("/project", {"service.name": "hermes-agent", "host.name": "sample-host"})


def hex_id(seed, digits=16):
    return hashlib.sha256(str(seed).encode()).hexdigest()[:digits]


def make_span(
    key="span", kind=Kind.TOOL, *, turn="turn", parent=None, at=0.0, seconds=1.0, start_ns=START_NS, **fields
):
    """A finished span of the turn `turn`, below the span with the key `parent`, else below the turn's own.

    `at` is in seconds after `start_ns`. Other keywords replace fields of the Span; `attributes` adds to the usual.
    """
    root, is_root, start = hex_id((turn, "root")), kind is Kind.TURN, start_ns + round(at * 1e9)
    shared = {attr.SESSION_ID: "session-1", attr.PLATFORM: "cli", attr.TURN_KIND: "user"}
    usual = {
        "trace_id": hex_id(turn, 32),
        "span_id": root if is_root else hex_id((turn, key)),
        "parent_id": None if is_root else hex_id((turn, parent or "root")),
        "root_id": root,
        "kind": kind,
        "name": "invoke_agent hermes" if is_root else str(key),
        "start_ns": start,
        "end_ns": start + round(seconds * 1e9),
        "outcome": Outcome.OK,
        "origin": _ORIGIN,
    }
    return Span(**usual | fields | {"attributes": shared | fields.get("attributes", {})})


def many_spans(count, *, chars=100, per_turn=10, prefix="turn", **fields):
    """Tool spans with results of that many characters, which compress about as well as hex digits."""

    def text(number):
        return hashlib.shake_128(str(number).encode()).hexdigest(chars // 2 + 1)[:chars]

    return [
        make_span(number, turn=f"{prefix}-{number // per_turn}", content={"output": text(number)}, **fields)
        for number in range(count)
    ]


def model_span(key="chat", usage=None, *, attributes=None, **fields):
    known = {attr.PROVIDER: "custom", attr.REQUEST_MODEL: MODEL, **(usage.attributes() if usage else {})}
    return make_span(key, Kind.MODEL, name=f"chat {MODEL}", attributes=known | (attributes or {}), **fields)


def score_span(key="score", value=1.0, comment="Right first time", **fields):
    attributes = {attr.SCORE_NAME: "feedback", attr.SCORE_VALUE: value}
    return make_span(key, Kind.SCORE, at=60, seconds=0, attributes=attributes, content={"input": comment}, **fields)


def sample_turn(turn="turn", start_ns=START_NS):
    """Nine spans in the order in which they end: a retried call, an approved tool, a subagent, an answer, the turn."""
    where = {"turn": turn, "start_ns": start_ns}
    prompt, answer, result = "List the files: ファイル 🦀", "There is one file.", json.dumps({"output": "notes.txt"})
    call = {"id": "call-1", "type": "function", "function": {"name": "terminal", "arguments": '{"command": "ls"}'}}
    asks = {"role": "assistant", "content": None, "reasoning": "I should look.", "tool_calls": [call]}
    first = [{"role": "system", "content": "You are Hermes."}, {"role": "user", "content": prompt}]
    second = [*first, asks, {"role": "tool", "content": result, "tool_call_id": "call-1"}]
    request = {"messages": first, "tools": TOOLS, "parameters": {"temperature": 0.2}}
    costs = {attr.COST: 0.033, attr.COST_INPUT: 0.01, attr.COST_OUTPUT: 0.02, attr.COST_CACHE_READ: 0.003}
    return [
        model_span(
            "failed",
            outcome=Outcome.ERROR,
            attributes={attr.ERROR_TYPE: "rate_limit", attr.STATUS_CODE: 429, attr.ATTEMPT: 1},
            content={**request, "error": "Too many requests"},
            **where,
        ),
        make_span("retry wait", Kind.RETRY_WAIT, at=1, **where),
        model_span(
            "asks",
            Usage(input=300, output=50, cache_read=600, cache_write=100, reasoning=30),
            at=2,
            attributes={**costs, attr.COST_STATUS: "estimated", attr.FIRST_CHUNK: 0.25, attr.ATTEMPT: 2}
            | {attr.FINISH_REASONS: ["tool_calls"]},
            content={**request, "reply": asks},
            **where,
        ),
        make_span("approval", Kind.APPROVAL, parent="tool", at=3, content={"input": "ls"}, **where),
        make_span(
            "tool",
            name="execute_tool terminal",
            at=3,
            seconds=2,
            attributes={attr.TOOL_NAME: "terminal", attr.TOOL_CALL_ID: "call-1"},
            content={"input": {"command": "ls"}, "output": result},
            **where,
        ),
        model_span("inner", Usage(200, 20), parent="subagent", at=5, attributes={attr.COST_STATUS: "unknown"}, **where),
        make_span("subagent", Kind.SUBAGENT, name="invoke_agent subagent", at=5, content={"input": "Count"}, **where),
        model_span(
            "answers",
            Usage(1200, 30),
            at=6,
            attributes={attr.COST: 0.02, attr.COST_STATUS: "billed", attr.FINISH_REASONS: ["stop"]},
            content={**request, "messages": second, "reply": {"role": "assistant", "content": answer}},
            **where,
        ),
        make_span(
            kind=Kind.TURN,
            seconds=7,
            attributes={attr.TOTAL_TOKENS: TURN_TOKENS, attr.TOTAL_COST: TURN_COST, attr.END_REASON: "completed"},
            content={"input": prompt, "output": answer},
            **where,
        ),
    ]
