"""What `costs` says against what the model served, on real Hermes."""

import json
from types import SimpleNamespace

import pytest

from hermes_observability.demo.script import Reply, Usage, call, fail, say
from support import drivers
from support.drivers import TASK
from support.langfuse_standin import LangfuseStandIn
from support.scenarios import COMPRESS, ECHO, OVERFLOWING, SCENARIOS, Scenario

pytestmark = pytest.mark.slow

# So expensive that a single token is more than a cent.
PRICE = {"input": 30_000, "output": 150_000, "cache_read": 11_000}
SETTINGS = {"prices": {"scripted-model": PRICE}}
SCRIPT = {
    TASK: [
        fail(429, "Rate limit reached", headers={"Retry-After": "1"}),
        call("delegate_task", goal="Inspect file a."),
        *OVERFLOWING[TASK][:-1],
        say("All done.", usage=Usage(3001, 77, 0, 7)),
    ],
    "Inspect file a.": [
        Reply(tools=ECHO.tools, usage=Usage(701, 13, 0, 0)),
        say("Fine.", usage=Usage(907, 17, 701, 3)),
    ],
    "aux:compression": [say(f"The user said: {TASK}", usage=Usage(5003, 211, 1009, 19))],
}


def served(exchanges):
    usages = [exchange.reply.usage for exchange in exchanges if exchange.reply.status == 200]
    cost = sum(
        (u.prompt - u.cached) * PRICE["input"] + u.cached * PRICE["cache_read"] + u.completion * PRICE["output"]
        for u in usages
    )
    return sum(u.prompt + u.completion for u in usages), round(cost / 1e6, 2)


def reported(row):
    return row["tokens"], round(row["cost_usd"], 2)


def report(box, *args):
    done = box.trace(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def run():
    scenario = Scenario(SCRIPT, drivers.oneshot, config={"compression": COMPRESS})
    with LangfuseStandIn() as langfuse, scenario.played(settings=SETTINGS, env=langfuse.env()) as box:
        by_task = report(box, "costs", "--by", "side-task")
        report(box, "score", "last", "good", "Adds up")
        assert box.hermes_trace("ship").returncode == 0
        yield SimpleNamespace(box=box, langfuse=langfuse, by_task=by_task, exchanges=box.model.exchanges)


def test_a_retry_a_subagent_and_a_compression_cost_what_was_served(run):
    assert {TASK, "Inspect file a.", "aux:compression"} <= {exchange.route for exchange in run.exchanges}
    total = run.by_task["total"]
    assert reported(total) == served(run.exchanges)
    assert (total["calls"], total["failed_calls"], total["unpriced_calls"]) == (len(run.exchanges), 1, 0)


def test_the_compression_and_the_subagent_each_have_their_share(run):
    by_agent = json.loads(run.box.hermes_trace("costs", "--by", "subagent", "--json").stdout)
    rows = {row["side_task"]: row for row in run.by_task["rows"]} | {row["subagent"]: row for row in by_agent["rows"]}
    for name, route in {"compression": "aux:compression", "leaf": "Inspect file a."}.items():
        assert reported(rows[name]) == served(exchange for exchange in run.exchanges if exchange.route == route)


def test_langfuse_gets_the_same_sum_and_the_score(run):
    assert (run.langfuse.total_tokens(), round(run.langfuse.total_cost(), 2)) == served(run.exchanges)
    assert [event["body"]["comment"] for event in run.langfuse.scores.values()] == ["Adds up"]


def test_explain_finds_the_retry_the_full_context_and_what_broke_the_cache(run):
    found = {finding["kind"]: finding["text"] for finding in report(run.box, "explain", "last")["findings"]}
    assert "HTTP 429" in found["retries"]
    assert "120,000 of 128,000 tokens" in found["context"]
    assert "compressed the history before model call 9" in found["compression"]
    assert "stopped hitting at model call 9" in found["cache_miss"]
    assert "Message 3, a reply, changed" in found["cache_miss"]


def test_the_closing_summary_at_the_limit_of_calls_is_missed_and_explain_says_so():
    with SCENARIOS["max_turns"].played(settings=SETTINGS) as box:
        *seen, closing = box.model.exchanges
        total = json.loads(box.hermes_trace("costs", "--json").stdout)["total"]
        assert "maximum number of tool-calling iterations" in closing.request["messages"][-1]["content"]
        assert reported(total) == served(seen)
        assert "closing summary is reported nowhere" in box.hermes_trace("explain").stdout
