"""One session's ATIF trajectory, which grows by parts that may come in any order, and more than once.

The file is its own store: each step names its span under `extra.hermes`, so it can be read back and added to.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypedDict

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Json
from hermes_observability.relay.events import SPAN_ID, Node
from hermes_observability.relay.targets import AtifTarget

SCHEMA = "ATIF-v1.7"
_ATTRIBUTES = {
    "prompt_tokens": attr.INPUT_TOKENS,
    "completion_tokens": attr.OUTPUT_TOKENS,
    "cached_tokens": attr.CACHE_READ_TOKENS,
    "cost_usd": attr.COST,
}
_NO_STEP = {"source": "system", "message": "", "extra": {"hermes": {"placeholder": True}}}  # ATIF wants at least one


class TrajectoryPart(TypedDict):
    """What one agent did in one turn, as ATIF steps."""

    trajectory_id: str  # empty for the session's own conversation
    session_id: str
    model: str
    tools: list[Json]
    steps: list[Node]
    turns: list[Node]
    events: list[Node]


class _AgentSteps:
    """The steps that one agent has in a trajectory so far."""

    def __init__(self) -> None:
        self.session_id, self.model = "", ""
        self.tools: dict[str, Json] = {}
        self.steps: dict[str, Node] = {}
        self.turns: dict[str, Node] = {}
        self.events: dict[str, Node] = {}
        # What another writer, such as Hermes's bundled plugin, had put in the file.
        self.earlier_steps: list[Node] = []
        self.earlier_subagents: list[Node] = []

    def results(self) -> dict[str, Node]:
        """By the id of the tool's span."""
        found = (each for step in self.steps.values() for each in step.get("observation", {}).get("results", ()))
        return {result["extra"]["metadata"][SPAN_ID]: result for result in found}

    def ordered_steps(self) -> list[Node]:
        def place(step: Node) -> tuple[str, str, str]:
            turn = _ours(step)["turn"]
            return self.turns.get(turn, step)["timestamp"], turn, step["timestamp"]

        # An added system prompt has the time of the user's message, and must stand before it.
        return sorted(sorted(self.steps.values(), key=lambda step: step["source"] != "system"), key=place)


class Trajectory:
    """One session's trajectory, with those of its subagents."""

    def __init__(self, session_id: str, target: AtifTarget) -> None:
        self._id, self._target = session_id, target
        self._agents = {"": _AgentSteps()}

    @property
    def has_steps(self) -> bool:
        return any(agent.steps or agent.earlier_steps for agent in self._agents.values())

    def add(self, part: TrajectoryPart) -> None:
        """What is there stays: a span never changes, but a later copy may have lost its content."""
        agent = self._agents.setdefault(part["trajectory_id"], _AgentSteps())
        agent.session_id, agent.model = agent.session_id or part["session_id"], agent.model or part["model"]
        agent.tools |= {str(tool.get("function", tool).get("name")): tool for tool in part["tools"]}
        agent.steps = {_ours(step)["key"]: step for step in part["steps"]} | agent.steps
        agent.turns = {record["id"]: record for record in part["turns"]} | agent.turns
        agent.events = {record["id"]: record for record in part["events"]} | agent.events

    def load(self, document: Node, trajectory_id: str = "") -> None:
        """Take in a file. Raises LookupError, TypeError or AttributeError if it is no trajectory."""
        ours, steps = _ours(document), document["steps"]
        self.add(
            TrajectoryPart(
                trajectory_id=trajectory_id,
                session_id=document["session_id"],
                model=document["agent"].get("model_name") or "",
                tools=document["agent"].get("tool_definitions") or [],
                steps=list(_with_system_prompts(step for step in steps if "key" in _ours(step))),
                turns=ours.get("turns", []),
                events=ours.get("events", []),
            )
        )
        self._agents[trajectory_id].earlier_steps = [step for step in steps if not _ours(step)]
        for subagent in document.get("subagent_trajectories") or ():
            if _ours(subagent):
                self.load(subagent, subagent["trajectory_id"])
            else:
                self._agents[trajectory_id].earlier_subagents.append(subagent)

    def document(self) -> Node:
        documents = {key: self._flat(key, agent) for key, agent in self._agents.items()}
        results = {
            span_id: (documents[key], result)
            for key, agent in self._agents.items()
            for span_id, result in agent.results().items()
        }
        for _, result in results.values():
            result.pop("subagent_trajectory_ref", None)
        for key in sorted(
            documents.keys() - {""}, key=lambda key: (documents[key]["steps"][0].get("timestamp", ""), key)
        ):
            asker = self._agents[key].turns.get(key, {}).get("metadata", {}).get("hermes.parent_id")
            parent, result = results.get(asker, (documents[""], {}))
            parent.setdefault("subagent_trajectories", []).append(documents[key])
            reference = {"trajectory_id": key, "session_id": documents[key]["session_id"]}
            result.setdefault("subagent_trajectory_ref", []).append(reference)
        _add_totals(documents[""])
        return documents[""]

    def _flat(self, key: str, agent: _AgentSteps) -> Node:
        target = self._target
        steps = [*agent.earlier_steps, *_without_repeated_prompts(agent.ordered_steps())] or [_NO_STEP]
        events = {key: agent.events[key] for key in agent.events.keys() - agent.results().keys()}
        about = {"name": target.agent_name, "version": target.agent_version}
        about["model_name"] = agent.model or target.model_name
        return {
            "schema_version": SCHEMA,
            "session_id": agent.session_id if key else self._id,
            "trajectory_id": key or self._id,
            "agent": about | ({"tool_definitions": list(agent.tools.values())} if agent.tools else {}),
            "steps": [{"step_id": 0} | step | {"step_id": number} for number, step in enumerate(steps, 1)],
            "extra": {"hermes": {"turns": _in_order(agent.turns), "events": _in_order(events)}},
        } | ({"subagent_trajectories": list(agent.earlier_subagents)} if agent.earlier_subagents else {})


def subagents(document: Node) -> Iterator[Node]:
    """Those that we wrote, at any depth."""
    for subagent in filter(_ours, document.get("subagent_trajectories", ())):
        yield subagent
        yield from subagents(subagent)


def _ours(item: Node) -> Node:
    return (item.get("extra") or {}).get("hermes") or {}


def _in_order(records: dict[str, Node]) -> list[Node]:
    return sorted(records.values(), key=lambda record: (record["timestamp"], record["id"]))


def _without_repeated_prompts(steps: Iterable[Node]) -> Iterator[Node]:
    prompt = None
    for step in steps:
        if step["source"] != "system" or step["message"] != prompt:
            yield step
        if step["source"] == "system":
            prompt = step["message"]


def _with_system_prompts(steps: Iterable[Node]) -> Iterator[Node]:
    """Gives each turn its own again, since a turn with another prompt may yet come between two."""
    prompt = None
    for turn, group in groupby(steps, lambda step: _ours(step)["turn"]):
        for position, step in enumerate(group):
            if step["source"] == "system":
                prompt = step
            elif position == 0 and prompt:
                ours = {"key": f"{turn}-system", "turn": turn}
                yield prompt | {"timestamp": step["timestamp"], "extra": {"hermes": ours}}
            yield step


def _add_totals(document: Node) -> tuple[list[Node], list[Node]]:
    """Gives the usage of the steps, and of the calls that are no steps, here and below."""
    own = [step.get("metrics") or {} for step in document["steps"] if step.get("llm_call_count") or step.get("metrics")]
    side = [event["metadata"] for event in _ours(document).get("events", ()) if attr.SIDE_TASK in event["metadata"]]
    steps, others = list(own), [{name: each.get(key) for name, key in _ATTRIBUTES.items()} for each in side]
    for subagent in document.get("subagent_trajectories") or ():
        their_steps, their_others = _add_totals(subagent)
        steps, others = steps + their_steps, others + their_others
    # ATIF counts a trajectory's own tokens, but its subagents' cost too.
    totals = _sums(own) | {name: value for name, value in _sums(steps).items() if name == "cost_usd"}
    unpriced = sum(each.get("cost_usd") is None for each in steps + others)
    document["final_metrics"] = {f"total_{name}": value for name, value in totals.items()} | {
        "total_steps": len(document["steps"]),
        "extra": {"all_calls": _sums(steps + others) | {"calls_without_cost": unpriced}},
    }
    return steps, others


def _sums(usages: list[Node]) -> Node:
    known = {name: [each[name] for each in usages if each.get(name) is not None] for name in _ATTRIBUTES}
    return {name: round(sum(values), 12) for name, values in known.items() if values}
