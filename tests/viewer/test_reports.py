"""The pages of `context`, `errors`, `diff` and `costs --compare` in Chromium, against what those commands print."""

import re

import pytest
from playwright.sync_api import expect

from hermes_observability._util.units import signed_money
from hermes_observability.model.spans import Outcome
from support.commands import Home
from support.conversations import conversation, cron, several

pytestmark = pytest.mark.slow

DISK = "terminal", {"command": "df -h"}, "93% full"


@pytest.fixture
def home(page, serving):
    """A job that ran well 24 times, then failed on each of three days."""
    home = Home()
    for run in range(24):
        home.record(conversation(run, [DISK], days=3 + run / 8, shared=cron("backup")))
    for days in (2.1, 1.1, 0.1):
        failing = "terminal", {"command": "psql"}, "", f"Cannot reach 10.0.0.{days * 10:.0f}"
        home.record(
            conversation(f"bad {days}", [DISK, failing], days=days, outcome=Outcome.ERROR, shared=cron("backup"))
        )
    with serving(home.path) as viewer:
        home.visit = lambda address: page.goto(viewer.link(address))
        yield home


def test_context_shows_the_commands_parts_and_its_advice_can_be_copied(page, home):
    home.record([span for turn in several("by hand", [DISK]) for span in turn])
    report = home.run("context", "--json").json
    home.visit("/context")
    expect(page.locator(".makeup")).to_contain_text(f"{report['prompt_tokens']:,} prompt tokens")
    widths = [float(part.get_attribute("width")[:-1]) for part in page.locator(".makeup rect").all()]
    shares = [100 * part["tokens"] / report["prompt_tokens"] for part in report["parts"]]
    assert sorted(widths) == pytest.approx(sorted(shares), abs=0.001)
    advice = report["advice"][0]
    expect(page.locator(".advice h3").first).to_have_text(advice["title"].replace("`", ""))
    page.context.grant_permissions(["clipboard-read"])
    expect(page.locator(".advice .card").first).to_contain_text(advice["loses"])
    for number, command in enumerate([advice["replay"], advice["command"]]):
        page.locator(".advice .copy").nth(number).click()
        assert page.evaluate("navigator.clipboard.readText()") == command


def test_a_turns_prompts_are_shown_call_by_call(page, home):
    home.visit("/trace/last")
    page.get_by_role("link", name="Prompt make-up").click()
    calls = page.locator(".calls").get_by_role("link")
    expect(calls).to_have_count(3)
    expect(calls.first).not_to_have_accessible_name(re.compile("Tool results"))
    expect(calls.last).to_have_accessible_name(re.compile("Call 3 System prompt.*Tool results"))
    calls.last.click()
    expect(page.locator(".detail h2")).to_have_text("Model call 3")


def test_errors_shows_each_groups_trend_and_opens_its_latest_step(page, home):
    groups = home.run("errors", "--json").json
    home.visit("/errors")
    expect(page.locator(".group .n b")).to_have_text([str(group["count"]) for group in groups])
    group = page.locator(".group", has_text="Cannot reach")
    expect(group.locator(".badge")).to_have_count(0)
    expect(page.locator(".errors footer")).to_contain_text("too little of the period before")
    expect(group.get_by_role("img", name="1 failure")).to_have_count(3)
    page.get_by_role("link", name="24 hours").click()
    expect(group.locator(".n b")).to_have_text("1")
    group.locator("[data-row]").click()
    expect(page.locator(".detail .alert")).to_contain_text("Cannot reach 10.0.0.1")


def test_two_turns_stand_side_by_side(page, home):
    diff = home.run("diff", "last", "--json").json
    home.visit("/trace/last")
    page.get_by_role("link", name="Compare with the last good run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(diff["summary"])
    expect(page.locator(".pair.differs")).to_have_count(sum(bool(pair["differs"]) for pair in diff["steps"]))
    expect(page.locator(".pair.differs", has_text="psql")).to_contain_text(re.compile("Not in A.*Cannot reach", re.S))
    page.get_by_role("link", name="Choose another B").click()
    page.locator("[data-row]").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("The turns took the same steps.")


def test_the_overview_compares_with_the_period_before(page, home):
    home.record(conversation("earlier", days=9, shared=cron("backup")))
    change = home.run("costs", "--compare", "--json").json
    home.visit("/")
    expect(page.locator(".change .figure")).to_have_text(signed_money(change["difference_usd"]))
    expect(page.locator(".causes b")).to_have_text([signed_money(cause["cost_usd"]) for cause in change["causes"]])
    page.get_by_role("link", name="cron job backup").click()
    expect(page.locator("[data-row]")).to_have_count(27)
    home.visit("/?range=30d")
    expect(page.locator(".change")).to_contain_text("No model call was recorded from")
