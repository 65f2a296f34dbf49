"""`hermes trace budget`, and what the other surfaces say of limits."""

import json
import time

import pytest
import yaml

from hermes_observability.journal.database import Journal
from hermes_observability.journal.folder import note_worker_failure
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.model import attributes as attr
from hermes_observability.model.metrics import BUDGET_SPENT
from hermes_observability.model.spans import Kind, Usage
from support.commands import ago
from support.spans import make_span, model_span

pytestmark = pytest.mark.usefixtures("midday")


def turn(key, usd, calls=1, start_ns=None):
    cost = {attr.COST: usd / calls, attr.COST_STATUS: "estimated"} if usd else {attr.COST_STATUS: "unknown"}
    where = {"turn": key, "start_ns": start_ns or time.time_ns()}
    made = [model_span(f"call {n}", Usage(990, 10), attributes=cost, **where) for n in range(calls)]
    return [*made, make_span(kind=Kind.TURN, **where)]


def limits(home):
    return {use["name"]: (use["spent"], use["state"]) for use in home.run("budget", "--json").json["limits"]}


def words(ran):
    return " ".join(f"{ran.out} {ran.err}".split())


def test_each_limit_is_shown_with_what_is_spent(home):
    home.configure(budget={"turn_usd": 2, "daily_usd": "$5", "monthly_usd": 100, "daily_tokens": "2k"})
    home.record([*turn("old", 70, start_ns=ago(40 * 86_400)), *turn("a", 3), *turn("b", 1)])
    assert limits(home) == {
        "turn_usd": (3, "ok"),
        "daily_usd": (4, "near"),
        "daily_tokens": (2000, "spent"),
        "monthly_usd": (4, "ok"),
    }
    ran = home.run("budget")
    assert ran.code == 1 and "daily_usd Today $4.00 $5.00 ████████░░ 80%" in words(ran) and "only warn" in ran.out
    assert "budget.daily_tokens is spent: 2,000 tokens of 2,000 tokens." in words(home.run())
    with Journal(home.data, read_only=True) as journal:
        gauges = [total for total in take_snapshot(journal, "default").totals if total.metric is BUDGET_SPENT]
    assert {each.labels["limit"]: each.value for each in gauges} == {
        "daily_usd": 4,
        "daily_tokens": 2000,
        "monthly_usd": 4,
    }


def test_amounts_are_read_as_people_type_them(home):
    typed = {
        "turn_usd": "5$",
        "daily_usd": "7.50 USD",
        "monthly_usd": "$1,500",
        "turn_tokens": "1e6",
        "daily_tokens": "1.5B",
    }
    home.configure(budget=typed)
    amounts = {use["name"]: use["limit"] for use in home.run("budget", "--json").json["limits"]}
    assert amounts == dict(zip(typed, (5, 7.5, 1500, 10**6, 15 * 10**8), strict=True))


def test_the_proposed_limits_can_be_pasted_and_would_have_stopped_the_runaway(home):
    usual = [span for n in range(40) for span in turn(f"usual {n}", 0.1, start_ns=ago(n * 43_200 + 60))]
    home.record([*usual, *turn("runaway", 4.8, calls=12, start_ns=ago(30))])
    said = home.run("budget").out
    assert "turn_usd: 0.3 # would have stopped 1 turn" in " ".join(said.split())
    home.configure(**yaml.safe_load(said[said.index("budget:") :]))
    assert set(limits(home)) == {"turn_usd", "daily_usd", "monthly_usd"}


def test_tokens_are_proposed_where_there_are_no_prices(home):
    home.record(turn("a", None))
    assert home.run("budget", "--json").json["proposals"][0] == {
        "name": "turn_tokens",
        "limit": 3000,
        "stopped_turns": 0,
    }


def test_what_is_allowed_comes_on_top_of_what_was_overspent(home):
    home.configure(budget={"stop": True, "daily_usd": 1, "monthly_usd": 2})
    home.record(turn("a", 1.5))
    allowed = {use["name"]: use["allowed"] for use in home.run("budget", "--allow", "$1", "--json").json["limits"]}
    assert allowed == {"daily_usd": 1.5, "monthly_usd": 0.5}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--allow", "0"], "above zero"),
        (["--allow", "1,5"], "above zero"),
        (["--allow", "1", "--for", "weekly_usd"], "one of: daily_usd"),
        (["--for", "daily_usd"], "goes with --allow"),
    ],
)
def test_a_wrong_allowance_is_refused(home, args, cause):
    home.configure(budget={"stop": True, "daily_usd": 1})
    ran = home.run("budget", *args)
    assert ran.code == 2 and cause in ran.err and not (home.data / "budget").exists()


def test_the_agents_shell_cannot_allow_more(home, monkeypatch):
    home.configure(budget={"stop": True, "daily_usd": 1})
    monkeypatch.setenv("HERMES_SESSION_ID", "a-session")
    ran = home.run("budget", "--allow", "5")
    assert ran.code == 1 and "own terminal" in ran.err and not (home.data / "budget").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"requests": "hook", "budget": {"stop": True, "daily_usd": 1}}, "With `requests: hook`"),
        ({"budget": {"stop": True}}, "no limit is set"),
        ({"budget": {"stop": True, "daily_usd": "five", "turn_usd": 1}}, "budget.daily_usd is wrong"),
        ({"budget": {"stop": True, "daily_usd": False, "turn_usd": 1}}, "budget.daily_usd is wrong"),
        ({"budget": {"stop": True, "jobs": {"gone": {"turn_usd": 1}}}}, "No cron job has the name"),
        ({"budget": {"stop": True, "daily_usd": 1}}, "leaves out 1 model call"),
    ],
)
def test_a_budget_that_cannot_hold_fails_the_checks(home, settings, cause):
    home.configure(**settings)
    home.record(turn("unpriced", None))
    for command in ("status", "budget", *["doctor"] * ("requests" in settings)):  # doctor is slow
        ran = home.run(command)
        assert ran.code == 1 and cause in words(ran), command


def test_a_failed_worker_leaves_the_budget_in_doubt(home):
    home.configure(budget={"stop": True, "daily_usd": 1})
    note_worker_failure(home.data, "It ended with code 3.")
    assert "The budget is not being held. Without the worker" in words(home.run("status"))


@pytest.mark.parametrize(("tokens", "code"), [({}, 1), ({"daily_tokens": "5M"}, 0)])
def test_a_subscription_needs_a_limit_in_tokens(home, tokens, code):
    home.configure(budget={"stop": True, "daily_usd": 1, **tokens})
    config = json.loads((home.path / "config.yaml").read_text())
    config["model"] = {"provider": "openai-codex", "default": "gpt-5"}
    (home.path / "config.yaml").write_text(json.dumps(config))
    ran = home.run("budget")
    assert (ran.code, "which a subscription covers" in words(ran)) == (code, bool(code))


@pytest.mark.parametrize("limit", ["turn_tokens", "turn_usd"])
def test_a_provider_that_reports_no_tokens_fails_the_checks_until_it_does(home, limit):
    home.configure(budget={"stop": True, limit: 5000})
    where = {"turn": "silent", "start_ns": time.time_ns()}
    home.record([*(model_span(f"call {n}", None, **where) for n in range(2)), make_span(kind=Kind.TURN, **where)])
    ran = home.run("budget")
    assert ran.code == 1 and "whose provider reports no tokens" in words(ran)
    home.record(turn("mended", 0.1))
    assert home.run("budget").code == 0
