"""Recordings of real Hermes, through the real assembler and journal."""

import json

import pytest

from hermes_observability.journal.queries import list_turns
from hermes_observability.reports.explain import explain_turn
from support.replay import replay_into

HEALTHY = (
    *("plain_answer", "one_tool", "parallel_tools", "multi_turn", "resume", "background_review", "cron", "mcp_tool"),
    *("subagent_parallel", "subagent_background", "nested_orchestrator", "approval_smart", "gateway_api_concurrent"),
    *("anthropic_messages", "responses"),
)
TROUBLED = {
    "retry_429": {"retries": "(HTTP 429 rate_limit)"},
    "provider_fallback": {"fallback": "fallback-model answered in place of scripted-model", "retries": "HTTP 401"},
    "provider_rejects_401": {"failed": "Invalid API key"},
    "provider_down_500": {"failed": "HTTP 500", "retries": "2 attempts"},
    "invalid_tool_gives_up": {"failed": "no_such_tool", "repeated_tool": "3 times", "tool_failed": "unknown_tool"},
    "approval_timeout": {"approval": "took 2.0 s", "tool_failed": "terminal was blocked"},
    "truncated_reply": {"reply_cut": "model call 1"},
    "max_turns": {"failed": "limit of model calls"},
    "sigint_in_tool": {"failed": "its last step, terminal, was interrupted"},
    "subagent_abandoned": {"subagent_failed": "The subagent did not finish"},
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_turn_gets_no_finding(home, journal, name):
    replay_into(home, name)
    turns = list_turns(journal)
    assert turns
    assert [finding for turn in turns for finding in explain_turn(journal, turn).findings] == []


@pytest.mark.parametrize("name", TROUBLED)
def test_a_troubled_turn_gets_its_findings_and_no_others(home, trace, name):
    replay_into(home, name)
    found = {finding["kind"]: finding["text"] for finding in json.loads(trace("explain", "--json"))["findings"]}
    assert found.keys() == TROUBLED[name].keys()
    assert all(words in found[kind] for kind, words in TROUBLED[name].items()), found


def test_a_turn_whose_process_was_killed_says_so(home, trace):
    replay_into(home, "oneshot_sigterm")
    assert "the hermes process died" in trace("explain").lower()


def test_a_cron_job_has_a_row_of_its_own(home, trace):
    replay_into(home, "cron", "one_tool")
    rows = json.loads(trace("costs", "--by", "cron-job", "--json"))["rows"]
    assert sorted((row["cron_job"] is not None, row["tokens"]) for row in rows) == [(False, 2100), (True, 2100)]
