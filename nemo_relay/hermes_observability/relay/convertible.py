"""Adjusts the events of our ATOF file to what NVIDIA's converter to ATIF accepts.

The converter reads an agent's events in order of time, and gives each tool's result to the latest reply. It refuses a
request without messages, a reply without text or tool calls, and a result whose id that reply does not name.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json, Span
from hermes_observability.relay.events import Node, calls


def convertible_calls(spans: Iterable[Span]) -> Iterator[Json]:
    for call in calls(spans):
        if call[0] == "tree":
            _adjust(call[1])
        yield call


def _adjust(agent: Node) -> None:
    steps = list(_steps(agent))
    for step in steps:
        if step["kind"] == "agent":
            _adjust(step)
        elif step["kind"] == "llm":
            _fill(step, steps)
        elif step["kind"] == "mark" and step["name"] != "hermes.retry_wait":
            # A mark with data becomes a step, which would part a tool's call from its result.
            step["metadata"]["hermes.data"], step["input"] = step["input"], None
    _unlink_strays(steps)


def _steps(parent: Node) -> Iterator[Node]:
    """Its own, in the order of their replay. Not those of its subagents."""
    for child in parent["children"]:
        if child["kind"] != "agent":
            yield from _steps(child)
        yield child


def _fill(call: Node, steps: list[Node]) -> None:
    """Where content is missing, as under `capture: metadata` or after a failure."""
    if "messages" not in call["shared"]:
        call["input"]["messages"] = [{"role": "user", "content": None}]
    response, number = call["output"], call["metadata"].get(attr.CALL_NUMBER)
    outcome = call["metadata"].get("hermes.outcome")
    if not response["choices"] and outcome == "ok" and number:
        tools = (step for step in steps if step.get("call_id") and step["metadata"].get(attr.CALL_NUMBER) == number)
        response["tool_calls"] = [{"id": tool["call_id"], "name": tool["name"], "arguments": {}} for tool in tools]
    if not _call_ids(call) and not any(choice["message"]["content"] for choice in response["choices"]):
        response["content"] = "[no text recorded]" if outcome == "ok" else f"[no reply: {outcome}]"


def _call_ids(call: Node) -> set[str]:
    holders = call["output"], *(choice["message"] for choice in call["output"]["choices"])
    return {each["id"] for holder in holders for each in holder.get("tool_calls", ())}


def _unlink_strays(steps: list[Node]) -> None:
    """A side call can come between a reply and its tool's end. That tool then has its call id in the metadata alone."""
    edges = [(step[edge] // 1000, edge, step) for step in steps for edge in ("start", "end") if step["kind"] != "agent"]
    asked: set[str] = set()
    for _, edge, step in sorted(edges, key=lambda each: each[0]):
        if step["kind"] == "llm":
            asked = _call_ids(step) if edge == "end" else set()
        elif step["kind"] == "mark" and step["input"] is not None:
            asked = set()
        elif step["kind"] == "tool" and edge == "end" and step["call_id"] not in asked:
            step["call_id"] = None
