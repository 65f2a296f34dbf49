"""The overview, the list and a session in Chromium."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from hermes_observability._util.units import money
from hermes_observability.journal.database import data_directory
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from support.backends import Hang, Status
from support.big_journal import fill
from support.commands import Home, ago
from support.conversations import conversation, cron
from support.otlp_sink import OtlpSink
from support.replay import recorded, replay_into
from support.spans import make_span, model_span, sample_turn, score_span

pytestmark = pytest.mark.slow


@pytest.fixture
def home():
    return Home()


@pytest.fixture
def visit(page, home, serving):
    with serving(home.path) as viewer:
        yield lambda address: page.goto(viewer.link(address))


def test_search_shows_the_match_and_opens_its_step(page, home, visit):
    result = "nothing here.\n" * 300 + "Réservation à İstanbul confirmée"
    home.record(conversation("a", [("terminal", {"command": "book"}, result)], prompt="Book it"))
    home.record(conversation("b", [("patch", {}, "", "Quota exceeded")], prompt="Fix it", shared=cron("nightly")))
    visit("/turns")
    for typed in ("exceeded QUOTA", "nightly"):
        page.get_by_label("Search").fill(typed)
        expect(page.locator("mark.match").last).to_have_text(re.compile(typed.split()[0]))
        expect(page.locator("[data-row]")).to_have_text(["Fix it"])
    page.get_by_label("Search").fill("istanbul reservation")
    expect(page.locator("mark.match")).to_have_text(["Réservation", "İstanbul"])
    page.get_by_role("link", name="Book it").click()
    expect(page.locator(".detail h2")).to_have_text("terminal")
    found = page.evaluate("""[...CSS.highlights.get("match")].map((range) => {
        const { x, y } = range.getBoundingClientRect();
        return [String(range), document.elementFromPoint(x + 2, y + 2)?.tagName];
    })""")
    assert found == [["Réservation", "PRE"], ["İstanbul", "PRE"]]  # highlighted, and scrolled into view


def test_seven_days_are_those_of_costs_and_every_model_has_its_name(page, home, visit):
    for number, days in enumerate([*range(1, 7), 6.9, 6.95, 6.98, 7.02]):
        home.record(conversation(number, days=days, model=f"model-{number}"))
    visit("/")
    total = home.run("costs", "--since", "7d", "--json").json["total"]["cost_usd"]
    expect(page.locator(".spend .figure b")).to_have_text(money(total))
    expect(page.locator(".spend .legend a")).to_have_text([f"model-{number}" for number in range(9)])


@pytest.mark.parametrize("turn_seconds", [600, 30], ids=["still running", "subagent in the background"])
def test_a_turn_over_midnight_is_in_both_days_of_hermess_time_zone(page, home, visit, turn_seconds):
    home.configure({"HERMES_TIMEZONE": "Asia/Kathmandu"})
    midnight = datetime.now(ZoneInfo("Asia/Kathmandu")).replace(hour=0, minute=0, second=0) - timedelta(days=2)
    where = {"start_ns": round(midnight.timestamp() - 120) * 10**9}
    call = model_span(usage=Usage(9, 1), at=300, attributes={attr.COST: 2.0, attr.COST_STATUS: "billed"}, **where)
    home.record([call, make_span(kind=Kind.TURN, seconds=turn_seconds, content={"input": "Late work"}, **where)])
    visit("/")
    page.get_by_role("link", name=f"{midnight:%b} {midnight.day} sample-model: $2.00").click()
    expect(page.locator("tbody tr")).to_contain_text(["Late work"])
    expect(page.locator(".started")).to_contain_text(re.compile(r"23:58:0\d earlier"))


def test_a_date_counts_without_a_time(page, home, visit):
    home.record([span for days in (1, 5) for span in conversation(days, days=days, prompt=f"{days} days ago")])
    visit("/turns")
    day = f"{datetime.now() - timedelta(days=3):%Y-%m-%d}"
    page.get_by_label("From", exact=True).fill(day)
    expect(page.locator("[data-row]")).to_have_text(["1 days ago"])
    page.get_by_label("Time of day, start").fill("09:30")
    expect(page).to_have_url(re.compile(f"since={day}T09%3A30$"))


def test_a_killed_turn_is_filed_as_abandoned(page, home, visit):
    home.record([replace(make_span(kind=Kind.TURN, start_ns=ago(60)), end_ns=None, outcome=None)]).leave()
    visit("/turns?outcome=running")
    expect(page.get_by_text("No turn matches")).to_be_visible()
    page.get_by_label("Outcome").select_option("Abandoned")
    expect(page.locator("tbody .badge")).to_have_text("Abandoned")
    page.locator("[data-row]").click()
    expect(page.locator(".detail .badge")).to_have_text("Abandoned")


def test_a_search_says_when_no_text_is_kept(page, home, visit):
    home.configure(capture="metadata")
    home.record(conversation("bare", content=False))
    visit("/turns?q=disk")
    expect(page.locator(".empty")).to_contain_text("capture: metadata keeps no prompts")


@pytest.mark.parametrize(
    ("signals", "fault", "state"), [("traces", Hang(), "Failing"), ("metrics", Status(401), "Metrics failing")]
)
def test_a_destination_that_hangs_or_refuses_metrics_is_red(page, home, visit, signals, fault, state):
    with OtlpSink() as sink:
        home.configure(destinations={"backend": sink.settings(signals=[signals], timeout=1)})
        home.record(sample_turn(start_ns=ago(20)))
        sink.fault = fault
        assert home.run("ship", "--timeout", "1").code == 1
    visit("/")
    expect(page.locator(".health li", has_text="backend").locator(".badge.bad")).to_have_text(state)


def test_a_live_update_keeps_the_scroll_the_focus_and_selected_text(page, home, visit):
    home.record([span for n in range(30) for span in conversation(n, days=1 + n / 100, prompt=f"Task {n}")])
    visit("/turns")
    link = page.get_by_role("link", name="Task 25")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    before = link.bounding_box()["y"]
    home.record(conversation("new", prompt="A new task", shared=cron("a-very-long-name-" * 12)))
    expect(page.get_by_role("link", name="A new task")).to_be_attached()
    expect(link).to_be_focused()
    assert page.evaluate("String(getSelection())") == "Task 25"
    assert link.bounding_box()["y"] == pytest.approx(before, abs=1)
    assert page.locator(".table").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert link.bounding_box()["width"] > 400


def test_a_sessions_charts_cover_every_page_and_work_by_keyboard(page, home, visit):
    home.record([span for number in range(60) for span in sample_turn(f"turn-{number}", ago(9000 - 100 * number))])
    page.set_viewport_size({"width": 390, "height": 800})
    visit("/session?id=session-1")
    chart = page.get_by_role("group", name="Cost of each turn")
    expect(chart.get_by_role("link")).to_have_count(60)
    labels = [box for label in chart.locator("text:visible").all() if (box := label.bounding_box())]
    assert len(labels) > 1 and all(b["x"] + b["width"] < a["x"] for a, b in zip(labels, labels[1:], strict=False))
    chart.locator("[tabindex='0']").focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#tip")).to_have_text("Turn 59, not counting calls without a price cost: $0.053")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(sample_turn("turn-58")[0].root_id))


@pytest.mark.parametrize("name", ["compression_in_place", "compression_rotation", "multi_turn"])
def test_a_sessions_chart_marks_compression(page, home, visit, name):
    replay_into(home.path, name)
    visit(f"/session?id={recorded(home.path)[0].session_id}")
    chart, marks = page.get_by_label("Prompt tokens of each model call"), name.count("compression")
    expect(chart).to_be_visible()
    expect(chart.locator("line.event")).to_have_count(marks)
    expect(chart.get_by_role("link", name="after the history was compressed")).to_have_count(marks)


def test_a_score_shows_wherever_its_turn_does(page, home, visit):
    home.record([*sample_turn(start_ns=ago(600)), score_span(value=0.0, start_ns=ago(600))])
    for address, title in (("/", "Overview"), ("/turns?score=bad", "Turns"), ("/session?id=session-1", "Session")):
        visit(address)
        expect(page).to_have_title(re.compile(title))
        expect(page.locator(".scored").first).to_have_text("Scored bad")
    visit("/trace/last")
    expect(page.locator(".trace .heading .scored")).to_have_text("Scored bad")


def test_the_menu_chooses_one_profile_or_all(page, home, serving):
    home.record(conversation("own", prompt="At home"))
    fill(data_directory(home.path / "profiles" / "work"), 1, days=1)
    (home.path / "profiles" / "unused").mkdir()
    count = len(home.run("list", "--all-profiles", "--json").json)
    with serving(home.path, all_profiles=True) as viewer:
        page.goto(viewer.link("/@*/"))
        expect(page.locator(".turns .figure b")).to_have_text(str(count))
        page.get_by_label("Pages").get_by_text("Turns").click()
        expect(page.locator("[data-row]")).to_have_count(count)
        page.get_by_label("Profile").select_option("work")
        expect(page.locator("[data-row]")).to_have_count(count - 1)
        page.locator("[data-row]").first.click()
        expect(page.locator(".detail h2")).to_have_text("Turn")
        page.reload()
        expect(page.get_by_label("Profile")).to_have_value("work")
        page.get_by_label("Profile").select_option("unused")
        expect(page.get_by_text("hermes trace import")).to_be_visible()
        page.goto(viewer.link("/@../turns"))
        expect(page.get_by_text("There is no profile ..")).to_be_visible()
