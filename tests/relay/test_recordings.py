"""Every recording of real Hermes, through the assembler and Relay."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from nat.atof.io import read_jsonl
from nat.atof.scripts.atof_to_atif_converter import convert

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, View
from hermes_observability.model.spans import Kind
from hermes_observability.privacy.views import apply_view
from hermes_observability.relay import config
from support.replay import replay
from support.trajectories import (
    atif_tokens,
    atof_tokens,
    ended,
    read_atif,
    read_atof,
    references,
    results,
    said,
    valid_atif,
    with_subagents,
)

NAMES = sorted(path.stem for path in (Path(__file__).parents[1] / "recordings").glob("*.jsonl"))


@pytest.fixture(scope="module")
def sessions():
    found = defaultdict(list)
    for name in NAMES:
        numbers = {}
        for span in replay(name):
            session = f"{name}-{numbers.setdefault(span.session_id, len(numbers))}"
            found[session].append(replace(span, attributes={**span.attributes, attr.SESSION_ID: session}))
    return found


@pytest.fixture(scope="module")
def written(sessions, tmp_path_factory):
    folders = {capture: tmp_path_factory.mktemp(capture) for capture in ("full", "metadata")}
    for capture, out in folders.items():
        files = {"atof": {"directory": str(out)}, "atif": {"directory": str(out), "filename_template": "{session_id}"}}
        spans = [apply_view(span, View(capture, 10**7, 10**8)) for some in sessions.values() for span in some]
        for spec in config.from_settings("evals", {"type": "relay", **files}, {}).specs:
            destination = spec.connect(out / spec.name)
            assert (destination.send(spans), destination.flush()) == (DELIVERED, DELIVERED)
    return folders


def tokens(spans):
    return sum(span.usage.total for span in spans if span.usage)


@pytest.mark.parametrize("capture", ["full", "metadata"])
def test_every_token_tool_and_subagent_is_there_once(sessions, written, capture):
    for session, spans in sessions.items():
        document = read_atif(written[capture] / session)
        agents = with_subagents(document)
        tools = {span.span_id for span in spans if span.kind is Kind.TOOL}
        asked_for = [span.span_id for span in spans if span.kind is Kind.TOOL and span.parent_id not in tools]
        observed = [result["extra"]["metadata"]["hermes.span_id"] for agent in agents for result in results(agent)]
        subagents = [span.span_id for span in spans if span.kind is Kind.SUBAGENT]
        assert atif_tokens(document) == tokens(spans), session
        assert sorted(observed) == sorted(asked_for), session
        assert sorted(each for agent in agents for each in references(agent)) == sorted(subagents), session
    events, spans = read_atof(written[capture] / "hermes-atof.jsonl"), sum(sessions.values(), [])
    assert (atof_tokens(events), len(ended(events, "tool"))) == (tokens(spans), sum(s.kind is Kind.TOOL for s in spans))


@pytest.mark.parametrize(
    ("session", "sources"),
    [
        ("retry_429-0", "system user agent"),
        ("provider_down_500-0", "system user"),
        ("truncated_reply-0", "system user agent user agent"),
        ("max_turns-0", "system user agent agent agent"),
        ("multi_turn-0", "system user agent agent user agent"),
        ("background_review-0", "system user agent agent"),
    ],
)
def test_the_steps_follow_the_conversation(written, session, sources):
    assert [step["source"] for step in read_atif(written["full"] / session)["steps"]] == sources.split()


def test_an_orchestrators_subagents_are_nested_in_it(written):
    (orchestrator,) = read_atif(written["full"] / "nested_orchestrator-0")["subagent_trajectories"]
    answers = sorted(said(child, "agent")[-1] for child in orchestrator["subagent_trajectories"])
    assert answers == ["File a is fine.", "File b is fine."]


@pytest.mark.parametrize("capture", ["full", "metadata"])
def test_nvidias_converter_makes_valid_atif_of_every_turn(sessions, written, capture):
    turns, spans, root = defaultdict(list), sum(sessions.values(), []), None
    for event in read_jsonl(written[capture] / "hermes-atof.jsonl"):
        root = event.metadata.get("hermes.root_id") or root  # Relay adds marks of its own
        turns[root].append(event)
    agents = [
        each
        for turn in turns.values()
        for each in with_subagents(valid_atif(convert(turn).model_dump_json(exclude_none=True)))
    ]
    assert len(agents) == sum(span.kind in (Kind.TURN, Kind.SUBAGENT) for span in spans)
    assert sum(len(said(agent, "agent")) for agent in agents) == sum(span.kind is Kind.MODEL for span in spans)
    observed = [result for agent in agents for result in results(agent)]
    assert len(observed) == sum(span.kind is Kind.TOOL for span in spans)
    assert sum("source_call_id" in result for result in observed) > 0.9 * len(observed)
