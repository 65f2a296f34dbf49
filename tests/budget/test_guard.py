"""The plugin in this process, with a real worker, against a model that answers at once."""

import json
import os
import signal
from datetime import datetime
from types import SimpleNamespace

import pytest

from hermes_observability.agent import hooks
from hermes_observability.api import open_journal
from hermes_observability.budget.guard import Guard
from support.live_plugin import Plugin

PRICES = {"a-model": {"input": 100, "output": 0}}  # ten cents a call
USAGE = {"input_tokens": 1000, "output_tokens": 10}
REPLY = {"usage": {"prompt_tokens": 1000, "completion_tokens": 10}}
ENDLESS = 30

pytestmark = pytest.mark.usefixtures("midday")


class Agent(Plugin):
    """A process of Hermes, whose model calls go through the middleware."""

    def __init__(self):
        super().__init__()
        self.live.make_guard = lambda home, shared: Guard(home, shared, side_calls_hooked=True)
        self.answer = ""

    def work(self, turn, calls=ENDLESS):
        """Returns how many of the calls were made."""
        for made in range(calls):
            turn.calls += 1
            reply = hooks.middleware(self.live.accept)({"messages": []}, lambda: REPLY, **turn.api)
            self.answer = "" if reply is REPLY else reply.choices[0].message.content
            accepted = {
                "assistant_message": SimpleNamespace(content=self.answer),
                "usage": None if self.answer else USAGE,
            }
            self.fire("post_api_request", turn.api | accepted)
            if self.answer:
                return made
        return calls

    def run(self, session="session", calls=ENDLESS, sender="", **options):
        turn = self.turn(session, **options).start(sender_id=sender)
        made = self.work(turn, calls)
        turn.end(self.answer or "Done")
        return made


@pytest.fixture
def start(home):
    """Sets the budget, if one is given, and starts a process."""
    agents = []

    def start(**budget):
        if budget:
            home.configure(prices=PRICES, budget={"stop": True} | budget)
        agents.append(Agent())
        return agents[-1]

    yield start
    for agent in agents:
        agent.live.shut_down()
    agents[0].exit()


def test_a_turn_stops_at_its_limit_and_the_next_starts_from_zero(home, start):
    agent = start(turn_usd=0.25)
    assert agent.run() == 3
    assert "$0.3000 spent in this turn, and the limit is $0.2500 (`budget.turn_usd`)" in agent.answer
    assert agent.run(calls=2) == 2
    agent.exit()
    with open_journal() as journal:
        rows = [turn.row for turn in journal.turns(sort="oldest")]
    assert [(row.outcome, row.model_calls, row.tokens) for row in rows] == [("blocked", 3, 3030), ("ok", 2, 2020)]


def test_without_stop_every_call_is_made(start):
    assert start(stop=False, turn_usd=0.25, daily_usd=0.25).run() == ENDLESS


def test_a_limit_of_zero_allows_no_call_until_the_command_in_the_answer_is_run(home, start):
    agent = start(daily_usd=0)
    assert agent.run() == 0
    assert home.run("budget", "--json").json["limits"][0]["state"] == "spent"
    assert home.run(*agent.answer.rpartition(" trace ")[2].strip("`").split()).code == 0
    assert agent.run() == 10


def test_tokens_stop_a_model_without_a_price(start):
    agent = start(turn_usd=0.01, daily_tokens="5k")
    assert agent.run(model="unpriced") == 5
    assert "5,050 tokens spent today" in agent.answer


def test_subagents_and_side_calls_count_for_their_turn(start):
    agent = start(turn_usd=0.45)
    turn = agent.turn().start()
    agent.work(turn, 1)
    agent.fire("post_auxiliary_call", turn.api | {"aux_task": "compression", "usage": USAGE})
    first, second = turn.delegate("first").start(), turn.delegate("second").start()
    assert [agent.work(first, 2), agent.work(second), agent.work(first), agent.work(turn)] == [2, 1, 0, 0]


def test_each_user_and_job_has_its_own_limit(home, start):
    (home.path / "cron").mkdir()
    (home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": [{"id": "a1", "name": "backup"}]}))
    agent = start(turn_usd=0.35, user_daily_usd=0.2, jobs={"backup": {"turn_usd": 0.6, "daily_usd": 0.8}})
    senders = "4201", "4202", "4201"
    assert [agent.run(f"chat-{n}", sender=who, platform="telegram") for n, who in enumerate(senders)] == [2, 2, 0]
    runs = "cron_a1_20260101_000000", "cron_a1_20260101_010000", "cron_b2_20260101_000000"
    assert [agent.run(session, platform="cron") for session in runs] == [6, 2, 4]
    assert "4201" not in "".join(path.read_text() for path in (home.data / "budget").iterdir())


def test_a_day_holds_across_processes_and_a_purge_until_more_is_allowed(home, start):
    first, second = start(daily_usd=0.5, monthly_usd=0.5), start()
    assert [first.run("a", calls=3), second.run("b"), first.run("c")] == [3, 2, 0]
    first.live.shut_down()
    second.exit()
    assert home.run("purge", "--older-than", "0s", "--sums", "--yes").code == 0
    assert home.run("list", "--json").json == []
    third = start()
    assert third.run("d") == 0
    assert home.run("budget", "--allow", "0.2").code == 0
    assert third.run("e") == 2


def test_midnight_starts_the_day_again_and_the_first_of_the_month_the_month(start, monkeypatch):
    agent, made = start(daily_usd=0.3, monthly_usd=0.5), []
    for day in ("2099-01-30", "2099-01-30", "2099-01-31", "2099-02-01"):
        noon = int(datetime.fromisoformat(f"{day}T12:00").timestamp()) * 10**9
        monkeypatch.setattr(hooks, "time", SimpleNamespace(time_ns=lambda noon=noon: noon))
        made.append(agent.run())
    assert made == [3, 0, 2, 3]


def test_a_limit_set_later_counts_what_the_day_had_cost(start):
    earlier = start(stop=False)
    earlier.run(calls=4)
    earlier.exit()
    assert start(daily_usd=0.5).run("later") == 1


def test_the_limit_holds_while_the_worker_is_frozen(start):
    agent = start(daily_usd=0.5)
    agent.run("first", calls=1)
    os.kill(worker := agent.worker_pid(), signal.SIGSTOP)
    try:
        assert agent.run("second") == 4
    finally:
        os.kill(worker, signal.SIGCONT)


def test_if_the_guard_fails_the_call_is_made_and_status_says_so(home, start, monkeypatch, internal_errors):
    agent = start(turn_usd=0.25)
    with monkeypatch.context() as patch:
        patch.setattr("hermes_observability.budget.guard.Tally.read", lambda _: 1 / 0)
        assert agent.run(calls=5) == 5
    assert internal_errors and agent.live.flush(120)
    ran = home.run("status")
    assert ran.code == 1 and "The budget is not being held" in " ".join(ran.out.split())
    assert agent.run() == 3
    assert "not being held" not in " ".join(home.run("status").out.split())
