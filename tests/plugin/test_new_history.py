"""What `history: new` sends of a real run."""

import pytest

from hermes_observability.demo.turn import PROMPT
from support.langfuse_standin import LangfuseStandIn
from support.scenarios import SCENARIOS

INPUT = "langfuse.observation.input"


@pytest.mark.slow
def test_each_call_has_the_users_message_and_its_news_and_one_has_the_system_prompt_and_tools(langfuse):
    with LangfuseStandIn() as whole:
        entries = {"new": langfuse.settings(history="new"), "whole": whole.settings()}
        with SCENARIOS["demo"].played(
            env=langfuse.keys(), settings={"destinations": entries, "exit_wait_seconds": 120}
        ):
            pass

    def requests(backend):
        root = next(span.span_id for span in backend.spans if not span.parent_id)
        calls = [span for span in backend.spans if span.parent_id == root and span.name.startswith("chat")]
        return [span.json(INPUT) for span in sorted(calls, key=lambda span: span.start_ns) if INPUT in span.attributes]

    def results(request):
        return [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]

    first, *later = sent = [each if isinstance(each, dict) else {"messages": each} for each in requests(langfuse)]
    assert first["tools"] and first["messages"][0] == requests(whole)[0]["messages"][0]
    assert later and not any("tools" in each or first["messages"][0] in each["messages"] for each in later)
    assert all(any(PROMPT in (message["content"] or "") for message in each["messages"]) for each in sent)
    assert {id for each in sent for id in results(each)} == set(results(requests(whole)[-1])) != set()
    assert len(results(sent[-1])) < len(results(requests(whole)[-1]))
