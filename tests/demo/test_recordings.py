import pytest

from support import recordings
from support.scenarios import SCENARIOS


def test_every_scenario_has_a_recording():
    assert {name.rpartition("/")[2] for name in recordings.names()} == set(SCENARIOS)


@pytest.mark.parametrize("name", ["billed_cost", "anthropic_messages", "responses"])
def test_hermes_reported_the_tokens_that_the_model_served(name):
    calls, meta = recordings.load(name)
    keys = {"prompt": "prompt", "output": "completion", "cache_read": "cached", "cache_write": "cache_write"}
    reported = [call.kwargs["usage"] for call in calls if call.hook == "post_api_request"]
    served = [request["usage"] for request in meta["model_requests"]]
    assert len(served) == 2
    for theirs, ours in keys.items():
        assert [usage[f"{theirs}_tokens"] for usage in reported] == [usage[ours] for usage in served]


def test_objects_come_back_with_their_attributes():
    replies = [call.kwargs["response"] for call in recordings.load("billed_cost").calls if call.hook.endswith("return")]
    assert [reply.usage.cost for reply in replies] == [0.0125, 0.0075]
    assert replies[0].choices[0].message.tool_calls[0].function.name == "terminal"
