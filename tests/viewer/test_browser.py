"""The pages in Chromium, on recordings of real Hermes."""

import json
import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from hermes_observability.journal.database import data_directory
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from support.big_journal import add_long_turn, fill
from support.commands import Home, ago
from support.langfuse_standin import LangfuseStandIn
from support.replay import recorded, replay_into
from support.spans import make_span, model_span, sample_turn

pytestmark = pytest.mark.slow

PROMPT = "Is version 2.4 ready to release?"
SCROLL = """async (list, pixels) => {
  await new Promise((done) => (list.addEventListener("scroll", done, { once: true }), list.scrollBy(0, pixels)));
  const rows = [...list.querySelectorAll(".row")].map((row) => row.offsetTop / 30);
  return { rows, top: list.scrollTop / 30, bottom: (list.scrollTop + list.clientHeight) / 30 };
}"""
MARKUP = """</template></script></div>"'><img src=x onerror="document.title='ran'"><b id=made>{{ 7*7 }}</b>"""


@pytest.fixture(scope="module")
def real(tmp_path_factory, serving):
    home = tmp_path_factory.mktemp("real")
    replay_into(home, "demo", "approval_manual", "multi_turn", "subagent_parallel")
    with serving(home) as viewer:
        viewer.spans = recorded(home)
        viewer.demo = next(span.root_id for span in viewer.spans if span.content.get("input") == PROMPT)
        yield viewer


@pytest.fixture(scope="module")
def made_up(tmp_path_factory, serving):
    home = tmp_path_factory.mktemp("made-up")
    fill(data_directory(home), 1500, days=5)
    with serving(home) as viewer:
        viewer.long_turn = add_long_turn(data_directory(home), start_ns=ago(40 * 86_400))
        yield viewer


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def test_the_waterfall_shows_parallel_tools_a_retry_and_a_subagent(page, real):
    page.goto(real.link(f"/trace/{real.demo}"))
    expect(page.get_by_role("heading", level=1)).to_have_text(PROMPT)
    expect(page.get_by_role("treeitem")).to_have_count(sum(span.root_id == real.demo for span in real.spans))
    one, other = (row(page, name).locator(".bar").bounding_box() for name in ("CHANGELOG.md", "version.txt"))
    assert one["x"] < other["x"] + other["width"] and other["x"] < one["x"] + one["width"]
    expect(page.locator(".parallel")).to_have_text(["2 in parallel", ""])
    assert row(page, "Retry wait").locator(".bar").bounding_box()["x"] > one["x"] + one["width"]
    expect(row(page, "429")).to_contain_text("error")
    expect(row(page, "Subagent")).to_have_attribute("aria-level", "3")
    assert all(url.startswith(real.url) for url in page.requests)


def test_an_approval_is_a_row_under_its_tool(page, real):
    approval = next(span for span in real.spans if span.kind is Kind.APPROVAL)
    page.goto(real.link(f"/trace/{approval.root_id}"))
    expect(row(page, "Approval")).to_have_attribute("aria-level", "3")
    row(page, "Approval").click()
    expect(page.locator(".detail")).to_contain_text(f"answer: {approval.text(attr.APPROVAL_CHOICE)}")
    expect(page.locator(".detail")).to_contain_text(approval.content["input"])


def test_a_finding_leads_to_its_span_and_the_address_keeps_it(page, real):
    page.goto(real.link(f"/trace/{real.demo}"))
    page.locator(".findings li", has_text="MIGRATING.md").get_by_role("link").click()
    expect(page.locator(".detail .alert")).to_contain_text("File not found")
    page.reload()
    expect(row(page, "MIGRATING.md")).to_have_attribute("aria-selected", "true")


def test_the_address_has_the_chosen_span_before_its_detail_arrives(page, real):
    page.goto(real.link(f"/trace/{real.demo}"))
    expect(page.locator(".detail h2")).to_have_text("Turn")
    unanswered = []
    page.route(re.compile("%2Fspan%2F"), lambda route: unanswered.append(route), times=1)
    with page.expect_request(re.compile("%2Fspan%2F")):
        row(page, "CHANGELOG.md").click()
    page.reload()
    expect(page.locator(".detail")).to_contain_text("Imports are twice as fast")
    assert len(unanswered) == 1


def test_a_model_call_shows_what_is_new_and_the_rest_on_request(page, real):
    page.goto(real.link(f"/trace/{real.demo}"))
    page.get_by_role("treeitem").last.click()
    detail = page.locator(".detail")
    expect(detail).to_contain_text("2 of 9 messages")
    expect(detail.locator(".usage")).to_contain_text("12,840")
    expect(detail).not_to_contain_text(PROMPT)
    detail.get_by_text("Show 7 earlier messages").click()
    expect(detail.locator("[data-role=user]")).to_contain_text(PROMPT)
    detail.get_by_text("tools offered").click()
    expect(detail.locator(".fold summary code", has_text="read_file")).to_be_visible()


def test_the_keyboard_alone_finds_a_turn_and_walks_its_tree(page, real):
    page.goto(real.link("/turns"))
    expect(page.locator("[data-row]").first).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("VERSION 2.4")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.get_by_label("Search").blur()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("tree")).to_be_focused()
    for key in ("End", "ArrowUp", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(row(page, "Subagent")).to_have_attribute("aria-expanded", "false")
    expect(page.locator(".detail h2")).to_have_text("Subagent")
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_be_focused()
    page.evaluate("history.go(-4)")  # three steps were chosen
    expect(page.get_by_label("Search")).to_have_value("VERSION 2.4")


def test_the_down_arrow_leaves_the_search_for_its_results(page, real):
    page.goto(real.link("/turns?q=2.4"))
    page.get_by_label("Search").press("ArrowDown")
    expect(page.get_by_role("link", name=PROMPT)).to_be_focused()


def test_back_returns_to_the_same_place_in_the_list(page, made_up):
    page.goto(made_up.link("/turns"))
    turn = page.locator("[data-row]").nth(40)
    turn.click()
    expect(page.get_by_role("tree")).to_be_visible()
    page.go_back()
    expect(turn).to_be_focused()
    expect(turn).to_be_in_viewport()


def test_a_trace_leads_to_its_own_place_in_a_long_session(page, serving):
    home = Home()
    home.record([span for number in range(70) for span in sample_turn(f"turn-{number}", ago(9000 - 100 * number))])
    with serving(home.path) as viewer:
        page.goto(viewer.link("/trace/last"))
        page.get_by_role("link", name="Session").click()
        expect(page.get_by_role("link", name="Turn 70", exact=True)).to_be_in_viewport()


def test_a_session_reads_as_a_conversation(page, real):
    page.goto(real.link("/turns?q=follow-up"))
    page.get_by_role("link", name="session").click()
    expect(page.locator(".asked .prose")).to_have_text(["Please do the task.", "Now do the follow-up."])
    expect(page.locator(".exchange footer b")).to_have_text(["$0.0032", "$0.0016"])
    expect(page.get_by_label("Prompt tokens of each model call").locator("a")).to_have_count(3)


def test_the_overview_leads_to_the_turns_of_a_failing_tool(page, made_up):
    page.goto(made_up.link())
    tool = page.locator(".ranking a", has_text="terminal")
    turns = int(re.search(r"in (\d+) turns", tool.inner_text())[1])
    tool.click()
    expect(page.locator("[data-row]")).to_have_count(turns)
    expect(page.get_by_label("Tool")).to_have_value("terminal")


def test_filters_and_paging_stay_in_the_address(page, made_up):
    page.goto(made_up.link("/turns"))
    page.get_by_label("Order").select_option("cost")
    expect(page.locator("[data-row]").first).to_have_attribute("href", f"#/trace/{made_up.long_turn}")
    page.get_by_role("link", name="Next").click()
    expect(page).to_have_url(f"{made_up.url}#/turns?sort=cost&page=2")
    page.reload()
    expect(page.get_by_label("Order")).to_have_value("cost")
    page.get_by_label("Search").fill("no such words")
    expect(page.get_by_text("No turn matches")).to_be_visible()
    expect(page).to_have_url(f"{made_up.url}#/turns?q=no+such+words&sort=cost")


def test_a_long_trace_draws_only_the_rows_in_view(page, made_up):
    page.goto(made_up.link(f"/trace/{made_up.long_turn}"))
    expect(page.locator(".count")).to_have_text(re.compile(r"^5,\d{3} spans"))
    page.get_by_role("tree").press("End")
    expect(page.locator(".detail")).to_contain_text("nothing later made it good")  # the turn's flag
    page.keyboard.press("ArrowUp")
    expect(page.locator(".detail")).to_contain_text("New since the previous call")
    assert page.get_by_role("treeitem").count() < 50
    expect(page.locator(".findings")).to_contain_text("The turn took")
    for pixels in (-100, -2000, 70):
        drawn = page.get_by_role("tree").evaluate(SCROLL, pixels)
        assert drawn["rows"] == list(range(drawn["rows"][0], drawn["rows"][-1] + 1))
        assert drawn["rows"][0] <= drawn["top"] and drawn["bottom"] <= drawn["rows"][-1] + 1
    page.get_by_label("Problems only").check()
    expect(page.locator(".row:not([aria-level='1']) .bar.ok:not(.retry_wait)")).to_have_count(0)


@pytest.mark.parametrize("size", [(1280, 600), (360, 740)])
def test_keys_work_at_once_and_the_chosen_step_stays_on_a_small_screen(page, made_up, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(made_up.link(f"/trace/{made_up.long_turn}"))
    expect(page.locator(".findings")).to_contain_text("The turn took")
    page.keyboard.press("End")
    expect(page.get_by_role("treeitem", selected=True)).to_have_attribute("aria-level", "2")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()


@pytest.mark.parametrize(
    "address", ["/", "/turns", "/session?id=long-0", "/trace/last", "/errors", "/context/last", "/diff?a=last&b=last"]
)
def test_a_phone_needs_no_scrolling_sideways(page, made_up, address):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(made_up.link(address))
    expect(page.locator("article[data-section]")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_on_a_phone_a_span_opens_over_the_waterfall(page, real):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(real.link(f"/trace/{real.demo}"))
    row(page, "CHANGELOG.md").click()
    expect(page.get_by_text("Imports are twice as fast")).to_be_in_viewport()
    page.get_by_label("Back to the waterfall").click()
    expect(page.locator(".detail")).to_be_hidden()


def test_the_theme_follows_the_system_until_it_is_chosen(page, real):
    page.goto(real.link())
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 16, 20)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")


def test_the_token_leaves_the_address_and_is_in_no_cookie_or_request_line(page, real):
    page.goto(real.url)
    expect(page.get_by_text("This page needs its link")).to_be_visible()
    page.goto(real.link("/turns"))
    expect(page.get_by_text(PROMPT)).to_be_visible()
    assert page.url == f"{real.url}#/turns"
    assert page.context.cookies() == [] and not any("token" in url.partition("#")[0] for url in page.requests)
    second = page.context.new_page()
    second.goto(page.url)
    expect(second.get_by_text(PROMPT)).to_be_visible()


def test_a_turn_appears_runs_and_ends_without_a_reload(page, serving):
    home, start = Home(), time.time_ns()
    root = make_span(kind=Kind.TURN, start_ns=start, content={"input": "Count the files"})
    tool = make_span("terminal", start_ns=start, content={"input": {"command": "ls"}, "output": "seven files"})
    with serving(home.path) as viewer:
        page.goto(viewer.link("/turns"))
        expect(page.get_by_text("No turns yet")).to_be_visible()
        process = home.record(
            [
                replace(span, end_ns=None, outcome=None, content={"input": span.content["input"]})
                for span in (root, tool)
            ]
        )
        expect(page.locator("tbody .badge")).to_have_text("Running")
        page.get_by_text("Count the files").click()
        expect(page.locator(".stats")).to_contain_text("Tool calls1")
        row(page, "terminal").hover()
        page.mouse.down()
        for _ in range(2):
            page.wait_for_event("response", lambda response: "%2Ftrace" in response.url)
        page.mouse.up()
        expect(page.locator(".detail h2")).to_have_text("terminal")
        home.record([tool, root])
        process.leave()
        expect(page.locator(".heading .badge")).to_have_text("OK")
        expect(page.locator(".detail")).to_contain_text("seven files")
        page.get_by_label("Pages").get_by_text("Turns").click()
        expect(page.get_by_text("Live", exact=True)).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("The viewer has stopped")
    expect(page.get_by_text("Live", exact=True)).to_be_hidden()


def marked_up_turn():
    shared = dict.fromkeys((attr.SESSION_ID, attr.PLATFORM, attr.CRON_JOB_NAME), MARKUP)
    call = {"id": MARKUP, "type": "function", "function": {"name": MARKUP, "arguments": json.dumps({MARKUP: MARKUP})}}
    message = {"role": MARKUP, "content": MARKUP, "reasoning": MARKUP, "tool_calls": [call]}
    texts, where = {"input": MARKUP, "output": MARKUP, "error": MARKUP}, {"start_ns": ago(60)}
    model = shared | {attr.REQUEST_MODEL: MARKUP, attr.COST: 1.0, attr.COST_STATUS: "billed"}
    return [
        make_span(kind=Kind.TURN, attributes=shared, content=texts, **where),
        make_span(
            attributes=shared | {attr.TOOL_NAME: MARKUP, attr.MASKED: [MARKUP]},
            content=texts,
            outcome=Outcome.ERROR,
            **where,
        ),
        model_span(attributes=model, content={"messages": [message], "reply": message}, at=0.5, **where),
    ]


def expect_text_in_every_span(page):
    for index, title in enumerate(("Turn", MARKUP[:20], "Model call 1")):
        page.get_by_role("treeitem").nth(index).click()
        expect(page).to_have_url(re.compile(r"\?span=" if index else r"/trace/\w+$"))
        expect(page.locator(".detail h2")).to_contain_text(title)
        expect(page.locator(".detail")).to_contain_text(MARKUP)
        expect(page.locator("img, #made")).to_have_count(0)


def test_markup_in_a_trace_stays_text_on_every_page(page, serving, tmp_path):
    home = Home()
    home.record(marked_up_turn())
    with serving(home.path) as viewer:
        page.goto(viewer.link())
        for section, link in (("Overview", "Turns"), ("Turns", "session"), ("Session", "Turn 1")):
            expect(page).to_have_title(f"{section} · Hermes traces")
            expect(page.locator("main")).to_contain_text(MARKUP)
            expect(page.locator("img, #made")).to_have_count(0)
            page.get_by_role("link", name=link, exact=True).first.click()
        expect_text_in_every_span(page)
        for address in ("/errors", "/turns?q=onerror", "/diff?a=last&b=last", "/context/last", "/turns?compare=last"):
            page.goto("about:blank")
            page.goto(viewer.link(address))
            expect(page.locator("article[data-section]")).to_contain_text(MARKUP[:20])
            expect(page.locator("img, #made")).to_have_count(0)
    assert home.run("view", "last", "--out", str(tmp_path / "turn.html")).code == 0
    page.goto((tmp_path / "turn.html").as_uri())
    expect_text_in_every_span(page)


def test_the_policy_would_stop_markup_that_got_through(page, real):
    page.goto(real.link("/turns"))
    page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", MARKUP)
    while not any("inline event handler" in fault for fault in page.faults):
        page.wait_for_event("console")
    assert page.title() != "ran"
    page.faults.clear()


def test_an_exported_session_works_alone(page, tmp_path):
    home, file = Home(), tmp_path / "session.html"
    replay_into(home.path, "multi_turn", "demo")
    follow_up = next(span for span in recorded(home.path) if span.content.get("input") == "Now do the follow-up.")
    assert home.run("view", follow_up.root_id[:6], "--session", "--out", str(file)).code == 0
    page.goto(file.as_uri())
    page.get_by_role("link", name="Turn 2", exact=True).click()
    page.get_by_role("treeitem").last.click()
    expect(page.locator(".detail [data-role=user]")).to_contain_text("Now do the follow-up.")
    page.get_by_role("button", name="earlier messages").click()
    expect(page.locator(".request .number")).to_have_text(list("123456"))
    page.get_by_role("link", name="previous call").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Please do the task.")
    expect(page.get_by_role("link", name="Turns")).to_have_count(0)
    page.get_by_role("link", name="Session").click()
    expect(page.get_by_role("link", name="Turn 1", exact=True)).to_be_focused()
    assert page.requests == [file.as_uri()] and PROMPT not in file.read_text()


def test_a_trace_links_to_langfuse(page, serving):
    home, spans = Home(), sample_turn()
    with LangfuseStandIn() as langfuse:
        home.configure(langfuse.env())
        home.record(spans)
        home.run("ship")
    with serving(home.path) as viewer:
        page.goto(viewer.link("/trace/last"))
        link = page.get_by_role("link", name="Open in Langfuse")
        expect(link).to_have_attribute("href", langfuse.link(spans[0].trace_id))
