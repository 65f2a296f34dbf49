"""Spans as the scopes, calls and marks that child.py replays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Kind, Message, Span

Node = dict[str, Json]
AGENTS = (Kind.TURN, Kind.SUBAGENT)
SPAN_ID = "hermes.span_id"


def by_turn(spans: Iterable[Span]) -> list[list[Span]]:
    """Each turn's spans in order of their start."""
    turns: dict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start_ns):
        turns[span.root_id].append(span)
    return list(turns.values())


def metadata(span: Span) -> dict[str, Json]:
    ids = {"hermes.trace_id": span.trace_id, "hermes.root_id": span.root_id, SPAN_ID: span.span_id}
    known = {"hermes.parent_id": span.parent_id, "hermes.outcome": span.outcome and span.outcome.value}
    attributes = {name: list(value) if isinstance(value, tuple) else value for name, value in span.attributes.items()}
    return attributes | ids | {name: value for name, value in known.items() if value}


def own_session(span: Span) -> str:
    """A subagent has a session of its own."""
    inside = span.kind is Kind.SUBAGENT or attr.SUBAGENT_ID in span.attributes
    return (inside and span.text(attr.RAW_SESSION_ID)) or span.session_id


def node(span: Span, kind: str, name: str, **fields: object) -> Node:
    failed = span.outcome is not None and span.outcome.failed
    status = {"otel.status_code": "ERROR", "otel.status_description": span.text(attr.ERROR_TYPE) or span.outcome}
    return {
        "id": span.span_id,
        "kind": kind,
        "name": name,
        "start": span.start_ns,
        "end": span.end_ns or span.start_ns,
        "metadata": metadata(span) | {"session_id": own_session(span)},
        "status": status if failed else {},
        "input": span.content.get("input"),
        "output": span.content.get("output", span.content.get("error")),
        "children": [],
    } | fields


def model_node(span: Span, reply: Message | None, shared: dict[str, list[list[int]]]) -> Node:
    """Request and response have the Chat Completions shape, which Relay reads usage and cost from."""
    model = span.text(attr.REQUEST_MODEL) or "unknown"
    response: Node = {"model": span.text(attr.RESPONSE_MODEL) or model, "choices": []}
    if response_id := span.text(attr.RESPONSE_ID):
        response["id"] = response_id
    if reply is not None:
        message = {"reasoning_content" if key == "reasoning" else key: value for key, value in reply.items()}
        finish = next(iter(span.texts(attr.FINISH_REASONS)), None)
        response["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if "error" in span.content:
        response["error"] = {"message": span.content["error"]}
    if usage := _usage(span):
        response["usage"] = usage
    request = {**span.content.get("parameters", {}), "model": model}
    name = span.text(attr.PROVIDER) or "llm"
    return node(span, "llm", name, model=model, input=request, shared=shared, output=response)


def tool_node(span: Span, **fields: object) -> Node:
    usual: Node = {"call_id": span.text(attr.TOOL_CALL_ID), "input": span.content.get("input", {})}
    return node(span, "tool", span.text(attr.TOOL_NAME) or "tool", **usual | fields)


def _usage(span: Span) -> Node:
    found: Node = {} if span.cost_usd is None else {"cost": span.cost_usd}
    if usage := span.usage:
        found |= {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }
    return found


def calls(spans: Iterable[Span]) -> Iterator[Json]:
    """A tree for each turn. A message that many requests repeat is handed over once."""
    shared = _SharedRuns()
    trees = [_Tree(turn, shared).root() for turn in by_turn(spans)]
    yield from (["share", value] for value in shared.values)
    yield from (["tree", tree] for tree in trees)


class _SharedRuns:
    """The runs of messages that a turn's requests have in common, so that each is written once."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self._indexes: dict[int, int] = {}

    def runs(self, values: Iterable[object]) -> list[list[int]]:
        """Ranges of positions in `self.values`. A request is mostly the one before it, and so a few ranges."""
        runs: list[list[int]] = []
        for value in values:
            index = self._indexes.setdefault(id(value), len(self.values))
            if index == len(self.values):
                self.values.append(value)
            if runs and runs[-1][1] == index:
                runs[-1][1] += 1
            else:
                runs.append([index, index + 1])
        return runs


class _Tree:
    """A turn's spans as nested nodes.

    Relay's scopes must close in order, so subagents that overlapped are replayed one after the other.
    """

    def __init__(self, spans: Sequence[Span], shared: _SharedRuns) -> None:
        self._spans, self._shared = spans, shared
        self._children: dict[str, list[Span]] = defaultdict(list)
        present = {span.span_id for span in spans}
        for span in spans:
            if span.kind is not Kind.TURN:
                self._children[span.parent_id if span.parent_id in present else span.root_id].append(span)

    def root(self) -> Node:
        if turn := next((span for span in self._spans if span.kind is Kind.TURN), None):
            return self._nodes(turn)[0]
        first, end = self._spans[0], max(span.end_ns or 0 for span in self._spans)
        ids = {"session_id": first.session_id, "hermes.trace_id": first.trace_id, "hermes.root_id": first.root_id}
        blank = {"metadata": ids, "status": {}, "input": None, "output": None}
        return node(first, "function", "hermes.late", end=end, children=self._below(first.root_id), **blank)

    def _below(self, span_id: str) -> list[Node]:
        return [each for child in self._children[span_id] for each in self._nodes(child)]

    def _nodes(self, span: Span) -> list[Node]:
        below = self._below(span.span_id)
        if span.kind in AGENTS:
            agent = node(span, "agent", f"hermes.{span.kind.value}", children=below)
            if span.kind is Kind.SUBAGENT:
                agent["metadata"]["nemo_relay_scope_role"] = "subagent"
            return [agent]
        if span.kind is Kind.TOOL:
            return [tool_node(span, children=below)]
        if span.kind is Kind.MODEL:
            lists = {"messages": span.content.get("messages"), "tools": span.content.get("tools")}
            shared = {key: self._shared.runs(values) for key, values in lists.items() if values}
            return [model_node(span, span.content.get("reply"), shared), *below]
        data = {"seconds": span.seconds, **span.content}
        if span.kind is Kind.APPROVAL:
            asked = node(span, "mark", "hermes.approval.request", input=dict(span.content))
            answer = {"seconds": span.seconds, "choice": span.text(attr.APPROVAL_CHOICE)}
            return [asked, *below, node(span, "mark", "hermes.approval.response", input=answer, start=asked["end"])]
        return [node(span, "mark", f"hermes.{span.kind.value}", input=data), *below]
